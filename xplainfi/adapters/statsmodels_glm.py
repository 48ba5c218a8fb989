"""A generalised linear model of statsmodels that is not fitted, as an estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.linalg import qr

from xplainfi.adapters.wrapper import Wrapper
from xplainfi.base.errors import InputError
from xplainfi.base.types import Array

_LINKS = {"Identity": "identity", "Log": "exp", "Logit": "logit"}
_TARGET = "target_of_the_task"


class StatsmodelsGLM(Wrapper):
    """Fits a `GLM` with the family and the terms of another, on other rows.

    Parameters
    ----------
    family : Family
        With its link.
    terms : str or None
        The right side of the formula; None takes all columns as they are.
    intercept : bool
        Whether to add a constant to these.
    """

    name = "GLM"

    def __init__(self, family: Any, terms: str | None, intercept: bool) -> None:
        self.family, self.terms, self.intercept = family, terms, intercept

    @classmethod
    def like(cls, model: Any) -> "StatsmodelsGLM":
        """Take the settings of a model, and none of its data."""
        left, _, terms = (getattr(model, "formula", None) or "").partition("~")
        if terms and not left.strip().isidentifier():
            raise InputError(
                f"`learner` has the response {left.strip()!r}, but a refit takes the task's "
                "target. Compute that as a column, and name it in the formula."
            )
        binomial = type(model.family).__name__ == "Binomial"
        kind = StatsmodelsBinomialGLM if binomial and np.isin(model.endog, (0, 1)).all() else cls
        return kind(model.family, terms or None, bool(model.k_constant))

    @property
    def task_type(self) -> str:  # type: ignore[override]
        """Regression."""
        return "regr"

    @property
    def row_wise(self) -> bool:  # type: ignore[override]
        """Whether the formula calls no function."""
        return "(" not in (self.terms or "")

    @property
    def link(self) -> str | None:  # type: ignore[override]
        """The family's, if it is a usual one."""
        return _LINKS.get(type(self.family.link).__name__)

    def _design(self, X: Any) -> Any:
        if self.terms is not None:
            return pd.DataFrame(X).reset_index(drop=True)
        X = np.asarray(X, dtype=float)
        return np.insert(X, 0, 1.0, axis=1) if self.intercept else X

    def fit(
        self, X: Any, y: Array, sample_weight: Array | None = None, offset: Array | None = None
    ) -> Self:
        """Fit; a column that others determine, as a constant one is, gets the coefficient 0."""
        from statsmodels.genmod.generalized_linear_model import GLM

        settings = {"family": self.family, "offset": offset, "var_weights": sample_weight}
        if self.terms is None:
            model = GLM(y, self._design(X), **settings)
        else:
            data = self._design(X).assign(**{_TARGET: y})
            model = GLM.from_formula(f"{_TARGET} ~ {self.terms}", data, missing="raise", **settings)
        model.exog = np.where(_is_redundant(model.exog), 0.0, model.exog)
        self.model_ = model.fit()
        return self

    def predict(self, X: Any, offset: Array | None = None) -> Array:
        """Return the means."""
        return np.asarray(self.model_.predict(self._design(X), offset=offset))


def _is_redundant(design: Array) -> Array:
    """Mark columns that leave the others independent, by the QR decomposition with pivoting."""
    norms = np.linalg.norm(design, axis=0)
    triangle, order = qr(design / np.where(norms > 0, norms, 1), mode="r", pivoting=True)
    return np.argsort(order) >= np.count_nonzero(np.abs(np.diag(triangle)) > 1e-9)


class StatsmodelsBinomialGLM(StatsmodelsGLM):
    """The same for two classes."""

    task_type = "classif"

    def fit(
        self, X: Any, y: Array, sample_weight: Array | None = None, offset: Array | None = None
    ) -> Self:
        """Model the chance of the second class."""
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise InputError(f"A binomial GLM needs two classes, not {len(self.classes_)}.")
        return super().fit(X, codes, sample_weight, offset)

    def predict_proba(self, X: Any, offset: Array | None = None) -> Array:
        """Return the probabilities."""
        second = super().predict(X, offset)
        return np.column_stack([1 - second, second])

    def predict(self, X: Any, offset: Array | None = None) -> Array:
        """Return the more probable class."""
        return np.asarray(self.classes_[self.predict_proba(X, offset).argmax(axis=1)])
