"""One feature's distribution: a rule where there is one, then frequent values and a quantity."""

import numpy as np
from attrs import evolve

from xplainfi.base.types import Array, Name
from xplainfi.core.learner import Learner
from xplainfi.samplers.donors import own_positions, pick_donors
from xplainfi.samplers.residual.classes import MOST_CLASSES, ClassModel
from xplainfi.samplers.residual.inputs import Rows
from xplainfi.samplers.residual.many_classes import ManyClassModel
from xplainfi.samplers.residual.problem import Problem
from xplainfi.samplers.residual.quantities import QuantityModel, nearest
from xplainfi.samplers.residual.relations import Lookup, Relations
from xplainfi.samplers.residual.scales import point_masses

#: A number that nearly always has one of so many values is drawn like a class.
_FEW_VALUES = 10
FEWEST_ROWS = 8

Part = ClassModel | ManyClassModel | QuantityModel


class FeatureModel:
    """Draws one encoded feature, given its conditioning columns.

    Parameters
    ----------
    name : column label
        The feature.
    problem : Problem
        Its `y` holds the feature's codes, and its `learner` is the user's regressor.
    relations : Relations
        Those of the training rows.
    classifier : Learner or None
        The user's classifier.
    """

    def __init__(
        self, name: Name, problem: Problem, relations: Relations, classifier: Learner | None
    ) -> None:
        self._name, self._problem, self._classifier = name, problem, classifier
        self._column = problem.rows.inputs.columns[name]
        self._levelled = problem.rows.inputs.codecs[name].levels is not None
        self._rule = relations.rule(name, problem.given)
        self._coarser = relations.determined(name, problem.given) if self._levelled else []
        self._fitted: _Distribution | None = None

    def _distribution(self) -> "_Distribution":
        """Return the model of the rows that no rule decides, which is fitted when it is needed."""
        if self._fitted is None:
            problem = self._problem
            if self._rule is not None:
                left = np.flatnonzero(~self._rule(problem.rows)[1][0])
                problem = problem.take(left) if len(left) > 1 else problem
            self._fitted = _Distribution(problem, self._levelled, self._classifier, self._coarser)
        return self._fitted

    def draw(
        self, rows: Rows, row_ids: Array | None, n_repeats: int, rng: np.random.Generator
    ) -> tuple[Array, Array, list[Array]]:
        """Return codes by repeat and row, marks for the impossible ones, and the donors' ids."""
        own, shape = rows.own(self._name), (n_repeats, len(rows))
        drawn, donors, impossible = (
            np.broadcast_to(own, shape),
            list[Array](),
            np.zeros(shape, bool),
        )
        if len(self._column.distinct) + self._column.has_missing < 2:
            # Nothing is known of a value that no training row has, so such a row stays as it is.
            return drawn, impossible | ~_equal(own, self._problem.y[0]), donors
        decided = np.zeros(1, dtype=bool)
        if self._rule is not None:
            values, decided = self._rule(rows)
            drawn = np.broadcast_to(values, shape)
            if not isinstance(self._rule, Lookup):
                drawn, outside = self._within_range(drawn, own)
                impossible |= outside & decided
        if not decided.all():
            free, donors = self._distribution().draw(rows, own, row_ids, n_repeats, rng)
            drawn = free if self._rule is None else np.where(decided, drawn, free)
        with_draws = rows.with_drawn(self._name, drawn)
        for name in self._coarser:
            implied, known = Lookup(name, self._name, self._problem.rows)(with_draws)
            impossible |= known & ~_equal(implied, rows.codes(name))
        return drawn, impossible, donors

    def _within_range(self, values: Array, own: Array) -> tuple[Array, Array]:
        """Undo an equation's rounding errors, and mark the values beyond all real ones."""
        real = np.union1d(self._column.distinct, own[np.isfinite(own)])
        rounded = np.where(values == own, own, nearest(real, values))
        close = np.abs(values - rounded) <= 1e-7 * (real[-1] - real[0])
        values = np.where(close, rounded, values)
        return values, ~close if self._levelled else (values < real[0]) | (values > real[-1])


