"""Breiman's (2001) permutation importance: each tree alone, on the rows that it has not seen."""

import numpy as np

from xplainfi.base.seeds import draw_seed, stream
from xplainfi.base.types import Array
from xplainfi.forests.cart.forest import Forest
from xplainfi.forests.cart.splits import uniform
from xplainfi.kernels.jit import kernel
from xplainfi.kernels.nodes import Trees
from xplainfi.kernels.routing import column_of, goes_left


@kernel
def _loss(trees: Trees, leaf: int, y: float) -> float:
    """Return the squared error; for classes, that of the true class's vote or share."""
    values = trees.values[leaf]
    return float((values[0] - y) ** 2 if len(values) == 1 else (1 - values[int(y)]) ** 2)


@kernel
def _add_changes(
    trees: Trees, tree: int, X: Array, y: Array, counter: Array, room: Array, changes: Array
) -> None:
    """Sum how each column's shuffling changes the loss; `room` is -1, by column and row."""
    nodes, forks, donors, own_leaves = trees.nodes, room[:-2], room[-2], room[-1]
    for row in range(len(X)):
        at = np.intp(trees.roots[tree])
        while nodes[at]["rule"]:
            j = int(np.intp(column_of(nodes[at]))) - 1
            forks[j, row] = at if forks[j, row] < 0 else forks[j, row]
            at = nodes[at]["children"][int(goes_left(nodes[at], trees.left_levels, X[row, j]))]
        own_leaves[row] = at
        donors[row] = row
    for j in range(X.shape[1]):
        # Only a row whose path reads the column needs a donor, and only from that node on.
        n_drawn = 0
        for row in range(len(X)):
            at = forks[j, row]
            if at < 0:
                continue
            other = n_drawn + int(uniform(counter) * (len(X) - n_drawn))
            donors[n_drawn], donors[other] = donors[other], donors[n_drawn]
            donor, n_drawn = donors[n_drawn], n_drawn + 1
            while nodes[at]["rule"]:
                k = np.intp(column_of(nodes[at])) - 1
                value = X[donor if k == j else row, k]
                at = nodes[at]["children"][int(goes_left(nodes[at], trees.left_levels, value))]
            changes[j] += _loss(trees, at, y[row]) - _loss(trees, own_leaves[row], y[row])


def shuffled_losses(forest: Forest, X: Array, y: Array, seed: int) -> Array:
    """Return the rise in mean loss by tree and column, for the trees that left out some rows."""
    counter = np.array([draw_seed(stream(seed, "shuffles")) << 32], dtype=np.uint64)
    found = []
    for tree, bag in enumerate(forest.bags):
        if len(rows := np.flatnonzero(np.unpackbits(bag, count=len(X)) == 0)):
            room, changes = np.full((X.shape[1] + 2, len(rows)), -1), np.zeros(X.shape[1])
            own = np.ascontiguousarray(X[rows])
            _add_changes(forest.trees, tree, own, y[rows], counter, room, changes)
            found.append(changes / len(rows))
    return np.array(found)
