"""The best split of a node on one column.

A split into sides of weights w_L and w_R lowers the squared error, or the weight times the Gini
impurity, by

    gain = w / (w_L w_R) * sum over k of (S_Lk - w_L S_k / w)²,

where S_k is the node's weighted sum of the target, or the weight of class k, and S_Lk is the left
side's. Every search below is a scan of the bins, from left to right. Levels are first put in an
order in which the best set of them comes first.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from xplainfi.base.types import Array
from xplainfi.forests.cart.histogram import MISSING, SUM, WEIGHT, Columns
from xplainfi.kernels.bits import lowest_bit, mix
from xplainfi.kernels.jit import merged

#: Where a row goes.
RIGHT, LEFT, UNDECIDED = range(3)
#: With more than two classes, all sets of up to this many levels are tried.
MOST_ENUMERATED = 20
#: A scan keeps a cut's position in the low bits of its gain, which limits the number of values.
MOST_VALUES = 2**26 - 1
#: Gains that differ by less than this factor are tied, and the earlier split wins.
_TIE = 1 + 2**-24

#: A split. Ranks up to `cut`, which are the values up to `threshold`, go to the side `low`, and a
#: missing value to the side `missing`. For a nominal column, the row `levels` of a table says where
#: each level goes. `adjusted` is a surrogate's agreement beyond that of going with the majority.
RULE = np.dtype(
    [
        ("gain", float),
        ("adjusted", float),
        ("threshold", float),
        ("column", np.int32),
        ("levels", np.int32),
        ("cut", np.uint32),
        ("low", np.uint8),
        ("missing", np.uint8),
    ],
    align=True,
)


class Limits(NamedTuple):
    """Which splits are tried.

    Attributes
    ----------
    n_candidates : int
        The number of columns that a node draws. With 0 it takes all, in their given order.
    least_to_split, most_depth : int
        A node is split only if it has this many rows, and fewer ancestors than that.
    least_in_child : int
        The fewest rows on each side.
    least_of_first : int
        The fewest rows of the first of two classes on each side.
    n_random_cuts : int
        If not 0, only this many random splits are tried (Geurts, Ernst and Wehenkel 2006).
    """

    n_candidates: int
    least_to_split: int
    most_depth: int
    least_in_child: int
    least_of_first: int = 0
    n_random_cuts: int = 0


@merged
def uniform(counter: Array) -> float:
    """Return the next random number, from 0 to below 1."""
    counter[0] += uint64(1)
    return float(mix(counter[0]) >> uint64(11)) * 2.0**-53


@merged
def midpoint(low: float, high: float) -> float:
    """Return a threshold that is at least `low` and below `high`."""
    middle = low / 2 + high / 2
    return middle if middle < high else low


class Node(NamedTuple):
    """What the search knows of the node that it is to split.

    Attributes
    ----------
    total : ndarray
        The bin of all its rows.
    sums : ndarray
        The entries of the classes that it has; for a number or two classes, just `SUM`.
    count_at : int
        As in `Terms`.
    """

    total: Array
    sums: Array
    count_at: int


class Search(NamedTuple):
    """The room in which `improve` works.

    Attributes
    ----------
    present, left : ndarray
        Bins: of the rows that have a value in the column, and of the left side.
    keys : ndarray of shape (n_levels,)
        What the levels are sorted by.
    counter : ndarray of shape (1,)
        The state of the random numbers.
    """

    present: Array
    left: Array
    keys: Array
    counter: Array


@merged
def _fewest_bins(
    bins: Array, ranks: Array, step: int, with_missing: bool, node: Node, limits: Limits
) -> int:
    """Count the bins that a side needs, from the first (`step` 1) or from the last (-1)."""
    count, first = bins[MISSING, node.count_at] * with_missing, bins[MISSING, SUM] * with_missing
    for n_bins in range(1, len(ranks)):
        rank = ranks[n_bins - 1 if step > 0 else len(ranks) - n_bins]
        count, first = count + bins[rank, node.count_at], first + bins[rank, SUM]
        if count >= limits.least_in_child and max(first, 0) >= limits.least_of_first:
            return n_bins
    return len(ranks)


@merged
def _scan(
    bins: Array, ranks: Array, first_cut: int, with_missing: bool, node: Node, left: Array
) -> tuple[float, int]:
    """Move bins to the left one by one, and return the best gain and its last bin on that side.

    Only cuts after the bin `first_cut` or a later one count.
    """
    total, sums, lead = node.total, node.sums, node.sums[0]
    # Of two classes, the second has the same term as the first.
    n_terms, factor = (1, 2) if len(sums) == 2 else (len(sums), 1)
    weight = bins[MISSING, WEIGHT] * with_missing
    lead_sum = bins[MISSING, lead] * with_missing
    for c in range(1, n_terms):
        left[c] = bins[MISSING, sums[c]] * with_missing
    all_weight, per_weight, best = total[WEIGHT], 1 / total[WEIGHT], 0
    mean = total[lead] * per_weight
    for i in range(len(ranks)):
        rank = ranks[i]
        weight, lead_sum = weight + bins[rank, WEIGHT], lead_sum + bins[rank, lead]
        squares = (lead_sum - weight * mean) ** 2
        for c in range(1, n_terms):
            left[c] += bins[rank, sums[c]]
            squares += (left[c] - weight * per_weight * total[sums[c]]) ** 2
        gain = np.float64(squares / (float(weight) * float(all_weight - weight)))
        # Positive floats are ordered like their bits. So one maximum, without a branch, finds the
        # best gain and its earliest position; a cut that is too early becomes -1.
        best = max(best, (int(gain.view(np.int64)) | MOST_VALUES) - i | (i - first_cut) >> 63)
    best_gain = float(np.int64(best & ~MOST_VALUES).view(np.float64))
    return best_gain * factor * all_weight, ~best & MOST_VALUES


@merged
def _sort_levels(ranks: Array, keys: Array) -> None:
    """Sort ranks by their keys and then by themselves, with Shell's method."""
    gap = len(ranks)
    while gap > 1:
        gap = (gap + 1) // 3
        for end in range(gap, len(ranks)):
            i = end
            while i >= gap and (keys[i], ranks[i]) < (keys[i - gap], ranks[i - gap]):
                j = i - gap
                keys[i], keys[j], ranks[i], ranks[j] = keys[j], keys[i], ranks[j], ranks[i]
                i = j