def _has_few_values(counts: Array) -> bool:
    most = min(_FEW_VALUES, max(2, counts.sum() // 4))
    rest = np.sort(counts)[:-most]
    return bool(len(counts) < MOST_CLASSES and rest.sum() <= 0.02 * counts.sum())


def _equal(first: Array, second: Array) -> Array:
    return np.asarray((first == second) | (np.isnan(first) & np.isnan(second)))


class _Distribution:
    """A fitted distribution.

    Levels, the values of a number that has few, point masses and "missing" are *atoms*, drawn as
    classes. One more class stands for all other values, which a `QuantityModel` draws.
    """

    def __init__(
        self, problem: Problem, levelled: bool, classifier: Learner | None, coarser: list[Name]
    ) -> None:
        values, codes, counts = np.unique(problem.y, return_inverse=True, return_counts=True)
        finite = np.isfinite(values)
        atom = ~finite | levelled | _has_few_values(counts[finite])
        if not atom.all():
            atom[finite] = point_masses(values[finite], counts[finite])
        atom |= (~atom).sum() < 2
        self._atoms, self._support = values[atom], values[~atom]
        self._repeated = 2 * len(self._support) <= counts[~atom].sum()
        self._unique = values[counts == 1] if levelled else values[:0]
        classes = np.where(atom, np.cumsum(atom) - 1, atom.sum())[codes]
        self._classes: Part | None = None
        self._quantity: Part | None = None
        if classes.any():
            own = evolve(problem, y=classes, learner=classifier)
            few = classes.max() < MOST_CLASSES or (
                classifier and len(self._unique) < len(codes) / 10
            )
            self._classes = ClassModel(own) if few else ManyClassModel(own, coarser)
        if not atom.all():
            grid = self._support if self._repeated else None
            self._quantity = QuantityModel(problem.take(np.flatnonzero(~atom[codes])), grid)

    def draw(
        self,
        rows: Rows,
        own: Array,
        row_ids: Array | None,
        n_repeats: int,
        rng: np.random.Generator,
    ) -> tuple[Array, list[Array]]:
        """Return codes by repeat and row, and the ids of the donors."""
        shape, donor_ids = (n_repeats, len(rows)), []

        def from_part(part: Part) -> tuple[Array, Array]:
            cells, described = part.describe(rows)
            positions = own_positions(row_ids, part.ids, len(rows))
            donors = pick_donors(rng.random(shape), cells, part.cells, positions)
            donor_ids.append(part.ids.take(donors))
            return part.draw(described, donors, rng), cells  # type: ignore[arg-type]

        classes, cells = np.zeros(shape, dtype=np.intp), np.zeros(len(rows), dtype=np.intp)
        if self._classes is not None:
            classes, cells = from_part(self._classes)
        if self._quantity is None:
            return self._with_new_levels(self._atoms.take(classes), own, cells, rng), donor_ids
        drawn = self._on_support(from_part(self._quantity)[0], own)
        if len(self._atoms):
            atoms = self._atoms.take(classes, mode="clip")
            drawn = np.where(classes < len(self._atoms), atoms, drawn)
        return drawn, donor_ids

    def _with_new_levels(
        self, drawn: Array, own: Array, cells: Array, rng: np.random.Generator
    ) -> Array:
        """Where a level of one training row was drawn, put a new level of a row in the same cell.

        Such levels are as frequent among the training rows as new ones are among other rows (Good
        1953). A model may have memorised them, which it cannot have for a real test row.
        """
        new = np.flatnonzero(own < 0)
        if not len(new) or not len(self._unique):
            return drawn
        homes, cells = np.atleast_2d(cells)[0, new], np.broadcast_to(cells, drawn.shape)
        others = own[new][pick_donors(rng.random(drawn.shape), cells, homes, np.full(1, -1))]
        others = np.where(np.isin(cells, homes), others, np.where(own < 0, own, drawn))
        return np.where(np.isin(drawn, self._unique), others, drawn)

    def _on_support(self, drawn: Array, own: Array) -> Array:
        """Keep draws in the observed range and, for whole or repeated values, on such values."""
        support = np.union1d(self._support, own[np.isfinite(own) & ~np.isin(own, self._atoms)])
        if self._repeated:
            return nearest(support, drawn)
        drawn.clip(support[0], support[-1], out=drawn)
        if (support % 1 == 0).all():
            return np.rint(drawn, out=drawn)
        # What the others give to within rounding must not count as a change.
        spread = np.ptp(self._support[len(self._support) // 4 :][: len(self._support) // 2 + 1])
        return np.where(np.abs(drawn - own) <= 1e-7 * spread, own, drawn)
