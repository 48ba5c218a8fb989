"""Counting concordant pairs of censored times in O(n log n) steps."""

from xplainfi.base.types import Array
from xplainfi.kernels.fenwick import add_at, sum_up_to
from xplainfi.kernels.jit import kernel


@kernel
def count_pairs(
    ranks: Array, ends: Array, as_earlier: Array, as_later: Array, tree: Array, found: Array
) -> None:
    """Weigh, for each repeat, the pairs whose earlier row has the larger risk, and an equal one.

    Parameters
    ----------
    ranks : ndarray of shape (n_repeats, n_rows)
        Those of the risks, from 1, for rows that go from the latest time to the earliest.
    ends : ndarray
        Where each run of rows ends that cannot be compared with each other.
    as_earlier, as_later : ndarray of shape (n_rows,)
        A pair's weight is the product of these.
    tree : ndarray of shape (n_rows + 1,)
        Room for the later rows' weights, by rank.
    found : ndarray of shape (n_repeats, 2)
        Zeros, to which the two weights are added.
    """
    for repeat in range(len(ranks)):
        own, start = ranks[repeat], 0
        for place in range(len(tree)):
            tree[place] = 0.0
        for end in ends:
            for i in range(start, end):
                if as_earlier[i] > 0:
                    below = sum_up_to(tree, own[i] - 1)
                    found[repeat, 0] += as_earlier[i] * below
                    found[repeat, 1] += as_earlier[i] * (sum_up_to(tree, own[i]) - below)
            for i in range(start, end):
                add_at(tree, own[i], as_later[i])
            start = end
