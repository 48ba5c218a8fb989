"""The densities in an adversarial forest's leaves, and the search for leaves that fit evidence."""

from typing import NamedTuple

import numpy as np

from xplainfi.base.types import Array
from xplainfi.kernels.jit import kernel
from xplainfi.kernels.nodes import Trees
from xplainfi.kernels.routing import column_of, goes_left


class Densities(NamedTuple):
    """The distribution within each leaf. Arrays are by leaf and, if they have two axes, column.

    Attributes
    ----------
    leaf_of : ndarray of shape (n_nodes,)
        Each node's number as a leaf.
    log_weight : ndarray
        The logarithm of the leaf's share of the rows.
    lower, upper, mean, sd, log_scale : ndarray
        A quantity's truncated normal; `log_scale` is the log density at the mean.
    levelled : ndarray of shape (n_columns,)
        Marks the columns with levels.
    starts : ndarray of shape (n_columns, n_leaves + 1)
        Where the levels that a leaf has start in `levels`. If it has none, all between `lower` and
        `upper` have the log share `log_scale`.
    levels, log_shares : ndarray
        These levels, and the logarithms of their shares.
    """

    leaf_of: Array
    log_weight: Array
    lower: Array
    upper: Array
    mean: Array
    sd: Array
    log_scale: Array
    levelled: Array
    starts: Array
    levels: Array
    log_shares: Array


@kernel
def _log_weight(densities: Densities, leaf: int, x: Array) -> float:
    total: float = densities.log_weight[leaf]
    for j, value in enumerate(x):
        if value != value:
            continue
        start, end = densities.starts[j, leaf], densities.starts[j, leaf + 1]
        if start < end:
            while start < end and densities.levels[start] != value:
                start += 1
            if start == end:
                return -np.inf
            total += densities.log_shares[start]
        elif densities.lower[leaf, j] < value <= densities.upper[leaf, j]:
            z = (value - densities.mean[leaf, j]) / densities.sd[leaf, j]
            total += densities.log_scale[leaf, j] - (0.0 if densities.levelled[j] else z * z / 2)
        else:
            return -np.inf
    return total


@kernel
def choose_leaves(
    trees: Trees,
    densities: Densities,
    X: Array,
    rows: Array,
    uniform: Array,
    chosen: Array,
    scratch: tuple[Array, ...],
) -> None:
    """Draw leaves for some rows, by their weight times the density of the evidence.

    NaN in `X` is no evidence. A row that no leaf matches keeps what `chosen` holds.
    """
    stack, matches, weights = scratch
    for row in rows:
        x, count, largest = X[row], 0, -np.inf
        for root in trees.roots:
            stack[0], depth = root, 1
            while depth:
                depth -= 1
                node = trees.nodes[stack[depth]]
                if not node["rule"]:
                    matches[count] = densities.leaf_of[stack[depth]]
                    weights[count] = _log_weight(densities, matches[count], x)
                    largest = max(largest, weights[count])
                    count += weights[count] > -np.inf
                    continue
                value = x[np.intp(column_of(node)) - 1]
                for left in range(2):
                    if value != value or left == goes_left(node, trees.left_levels, value):
                        stack[depth] = node["children"][left]
                        depth += 1
        total = 0.0
        for i in range(count):
            total += np.exp(weights[i] - largest)
            weights[i] = total
        for repeat in range(len(uniform) if count else 0):
            target, low, size = uniform[repeat, row] * total, 0, count
            while size > 1:
                low += size // 2 * (weights[low + size // 2 - 1] <= target)
                size -= size // 2
            chosen[repeat, row] = matches[low]
