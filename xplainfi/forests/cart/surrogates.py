"""Surrogate splits, which decide for rows that lack a split's column.

A surrogate is the split on another column that sends the most weight to the same side as the split
itself. It is kept if it does better than sending all rows to the heavier side (Therneau and
Atkinson, "An introduction to recursive partitioning using the rpart routines").
"""

from typing import NamedTuple

import numpy as np

from xplainfi.base.types import Array
from xplainfi.forests.cart.histogram import (
    MISSING,
    SUM,
    WEIGHT,
    Columns,
    Histogram,
    Terms,
    tally,
)
from xplainfi.forests.cart.splits import LEFT, RIGHT, RULE, UNDECIDED, midpoint, side_of
from xplainfi.forests.cart.target import Target
from xplainfi.kernels.jit import merged

#: As in rpart, a surrogate on numbers has at least this many rows on each side, and one on levels
#: disagrees with the split on at least this many.
_LEAST_ROWS = 2
#: Here a bin's `SUM` is the weight that goes left, and this entry is the number of rows.
_COUNT = 2


class Surrogates(NamedTuple):
    """The settings and the results of the search for surrogates.

    Attributes
    ----------
    use : int
        With 0, a row that the split leaves undecided stays in the node; with 1, one that the
        surrogates do too; with 2, such a row goes to the heavier side, if there is one.
    among_present : bool
        Whether agreement is a share of the rows that have the surrogate's column, not of all.
    rules : ndarray of shape (n_splits, most_surrogates + 2)
        Each split's surrogates, the best first. Their `gain` is the share of the weight that agrees
        with the split, and is 0 where there is none. `adjusted` is the share of the rest
        beyond the heavier side that they win. The last two are room for sorting.
    level_sides : ndarray
        The table that their `levels` refer to.
    majority : ndarray of shape (n_splits,)
        The heavier side.
    sides : ndarray of shape (n_rows,)
        Where the rows of the latest split go.
    terms, histogram : Terms and Histogram
        Room to work in.
    """

    use: int
    among_present: bool
    rules: Array
    level_sides: Array
    majority: Array
    sides: Array
    terms: Terms
    histogram: Histogram

    @classmethod
    def of(
        cls, columns: Columns, n_splits: int, most: int, use: int, among_present: bool
    ) -> "Surrogates":
        """Make room for at most `most` surrogates of each split."""
        n = columns.ranks.shape[1]
        rules = np.zeros((n_splits, min(most, len(columns.ranks) - 1) + 2), dtype=RULE)
        rules["levels"] = np.arange(rules.size).reshape(rules.shape)
        weights, amounts = np.zeros((2, n), dtype=np.int64)
        return cls(
            use,
            among_present,
            rules,
            np.empty((rules.size, columns.n_levels), dtype=np.uint8),
            np.zeros(n_splits, dtype=np.uint8),
            np.zeros(n, dtype=np.uint8),
            Terms(weights, amounts, np.zeros(0, dtype=np.uint32), _COUNT),
            Histogram.of(columns, _COUNT + 1),
        )


@merged
def _best_cut(rule: np.void, bins: Array, ranks: Array, values: Array) -> int:
    """Set the threshold that agrees best, and return the weight that agrees."""
    count = weight = left = 0
    for rank in ranks:
        count, weight = count + bins[rank, _COUNT], weight + bins[rank, WEIGHT]
        left += bins[rank, SUM]
    best, low_count, agreeing = 0, 0, weight - left  # That is, if low values go left.
    for i in range(len(ranks) - 1):
        low_count += bins[ranks[i], _COUNT]
        agreeing += 2 * bins[ranks[i], SUM] - bins[ranks[i], WEIGHT]
        better = max(agreeing, weight - agreeing)
        if better > best and min(low_count, count - low_count) >= _LEAST_ROWS:
            best, rule["cut"], rule["low"] = better, ranks[i], LEFT if better == agreeing else RIGHT
            rule["threshold"] = midpoint(values[ranks[i]], values[ranks[i + 1]])
    return best


@merged
def _best_levels(sides: Array, bins: Array, ranks: Array, values: Array, tied: int) -> int:
    """Send each level where most of its weight goes, and return the weight that agrees."""
    for level in range(len(sides)):
        sides[level] = UNDECIDED
    agreeing = 0
    for rank in ranks:
        left, right = bins[rank, SUM], bins[rank, WEIGHT] - bins[rank, SUM]
        sides[int(values[rank])] = tied if left == right else LEFT if left > right else RIGHT
        agreeing += max(left, right)
    return agreeing


