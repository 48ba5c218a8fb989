"""Growing trees, node by node, straight into the arrays that the kernels walk."""

from typing import NamedTuple

import numpy as np
from attrs import frozen
from numpy import uint64

from xplainfi.base.errors import InputError
from xplainfi.base.types import Array
from xplainfi.forests.cart.histogram import SUM, WEIGHT, Columns, Histogram, Terms, clear, tally
from xplainfi.forests.cart.splits import (
    LEFT,
    MOST_VALUES,
    RIGHT,
    RULE,
    Limits,
    Node,
    Search,
    improve,
    side_of,
    uniform,
)
from xplainfi.forests.cart.surrogates import Surrogates, decide_sides
from xplainfi.forests.cart.target import (
    Target,
    make_leaf,
    round_numbers,
    sum_classes,
    sum_numbers,
)
from xplainfi.kernels.jit import kernel, merged
from xplainfi.kernels.nodes import COLUMN_SHIFT, MISSING_LEFT, ON_LEVELS, Trees, node_type

#: A single tree makes no split that gains less than this share of the node's risk.
_ROUNDING = 1e-14


class Single(NamedTuple):
    """What only a single tree has, which is to be pruned and has surrogates.

    Attributes
    ----------
    cp : float
        A node is not split if its risk is at most this share of the root's.
    risks : ndarray of shape (n_nodes,)
        The squared error, or the weight of the misclassified rows.
    sizes, split_of : ndarray of shape (n_nodes,)
        The number of rows, and the number of the node's split.
    rules : ndarray of shape (n_splits,)
        The splits.
    surrogates : Surrogates
        Their surrogates.
    """

    cp: float
    risks: Array
    sizes: Array
    split_of: Array
    rules: Array
    surrogates: Surrogates


class _Room(NamedTuple):
    terms: Terms
    histogram: Histogram
    search: Search
    order: Array  # of the columns
    rule: Array
    total: Array  # for `Node`
    sums: Array
    lists: Array  # A node's rows are a stretch of one of the two, and its children's of the other.
    stack: Array  # the nodes that wait: number, first row, end of the rows, depth


class _Made(NamedTuple):
    nodes: Array
    values: Array
    roots: Array
    level_sides: Array
    gains: Array  # by column
    used: Array  # the numbers of nodes and of splits on levels


@merged
def _load_sample(counts: Array, target: Target, terms: Terms, rows: Array) -> int:
    """List the rows of a tree's sample, give them their weights, and count them."""
    n_rows = uint64(0)
    for row in range(len(counts)):
        terms.weights[row] = counts[row] * target.weights[row]
        terms.amounts[row] = terms.weights[row] * (target.y[row] == 0)
        rows[n_rows] = row
        n_rows += uint64(counts[row] > 0)
    return int(np.intp(n_rows))


@merged
def _find_split(
    rule: np.void,
    sides: Array,
    columns: Columns,
    rows: Array,
    sets_missing_aside: bool,
    limits: Limits,
    room: _Room,
) -> None:
    """Draw a node's candidate columns, and let each try to improve the rule."""
    terms, histogram, search, order, _, total, sums, _, _ = room
    n_sums, sums[0] = int(len(terms.entry) == 0), SUM
    for k in range(SUM, len(total) - (terms.count_at != WEIGHT) if len(terms.entry) else SUM):
        sums[n_sums] = k
        n_sums += total[k] > 0
    node, bins = Node(total, sums[:n_sums], terms.count_at), histogram.bins
    for c in range(limits.n_candidates):
        other = uint64(c + int(uniform(search.counter) * (len(order) - c)))
        order[c], order[other] = order[other], order[c]
    for c in range(limits.n_candidates or len(order)):
        j = order[c]
        ranks = histogram.ranks[: tally(columns, j, rows, terms, histogram)]
        improve(rule, sides, columns, j, bins, ranks, node, sets_missing_aside, limits, search)
        clear(bins, ranks, node.sums, node.count_at)


@merged
def _push(waiting: Array, node: int, start: int, end: int, depth: int) -> None:
    waiting[0], waiting[1], waiting[2], waiting[3] = node, start, end, depth


