"""The target's distribution given all features but some, which the orthogonal estimate needs.

It is fitted once on all features, and from there for each set that is left out. No draw of a
feature depends on it.
"""

from copy import copy
from typing import Self

import numpy as np
from attrs import evolve

from xplainfi.base.types import Array
from xplainfi.core.task_types.survival import SurvivalTruth
from xplainfi.core.truth import Truth
from xplainfi.samplers.residual.classes import MOST_CLASSES, Classification
from xplainfi.samplers.residual.inputs import Rows
from xplainfi.samplers.residual.problem import Problem
from xplainfi.samplers.residual.regression import Regression, best_scale
from xplainfi.samplers.residual.scales import SCALES, ZScores
from xplainfi.samplers.residual.smoother import quick_fit

#: A row's distribution is stood for by at most this many targets.
N_POINTS = 6
_ROWS_PER_CELL, _MOST_CELLS = 150, 8


class NumericTarget:
    """A mean, and around it the quantiles of the residuals of rows with a similar mean."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._scale = problem, ZScores.of(*np.unique(problem.y, return_counts=True))
        self._y, some = self._scale(problem.y), problem.sample
        y = self._scale(some.y)
        losses = {scale: np.square(quick_fit(some, y[None], scale)[0] - y) for scale in SCALES}
        self._fit = Regression.fit(problem, self._y, best_scale(losses, "values"))

    def given(self, given: Array) -> Self:
        """Return the distribution given only the marked columns."""
        twin = copy(self)
        twin._fit = self._fit.without(evolve(self._problem, given=given), self._y)
        return twin

    def points(self, rows: Rows) -> tuple[Array, Array]:
        """Return targets and their probabilities, by point and row."""
        fit = self._fit
        low, high = self._y.min(), self._y.max()
        means, order = fit.predict(rows)[0].clip(low, high), np.argsort(fit.means)
        cells = np.array_split(order, min(max(1, len(order) // _ROWS_PER_CELL), _MOST_CELLS))
        quantiles = np.array([_group_means(fit.residuals[cell]) for cell in cells])
        offsets = quantiles[np.searchsorted([fit.means[cell[0]] for cell in cells[1:]], means)].T
        # Narrowing keeps the points where the loss is defined and, unlike clipping, keeps the mean.
        room = np.minimum(
            (means - low) / (1e-9 - offsets[0]), (high - means) / (1e-9 + offsets[-1])
        )
        points = self._scale.inverse(means + offsets * np.minimum(room, 1))
        y = self._problem.y
        return points.clip(y.min(), y.max()), np.full(points.shape, 1 / N_POINTS)


def _group_means(residuals: Array) -> Array:
    """Return the means of equal parts of the sorted residuals, less their own mean."""
    means = np.sort(residuals).repeat(N_POINTS).reshape(N_POINTS, -1).mean(axis=1)
    return np.asarray(means - means.mean())


class ClassTarget:
    """The probabilities of the classes; of very many, those of the most frequent."""

    def __init__(self, problem: Problem) -> None:
        counts = np.bincount(problem.y)
        order = np.argsort(-counts, kind="stable")
        self._classes = np.sort(order[: min(np.count_nonzero(counts), MOST_CLASSES)])
        some = problem.take(np.flatnonzero(np.isin(problem.y, self._classes)))
        self._problem = evolve(some, y=np.searchsorted(self._classes, some.y))
        self._fit = Classification.fit(self._problem) if len(self._classes) > 1 else None

    def given(self, given: Array) -> Self:
        """Return the distribution given only the marked columns."""
        twin = copy(self)
        twin._fit = self._fit and self._fit.without(evolve(self._problem, given=given))
        return twin

    def points(self, rows: Rows) -> tuple[Array, Array]:
        """Return each row's likeliest classes and their probabilities, by point and row."""
        prob = np.ones((1, len(rows))) if self._fit is None else self._fit.predict(rows)[:, 0]
        best = np.argsort(-prob, axis=0, kind="stable")[:N_POINTS]
        weights = np.take_along_axis(prob, best, axis=0).astype(float)
        return self._classes[best], weights / weights.sum(axis=0)


class NumericTargets:
    """Several numbers. A loss is a mean over them, so it does not matter how they go together."""

    def __init__(self, problem: Problem, columns: Array) -> None:
        distinct, self._places = np.unique(columns, axis=1, return_inverse=True)
        self._targets = [NumericTarget(evolve(problem, y=y.copy())) for y in distinct.T]

    def given(self, given: Array) -> Self:
        """Return the distribution given only the marked columns."""
        twin = copy(self)
        twin._targets = [each.given(given) for each in self._targets]
        return twin

    def points(self, rows: Rows) -> tuple[Array, Array]:
        """Return targets by point, row and column, and their probabilities."""
        points, weights = zip(*(each.points(rows) for each in self._targets), strict=True)
        return np.stack(points, axis=-1)[..., self._places.ravel()], weights[0]


class CensoredTarget(ClassTarget):
    """Times and events, in cells: stretches of the events' times, and of the censored ones.

    The row with the median time stands for each cell.
    """

    def __init__(self, problem: Problem, truth: SurvivalTruth) -> None:
        by_time = np.argsort(truth.time, kind="stable")
        events, censored = by_time[truth.event[by_time]], by_time[~truth.event[by_time]]
        cells = [*np.array_split(events, N_POINTS - 2), *np.array_split(censored, 2)]
        cells, y = [cell for cell in cells if len(cell)], np.zeros(len(truth), dtype=np.intp)
        for number, cell in enumerate(cells):
            y[cell] = number
        self._typical = truth.values[[cell[len(cell) // 2] for cell in cells]]
        super().__init__(evolve(problem, y=y))

    def points(self, rows: Rows) -> tuple[Array, Array]:
        """Return times and events by point and row, and their probabilities."""
        cells, weights = super().points(rows)
        return self._typical[cells], weights


Target = NumericTarget | NumericTargets | ClassTarget


def can_be_modelled(truth: Truth) -> bool:
    """Say whether `fit_target` takes some targets."""
    return isinstance(truth, SurvivalTruth) or bool(truth.columns())


def fit_target(problem: Problem, truth: Truth) -> Target:
    """Fit the distribution of some rows' targets, given all columns."""
    if isinstance(truth, SurvivalTruth):
        return CensoredTarget(problem, truth)
    if truth.column_labels is not None:
        return NumericTargets(problem, truth.values)
    return (ClassTarget if truth.n_classes else NumericTarget)(evolve(problem, y=truth.values))
