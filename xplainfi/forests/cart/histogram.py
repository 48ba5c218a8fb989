"""A node's rows, summed by their value in one column, in the order of those values.

Each column is coded by rank once per forest. A node then needs no sorting: its rows are added into
an array indexed by rank, the ranks that occur are marked in a bit set, and the set bits are read
off in order. Ranks also make a tree blind to a column's units.

The sums are integers. They are exact in any order, so that equal splits tie exactly, and adding
again and again to one place takes a third of the time that it does with floats.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from xplainfi.base.types import Array
from xplainfi.kernels.bits import lowest_bit
from xplainfi.kernels.jit import merged
from xplainfi.kernels.lanes import count_bits

#: The first entries of a bin: the rows' weight, and the weighted sum of the target or the weight of
#: the first class. With more than two classes, each further one has an entry. If weights are not
#: counts, the last entry is the number of rows.
WEIGHT, SUM = range(2)
MISSING = 0


class Columns(NamedTuple):
    """The features, coded by rank.

    Attributes
    ----------
    ranks : ndarray of shape (n_columns, n_rows)
        From 1; a missing value has the rank `MISSING`.
    values : ndarray of shape (n_columns, most_ranks)
        The value of each rank.
    n_ranks : ndarray of shape (n_columns,)
        The highest rank, plus one.
    nominal : ndarray of shape (n_columns,)
        Whether the values are the codes of levels, which may be split into any two sets.
    """

    ranks: Array
    values: Array
    n_ranks: Array
    nominal: Array

    @classmethod
    def of(cls, X: Array, nominal: list[int]) -> "Columns":
        """Rank the columns of a matrix; `nominal` lists those with levels."""
        columns = np.ascontiguousarray(X.T)
        order, each = np.argsort(columns, axis=1), np.arange(len(columns))[:, None]
        ordered = columns[each, order]
        new = np.ones(columns.shape, dtype=bool)
        new[:, 1:] = ordered[:, 1:] > ordered[:, :-1]
        in_order = np.cumsum(new, axis=1, dtype=np.uint32) * ~np.isnan(ordered)
        n_ranks = in_order.max(axis=1).astype(np.intp) + 1
        ranks, values = np.empty_like(in_order), np.zeros((len(columns), n_ranks.max()))
        ranks[each, order], values[each, in_order] = in_order, ordered
        return cls(ranks, values, n_ranks, np.isin(each[:, 0], nominal))

    @property
    def n_levels(self) -> int:
        """The most levels that a nominal column has."""
        return int(np.nanmax(self.values[self.nominal], initial=-1)) + 1


class Terms(NamedTuple):
    """What each row adds to its bin.

    Attributes
    ----------
    weights, amounts : ndarray of shape (n_rows,)
        To `WEIGHT` and to `SUM`.
    entry : ndarray of shape (n_rows,) or (0,)
        With more than two classes, the entry of the row's class, which gets its weight.
    count_at : int
        The entry that has the number of rows; `WEIGHT` if that is the same.
    """

    weights: Array
    amounts: Array
    entry: Array
    count_at: int


class Histogram(NamedTuple):
    """The bins of one column. Everything is 0 before `tally`, and after `clear`.

    Attributes
    ----------
    bins : ndarray of shape (most_ranks, n_entries)
        By rank.
    ranks : ndarray
        Room for the ranks that occur.
    marks, marked_words : ndarray
        A bit for each rank, and a bit for each word of those bits.
    """

    bins: Array
    ranks: Array
    marks: Array
    marked_words: Array

    @classmethod
    def of(cls, columns: Columns, n_entries: int) -> "Histogram":
        """Make room for any of some columns."""
        n = columns.values.shape[1]
        bins, ranks = np.zeros((n, n_entries), dtype=np.int64), np.zeros(n + 4, dtype=np.uint32)
        return cls(bins, ranks, *(np.zeros(n // size + 1, dtype=uint64) for size in (64, 64 * 64)))


@merged
def add_row(bins: Array, at: uint64, row: int, terms: Terms) -> None:
    """Add a row to one of some bins."""
    weight = terms.weights[row]
    bins[at, WEIGHT] += weight
    if len(terms.entry):
        bins[at, terms.entry[row]] += weight
    else:
        bins[at, SUM] += terms.amounts[row]
    if terms.count_at != WEIGHT:
        bins[at, uint64(terms.count_at)] += 1


@merged
def tally(columns: Columns, j: int, rows: Array, terms: Terms, histogram: Histogram) -> int:
    """Add some rows to the bins of a column, list the ranks that occur, and count them."""
    bins, ranks, marks, marked_words = histogram
    column, n_found = columns.ranks[j], uint64(0)
    if columns.n_ranks[j] <= 3 * len(rows) + 24:  # Then looking at every bin is quicker.
        for i in range(len(rows)):
            add_row(bins, uint64(column[rows[i]]), rows[i], terms)
        for rank in range(columns.n_ranks[j]):
            ranks[n_found] = rank
            n_found += uint64(bins[rank, WEIGHT] > 0)
        return int(np.intp(n_found))
    for i in range(len(rows)):
        own = uint64(column[rows[i]])
        add_row(bins, own, rows[i], terms)
        marks[own >> uint64(6)] |= uint64(1) << (own & uint64(63))
        marked_words[own >> uint64(12)] |= uint64(1) << (own >> uint64(6) & uint64(63))
    for group in range(len(marked_words)):
        words, marked_words[group] = marked_words[group], 0
        while words:
            word = uint64(64 * group + lowest_bit(words))
            words &= words - uint64(1)
            bits, marks[word] = marks[word], 0
            at, n_found = n_found, n_found + count_bits(bits)
            while bits:
                for _ in range(4):  # Writing too many is cheaper than a wrong guess of the end.
                    ranks[at] = uint64(64) * word + uint64(lowest_bit(bits))
                    bits, at = bits & (bits - uint64(1)), at + uint64(1)
    return int(np.intp(n_found))


@merged
def clear(bins: Array, ranks: Array, sums: Array, count_at: int) -> None:
    """Set some bins to 0; `sums` lists the entries in use besides `WEIGHT` and `count_at`."""
    first = sums[0]
    for i in range(len(ranks)):
        rank = ranks[i]
        bins[rank, WEIGHT] = bins[rank, first] = bins[rank, uint64(count_at)] = 0
        for k in range(1, len(sums)):
            bins[rank, sums[k]] = 0
