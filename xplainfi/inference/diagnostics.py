"""Whether a sampler's draws can be told from the real values of held-out rows.

If the sampler is right, a row's real value and its draws are exchangeable. So under any score that
was learned from other rows, the real value has a uniform rank among them, and the mean rank is an
AUC of 0.5. The score is a naive Bayes classifier's log odds, from two kinds of evidence:

- the value lies on the side of the draws to which a fresh model expects real values to stray;
- its distance from the draws' centre has a rank that real values often have.
"""

import numpy as np
from attrs import evolve, frozen
from scipy.stats import rankdata

from xplainfi.base.types import Array
from xplainfi.inference.statistics.estimates import Hypothesis
from xplainfi.inference.statistics.means import Totals, t_test
from xplainfi.samplers.residual.inputs import Column
from xplainfi.samplers.residual.problem import N_FOLDS, Problem
from xplainfi.samplers.residual.regression import Regression

_MOST_DIMENSIONS, _DISTANCE_BINS, _PRIOR_ROWS = 12, 5, 20
#: The folds train each other's classifiers. Under a right sampler, that multiplies the variance of
#: the mean rank by about 2.6 in simulations.
_VARIANCE_FACTOR = 3.0


@frozen
class Diagnosis:
    """The columns of `diagnostics` for one feature set."""

    explained: float
    auc: float
    p_value: float


def embed(column: Column, codes: Array, rng: np.random.Generator) -> Array:
    """Return points for codes: normal scores, or the corners of levels. Their variance is 1.

    The first axis of the result is the dimension. The first row of `codes` has the real values.
    """
    if column.is_quantity:
        points = np.array(column.inputs(codes, "ranks"), dtype=float)
    else:
        size = len(column.distinct) + 1
        places = (
            np.eye(size) if size <= _MOST_DIMENSIONS else rng.normal(size=(_MOST_DIMENSIONS, size))
        )
        points = places[:, column.levels(codes)]
    return np.asarray(points / (np.sqrt(points[:, 0].var(axis=1).sum()) or 1))


def diagnose(points: Array, problem: Problem, rng: np.random.Generator) -> Diagnosis:
    """Judge points by dimension, version and row, where version 0 is the real one."""
    m, total = points.shape[1] - 1, points[:, 0].var(axis=1).sum()
    missed = points[:, 0] - points[:, 1:].mean(axis=1)
    if np.abs(missed).max() < 1e-12:
        return Diagnosis(1.0 if total else np.nan, 0.5, 1.0)
    # A fresh model of what the draws miss, along its main direction.
    direction = np.linalg.eigh(missed @ missed.T)[1][:, -1]
    scale = np.sqrt(np.mean(np.square(direction @ missed)))
    y = direction @ missed / scale
    left = Regression.fit(evolve(problem, y=y), y, "ranks").residuals
    n = len(left)
    centred = (points - points.mean(axis=1, keepdims=True))[..., :n]
    along = np.tensordot(direction, centred, 1) / scale
    odds = along * (y[:n] - left) / (left.var() or 1) + _rank_odds(
        centred, along, problem.folds[:n], rng
    )
    varies = np.abs(centred).max(axis=(0, 1)) > 1e-12
    gains = ((rankdata(odds, axis=0)[0] - 1) / m - 0.5) * varies
    totals = Totals.of(gains[None], np.ones(n), problem.units[:n])
    test = t_test(evolve(totals, variance_factor=_VARIANCE_FACTOR), Hypothesis(two_sided=False))
    # The mean of m draws is itself noisy, and the fresh model may explain more than the sampler.
    error = (
        np.square(missed).sum(axis=0).mean() - points[:, 1:].var(axis=1, ddof=1).sum(0).mean() / m
    )
    error -= max(0.0, np.mean(y[:n] ** 2 - left**2)) * scale**2
    explained = float(np.clip(1 - error / total, 0, 1)) if total else np.nan
    return Diagnosis(explained, 0.5 + float(gains.mean()), np.asarray(test.p_value).item())


def _rank_odds(centred: Array, along: Array, folds: Array, rng: np.random.Generator) -> Array:
    """Return the log odds of being real, by a point's side and the rank of its distance."""
    distances = np.square(centred).sum(axis=0).round(9) + 1e-10 * rng.random(along.shape)
    bins = 2 * ((rankdata(distances, "ordinal", axis=0) - 1) * _DISTANCE_BINS // len(along)) + (
        along > 0
    )
    cells, size = (bins * N_FOLDS + folds).astype(np.intp), 2 * _DISTANCE_BINS * N_FOLDS
    counts = []
    for some in (cells[:1], cells[1:]):
        by_fold = np.bincount(some.ravel(), minlength=size).reshape(-1, N_FOLDS) / len(some)
        counts.append(by_fold.sum(axis=1, keepdims=True) - by_fold + _PRIOR_ROWS)
    return np.asarray(np.log(counts[0] / counts[1]).take(cells))
