"""Drawing a quantity: its predicted mean, plus the residual of a row with a similar prediction."""

import numpy as np

from xplainfi.base.standardise import Standardiser
from xplainfi.base.types import Array
from xplainfi.samplers.residual.cross_fitting import boost, clearly_lower, fit_learner
from xplainfi.samplers.residual.problem import Problem
from xplainfi.samplers.residual.smoother import Smoother

_DONORS_PER_CELL, _MOST_CELLS = 60, 144


def _edges(values: Array, count: int) -> Array:
    """Return the cuts into equal parts, just above any tie so that rounding cannot split it."""
    return np.asarray(np.quantile(values, np.arange(1, count) / count) + 1e-9)


class QuantityModel:
    """The distribution of a quantity, given the inputs.

    Donors are the training rows, with residuals from fits that did not see them. They are sorted
    into cells by predicted spread and mean, so that the residuals' shape can change with both.

    Attributes
    ----------
    rows, cells : ndarray
        The donors' positions among the training rows, and their cells.
    """

    def __init__(self, problem: Problem) -> None:
        Z, folds = problem.Z, problem.folds
        self._z = Standardiser.of(problem.y)
        y = self._z(problem.y)
        self._flexible, self._smoother, self._columns = None, None, np.arange(Z.shape[1])
        means, self._scale = np.zeros(len(y)), 1.0
        if problem.learner is not None and Z.shape[1]:
            self._flexible = fit_learner(
                problem.learner, Z, y, 0, folds, problem.units, problem.seed
            )
        else:
            self._smoother = Smoother.fit(Z, y[:, None], folds)
            means, self._columns = self._smoother.held_out[:, 0], self._smoother.leading(30)
            left = y - means
            if (scale := left.std()) > 1e-7:
                self._scale, left = scale, left / scale

                def worth_it(rows: Array, found: Array) -> bool:
                    return clearly_lower((left[rows] - found[:, 0]) ** 2, left[rows] ** 2)

                self._flexible = boost(Z[:, self._columns], left, 0, folds, worth_it, problem.seed)
        self.rows = np.arange(len(y)) if self._flexible is None else self._flexible.rows
        added = 0 if self._flexible is None else self._scale * self._flexible.held_out[:, 0]
        Z, self._residuals = Z[self.rows], (y - means)[self.rows] - added
        self._fit_spread(Z, folds[self.rows])
        # Donors get their cells from the smoother's full fit, as new rows do. Held-out predictions
        # differ from fold to fold, so with little signal they would group the donors by fold.
        self._make_cells(self._smooth(Z) + added)

    def _smooth(self, Z: Array) -> Array:
        return np.zeros(len(Z)) if self._smoother is None else self._smoother.predict(Z)[:, 0]

    def _spread_of(self, Z: Array) -> Array:
        if self._spread is None:
            return np.ones(len(Z))
        return np.asarray(np.maximum(self._spread.predict(Z)[:, 0], self._floor))

    def _fit_spread(self, Z: Array, folds: Array) -> None:
        sizes = np.abs(self._residuals)
        spread = Smoother.fit(Z, sizes[:, None], folds)
        useful = clearly_lower((sizes - spread.held_out[:, 0]) ** 2, (sizes - sizes.mean()) ** 2)
        self._spread, self._floor = spread if useful else None, 0.05 * sizes.mean()
        self._spreads = self._spread_of(Z)

    def _make_cells(self, means: Array) -> None:
        n_cells = min(max(1, len(means) // _DONORS_PER_CELL), _MOST_CELLS)
        n_bands = 1 if self._spread is None else round(n_cells**0.6)
        self._spread_edges = _edges(self._spreads, n_bands)
        bands = np.searchsorted(self._spread_edges, self._spreads)
        self._mean_edges = np.array(
            [
                _edges(means[bands == k] if k in bands else means, n_cells // n_bands)
                for k in range(n_bands)
            ]
        )
        self.cells = self._cells(means, self._spreads)

    def _cells(self, means: Array, spreads: Array) -> Array:
        width = self._mean_edges.shape[1] + 1
        if self._spread is None:
            return np.searchsorted(self._mean_edges[0], means)
        bands = np.searchsorted(self._spread_edges, spreads)
        return np.asarray(bands * width + (means[:, None] > self._mean_edges[bands]).sum(axis=1))

    def describe(self, Z: Array) -> tuple[Array, Array]:
        """Return each row's cell, and its predicted mean and spread as two columns."""
        means, spreads = self._smooth(Z), self._spread_of(Z)
        if self._flexible is not None:
            means = means + self._scale * self._flexible.predict(Z[:, self._columns])[:, 0]
        return self._cells(means, spreads), np.array([means, spreads]).T

    def draw(self, described: Array, donors: Array, rng: np.random.Generator) -> Array:
        """Return values by repeat and row, given the rows' descriptions and their donors."""
        drawn: Array = self._residuals.take(donors)
        if self._spread is not None:
            drawn *= (described[..., 1] / self._spreads.take(donors)).clip(0.5, 2)
        drawn += described[..., 0]
        drawn *= self._z.scale
        drawn += self._z.mean
        return drawn