@merged
def _best_set(bins: Array, ranks: Array, node: Node, left: Array, limits: Limits) -> int:
    """Try every set of the levels but the last, and return the best as bits.

    In the Gray code, each set differs from the one before by one level.
    """
    total, sums, count = node
    for k in range(len(left)):
        left[k] = 0
    best, best_set, chosen = -1.0, 0, 0
    for step in range(1, 1 << (len(ranks) - 1)):
        i = lowest_bit(uint64(step))
        chosen ^= 1 << i
        for k in range(len(left)):
            left[k] += bins[ranks[i], k] if chosen >> i & 1 else -bins[ranks[i], k]
        share, squares = left[WEIGHT] / total[WEIGHT], 0.0
        for k in sums:
            squares += (left[k] - share * total[k]) ** 2
        gain = squares / (share * (1 - share))
        fewest = min(left[count], total[count] - left[count])
        if gain > best * _TIE and fewest >= limits.least_in_child:
            best, best_set = gain, chosen
    return best_set


@merged
def _arrange_levels(
    bins: Array, ranks: Array, attempt: int, node: Node, limits: Limits, search: Search
) -> tuple[int, int]:
    """Put the levels in order, and return the range of the cuts to scan.

    For a number or two classes, the best set is a run of the levels sorted by their mean (Breiman
    et al. 1984). With more classes and many levels, each class gives the order in turn.
    """
    keys, n, first, end = search.keys, len(ranks), 0, len(ranks) - 1
    if limits.n_random_cuts:
        n_left = 0
        while n_left == 0 or n_left == n:
            n_left = 0
            for i in range(n):
                keys[i] = uniform(search.counter)
                n_left += keys[i] < 0.5
        first, end = n_left - 1, n_left
    elif len(node.sums) > 1 and n <= MOST_ENUMERATED:
        chosen = _best_set(bins, ranks, node, search.left, limits)
        for i in range(n):
            keys[i] = -(chosen >> i & 1)
    else:
        for i in range(n):
            # In single precision, so that means that are equal but for rounding tie.
            keys[i] = np.float32(bins[ranks[i], node.sums[attempt]] / bins[ranks[i], WEIGHT])
    _sort_levels(ranks, keys)
    return first, end


