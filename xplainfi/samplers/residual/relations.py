"""Exact relations between columns, which no fitted model would keep exactly.

They are found on the training rows. A `Rule` then decides the value of a feature for the rows to
which it applies, and leaves the others to the feature's model.
"""

from functools import cached_property
from typing import Protocol

import numpy as np
from attrs import frozen

from xplainfi.base.types import Array, Name
from xplainfi.samplers.residual.inputs import Rows
from xplainfi.samplers.residual.scales import Bulk

#: A relation counts if chance alone would have broken it in so many rows.
_EVIDENCE = 15
#: A linear relation holds to this many standard deviations, which single precision allows.
_EXACT = 1e-5


class Rule(Protocol):
    """Decides a feature from other columns."""

    def __call__(self, rows: Rows) -> tuple[Array, Array]:
        """Return the feature's codes by repeat and row, and mark where they are decided."""


@frozen(eq=False)
class Lookup:
    """The feature is a function of the column `key`, as a state is of its zip code.

    A row whose key was not drawn keeps its value, even if no training row has that key.
    """

    name: Name
    key: Name
    training: Rows

    def __call__(self, rows: Rows) -> tuple[Array, Array]:
        """Look drawn keys up among the training rows and the rows at hand."""
        keys, own = rows.codes(self.key), rows.own(self.name)
        same = keys == rows.own(self.key)
        if same.all():
            return own[None], same
        known, values = (
            np.append(self.training.own(n), rows.own(n)) for n in (self.key, self.name)
        )
        known, first = np.unique(known, return_index=True)
        at = np.searchsorted(known, keys).clip(max=len(known) - 1)
        return np.where(same, own, values[first][at]), known[at] == keys


@frozen(eq=False)
class Equation:
    """The feature is linear in some columns, like a total; or so are their logarithms."""

    name: Name
    slopes: dict[Name, float]
    intercept: float
    tolerance: float
    logs: bool

    def __call__(self, rows: Rows) -> tuple[Array, Array]:
        """Move the feature with the drawn columns, in the rows whose real values fit."""
        own = rows.own(self.name)
        with np.errstate(all="ignore"):
            read = np.log if self.logs else np.asarray
            real, drawn = (
                sum(
                    (slope * read(get(name)) for name, slope in self.slopes.items()),
                    np.zeros((1, 1)),
                )
                for get in (rows.own, rows.codes)
            )
            fits = np.abs(read(own) - real - self.intercept) <= self.tolerance
            moved = own * np.exp(drawn - real) if self.logs else own + (drawn - real)
        return moved, fits & np.isfinite(moved)


@frozen(eq=False)
class Exclusion:
    """The feature is a dummy, so it is off wherever another of its set is on."""

    off: float
    others: dict[Name, float]

    def __call__(self, rows: Rows) -> tuple[Array, Array]:
        """Decide the rows in which another is on."""
        taken = np.zeros((1, len(rows)), dtype=bool)
        for name, on in self.others.items():
            taken = taken | (rows.codes(name) == on)
        return np.full((1, 1), self.off), taken


