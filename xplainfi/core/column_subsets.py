"""Making a user's estimator do without some columns, although its settings refer to them."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from xplainfi.base.types import Name
from xplainfi.core.estimator_facts import can, class_key

#: Settings with an entry per column, or with columns in them; their neutral values are strings.
_PER_COLUMN = (
    "categorical_feature",
    "categorical_features",
    "categories",
    "feature_types",
    "feature_weights",
    "interaction_constraints",
    "interaction_cst",
    "monotone_constraints",
    "monotonic_cst",
)


def _parts(estimator: Any) -> list[Any]:
    """Return the estimators directly inside another, those that a search would try included."""
    values = (
        list(estimator.get_params(deep=False).values()) if hasattr(estimator, "get_params") else []
    )
    found = []
    while values:
        value = values.pop()
        if hasattr(value, "fit"):
            found.append(value)
        elif isinstance(value, list | tuple | dict):
            values += value.values() if isinstance(value, dict) else value
    return found


def _refers_to_columns(estimator: Any) -> bool:
    """Say whether an estimator's own settings or code may single out columns."""
    key = class_key(estimator)
    if key == "sklearn.FunctionTransformer":
        return not (estimator.func is None or isinstance(estimator.func, np.ufunc))
    own_code = not key.startswith("sklearn.") and not can(estimator, "predict")
    settings = [getattr(estimator, name, None) for name in _PER_COLUMN]
    per_column = any(
        value is not None and str(value) not in ("auto", "from_dtype") for value in settings
    )
    return own_code or per_column or key == "sklearn.ColumnTransformer"


def _takes_any_columns(estimator: Any) -> bool:
    if estimator is None or isinstance(estimator, str):
        return True
    return not _refers_to_columns(estimator) and all(map(_takes_any_columns, _parts(estimator)))


def drop_columns(estimator: Any, columns: list[Name], kept: list[Name]) -> bool:
    """Rewrite an unfitted estimator's `ColumnTransformer` for fewer columns.

    Returns False if some part refers to columns in a way that cannot be rewritten.
    """
    key = class_key(estimator)
    if key == "sklearn.Pipeline":
        first, *rest = (step for _, step in estimator.steps)
        return drop_columns(first, columns, kept) and all(map(_takes_any_columns, rest))
    if key != "sklearn.ColumnTransformer":
        return isinstance(estimator, str) or (
            not _refers_to_columns(estimator)
            and all(drop_columns(part, columns, kept) for part in _parts(estimator))
        )
    position = {name: j for j, name in enumerate(kept)}
    rewritten = []
    for name, transformer, selector in estimator.transformers:
        chosen = _selected(selector, columns)
        left = [position[column] for column in chosen if column in position]
        if (callable(selector) or 0 < len(left) < len(chosen)) and not _takes_any_columns(
            transformer
        ):
            return False
        if not callable(selector):
            # One bare column stays bare, because its transformer expects a vector.
            selector = left[0] if left and isinstance(selector, str | int) else left
        rewritten.append((name, transformer, selector))
    estimator.transformers = rewritten
    return _takes_any_columns(estimator.remainder)


def _selected(selector: Any, columns: list[Name]) -> list[Name]:
    if callable(selector):
        return []
    ends = [selector.start, selector.stop] if isinstance(selector, slice) else np.ravel(selector)
    by_name = any(isinstance(end, str) for end in ends)
    labels = pd.Series(columns, index=columns, dtype=object)
    key = selector if isinstance(selector, slice) else list(ends)
    return list((labels.loc if by_name else labels.iloc)[key])


class HoldConstant(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Puts left-out columns back as constants, which carry no information.

    Parameters
    ----------
    training : DataFrame
        All columns; each constant is its column's first observed value.
    kept : list of column labels
        The columns that are not left out.
    """

    prepare: Callable[[pd.DataFrame], Any]

    def __init__(self, training: pd.DataFrame, kept: list[Name]) -> None:
        self.training = training.bfill().iloc[:1]
        self.kept = kept

    def fit(self, X: Any, y: Any = None) -> Self:
        """Do nothing; the constants are known."""
        return self

    def fill(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return all columns."""
        constants = self.training.drop(columns=self.kept).iloc[np.zeros(len(X), dtype=int)]
        return pd.concat([X, constants.set_axis(X.index)], axis=1)[self.training.columns]

    def transform(self, X: pd.DataFrame) -> Any:
        """Return all columns, in the form that the next step was fitted on."""
        return self.prepare(self.fill(X))
