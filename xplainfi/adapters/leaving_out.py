"""Fitting a user's estimator without some features.

A left-out column stays in its place and is held constant. It then carries no information, and
every setting that counts or names columns still means what it meant.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from xplainfi.adapters.composites import (
    COLUMN_TRANSFORMER,
    PIPELINE,
    StandIn,
    pipeline_steps,
    receivers,
    replace_part,
    settings,
    steps,
)
from xplainfi.adapters.library import library_of
from xplainfi.base.classes import class_key, is_instance
from xplainfi.base.columns import NUMBERS, as_floats, column_type, column_values, identity_codes
from xplainfi.base.errors import InputError, listing
from xplainfi.base.types import Array, Column, Name
from xplainfi.core.model import Model

#: To the models in these modules of scikit-learn a constant is not neutral: it acts as an
#: intercept, widens a kernel or makes a covariance singular.
_CONSTANTS_MATTER = (
    "discriminant_analysis",
    "gaussian_process",
    "kernel_ridge",
    "linear_model",
    "naive_bayes",
    "neighbors",
    "svm",
)
#: Transformers that learn about each column from that column alone.
_COLUMN_BY_COLUMN = {
    f"sklearn.{name}"
    for name in (
        *("KBinsDiscretizer", "OneHotEncoder", "OrdinalEncoder", "SplineTransformer"),
        *("MaxAbsScaler", "MinMaxScaler", "RobustScaler", "StandardScaler"),
        *("MissingIndicator", "PowerTransformer", "QuantileTransformer", "SimpleImputer"),
    )
}


def can_drop_columns(estimator: Any) -> bool:
    """Say whether an estimator had better lose the columns, and no setting can refer to one."""
    route = pipeline_steps(estimator) if class_key(estimator) == "sklearn.Pipeline" else [estimator]
    package, _, path = type(route[-1]).__module__.partition(".")
    return (
        package == "sklearn"
        and path.partition(".")[0] in _CONSTANTS_MATTER
        and all(class_key(step) in _COLUMN_BY_COLUMN for step in route[:-1])
        and all(v is None or np.isscalar(v) for step in route for v in settings(step).values())
    )


def constants_for(training: pd.DataFrame, names: list[Name]) -> dict[Name, Column]:
    """Return a typical value of some columns: an observed median, or the most frequent level."""
    constants = {}
    for name in names:
        values = column_values(training[name])
        observed = np.flatnonzero(~np.asarray(pd.isna(values)))
        if len(observed):
            values = values.take(observed)
        if column_type(values) in NUMBERS:
            row = np.argpartition(as_floats(values), len(values) // 2)[len(values) // 2]
        else:
            _, first, counts = np.unique(identity_codes(values), True, return_counts=True)
            row = first[counts == counts.max()].min()
        constants[name] = values.take([row])
    return constants


def keep_positions(observed: Model, held: Model, training: pd.DataFrame, y: Array) -> None:
    """See to it that an estimator's later steps get the columns where they always do.

    Fitted on a constant, an encoder would give fewer columns, or fail. So a first step learns from
    the observed values wherever that cannot affect what it does with the other columns.

    Parameters
    ----------
    observed, held : Model
        The unfitted estimator, as it gets the columns without and with the constants.
    training : DataFrame
        The features of the training rows.
    y : ndarray
        Their target.
    """
    estimator, X = held.estimator, observed.prepare(training.copy())
    left_out = np.array([name in held.constants for name in held.features])
    first_steps = receivers(estimator)
    for step in first_steps:
        if is_instance(step, COLUMN_TRANSFORMER):
            for transformer, selector, positions in _branches(step, X, held.features):
                if left_out[positions].all() or (
                    left_out[positions].any() and _is_column_by_column(transformer)
                ):
                    _learn_from(_safe_indexing(X, selector, axis=1), y, step, transformer)
        elif class_key(step) in _COLUMN_BY_COLUMN:
            _learn_from(X, y, estimator, step)
    for pipeline in (step for step in first_steps if is_instance(step, PIPELINE)):
        _check_widths(pipeline, observed, held, training, y)


def _is_column_by_column(transformer: Any) -> bool:
    return all(class_key(step) in _COLUMN_BY_COLUMN for step in steps(transformer))


def _branches(step: Any, X: Any, names: list[Name]) -> list[tuple[Any, Any, Array]]:
    """List a `ColumnTransformer`'s transformers, with their columns as chosen and by position."""
    numbers = pd.DataFrame([np.arange(len(names))], columns=pd.Index(names, tupleize_cols=False))
    branches, rest = [], np.arange(len(names))
    for _, transformer, columns in step.transformers:
        selector = columns(X) if callable(columns) else columns
        positions = np.ravel(_safe_indexing(numbers, selector, axis=1)).astype(np.intp)
        branches.append((transformer, selector, positions))
        rest = np.setdiff1d(rest, positions)
    branches.append((step.remainder, rest.tolist(), rest))
    return [each for each in branches if not isinstance(each[0], str) and len(each[2])]


def _learn_from(X: Any, y: Array, estimator: Any, transformer: Any) -> None:
    """Make a transformer inside an estimator learn from some data, whatever it is fitted on."""
    replace_part(estimator, transformer, StandIn(transformer, partial(_fit_on, X, y)))


def _fit_on(X: Any, y: Array, transformer: Any, *ignored: Any) -> None:
    transformer.fit(X, y)


def _check_widths(
    pipeline: Any, observed: Model, held: Model, training: pd.DataFrame, y: Array
) -> None:
    """Refuse if a step that counts columns would get another number of them than usual."""
    for place, (_, step) in enumerate(pipeline.steps[1:], start=1):
        counting = [
            (type(part).__name__, name)
            for part in receivers(step)
            for name in library_of(part).positional_settings(part)
        ]
        if not counting:
            continue
        head = type(pipeline)([*pipeline.steps[:place], ("end", "passthrough")])
        usual, now = (
            clone(head).fit_transform(model.prepare(training.copy()), y).shape[1]
            for model in (observed, held)
        )
        if now != usual:
            owner, name = counting[0]
            raise InputError(
                f"Without {listing(held.constants)}, the pipeline gives its {owner} {now} columns "
                f"instead of {usual}, so `{name}` would apply to other ones. Make the earlier "
                "steps keep their columns, for example by encoding in a leading ColumnTransformer."
            )
