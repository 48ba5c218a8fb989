"""Squared distances to a model's own points, their exponentials, and sums and minima over these.

Points are passed with the coordinate first, so that every inner loop runs along them and the
compiler can do several at a time.
"""

from math import factorial, log

import numpy as np

from xplainfi.base.types import Array
from xplainfi.kernels.jit import inlined, kernel, regrouping_kernel

_LOG_2_HIGH = 0.693145751953125  # So few digits that a whole multiple of it is exact.
_LOG_2_LOW = 1.4286068203094173e-06
_PER_LOG_2 = 1 / log(2)
#: Adding this rounds to a whole number, and leaves that, plus the exponent's bias, in the low bits.
_ROUNDER = 1.5 * 2**52 + 1023
_SERIES = tuple(1 / factorial(k) for k in range(11, -1, -1))


@inlined
def _exp(x: float) -> float:
    """Return exp(x) = 2^k exp(r) for x of at most about 0. The library's is five times slower."""
    x = x if x > -700.0 else -700.0
    shifted = x * _PER_LOG_2 + _ROUNDER
    k = shifted - _ROUNDER
    r, series = x - k * _LOG_2_HIGH - k * _LOG_2_LOW, 0.0
    for coefficient in _SERIES:
        series = series * r + coefficient
    return series * float(np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64))


@regrouping_kernel(sums=False)
def add_squares(rows: Array, points: Array, sign: float, found: Array) -> None:
    """Add the squared distances, times a sign, to `found`, which is by row and point."""
    for i in range(len(rows)):
        own = found[i]
        for k in range(len(points)):
            value, coordinates = rows[i, k], points[k]
            for s in range(len(own)):
                own[s] += sign * (value - coordinates[s]) ** 2


@regrouping_kernel(sums=False)
def decay(values: Array) -> None:
    """Turn each entry d of a flat array into exp(-d)."""
    for i in range(len(values)):
        values[i] = _exp(-values[i])


@regrouping_kernel(sums=True)
def add_products(left: Array, weights: Array, right: Array, index: Array, found: Array) -> None:
    """Add Σ_s left[i, s] weights[k, s] right[index[r, i], s] to found[k, r, i]."""
    for i in range(len(left)):
        own = left[i]
        for k in range(len(weights)):
            weight = weights[k]
            for r in range(len(index)):
                other, total = right[np.uint64(index[r, i])], 0.0
                for s in range(len(own)):
                    total += own[s] * weight[s] * other[s]
                found[k, r, i] += total


@inlined
def _insert(distance: float, point: int, distances: Array, points: Array) -> None:
    """Put a point in its place in an ascending list, from which the last drops out."""
    place = len(distances) - 1
    while place and distances[place - 1] > distance:
        distances[place], points[place] = distances[place - 1], points[place - 1]
        place -= 1
    distances[place], points[place] = distance, point


@kernel
def nearest(
    rest: Array, drawn: Array, points: Array, room: Array, distances: Array, found: Array
) -> None:
    """List the nearest points of rows in which some coordinates are drawn, the nearest first.

    Parameters
    ----------
    rest : ndarray of shape (n_rows, n_points)
        The squared distances in the other coordinates. No draw comes nearer than this.
    drawn : ndarray of shape (n_draws, n_rows, n_coordinates)
        The draws.
    points : ndarray of shape (n_coordinates, n_points)
        The points in these.
    room : ndarray of shape (n_points,)
        For the points that are still in question.
    distances, found : ndarray of shape (n_draws, n_rows, n_nearest)
        Get the squared distances and the points.
    """
    for i in range(len(rest)):
        own, n_listed, listed_up_to = rest[i], 0, -1.0
        for r in range(len(drawn)):
            best, which = distances[r, i], found[r, i]
            while True:
                for place in range(len(best)):
                    best[place] = np.inf
                worst = np.inf
                for position in range(n_listed):
                    s = room[position]
                    distance = own[s]
                    for k in range(len(points)):
                        distance += (drawn[r, i, k] - points[k, s]) ** 2
                    if distance < worst:
                        _insert(distance, s, best, which)
                        worst = best[-1]
                if worst <= listed_up_to or n_listed == len(own):
                    break
                # Too few points were in question. First try those within the row's own reach.
                listed_up_to = worst if n_listed else _bound(own, len(best))
                n_listed = 0
                for s in range(len(own)):
                    room[n_listed] = s
                    n_listed += own[s] <= listed_up_to


@inlined
def _bound(distances: Array, count: int) -> float:
    """Return a distance with so many points within: the largest of as many parts' least."""
    bound, size = 0.0, len(distances) // count
    for part in range(count):
        least = np.inf
        for s in range(part * size, (part + 1) * size):
            least = distances[np.uint64(s)] if distances[np.uint64(s)] < least else least
        bound = max(bound, least)
    return bound
