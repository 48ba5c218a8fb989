"""The raw output of an ensemble when some columns of each row are replaced by many draws.

A row walks each tree once and carries all its draws, as one bit each. Only a split on a replaced
column divides them. Draws that leave the row's own path start a *detour*, which is walked in the
same way. The own path is shared by all the *sets* (of columns that are replaced together)
of one call. Every draw gets each tree's leaf added in the trees' order, so the sums equal the
model's own to the last bit.

Paths are advanced level by level, many at a time, and are sorted into queues by arithmetic rather
than by branches. That lets the processor overlap their memory reads and never guess wrong.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import uint64

from xplainfi.base.threads import count_threads, in_threads, spans
from xplainfi.base.types import Array
from xplainfi.kernels.jit import inlined, kernel
from xplainfi.kernels.lanes import LANES, aligned, prefetch
from xplainfi.kernels.nodes import Trees
from xplainfi.kernels.routing import add_lanes, column_of, goes_left, lanes_left

#: Paths are walked for this many (row, set) pairs at a time. Sets and draws are at most 64.
_MOST_PAIRS = 1024
#: The bytes of a block of rows. Small trees come to rows that stay in the cache; for a tree larger
#: than the third number it is cheaper to stay in the cache while many rows come to it.
_SMALL_BLOCK, _LARGE_BLOCK, _LARGE_TREE = 400_000, 8_000_000, 40_000
#: A call of the kernel ends after about this many (row, set, tree), so that Ctrl-C gets through.
_WALKS_PER_CALL = 2_000_000
# A path is one word: its node (32 bits), the number of its mask (16), its row (10), its set (6).
_NODE, _MASK_SHIFT, _ROW_SHIFT, _SET_SHIFT = uint64(2**32 - 1), uint64(32), uint64(48), uint64(58)
_MASK, _ROW = uint64(2**16 - 1), uint64(2**10 - 1)


class _Block(NamedTuple):
    """Some rows with their draws and their sums.

    `X`, `set_of`, `slot_of` and `stops` are indexed by `column_of`.
    """

    X: Array
    set_of: Array  # the set that replaces a column, or -1
    slot_of: Array  # where its draws are
    stops: Array  # the mask of the sets that cannot walk on by the row's own value
    draws: Array  # by row, slot and draw
    missing: Array  # the mask of the draws that are NaN, by row and slot
    sums: Array  # by row, set, output and draw
    every_draw: uint64
    active: Array  # by row and tree, whether the tree counts; without columns, all do


@inlined
def _moved(nodes: Array, path: uint64, left: bool) -> uint64:
    """Return a path one step further on."""
    child = uint64(nodes[path & _NODE]["children"][uint64(left)])
    prefetch(nodes, child)
    return path & ~_NODE | child


@kernel
def _load_draws(pools: Array, starts: Array, set_of: Array, index: Array, block: _Block) -> None:
    """Lay each row's draws of each replaced column side by side, and mark the missing ones."""
    for row in range(index.shape[2]):
        for slot in range(len(starts)):
            mask = uint64(0)
            for lane in range(index.shape[1]):
                value = pools[starts[slot] + index[set_of[slot], lane, row]]
                block.draws[row, slot, lane] = value
                mask |= uint64(value != value) << uint64(lane)
            block.missing[row, slot] = mask


@kernel
def _own_paths(trees: Trees, tree: int, block: _Block, scratch: Array) -> uint64:
    """Walk the rows' own paths, and return the number of detours that leave them."""
    nodes, roots, left_levels, values, outputs, _ = trees
    X, set_of, slot_of, _, draws, missing, sums, every_draw, active = block
    (_, n_sets, n_outputs, lanes), n_slots = sums.shape, draws.shape[1]
    masks, walking, staying, own = scratch[0], scratch[1], scratch[2], scratch[3]
    flat_draws, flat_missing = draws.reshape(-1), missing.reshape(-1)
    staying[: len(X) * n_sets] = every_draw
    n_own = n_walking = uint64(0)
    for row in range(len(X)):
        own[n_own] = uint64(row) << _ROW_SHIFT | uint64(roots[tree])
        n_own += uint64(active.shape[1] == 0 or active[row, tree])
    while n_own:
        n_before, n_own = n_own, uint64(0)
        for i in range(n_before):
            path = own[i]
            node, row = nodes[path & _NODE], int(np.intp(path >> _ROW_SHIFT))
            if not node["rule"]:
                for k in range(node["children"][0], node["children"][1]):
                    value = values[path & _NODE, k]
                    for pair in range(row * n_sets, (row + 1) * n_sets):
                        at = pair * n_outputs + outputs[tree] + np.intp(k)
                        add_lanes(sums, at, lanes, staying[uint64(pair)], value)
                continue
            column = column_of(node)
            left = goes_left(node, left_levels, X[uint64(row), column])
            own[n_own] = _moved(nodes, path, left)
            n_own += uint64(1)
            owner = set_of[column]
            if owner >= 0:
                at, place = row * n_slots + slot_of[column], uint64(row * n_sets + owner)
                to_left = lanes_left(node, left_levels, flat_draws, flat_missing, at, lanes)
                leaving = staying[place] & (to_left ^ (uint64(0) - uint64(left)))
                staying[place] ^= leaving
                masks[n_walking] = leaving
                tags = uint64(owner) << _SET_SHIFT | n_walking << _MASK_SHIFT
                walking[n_walking] = tags | _moved(nodes, path, not left)
                n_walking += uint64(leaving != 0)
    return n_walking


