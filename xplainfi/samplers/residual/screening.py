"""Score tests that find the terms which a smoother's residuals call for."""

import numpy as np
from scipy.special import chdtri

from xplainfi.base.types import Array, Name
from xplainfi.samplers.residual.inputs import N_INTERVALS
from xplainfi.samplers.residual.problem import Problem

_TERMS_PER_ROUND = 4
#: The chance per round and kind of term of finding one that is only noise.
_FALSE_ALARM = 0.01
#: Products are tested on at most this many rows.
_MOST_ROWS = 8192


def _strongest(statistics: Array, degrees: Array | float) -> Array:
    """Return the few candidates whose chi-square statistics are beyond chance, adjusted for all."""
    excess = statistics / chdtri(degrees, _FALSE_ALARM / max(1, len(statistics)))
    best = np.argsort(-excess)[:_TERMS_PER_ROUND]
    return np.asarray(best[excess[best] > 1])


class Screening:
    """The tests for some residuals, which are by output and row.

    A statistic is a squared sum of residuals over its variance. That variance is estimated row by
    row, so that it holds where the spread varies, and summed over the outputs.
    """

    def __init__(self, problem: Problem, scale: str, residuals: Array) -> None:
        self._problem, self._scale = problem, scale
        self._residuals = residuals - residuals.mean(axis=1, keepdims=True)
        squares = np.square(self._residuals)
        by_output = squares.sum(axis=1) + 1e-300
        #: The effective number of outputs.
        self._degrees = float(1 / np.square(by_output / by_output.sum()).sum())
        energy = squares.sum(axis=0) / self._degrees
        self._energy = energy + 0.1 * (energy.mean() - energy) + 1e-300

    def correlations(self) -> Array:
        """Return a statistic for each usable input."""
        rows = self._problem.rows
        sums = np.square(rows.matrix(self._scale) @ self._residuals.T).sum(axis=1)
        variances = rows.squares(self._scale) @ self._energy
        varies = variances > 1e-20 * self._energy.sum()
        return np.asarray((sums * varies / (variances + 1e-300))[self._problem.usable])

    def correlated(self) -> Array:
        """Return the inputs that follow the residuals."""
        return np.asarray(self._problem.usable[_strongest(self.correlations(), self._degrees)])

    def _differing(self, levels: Array, n_levels: Array) -> Array:
        """Return the rows of `levels` between whose levels the residuals' means differ.

        A row whose `n_levels` is 0 is left out.
        """
        from xplainfi.forests.boosting_kernels import sum_by_level

        if not len(tested := np.flatnonzero(n_levels)):
            return tested
        found, room = (
            np.zeros((2, len(levels))),
            np.empty((len(self._residuals) + 1, n_levels.max())),
        )
        sum_by_level(levels, n_levels, np.vstack([self._residuals, self._energy]), room, found)
        return np.asarray(tested[_strongest(found[0, tested], found[1, tested] * self._degrees)])

    def curved(self, taken: list[int]) -> Array:
        """Return the quantities over whose intervals the residuals' means differ."""
        rows, usable = self._problem.rows, self._problem.usable
        n_levels = np.zeros_like(rows.inputs.n_bins)
        n_levels[usable] = (N_INTERVALS + 1) * (rows.inputs.n_bins[usable] > 2)
        n_levels[taken] = 0
        return self._differing(rows.matrix("intervals"), n_levels)

    def with_level_effects(self) -> list[Name]:
        """Return the columns between whose many levels the residuals' means differ."""
        rows, inputs = self._problem.rows, self._problem.rows.inputs
        n_levels = inputs.n_other_levels * self._problem.given[inputs.repeating_at]
        return [inputs.repeating[j] for j in self._differing(rows.matrix("levels"), n_levels)]

    def switching(self, pairs: list[tuple[int, int]]) -> list[tuple[int, int, int]]:
        """Return the pair, if any, whose second has another curve above a bin of the first."""
        rows, statistics, cuts = self._problem.rows, [], []
        for switch, curved in pairs:
            shape = rows.inputs.n_bins[switch], N_INTERVALS
            cells = np.ravel_multi_index(
                (rows.matrix("bins")[switch], rows.matrix("intervals")[curved]), shape
            )
            sums = [np.bincount(cells, v, np.prod(shape)) for v in (*self._residuals, self._energy)]
            below = np.reshape(sums, (-1, *shape)).cumsum(axis=1)
            sides = (
                np.square(s[:-1]).sum(0) / (s[-1] + self._energy.mean())
                for s in (below, below[:, -1:] - below)
            )
            gains = sum(sides, np.zeros(1)).sum(axis=1)
            statistics.append(gains.max() - gains[-1])
            cuts.append(int(gains.argmax()))
        # Taking the best of many cuts counts as half as many degrees again.
        best = _strongest(np.array(statistics), 1.5 * N_INTERVALS * self._degrees)[:1]
        return [(*pairs[i], cuts[i]) for i in best]

    def interacting(self, among: Array) -> list[tuple[int, int]]:
        """Return the pairs of inputs, squares included, whose products follow the residuals."""
        Z = self._problem.rows.matrix(self._scale)[among, :_MOST_ROWS].astype(np.float32)
        Z -= Z.mean(axis=1, keepdims=True)
        unit = np.sqrt(self._energy.mean())
        sums = np.zeros((len(Z), len(Z)))
        for output in (self._residuals[:, :_MOST_ROWS] / unit).astype(np.float32):
            sums += np.square((Z * output) @ Z.T)
        Z *= Z
        Z *= (np.sqrt(self._energy[:_MOST_ROWS]) / unit).astype(np.float32)
        first, second = np.triu_indices(len(Z))
        best = _strongest((sums / (Z @ Z.T + 1e-9))[first, second], self._degrees)
        return list(zip(among[first[best]].tolist(), among[second[best]].tolist(), strict=True))
