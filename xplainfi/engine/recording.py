"""From an item's predictions, which come in batches, to its `Record`."""

from collections.abc import Sequence
from typing import TypeVar, cast

import numpy as np
from attrs import evolve, frozen

from xplainfi.base.errors import InputError
from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.core.truth import Output
from xplainfi.engine.blocks import RowBlock
from xplainfi.engine.fold import Fold
from xplainfi.engine.plausible import Plausible
from xplainfi.engine.recorder import Batch, Recorder, Sizes
from xplainfi.samplers.permutation import donors_of_rows

R = TypeVar("R", bound=Recorder)
#: What a `Batch` has besides its measure and its output.
_Context = tuple[range, RowBlock, Sequence[Array], Plausible | None]


@frozen(eq=False)
class Store:
    """All predictions of one item, block after block.

    Attributes
    ----------
    output : Output
        By repeat and row.
    places : ndarray or slice
        Where each test row stands.
    """

    output: Output
    places: Array | slice

    def part(self, repeats: range, block: RowBlock) -> Output:
        """Return a view of some repeats of a block."""
        return self.output.part(slice(repeats.start, repeats.stop), block.span)

    def in_order(self) -> Output:
        """Return the predictions in the order of the test rows."""
        return self.output.part(rows=self.places)

    def for_rows(self, rows: Array) -> "Store":
        """Return the store of the test rows at some positions."""
        places = rows if isinstance(self.places, slice) else self.places[rows]
        return Store(self.output.part(rows=places), slice(None))


@frozen(eq=False)
class Record:
    """What is kept of one item in one iteration.

    Attributes
    ----------
    scores : ndarray of shape (n_measures, n_repeats)
        The scores.
    store : Store or None
        The predictions, if rows are stored.
    has_donors : bool
        Whether the draws named their donors.
    n_coefficients : float or None
        For the orthogonal estimate, how many coefficients the model has for the item's columns;
        infinite unless it is linear. None if there is no such estimate.
    fit_variance : float
        As in `Draws`.

    Examples
    --------
    In an `Intervention`:

    >>> from xplainfi import Record
    >>> def run(self, fold, items, advance):
    ...     return [Record.of(fold, fold.baseline) for item in items]
    """

    scores: Array
    store: Store | None
    has_donors: bool
    _sizes: Sizes
    _recorders: dict[tuple[type[Recorder], str], Recorder]
    _batches: list[_Context]
    n_coefficients: float | None = None
    fit_variance: float = 0.0

    @staticmethod
    def of(fold: Fold, output: Output) -> "Record":
        """Score and record predictions for all test rows of a fold."""
        block = fold.all_rows
        (recording,) = start_recordings(fold, [block], 1, output.n_repeats, like=output)
        recording.add(output, range(output.n_repeats), block)
        return recording.finish()

    def donors(self, rows: Array) -> Array:
        """Return the ids of the donors of some test rows, if the predictions are stored.

        They come by kind, as in `Draws.donors`, repeat and row; -1 stands where there is none.
        """
        n_kinds = max((len(donors) for _, _, donors, _ in self._batches), default=0)
        found = np.full((n_kinds, self._sizes.n_repeats, len(rows)), -1)
        places = np.full(self._sizes.n_rows, -1)
        places[rows] = np.arange(len(rows))
        for repeats, block, donors, _ in self._batches:
            inside = np.flatnonzero(places[block.rows] >= 0)
            for own, ids in zip(found, donors_of_rows(donors, inside), strict=False):
                own[repeats.start : repeats.stop, places[block.rows[inside]]] = ids
        return found

    def for_rows(
        self,
        block: RowBlock,
        scores: Array,
        store: Store | None,
        recorders: dict[tuple[type[Recorder], str], Recorder],
    ) -> "Record":
        """Return the record of some test rows, given their scores, and their store or recorders.

        It has no orthogonal estimate, whose control is 0 on average only over all rows.
        """
        sizes, batches = evolve(self._sizes, n_rows=len(block.rows)), list[_Context]()
        if store is not None:
            all_rows, donors = RowBlock(block.truth, block.baseline), list(self.donors(block.rows))
            batches.append((range(sizes.n_repeats), all_rows, donors, None))
        return Record(
            scores, store, self.has_donors, sizes, recorders, batches, None, self.fit_variance
        )

    def recorded(self, kind: type[R], measure: Measure) -> R:
        """Return a recorder that has seen every batch: during the run, or now from the store."""
        if (kind, measure.id) in self._recorders:
            return cast(R, self._recorders[kind, measure.id])
        if self.store is None:
            raise InputError(
                f"The test needs the predictions of every repeat for {measure.id!r}, which were "
                "not stored. Call compute(store_rows=True)."
            )
        recorder = kind(self._sizes)
        for context in self._batches:
            recorder.add(Batch(measure, self.store.part(*context[:2]), *context))
        return recorder


