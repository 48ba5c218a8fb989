"""The probabilities of a few classes given the inputs, and drawing from them."""

import numpy as np
from attrs import frozen
from scipy.optimize import minimize

from xplainfi.base.links import apply_link
from xplainfi.base.types import Array
from xplainfi.forests.boosting import LogLoss
from xplainfi.samplers.residual.cross_fitting import Boosted, Learned
from xplainfi.samplers.residual.inputs import Rows
from xplainfi.samplers.residual.problem import Problem, clearly_lower
from xplainfi.samplers.residual.regression import best_scale
from xplainfi.samplers.residual.smoother import Smoother, fit_smoother, quick_fit, reduced

MOST_CLASSES = 32
#: Calibration needs no more rows than this, and penalises its squared slopes by half of that.
_CALIBRATION_ROWS, _PENALTY = 4000, 0.05


def _log(prob: Array) -> Array:
    return np.asarray(np.log(prob + 1e-4))


@frozen(eq=False)
class _Calibration:
    """Multinomial logistic regression of the classes on held-out scores. Two have one logit."""

    intercepts: Array
    slopes: Array

    @classmethod
    def fit(cls, scores: Array, Y: Array) -> "_Calibration":
        step = -(-Y.shape[1] // _CALIBRATION_ROWS)
        shares, scores, Y = np.log(Y.mean(axis=1) + 1e-9), scores[:, ::step], Y[:, ::step]
        centre, n, k = scores.mean(axis=1, keepdims=True), Y.shape[1], len(Y) - (len(Y) == 2)
        # On uncorrelated z-scores, few iterations are enough.
        spectrum, vectors = np.linalg.eigh((scores - centre) @ (scores - centre).T / n)
        kept = spectrum > max(1e-6 * spectrum[-1], 1e-18)
        whitening = (vectors[:, kept] / np.sqrt(spectrum[kept])).T
        A = np.vstack([np.ones(n), whitening @ (scores - centre)]).astype(np.float32)
        # A rare class has little curvature, so its steps are scaled up.
        gains, y = np.sqrt(np.exp(shares[-k:, None]) + 1 / n) ** -1, Y.argmax(axis=0)
        cells = y * n + np.arange(n)

        def objective(flat: Array) -> tuple[float, Array]:
            weights = flat.reshape(k, -1) * gains
            prob = apply_link(weights.astype(np.float32) @ A, "logit")
            loss = -np.log(prob.take(cells) + 1e-30).sum(dtype=float)
            prob.ravel()[cells] -= 1
            weights[:, 0] = 0
            gradient = (prob[-k:] @ A.T + _PENALTY * weights) * gains
            return (loss + _PENALTY / 2 * np.vdot(weights, weights)) / n, gradient.ravel() / n

        start = np.zeros((k, len(A)))
        start[:, 0] = (shares - shares[0])[-k:] / gains[:, 0]
        options = {"maxiter": 40, "ftol": 1e-4}
        found = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
        weights = found.x.reshape(k, -1) * gains
        slopes = weights[:, 1:] @ whitening
        return cls(weights[:, 0] - (slopes @ centre)[:, 0], slopes)

    def __call__(self, scores: Array) -> Array:
        """Return the logits, with the same axes as the scores."""
        logits = np.tensordot(self.slopes, scores, 1)
        return np.asarray((logits.T + self.intercepts).T.astype(np.float32))


def indicators(y: Array) -> Array:
    """Return a row for each of the classes, which are numbered from 0."""
    return np.asarray(y == np.arange(y.max() + 1)[:, None], dtype=float)


def _outputs(Y: Array) -> Array:
    """Return what the smoother predicts: one of two indicators, or all of more."""
    return Y[1:] if len(Y) == 2 else Y


@frozen(eq=False)
class Classification:
    """Fitted probabilities: a calibrated smoother of the indicators, then boosting if that helps.

    Attributes
    ----------
    smoother, boosted, learned
        As in `Regression`.
    calibration : callable
        From the smoother's outputs, or the learner's log probabilities, to logits.
    held_out : ndarray of shape (n_classes, n_held_out)
        The probabilities of the first rows, from fits that did not see them.
    """

    smoother: Smoother
    boosted: Boosted | None
    learned: Learned | None
    calibration: _Calibration
    held_out: Array

    @classmethod
    def fit(cls, problem: Problem) -> "Classification":
        """Fit the problem's classes."""
        Y = indicators(problem.y)
        if problem.learner is not None and (learned := Learned.fit(problem, Y)):
            scores = _log(learned.held_out)
            calibration = _Calibration.fit(scores, Y[:, : scores.shape[1]])
            held_out = apply_link(calibration(scores), "logit")
            return cls(Smoother.constant(problem, Y), None, learned, calibration, held_out)
        some = _outputs(indicators(problem.sample.y))
        predicted = {s: quick_fit(problem.sample, some, s).clip(0, 1) for s in ("values", "ranks")}
        scale = best_scale({s: np.square(p - some).sum(0) for s, p in predicted.items()}, "values")
        return cls._boosted(problem, Y, fit_smoother(problem, _outputs(Y), scale))

    @classmethod
    def _boosted(
        cls, problem: Problem, Y: Array, smoother: Smoother, like: Boosted | None = None
    ) -> "Classification":
        if smoother.error >= 0.999 * _outputs(Y).var(axis=1).sum() * Y.shape[1]:
            smoother = Smoother.constant(problem, _outputs(Y))
        calibration = _Calibration.fit(smoother.held_out, Y)
        logits = calibration(smoother.held_out)
        prob = apply_link(logits, "logit")
        losses = -_log((prob * Y).sum(axis=0))
        if losses.mean() > 0.003 and (
            boosted := Boosted.fit(problem, smoother, LogLoss, Y, logits, like)
        ):
            better, n = apply_link(boosted.held_out, "logit"), boosted.held_out.shape[1]
            if clearly_lower(-_log((better * Y[:, :n]).sum(axis=0)), losses[:n]):
                return cls(smoother, boosted, None, calibration, better)
        return cls(smoother, None, None, calibration, prob)

    def without(self, problem: Problem) -> "Classification":
        """Return the fit for a problem with fewer conditioning columns, starting from this one."""
        Y = indicators(problem.y)
        smoother = reduced(self.smoother, problem, _outputs(Y))
        if smoother is self.smoother and (
            self.boosted is None or problem.given[self.boosted.reads(problem.rows)].all()
        ):
            return self
        return self._boosted(problem, Y, smoother, self.boosted)

    def predict(self, rows: Rows) -> Array:
        """Return the probabilities by class, repeat and row."""
        if self.learned is not None:
            return apply_link(self.calibration(_log(self.learned.predict(rows))), "logit")
        smooth = self.smoother.predict(rows)
        logits = self.calibration(smooth)
        if self.boosted is not None:
            logits = logits + self.boosted.predict(rows, smooth)
        return apply_link(logits, "logit")


class ClassModel:
    """The distribution of a few classes, given the inputs.

    A donor's residual is where its own class lies within its cumulative probabilities. That is
    uniform if the probabilities are right, and corrects them on average if they are not.

    Attributes
    ----------
    ids, cells : ndarray
        The donors' row ids, and their one cell.
    """

    def __init__(self, problem: Problem) -> None:
        self._fit = Classification.fit(problem)
        prob = self._fit.held_out
        n = prob.shape[1]
        own = problem.y[:n], np.arange(n)
        self._tops, self._widths = np.cumsum(prob, axis=0)[own], prob[own]
        self.ids, self.cells = problem.ids[:n], np.zeros(n, dtype=np.intp)

    def describe(self, rows: Rows) -> tuple[Array, Array]:
        """Return each row's cell, and its probabilities."""
        return np.zeros(len(rows), dtype=np.intp), self._fit.predict(rows)

    def draw(self, described: Array, donors: Array, rng: np.random.Generator) -> Array:
        """Return classes by repeat and row, given the rows' descriptions and their donors."""
        place = self._tops.take(donors) - rng.random(donors.shape) * self._widths.take(donors)
        classes, below = np.zeros(donors.shape, dtype=np.intp), np.zeros(1)
        for prob in described[:-1]:
            below = below + prob
            classes += place > below
        return classes
