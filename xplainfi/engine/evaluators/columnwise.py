"""Which input column each output column of a fitted transformer comes from."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xplainfi.adapters.composites import steps as steps_of
from xplainfi.base.classes import class_key
from xplainfi.base.types import Array

_ONE_TO_ONE = (
    "Binarizer",
    "MaxAbsScaler",
    "MinMaxScaler",
    "OrdinalEncoder",
    "PowerTransformer",
    "QuantileTransformer",
    "RobustScaler",
    "StandardScaler",
)
_SELECTORS = (
    "GenericUnivariateSelect",
    "RFE",
    "RFECV",
    "SelectFdr",
    "SelectFpr",
    "SelectFromModel",
    "SelectFwe",
    "SelectKBest",
    "SelectPercentile",
    "SequentialFeatureSelector",
    "VarianceThreshold",
)


def sources(steps: list[Any], n_columns: int) -> Array:
    """Return the input column behind each column that comes out of the last of some steps.

    Raises
    ------
    NotImplementedError
        If a step is not known to work column by column.
    """
    origin = np.arange(n_columns)
    for step in steps:
        if isinstance(step, str):
            origin = origin if step == "passthrough" else origin[:0]
        elif class_key(step) in _RULES:
            origin = origin[_RULES[class_key(step)](step, np.arange(len(origin)))]
        else:
            raise NotImplementedError(f"{type(step).__name__} may combine columns")
    return origin


def _function(step: Any, columns: Array) -> Array:
    if not (step.func is None or isinstance(step.func, np.ufunc)):
        raise NotImplementedError("the function of a FunctionTransformer may combine columns")
    return columns


def _imputer(step: Any, columns: Array) -> Array:
    statistics = step.statistics_
    dropped = (statistics != statistics) & (step.strategy != "constant")
    kept = columns if step.keep_empty_features else columns[~dropped]
    return np.append(kept, step.indicator_.features_) if step.add_indicator else kept


def _one_hot(step: Any, columns: Array) -> Array:
    widths = np.array([len(levels) for levels in step.categories_])
    for j, rare in enumerate(getattr(step, "infrequent_categories_", ())):
        widths[j] -= 0 if rare is None else len(rare) - 1
    if step.drop_idx_ is not None:
        widths -= [dropped is not None for dropped in step.drop_idx_]
    return np.repeat(columns, widths)


def _by_columns(step: Any, columns: Array) -> Array:
    blocks = [columns[:0]]
    for name, transformer, _ in step.transformers_:
        chosen = columns[step._transformer_to_input_indices[name]]
        if len(chosen):
            blocks.append(chosen[_inside(transformer, len(chosen), step.output_indices_[name])])
    return np.concatenate(blocks)


def _inside(transformer: Any, n_columns: int, output: slice) -> Array:
    steps = steps_of(transformer)
    if n_columns == 1 and all(class_key(step).startswith("sklearn.") for step in steps):
        # Whatever it does, such as counting words, it does with this one column.
        functions = [step for step in steps if class_key(step) == "sklearn.FunctionTransformer"]
        sources(functions, 1)
        return np.zeros(output.stop - output.start, dtype=int)
    return sources(steps, n_columns)


def _union(step: Any, columns: Array) -> Array:
    return np.concatenate([sources(steps_of(t), len(columns)) for _, t in step.transformer_list])


_RULES: dict[str, Callable[[Any, Array], Array]] = {
    **{f"sklearn.{name}": lambda step, columns: columns for name in _ONE_TO_ONE},
    **{f"sklearn.{name}": lambda step, _: step.get_support(indices=True) for name in _SELECTORS},
    "sklearn.ColumnTransformer": _by_columns,
    "sklearn.FeatureUnion": _union,
    "sklearn.FunctionTransformer": _function,
    "sklearn.KBinsDiscretizer": lambda step, columns: np.repeat(
        columns, 1 if step.encode == "ordinal" else step.n_bins_
    ),
    "sklearn.MissingIndicator": lambda step, _: step.features_,
    "sklearn.OneHotEncoder": _one_hot,
    "sklearn.SimpleImputer": _imputer,
    "sklearn.SplineTransformer": lambda step, columns: np.repeat(
        columns, step.n_features_out_ // len(columns)
    ),
    "sklearn.TargetEncoder": lambda step, columns: np.repeat(
        columns, len(step.encodings_) // len(columns)
    ),
    "xplainfi.ImportanceSelector": lambda step, _: step.get_support(indices=True),
    "xplainfi.FrameEncoder": lambda step, _: step.sources_,
}
