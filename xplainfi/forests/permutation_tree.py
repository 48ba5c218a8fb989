"""Growing one tree from splits that permutation tests choose."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from xplainfi.base.types import Array
from xplainfi.forests.permutation_splits import (
    Settings,
    Target,
    choose_feature,
    choose_threshold,
    stable_order,
)
from xplainfi.forests.shuffles import EXHAUST, Scratch
from xplainfi.kernels.jit import allocating_kernel, kernel


@allocating_kernel
def _target(y: Array, rows: Array, n_classes: int, leaf: Array) -> Target:
    """Fill a leaf with the class shares or the mean, and describe the rows' target."""
    n, values = len(rows), y[rows]
    if not n_classes:
        leaf[0] = values.sum() / n
        return Target(values - leaf[0], np.full(1, n))
    counts, numbers = np.zeros(n_classes, np.intp), np.zeros(n_classes)
    for value in values:
        counts[int(value)] += 1
    bounds, present, total = np.zeros(n_classes, np.intp), 0, 0
    for k in range(n_classes):
        leaf[k], numbers[k], total = counts[k] / n, present, total + counts[k]
        if counts[k]:
            bounds[present], present = total, present + 1
    for i in range(n):
        values[i] = numbers[int(values[i])]
    return Target(values, bounds[:present])


@kernel
def _varies(values: Array, rows: Array) -> bool:
    first = values[rows[0]]
    for row in rows:  # noqa: SIM110
        if values[row] != first:
            return True
    return False


class Tree(NamedTuple):
    """A tree's arrays, with its nodes in preorder.

    Attributes
    ----------
    splits : ndarray of shape (n_nodes, 3)
        Each node's feature and children; -1 for a leaf.
    thresholds, values : ndarray
        Each node's threshold, and its mean or class shares.
    importances : ndarray of shape (n_features,)
        The decreases in impurity, summed by feature.
    """

    splits: Array
    thresholds: Array
    values: Array
    importances: Array


def grow(X: Array, y: Array, rows: Array, settings: Settings, seed: int) -> Tree:
    """Grow a tree on some rows; `X` has a row per feature, and `rows` is reordered."""
    room, scratch = 2 * len(rows), Scratch.new(len(rows), settings.n_classes)
    values = np.empty((room, max(1, settings.n_classes)))
    tree = Tree(np.full((room, 3), -1), np.zeros(room), values, np.zeros(len(X)))
    # A node's rows are a range of `rows`, and its candidate features are the first few of `pool`.
    # It reorders only these, so what its waiting siblings have stays the same.
    stack, pool = np.empty((len(rows) + 1, 5), dtype=np.intp), np.arange(len(X))
    stack[0], state = (0, len(rows), 0, len(X), -1), np.array([seed << 32], dtype=uint64)
    n_waiting, n_nodes = 1, 0
    while n_waiting:
        n_waiting, n_nodes = _grow_some(
            X, y, rows, pool, settings, state, scratch, tree, stack, n_waiting, n_nodes
        )
    splits, thresholds, values = (part[:n_nodes].copy() for part in tree[:3])
    return Tree(splits, thresholds, values, tree.importances)


@allocating_kernel
def _grow_some(
    X: Array,
    y: Array,
    rows: Array,
    pool: Array,
    settings: Settings,
    state: Array,
    scratch: Scratch,
    tree: Tree,
    stack: Array,
    n_waiting: int,
    n_nodes: int,
) -> tuple[int, int]:
    """Work on the waiting nodes for a while, so that Ctrl-C gets through."""
    (splits, thresholds, values, importances), effort = tree, 0
    while n_waiting and effort < (1 if settings.rdc or settings.stopping == EXHAUST else 2_000_000):
        n_waiting -= 1
        start, end, depth, size, parent = stack[n_waiting]
        node = n_nodes
        own = rows[start:end]
        n_nodes += 1
        effort += (end - start) * size
        if parent >= 0:
            splits[parent, 2] = node
        target = _target(y, own, settings.n_classes, values[node])
        if (
            len(own) < settings.min_samples_split
            or depth == settings.max_depth
            or not _varies(y, own)
        ):
            continue
        for c in range(size - 1, -1, -1):
            if not _varies(X[pool[c]], own):
                size -= 1
                pool[c], pool[size] = pool[size], pool[c]
        if not size:
            continue
        feature, size = choose_feature(X, own, target, pool[:size], settings, state, scratch)
        if feature < 0:
            continue
        x = X[feature][own]
        order = stable_order(x)
        for i, row in enumerate(own[order]):
            own[i] = row
        in_order = Target(target.values[order], target.bounds)
        n_left, threshold, decrease = choose_threshold(x[order], in_order, settings, state, scratch)
        if n_left:
            splits[node, 0], splits[node, 1], thresholds[node] = feature, node + 1, threshold
            importances[feature] += decrease
            for child in (
                (start + n_left, end, depth + 1, size, node),
                (start, start + n_left, depth + 1, size, -1),
            ):
                for i in range(5):
                    stack[n_waiting, i] = child[i]
                n_waiting += 1
    return n_waiting, n_nodes
