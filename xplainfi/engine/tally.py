"""What is kept of an intervention's predictions: their scores, and what the tests need."""

from collections.abc import Iterator, Sequence

import numpy as np
from attrs import frozen

from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.core.truth import Output, Truth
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
    """Collects one intervention's predictions, block by block, into an `Outcome`."""

    def __init__(self, fold: Fold, n_repeats: int, store: Output | None) -> None:
        self._fold, self._n_repeats, self._store = fold, n_repeats, store
        self._scores = np.zeros((len(fold.setup.measures), n_repeats))
        self._offsets = np.zeros((len(self._scores), 1))
        self._changes: dict[str, RowValues] = {}
        self._donors: dict[str, DonorEffects] = {}
        self._waiting: Output | None = None
        self._n_waiting = 0

    def add(
        self,
        output: Output,
        repeats: range,
        rows: Array | None = None,
        donors: Sequence[Array] = (),
    ) -> None:
        """Take in some repeats of some test rows, by default all.

        The rows of one block of repeats must all come before the next block.
        """
        fold, span = self._fold, slice(repeats.start, repeats.stop)
        columns = slice(None) if rows is None else rows
        if self._store is not None:
            for kind in self._store.kinds:
                self._store[kind][span, columns] = output[kind]
        whole = output if rows is None else self._complete(output, rows)
        for m, measure in enumerate(fold.setup.measures):
            by_parts = measure.is_mean_loss and rows is not None
            if whole is not None and not by_parts:
                self._scores[m, span] = fold.score(measure, whole)
            # Only refit methods use the influence of a score that is not a mean loss.
            tested = measure.is_mean_loss or (
                measure.has_influence and not fold.setup.n_predictions
            )
            if not (by_parts or (tested and (donors or self._store is None))):
                continue
            truth = measure.view(fold.truth)
            part = truth if rows is None else truth.take(rows)
            change = fold.change(measure, output, rows)
            if by_parts:
                # Adding changes to the baseline keeps a score without any exactly as it was.
                total = len(truth) if truth.weights is None else truth.weights.sum()
                self._scores[m, span] += part.total(change) / total
                self._offsets[m] = fold.baseline_scores[m]
            if self._store is None:
                self._keep_changes(measure, change, repeats, columns)
            if donors:
                self._credit_donors(measure, change, part, donors)

    def _complete(self, output: Output, rows: Array) -> Output | None:
        """Hold parts back for the measures that need all rows, and return them once they are."""
        if not self._fold.needs_all_rows:
            return None
        n = len(self._fold.test_rows)
        whole = self._waiting or output.room((len(output[output.kinds[0]]), n))
        for kind in output.kinds:
            whole[kind][:, rows] = output[kind]
        self._n_waiting = (self._n_waiting + len(rows)) % n
        self._waiting = whole if self._n_waiting else None
        return None if self._n_waiting else whole

    def _zeros(self, size: int) -> Array:
        # Single precision halves the memory where it counts, and is ample for a test statistic.
        return np.zeros(size, np.float32 if size > 100_000 else float)

    def _keep_changes(
        self, measure: Measure, change: Array, repeats: range, rows: Array | slice
    ) -> None:
        if measure.id not in self._changes:
            first = self._zeros(len(self._fold.test_rows))
            self._changes[measure.id] = RowValues(
                first, first if self._n_repeats == 1 else first.copy()
            )
        kept = self._changes[measure.id]
        kept.mean[rows] += change.sum(axis=0) / self._n_repeats
        if not repeats.start:
            kept.first[rows] = change[0]

    def _credit_donors(
        self, measure: Measure, change: Array, truth: Truth, donors: Sequence[Array]
    ) -> None:
        if len(change) == 1:
            change -= np.nan_to_num(truth.mean(change))
        else:
            change -= change.mean(axis=0)
            change *= len(change) / (len(change) - 1)
        change *= (1 if truth.weights is None else truth.weights) / self._n_repeats
        effects = self._donors.get(measure.id) or DonorEffects(
            self._zeros(len(self._fold.setup.task.backend)), 0.0
        )
        terms = change.ravel().astype(effects.totals.dtype, copy=False)
        for ids in donors:
            np.add.at(effects.totals, ids.ravel(), terms)
        self._donors[measure.id] = DonorEffects(
            effects.totals, effects.noise + len(donors) * float(terms @ terms)
        )

    def outcome(self) -> Outcome:
        """Return the result."""
        return Outcome(self._scores + self._offsets, self._store, self._changes, self._donors)


def new_tallies(fold: Fold, n_requests: int, n_repeats: int) -> Iterator[Tally]:
    """Yield a tally for each request.

    Stored predictions share one allocation, which the system provides much faster than many.
    """
    if not fold.setup.store_rows:
        return (Tally(fold, n_repeats, None) for _ in range(n_requests))
    room = fold.baseline.room((n_requests * n_repeats, len(fold.test_rows)))
    starts = range(0, n_requests * n_repeats, n_repeats)
    return (Tally(fold, n_repeats, room.part(slice(i, i + n_repeats))) for i in starts)
