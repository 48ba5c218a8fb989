"""mlr3proba's concordance index and Brier score.

Both undo censoring by weighting a row with the inverse of G(t), the chance of not being censored by
its time. G is Kaplan and Meier's estimate from the model's training rows.

If an event and a censoring have the same time, mlr3proba takes them as simultaneous, and
scikit-survival the event as first. `events_first` chooses the second.
"""

from typing import Any, cast

import numpy as np

from xplainfi.base.errors import InputError
from xplainfi.base.params import Param, choice, flag, real
from xplainfi.base.survival import Steps
from xplainfi.base.types import Array
from xplainfi.catalog.measure_table import add_measure
from xplainfi.core.parts import check_times
from xplainfi.core.task_types.survival import FollowUp, SurvivalTruth, horizon

#: Risks that differ by less than this share of the largest are tied: it is only rounding.
_ROUNDING = 1e-13


def _uncensored(truth: SurvivalTruth, times: Array, events_first: bool, eps: float) -> Array:
    """Return G at some times, or `eps` where it is 0."""
    chances = cast(FollowUp, truth.follow_up).uncensored(times, events_first)
    return np.where(chances > 0, chances, eps)


def _ranks(risks: Array) -> Array:
    """Number each repeat's distinct risks from 1."""
    order = np.argsort(risks, axis=1)
    ordered, steps = np.take_along_axis(risks, order, axis=1), np.ones(risks.shape, dtype=np.intp)
    steps[:, 1:] = np.diff(ordered) > _ROUNDING * np.abs(ordered[:, :-1])
    ranks = np.empty_like(steps)
    np.put_along_axis(ranks, order, steps.cumsum(axis=1), axis=1)
    return ranks


def _cindex(
    truth: SurvivalTruth,
    risks: Array,
    weight_meth: str,
    tiex: float,
    eps: float,
    events_first: bool,
    **limits: Any,
) -> Array:
    """Return the share of the pairs in which the row with the earlier event has the larger risk.

    A pair has the weight 1 (Harrell et al. 1982) or 1 / G² (Uno et al. 2011) at that event's time.
    The others are 1 / G, the chance of survival S, and S / G.
    """
    from xplainfi.kernels.concordance import count_pairs

    time, event = truth.time, truth.event
    as_later = np.ones(len(truth)) if truth.weights is None else truth.weights
    as_earlier = as_later * event * (time < (horizon(truth, limits) or np.inf))
    if "G" in weight_meth:
        as_earlier /= _uncensored(truth, time, events_first, eps) ** (1 + (weight_meth == "G2"))
    if "S" in weight_meth:
        as_earlier *= cast(FollowUp, truth.follow_up).survival.at(time)
    key = np.nextafter(time, time - event) if events_first else time
    order = np.argsort(-key)
    as_earlier, as_later = as_earlier[order], as_later[order]
    ends = np.append(np.flatnonzero(np.diff(key[order])) + 1, len(order))
    later = np.append(0, as_later.cumsum()[ends[:-1] - 1]).repeat(np.diff(ends, prepend=0))
    found, room = np.zeros((len(risks), 2)), np.empty(len(order) + 1)
    ranks = _ranks(risks.take(order, axis=1))
    count_pairs(ranks, ends, as_earlier, as_later, room, found)
    credit = np.where(ranks.max(axis=1) > 1, tiex, 0.5)  # One risk for all is always a half.
    return np.asarray((found[:, 0] + credit * found[:, 1]) / (as_earlier @ later))


def _graf(
    truth: SurvivalTruth,
    curves: Array,
    integrated: bool,
    eps: float,
    events_first: bool,
    **limits: Any,
) -> Array:
    """Return each row's Brier score (Graf et al. 1999), averaged over time by the trapezoid rule.

    At time t it is S(t)² / G(T) after an event at T, (1 - S(t))² / G(t) before T, and otherwise 0.
    """
    last = horizon(truth, limits)
    if limits["times"] is None:
        times = np.unique(truth.time[truth.time <= (np.inf if last is None else last)])
    else:
        times = np.array(check_times(limits["times"]), dtype=float)
    if not len(times) or (len(times) > 1 and not integrated):
        raise InputError(
            "The Brier score needs a time of the test rows up to `t_max` and, with "
            "integrated=False, one time in `times`. For each of several, use at_times(...)."
        )
    if not np.array_equal(times, truth.times):
        curves = Steps(truth.times, curves).at(times)
    edges = np.concatenate([times[:1], (times[1:] + times[:-1]) / 2, times[-1:]])
    widths = np.diff(edges) / np.ptp(times) if len(times) > 1 else np.ones(1)
    alive = truth.time[:, None] > times
    after = truth.event / _uncensored(truth, truth.time, events_first, eps)
    weights = np.where(alive, 1 / _uncensored(truth, times, events_first, eps), after[:, None])
    errors = curves - alive
    return np.asarray(np.einsum("rit,rit,it->ri", errors, errors, weights * widths))


_SHARED = {
    "t_max": real(None),
    "p_max": real(None, 0, 1),
    "eps": real(0.001, 0, 1),
    "events_first": flag(False),
}
add_measure(
    "surv.cindex",
    "Concordance index",
    False,
    (0, 1),
    score=_cindex,
    properties=["weights"],
    params={"weight_meth": choice("I", "G", "G2", "SG", "S"), "tiex": real(0.5, 0, 1), **_SHARED},
)
for _key in ("surv.graf", "surv.brier"):
    add_measure(
        _key,
        "Integrated Brier score",
        True,
        (0, np.inf),
        loss=_graf,
        predict_type="distr",
        params={"times": Param(Any), "integrated": flag(True), **_SHARED},
    )