@kernel
def _grow(
    columns: Columns,
    target: Target,
    counts: Array,
    limits: Limits,
    single: Single | None,
    room: _Room,
    made: _Made,
) -> None:
    terms, total, stack, y = room.terms, room.total, room.stack, target.y
    nodes, values, roots, level_sides, gains, used = made
    n_nodes = n_level_splits = n_splits = 0
    for tree in range(len(counts)):
        _push(stack[0], n_nodes, 0, _load_sample(counts[tree], target, terms, room.lists[0]), 0)
        roots[tree], n_nodes, n_waiting = n_nodes, n_nodes + 1, 1
        while n_waiting:
            n_waiting -= 1
            waiting = stack[uint64(n_waiting)]
            at, start, end, depth = uint64(waiting[0]), waiting[1], waiting[2], waiting[3]
            node, rule = nodes[at], room.rule[0]
            rows, children = room.lists[depth & 1][start:end], room.lists[~depth & 1][start:end]

            # The risk of a regression node is worked out below, and only if it is needed.
            if target.n_classes:
                heaviest = sum_classes(rows, terms, total, values[at])
                mean, spread = 0.0, float(total[WEIGHT] - heaviest)
            else:
                mean, spread = sum_numbers(rows, y, terms, total, values[at])
            splittable = spread > 1e-280 and total[terms.count_at] >= limits.least_to_split
            if single is not None:
                risk = spread if target.n_classes else 0.0
                for i in range(0 if target.n_classes else len(rows)):
                    risk += terms.weights[rows[i]] * (y[rows[i]] - mean) ** 2
                single.risks[at], single.sizes[at], rule = risk, len(rows), single.rules[n_splits]
                splittable = splittable and risk > single.cp * single.risks[0]

            rule["gain"], rule["column"], rule["levels"], unit = -1.0, -1, n_level_splits, 1.0
            if splittable and depth < limits.most_depth:
                if not target.n_classes:
                    unit = round_numbers(rows, y, terms, total, mean, spread)
                if single is not None:
                    rule["gain"] = _ROUNDING * single.risks[at] / unit / unit
                sides = level_sides[n_level_splits]
                _find_split(rule, sides, columns, rows, single is not None, limits, room)
            j = int(rule["column"])
            if j < 0:
                make_leaf(node, values[at], target.votes, room.search.counter)
                continue

            # Two classes have one sum, which has half of the gain.
            rule["gain"] *= unit * unit * target.weight_unit * (1 + (target.n_classes == 2))
            gains[j] += rule["gain"]
            node["rule"] = (j + 1) << COLUMN_SHIFT | MISSING_LEFT * (rule["missing"] == LEFT)
            node["threshold"] = rule["threshold"]
            if columns.nominal[j]:
                node["rule"] |= ON_LEVELS
                node["threshold"], n_level_splits = n_level_splits, n_level_splits + 1
            if single is not None:
                decide_sides(
                    single.surrogates, n_splits, rule, level_sides, columns, room.order,
                    target, rows, children,
                )  # fmt: skip
                single.split_of[at], n_splits = n_splits, n_splits + 1

            # Left rows fill the other list from the front, and right rows from the back.
            n_left, right = uint64(0), uint64(len(rows))
            for i in range(len(rows)):
                if single is not None:
                    side = uint64(single.surrogates.sides[rows[i]])
                else:
                    side = side_of(rule, level_sides, columns, rows[i])
                children[n_left] = children[right - uint64(1)] = rows[i]
                n_left, right = n_left + uint64(side == LEFT), right - uint64(side == RIGHT)
            node["children"][RIGHT], node["children"][LEFT] = n_nodes, n_nodes + 1
            _push(waiting, n_nodes, start + np.intp(right), end, depth + 1)
            _push(stack[n_waiting + 1], n_nodes + 1, start, start + np.intp(n_left), depth + 1)
            n_nodes, n_waiting = n_nodes + 2, n_waiting + 2
    used[0], used[1] = n_nodes, n_level_splits


@frozen(eq=False)
class Grown:
    """Trees as they were grown.

    Attributes
    ----------
    trees : Trees
        Inner nodes have `values` too, and children come after their parent.
    level_sides : ndarray
        Like `left_levels`, with the side of each level.
    gains : ndarray of shape (n_columns,)
        The sum of the gains of each column's splits.
    """

    trees: Trees
    level_sides: Array
    gains: Array


def grow(
    columns: Columns,
    target: Target,
    counts: Array,
    limits: Limits,
    seed: int,
    order: Array | None = None,
    single: Single | None = None,
) -> Grown:
    """Grow trees.

    Parameters
    ----------
    columns, target : Columns and Target
        The data.
    counts : ndarray of shape (n_trees, n_rows)
        How often each row is in each tree's sample.
    limits : Limits
        Which splits are tried.
    seed : int
        For the random choices.
    order : ndarray, optional
        The columns, in the order in which they win ties unless they are drawn.
    single : Single, optional
        Is filled in. With it, a missing value goes by surrogates rather than to the better side.
    """
    (n_columns, n), n_outputs, width = columns.ranks.shape, target.n_classes or 1, target.n_entries
    if columns.values.shape[1] > MOST_VALUES:
        raise InputError(f"A tree takes up to {MOST_VALUES:,} distinct values. Use fewer rows.")
    n_splits = np.count_nonzero(counts) if single is None else len(single.rules)
    total, present, left = np.zeros((3, width), dtype=np.int64)
    room = _Room(
        target.terms(),
        Histogram.of(columns, width),
        Search(present, left, np.zeros(columns.n_levels), np.array([seed << 32], dtype=uint64)),
        np.array(range(n_columns) if order is None else order, dtype=np.uint32),
        np.zeros(1, dtype=RULE),
        total,
        np.zeros(width, dtype=np.uint32),
        np.zeros((2, n + 1), dtype=np.uint32),
        np.empty((n + 2, 4), dtype=np.intp),
    )
    made = _Made(
        np.empty(2 * n_splits, dtype=node_type(float)),
        np.empty((2 * n_splits, n_outputs)),
        np.empty(len(counts), dtype=np.uint32),
        np.empty((n_splits, columns.n_levels + 1), dtype=np.uint8),
        np.zeros(n_columns),
        np.zeros(2, dtype=np.intp),
    )
    _grow(columns, target, counts, limits, single, room, made)
    nodes, values = made.nodes[: made.used[0]], made.values[: made.used[0]]
    level_sides, outputs = made.level_sides[: made.used[1]], np.zeros(len(counts), dtype=np.intp)
    trees = Trees(nodes, made.roots, level_sides == LEFT, values, outputs, np.zeros(n_outputs))
    return Grown(trees, level_sides, made.gains)
