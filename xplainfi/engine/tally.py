"""What is kept of an intervention's predictions: their scores, and what the tests need."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.core.truth import Output, Truth
from xplainfi.engine.blocks import RowBlock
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
    stored : Output or None
        The predictions, block after block, if rows are stored.
    places : ndarray or slice
        Where each test row stands in `stored`.
    changes : dict of measure id to RowValues
        If rows are not stored, how each row's linearised score differs from the baseline's.
    donors : dict of measure id to DonorEffects
        If the sampler named its donors.
    """

    scores: Array
    stored: Output | None
    places: Array | slice
    changes: dict[str, RowValues]
    donors: dict[str, DonorEffects]

    @property
    def output(self) -> Output | None:
        """The stored predictions, in the order of the test rows."""
        return None if self.stored is None else self.stored.part(rows=self.places)


class Tally:
    """Collects one intervention's predictions, block by block, into an `Outcome`."""

    def __init__(
        self, fold: Fold, n_repeats: int, store: Output | None, places: Array | slice
    ) -> None:
        self._fold, self._n_repeats, self._store, self._places = fold, n_repeats, store, places
        # Parts add their changes to the baseline, which keeps an unchanged score exactly as it was.
        self._scores = fold.baseline_scores[:, None].repeat(n_repeats, axis=1)
        self._changes: dict[str, RowValues] = {}
        self._donors: dict[str, DonorEffects] = {}
        self._waiting: Output | None = None

    def add(
        self, output: Output, repeats: range, block: RowBlock, donors: Sequence[Array] = ()
    ) -> None:
        """Take in some repeats of a block of rows. Their other blocks must follow, in order."""
        fold, span = self._fold, slice(repeats.start, repeats.stop)
        if self._store is not None:
            self._store.part(span, block.span).fill(output)
        whole = self._all_rows(output, block) if block.is_part else output
        for scores, measure in zip(self._scores, fold.setup.measures, strict=True):
            summed = block.is_part and measure.is_mean_loss
            if whole is not None and not summed:
                scores[span] = fold.score(measure, whole)
            # Only refit methods use the influence of a score that is not a mean loss.
            testable = measure.is_mean_loss or (measure.has_influence and fold.setup.refits)
            recorded = testable and (self._store is None or len(donors) > 0)
            if not (summed or recorded):
                continue
            truth = measure.view(block.truth)
            before, after = block.before(measure), measure.linearised(truth, output)
            if summed:
                gain = truth.total(after) - truth.total(before)
                scores[span] += gain / measure.view(fold.truth).weight
            if recorded:
                change = after - before
                if self._store is None:
                    self._keep_changes(measure, change, repeats, block.rows)
                if donors:
                    self._credit_donors(measure, change, truth, donors)

    def _all_rows(self, output: Output, block: RowBlock) -> Output | None:
        """Hold blocks back if a measure needs all rows, and return them all with the last."""
        if not self._fold.needs_all_rows:
            return None
        n = len(self._fold.test_rows)
        gathered = self._waiting or output.room((output.n_repeats, n))
        gathered.part(rows=block.span).fill(output)
        self._waiting = gathered if block.span.stop < n else None
        return None if self._waiting else gathered.part(rows=self._places)

    def _keep_changes(self, measure: Measure, change: Array, repeats: range, rows: Array) -> None:
        if measure.id not in self._changes:
            first = _zeros(len(self._fold.test_rows))
            mean = first if self._n_repeats == 1 else first.copy()
            self._changes[measure.id] = RowValues(first, mean)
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
            _zeros(len(self._fold.setup.task.backend)), 0.0
        )
        terms = change.ravel().astype(effects.totals.dtype, copy=False)
        for ids in donors:
            np.add.at(effects.totals, ids.ravel(), terms)
        self._donors[measure.id] = DonorEffects(
            effects.totals, effects.noise + len(donors) * float(terms @ terms)
        )

    def outcome(self) -> Outcome:
        """Return the result."""
        return Outcome(self._scores, self._store, self._places, self._changes, self._donors)


def _zeros(size: int) -> Array:
    # Single precision halves the memory where it counts, and is ample for a test statistic.
    return np.zeros(size, np.float32 if size > 100_000 else float)


def new_tallies(
    fold: Fold, blocks: Sequence[RowBlock], n_requests: int, n_repeats: int
) -> list[Tally]:
    """Return a tally for each request.

    Stored predictions share one allocation, which the system provides much faster than many.
    """
    order = np.concatenate([block.rows for block in blocks])
    places = np.argsort(order) if len(blocks) > 1 else slice(None)
    if not fold.setup.store_rows:
        return [Tally(fold, n_repeats, None, places) for _ in range(n_requests)]
    room = fold.baseline.room((n_requests * n_repeats, len(order)))
    starts = range(0, n_requests * n_repeats, n_repeats)
    return [Tally(fold, n_repeats, room.part(slice(i, i + n_repeats)), places) for i in starts]