@merged
def improve(
    rule: np.void,
    sides: Array,
    columns: Columns,
    j: int,
    bins: Array,
    occurring: Array,
    node: Node,
    sets_missing_aside: bool,
    limits: Limits,
    search: Search,
) -> None:
    """Make `rule` the best split on column `j`, if that gains more; `sides` is its row of levels.

    Rows with a missing value go to the better side, or are set aside and have no part in the gain.
    A level that the node does not have goes where they go; if it has none of them, that is left.
    """
    has_missing = int(occurring[0] == MISSING)
    ranks, values, nominal = occurring[has_missing:], columns.values[j], columns.nominal[j]
    if len(ranks) < 2:
        return
    places_missing = has_missing > 0 and not sets_missing_aside
    if has_missing and sets_missing_aside:
        for k in range(len(node.total)):
            search.present[k] = node.total[k] - bins[MISSING, k]
        node = Node(search.present, node.sums, node.count_at)
    n_orders = len(node.sums) if nominal and len(ranks) > MOST_ENUMERATED else 1
    for attempt in range(limits.n_random_cuts or n_orders):
        first, end, drawn = 0, len(ranks) - 1, np.nan
        if nominal:
            first, end = _arrange_levels(bins, ranks, attempt, node, limits, search)
        elif limits.n_random_cuts:
            share = uniform(search.counter)
            drawn = (1 - share) * values[ranks[0]] + share * values[ranks[end]]
            while first + 1 < end and values[ranks[first + 1]] <= drawn:
                first += 1
            end = first + 1
        for missing_side in range(LEFT if places_missing else RIGHT, RIGHT - 1, -1):
            to_left, to_right = missing_side == LEFT, places_missing and missing_side == RIGHT
            start, stop = first, end
            if limits.least_in_child > 1 or limits.least_of_first:
                start = max(start, _fewest_bins(bins, ranks, 1, to_left, node, limits) - 1)
                stop = min(stop, len(ranks) - _fewest_bins(bins, ranks, -1, to_right, node, limits))
            gain, last = _scan(bins, ranks[:stop], start, to_left, node, search.left)
            if start >= stop or not gain > rule["gain"] * _TIE:
                continue
            low, high = values[ranks[last]], values[ranks[last + 1]]
            rule["gain"], rule["column"], rule["cut"], rule["low"] = gain, j, ranks[last], LEFT
            rule["threshold"] = drawn if low <= drawn < high else midpoint(low, high)
            rule["missing"] = UNDECIDED if sets_missing_aside else RIGHT if to_right else LEFT
            if nominal:
                for level in range(len(sides)):
                    sides[level] = rule["missing"]
                for i in range(len(ranks)):
                    sides[int(values[ranks[i]])] = LEFT if i <= last else RIGHT


@merged
def side_of(rule: np.void, level_sides: Array, columns: Columns, row: int) -> uint64:
    """Return where a rule sends a training row."""
    j = uint64(rule["column"])
    rank = columns.ranks[j, row]
    if rank == MISSING:
        return uint64(rule["missing"])
    if columns.nominal[j]:
        return uint64(level_sides[rule["levels"], int(columns.values[j, rank])])
    return uint64(rule["low"]) ^ uint64(rank > rule["cut"])
