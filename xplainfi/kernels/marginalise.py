"""The raw output of an ensemble when absent columns come from reference rows.

Each tree is walked once per coalition with two bit sets, one of test rows and one of reference
rows. A split on a present column divides the first, and one on an absent column the second, so a
leaf stands for all pairs of its two sets. Which rows go left at a node does not depend on the
coalition, and is worked out once.
"""

from collections.abc import Iterator

import numpy as np
from numpy import uint64

from xplainfi.base.types import Array
from xplainfi.kernels.bits import lowest_bit
from xplainfi.kernels.jit import inlined, kernel
from xplainfi.kernels.lanes import LANES, aligned, count_bits
from xplainfi.kernels.nodes import Trees
from xplainfi.kernels.routing import add_lanes, column_of, lanes_left

#: The most reference rows that one walk takes: two words.
MOST_REFERENCES = 128
_MASK_WORDS = 2**16
_DENSE = 6


@kernel
def _route(trees: Trees, first: int, values: Array, missing: Array, masks: Array) -> None:
    """Mark, for the nodes from `first` on and by word, the rows that go left."""
    n_words = masks.shape[1]
    for i in range(len(masks)):
        node = trees.nodes[first + i]
        if node["rule"]:
            start = (np.intp(column_of(node)) - 1) * n_words
            for word in range(n_words):
                masks[i, word] = lanes_left(
                    node, trees.left_levels, values, missing, start + word, 64
                )


@inlined
def _push(stack: Array, depth: int, frame: tuple[uint64, ...]) -> None:
    for i in range(len(frame)):
        stack[depth, i] = frame[i]


@inlined
def _add_each(sums: Array, first: int, bits: uint64, value: float) -> None:
    while bits:
        sums[uint64(first + lowest_bit(bits))] += value
        bits &= bits - uint64(1)


@kernel
def _walk(
    trees: Trees,
    which: tuple[int, int],
    masks: Array,
    absent: Array,
    start_sets: Array,
    lanes: int,
    sums: Array,
    scratch: tuple[Array, ...],
) -> None:
    """Add a range of trees to the sums, which are by coalition, output and row.

    The last two words of `masks` and `start_sets` are the reference rows. With `lanes`, each sum
    is that many, one per reference row; otherwise it is their total.
    """
    nodes, roots, _, values, outputs, base = trees
    stack, places, words = scratch
    n_words, first = masks.shape[1] - 2, np.intp(roots[which[0]])
    for c in range(len(absent)):
        # A set of test rows is a stretch of `words` that are not 0, with their `places`.
        n_start = 0
        for word in range(n_words):
            places[n_start], words[n_start] = word, start_sets[c, word]
            n_start += start_sets[c, word] != 0
        for tree in range(which[0], which[1]):
            at, low, high = uint64(roots[tree]), start_sets[c, n_words], start_sets[c, n_words + 1]
            begin, end, free, depth = uint64(0), uint64(n_start), uint64(n_start), 0
            while True:
                node = nodes[at]
                if node["rule"]:
                    mask = masks[at - uint64(first)]
                    left = uint64(node["children"][1])
                    right = uint64(node["children"][0])
                    if absent[c, column_of(node) - uint64(1)]:
                        left_low, left_high = low & mask[n_words], high & mask[n_words + 1]
                        if not left_low | left_high:
                            at = right
                            continue
                        _push(
                            stack,
                            depth,
                            (right, low ^ left_low, high ^ left_high, begin, end, free),
                        )
                        depth += (low != left_low) | (high != left_high)
                        at, low, high = left, left_low, left_high
                        continue
                    right_end = free
                    left_begin = left_end = free + end - begin
                    for i in range(begin, end):
                        place, going = places[i], words[i] & mask[places[i]]
                        places[left_end], words[left_end] = place, going
                        places[right_end], words[right_end] = place, words[i] ^ going
                        left_end += uint64(going != 0)
                        right_end += uint64(going != words[i])
                    if left_end == left_begin or right_end == free:
                        at = right if left_end == left_begin else left
                        continue
                    _push(stack, depth, (right, low, high, free, right_end, right_end))
                    at, begin, end, free, depth = left, left_begin, left_end, left_end, depth + 1
                    continue
                few = count_bits(low) + count_bits(high) < 2 * _DENSE
                for k in range(node["children"][0], node["children"][1]):
                    origin = (c * len(base) + outputs[tree] + np.intp(k)) * n_words
                    value = values[at, k]
                    total = value * np.float64(count_bits(low) + count_bits(high))
                    for i in range(begin, end):
                        bits, group = words[i], origin + np.intp(places[i])
                        if not lanes and count_bits(bits) >= _DENSE:
                            add_lanes(sums, group, 64, bits, total)
                            continue
                        while bits:
                            row = 64 * group + lowest_bit(bits)
                            bits &= bits - uint64(1)
                            if lanes and few:
                                _add_each(sums, row * lanes, low, value)
                                _add_each(sums, row * lanes + 64, high, value)
                            elif lanes:
                                add_lanes(sums[row * lanes :], 0, min(lanes, 64), low, value)
                                add_lanes(sums[row * lanes + 64 :], 0, lanes - 64, high, value)
                            else:
                                sums[uint64(row)] += total
                if not depth:
                    break
                depth -= 1
                at, low, high = stack[depth, 0], stack[depth, 1], stack[depth, 2]
                begin, end, free = stack[depth, 3], stack[depth, 4], stack[depth, 5]


