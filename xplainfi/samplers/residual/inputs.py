"""Conditioning columns as matrices, which all the models of a sampler share.

Each column of the task has a block of *inputs*: a quantity has its score, and a frequent level, a
point mass and being missing have an indicator each. Rarer levels have none; they enter a model
through `LevelEffect`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from xplainfi.base.columns import Codec, identity_codes
from xplainfi.base.table import Table
from xplainfi.base.types import Array, Name
from xplainfi.samplers.residual.scales import Scale, make_scale, point_masses

T = TypeVar("T")
_MOST_BINS = 255
#: A level gets an indicator from this share of the rows on.
_FREQUENT = 0.02
#: A curve is sought over this many intervals, so a number with more values is also a set of levels.
N_INTERVALS = 12


class Column:
    """What the training rows say about one encoded column.

    Attributes
    ----------
    distinct, counts : ndarray
        Its finite values, and how often each occurs.
    is_quantity : bool
        Whether it has an order and more than two values.
    marked : ndarray
        The values that have an indicator.
    repeats : bool
        Whether its values recur enough to be taken as levels.
    """

    def __init__(self, codes: Array, nominal: bool) -> None:
        self.distinct, self.counts = np.unique(codes[np.isfinite(codes)], return_counts=True)
        distinct, counts, n = self.distinct, self.counts, len(codes)
        self.nominal, self.is_quantity = nominal, not nominal and len(distinct) > 2
        self.has_missing = 0 < counts.sum() < n
        if self.is_quantity:
            self.marked = distinct[point_masses(distinct, counts) & (len(distinct) > N_INTERVALS)]
            shares = np.arange(1, _MOST_BINS) / _MOST_BINS
            cuts = np.unique(np.searchsorted(np.cumsum(counts), shares * counts.sum()))
            self._edges = distinct[:-1] if len(distinct) <= _MOST_BINS else distinct[cuts]
        elif len(distinct) > 2:
            self.marked = distinct[counts >= max(_FREQUENT * n, 2)]
        else:
            self.marked = distinct[1:]
        self.width = self.is_quantity + len(self.marked) + self.has_missing
        most = 0.9 if nominal else 0.5 if (distinct % 1).any() else 0.75  # Whole ones may be codes.
        self.repeats = 1 < len(distinct) <= most * counts.sum()
        self._scales: dict[str, Scale] = {}

    @property
    def n_bins(self) -> list[int]:
        """The number of bins of each input."""
        return (
            [len(self._edges) + 1] + [2] * (self.width - 1)
            if self.is_quantity
            else [2] * self.width
        )

    @property
    def n_other_levels(self) -> int:
        """The number of its `levels`, or 0 if its inputs and a curve can give all their effects."""
        covered = N_INTERVALS if self.is_quantity else len(self.marked) + 1
        return len(self.distinct) + 1 if len(self.distinct) > covered else 0

    def scale(self, name: str) -> Scale:
        """Return one of the scales, on which a point mass at 0 does not rule out logarithms."""
        if name not in self._scales:
            first = int(
                name == "logs" and self.distinct[0] <= 0 and self.distinct[0] in self.marked
            )
            self._scales[name] = make_scale(name, self.distinct[first:], self.counts[first:])
        return self._scales[name]

    def inputs(self, codes: Array, view: str) -> list[Array]:
        """Return the inputs, each shaped like `codes`, on a scale or as "bins"."""
        found = []
        if self.is_quantity and view == "bins":
            found.append(np.searchsorted(self._edges, codes).astype(np.uint8))
        elif self.is_quantity:
            found.append(np.where(np.isfinite(codes), self.scale(view)(codes), 0))
        found += [codes == value for value in self.marked]
        return [*found, ~np.isfinite(codes)] if self.has_missing else found

    def levels(self, codes: Array) -> Array:
        """Return positions in `distinct`; its length stands for a missing or a new value."""
        at = np.searchsorted(self.distinct, codes).astype(np.int32)
        at[np.append(self.distinct, np.nan).take(at) != codes] = len(self.distinct)
        return at


class Inputs:
    """The layout of the inputs.

    Attributes
    ----------
    columns : dict of column label to Column
        In the order of their blocks.
    owners, n_bins : ndarray of shape (n_inputs,)
        The position of each input's column, and its number of bins.
    repeating : list of column labels
        The columns whose values recur.
    repeating_at, n_other_levels : ndarray
        The position of each of these, and what its `Column` says.
    """

    def __init__(self, training: Table, codecs: Mapping[Name, Codec]) -> None:
        self.codecs = codecs
        self.columns = {
            name: Column(training.codes(name, codec), codec.nominal)
            for name, codec in codecs.items()
        }
        self.names = list(self.columns)
        self.position = {name: j for j, name in enumerate(self.names)}
        widths = [column.width for column in self.columns.values()]
        self.starts = np.cumsum([0, *widths])
        self.owners = np.repeat(np.arange(len(widths)), widths)
        self.n_bins = np.array([n for c in self.columns.values() for n in c.n_bins], dtype=np.intp)
        self.repeating = [name for name, column in self.columns.items() if column.repeats]
        self.repeating_at = np.flatnonzero(self.mask(self.repeating))
        self.n_other_levels = np.array(
            [self.columns[name].n_other_levels for name in self.repeating], dtype=np.intp
        )

    def mask(self, names: Sequence[Name]) -> Array:
        """Mark some of the columns."""
        marked = np.zeros(len(self.names), dtype=bool)
        marked[list(map(self.position.__getitem__, names))] = True
        return marked

    def rows(self, table: Table) -> "Rows":
        """Encode some rows. A column that they lack counts as missing.

        A level that training did not have gets the code -1 - i, where row i is the first with it.
        """
        codes = np.full((len(self.names), len(table)), np.nan)
        for target, (name, codec) in zip(codes, self.codecs.items(), strict=True):
            if name in table.position:
                target[:] = table.codes(name, codec)
            if name in table.position and codec.levels is not None:
                new = np.flatnonzero(np.isnan(target) & ~pd.isna(table[name]))
                if codec.nominal and len(new):
                    _, first, level = np.unique(identity_codes(table[name].take(new)), True, True)
                    target[new] = -1 - new[first[level]]
        return Rows(self, codes)


class Rows:
    """The inputs of some rows, of which some columns may have been drawn several times.

    Results have the axes (..., repeat, row), with one repeat if nothing drawn is involved.

    Parameters
    ----------
    inputs : Inputs
        The layout.
    real : ndarray of shape (n_columns, n_rows)
        The rows' own codes.
    """

    def __init__(self, inputs: Inputs, real: Array) -> None:
        self.inputs, self.real = inputs, real
        self._kept: dict[str, Any] = {}
        self._source: tuple[Rows, Array] | None = None
        self._drawn: dict[int, tuple[Array, dict[str, list[Array]]]] = {}

    def __len__(self) -> int:
        return int(self.real.shape[1])

    def part(self, positions: Array | slice) -> "Rows":
        """Return some of the rows. A slice is kept, since many models ask for the same."""
        if isinstance(positions, slice):
            return self.kept(str(positions), lambda: self.part(np.arange(len(self))[positions]))
        part = Rows(self.inputs, self.real[:, positions])
        part._source = self, positions
        return part

    def with_drawn(self, name: Name, codes: Array) -> "Rows":
        """Return the rows with a column replaced by draws, by repeat and row."""
        twin = copy(self)
        twin._drawn = self._drawn | {self.inputs.position[name]: (codes, {})}
        return twin

    def by_repeats(self, n_cells: int) -> Iterator["Rows"]:
        """Yield the rows with a few repeats at a time, which have about so many cells."""
        step = max(1, n_cells // len(self))
        for start in range(0, max((len(c) for c, _ in self._drawn.values()), default=1), step):
            twin = copy(self)
            twin._drawn = {j: (c[start : start + step], {}) for j, (c, _) in self._drawn.items()}
            yield twin

    def kept(self, key: str, make: Callable[[], T]) -> T:
        """Return something that is made from the real rows, once."""
        if key not in self._kept:
            self._kept[key] = make()
        return cast(T, self._kept[key])

    def matrix(self, view: str) -> Array:
        """Return the real inputs by input and row: on a scale, as "bins", or as "intervals".

        "levels" instead has a row for each repeating column.
        """
        return self.kept(view, lambda: self._make_matrix(view))

    def _make_matrix(self, view: str) -> Array:
        inputs = self.inputs
        if self._source is not None:
            return self._source[0].matrix(view).take(self._source[1], axis=1)
        if view == "intervals":
            bins = self.matrix("bins").astype(np.int32)
            return np.asarray(bins * N_INTERVALS // inputs.n_bins.astype(np.int32)[:, None])
        if view == "levels":
            found = [
                inputs.columns[n].levels(self.real[inputs.position[n]]) for n in inputs.repeating
            ]
            return np.array(found, dtype=np.int32).reshape(-1, len(self))
        matrix = np.empty((len(inputs.owners), len(self)), np.uint8 if view == "bins" else float)
        for start, column, codes in zip(
            inputs.starts, inputs.columns.values(), self.real, strict=False
        ):
            for offset, values in enumerate(column.inputs(codes, view)):
                matrix[start + offset] = values
        return matrix

    def squares(self, scale: str) -> Array:
        """Return the squares of the centred, real inputs."""
        Z: Array = self.matrix(scale)
        return np.asarray(self.kept(f"squares {scale}", lambda: (Z - Z.mean(axis=1)[:, None]) ** 2))

    def codes(self, name: Name) -> Array:
        """Return a column's codes."""
        j = self.inputs.position[name]
        return self._drawn[j][0] if j in self._drawn else self.own(name)[None]

    def levels(self, name: Name) -> Array:
        """Return a column's `Column.levels`."""
        j, column = self.inputs.position[name], self.inputs.columns[name]
        if j not in self._drawn:
            return self.kept(f"levels {j}", lambda: column.levels(self.codes(name)))
        codes, views = self._drawn[j]
        if "levels" not in views:
            views["levels"] = [column.levels(codes)]
        return views["levels"][0]

    def own(self, name: Name) -> Array:
        """Return a column's real codes, by row."""
        return np.asarray(self.real[self.inputs.position[name]])

    def input(self, view: str, i: int) -> Array:
        """Return one input."""
        if (j := self.inputs.owners[i]) not in self._drawn:
            return np.asarray(self.matrix(view)[i, None])
        codes, views = self._drawn[j]
        if view not in views:
            views[view] = self.inputs.columns[self.inputs.names[j]].inputs(codes, view)
        return views[view][int(i - self.inputs.starts[j])]

    def _are_drawn(self, chosen: Array) -> Array:
        drawn = np.zeros(len(self.inputs.names), dtype=bool)
        drawn[list(self._drawn)] = True
        return np.asarray(drawn[self.inputs.owners[chosen]])

    def take(self, view: str, chosen: Array) -> Array:
        """Return some inputs."""
        if not self._are_drawn(chosen).any():
            return np.asarray(self.matrix(view)[chosen, None])
        return np.array(np.broadcast_arrays(*(self.input(view, i) for i in chosen)))

    def dot(self, scale: str, chosen: Array, slopes: Array) -> Array:
        """Return linear combinations of some inputs; `slopes` is by output and input."""
        drawn = self._are_drawn(chosen)
        total: Array = (slopes[:, ~drawn] @ self.matrix(scale)[chosen[~drawn]])[:, None]
        if drawn.any():
            total = total + np.tensordot(slopes[:, drawn], self.take(scale, chosen[drawn]), 1)
        return total

    @cached_property
    def partners(self) -> Array:
        """By repeating column and row, the first row with the same value; if missing, itself."""
        partners = np.empty_like(self.matrix("levels"))
        everyone = np.arange(len(self))
        for own, levels, name in zip(
            partners, self.matrix("levels"), self.inputs.repeating, strict=True
        ):
            first = np.empty(len(self.inputs.columns[name].distinct) + 1, dtype=np.int32)
            first[levels[::-1]] = everyone[::-1]
            own[:] = np.where(levels < len(first) - 1, first[levels], everyone)
        return partners