class _Scorer:
    """Works out an item's scores. A mean loss is added up; any other waits for all blocks."""

    def __init__(self, fold: Fold, n_repeats: int, places: Array | slice) -> None:
        self._fold, self._places = fold, places
        # Blocks add their changes to the baseline, so that an unchanged score stays exactly equal.
        self.scores = fold.baseline_scores[:, None].repeat(n_repeats, axis=1)
        self._waiting: Output | None = None

    def add(self, batches: Sequence[Batch]) -> None:
        """Take in the same predictions under each measure."""
        fold, (first, *_) = self._fold, batches
        block, repeats = first.block, slice(first.repeats.start, first.repeats.stop)
        all_rows = self._gather(first.output, block) if block.is_part else first.output
        for scores, batch in zip(self.scores, batches, strict=True):
            measure, truth = batch.measure, batch.truth
            if block.is_part and measure.is_mean_loss:
                change = truth.total(batch.losses) - truth.total(block.baseline_losses(measure))
                scores[repeats] += change / measure.view(fold.truth).weight
            elif all_rows is not None:
                scores[repeats] = fold.score(measure, all_rows)

    def _gather(self, output: Output, block: RowBlock) -> Output | None:
        """Hold blocks back if a measure needs all rows, and return them all with the last."""
        if not self._fold.needs_all_rows:
            return None
        n = len(self._fold.test_rows)
        gathered = self._waiting or output.empty_like((output.n_repeats, n))
        gathered.part(rows=block.span).fill(output)
        self._waiting = gathered if block.span.stop < n else None
        return None if self._waiting else gathered.part(rows=self._places)


class Recording:
    """Hands an item's batches to its scorer, its store and its recorders.

    Recorders cost time, and most results are never tested. So if the predictions are stored, the
    recorders get them later, on request.
    """

    def __init__(
        self, fold: Fold, sizes: Sizes, store: Store | None, places: Array | slice
    ) -> None:
        self._setup, self._sizes, self._store = fold.setup, sizes, store
        self._scorer = _Scorer(fold, sizes.n_repeats, places)
        self._has_donors = False
        self._recorders: dict[tuple[type[Recorder], str], Recorder] = {}
        self._batches: list[_Context] = []

    def add(
        self,
        output: Output,
        repeats: range,
        block: RowBlock,
        donors: Sequence[Array] = (),
        plausible: Plausible | None = None,
    ) -> None:
        """Take in some repeats of a block of rows. Their other blocks must follow, in order."""
        measures = self._setup.measures
        batches = [
            Batch(measure, output, repeats, block, donors, plausible) for measure in measures
        ]
        self._scorer.add(batches)
        self._has_donors |= len(donors) > 0
        if self._store is not None:
            self._store.part(repeats, block).fill(output)
            self._batches.append((repeats, block, donors, plausible))
            return
        kinds = self._setup.recorders
        self._recorders = self._recorders or {
            (kind, m.id): kind(self._sizes) for kind in kinds for m in measures if kind.takes(m)
        }
        for batch in batches:
            for (_, id), recorder in self._recorders.items():
                if id == batch.measure.id:
                    recorder.add(batch)

    def finish(self, n_coefficients: float | None = None, fit_variance: float = 0.0) -> Record:
        """Return the record; the arguments are as in `Record`."""
        return Record(
            self._scorer.scores,
            self._store,
            self._has_donors,
            self._sizes,
            self._recorders,
            self._batches,
            n_coefficients,
            fit_variance,
        )


def start_recordings(
    fold: Fold, blocks: Sequence[RowBlock], n_items: int, n_repeats: int, like: Output
) -> list[Recording]:
    """Return a recording for each item, whose outputs have the same kinds as `like`.

    Stored predictions share one allocation, which the system provides much faster than many.
    """
    setup, order = fold.setup, np.concatenate([block.rows for block in blocks])
    places = np.argsort(order) if len(blocks) > 1 else slice(None)
    sizes = Sizes(len(order), n_repeats, len(setup.task.backend), not setup.store_rows)
    if not setup.store_rows:
        return [Recording(fold, sizes, None, places) for _ in range(n_items)]
    room = like.empty_like((n_items * n_repeats, len(order)))
    parts = (room.part(slice(i * n_repeats, (i + 1) * n_repeats)) for i in range(n_items))
    return [Recording(fold, sizes, Store(part, places), places) for part in parts]
