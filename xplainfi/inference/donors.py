"""The variance that a sampler adds by copying from other rows, the donors.

An importance is then a mean over pairs of a test row i and a donor k, which is a two-sample
U-statistic. By Hoeffding's (1948) decomposition its variance has a term for each sample. With

    a_u = the sum of the centred loss changes of the draws that copy from unit u,
    b_u = the sum of the centred loss changes of unit u's own test rows,

the variance of the summed changes is about Σ (a_u + b_u)². The t test has Σ b_u², so the donors add
Σ a_u (a_u + 2 b_u). A unit is a row group or else a row, and in a shuffle or under cross-fitting it
has both roles. Each a_u² also holds the squares of its single terms. These are Monte Carlo noise
that the b_u² have counted already, so their sum is subtracted.
"""

from collections.abc import Sequence
from copy import copy

import numpy as np

from xplainfi.base.types import Array
from xplainfi.engine.recorder import Batch, Recorder, Sizes, zeros
from xplainfi.samplers.permutation import Shuffled

_FEW_REPEATS, _ENOUGH_DRAWS = 3, 30_000


class DonorEffects(Recorder):
    """Sums the centred loss changes by donor.

    Attributes
    ----------
    totals : ndarray or None
        By row id, the a_u of single rows; None if the sampler has named no donors.
    squares : float
        The sum of the squares of their terms.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.totals: Array | None = None
        self.squares = 0.0

    def add(self, batch: Batch) -> None:
        """Credit each draw's change, less its test row's mean change, to the draw's donors."""
        if not batch.donors:
            return
        changes, truth, donors = batch.changes, batch.truth, batch.donors
        if isinstance(donors, Shuffled):
            # This runs during every large PFI, where a few repeats are enough.
            enough = max(_FEW_REPEATS, _ENOUGH_DRAWS // self.sizes.n_rows)
            changes, donors = changes[:enough], [donors.first(enough)]
        share = len(batch.changes) / len(changes) / self.sizes.n_repeats
        if len(changes) == 1:  # One repeat gives a row no mean of its own.
            centred = changes - np.nan_to_num(truth.mean(changes))
        else:
            centred = changes - changes.mean(axis=0)
            centred *= len(changes) / (len(changes) - 1)
        centred *= (1 if truth.weights is None else truth.weights) * share
        if self.totals is None:
            self.totals = zeros(self.sizes.n_ids)
        terms = centred.ravel().astype(self.totals.dtype, copy=False)
        for ids in donors:
            np.add.at(self.totals, ids.ravel(), terms)
        self.squares += len(donors) * float(terms @ terms)

    def for_rows(self, rows: Array, spread: float) -> "DonorEffects":
        """Approximate the effects on some rows, whose predictions have not been stored.

        A donor is taken to move them as it moves all, times `spread`, as `LossChanges` gives it.
        """
        twin, factor = copy(self), spread * len(rows) / self.sizes.n_rows
        twin.totals = None if self.totals is None else self.totals * factor
        twin.squares = self.squares * factor**2
        return twin


def donor_variance(
    effects: Sequence[DonorEffects],
    rows: Array,
    changes: Array,
    weights: Array,
    groups: Array | None,
    times_tested: float,
) -> float:
    """Return what the donors add to the variance of one feature's weighted sum of changes.

    Parameters
    ----------
    effects : list of DonorEffects
        One per iteration.
    rows, changes, weights : ndarray of shape (n_rows,)
        The ids of the tested rows, their mean loss changes, and their weights.
    groups : ndarray or None
        The group of each row id.
    times_tested : float
        In how many iterations a row is tested, on average.
    """
    totals = [each.totals for each in effects if each.totals is not None]
    if not totals:
        return 0.0
    unit_of = np.arange(len(totals[0])) if groups is None else groups
    as_donor = np.bincount(unit_of, np.sum(totals, axis=0)) / times_tested
    centred = weights * (changes - np.average(changes, weights=weights))
    as_test_row = np.bincount(unit_of[rows], centred, len(as_donor))
    noise = sum(each.squares for each in effects) / times_tested**2
    return max(0.0, float(as_donor @ (as_donor + 2 * as_test_row)) - noise)
