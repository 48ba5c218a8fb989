"""The evaluator for any model: few, large calls of its own predict method."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from xplainfi.adapters.scikit_learn import widest_layer
from xplainfi.base.table import Draws, Table, as_frame
from xplainfi.base.types import Array, Column, Name
from xplainfi.core.model import Model
from xplainfi.core.truth import Output
from xplainfi.engine.evaluators.coalitions import Coalitions

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 32_768, 256, 2**22
#: A network slows down once a layer's output for a batch no longer fits in the cache.
_MOST_ACTIVATIONS = 2**20
_ALL = slice(None)

#: Some rows of a table, a pool of values that replace theirs, and each row's place in the pool.
Piece = tuple[Array, Mapping[Name, Column], Array]
_MOST_COPIED = 2**24


def _merge(baseline: Array, predicted: Array, changed: Array) -> Array:
    """Combine the baseline with the predictions for all cells, or for just the changed ones."""
    if len(predicted) == changed.size:
        same = np.flatnonzero(~changed)
        predicted[same] = baseline[0, same % changed.shape[1]]
        return predicted.reshape(len(changed), *baseline.shape[1:])
    merged = baseline.repeat(len(changed), axis=0)
    merged[changed] = predicted
    return merged


class BlackBox:
    """Predicts perturbed rows by building them. The other evaluators are checked against it.

    Parameters
    ----------
    model : Model
        The fitted model.
    table : Table
        The rows to perturb.
    kinds : set of str
        The kinds of `Output` to predict.
    batch_size : int or None
        The most rows per call of the model.
    index : Index, optional
        The rows' labels in the user's frame, if the model is to get them.
    """

    name = "black box"
    #: Whether the prediction for a row depends on other rows.
    reads_neighbours = False
    #: Whether `marginalise` will be called rather than `replace`, for an evaluator that is offered.
    marginalises = False

    def __init__(
        self,
        model: Model,
        table: Table,
        kinds: Collection[str],
        batch_size: int | None,
        index: pd.Index | None = None,
    ) -> None:
        self.model, self.table, self.kinds, self.index = model, table, kinds, index
        fitting = min(
            _MOST_CELLS // max(len(model.features), model.width),
            _MOST_ACTIVATIONS // widest_layer(model.estimator),
        )
        self.batch_size = batch_size or min(max(fitting, _FEWEST_ROWS), _MOST_ROWS)
        self.position = {name: j for j, name in enumerate(model.features)}

    def sets_per_call(self, cells_per_set: int) -> int:
        """Return how many sets of draws, of so many repeats times rows, `replace` should get."""
        return max(1, 4 * self.batch_size // cells_per_set)

    @cached_property
    def baseline(self) -> Output:
        """The predictions for the rows as they are."""
        frame, size = self.model.select(self.table.frame), self.batch_size
        batches = (slice(start, start + size) for start in range(0, len(frame), size))
        return self._call(self._labelled(frame.iloc[rows].copy(), rows) for rows in batches)

    def _labelled(self, frame: pd.DataFrame, rows: Array | slice) -> pd.DataFrame:
        frame.index = pd.RangeIndex(len(frame)) if self.index is None else self.index[rows]
        return frame

    def reads(self, names: Sequence[Name]) -> bool:
        """Say whether the model gets any of some features."""
        return any(name in self.position for name in names)

    def predicting(self, kinds: Collection[str]) -> Self:
        """Return the evaluator for other kinds of output."""
        return type(self)(self.model, self.table, kinds, self.batch_size, self.index)

    def part(self, rows: Array) -> Self:
        """Return the evaluator for some of the rows."""
        index = None if self.index is None else self.index[rows]
        twin = type(self)(self.model, self.table.take(rows), self.kinds, self.batch_size, index)
        if "baseline" in vars(self):
            twin.baseline = self.baseline.part(rows=rows)
        return twin

    def replace(self, draws: Sequence[Draws]) -> list[Output]:
        """Return the predictions under each set of draws; all have equally many repeats."""
        n_repeats, n = draws[0].index.shape
        every_row = np.tile(np.arange(n), n_repeats)
        # A row whose draw equals its own value keeps its prediction exactly. If such rows are few,
        # predicting them too is quicker than picking out the others.
        changed = [d.changes(self.table, self.position.keys() & d.pool.keys()) for d in draws]
        cells = [
            _ALL if np.count_nonzero(c) > 0.97 * c.size else np.flatnonzero(c) for c in changed
        ]
        pieces = [
            (every_row[c], d.pool, d.index.ravel()[c]) for c, d in zip(cells, draws, strict=True)
        ]
        ends = np.cumsum([len(rows) for rows, _, _ in pieces])
        predicted = self.predict(pieces) if ends[-1] else self.baseline
        return [
            Output(
                **{
                    kind: _merge(self.baseline[kind], predicted[kind][0, start:end], mask)
                    for kind in self.kinds
                }
            )
            for start, end, mask in zip([0, *ends], ends, changed, strict=False)
        ]

    def marginalise(self, coalitions: Coalitions) -> Array:
        """Return the mean predictions; the rows that this takes are built batch by batch."""
        reference, n, names = coalitions.reference, len(self.table), self.model.features
        size, own = len(reference), self.model.averageable(self.baseline)[0]
        means = np.empty((len(coalitions), n if coalitions.rows is None else 1, own.shape[1]))
        pieces: list[Piece] = []
        targets: list[Array] = []

        def flush() -> None:
            predicted = self.model.averageable(self.predict(pieces))[0]
            predicted = predicted.reshape(-1, size, own.shape[1]).mean(axis=1)
            ends = np.cumsum([len(rows) // size for rows, _, _ in pieces])
            for target, found in zip(targets, np.split(predicted, ends), strict=False):
                target[...] = found
            pieces.clear()
            targets.clear()

        step, waiting = max(1, self.batch_size // size), 0
        for c, absent in enumerate(coalitions.absent):
            rows = coalitions.test_rows(c, n)
            pool = {names[j]: reference[names[j]] for j in np.flatnonzero(absent)}
            if not pool:
                means[c] = own[rows]
                continue
            # With every feature absent, one test row is as good as another.
            alike = absent.all() and self.index is None and self.model.offset is None
            for start in [0] if alike else range(0, len(rows), step):
                some = rows[:1] if alike else rows[start : start + step]
                if pieces and waiting + len(some) > step:
                    flush()
                    waiting = 0
                pieces.append((some.repeat(size), pool, np.tile(np.arange(size), len(some))))
                targets.append(means[c] if alike else means[c, start : start + step])
                waiting += len(some)
        if pieces:
            flush()
        return means

    def predict(self, pieces: Sequence[Piece]) -> Output:
        """Return the model's own predictions for the pieces' rows, end to end, as one repeat."""
        return self._call(self.frames(pieces))

    def _call(self, frames: Iterable[pd.DataFrame]) -> Output:
        outputs = [self.model.predict(frame, self.kinds) for frame in frames]
        # Always a copy, since callers write into it.
        return Output(**{k: np.concatenate([o[k] for o in outputs], axis=1) for k in self.kinds})

    def frames(self, pieces: Sequence[Piece]) -> Iterator[pd.DataFrame]:
        """Yield the pieces' rows in batches. Each is built anew, since a model may change it."""
        batch: list[Piece] = []
        room = self.batch_size
        for rows, pool, chosen in pieces:
            while len(rows):
                batch.append((rows[:room], pool, chosen[:room]))
                rows, chosen, room = rows[room:], chosen[room:], room - len(batch[-1][0])
                if not room:
                    yield self._build(batch)
                    batch, room = [], self.batch_size
        if batch:
            yield self._build(batch)

    @cached_property
    def _matrix(self) -> Array | None:
        """The model's columns as one array, if they are all float64 and few enough to copy."""
        mixed = any(self.table.dtypes[name] != np.float64 for name in self.model.inputs)
        if mixed or self.table.frame.size > _MOST_COPIED:
            return None
        return np.ascontiguousarray(self.model.select(self.table.frame).to_numpy(dtype=float))

    def _build(self, batch: Sequence[Piece]) -> pd.DataFrame:
        rows = np.concatenate([piece[0] for piece in batch])
        if self._matrix is None:
            columns = {name: self.table[name].take(rows) for name in self.model.inputs}
        else:
            matrix = self._matrix.take(rows, axis=0)
        start = 0
        for _, pool, chosen in batch:
            for name in self.position.keys() & pool.keys():
                target = columns[name] if self._matrix is None else matrix[:, self.position[name]]
                target[start : start + len(chosen)] = pool[name].take(chosen)
            start += len(chosen)
        if self._matrix is None:
            return self._labelled(as_frame(columns, len(rows)), rows)
        return self._labelled(pd.DataFrame(matrix, columns=self.model.columns, copy=False), rows)
