"""The raw output of an ensemble when some columns of each row are replaced by many draws.

A row walks each tree once and carries all its draws, as one bit each. Only a split on a replaced
column divides them. Draws that leave the row's own path start a *detour*, which is walked in the
same way. The own path is shared by all the *units* (sets of columns that are replaced together)
of one call. Every draw gets each tree's leaf added in the trees' order, so the sums equal the
model's own to the last bit.

Paths are advanced level by level, many at a time, and are sorted into queues by arithmetic rather
than by branches. That lets the processor overlap their memory reads and never guess wrong.
"""

from collections.abc import Sequence

import numpy as np
from numpy import uint64

from xplainfi.base.types import Array
from xplainfi.trees.jit import inlined, kernel
from xplainfi.trees.lanes import LANES, aligned, prefetch
from xplainfi.trees.nodes import Trees
from xplainfi.trees.routing import add_lanes, column_of, goes_left, lanes_left

#: The most draws per row, and the most units, that one call takes.
MOST_DRAWS = MOST_UNITS = 64
_BLOCK_BYTES = 400_000
_MOST_PAIRS = 1024
# A detour is one word: its node (32 bits), the number of its mask (16), its row (10), its unit (6).
_NODE, _MASK_SHIFT, _ROW_SHIFT, _UNIT_SHIFT = uint64(2**32 - 1), uint64(32), uint64(48), uint64(58)
_MASK, _ROW = uint64(2**16 - 1), uint64(2**10 - 1)


@inlined
def _child(nodes: Array, node: np.void, left: bool) -> uint64:
    child = uint64(node["children"][uint64(left)])
    prefetch(nodes, child)
    return child


@kernel
def _load_draws(
    pools: Array, starts: Array, unit_of: Array, index: Array, draws: Array, missing: Array
) -> None:
    """Lay each row's draws of each replaced column side by side, and mark the missing ones."""
    for row in range(index.shape[2]):
        for slot in range(len(starts)):
            mask = uint64(0)
            for lane in range(index.shape[1]):
                value = pools[starts[slot] + index[unit_of[slot], lane, row]]
                draws[row, slot, lane] = value
                mask |= uint64(value != value) << uint64(lane)
            missing[row, slot] = mask


@kernel
def _add_trees(
    trees: Trees,
    X: Array,
    unit_of: Array,
    slot_of: Array,
    draws: Array,
    missing: Array,
    every_draw: uint64,
    sums: Array,
    scratch: Array,
) -> None:
    """Add all trees to the sums of one block of rows, indexed by row, unit, output and draw.

    `X`, `unit_of` and `slot_of` are indexed by `column_of`. The last two say which unit replaces a
    column and where its draws are; -1 if none does.
    """
    nodes, roots, left_levels, values, outputs, _ = trees
    n_rows, (_, n_units, n_outputs, lanes), n_slots = len(X), sums.shape, draws.shape[1]
    sums, draws, missing = sums.reshape(-1), draws.reshape(-1), missing.reshape(-1)
    masks, walking, splitting, arrived = scratch[0], scratch[1], scratch[2], scratch[3]
    staying, own = scratch[4], scratch[5]
    for tree in range(len(roots)):
        # The rows' own paths; `own` holds a row and its node.
        staying[: n_rows * n_units] = every_draw
        for row in range(n_rows):
            own[row] = uint64(row) << _ROW_SHIFT | uint64(roots[tree])
        n_own, n_walking, n_arrived = uint64(n_rows), uint64(0), uint64(0)
        while n_own:
            n_before, n_own = n_own, uint64(0)
            for i in range(n_before):
                word = own[i]
                node, row = nodes[word & _NODE], int(np.intp(word >> _ROW_SHIFT))
                if not node["rule"]:
                    for k in range(values.shape[1]):
                        value = values[word & _NODE, k]
                        for pair in range(row * n_units, (row + 1) * n_units):
                            at = pair * n_outputs + outputs[tree] + k
                            add_lanes(sums, at, lanes, staying[uint64(pair)], value)
                    continue
                column = column_of(node)
                left = goes_left(node, left_levels, X[uint64(row), column])
                own[n_own] = word & ~_NODE | _child(nodes, node, left)
                n_own += uint64(1)
                unit = unit_of[column]
                if unit >= 0:
                    at = row * n_slots + slot_of[column]
                    to_left = lanes_left(node, left_levels, draws, missing, at, lanes)
                    place = uint64(row * n_units + unit)
                    leaving = staying[place] & (to_left ^ (uint64(0) - uint64(left)))
                    staying[place] ^= leaving
                    masks[n_walking] = leaving
                    tags = uint64(unit) << _UNIT_SHIFT | n_walking << _MASK_SHIFT
                    walking[n_walking] = tags | word & ~_NODE | _child(nodes, node, not left)
                    n_walking += uint64(leaving != 0)
        # The detours.
        n_masks = n_walking
        while n_walking:
            n_before, n_walking, n_splitting = n_walking, uint64(0), uint64(0)
            for i in range(n_before):
                word = walking[i]
                node = nodes[word & _NODE]
                leaf = node["rule"] == 0
                split = unit_of[column_of(node)] == np.intp(word >> _UNIT_SHIFT)
                value = X[word >> _ROW_SHIFT & _ROW, column_of(node)]
                child = _child(nodes, node, goes_left(node, left_levels, value))
                arrived[n_arrived] = splitting[n_splitting] = word
                walking[n_walking] = word & ~_NODE | child
                n_arrived += uint64(leaf)
                n_splitting += uint64(split)
                n_walking += uint64(not (leaf | split))
            for i in range(n_splitting):
                word = splitting[i]
                node, number = nodes[word & _NODE], word >> _MASK_SHIFT & _MASK
                at = np.intp(word >> _ROW_SHIFT & _ROW) * n_slots + slot_of[column_of(node)]
                to_left = masks[number] & lanes_left(node, left_levels, draws, missing, at, lanes)
                to_right = masks[number] ^ to_left
                # The detour goes on with one side, and a new one starts if both have draws.
                both = uint64((to_left != 0) & (to_right != 0))
                masks[n_masks] = to_right
                masks[number] ^= to_right * both
                walking[n_walking] = word & ~_NODE | _child(nodes, node, to_left != 0)
                tags = word >> _ROW_SHIFT << _ROW_SHIFT | n_masks << _MASK_SHIFT
                walking[n_walking + uint64(1)] = tags | _child(nodes, node, False)
                n_walking += uint64(1) + both
                n_masks += both
        for k in range(values.shape[1]):
            for i in range(n_arrived):
                word = arrived[i]
                pair = np.intp(word >> _ROW_SHIFT & _ROW) * n_units + np.intp(word >> _UNIT_SHIFT)
                mask, value = masks[word >> _MASK_SHIFT & _MASK], values[word & _NODE, k]
                add_lanes(sums, pair * n_outputs + outputs[tree] + k, lanes, mask, value)


