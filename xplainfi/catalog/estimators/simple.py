"""The featureless baseline, nearest neighbours, support vector machines and naive Bayes."""

from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from scipy.stats import norm
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier, DummyRegressor

from xplainfi.base.errors import InputError
from xplainfi.base.standardise import Standardiser
from xplainfi.base.types import Array
from xplainfi.catalog.estimators.fit import Fit
from xplainfi.catalog.estimators.glm import glm_for
from xplainfi.core.training import TrainingSet


class FeaturelessClassifier(DummyClassifier):  # type: ignore[misc]
    """Has decision values too, so that it can stand in for any classifier without features."""

    def decision_function(self, X: Array) -> Array:
        """Return the shares of the classes; of two, the second's lead."""
        prob = np.asarray(self.predict_proba(X))
        return prob[:, 1] - prob[:, 0] if prob.shape[1] == 2 else prob


def featureless(
    data: TrainingSet, robust: bool = False, method: str = "mode", link: str = "identity"
) -> Any:
    """Fit the mean, the median, a quantile or the class shares; with an offset, an intercept."""
    nothing = np.empty((len(data.rows), 0))
    if data.offset is not None:
        if data.labels is not None and len(data.labels) < 2:
            raise InputError("A training set has only one class. Stratify the task by its target.")
        return glm_for(data.labels is not None, link).fit(
            nothing, data.y, data.weights, data.offset
        )
    if (level := getattr(data.truth, "quantile", None)) is not None:
        estimator = DummyRegressor(strategy="quantile", quantile=level)
    elif data.labels is None:
        estimator = DummyRegressor(strategy="median" if robust else "mean")
    else:
        strategy = {"mode": "prior", "sample": "uniform", "weighted.sample": "stratified"}[method]
        estimator = FeaturelessClassifier(strategy=strategy, random_state=data.seed)
    return estimator.fit(nothing, data.y, data.weights)


def _by_rank(weights: Array, distances: Array) -> Array:
    return np.tile(weights, (len(distances), 1))


def kknn(fit: Fit, k: int, distance: float, kernel: str) -> Any:
    """Fit nearest neighbours; the "optimal" kernel has Samworth's (2012) weights by rank."""
    from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

    X, d, k = _weigh_factors(fit, distance), len(fit.data.features), min(k, len(fit.X))
    steps = np.diff(np.arange(k + 1) ** (1 + 2 / d))
    optimal = partial(_by_rank, (1 + d / 2 - d / (2 * k ** (2 / d)) * steps) / k)
    kind = KNeighborsClassifier if fit.classifies else KNeighborsRegressor
    estimator = kind(k, weights=optimal if kernel == "optimal" else "uniform", p=distance)
    return estimator.fit(X, fit.data.y)


def _weigh_factors(fit: Fit, distance: float) -> Array:
    """Let a factor count as much as one number in the distance, and return the new matrix.

    Its m columns have the weight 1 / m each, and are scaled by the root of their mean variance.
    """
    encoder, X = fit.encoder, fit.X.copy()
    for j, codec in enumerate(encoder.codecs_):
        if codec.levels is None:
            continue
        own = encoder.sources_ == j
        spread = np.sqrt(np.mean(Standardiser.of(X[:, own], ddof=1).sd ** 2))
        encoder.heights_[j] = own.sum() ** (-1 / distance) / ((encoder.scale and spread) or 1)
        X[:, own] *= encoder.heights_[j]
    return X


def svm(
    fit: Fit,
    cost: float,
    kernel: str,
    gamma: float | None,
    tolerance: float,
    type: str,
    epsilon: float = 0.0,
    **shape: Any,
) -> Any:
    """Fit a support vector machine; probabilities come from Platt scaling over five folds."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.svm import SVC, SVR

    shape["kernel"] = {"radial": "rbf", "polynomial": "poly"}.get(kernel, kernel)
    shape["gamma"] = "auto" if gamma is None else gamma
    y = fit.data.y
    if not fit.classifies:
        # Scaling these three is the same as fitting the z-scores of the target, as R does.
        sd = float(Standardiser.of(y, ddof=1).scale) if fit.encoder.scale else 1.0
        return SVR(C=cost * sd, epsilon=epsilon * sd, tol=tolerance * sd, **shape).fit(fit.X, y)
    machine = SVC(C=cost, tol=tolerance, **shape)
    if fit.prob:
        machine = CalibratedClassifierCV(machine, cv=fit.folds(5), ensemble=False)
    return machine.fit(fit.X, y)


class NaiveBayes(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Naive Bayes with normal densities for quantities and frequencies for levels.

    Parameters
    ----------
    n_levels : list of int
        The number of levels of each column; 0 for a quantity.
    laplace : float
        Added to the count of each level.
    threshold : float
        Stands in for a frequency or a standard deviation of 0.
    """

    def __init__(self, n_levels: list[int], laplace: float, threshold: float) -> None:
        self.n_levels = n_levels
        self.laplace = laplace
        self.threshold = threshold

    def fit(self, X: Array, y: Array) -> Self:
        """Estimate each column's distribution in each class."""
        self.classes_, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        self.class_prior_ = counts / len(y)
        self.tables_ = [
            np.array([self._estimate(column[codes == k], levels) for k in range(len(counts))]).T
            for column, levels in zip(X.T, self.n_levels, strict=True)
        ]
        return self

    def _estimate(self, values: Array, levels: int) -> Array:
        if not levels:
            sd = values.std(ddof=1) if values.min() < values.max() else self.threshold
            return np.array([values.mean(), sd])
        counts = np.bincount(values.astype(int), minlength=levels) + self.laplace
        return np.where(counts > 0, counts / counts.sum(), self.threshold)

    def predict_proba(self, X: Array) -> Array:
        """Return the posterior probabilities; a level that training did not see is skipped."""
        total = np.tile(np.log(self.class_prior_), (len(X), 1))
        for column, levels, table in zip(X.T, self.n_levels, self.tables_, strict=True):
            seen = ~np.isnan(column)
            if levels:
                total[seen] += np.log(table)[column[seen].astype(int)]
            else:
                total[seen] += norm.logpdf(column[seen, None], *table)
        return np.asarray(softmax(total, axis=1))

    def predict(self, X: Array) -> Array:
        """Return the most probable class."""
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])


def naive_bayes(fit: Fit, laplace: float, threshold: float) -> Any:
    """Fit naive Bayes."""
    n_levels = [codec.n_levels for codec in fit.encoder.codecs_]
    return NaiveBayes(n_levels, laplace, threshold).fit(fit.X, fit.data.y)
