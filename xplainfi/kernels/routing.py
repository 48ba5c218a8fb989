"""Sending a row down a tree; every kernel routes rows with these."""

import numpy as np
from numpy import uint64

from xplainfi.base.types import Array
from xplainfi.kernels.jit import inlined, kernel
from xplainfi.kernels.lanes import LANES, add_where, at_most
from xplainfi.kernels.nodes import COLUMN_SHIFT, MISSING_LEFT, ON_LEVELS, Trees


@inlined
def goes_left(node: np.void, left_levels: Array, value: float) -> bool:
    """Route one value at one split."""
    missing_left = bool(node["rule"] & MISSING_LEFT)
    if node["rule"] & ON_LEVELS and value == value:
        other = left_levels.shape[1] - 1
        level = int(value) if 0 <= value < other else other
        return bool(left_levels[int(node["threshold"]), level])
    return bool((value <= node["threshold"]) | ((value != value) & missing_left))


@inlined
def column_of(node: np.void) -> uint64:
    """Return the column of a split plus one, and 0 for a leaf."""
    return uint64(node["rule"] >> COLUMN_SHIFT)


@inlined
def lanes_left(
    node: np.void, left_levels: Array, draws: Array, missing: Array, at: int, lanes: int
) -> uint64:
    """Return the mask of the values in group `at` that go left; `missing` marks the NaN."""
    mask = uint64(0)
    if node["rule"] & ON_LEVELS:
        for lane in range(lanes):
            mask |= uint64(goes_left(node, left_levels, draws[at * lanes + lane])) << uint64(lane)
        return mask
    for lane in range(0, 64, LANES):  # A fixed bound lets the compiler unroll this.
        if lane >= lanes:
            break
        mask |= at_most(draws, at * lanes + lane, node["threshold"]) << uint64(lane)
    return uint64(mask | missing[uint64(at)] * uint64(node["rule"] & MISSING_LEFT))


@inlined
def add_lanes(sums: Array, at: int, lanes: int, mask: uint64, value: float) -> None:
    """Add a value to the sums in group `at` whose bits are set."""
    for lane in range(0, 64, LANES):
        if lane >= lanes:
            break
        add_where(sums, at * lanes + lane, mask >> uint64(lane), value)


@kernel
def _descend(
    trees: Trees, X: Array, left_shares: Array, seen_levels: Array, chances: Array, leaves: Array
) -> None:
    for tree in range(len(trees.roots)):
        for row in range(len(X)):
            at, chance = np.intp(trees.roots[tree]), chances[row]
            while trees.nodes[at]["rule"]:
                node = trees.nodes[at]
                value = X[row, np.intp(column_of(node)) - 1]
                left = goes_left(node, trees.left_levels, value)
                if len(left_shares) and (
                    value != value
                    or (node["rule"] & ON_LEVELS and not goes_left(node, seen_levels, value))
                ):
                    # What the decision leaves of the row's random number is uniform again.
                    share = left_shares[at]
                    left = chance < share
                    chance = chance / share if left else (chance - share) / (1 - share)
                at = np.intp(node["children"][np.intp(left)])
            leaves[tree, row] = at


def find_leaves(
    trees: Trees, X: Array, at_random: tuple[Array, Array, np.random.Generator] | None = None
) -> Array:
    """Return the leaf of each tree and row.

    Parameters
    ----------
    trees : Trees
        The trees, with float64 thresholds.
    X : ndarray of shape (n_rows, n_columns)
        The rows.
    at_random : tuple, optional
        To send a missing value, or a level that a node has not seen, to a random child: each
        node's chance of going left, a table like `left_levels` of the seen levels, and a generator.
    """
    shares, seen, chances = np.zeros(0), trees.left_levels, np.zeros(len(X))
    if at_random is not None:
        shares, seen, chances = at_random[0], at_random[1], at_random[2].random(len(X))
    leaves = np.empty((len(trees.roots), len(X)), dtype=np.intp)
    _descend(trees, np.array(X, dtype=float, order="C"), shares, seen, chances, leaves)
    return leaves
