"""Choosing a node's split by permutation tests: first a feature, then a threshold on it."""

from math import ceil, log2
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from xplainfi.base.types import Array
from xplainfi.forests.shuffles import (
    CORRELATION,
    COUNTS,
    CURTAIL,
    EXHAUST,
    GROUP_SUMS,
    NO_TEST,
    PROJECTIONS,
    Candidate,
    Scratch,
    cannot_fail,
    largest_correlation,
    permutation_test,
    shuffle_budget,
)
from xplainfi.kernels.bits import mix
from xplainfi.kernels.jit import allocating_kernel, kernel

EXACT, RANDOM, PERCENTILE, HISTOGRAM = range(4)
#: Values of `max_features` that are no count or share.
SQRT, LOG2 = -1.0, -2.0


class Settings(NamedTuple):
    """The estimators' parameters as numbers; `z[m]` is the normal quantile of a test among m."""

    n_classes: int
    rdc: bool
    alpha: float
    bonferroni: bool
    budget: int
    z: Array
    stopping: int
    threshold_method: int
    max_thresholds: int
    scanning: bool
    muting: bool
    max_features: float
    features_as_share: bool
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_impurity_decrease: float


class Target(NamedTuple):
    """A node's target: centred values or class numbers, and the cumulative class sizes."""

    values: Array
    bounds: Array


@kernel
def _below(state: Array, n: int) -> int:
    """Advance a tree's random stream, and return a number from 0 to n - 1."""
    state[0] += uint64(1)
    return int((mix(state[0]) >> uint64(32)) * uint64(n) >> uint64(32))


@kernel
def _draw_to_front(values: Array, count: int, state: Array) -> None:
    for i in range(count):
        j = i + _below(state, len(values) - i)
        values[i], values[j] = values[j], values[i]


@allocating_kernel
def stable_order(keys: Array) -> Array:
    """Return the positions that sort the keys; one kernel, so that it is compiled once."""
    return np.argsort(keys, kind="mergesort")


@allocating_kernel
def _standardise(columns: Array) -> Array:
    for j in range(columns.shape[1]):
        mean, squares = columns[:, j].sum() / len(columns), 0.0
        for i in range(len(columns)):
            columns[i, j] -= mean
            squares += columns[i, j] ** 2
        for i in range(len(columns)):
            columns[i, j] *= squares**-0.5 if squares > 0 else 0.0
    return columns


@allocating_kernel
def _scores(x: Array, rdc: bool, state: Array) -> Array:
    """Return columns of length 1: the values, or random waves of their mid-ranks."""
    n = len(x)
    if not rdc:
        return _standardise(x.copy().reshape(n, 1))
    order, ranks, start = stable_order(x), np.empty(n), 0
    for end in range(1, n + 1):
        if end == n or x[order[end]] != x[order[start]]:
            for i in range(start, end):
                ranks[order[i]] = (start + end + 1) / (2 * n)
            start = end
    waves = np.empty((n, 2 * PROJECTIONS))
    for j in range(PROJECTIONS):
        radius = (-2 * np.log((_below(state, 2**31) + 1) / 2**31)) ** 0.5 / 6
        angle = 2 * np.pi * _below(state, 2**31) / 2**31
        for i in range(n):
            phase = radius * (np.cos(angle) * ranks[i] + np.sin(angle))
            waves[i, 2 * j], waves[i, 2 * j + 1] = np.cos(phase), np.sin(phase)
    return _standardise(waves)


@allocating_kernel
def _plan(settings: Settings, m: int) -> tuple[float, int]:
    """Return the level and the number of shuffles for each of m candidates."""
    m = m if settings.bonferroni else 1
    level = settings.alpha / m
    return level, shuffle_budget(settings.budget, level, m, settings.z[m])


@allocating_kernel
def choose_feature(
    X: Array,
    rows: Array,
    target: Target,
    pool: Array,
    settings: Settings,
    state: Array,
    scratch: Scratch,
) -> tuple[int, int]:
    """Return the feature that passes or -1, and how many at the front of the pool remain in it."""
    n, size, wanted = len(rows), len(pool), settings.max_features
    if wanted < 0:
        wanted = size**0.5 if wanted == SQRT else log2(size)
    m = min(size, max(1, ceil(wanted * size - 1e-9 if settings.features_as_share else wanted)))
    _draw_to_front(pool, m, state)
    by_groups = settings.n_classes > 0 and not settings.rdc
    y = np.zeros((n, 0 if by_groups else len(target.bounds)))
    if not settings.n_classes:
        y = _scores(target.values, settings.rdc, state)
    elif not by_groups:
        for i in range(n):
            y[i, int(target.values[i])] = 1
        y = _standardise(y)
    columns, observed, x = [], np.zeros(m), np.empty(n)
    c: Any
    for c in range(m):
        for i in range(n):
            x[i] = X[pool[c], rows[i]]
        columns.append(_scores(x, settings.rdc, state))
        if by_groups:
            sums, scores = np.zeros(len(target.bounds)), columns[c]
            for i in range(n):
                sums[int(target.values[i])] += scores[i, 0]
            for k in range(len(sums)):
                observed[c] += sums[k] ** 2 / (
                    target.bounds[k] - (target.bounds[k - 1] if k else 0)
                )
        else:
            observed[c] = largest_correlation(columns[c], y, np.arange(n), scratch.products)
    if settings.budget == NO_TEST:
        return pool[stable_order(-observed)[0]], size
    scans = settings.scanning and settings.stopping != EXHAUST
    (level, n_shuffles), seed = _plan(settings, m), mix(uint64(_below(state, 2**31)) + state[0])
    winner, best, block, failed = -1, level * (1 - 1e-9), 0, np.zeros(m, dtype=np.bool_)
    for c in stable_order(-observed) if scans else np.arange(m):
        kind = GROUP_SUMS if by_groups else CORRELATION
        candidate = Candidate(kind, target.bounds, columns[c], y, 0, observed[c] - 1e-20)
        p, block = permutation_test(
            candidate, seed, level, n_shuffles, settings.stopping, 32, block, scratch
        )
        failed[c] = p >= level * (1 - 1e-9)
        if p < best:
            winner, best = pool[c], p
            if settings.stopping != EXHAUST:
                break
    for c in range(m - 1, -1, -1):
        if settings.muting and failed[c] and size > 1:
            size -= 1
            pool[c], pool[size] = pool[size], pool[c]
    return winner, size


