"""The data behind a task, shared by its clones and never changed."""

from collections.abc import Iterable
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from xplainfi.base.columns import column_type, column_values
from xplainfi.base.errors import InputError
from xplainfi.base.table import Table
from xplainfi.base.text import numbers_as_text
from xplainfi.base.types import Array, Column, Name

_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def _cell_hashes(values: Column) -> Array:
    series = pd.Series(values, dtype=values.dtype, copy=False)
    hashable = series.map(repr) if series.dtype == object else series
    return np.asarray(pd.util.hash_pandas_object(hashable, index=False))


def hash_frame(frame: pd.DataFrame, *more: object) -> str:
    """Return a short digest of a frame's values and of the text of anything else."""
    digest = blake2b(repr(more).encode(), digest_size=8)
    for _, series in frame.items():
        digest.update(_cell_hashes(column_values(series)).tobytes())
    return digest.hexdigest()


def share_rows(known: Array, other: Array) -> bool:
    """Say whether two sets of rows, given by their `row_hashes`, overlap by more than chance.

    A new row equals a known one about as often as a known row equals another (Good 1953).
    """
    by_chance = pd.Series(known).duplicated(keep=False).mean()
    found = pd.Series(other).isin(known).mean()
    return bool(found > 2 * by_chance + 0.1) or np.array_equal(known, other)


class Backend(Table):
    """All rows and columns of a task, whatever their roles; a row's id is its position.

    Parameters
    ----------
    frame : DataFrame
        Counts its rows from 0.
    index : Index, optional
        The index of the user's frame.
    origin : Backend, optional
        The backend that this one extends with rows or columns, so that row ids mean the same.
    """

    def __init__(
        self, frame: pd.DataFrame, index: pd.Index | None = None, origin: "Backend | None" = None
    ) -> None:
        super().__init__(frame)
        self.index = frame.index if index is None else index
        self._types: dict[Name, str] = {}
        self._sound: set[Name] = set()
        if origin is not None:
            self.fingerprint = origin.fingerprint

    def __reduce__(self) -> tuple[Any, ...]:
        return Backend, (self.frame, self.index), {"fingerprint": self.fingerprint}

    def has_rows_of(self, other: "Backend") -> bool:
        """Say whether row ids mean the same rows here and in another backend."""
        return self is other or self.fingerprint == other.fingerprint

    @property
    def has_labels(self) -> bool:
        """Whether the index says more than where rows stood: it has a name, or is no integer."""
        return self.index.dtype.kind not in "iu" or self.index.name is not None

    def type_of(self, name: Name) -> str:
        """Return a column's type."""
        if name not in self._types:
            self._types[name] = "numeric" if self.all_float else column_type(self[name])
        return self._types[name]

    def refuse_numbers_as_text(self, names: Iterable[Name]) -> None:
        """Raise an error that shows the cell which has made text of a column of numbers."""
        for name in () if self.all_float else names:
            if name not in self._sound and self.type_of(name) in ("character", "other"):
                if problem := numbers_as_text(name, self[name]):
                    raise InputError(problem)
                self._sound.add(name)

    @cached_property
    def missing_counts(self) -> dict[Name, int]:
        """The number of missing values in each column that has any."""
        counts = self.frame.isna().to_numpy().sum(axis=0)
        return {self.frame.columns[j]: int(counts[j]) for j in np.flatnonzero(counts)}

    def row_hashes(self, names: Iterable[Name], rows: Array) -> Array:
        """Return numbers that are equal for rows with the same values in some columns."""
        hashes = np.zeros(len(rows), dtype=np.uint64)
        for name in names:
            hashes = hashes * _ODD_MULTIPLIER + _cell_hashes(self[name].take(rows))
        return hashes

    @cached_property
    def fingerprint(self) -> str:
        """A digest of every cell, which tells whose row ids are meant."""
        digest = blake2b(digest_size=16)
        for name in sorted(self.position, key=str):
            values = self[name]
            plain = isinstance(values, np.ndarray) and values.dtype != object
            digest.update((values if plain else _cell_hashes(values)).tobytes())
        return digest.hexdigest()
