"""Monte Carlo permutation tests for one candidate at one node, 64 shuffles at a time.

A shuffle is a function of the node's seed and its own number, so every candidate at a node can be
tested against the same ones. Labels are drawn without replacement: row i gets a random one of the
n - i that remain. With the labels sorted, a single comparison per boundary between classes keeps
the counts, and the processor does that for many shuffles at once.
"""

from math import ceil, exp, lgamma, log, log1p
from typing import NamedTuple

import numpy as np
from numpy import int32, uint32, uint64

from xplainfi.base.types import Array
from xplainfi.kernels.bits import mix
from xplainfi.kernels.jit import kernel
from xplainfi.kernels.lanes import LANES, add_where, aligned, count_down, draw_below

BLOCK = 64
#: The randomised dependence coefficient takes the cosine and sine of this many projections.
PROJECTIONS = 10
#: The statistics: between-group squares of values; class counts in the first rows; the largest
#: correlation between two sets of columns.
GROUP_SUMS, COUNTS, CORRELATION = range(3)
#: The stopping rules, and the budgets that are not numbers.
CURTAIL, ADAPTIVE, EXHAUST = range(3)
NO_TEST, MINIMUM, AUTO, MAXIMUM = 0, -1, -2, -3
_TIE = 1e-10
_CONFIDENCE = 0.95


class Candidate(NamedTuple):
    """What one test needs.

    Attributes
    ----------
    kind : int
        Which statistic.
    bounds : ndarray
        The cumulative sizes of the groups or classes; the last is the number of rows.
    x, y : ndarray of shape (n_rows, n_columns)
        Centred values. `GROUP_SUMS` reads the first column of `x`; `CORRELATION` reads both.
    n_left : int
        For `COUNTS`, how many rows are counted.
    observed : float
        The statistic without a shuffle.
    """

    kind: int
    bounds: Array
    x: Array
    y: Array
    n_left: int
    observed: float


class Scratch(NamedTuple):
    """Working memory, by class boundary and shuffle where it has two dimensions."""

    picks: Array
    remaining: Array
    sums: Array
    statistics: Array
    order: Array
    products: Array

    @classmethod
    def new(cls, n_rows: int, n_classes: int) -> "Scratch":
        """Allocate for one tree."""
        by_class, widest = (n_classes + 2, BLOCK), max(n_classes, 2 * PROJECTIONS)
        lanes = aligned((BLOCK,), int32), aligned(by_class, int32), aligned(by_class, float)
        return cls(*lanes, np.zeros(BLOCK), np.zeros(n_rows, np.intp), np.zeros((widest, widest)))


@kernel
def _draw_labels(candidate: Candidate, seed: uint64, scratch: Scratch) -> None:
    """Compute `GROUP_SUMS` or `COUNTS` under a block of shuffles."""
    bounds = candidate.bounds
    picks = scratch.picks
    remaining = scratch.remaining
    sums = scratch.sums
    n, n_inner, counting = bounds[-1], len(bounds) - 1, candidate.kind == COUNTS
    for k in range(n_inner):
        remaining[k], sums[k] = bounds[k], 0
    for row in range(candidate.n_left if counting else n):
        bits = mix(seed + uint64(row))
        for lane in range(0, BLOCK, LANES):
            draw_below(picks, lane, bits, n - row)
        if counting:
            for at in range(0, n_inner * BLOCK, BLOCK):
                for lane in range(0, BLOCK, LANES):
                    count_down(remaining, at + lane, picks, lane)
        else:
            value = candidate.x[row, 0]
            for at in range(0, n_inner * BLOCK, BLOCK):
                for lane in range(0, BLOCK, LANES):
                    add_where(sums, at + lane, count_down(remaining, at + lane, picks, lane), value)
    if counting:
        for k in range(n_inner):
            for lane in range(BLOCK):
                sums[k, lane] = bounds[k] * (1 - candidate.n_left / n) - remaining[k, lane]
    # The sums are cumulative over the classes and centred, so the one after the last class is 0.
    sums[n_inner], scratch.statistics[:] = 0, 0
    for k in range(len(bounds)):
        weight = 1.0 if counting else 1 / (bounds[k] - (bounds[k - 1] if k else 0))
        before = k - 1 if k else n_inner
        for lane in range(BLOCK):
            scratch.statistics[lane] += weight * (sums[k, lane] - sums[before, lane]) ** 2


