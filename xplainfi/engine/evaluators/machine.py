"""The evaluator for kernel machines, whose Gaussian kernel is a product over the columns.

The factor of the columns that stay is shared by all draws, and that of a drawn value by all rows
that draw it. So a prediction costs a product per support vector, and no exponential of its own.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from xplainfi.adapters.kernel_machines import READERS
from xplainfi.base.classes import class_key
from xplainfi.base.errors import ModelError
from xplainfi.base.threads import count_threads, in_threads, spans
from xplainfi.base.types import Array
from xplainfi.engine.evaluators.black_box import BlackBox
from xplainfi.engine.evaluators.design import Design
from xplainfi.engine.evaluators.evaluator import evaluators
from xplainfi.engine.evaluators.fast import FastEvaluator, last_step
from xplainfi.kernels.nodes import InputFormat

#: The model itself gets through about this many (row, point) pairs while the kernels load.
PAIRS_WORTH_LOADING = 2e7
#: Points are taken so many at a time, so that their kernel values stay in the cache.
_POINTS = 64
#: Taking a column's part out of a larger squared distance would lose too many digits.
_FARTHEST = 1e5


def squared_distances(rows: Array, points: Array, start: Array | None = None) -> Array:
    """Return the squared distances by row and point or, with `start`, that less these."""
    from xplainfi.kernels.distances import add_squares

    found = np.zeros((len(rows), points.shape[1])) if start is None else start.copy()
    rows, points = (np.array(each, dtype=float, order="C") for each in (rows, points))
    add_squares(rows, points, 1.0 if start is None else -1.0, found)
    return found


def _kernel(rows: Array, points: Array, start: Array | None = None) -> Array:
    from xplainfi.kernels.distances import decay

    found = squared_distances(rows, points, start)
    decay(found.ravel())
    return found


class MachineEvaluator(FastEvaluator):
    """Evaluates a `Machine`.

    Outputs are rounded far below the tolerance, so that equal rows nearly always tie.
    """

    name = "kernel machine"

    def __init__(self, black_box: BlackBox, n_predictions: float | None = None) -> None:
        steps, last = last_step(black_box, READERS)
        machine = READERS[class_key(last)](last, black_box.kinds)
        if n_predictions is not None and n_predictions * len(machine.points) < PAIRS_WORTH_LOADING:
            raise NotImplementedError("the job is too small to be worth loading the kernels")
        design = Design(black_box, steps, InputFormat())
        single = np.float32 in (design.X.dtype, machine.weights.dtype)
        super().__init__(
            black_box, design, machine.link, len(machine.weights), 1e-4 if single else 1e-8
        )
        self.machine, self._scale = machine, np.broadcast_to(machine.scale, design.X.shape[1])
        points = np.asarray(machine.points, dtype=float) * self._scale
        if not points.size or not np.isfinite(design.X).all():
            raise NotImplementedError("it has no points, or some rows are not finite")
        extent = np.ptp(np.vstack([points, design.X * self._scale]), axis=0)
        if extent.max() ** 2 > _FARTHEST:
            raise NotImplementedError("some rows are too far apart")
        self._chunks = [
            (
                np.ascontiguousarray(points[span].T),
                np.array(machine.weights[:, span], float, order="C"),
            )
            for span in spans(len(points), _POINTS)
        ]
        self._grid = 2.0 ** (np.frexp(np.abs(machine.weights).max())[1] - 36)

    @cached_property
    def _used(self) -> Array:
        return np.ones(len(self._scale), dtype=bool)

    def _finished(self, sums: Array, n_summed: int = 1) -> Array:
        """Add the intercepts to sums that have the output first."""
        raw = (np.rint(sums.T / self._grid) * self._grid + n_summed * self.machine.intercepts).T
        return raw if self.machine.to_classes is None else self.machine.to_classes(raw)

    def _raw(self, X: Array) -> Array:
        def of_rows(span: slice) -> Array:
            rows = X[span] * self._scale
            return np.asarray(sum(w @ _kernel(rows, points).T for points, w in self._chunks))

        n_threads = count_threads(len(X) * len(self.machine.points))
        return self._finished(np.hstack(in_threads(of_rows, spans(len(X), 512), n_threads)))

    def _raw_replaced(
        self, columns: Sequence[Array], pools: Sequence[Array], index: Sequence[Array]
    ) -> Sequence[Array]:
        from xplainfi.kernels.distances import add_products

        if not all(np.isfinite(pool).all() for pool in pools):
            raise ModelError("Some draws are not finite.")
        X, sets = self.design.X * self._scale, []
        for J, pool, chosen in zip(columns, pools, index, strict=True):
            used, places = np.unique(chosen, return_inverse=True)
            sets.append(
                (J, X[:, J], pool[:, used].T * self._scale[J], places.reshape(chosen.shape))
            )

        def of_points(span: slice) -> Array:
            sums = np.zeros((len(sets), len(self.machine.weights), *index[0].shape))
            for points, weights in self._chunks[span]:
                whole = squared_distances(X, points)
                for (J, own, drawn, places), found in zip(sets, sums, strict=True):
                    rest = _kernel(own, points[J], whole)
                    add_products(rest, weights, _kernel(drawn, points[J]), places, found)
            return sums

        # Parts of a fixed size are added in their order, so the threads do not change the sums.
        cells = len(sets) * index[0].size
        parts, n_threads = (
            spans(len(self._chunks), 3),
            count_threads(cells * len(self.machine.points) / 4),
        )
        total: Array = np.zeros(1)
        for wave in spans(len(parts), 8 * n_threads):
            for sums in in_threads(of_points, parts[wave], n_threads):
                total = total + sums
        raws = [self._finished(sums) for sums in total]
        for raw, (_, own, drawn, places) in zip(raws, sets, strict=True):
            unchanged = (drawn[places] == own).all(axis=-1)
            np.copyto(raw, self.raw_baseline[:, None], where=unchanged)
        return raws

    def sets_per_call(self, cells_per_set: int) -> int:
        """Return how many sets of draws `replace` should get: many, as they share distances."""
        return min(max(1, 2**19 // cells_per_set // len(self.machine.weights)), self.max_sets)

    @property
    def _steps_per_coalition(self) -> float:
        return len(self.machine.points)

    def _sums(self, X: Array, reference: Array, absent: Array, paired: bool, pairs: bool) -> Array:
        """Return sums by output, coalition, row and, for `pairs`, reference row."""
        if self.machine.to_classes is not None:
            raise ModelError("Votes cannot be averaged.")
        X, reference, found = X * self._scale, reference * self._scale, []
        points, weights = self._all_points
        for c, marks in enumerate(absent):
            drawn = _kernel(reference[:, marks], points[marks])
            shares = weights[:, None] * (drawn if pairs else drawn.sum(axis=0))
            rows, present = X[c : c + 1, ~marks] if paired else X[:, ~marks], points[~marks]
            step = max(1, 2**16 // points.shape[1])
            found.append(
                np.concatenate(
                    [
                        _kernel(rows[i : i + step], present) @ shares.swapaxes(1, 2)
                        for i in range(0, len(rows), step)
                    ],
                    axis=1,
                )
            )
        sums = np.stack(found, axis=1)
        return self._finished(sums) if pairs else self._finished(sums[..., 0], len(reference))

    @cached_property
    def _all_points(self) -> tuple[Array, Array]:
        points, weights = zip(*self._chunks, strict=True)
        return np.hstack(points), np.hstack(weights)

    def _raw_pairs(self, X: Array, reference: Array, absent: Array, paired: bool) -> Array:
        return self._sums(X, reference, absent, paired, pairs=True)

    def _raw_totals(self, X: Array, reference: Array, absent: Array, paired: bool) -> Array:
        return self._sums(X, reference, absent, paired, pairs=False)


evaluators.add(MachineEvaluator.name, MachineEvaluator)