def replace(
    trees: Trees, X: Array, columns: Sequence[Array], pools: Sequence[Array], index: Sequence[Array]
) -> Array:
    """Return the raw outputs by unit, output, draw and row.

    Parameters
    ----------
    trees : Trees
        The ensemble.
    X : ndarray of shape (n_rows, n_columns)
        The rows.
    columns : list of ndarray
        Each unit's columns; no column is in two units.
    pools : list of ndarray of shape (n_unit_columns, pool_size)
        Each unit's candidate values.
    index : list of ndarray of shape (n_draws, n_rows)
        Each unit's choice of candidates.
    """
    n_units, (n_draws, n_rows), n_outputs = len(index), index[0].shape, len(trees.base)
    lanes = -(-n_draws // LANES) * LANES
    slot_columns = np.concatenate(columns)
    slot_units = np.repeat(np.arange(n_units), [len(unit) for unit in columns])
    unit_of, slot_of = np.full((2, X.shape[1] + 1), -1)
    unit_of[slot_columns + 1], slot_of[slot_columns + 1] = slot_units, np.arange(len(slot_units))
    sizes = np.array([pool.shape[1] for pool in pools])[slot_units]
    flat = np.concatenate([pool.ravel() for pool in pools], dtype=trees.dtype)
    row_bytes = lanes * (n_units * n_outputs * trees.values.itemsize + len(sizes) * flat.itemsize)
    block = min(max(_BLOCK_BYTES // row_bytes, 16), _MOST_PAIRS // n_units, n_rows)
    draws = aligned((block, len(sizes), lanes), flat.dtype)
    sums = aligned((block, n_units, n_outputs, lanes), trees.values.dtype)
    own = np.zeros((block, X.shape[1] + 1), dtype=trees.dtype)
    missing = np.zeros((block, len(sizes)), dtype=uint64)
    scratch = np.empty((6, block * n_units * n_draws + 2), dtype=uint64)
    raw = np.empty((n_units, n_outputs, n_draws, n_rows), dtype=sums.dtype)
    starts, every_draw = np.cumsum(sizes) - sizes, uint64(2**n_draws - 1)
    for start in range(0, n_rows, block):
        rows = slice(start, start + block)
        chosen = np.array([unit[:, rows] for unit in index], dtype=np.intp)
        _load_draws(flat, starts, slot_units, chosen, draws, missing)
        sums[:] = trees.base[:, None]
        own[: chosen.shape[2], 1:] = X[rows]
        _add_trees(
            trees,
            own[: chosen.shape[2]],
            unit_of,
            slot_of,
            draws,
            missing,
            every_draw,
            sums,
            scratch,
        )
        raw[..., rows] = np.moveaxis(sums[: chosen.shape[2], ..., :n_draws], 0, -1)
    return raw


def predict(trees: Trees, X: Array) -> Array:
    """Return the raw outputs of the rows as they are, by output and row."""
    nothing = np.zeros(0, dtype=np.intp)
    index = [np.zeros((1, len(X)), dtype=np.intp)]
    return np.asarray(replace(trees, X, [nothing], [np.zeros((0, 1))], index)[0, :, 0])
