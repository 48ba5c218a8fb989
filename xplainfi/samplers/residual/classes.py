"""Drawing a class from calibrated probabilities."""

import warnings
from typing import Any

import numpy as np

from xplainfi.adapters.scikit_learn import with_penalty
from xplainfi.base.standardise import Standardiser
from xplainfi.base.types import Array
from xplainfi.samplers.residual.cross_fitting import boost, clearly_lower, fit_learner
from xplainfi.samplers.residual.problem import Problem
from xplainfi.samplers.residual.smoother import Smoother

_LEAST_PROBABILITY = 1e-4


class _Calibration:
    """Multinomial logistic regression of the classes on held-out scores."""

    def __init__(self, scores: Array, y: Array, n_classes: int) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        self._shares = np.bincount(y, minlength=n_classes) / len(y)
        self._z = Standardiser.of(scores)
        self._model: Any = None
        if np.count_nonzero(self._shares) > 1:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                self._model = with_penalty(LogisticRegression(), 0.1)
                self._model.fit(self._z(scores), y)

    def __call__(self, scores: Array) -> Array:
        prob = np.tile(self._shares, (len(scores), 1))
        if self._model is not None:
            prob[:, self._model.classes_] = self._model.predict_proba(self._z(scores))
        return prob


def _log(prob: Array) -> Array:
    return np.asarray(np.log(prob + _LEAST_PROBABILITY))


class ClassModel:
    """The distribution of a few classes, given the inputs.

    A donor's residual is where its own class lies within its cumulative probabilities. That is
    uniform if the probabilities are right, and corrects them on average if they are not.

    Attributes
    ----------
    rows, cells : ndarray
        The donors' positions among the training rows, and their one cell.
    """

    def __init__(self, problem: Problem) -> None:
        Z, y, folds = problem.Z, problem.y, problem.folds
        n_classes = int(y.max()) + 1
        indicators = np.eye(n_classes)[y]
        self._shares = indicators.mean(axis=0)
        self._smoother, self._flexible, self._columns = None, None, np.arange(Z.shape[1])
        prob = np.tile(self._shares, (len(y), 1))
        if problem.learner is not None and Z.shape[1]:
            self._flexible = fit_learner(
                problem.learner, Z, y, n_classes, folds, problem.units, problem.seed
            )
        else:
            smoother = Smoother.fit(Z, indicators, folds)
            self._columns, inputs = smoother.leading(30), Z[:, smoother.leading(30)]
            if ((indicators - smoother.held_out) ** 2).sum() < ((indicators - prob) ** 2).sum():
                self._smoother = smoother
                self._first = _Calibration(smoother.held_out, y, n_classes)
                prob = self._first(smoother.held_out)
                inputs = np.hstack([inputs, smoother.held_out])

            def worth_it(rows: Array, found: Array) -> bool:
                return clearly_lower(
                    *(-_log(p[np.arange(len(rows)), y[rows]]) for p in (found, prob[rows]))
                )

            if -_log(prob[np.arange(len(y)), y]).mean() > 0.01:
                self._flexible = boost(inputs, y, n_classes, folds, worth_it, problem.seed)
        self.rows = np.arange(len(y))
        if self._flexible is not None:
            self.rows, scores = self._flexible.rows, _log(self._flexible.held_out)
            self._second = _Calibration(scores, y[self.rows], n_classes)
            prob = self._second(scores)
        own = np.arange(len(self.rows)), y[self.rows]
        self._tops, self._widths = np.cumsum(prob, axis=1)[own], prob[own]
        self.cells = np.zeros(len(self.rows), dtype=np.intp)

    def describe(self, Z: Array) -> tuple[Array, Array]:
        """Return each row's cell, and its cumulative class probabilities."""
        prob, inputs = np.tile(self._shares, (len(Z), 1)), Z[:, self._columns]
        if self._smoother is not None:
            scores = self._smoother.predict(Z)
            prob, inputs = self._first(scores), np.hstack([inputs, scores])
        if self._flexible is not None:
            prob = self._second(_log(self._flexible.predict(inputs)))
        return np.zeros(len(Z), dtype=np.intp), np.cumsum(prob, axis=1)

    def draw(self, described: Array, donors: Array, rng: np.random.Generator) -> Array:
        """Return classes by repeat and row, given the rows' descriptions and their donors."""
        place = self._tops.take(donors) - rng.random(donors.shape) * self._widths.take(donors)
        return np.asarray(sum(place > described[..., k] for k in range(described.shape[-1] - 1)))


class ManyClassModel:
    """The distribution of very many classes: that of the training rows in a tree's leaves.

    The tree predicts a random embedding of the classes, so its cost does not grow with their
    number.

    Attributes
    ----------
    rows, cells : ndarray
        The donors' positions among the training rows, and their leaves.
    """

    def __init__(self, problem: Problem) -> None:
        from sklearn.tree import DecisionTreeRegressor

        self._y, self.rows = problem.y, np.arange(len(problem.y))
        embedding = np.random.default_rng(problem.seed).normal(size=(problem.y.max() + 1, 32))
        self._tree = DecisionTreeRegressor(min_samples_leaf=5, random_state=problem.seed)
        self._tree.fit(_padded(problem.Z), embedding[problem.y])
        self.cells = self.describe(problem.Z)[0]

    def describe(self, Z: Array) -> tuple[Array, Array]:
        """Return each row's leaf; nothing else is needed."""
        return self._tree.apply(_padded(Z)), np.zeros((len(Z), 0))

    def draw(self, described: Array, donors: Array, rng: np.random.Generator) -> Array:
        """Return the donors' classes."""
        return np.asarray(self._y.take(donors))


def _padded(Z: Array) -> Array:
    return Z if Z.shape[1] else np.zeros((len(Z), 1))
