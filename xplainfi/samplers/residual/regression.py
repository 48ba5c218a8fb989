"""The mean of a quantity given the inputs: a smoother, then boosting if that helps."""

from collections.abc import Mapping

import numpy as np
from attrs import frozen

from xplainfi.base.types import Array
from xplainfi.forests.boosting import SquaredError
from xplainfi.samplers.residual.cross_fitting import Boosted, Learned
from xplainfi.samplers.residual.inputs import Rows
from xplainfi.samplers.residual.problem import Problem, clearly_lower
from xplainfi.samplers.residual.smoother import Smoother, fit_smoother, reduced

#: Boosting sees residuals of at most this many standard deviations.
_LARGEST_RESIDUAL = 6


def best_scale(losses: Mapping[str, Array], usual: str) -> str:
    """Return the scale with the lowest row-wise losses, if they are clearly below the usual's."""
    best = min(losses, key=lambda scale: losses[scale].mean())
    return best if clearly_lower(losses[best], losses[usual], 1.5) else usual


@frozen(eq=False)
class Regression:
    """A fitted mean.

    Attributes
    ----------
    smoother : Smoother
        The first stage.
    boosted : Boosted or None
        The second, in units of `unit`.
    learned : Learned or None
        A user's learner, in place of the second.
    residuals : ndarray of shape (n_held_out,)
        Those of the first rows, from fits that did not see them.
    means : ndarray of shape (n_held_out,)
        Their predictions. These use the smoother's final slopes, as new rows do: with little
        signal, held-out predictions would only tell the folds apart.
    """

    smoother: Smoother
    boosted: Boosted | None
    learned: Learned | None
    unit: float
    residuals: Array
    means: Array

    @classmethod
    def fit(cls, problem: Problem, y: Array, scale: str) -> "Regression":
        """Fit some scores, from the inputs on a scale."""
        if problem.learner is not None and (learned := Learned.fit(problem, y[None])):
            means = learned.held_out[0]
            nothing = Smoother.constant(problem, 0 * y[None])
            return cls(nothing, None, learned, 1.0, y[: len(means)] - means, means)
        return cls._boosted(problem, y, fit_smoother(problem, y[None], scale))

    @classmethod
    def _boosted(
        cls, problem: Problem, y: Array, smoother: Smoother, like: Boosted | None = None
    ) -> "Regression":
        left, means = y - smoother.held_out[0], smoother.fitted[0]
        if (unit := float(left.std())) > 1e-6:
            target = (left / unit).clip(-_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)[None]
            if boosted := Boosted.fit(problem, smoother, SquaredError, target, 0 * target, like):
                added = boosted.held_out[0]
                before, n = target[0, : len(added)], len(added)
                if clearly_lower(np.square(before - added), np.square(before)):
                    residuals = left[:n] - unit * added
                    return cls(smoother, boosted, None, unit, residuals, means[:n] + unit * added)
        return cls(smoother, None, None, unit, left, means)

    def without(self, problem: Problem, y: Array) -> "Regression":
        """Return the fit for a problem with fewer conditioning columns, starting from this one."""
        smoother = reduced(self.smoother, problem, y[None])
        if smoother is self.smoother and (
            self.boosted is None or problem.given[self.boosted.reads(problem.rows)].all()
        ):
            return self
        return self._boosted(problem, y, smoother, self.boosted)

    def predict(self, rows: Rows) -> Array:
        """Return the means by repeat and row."""
        if self.learned is not None:
            return np.asarray(self.learned.predict(rows)[0])
        smooth = self.smoother.predict(rows)
        if self.boosted is None:
            return np.asarray(smooth[0])
        return np.asarray(smooth[0] + self.unit * self.boosted.predict(rows, smooth)[0])
