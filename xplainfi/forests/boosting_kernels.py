"""The compiled steps of `xplainfi.forests.boosting`.

A tree is symmetric: all nodes of a level make the same split. So it is a column and a cut per
level, and a row's leaf is the number whose bits are the answers to these.
"""

import numpy as np
from numpy import uint8, uint64

from xplainfi.base.types import Array
from xplainfi.kernels.jit import kernel, merged

_NO_CUT = 255
#: Columns are compared on this many merged bins; only the winner is searched bin by bin.
_COARSE_BINS = 32
#: One integer holds a row's hessian in these low bits, and its gradient above them. A histogram
#: then takes one addition per row.
_HESSIAN_BITS = 28
_HESSIAN_MASK = 2**_HESSIAN_BITS - 1


@merged
def _best_cut(
    column: Array,
    n_bins: int,
    shift: int,
    leaves: Array,
    n_leaves: int,
    packed: Array,
    penalty: float,
    sums: Array,
) -> tuple[float, int]:
    """Return the largest Σ G² / (H + penalty) over both sides of all leaves, and its cut."""
    last = (n_bins - 1) >> shift
    for i in range((last + 1) * n_leaves):
        sums[i] = 0
    for i in range(len(packed)):
        sums[(uint64(column[i]) >> uint64(shift)) * uint64(n_leaves) + leaves[i]] += packed[i]
    for i in range(last * n_leaves):
        sums[uint64(i + n_leaves)] += sums[i]
    best, best_cut = 0.0, _NO_CUT
    for cut in range(last):
        gain = 0.0
        for leaf in range(n_leaves):
            left = sums[uint64(cut * n_leaves + leaf)]
            right = sums[uint64(last * n_leaves + leaf)] - left
            g_left, h_left = float(left >> _HESSIAN_BITS), (left & _HESSIAN_MASK) + penalty
            g_right, h_right = float(right >> _HESSIAN_BITS), (right & _HESSIAN_MASK) + penalty
            gain += (g_left * g_left * h_right + g_right * g_right * h_left) / (h_left * h_right)
        if gain > best:
            best, best_cut = gain, cut
    return best, best_cut


@kernel
def search(
    bins: Array,
    n_bins: Array,
    candidates: Array,
    first_row: int,
    gradient: Array,
    hessian: Array,
    penalty: float,
    tree: Array,
    merits: Array,
    leaves: Array,
    packed: Array,
    sums: Array,
) -> None:
    """Choose a tree's splits on the rows from `first_row` on, for which there are gradients.

    Where the gradients are only noise, splitting L leaves gains about σ² times a χ² with L degrees
    of freedom. A candidate's merit is its largest z-score on that scale, and the tree ends at the
    first level at which none stands out.
    """
    n, largest_g, largest_h = len(gradient), 1e-30, 1e-30
    for i in range(n):
        largest_g, largest_h = max(largest_g, abs(gradient[i])), max(largest_h, hessian[i])
    g_scale, h_scale, squares, weight = 2**18 / largest_g, 2**12 / largest_h, 1.0, 1.0
    for i in range(n):
        g, h = int(gradient[i] * g_scale), int(hessian[i] * h_scale)
        packed[i], leaves[i] = (g << _HESSIAN_BITS) + h, 0
        squares, weight = squares + g * g, weight + h
    noise, before, penalty = squares / weight, 0.0, penalty * h_scale
    for depth in range(len(tree)):
        n_leaves, best, winner = 1 << depth, 0.0, 0
        for c in range(len(candidates)):
            j, shift = candidates[c], 0
            while (n_bins[j] - 1) >> shift >= _COARSE_BINS:
                shift += 1
            column = bins[j, first_row:]
            gain, _ = _best_cut(column, n_bins[j], shift, leaves, n_leaves, packed, penalty, sums)
            merits[c] = max(merits[c], ((gain - before) / noise - n_leaves) / (2 * n_leaves) ** 0.5)
            if gain > best:
                best, winner = gain, j
        if depth and (best - before) / noise < n_leaves + 2 * (2 * n_leaves) ** 0.5:
            return
        column = bins[winner, first_row:]
        before, cut = _best_cut(column, n_bins[winner], 0, leaves, n_leaves, packed, penalty, sums)
        tree[depth, 0], tree[depth, 1] = winner, cut
        for i in range(n):
            leaves[i] |= uint8(column[i] > cut) << depth


@merged
def _find_leaves(bins: Array, first_row: int, tree: Array, leaves: Array) -> None:
    for i in range(len(leaves)):
        leaves[i] = 0
    for depth in range(len(tree)):
        column, cut, bit = (
            bins[tree[depth, 0], first_row:],
            uint8(tree[depth, 1]),
            uint8(1 << depth),
        )
        for i in range(len(leaves) if cut != _NO_CUT else 0):
            leaves[i] |= bit if column[i] > cut else uint8(0)


@kernel
def step(
    bins: Array,
    tree: Array,
    gradient: Array,
    hessian: Array,
    penalty: float,
    rate: float,
    values: Array,
    scores: Array,
    leaves: Array,
    sums: Array,
) -> None:
    """Give a tree's leaves their Newton steps, by output and leaf, and add them to the scores.

    Only the first rows, which are for training, have gradients.
    """
    _find_leaves(bins, 0, tree, leaves)
    for k in range(len(scores)):
        for leaf in range(values.shape[1]):
            sums[leaf, 0], sums[leaf, 1] = 0.0, penalty
        for i in range(gradient.shape[1]):
            sums[leaves[i], 0] += gradient[k, i]
            sums[leaves[i], 1] += hessian[k, i]
        for leaf in range(values.shape[1]):
            values[k, leaf] = rate * min(max(sums[leaf, 0] / sums[leaf, 1], -4.0), 4.0)
        for i in range(len(leaves)):
            scores[k, i] += values[k, leaves[i]]


@kernel
def add_trees(bins: Array, trees: Array, values: Array, scores: Array, room: Array) -> None:
    """Add the trees' values to the scores, for as many rows at a time as `room` has."""
    n = bins.shape[1]
    for start in range(0, n, len(room)):
        leaves = room[: min(len(room), n - start)]
        for t in range(len(trees)):
            _find_leaves(bins, start, trees[t], leaves)
            for k in range(len(scores)):
                own, table = scores[k, start:], values[t, k]
                for i in range(len(leaves)):
                    own[i] += table[leaves[i]]


@kernel
def sum_by_level(levels: Array, n_levels: Array, values: Array, sums: Array, found: Array) -> None:
    """For each row of `levels`, add up squared sums over their variances, and count the levels.

    The last row of `values` has the variances of the others.
    """
    last = len(values) - 1
    for j in range(len(levels)):
        column, size = levels[j], n_levels[j]
        for k in range(len(values)):
            own, terms = sums[k], values[k]
            for level in range(size):
                own[level] = 0.0
            for i in range(len(column) if size else 0):
                own[np.uint32(column[i])] += terms[i]
        for level in range(size):
            if sums[last, level] > 0:
                found[1, j] += 1
                for k in range(last):
                    found[0, j] += sums[k, level] ** 2 / sums[last, level]