def _bit_sets(marked: Array) -> Array:
    """Pack the last axis, whose length is a multiple of 64, into words."""
    return np.packbits(marked, axis=-1, bitorder="little").view("<u8").astype(uint64)


def _groups(trees: Trees, n_words: int) -> Iterator[tuple[int, int, int]]:
    """Yield ranges of trees whose masks fit in the cache, with their number of nodes."""
    bounds, start = np.append(trees.roots, len(trees.nodes)).astype(np.intp), 0
    while start < len(trees.roots):
        fitting = np.searchsorted(bounds, bounds[start] + _MASK_WORDS // n_words, side="right") - 1
        end = max(start + 1, int(fitting))
        yield start, end, bounds[end] - bounds[start]
        start = end


def marginalise(
    trees: Trees,
    X: Array,
    reference: Array,
    absent: Array,
    by_reference: bool,
    wanted: Array | bool = True,
) -> Array:
    """Return raw outputs by coalition, output and row.

    Parameters
    ----------
    trees : Trees
        The ensemble.
    X : ndarray of shape (n_rows, n_columns)
        The test rows; a few thousand at most, for the sets to be cheap.
    reference : ndarray of shape (n_references, n_columns)
        At most `MOST_REFERENCES` rows.
    absent : ndarray of shape (n_coalitions, n_columns)
        Marks the columns that are taken from the reference rows.
    by_reference : bool
        Add an axis for the reference rows, as a link needs, rather than summing over them.
    wanted : ndarray of shape (n_coalitions, n_rows), optional
        Marks the rows to compute; by default all.
    """
    n, n_words, size = len(X), -(-len(X) // 64), len(reference)
    rows = aligned((X.shape[1], 64 * n_words + MOST_REFERENCES), trees.dtype)
    rows[:, :n], rows[:, 64 * n_words :][:, :size] = X.T, reference.T
    members = np.zeros((len(absent), rows.shape[1]), dtype=bool)
    members[:, :n] = wanted
    members[:, 64 * n_words :][:, :size] = True
    lanes = -(-size // LANES) * LANES * by_reference
    shape = len(absent), len(trees.base), 64 * n_words, lanes or 1
    sums = aligned(shape, trees.values.dtype if by_reference else float)
    sums[:] = trees.base[:, None, None] * np.array(1 if by_reference else size, dtype=sums.dtype)
    # Every step down that stores a set makes one smaller, which bounds the depth.
    depth = n + size + 2
    scratch = np.empty((depth, 6), dtype=uint64), *np.empty((2, 2 * n_words * depth), dtype=uint64)
    missing, start_sets = _bit_sets(np.isnan(rows)).ravel(), _bit_sets(members)
    absent = np.array(absent, order="C")
    for start, end, n_nodes in _groups(trees, n_words + 2):
        masks = np.empty((n_nodes, n_words + 2), dtype=uint64)
        _route(trees, int(trees.roots[start]), rows.ravel(), missing, masks)
        _walk(trees, (start, end), masks, absent, start_sets, lanes, sums.ravel(), scratch)
    return sums[:, :, :n, :size] if by_reference else sums[:, :, :n, 0]
