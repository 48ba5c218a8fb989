"""Drawing one of very many levels, by copying it from a similar training row."""

import numpy as np
from scipy.special import fdtri

from xplainfi.base.types import Array, Name
from xplainfi.samplers.residual.inputs import Rows
from xplainfi.samplers.residual.problem import Problem
from xplainfi.samplers.residual.screening import Screening
from xplainfi.samplers.residual.terms import LevelEffect, Linear, Term

_DIMENSIONS, _LEADING_INPUTS, _LEAST_DONORS = 12, 16, 5


def _informative(problem: Problem) -> Array:
    """Return the inputs that differ most between the classes, by an F test adjusted for all."""
    y, Z = problem.y, problem.rows.matrix("ranks")[problem.usable]
    counts, Z = np.bincount(y), Z - Z.mean(axis=1, keepdims=True)
    if len(counts) == len(y) or not len(Z):
        return problem.usable[:0]
    between = np.array([(np.bincount(y, z) ** 2 / counts).sum() for z in Z])
    degrees = len(counts) - 1, len(y) - len(counts)
    within = np.maximum(np.square(Z).sum(axis=1) - between, 1e-9)
    statistics = between / degrees[0] / (within / degrees[1])
    best = np.argsort(-statistics, kind="stable")[:_LEADING_INPUTS]
    return np.asarray(problem.usable[best[statistics[best] > fdtri(*degrees, 1 - 0.01 / len(Z))]])


class ManyClassModel:
    """The distribution of very many classes: that of the training rows in a tree's leaves.

    The tree predicts a random point for each class, so its cost does not grow with their number.

    Parameters
    ----------
    problem : Problem
        The classes.
    coarser : list of column labels
        Conditioning columns that the class determines, as a zip code does its state. The classes
        of one of their levels get nearby points, so that the tree tells these levels apart first.

    Attributes
    ----------
    ids, cells : ndarray
        The donors' row ids, and their leaves.
    """

    def __init__(self, problem: Problem, coarser: list[Name]) -> None:
        from sklearn.tree import DecisionTreeRegressor

        rows, rng = problem.rows, np.random.default_rng(problem.seed)
        self._y, self.ids = problem.y, problem.ids
        points = rng.normal(size=(_DIMENSIONS, problem.y.max() + 1))[:, problem.y]
        self._terms: list[Term] = [Linear(_informative(problem))]
        for name in Screening(problem, "ranks", points).with_level_effects():
            effect = LevelEffect.of(problem, name, points)
            if name not in coarser and effect.helps(points):
                self._terms.append(effect)
        for name in coarser:
            column = rows.inputs.columns[name]
            places = 3 * rng.normal(size=(_DIMENSIONS, len(column.distinct) + 1))
            own = places[:, rows.levels(name)[0]]
            self._terms.append(LevelEffect(problem.usable[:0], own[:2], name, places[:2], 0.0))
            points = points + own
        Z = np.concatenate([term.training_basis(problem, "ranks") for term in self._terms]).T
        self._tree, self.cells = None, np.zeros(len(Z), dtype=np.intp)
        if Z.size:
            tree = DecisionTreeRegressor(min_samples_leaf=_LEAST_DONORS, random_state=problem.seed)
            self._tree = tree.fit(Z, points.T)
            self.cells = tree.apply(Z)

    def describe(self, rows: Rows) -> tuple[Array, None]:
        """Return each row's leaf; nothing else is needed."""
        if self._tree is None:
            return np.zeros(len(rows), dtype=np.intp), None
        parts = [column for term in self._terms for column in term.basis(rows, "ranks")]
        Z = np.array(np.broadcast_arrays(*parts), dtype=np.float32)
        return self._tree.apply(Z.reshape(len(Z), -1).T).reshape(Z.shape[1:]), None

    def draw(self, described: None, donors: Array, rng: np.random.Generator) -> Array:
        """Return the donors' classes."""
        return np.asarray(self._y.take(donors))