@kernel
def _advance(
    nodes: Array, left_levels: Array, X: Array, stops: Array, walking: Array, stopped: Array
) -> uint64:
    """Move detours one step by their rows' own values, and return how many stop instead."""
    n_stopped = uint64(0)
    for i in range(uint64(len(walking))):
        path = stopped[n_stopped] = walking[i]
        node = nodes[path & _NODE]
        column = column_of(node)
        left = goes_left(node, left_levels, X[path >> _ROW_SHIFT & _ROW, column])
        walking[i - n_stopped] = _moved(nodes, path, left)
        n_stopped += stops[column] >> (path >> _SET_SHIFT) & uint64(1)
    return n_stopped


@kernel
def _take_leaves(nodes: Array, stopped: Array, arrived: Array) -> uint64:
    """Move the detours that stopped at a leaf to `arrived`, and return their number."""
    n_arrived = uint64(0)
    for i in range(uint64(len(stopped))):
        path = stopped[i]
        arrived[n_arrived] = stopped[i - n_arrived] = path
        n_arrived += uint64(nodes[path & _NODE]["rule"] == 0)
    return n_arrived


@kernel
def _detours(trees: Trees, tree: int, block: _Block, scratch: Array, n_walking: uint64) -> None:
    """Walk the detours, and those that leave them, to their leaves."""
    nodes, _, left_levels, values, outputs, _ = trees
    X, _, slot_of, stops, draws, missing, sums, _, _ = block
    (_, n_sets, n_outputs, lanes), n_slots = sums.shape, draws.shape[1]
    masks, walking, stopped, arrived = scratch[0], scratch[1], scratch[2], scratch[3]
    flat_draws, flat_missing = draws.reshape(-1), missing.reshape(-1)
    n_masks, n_arrived = n_walking, uint64(0)
    while n_walking:
        n_stopped = _advance(nodes, left_levels, X, stops, walking[:n_walking], stopped)
        n_leaves = _take_leaves(nodes, stopped[:n_stopped], arrived[n_arrived:])
        n_walking, n_arrived = n_walking - n_stopped, n_arrived + n_leaves
        for i in range(n_stopped - n_leaves):
            path = stopped[i]
            node, number = nodes[path & _NODE], path >> _MASK_SHIFT & _MASK
            at = np.intp(path >> _ROW_SHIFT & _ROW) * n_slots + slot_of[column_of(node)]
            to_left = masks[number] & lanes_left(
                node, left_levels, flat_draws, flat_missing, at, lanes
            )
            to_right = masks[number] ^ to_left
            # The detour goes on with one side, and a new one starts if both have draws.
            both = uint64((to_left != 0) & (to_right != 0))
            masks[n_masks] = to_right
            masks[number] ^= to_right * both
            walking[n_walking] = _moved(nodes, path, to_left != 0)
            renumbered = (number ^ n_masks) << _MASK_SHIFT
            walking[n_walking + uint64(1)] = _moved(nodes, path, False) ^ renumbered
            n_walking += uint64(1) + both
            n_masks += both
    for i in range(n_arrived):
        prefetch(values, (arrived[i] & _NODE) * uint64(values.shape[1]))
    for i in range(n_arrived):
        path = arrived[i]
        pair = np.intp(path >> _ROW_SHIFT & _ROW) * n_sets + np.intp(path >> _SET_SHIFT)
        mask, span = masks[path >> _MASK_SHIFT & _MASK], nodes[path & _NODE]["children"]
        for k in range(span[0], span[1]):
            at = pair * n_outputs + outputs[tree] + np.intp(k)
            add_lanes(sums, at, lanes, mask, values[path & _NODE, k])


