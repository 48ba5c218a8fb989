"""The data behind a task, shared by its clones and never changed."""

from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from xplainfi.base.columns import column_type
from xplainfi.base.table import Table
from xplainfi.base.types import Name

_FINGERPRINT_ROWS = 64
_FINGERPRINT_COLUMNS = 8


def hash_frame(frame: pd.DataFrame, *more: object) -> str:
    """Return a short digest of a frame's values and of the text of anything else."""
    digest = blake2b(repr(more).encode(), digest_size=8)
    for _, series in frame.items():
        hashable = series.map(repr) if series.dtype == object else series
        digest.update(pd.util.hash_pandas_object(hashable, index=False).to_numpy().tobytes())
    return digest.hexdigest()


class Backend(Table):
    """All rows and columns of a task, whatever their roles; a row's id is its position.

    Parameters
    ----------
    frame : DataFrame
        Counts its rows from 0.
    origin : Backend, optional
        The backend that this one extends with rows or columns, so that row ids mean the same.
    """

    def __init__(self, frame: pd.DataFrame, origin: "Backend | None" = None) -> None:
        super().__init__(frame)
        self._types: dict[Name, str] = {}
        if origin is not None:
            self.fingerprint = origin.fingerprint

    def __reduce__(self) -> tuple[Any, ...]:
        return Backend, (self.frame,), {"fingerprint": self.fingerprint}

    def extends(self, other: "Backend") -> bool:
        """Say whether another backend's row ids mean the same rows here."""
        return self.fingerprint == other.fingerprint and len(self) >= len(other)

    def type_of(self, name: Name) -> str:
        """Return a column's type."""
        if name not in self._types:
            self._types[name] = "numeric" if self.all_float else column_type(self[name])
        return self._types[name]

    @cached_property
    def missing_counts(self) -> dict[Name, int]:
        """The number of missing values in each column that has any."""
        counts = self.frame.isna().to_numpy().sum(axis=0)
        return {self.frame.columns[j]: int(counts[j]) for j in np.flatnonzero(counts)}

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the data from a sample of its cells, to tell whose row ids are meant."""
        rows = np.linspace(0, len(self) - 1, _FINGERPRINT_ROWS).astype(int)
        names = sorted(self.frame.columns, key=str)[:_FINGERPRINT_COLUMNS]
        cells = [np.asarray(self[name].take(rows)) for name in names]
        content = [part.tolist() if part.dtype == object else part.tobytes() for part in cells]
        return hash_frame(pd.DataFrame(), len(self), content)