@kernel
def largest_correlation(x: Array, y: Array, order: Array, products: Array) -> float:
    """Return the largest squared product of a column of `x` with a reordered column of `y`."""
    if x.shape[1] == y.shape[1] == 1:
        total = 0.0
        for row in range(len(x)):
            total += x[row, 0] * y[uint32(order[row]), 0]
        return total**2
    products[:] = 0
    for row in range(len(x)):
        other = y[order[row]]
        for a in range(x.shape[1]):
            for b in range(len(other)):
                products[a, b] += x[row, a] * other[b]
    largest = 0.0
    for a in range(x.shape[1]):
        for b in range(y.shape[1]):
            largest = max(largest, products[a, b] ** 2)
    return largest


@kernel
def _shuffled_correlation(candidate: Candidate, seed: uint64, scratch: Scratch) -> float:
    order = scratch.order
    for row in range(len(candidate.x)):
        other = (mix(seed + uint64(row)) >> uint64(32)) * uint64(row + 1) >> uint64(32)
        order[row] = order[other]
        order[other] = row
    return largest_correlation(candidate.x, candidate.y, order, scratch.products)


@kernel
def shuffle_budget(budget: int, level: float, n_candidates: int, z: float) -> int:
    """Return the number of shuffles for a test at a level, whose normal quantile is `z`."""
    least = ceil(1 / level - 1e-9)
    if budget == AUTO:
        return max(least, ceil(z**2 * (1 - level) / level))
    if budget == MAXIMUM:
        return max(least, ceil(1 / (4 * level**2) - 1e-9))
    return least if budget == MINIMUM else budget * n_candidates


@kernel
def _is_settled(exceeded: int, done: int, level: float) -> bool:
    """Say whether the Beta posterior of the p-value lies on one side of the level."""
    if exceeded > 10 * (done + 1) * level + 20:
        return True
    above = 0.0
    for k in range(exceeded + 1):
        ways = lgamma(done + 2) - lgamma(k + 1) - lgamma(done + 2 - k)
        above += exp(ways + k * log(level) + (done + 1 - k) * log1p(-level))
    return above >= _CONFIDENCE or above <= 1 - _CONFIDENCE


@kernel
def permutation_test(
    candidate: Candidate,
    seed: uint64,
    level: float,
    n_shuffles: int,
    stopping: int,
    look_every: int,
    first_block: int,
    scratch: Scratch,
) -> tuple[float, int]:
    """Return a p-value that is below `level` exactly if the candidate passes, and the last block.

    Curtailment stops once the remaining shuffles cannot change the decision, which is therefore
    that of the full budget whatever the order. It starts with `first_block`, as the shuffles
    that sank one candidate tend to sink the next.
    """
    fatal, least = ceil(level * (n_shuffles + 1) - 1e-9) - 1, ceil(1 / level - 1e-9)
    limit, n_blocks = candidate.observed * (1 - _TIE), -(-n_shuffles // BLOCK)
    exceeded = done = 0
    for step in range(n_blocks):
        block = (first_block + step) % n_blocks if stopping == CURTAIL else step
        if candidate.kind != CORRELATION:
            _draw_labels(candidate, mix(seed + uint64(block)), scratch)
        for lane in range(min(BLOCK, n_shuffles - block * BLOCK)):
            statistic = scratch.statistics[lane]
            if candidate.kind == CORRELATION:
                statistic = _shuffled_correlation(
                    candidate, mix(seed + uint64(block * BLOCK + lane)), scratch
                )
            exceeded += statistic >= limit
            done += 1
            if stopping == CURTAIL:
                if exceeded >= fatal:
                    return 1.0, block
                if exceeded + n_shuffles - done < fatal:
                    return 0.0, block
            elif (
                stopping == ADAPTIVE
                and done >= least
                and done % look_every == 0
                and _is_settled(exceeded, done, level)
            ):
                return (exceeded + 1) / (done + 1), block
    return (exceeded + 1) / (done + 1), 0


@kernel
def cannot_fail(
    deviation: float, n_drawn: int, variance: float, reach: float, n_shuffles: int
) -> bool:
    """Say whether the chance that any shuffle sums to a deviation this large is below 1e-4.

    This is Bennett's bound for the length of a sum of `n_drawn` centred vectors, with a total
    variance and a largest length; drawing without replacement only tightens it (Hoeffding 1963).
    """
    spread = n_drawn * variance / reach**2
    ratio = deviation / (reach * spread)
    return spread * ((1 + ratio) * log1p(ratio) - ratio) > log(2e4 * n_shuffles)
