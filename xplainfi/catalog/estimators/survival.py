"""Cox's model, and Kaplan and Meier's curve."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from xplainfi.base.errors import InputError
from xplainfi.base.survival import Steps, kaplan_meier, proportional_hazards
from xplainfi.base.types import Array
from xplainfi.catalog.estimators.fit import Fit
from xplainfi.catalog.estimators.linear import standardiser
from xplainfi.core.training import TrainingSet

_MOST_STEPS, _TOLERANCE = 30, 1e-11


class KaplanMeier(BaseEstimator):  # type: ignore[misc]
    """One curve, `curve_`, and one risk for all rows."""

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        """Estimate the curve from records of "event" and "time"."""
        self.curve_ = kaplan_meier(y["time"], y["event"], sample_weight)
        return self

    def predict(self, X: Any) -> Array:
        """Return the risk 0."""
        return np.zeros(len(X))

    def survival_at(self, X: Any, times: Array) -> Array:
        """Return the curve for each row."""
        return np.tile(self.curve_.at(times), (len(X), 1))


def kaplan(data: TrainingSet) -> KaplanMeier:
    """Fit the model without features."""
    return KaplanMeier().fit(None, data.y, data.weights)


class _PartialLikelihood:
    """Cox's (1972), for rows in the order of their times.

    Each event has a risk set: the rows whose time is at least its own. Of d tied events, Efron
    (1977) takes the share l / d of all of them out of the set of the l-th, counted from 0.
    """

    def __init__(self, Z: Array, time: Array, event: Array, weights: Array, efron: bool) -> None:
        self.Z, self.time, self.weights = Z, time, weights
        self.events = np.flatnonzero(event & (weights > 0))
        self.times, self.starts, self.tie, sizes = np.unique(
            time[self.events], return_index=True, return_inverse=True, return_counts=True
        )
        self.first_at_risk = np.searchsorted(time, time[self.events])
        self.share = efron * (np.arange(len(self.tie)) - self.starts[self.tie]) / sizes[self.tie]
        self.mean_weight = (np.bincount(self.tie, weights[self.events]) / sizes)[self.tie]

    def _over_risk_sets(self, values: Array) -> Array:
        """Sum a matrix over each event's risk set."""
        tied = np.add.reduceat(values[self.events], self.starts)[self.tie]
        later = values[::-1].cumsum(axis=0)[::-1][self.first_at_risk]
        return np.asarray(later - self.share[:, None] * tied)

    def at(self, coefficients: Array) -> tuple[float, Array, Array, Steps]:
        """Return its logarithm, the score, the information, and the baseline cumulative hazard."""
        Z, events, eta = self.Z, self.events, self.Z @ coefficients
        ratios = self.weights * np.exp(eta)
        sums = self._over_risk_sets(np.column_stack([ratios, ratios[:, None] * Z]))
        jumps, means = self.mean_weight / sums[:, 0], sums[:, 1:] / sums[:, :1]
        baseline = Steps(self.times, np.bincount(self.tie, jumps).cumsum(), 0.0)
        exposure = baseline.at(self.time)
        exposure[events] -= np.bincount(self.tie, self.share * jumps)[self.tie]
        expected = ratios * exposure
        return (
            self.weights[events] @ eta[events] - self.mean_weight @ np.log(sums[:, 0]),
            self.weights[events] @ Z[events] - expected @ Z,
            (Z.T * expected) @ Z - (means.T * self.mean_weight) @ means,
            baseline,
        )


class CoxModel(BaseEstimator):  # type: ignore[misc]
    """Proportional hazards, with `coef_`, `intercept_` and `baseline_hazard_`.

    The intercept makes the risk 0 at the features' means.
    """

    def __init__(self, ties: str = "efron") -> None:
        self.ties = ties

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        """Maximise the partial likelihood by Newton's method, halving steps that lower it."""
        order, z = np.argsort(y["time"], kind="stable"), standardiser(X, sample_weight)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight[order]
        if not (y["event"][order] * weights).any():
            raise InputError("A training set has no event. Use fewer folds, or more rows.")
        likelihood = _PartialLikelihood(
            z(X[order]), y["time"][order], y["event"][order], weights, self.ties == "efron"
        )
        coefficients, shrink = np.zeros(X.shape[1]), 1.0
        value, score, information, baseline = likelihood.at(coefficients)
        for _ in range(_MOST_STEPS):
            step = shrink * np.linalg.lstsq(information, score, rcond=1e-10)[0]
            with np.errstate(all="ignore"):
                found = likelihood.at(coefficients + step)
            gain, enough = found[0] - value, _TOLERANCE * (1 + abs(value))
            if not (gain > -enough and np.isfinite(found[2]).all()):
                shrink /= 2
                continue
            coefficients, (value, score, information, baseline), shrink = (
                coefficients + step,
                found,
                1.0,
            )
            if gain < enough:
                break
        self.coef_, self.baseline_hazard_ = coefficients / z.scale, baseline
        self.intercept_ = -self.coef_ @ z.mean
        return self

    def predict(self, X: Array) -> Array:
        """Return the log hazard ratios."""
        return np.asarray(X @ self.coef_ + self.intercept_)

    def survival_at(self, X: Array, times: Array) -> Array:
        """Return the curves, by row and time."""
        return proportional_hazards(self.baseline_hazard_.at(times), self.predict(X)).T


def coxph(fit: Fit, ties: str) -> CoxModel:
    """Fit Cox's model."""
    return CoxModel(ties).fit(fit.X, fit.data.y, fit.weights())