@allocating_kernel
def _thresholds(x: Array, settings: Settings, state: Array) -> Array:
    """Return the candidates for sorted values, in increasing order."""
    middles, count = np.empty(len(x)), 0
    for i in range(1, len(x)):
        if x[i] > x[i - 1]:
            middle = x[i - 1] / 2 + x[i] / 2
            middles[count] = middle if middle < x[i] else x[i - 1]
            count += 1
    middles = middles[:count]
    k = min(count, settings.max_thresholds)
    method = settings.threshold_method
    if method == EXACT or count <= 3:
        return middles
    if method == RANDOM:
        _draw_to_front(middles, k, state)
        return middles[stable_order(middles[:k])]
    points = np.empty(k + (method == HISTOGRAM))
    for i in range(len(points)):
        share = i / (len(points) - 1) if len(points) > 1 else 0.5
        low, high = middles[0], middles[-1]
        if method == PERCENTILE:
            below = min(int(share * (count - 1)), count - 2)
            low, high, share = middles[below], middles[below + 1], share * (count - 1) - below
        points[i] = min(low + share * (high - low), high)
    return points


@allocating_kernel
def choose_threshold(
    x: Array, target: Target, settings: Settings, state: Array, scratch: Scratch
) -> tuple[int, float, float]:
    """Return the size of the left child or 0, the threshold and the decrease in impurity.

    `x` is sorted, and the target is in the same order.
    """
    n, values, bounds, classes = len(x), target.values, target.bounds, settings.n_classes > 0
    shares, variance, reach = np.zeros(len(bounds)), 1.0 * classes, 0.0
    for value in values:
        if classes:
            shares[int(value)] += 1 / n
        else:
            variance, reach = variance + value**2 / n, max(reach, abs(value))
    if classes:
        rarest = 1.0
        for share in shares:
            variance, rarest = variance - share**2, min(rarest, share)
        reach = (2 - variance - 2 * rarest) ** 0.5
    points = _thresholds(x, settings, state)
    sizes = np.empty(len(points), np.intp)
    cuts = np.empty(len(points))
    deviations = np.empty(len(points))
    sums, n_left, m, distinct = np.zeros(len(bounds)), 0, 0, 0
    for point in points:
        while x[n_left] <= point:
            sums[int(values[n_left]) if classes else 0] += 1.0 if classes else values[n_left]
            n_left += 1
        if min(n_left, n - n_left) >= settings.min_samples_leaf:
            # Every cut point counts as a test, but those with the same children are tested once.
            m += 1
            if not distinct or sizes[distinct - 1] != n_left:
                sizes[distinct], cuts[distinct], deviations[distinct] = n_left, point, 0.0
                for k in range(len(sums)):
                    deviations[distinct] += (sums[k] - classes * shares[k] * n_left) ** 2
                distinct += 1
    if not m:
        return 0, 0.0, 0.0
    decreases = np.empty(distinct)
    for c in range(distinct):
        decreases[c] = deviations[c] / (sizes[c] * (n - sizes[c]))
    order = stable_order(-decreases)
    winner = order[0]
    if settings.budget != NO_TEST:
        if not settings.scanning or settings.stopping == EXHAUST:
            _draw_to_front(order, distinct, state)
        (level, n_shuffles), seed = _plan(settings, m), mix(uint64(_below(state, 2**31)) + state[0])
        winner, best, block, column = -1, level * (1 - 1e-9), 0, values.reshape(n, 1)
        for c in order:
            smaller = min(sizes[c], n - sizes[c])
            if settings.stopping == CURTAIL and cannot_fail(
                deviations[c] ** 0.5, smaller, variance, reach, n_shuffles
            ):
                p = 0.0
            else:
                candidate = Candidate(
                    COUNTS, bounds, column, column, smaller, deviations[c] - 1e-12
                )
                if not classes:
                    observed = n * (decreases[c] - 1e-20 * variance)
                    candidate = Candidate(
                        GROUP_SUMS, np.array([sizes[c], n]), column, column, 0, observed
                    )
                p, block = permutation_test(
                    candidate, seed, level, n_shuffles, settings.stopping, 1, block, scratch
                )
            if p < best:
                winner, best = c, p
                if settings.stopping != EXHAUST:
                    break
    if winner < 0 or decreases[winner] < settings.min_impurity_decrease:
        return 0, 0.0, 0.0
    return sizes[winner], cuts[winner], decreases[winner]