@frozen(eq=False)
class _NullSpace:
    """The linear combinations of some columns' z-scores that are 0, by column and combination."""

    at: Array
    mean: Array
    sd: Array
    vectors: Array
    logs: bool

    @classmethod
    def of(cls, X: Array, at: Array, logs: bool) -> "_NullSpace":
        """Search the rows without missing or stray values or, if few, the columns without."""
        usable = np.isfinite(X)
        if len(X) < X.shape[1] - _EVIDENCE:
            for marks, values in zip(usable, X, strict=True):
                marks &= ~Bulk.of(np.unique(values[marks])).stray(values)
        gaps, kept = (~usable).sum(axis=1), np.ones(len(X), dtype=bool)
        for j in np.argsort(-gaps, kind="stable"):
            if not gaps[j] or usable[kept].all(axis=0).sum() >= max(X.shape[1] / 4, 2 * kept.sum()):
                break
            kept[j] = False
        X = X[kept][:, usable[kept].all(axis=0)]
        varies = (
            np.ptp(X, axis=1) > 0 if X.shape[1] >= len(X) + _EVIDENCE else np.zeros(len(X), bool)
        )
        X, at = X[varies], at[kept][varies]
        if not len(X):
            return cls(at, np.zeros(0), np.zeros(0), np.zeros((0, 0)), logs)
        mean, sd = X.mean(axis=1), X.std(axis=1)
        Z = (X - mean[:, None]) / sd[:, None]
        spectrum, vectors = np.linalg.eigh(Z @ Z.T / Z.shape[1])
        null = vectors[:, spectrum < (_EXACT / 10) ** 2]
        involved = np.abs(null).max(axis=1, initial=0) > _EXACT
        return cls(at[involved], mean[involved], sd[involved], null[involved], logs)

    def solve(self, j: int, given: Array, names: list[Name]) -> Equation | None:
        """Return the equation for column `j` that has only given columns, if there is one."""
        if not (own := self.at == j).any():
            return None
        # A combination with the weight 1 for the column, and 0 for those that are not given.
        fixed = own | ~given[self.at]
        weights = self.vectors @ np.linalg.lstsq(self.vectors[fixed], 1.0 * own[fixed], _EXACT)[0]
        if np.abs(weights - own)[fixed].max() > _EXACT:
            return None
        others = ~fixed & (np.abs(weights) > _EXACT / 10)
        slopes = (-weights * self.sd[own] / self.sd)[others]
        return Equation(
            names[j],
            {names[k]: slope for k, slope in zip(self.at[others], slopes, strict=True)},
            float(self.mean[own][0] - slopes @ self.mean[others]),
            float(10 * _EXACT * self.sd[own][0] * np.abs(weights).sum()),
            self.logs,
        )


