"""The quadratic tests and the split search of a conditional inference tree, at one node.

With the responses centred and made orthonormal, the statistic of Hothorn, Hornik and Zeileis (2006)
is n - 1 times the share of their squares that an input explains.
"""

import numpy as np

from xplainfi.base.types import Array
from xplainfi.kernels.jit import kernel

#: Up to this many levels, all groupings are tried; beyond it, the cuts along their main direction.
MOST_GROUPED_LEVELS = 20
_NEGLIGIBLE = 1.5e-8


@kernel
def _orthonormalise(H: Array, weights: Array, rows: Array, basis: Array) -> int:
    """Fill `basis` with weights times orthonormal combinations of the centred responses."""
    n, rank, total = len(rows), 0, 0.0
    for row in rows:
        total += weights[row]
    for k in range(len(H)):
        mean, before, after, column = 0.0, 0.0, 0.0, basis[rank]
        for i in range(n):
            column[i] = H[k, rows[i]] - H[k, rows[0]]
            mean += weights[rows[i]] * column[i] / total
        for i in range(n):
            column[i] = (column[i] - mean) * weights[rows[i]]
            before += column[i] ** 2 / weights[rows[i]]
        for earlier in range(rank):
            overlap = 0.0
            for i in range(n):
                overlap += column[i] * basis[earlier, i] / weights[rows[i]]
            for i in range(n):
                column[i] -= overlap * basis[earlier, i]
        for i in range(n):
            after += column[i] ** 2 / weights[rows[i]]
        if after > _NEGLIGIBLE * before:
            for i in range(n):
                column[i] /= after**0.5
            rank += 1
    return rank


@kernel
def _explained(
    x: Array, n_levels: int, weights: Array, rows: Array, basis: Array, sums: Array
) -> tuple[float, int]:
    """Return one input's statistic for each response, summed, and the input's own rank."""
    total, explained, first = 0.0, 0.0, x[rows[0]]
    if n_levels:
        sums[:, :n_levels] = 0
        for i, row in enumerate(rows):
            total += weights[row]
            sums[len(basis), int(x[row])] += weights[row]
            for k in range(len(basis)):
                sums[k, int(x[row])] += basis[k, i]
        present = 0
        for level in range(n_levels):
            if sums[len(basis), level] > 0:
                present += 1
                for k in range(len(basis)):
                    explained += sums[k, level] ** 2 / sums[len(basis), level]
        return (total - 1) * explained, present - 1
    linear, squares = 0.0, 0.0
    for row in rows:
        total += weights[row]
        linear += weights[row] * (x[row] - first)
        squares += weights[row] * (x[row] - first) ** 2
    for k in range(len(basis)):
        product = 0.0
        for i, row in enumerate(rows):
            product += (x[row] - first) * basis[k, i]
        explained += product**2
    if squares == 0:
        return 0.0, 0
    return (total - 1) * explained / (squares - linear**2 / total), 1


@kernel
def _test_inputs(
    X: Array,
    n_levels: Array,
    H: Array,
    weights: Array,
    rows: Array,
    scratch: tuple[Array, ...],
    found: Array,
) -> None:
    shared, own, sums, observed = scratch
    shared_rank = _orthonormalise(H, weights, rows, shared)
    for j in range(len(X)):
        count = 0
        for row in rows:
            observed[count] = row
            count += X[j, row] == X[j, row]
        if count > 1:
            basis, rank = shared, shared_rank
            if count < len(rows):
                basis, rank = own, _orthonormalise(H, weights, observed[:count], own)
            statistic, width = _explained(
                X[j], n_levels[j], weights, observed[:count], basis[:rank], sums
            )
            found[0, j], found[1, j] = statistic, width * rank


def node_tests(X: Array, n_levels: Array, H: Array, weights: Array, rows: Array) -> Array:
    """Return each input's statistic and degrees of freedom, which are 0 if it cannot be tested.

    `X` and `H` have a row per input and per response score. `n_levels` is 0 unless an input is
    nominal. Each test uses the rows in which its input is observed.
    """
    shared, own = np.empty((2, len(H), len(rows)))
    scratch = shared, own, np.empty((len(H) + 1, n_levels.max(initial=0))), np.empty_like(rows)
    found = np.zeros((2, len(X)))
    _test_inputs(X, n_levels, H, weights, rows, scratch, found)
    return found


def best_split(
    x: Array, nominal: bool, H: Array, weights: Array, rows: Array, least: float
) -> Array | None:
    """Return the values that go left in the split with the largest statistic, if one is allowed.

    `rows` are those in which `x` is observed, and each child must weigh at least `least`.
    """
    basis = np.empty((len(H), len(rows)))
    basis = basis[: _orthonormalise(H, weights, rows, basis)]
    values, codes = np.unique(x[rows], return_inverse=True)
    # A row per distinct value, with the sum of each response and, last, of the weights.
    sums = np.array([np.bincount(codes, part) for part in (*basis, weights[rows])]).T
    grouped = nominal and len(values) <= MOST_GROUPED_LEVELS
    if grouped:
        left = sums[:1]
        for level in sums[1:]:
            left = np.vstack([left, left + level])
    else:
        if nominal:
            means = sums[:, :-1] / sums[:, -1:]
            order = np.argsort(means @ np.linalg.eigh(sums[:, :-1].T @ means)[1][:, -1])
            values, sums = values[order], sums[order]
        left = np.cumsum(sums, axis=0)
    size = left[:, -1]
    allowed = np.flatnonzero((size >= least) & (size[-1] - size >= least))
    if not len(allowed):
        return None
    gains = (left[allowed, :-1] ** 2).sum(axis=1) / (size * (size[-1] - size))[allowed]
    best = allowed[np.argmax(gains >= gains.max() * (1 - 1e-12))]
    if grouped:
        return np.asarray(values[((2 * best + 1) >> np.arange(len(values))) % 2 == 1])
    return np.asarray(values[: best + 1])
