"""Drawing a quantity: its predicted mean, plus the residual of a row with a similar prediction."""

import numpy as np

from xplainfi.base.types import Array
from xplainfi.samplers.donors import pick_donors
from xplainfi.samplers.residual.inputs import Rows
from xplainfi.samplers.residual.problem import Problem, clearly_lower
from xplainfi.samplers.residual.regression import Regression, best_scale
from xplainfi.samplers.residual.scales import SCALES, Scale, make_scale
from xplainfi.samplers.residual.smoother import Smoother, extended, quick_fit
from xplainfi.samplers.residual.terms import LevelEffect, Linear

_DONORS_PER_CELL, _MOST_CELLS = 60, 144
#: With a higher kurtosis, a few rows would decide a least-squares fit of the values.
_HEAVY_TAILS, _VERY_HEAVY_TAILS = 8, 20


def _edges(values: Array, count: int) -> Array:
    """Return the cuts into equal parts, just above any tie so that rounding cannot split it."""
    return np.asarray(np.sort(values)[np.arange(1, count) * len(values) // count] + 1e-9)


def _ranks(values: Array) -> Array:
    ordered = np.sort(values)
    return np.asarray(np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right"))


def nearest(grid: Array, values: Array) -> Array:
    """Round values to the nearest of some sorted ones."""
    return np.asarray(grid[np.searchsorted(grid[1:] / 2 + grid[:-1] / 2, values)])


def _kurtosis(values: Array) -> float:
    squares = np.square(values - values.mean())
    return float(squares @ squares * len(values) / (squares.sum() ** 2 + 1e-300))


def _fit_mean(problem: Problem) -> tuple[Scale, Regression]:
    """Fit the mean on the best scale, which is the same for the quantity and its inputs.

    The values are kept unless another scale ranks held-out rows clearly better, or unless that is
    a tie and they have heavy tails which the fit does not explain.
    """
    distinct, counts = np.unique(problem.y, return_counts=True)
    scales = {name: make_scale(name, distinct, counts) for name in SCALES}
    kurtosis = _kurtosis(scales["values"](problem.y))
    name = "ranks" if kurtosis > _VERY_HEAVY_TAILS else "values"
    if problem.learner is not None:
        return scales[name], Regression.fit(problem, scales[name](problem.y), name)
    some, ranks = problem.sample, _ranks(problem.sample.y)
    losses = {
        n: np.abs(_ranks(quick_fit(some, s(some.y)[None], n)[0]) - ranks) for n, s in scales.items()
    }
    name = best_scale(losses, name)
    fit = Regression.fit(problem, scales[name](problem.y), name)
    heavy = name == "values" and min(kurtosis, _kurtosis(fit.residuals)) > _HEAVY_TAILS
    if heavy and (name := best_scale(losses, "ranks")) != "values":
        fit = Regression.fit(problem, scales[name](problem.y), name)
    return scales[name], fit


def centred_within(cells: Array, residuals: Array) -> Array:
    """Take off the part of each cell's mean residual that is only noise (James and Stein 1961)."""
    counts = np.bincount(cells)
    means = np.bincount(cells, residuals) / np.maximum(counts, 1)
    within = np.bincount(cells, np.square(residuals - means[cells])) / np.maximum(counts - 1, 1)
    z_squared = (counts * means**2 / (within + 1e-300))[counts > 1]
    noise = min(1, 1 / (z_squared.mean() + 1e-300)) if len(z_squared) else 0
    # That takes the same share of one row's variance out of the cell, which is given back.
    restored = np.sqrt(np.maximum(counts, 2) / (np.maximum(counts, 2) - noise * (2 - noise)))
    return np.asarray((residuals - means[cells]) * restored[cells] + (1 - noise) * means[cells])


class QuantityModel:
    """The distribution of a quantity, given the inputs.

    Donors are the training rows, with residuals from fits that did not see them. They are sorted
    into cells by predicted spread and mean, so that the residuals' shape can change with both.

    Parameters
    ----------
    problem : Problem
        The quantity.
    grid : ndarray or None
        The values that its draws will be rounded to, if any.

    Attributes
    ----------
    ids, cells : ndarray
        The donors' row ids, and their cells.
    """

    def __init__(self, problem: Problem, grid: Array | None) -> None:
        self._scale, self._mean = _fit_mean(problem)
        residuals, n = self._mean.residuals, len(self._mean.residuals)
        self.ids = problem.ids[:n]
        self._fit_spread(problem, np.abs(residuals))
        self._make_cells(self._mean.means)
        # The fit saw stray values tamed, but they are drawn as they are.
        stray = (self._scale(problem.y, tame=False) - self._scale(problem.y))[:n]
        residuals = centred_within(self.cells, residuals)
        if grid is not None:
            residuals *= self._room_for_rounding(residuals, grid, problem.seed)
        self._residuals = residuals + stray

    def _room_for_rounding(self, residuals: Array, grid: Array, seed: int) -> float:
        """Return the factor that keeps the residuals' variance when draws are rounded again."""
        means, rng = self._mean.means, np.random.default_rng(seed)
        donors = pick_donors(rng.random((4, len(means))), self.cells, self.cells, np.full(1, -1))
        taken, factor = residuals[donors], 1.0
        for _ in range(2):
            drawn = self._scale.inverse(means + factor * taken)
            before, after = (
                np.square(self._scale(each) - means).sum()
                for each in (drawn.clip(grid[0], grid[-1]), nearest(grid, drawn))
            )
            factor = float(
                np.sqrt(np.clip(1 - (after - before) / (np.square(taken).sum() + 1e-300), 0.25, 1))
            )
        return factor

    def _fit_spread(self, problem: Problem, sizes: Array) -> None:
        mean, n = self._mean.smoother, len(sizes)
        unknown = [t.uncertainty(problem, n) for t in mean.terms if isinstance(t, LevelEffect)]
        donors, sizes = problem.take(slice(n)), np.minimum(sizes, 6 * sizes.mean())[None]
        start = Smoother.of(donors, sizes, mean.scale, [Linear(donors.usable[:0]), *unknown])
        spread = extended(start, donors, sizes, None)
        useful = clearly_lower(*np.square([sizes[0] - spread.held_out[0], sizes[0] - sizes.mean()]))
        self._spread, self._floor = spread if useful else None, 0.05 * sizes.mean()
        self._spreads = np.maximum(spread.fitted[0], self._floor) if useful else np.ones(n)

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
        if self._spread is None:
            return np.searchsorted(self._mean_edges[0], means)
        bands = np.searchsorted(self._spread_edges, spreads)
        steps = (means > edges.take(bands) for edges in self._mean_edges.T)
        return np.asarray(sum(steps, bands * (self._mean_edges.shape[1] + 1)))

    def describe(self, rows: Rows) -> tuple[Array, tuple[Array, Array]]:
        """Return each row's cell, and its predicted mean and spread."""
        means, spreads = self._mean.predict(rows), np.ones(1)
        if self._spread is not None:
            spreads = np.maximum(self._spread.predict(rows)[0], self._floor)
            means, spreads = np.broadcast_arrays(means, spreads)
        return self._cells(means, spreads), (means, spreads)

    def draw(
        self, described: tuple[Array, Array], donors: Array, rng: np.random.Generator
    ) -> Array:
        """Return values by repeat and row, given the rows' descriptions and their donors."""
        means, spreads = described
        drawn: Array = self._residuals.take(donors)
        if self._spread is not None:
            drawn *= (spreads / self._spreads.take(donors)).clip(0.5, 2)
        drawn += means
        return self._scale.inverse(drawn)