@kernel
def _add_trees(
    trees: Trees, first: int, last: int, block: _Block, step: int, scratch: Array
) -> None:
    """Add a range of trees to a block's sums, `step` rows at a time."""
    X, set_of, slot_of, stops, draws, missing, sums, every_draw, active = block
    for tree in range(first, last):
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            part = _Block(
                X[rows], set_of, slot_of, stops, draws[rows], missing[rows], sums[rows], every_draw,
                active[rows],
            )  # fmt: skip
            _detours(trees, tree, part, scratch, _own_paths(trees, tree, part, scratch))


def replace(
    trees: Trees,
    X: Array,
    columns: Sequence[Array],
    pools: Sequence[Array],
    index: Sequence[Array],
    active: Array | None = None,
) -> Array:
    """Return the raw outputs by set, output, draw and row.

    Parameters
    ----------
    trees : Trees
        The ensemble.
    X : ndarray of shape (n_rows, n_columns)
        The rows.
    columns : list of ndarray
        Each set's columns; no column is in two sets.
    pools : list of ndarray of shape (n_set_columns, pool_size)
        Each set's candidate values.
    index : list of ndarray of shape (n_draws, n_rows)
        Each set's choice of candidates.
    active : ndarray of shape (n_rows, n_trees), optional
        The trees that count for each row; by default all.
    """
    n_sets, (n_draws, n_rows), n_trees = len(index), index[0].shape, len(trees.roots)
    lanes, slot_columns = -(-n_draws // LANES) * LANES, np.concatenate(columns)
    slot_sets = np.repeat(np.arange(n_sets), [len(each) for each in columns])
    set_of, slot_of = np.full((2, X.shape[1] + 1), -1)
    set_of[slot_columns + 1], slot_of[slot_columns + 1] = slot_sets, np.arange(len(slot_sets))
    stops = np.where(set_of < 0, 0, 1 << set_of.clip(0)).astype(uint64)
    stops[0] = 2**64 - 1  # A leaf stops every set.
    sizes = np.array([pool.shape[1] for pool in pools])[slot_sets]
    flat = np.concatenate([pool.ravel() for pool in pools], dtype=trees.dtype)
    row_bytes = (
        lanes * (n_sets * trees.base.nbytes + len(sizes) * flat.itemsize)
        + X.shape[1] * flat.itemsize
    )
    step = min(max(_SMALL_BLOCK // row_bytes, 16), _MOST_PAIRS // n_sets)
    large = trees.nodes.nbytes > _LARGE_TREE * n_trees
    n_threads = count_threads(n_rows * n_trees * (4 + 3 * n_sets))
    most = max(step, large * _LARGE_BLOCK // row_bytes)
    raw = np.empty((n_sets, len(trees.base), n_draws, n_rows), dtype=trees.base.dtype)
    per_call = max(1, _WALKS_PER_CALL // (min(most, max(n_rows, 1)) * n_sets))
    active = np.zeros((n_rows, 0), dtype=bool) if active is None else active
    starts, rooms = np.cumsum(sizes) - sizes, threading.local()

    def fill(span: slice) -> None:
        if not vars(rooms):
            size = min(most, n_rows)
            rooms.scratch = np.empty((4, step * n_sets * n_draws + 2), dtype=uint64)
            rooms.whole = _Block(
                np.zeros((size, X.shape[1] + 1), dtype=trees.dtype),
                set_of,
                slot_of,
                stops,
                aligned((size, len(sizes), lanes), flat.dtype),
                np.zeros((size, len(sizes)), dtype=uint64),
                aligned((size, n_sets, len(trees.base), lanes), trees.base.dtype),
                uint64(2**n_draws - 1),
                active,
            )
        chosen = np.array([each[:, span] for each in index], dtype=np.intp)
        block = rooms.whole._replace(X=rooms.whole.X[: chosen.shape[2]], active=active[span])
        block.X[:, 1:], block.sums[:] = X[span], trees.base[:, None]
        _load_draws(flat, starts, slot_sets, chosen, block)
        for first in range(0, n_trees, per_call):
            _add_trees(trees, first, min(first + per_call, n_trees), block, step, rooms.scratch)
        raw[..., span] = np.moveaxis(block.sums[: len(block.X), ..., :n_draws], 0, -1)

    in_threads(fill, spans(n_rows, most, n_threads), n_threads)
    return raw


def predict(trees: Trees, X: Array, active: Array | None = None) -> Array:
    """Return the raw outputs of the rows as they are, by output and row."""
    nothing = np.zeros(0, dtype=np.intp)
    index = [np.zeros((1, len(X)), dtype=np.intp)]
    return np.asarray(replace(trees, X, [nothing], [np.zeros((0, 1))], index, active)[0, :, 0])
