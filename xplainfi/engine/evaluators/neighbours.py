"""The evaluator for nearest neighbours under the Euclidean distance.

A row's distances in the columns that stay are shared by all its draws, and rule most points out.
Where two distances are too close to tell which comes first, the model is asked.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import issparse

from xplainfi.base.errors import ModelError
from xplainfi.base.table import Draws
from xplainfi.base.threads import count_threads, in_threads, spans
from xplainfi.base.types import Array
from xplainfi.core.truth import Output
from xplainfi.engine.evaluators.black_box import BlackBox
from xplainfi.engine.evaluators.coalitions import Coalitions
from xplainfi.engine.evaluators.design import Design
from xplainfi.engine.evaluators.evaluator import evaluators
from xplainfi.engine.evaluators.fast import FastEvaluator, last_step
from xplainfi.engine.evaluators.machine import PAIRS_WORTH_LOADING, squared_distances
from xplainfi.kernels.nodes import InputFormat

_MODELS = ("sklearn.KNeighborsRegressor", "sklearn.KNeighborsClassifier")
#: With a larger share of ties, too much would be left to the model.
_MOST_TIED = 0.3
#: A search tree gets slower by a factor with each column. It beats a pass over more points than
#: this factor to the power of the columns, times 100.
_TREE_FACTOR = 2.0


class NeighboursEvaluator(FastEvaluator):
    """Evaluates scikit-learn's k nearest neighbours. A raw output of NaN stands for a tie."""

    name = "neighbours"

    def __init__(self, black_box: BlackBox, n_predictions: float | None = None) -> None:
        steps, self.model = last_step(black_box, _MODELS)
        points, classes = self.model._fit_X, getattr(self.model, "classes_", None)
        if self.model.effective_metric_ != "euclidean" or issparse(points) or points.dtype != float:
            raise NotImplementedError("its distance is not Euclidean, on dense rows of float64")
        if n_predictions is not None and n_predictions * len(points) < 25 * PAIRS_WORTH_LOADING:
            raise NotImplementedError("the job is too small to be worth loading the kernels")
        has_tree = self.model._fit_method != "brute"
        if has_tree and len(points) > 100 * _TREE_FACTOR ** points.shape[1]:
            raise NotImplementedError("its own search tree is faster")
        design, y = Design(black_box, steps, InputFormat()), self.model._y
        if len(points) <= self.model.n_neighbors or not np.isfinite(design.X).all():
            raise NotImplementedError("it has too few points, or some rows are not finite")
        self._y = y.reshape(len(y), -1) if classes is None else np.eye(len(classes))[y]
        link = "identity" if classes is None else "shares"
        super().__init__(black_box, design, link, self._y.shape[1], 1e-7)
        self._points = np.ascontiguousarray(points.T)
        # The model's own distances come from |x|² + |y|² - 2 x·y, whose rounding follows these.
        self._rounding = 1e-12 * max(
            np.square(each).sum(axis=1).max() for each in (points, design.X)
        )
        if np.isnan(self._raw(design.X[:256])[0]).mean() > _MOST_TIED:
            raise NotImplementedError("too many of its neighbours tie")

    @cached_property
    def _used(self) -> Array:
        return np.ones(len(self._points), dtype=bool)

    def _raw(self, X: Array) -> Array:
        (raw,) = self._search(X, [np.zeros(0, dtype=np.intp)], [np.zeros((1, len(X), 0))])
        return np.asarray(raw[:, 0])

    def _raw_replaced(
        self, columns: Sequence[Array], pools: Sequence[Array], index: Sequence[Array]
    ) -> Sequence[Array]:
        if not all(np.isfinite(pool).all() for pool in pools):
            raise ModelError("Some draws are not finite.")
        drawn = [pool.T[chosen] for pool, chosen in zip(pools, index, strict=True)]
        raws = self._search(self.design.X, columns, drawn)
        for raw, J, values in zip(raws, columns, drawn, strict=True):
            unchanged = (values == self.design.X[:, J]).all(axis=-1)
            np.copyto(raw, self.raw_baseline[:, None], where=unchanged)
        return list(raws)

    def _search(self, X: Array, columns: Sequence[Array], drawn: Sequence[Array]) -> Array:
        """Return raw outputs by set, output, draw and row; `drawn` is by draw, row and column."""
        from xplainfi.kernels.distances import nearest

        points, n_points = self._points, self._points.shape[1]

        def of_rows(span: slice) -> Array:
            whole, room = (
                squared_distances(X[span], points),
                np.empty(n_points + 1, dtype=np.uint32),
            )
            shape = len(columns), len(drawn[0]), len(whole), self.model.n_neighbors + 1
            distances, found = np.empty(shape), np.zeros(shape, dtype=np.intp)
            for k, (J, values) in enumerate(zip(columns, drawn, strict=True)):
                rest = squared_distances(X[span, J], points[J], whole)
                own = np.array(values[:, span], dtype=float, order="C")
                nearest(rest, own, points[J], room, distances[k], found[k])
            return self._averaged(distances, found)

        n_threads = count_threads(len(X) * len(columns) * n_points)
        blocks = in_threads(of_rows, spans(len(X), max(1, 2**16 // n_points)), n_threads)
        return np.moveaxis(np.concatenate(blocks, axis=2), -1, 1)

    def _averaged(self, squares: Array, found: Array) -> Array:
        """Average the targets of all neighbours but the last, which only shows ties."""
        weigh, neighbours = self.model.weights, self._y[found[..., :-1]]
        close = np.diff(squares) < self._rounding + 1e-12 * squares[..., 1:]
        if weigh in (None, "uniform"):
            return np.where(close[..., -1:], np.nan, neighbours.mean(axis=-2))
        unclear = close.any(axis=-1) | (squares[..., 0] < 1e6 * self._rounding)
        distances = np.sqrt(np.where(unclear[..., None], 1, squares[..., :-1]))
        flat = distances.reshape(-1, distances.shape[-1])
        weights = np.reshape(
            1 / flat if weigh == "distance" else weigh(flat), (*distances.shape, 1)
        )
        return np.where(
            unclear[..., None], np.nan, (weights * neighbours).sum(-2) / weights.sum(-2)
        )

    def _output(self, raw: Array, draws: Draws, rows: Array | None = None) -> Output:
        unclear = np.isnan(raw[0])
        if self.link == "shares" and self.model.weights not in (None, "uniform"):
            largest = np.sort(raw, axis=0)[-2:]
            unclear |= largest[-1] - largest[0] < 1e-12
        output = super()._output(np.nan_to_num(raw), draws, rows)
        if unclear.any():
            asked = self._ask(draws, rows, cells := np.nonzero(unclear))
            for kind in output.kinds:
                output[kind][cells] = asked[kind][0]
        return output

    def marginalise(self, coalitions: Coalitions) -> Array:
        """Leave that to the model."""
        return self.black_box.marginalise(coalitions)


evaluators.add(NeighboursEvaluator.name, NeighboursEvaluator)