class Relations:
    """The relations among the columns of some training rows, whose units are given."""

    def __init__(self, rows: Rows, units: Array) -> None:
        self._rows, self._units, self._inputs = rows, units, rows.inputs

    def rule(self, name: Name, given: Array) -> Rule | None:
        """Return what decides a column from those that `given` marks, if anything does."""
        inputs = self._inputs
        if keys := self.determining(name, given):
            return Lookup(name, keys[0], self._rows)
        if equation := self.equation(name, given):
            return equation
        members = next((each for each in self.dummy_sets if name in each), {})
        if others := {n: on for n, on in members.items() if given[inputs.position[n]]}:
            distinct = inputs.columns[name].distinct
            return Exclusion(distinct[distinct != members[name]][0], others)
        return None

    @cached_property
    def _evidence(self) -> Array:
        """For each repeating column, how many rows share their value with an independent one."""
        rows, inputs = self._rows, self._inputs
        partners, counts = rows.partners, np.zeros(len(inputs.repeating))
        # Copies of a row have the same numbers, whether or not these are codes for something.
        mixed = np.random.default_rng(0).random(len(rows.real)) @ np.nan_to_num(rows.real)
        for j, name in enumerate(inputs.repeating):
            apart = self._units[partners[j]] != self._units
            if not inputs.columns[name].nominal:
                apart &= mixed[partners[j]] != mixed
            counts[j] = apart.sum()
        return np.where(counts >= 0.1 * len(rows), counts, 0)

    def _beyond_chance(self, name: Name, evidence: Array) -> Array:
        counts = self._inputs.columns[name].counts
        commonest = max(counts.max(initial=0), len(self._rows) - counts.sum()) / len(self._rows)
        return np.asarray(evidence * (1 - commonest) >= _EVIDENCE)

    def determining(self, name: Name, given: Array) -> list[Name]:
        """Return the given columns whose value fixes that of a column."""
        inputs, partners = self._inputs, self._rows.partners
        if not inputs.columns[name].repeats:
            return []
        levels = self._rows.matrix("levels")[inputs.repeating.index(name)]
        left = np.flatnonzero(
            given[inputs.repeating_at] & self._beyond_chance(name, self._evidence)
        )
        for rows in (slice(-64, None), slice(None)):  # Most fail on a few rows.
            left = left[(levels[partners[left, rows]] == levels[rows]).all(axis=1)]
        return [inputs.repeating[j] for j in left]

    def determined(self, name: Name, given: Array) -> list[Name]:
        """Return the given columns whose value a column fixes."""
        inputs, key = self._inputs, self._inputs.mask([name])
        if not inputs.columns[name].repeats:
            return []
        levels, partners = self._rows.matrix("levels"), self._rows.partners
        same = (levels[:, partners[inputs.repeating.index(name)]] == levels).all(axis=1)
        found = (inputs.repeating[j] for j in np.flatnonzero(same & given[inputs.repeating_at]))
        return [other for other in found if self.determining(other, key)]

    @cached_property
    def _null_spaces(self) -> list[_NullSpace]:
        columns = self._inputs.columns.values()
        numbers = np.flatnonzero([c.is_quantity or len(c.distinct) == 2 for c in columns])
        positive = np.flatnonzero([c.is_quantity and c.distinct[0] > 0 for c in columns])
        with np.errstate(invalid="ignore"):
            logs = np.log(self._rows.real[positive])
        return [
            _NullSpace.of(self._rows.real[numbers], numbers, False),
            _NullSpace.of(logs, positive, True),
        ]

    def equation(self, name: Name, given: Array) -> Equation | None:
        """Return the equation that gives a column from given ones, if there is one."""
        j, names = self._inputs.position[name], self._inputs.names
        return next(filter(None, (each.solve(j, given, names) for each in self._null_spaces)), None)

    def exact_sets(self) -> list[list[Name]]:
        """Return the sets of dummies, and for each column of an equation, that equation's."""
        inputs = self._inputs
        involved = {inputs.names[j] for space in self._null_spaces for j in space.at}
        equations = (self.equation(name, ~inputs.mask([name])) for name in involved)
        found = [[each.name, *each.slopes] for each in equations if each]
        return [*map(list, self.dummy_sets), *found]

    @cached_property
    def dummy_sets(self) -> list[dict[Name, float]]:
        """The sets of two-valued columns of which at most one is on, with the code for "on".

        Frequent dummies come first, since a rare one also fits other sets by chance. Each joins the
        set that covers the most rows, which count double if a neighbouring column is in it.
        """
        inputs = self._inputs
        binary = {name: c for name, c in inputs.columns.items() if len(c.distinct) == 2}
        sets: list[dict[Name, float]] = []
        taken = np.zeros((len(binary), len(self._rows)), dtype=bool)
        sizes, set_of = np.zeros(len(binary)), np.full(len(inputs.names) + 1, -1)
        for name in sorted(binary, key=lambda name: -binary[name].counts[1]):
            on, at = binary[name].distinct[1], inputs.position[name]
            rows, known = self._rows.own(name) == on, np.arange(len(sets) + 1)
            merits = (1 + sizes[known]) * (1 + np.isin(known, set_of[[at - 1, at + 1]]))
            j = int(np.argmax(merits * ~taken[: len(known), rows].any(axis=1)))
            sets += [{}] * (j == len(sets))
            sets[j][name], set_of[at] = on, j
            taken[j] |= rows
            sizes[j] += rows.sum()
        return [members for members in sets if self._clashes_by_chance(members) >= _EVIDENCE / 2]

    def _clashes_by_chance(self, members: dict[Name, float]) -> float:
        """Return in how many rows two of some dummies would be on, if they were independent."""
        counts = np.array([self._inputs.columns[name].counts[1] for name in members], dtype=float)
        return float(counts.sum() ** 2 - counts @ counts) / 2 / len(self._rows)
