"""What is kept of an intervention's predictions: their scores, and what the tests need."""

from collections.abc import Iterator, Sequence

import numpy as np
from attrs import frozen

from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.core.truth import Output
from xplainfi.engine.fold import Fold


@frozen(eq=False)
class RowValues:
    """What is left of one measure's values by repeat and row when those are too many to keep."""

    first: Array
    mean: Array


@frozen(eq=False)
class DonorEffects:
    """How much of an importance each of the sampler's training rows is responsible for.

    Attributes
    ----------
    totals : ndarray
        By row id: the weighted loss changes of the draws that rest on the row, less what the rows
        they were drawn for would lead one to expect, over the number of repeats.
    noise : float
        The sum of the squares of those terms, which is the part that chance adds to their squares.
    """

    totals: Array
    noise: float


@frozen(eq=False)
class Outcome:
    """The result of one intervention in one iteration.

    Attributes
    ----------
    scores : ndarray of shape (n_measures, n_repeats)
        The scores.
    output : Output or None
        The predictions, if rows are stored.
    changes : dict of measure id to RowValues
        Otherwise, how each row's linearised score differs from the baseline's.
    donors : dict of measure id to DonorEffects
        If the sampler named its donors.
    """

    scores: Array
    output: Output | None
    changes: dict[str, RowValues]
    donors: dict[str, DonorEffects]


class Tally:
    """Collects the blocks of repeats of one intervention into an `Outcome`."""

    def __init__(self, fold: Fold, store: Output | None) -> None:
        self._fold, self._store = fold, store
        self._scores: list[Array] = []
        self._first: dict[str, Array] = {}
        self._total: dict[str, Array] = {}
        self._donors: dict[str, DonorEffects] = {}
        self._n_repeats = 0

    def add(self, output: Output, donors: Sequence[Array] = ()) -> None:
        """Score the next repeats."""
        fold = self._fold
        self._scores.append(fold.scores(output))
        start, self._n_repeats = self._n_repeats, self._n_repeats + self._scores[-1].shape[1]
        for measure in fold.setup.measures if donors else ():
            if measure.is_mean_loss:
                self._credit_donors(measure, fold.change(measure, output), donors)
        if self._store is not None:
            for kind in self._store.kinds:
                self._store[kind][start : self._n_repeats] = output[kind]
            return
        for measure in fold.setup.measures:
            # Only refit methods use the influence of a score that is not a mean loss.
            if measure.is_mean_loss or (measure.has_influence and not fold.setup.n_predictions):
                for piece in fold.pieces(output):
                    change = fold.change(measure, piece)
                    self._first.setdefault(measure.id, change[0].copy())
                    self._total[measure.id] = self._total.get(measure.id, 0) + change.sum(axis=0)

    def _credit_donors(self, measure: Measure, change: Array, donors: Sequence[Array]) -> None:
        truth, size = measure.view(self._fold.truth), len(self._fold.setup.task.backend)
        if len(change) == 1:
            change -= truth.mean(change)
        else:
            change -= change.mean(axis=0)
            change *= len(change) / (len(change) - 1)
        terms = (change if truth.weights is None else change * truth.weights).ravel()
        before = self._donors.get(measure.id, DonorEffects(np.zeros(size), 0.0))
        totals = before.totals + sum(np.bincount(ids.ravel(), terms, size)[:size] for ids in donors)
        self._donors[measure.id] = DonorEffects(totals, before.noise + len(donors) * terms @ terms)

    def outcome(self) -> Outcome:
        """Return the result."""
        # Single precision halves the memory where it counts, and is ample for a test statistic.
        dtype = np.float32 if len(self._fold.test_rows) > 100_000 else float
        changes = {
            id: RowValues(first.astype(dtype), (self._total[id] / self._n_repeats).astype(dtype))
            for id, first in self._first.items()
        }
        donors = {
            id: DonorEffects(
                (sums.totals / self._n_repeats).astype(dtype), sums.noise / self._n_repeats**2
            )
            for id, sums in self._donors.items()
        }
        return Outcome(np.hstack(self._scores), self._store, changes, donors)


def new_tallies(fold: Fold, n_requests: int, n_repeats: int) -> Iterator[Tally]:
    """Yield a tally for each request.

    Stored predictions share one allocation, which the system provides much faster than many.
    """
    if not fold.setup.store_rows:
        return (Tally(fold, None) for _ in range(n_requests))
    room = {
        kind: np.empty((n_requests, n_repeats, *like.shape[1:]), like.dtype)
        for kind in fold.baseline.kinds
        for like in [fold.baseline[kind]]
    }
    stores = (Output(**{kind: room[kind][i] for kind in room}) for i in range(n_requests))
    return (Tally(fold, store) for store in stores)
