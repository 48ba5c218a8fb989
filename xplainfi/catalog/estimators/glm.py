"""Generalised linear models with an offset and an elastic net, which scikit-learn lacks."""

import warnings
from typing import Any, Self

import numpy as np
from scipy.special import xlogy
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, LinearRegression

from xplainfi.base.errors import InputError
from xplainfi.base.links import apply_link
from xplainfi.base.types import Array

_MOST_STEPS, _TOLERANCE = 100, 1e-10


class GLM(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A Gaussian, Poisson or binomial model; it has `coef_` and `intercept_`.

    It minimises half the mean deviance plus alpha (l1_ratio |b|₁ + (1 - l1_ratio) |b|² / 2).

    Parameters
    ----------
    link : {"identity", "exp", "logit"}
        What turns the linear predictor into the mean; it chooses the family.
    alpha, l1_ratio : float
        The penalty.
    """

    def __init__(self, link: str = "identity", alpha: float = 0.0, l1_ratio: float = 1.0) -> None:
        self.link, self.alpha, self.l1_ratio = link, alpha, l1_ratio

    def _mean(self, X: Any, offset: Array | None) -> Array:
        raw = np.asarray(X, dtype=float) @ self.coef_ + self.intercept_
        return np.asarray(
            apply_link((raw if offset is None else raw + offset)[None], self.link)[-1]
        )

    def deviances(self, X: Array, y: Array, offset: Array | None) -> Array:
        """Return each row's deviance."""
        mean = self._mean(X, offset)
        if self.link == "identity":
            return np.asarray((y - mean) ** 2)
        if self.link == "exp":
            return np.asarray(2 * (xlogy(y, y) - xlogy(y, mean) - y + mean))
        return np.asarray(-2 * (xlogy(y, mean.clip(1e-15)) + xlogy(1 - y, (1 - mean).clip(1e-15))))

    def fit(
        self, X: Array, y: Array, sample_weight: Array | None = None, offset: Array | None = None
    ) -> Self:
        """Fit by iteratively reweighted least squares, halving steps that raise the objective."""
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        weights, offset = weights / weights.sum(), np.zeros(len(y)) if offset is None else offset
        if self.link == "exp" and (y.min() < 0 or not weights @ y):
            raise InputError("A Poisson model needs a target of at least 0, and not only zeros.")

        def objective(parameters: Array) -> float:
            self.intercept_, self.coef_ = parameters[0], parameters[1:]
            sizes = np.abs(self.coef_).sum(), self.coef_ @ self.coef_ / 2
            penalty = self.alpha * np.dot([self.l1_ratio, 1 - self.l1_ratio], sizes)
            return float(weights @ self.deviances(X, y, offset) / 2 + penalty)

        parameters = np.zeros(X.shape[1] + 1)
        parameters[0] = -weights @ offset + (np.log(weights @ y) if self.link == "exp" else 0)
        value = objective(parameters)
        for _ in range(1 if self.link == "identity" else _MOST_STEPS):
            step = self._least_squares(X, y, weights, offset) - parameters
            enough = _TOLERANCE * (1 + abs(value))
            with np.errstate(all="ignore"):
                while not (gain := value - objective(parameters + step)) > -enough:
                    step /= 2
            parameters, value = parameters + step, value - gain
            if gain < enough:
                break
        return self

    def _least_squares(self, X: Array, y: Array, weights: Array, offset: Array) -> Array:
        """Return the intercept and the coefficients that are best if the link were a line here."""
        mean = self._mean(X, offset)
        slope = {"identity": np.ones(len(y)), "exp": mean, "logit": mean * (1 - mean)}[self.link]
        slope = slope.clip(1e-12 * slope.max(initial=1e-200))
        working, weights = X @ self.coef_ + self.intercept_ + (y - mean) / slope, weights * slope
        if not X.shape[1]:
            return np.array([np.average(working, weights=weights)])
        solver = LinearRegression(tol=1e-9)
        if self.alpha:
            strength = self.alpha / weights.sum()
            solver = ElasticNet(strength, l1_ratio=self.l1_ratio, tol=1e-10, max_iter=10_000)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "Coordinate descent with")
            solver.fit(X, working, weights)
        return np.append(solver.intercept_, solver.coef_)

    def predict(self, X: Any, offset: Array | None = None) -> Array:
        """Return the means."""
        return self._mean(X, offset)


class GLMClassifier(ClassifierMixin, GLM):  # type: ignore[misc]
    """The binomial model, for the second of two classes."""

    def fit(
        self, X: Array, y: Array, sample_weight: Array | None = None, offset: Array | None = None
    ) -> Self:
        """Fit the log odds."""
        self.classes_, codes = np.unique(y, return_inverse=True)
        return super().fit(X, codes, sample_weight, offset)

    def predict_proba(self, X: Any, offset: Array | None = None) -> Array:
        """Return the probabilities."""
        second = self._mean(X, offset)
        return np.column_stack([1 - second, second])

    def predict(self, X: Any, offset: Array | None = None) -> Array:
        """Return the more probable class."""
        return np.asarray(self.classes_.take(self._mean(X, offset) > 0.5))


def glm_for(classifies: bool, link: str = "identity") -> GLM:
    """Return the model for two classes, or that for numbers with a link."""
    return GLMClassifier("logit") if classifies else GLM(link)
