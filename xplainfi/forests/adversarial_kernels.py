"""The kernels of the adversarial forest: growing a tree, and finding leaves for evidence."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from xplainfi.base.types import Array
from xplainfi.forests.shuffles import mix
from xplainfi.kernels.jit import allocating_kernel, kernel
from xplainfi.kernels.nodes import Trees
from xplainfi.kernels.routing import column_of, goes_left


@kernel
def _purity(real: int, n: int) -> float:
    return (real**2 + (n - real) ** 2) / n


@kernel
def _best_cut(x: Array, rows: Array, n_real: int, least: int) -> tuple[float, float, bool]:
    """Return the best allowed split's purity (-1 if none), threshold and side for NaN.

    `rows` are sorted by `x`, with NaN last.
    """
    n, half, missing, missing_real = len(rows), len(x) // 2, 0, 0
    while missing < n and np.isnan(x[rows[n - missing - 1]]):
        missing, missing_real = missing + 1, missing_real + (rows[n - missing - 1] < half)
    best, threshold, missing_left, real_left = -1.0, 0.0, True, 0
    for i in range(n - missing - 1):
        low, high = x[rows[i]], x[rows[i + 1]]
        real_left += rows[i] < half
        if low == high:
            continue
        for to_left in range(1, -1 if missing else 0, -1):
            size, count = i + 1 + to_left * missing, real_left + to_left * missing_real
            if min(count, n_real - count) >= least:
                purity = _purity(count, size) + _purity(n_real - count, n - size)
                if purity > best:
                    middle = low / 2 + high / 2
                    best = purity
                    threshold = middle if middle < high else low
                    missing_left = to_left == 1
    return best, threshold, missing_left


def grow_discriminator(X: Array, orders: Array, least: int, seed: int) -> list[Array]:
    """Grow a Gini tree that tells the first half of the rows, the real ones, from the second.

    `X` has a row per feature, and `orders` lists the tree's rows as each feature sorts them. Each
    child keeps at least `least` real rows.

    Returns
    -------
    splits : ndarray of shape (n_nodes, 4)
        Each node's feature, children and side for missing values, in preorder; -1 for a leaf.
    thresholds, real_shares : ndarray of shape (n_nodes,)
    """
    room = 2 * (orders.shape[1] // least + 1)
    tree = np.full((room, 4), -1), np.zeros(room), np.zeros(room)
    n_nodes = _grow(X, orders, least, seed, tree)
    return [part[:n_nodes] for part in tree]


@kernel
def _partition(rows: Array, marked: Array, spare: Array) -> int:
    """Move the marked rows to the front, keep the order on both sides, and return their number."""
    n_left = uint64(0)
    for i in range(uint64(len(rows))):
        row = rows[i]
        rows[n_left] = spare[i - n_left] = row
        n_left += uint64(marked[row])
    for i in range(n_left, uint64(len(rows))):
        rows[i] = spare[i - n_left]
    return int(np.intp(n_left))


@allocating_kernel
def _grow(X: Array, orders: Array, least: int, seed: int, tree: tuple[Array, Array, Array]) -> int:
    (splits, thresholds, real_shares), d, counter = tree, len(X), mix(uint64(seed))
    pool, stack, n_nodes = np.arange(d), [(0, orders.shape[1], -1)], 0
    left, spare = np.empty(X.shape[1], np.bool_), np.empty_like(orders[0])
    while stack:
        start, end, parent = stack.pop()
        node, own, n_nodes = n_nodes, orders[0][start:end], n_nodes + 1
        if parent >= 0:
            splits[parent, 2] = node
        n_real = 0
        for row in own:
            n_real += row < X.shape[1] // 2
        real_shares[node], best = n_real / len(own), -1.0
        for c in range(int(d**0.5) if 2 * least <= n_real < len(own) else 0):
            counter += uint64(1)
            other = c + int(mix(counter) % uint64(d - c))
            pool[c], pool[other] = pool[other], pool[c]
            j = pool[c]
            purity, threshold, missing_left = _best_cut(X[j], orders[j][start:end], n_real, least)
            if purity > best:
                best, thresholds[node] = purity, threshold
                splits[node, 0], splits[node, 3] = j, missing_left
        if best < 0:
            continue
        x, splits[node, 1] = X[splits[node, 0]], node + 1
        for row in own:
            left[row] = (x[row] <= thresholds[node]) | (np.isnan(x[row]) & (splits[node, 3] == 1))
        for j in range(d):
            n_left = _partition(orders[j][start:end], left, spare)
        stack.append((start + n_left, end, node))
        stack.append((start, start + n_left, -1))
    return n_nodes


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
    offsets : ndarray of shape (n_columns + 1,)
        Where each column's levels start in `log_shares`; a quantity has none.
    log_shares : ndarray of shape (n_leaves, n_levels_in_all)
        The logarithm of each level's share.
    """

    leaf_of: Array
    log_weight: Array
    lower: Array
    upper: Array
    mean: Array
    sd: Array
    log_scale: Array
    offsets: Array
    log_shares: Array


@kernel
def _log_weight(densities: Densities, leaf: int, x: Array) -> float:
    total: float = densities.log_weight[leaf]
    for j, value in enumerate(x):
        if value != value:
            continue
        if densities.offsets[j + 1] > densities.offsets[j]:
            total += (
                densities.log_shares[leaf, densities.offsets[j] + int(value)]
                if value >= 0
                else -np.inf
            )
        elif densities.lower[leaf, j] < value <= densities.upper[leaf, j]:
            total += (
                densities.log_scale[leaf, j]
                - ((value - densities.mean[leaf, j]) / densities.sd[leaf, j]) ** 2 / 2
            )
        else:
            return -np.inf
    return total


@kernel
def choose_leaves(
    trees: Trees,
    densities: Densities,
    X: Array,
    span: tuple[int, int],
    uniform: Array,
    chosen: Array,
    scratch: tuple[Array, ...],
) -> None:
    """Draw leaves for a span of rows, by their weight times the density of the evidence.

    NaN in `X` is no evidence. A row that no leaf matches keeps what `chosen` holds.
    """
    stack, matches, weights = scratch
    for row in range(span[0], span[1]):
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
