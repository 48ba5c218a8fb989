"""Right-censored times, and the step curves that are estimated from them."""

import numpy as np
from attrs import frozen

from xplainfi.base.types import Array

#: How scikit-survival takes a target.
_STRUCTURED = np.dtype([("event", bool), ("time", float)])


def structured(time: Array, event: Array) -> Array:
    """Return times and events as one array of records, with the fields "event" and "time"."""
    y = np.empty(len(time), _STRUCTURED)
    y["event"], y["time"] = event, time
    return y


@frozen(eq=False)
class Steps:
    """A function of time that is constant from each of its `times` until the next.

    Attributes
    ----------
    times : ndarray of shape (n_times,)
        Ascending.
    values : ndarray with the times last
        One curve, or several.
    start : float
        The value before the first time.
    """

    times: Array
    values: Array
    start: float = 1.0

    def at(self, times: Array) -> Array:
        """Return the values at some times."""
        last = np.searchsorted(self.times, times, side="right") - 1
        if not len(self.times):
            return np.full(self.values.shape[:-1] + last.shape, self.start)
        return np.where(last < 0, self.start, self.values.take(last, axis=-1))


def risk_table(time: Array, event: Array, weights: Array | None) -> tuple[Array, Array, Array]:
    """Return the distinct times, the weight of the events at each, and the weight at risk."""
    times, at = np.unique(time, return_inverse=True)
    weights = np.ones(len(time)) if weights is None else weights
    return times, np.bincount(at, weights * event), np.bincount(at, weights)[::-1].cumsum()[::-1]


def kaplan_meier(time: Array, event: Array, weights: Array | None = None) -> Steps:
    """Return S(t) = Π (1 - events / at risk), over the times up to t (Kaplan and Meier 1958)."""
    times, events, at_risk = risk_table(time, event, weights)
    return Steps(times, np.cumprod(1 - events / np.where(at_risk > 0, at_risk, 1)))


def breslow(time: Array, event: Array, log_hazard: Array, weights: Array | None = None) -> Steps:
    """Return the cumulative hazard of a row whose log hazard ratio is 0 (Breslow 1972).

    It is the sum, over the times up to t, of the events over the hazard ratios at risk.
    """
    times, events, _ = risk_table(time, event, weights)
    at_risk = risk_table(time, event, np.exp(log_hazard) * (1 if weights is None else weights))[2]
    return Steps(times, np.cumsum(events / np.where(at_risk > 0, at_risk, 1)), 0.0)


def proportional_hazards(baseline: Array, log_hazard: Array) -> Array:
    """Return S(t | x) = exp(-H(t) exp(f(x))) with the times first, from H at some times and f."""
    with np.errstate(over="ignore"):
        ratio = np.exp(log_hazard, dtype=float).clip(max=np.finfo(float).max)
        exponent = np.multiply.outer(-baseline, ratio)
    return np.asarray(np.exp(exponent, out=exponent))
