"""One feature's distribution: values that it often takes, and a quantity for the rest."""

from collections.abc import Sequence

import numpy as np
from attrs import evolve

from xplainfi.base.types import Array
from xplainfi.core.learner import Learner
from xplainfi.samplers.donors import own_positions, pick_donors
from xplainfi.samplers.residual.classes import ClassModel, ManyClassModel
from xplainfi.samplers.residual.inputs import stack
from xplainfi.samplers.residual.problem import Problem
from xplainfi.samplers.residual.quantities import QuantityModel

#: A number with at most this many values is drawn like a class.
_FEW_VALUES = 10
_MOST_CLASSES = 24
#: Among more values, one with at least this share is a point mass, like the zeros of a cost.
_POINT_MASS = 0.2
_CELLS_AT_ONCE = 2**20

Part = ClassModel | ManyClassModel | QuantityModel


class FeatureModel:
    """Draws one encoded feature, given its inputs.

    Levels, the values of a number that has few, point masses and "missing" are *atoms*, drawn as
    classes. One more class stands for all other values, which a `QuantityModel` draws.

    Parameters
    ----------
    problem : Problem
        Its `y` holds the feature's codes, and its `learner` is the user's regressor.
    levelled : bool
        Whether the codes are levels.
    classifier : Learner or None
        The user's classifier.
    row_ids : ndarray
        The ids of the training rows.
    """

    def __init__(
        self, problem: Problem, levelled: bool, classifier: Learner | None, row_ids: Array
    ) -> None:
        values, codes, counts = np.unique(problem.y, return_inverse=True, return_counts=True)
        finite, n = np.isfinite(values), len(codes)
        few = finite.sum() <= min(_FEW_VALUES, max(2, n // 4))
        atom = levelled | few | ~finite | (counts >= max(_POINT_MASS * n, 3))
        atom |= (~atom).sum() < 2
        self._atoms, self._support = values[atom], values[~atom]
        self._repeated = 2 * len(self._support) <= counts[~atom].sum()
        classes = np.where(atom, np.cumsum(atom) - 1, atom.sum())[codes]
        self._classes: Part | None = None
        self._quantity: Part | None = None
        if classes.any():
            kind = ClassModel if classes.max() < _MOST_CLASSES or classifier else ManyClassModel
            self._classes = kind(evolve(problem, y=classes, learner=classifier))
            self._class_ids = row_ids[self._classes.rows]
        if not atom.all():
            others = np.flatnonzero(~atom[codes])
            self._quantity = QuantityModel(problem.take(others) if atom.any() else problem)
            self._quantity_ids = row_ids[others][self._quantity.rows]

    def draw(
        self,
        inputs: Sequence[Array],
        own_values: Array,
        row_ids: Array | None,
        n_repeats: int,
        rng: np.random.Generator,
    ) -> tuple[Array, list[Array]]:
        """Return codes by repeat and row, and the ids of the donors.

        An input is by row or, if it was itself drawn, by repeat and row. The rows' `own_values`
        only extend the range that draws are kept in.
        """
        shape, donor_ids = (n_repeats, len(own_values)), []

        def from_part(part: Part, ids: Array) -> Array:
            cells, described = _describe(part, inputs, shape)
            own = own_positions(row_ids, ids, shape[1])
            donors = pick_donors(rng.random(shape), cells, part.cells, own)
            donor_ids.append(ids.take(donors))
            return part.draw(described, donors, rng)

        classes = np.zeros(shape, dtype=np.intp)
        if self._classes is not None:
            classes = from_part(self._classes, self._class_ids)
        if self._quantity is None:
            return self._atoms.take(classes), donor_ids
        drawn = self._on_support(from_part(self._quantity, self._quantity_ids), own_values)
        if len(self._atoms):
            drawn = np.where(
                classes < len(self._atoms), self._atoms.take(classes, mode="clip"), drawn
            )
        return drawn, donor_ids

    def _on_support(self, drawn: Array, own_values: Array) -> Array:
        """Keep draws in the observed range and, for whole or repeated values, on such values."""
        own = own_values[np.isfinite(own_values) & ~np.isin(own_values, self._atoms)]
        support = np.union1d(self._support, own)
        if self._repeated:
            return np.asarray(support[np.searchsorted((support[1:] + support[:-1]) / 2, drawn)])
        drawn.clip(support[0], support[-1], out=drawn)
        return np.rint(drawn) if (support % 1 == 0).all() else drawn


def _describe(part: Part, inputs: Sequence[Array], shape: tuple[int, int]) -> tuple[Array, Array]:
    if all(column.ndim == 1 for column in inputs):
        return part.describe(stack(list(inputs), shape[1:]))
    step, found = max(1, _CELLS_AT_ONCE // (shape[1] * len(inputs))), []
    for start in range(0, shape[0], step):
        some = [column if column.ndim == 1 else column[start : start + step] for column in inputs]
        found.append(part.describe(stack(some, (min(step, shape[0] - start), shape[1]))))
    cells, described = map(np.concatenate, zip(*found, strict=True))
    return cells.reshape(shape), described.reshape(*shape, described.shape[1])