@merged
def _disagreeing(rule: np.void, surrogates: Surrogates, columns: Columns, rows: Array) -> int:
    """Count the rows that a surrogate sends to the other side than the split does."""
    count = 0
    for row in rows:
        side = side_of(rule, surrogates.level_sides, columns, row)
        count += side != UNDECIDED and side != surrogates.sides[row]
    return count


@merged
def _search(
    surrogates: Surrogates,
    split: int,
    own: int,
    columns: Columns,
    order: Array,
    y: Array,
    rows: Array,
) -> None:
    """Find a split's surrogates from the rows that it decides; on ties, earlier columns win."""
    rules, terms, histogram = surrogates.rules[split], surrogates.terms, surrogates.histogram
    weight, left, lead = 0, 0, 0.0
    for row in rows:
        weight, left = weight + terms.weights[row], left + terms.amounts[row]
        lead += (2 * terms.amounts[row] - terms.weights[row]) * y[row]
    majority = UNDECIDED if 2 * left == weight else LEFT if 2 * left > weight else RIGHT
    surrogates.majority[split] = majority
    # A level that is tied goes to the heavier side or, failing that, to that of the higher mean.
    tied = majority if majority != UNDECIDED else LEFT if lead > 0 else RIGHT
    bins, last = histogram.bins, len(rules) - 2
    for j in order:
        if j == own or not last:
            continue
        occurring = histogram.ranks[: tally(columns, j, rows, terms, histogram)]
        ranks, trial = occurring[int(occurring[0] == MISSING) :], rules[last]
        trial["column"], trial["missing"] = j, UNDECIDED
        if columns.nominal[j]:
            sides = surrogates.level_sides[trial["levels"]]
            agreeing = _best_levels(sides, bins, ranks, columns.values[j], tied)
        else:
            agreeing = _best_cut(trial, bins, ranks, columns.values[j])
        own_weight = weight - surrogates.among_present * bins[MISSING, WEIGHT]
        own_left = left - surrogates.among_present * bins[MISSING, SUM]
        for rank in occurring:
            bins[rank, WEIGHT] = bins[rank, SUM] = bins[rank, _COUNT] = 0
        blind = max(own_left, own_weight - own_left)
        if agreeing <= blind:
            continue
        if columns.nominal[j] and _disagreeing(trial, surrogates, columns, rows) < _LEAST_ROWS:
            continue
        trial["adjusted"] = (agreeing - blind) / (own_weight - blind)
        trial["gain"], i = agreeing / own_weight, last
        while i > 0 and rules[i]["gain"] > rules[i - 1]["gain"]:
            rules[-1] = rules[i]
            rules[i] = rules[i - 1]
            rules[i - 1] = rules[-1]
            i -= 1


@merged
def decide_sides(
    surrogates: Surrogates,
    split: int,
    primary: np.void,
    level_sides: Array,
    columns: Columns,
    order: Array,
    target: Target,
    rows: Array,
    spare: Array,
) -> None:
    """Find the surrogates of a split, and fill `sides` for the node's rows."""
    sides, terms, n_decided, end = surrogates.sides, surrogates.terms, 0, len(rows)
    weights = target.weights
    for row in rows:
        sides[row] = side_of(primary, level_sides, columns, row)
        terms.weights[row], terms.amounts[row] = weights[row], weights[row] * (sides[row] == LEFT)
        if sides[row] == UNDECIDED:
            end -= 1
            spare[end] = row
        else:
            spare[n_decided] = row
            n_decided += 1
    _search(surrogates, split, primary["column"], columns, order, target.y, spare[:n_decided])
    undecided = spare[n_decided : len(rows)]
    for k in range(surrogates.rules.shape[1] - 2):
        rule = surrogates.rules[split, k]
        if rule["gain"] == 0:
            break
        j = rule["column"]
        for row in undecided:
            rank, values = columns.ranks[j, row], columns.values[j]
            # The threshold lies halfway to the next value of any of the node's rows.
            if not columns.nominal[j] and rank > rule["cut"]:
                nearer = midpoint(values[rule["cut"]], values[rank])
                rule["threshold"] = min(rule["threshold"], nearer)
            if sides[row] == UNDECIDED and surrogates.use > 0:
                sides[row] = side_of(rule, surrogates.level_sides, columns, row)
    for row in undecided:
        if sides[row] == UNDECIDED and surrogates.use == 2:
            sides[row] = surrogates.majority[split]
