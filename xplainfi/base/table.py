"""Rows as the engine holds them, and the replacement values that are drawn for them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from xplainfi.base.columns import Codec, column_values, identity_codes, join_columns
from xplainfi.base.errors import InputError, listing
from xplainfi.base.types import Array, Column, Name


class Table:
    """A frame whose columns can be read many times without pandas' overhead.

    Parameters
    ----------
    frame : DataFrame
        Its index holds the row ids, if the rows come from a task.
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self._columns: dict[Name, Column] = {}
        self._codes: dict[tuple[Name, Codec], Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.frame,)

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, name: Name) -> Column:
        if name not in self._columns:
            if self._floats is None:
                self._columns[name] = column_values(self.frame[name])
            else:
                self._columns[name] = self._floats[:, self.position[name]]
        return self._columns[name]

    @cached_property
    def position(self) -> dict[Name, int]:
        """Where each column stands."""
        return {name: j for j, name in enumerate(self.frame.columns.tolist())}

    @cached_property
    def dtypes(self) -> dict[Name, Any]:
        """Each column's dtype."""
        return dict(zip(self.position, self.frame.dtypes.tolist(), strict=True))

    @cached_property
    def all_float(self) -> bool:
        """Whether every column is float64, so that the frame is one matrix."""
        return all(dtype == np.float64 for dtype in self.dtypes.values())

    @cached_property
    def _floats(self) -> Array | None:
        """The frame as a matrix, if it is one and is small enough to copy."""
        return self.frame.to_numpy() if self.all_float and self.frame.size < 2**20 else None

    @property
    def row_ids(self) -> Array:
        """The frame's index."""
        return np.asarray(self.frame.index)

    def take(self, positions: Array) -> "Table":
        """Return the rows at some positions."""
        return Table(self.frame.take(positions))

    def codes(self, name: Name, codec: Codec) -> Array:
        """Return one column as floats."""
        if (name, codec) not in self._codes:
            self._codes[name, codec] = codec.encode(self[name])
        return self._codes[name, codec]

    def matrix(self, names: Sequence[Name], codecs: Mapping[Name, Codec]) -> Array:
        """Return some columns as a column-major matrix of floats."""
        matrix = np.empty((len(self), len(names)), order="F")
        for position, name in enumerate(names):
            matrix[:, position] = self.codes(name, codecs[name])
        return matrix


def refuse_infinite(X: Array, names: Iterable[Name]) -> None:
    """Raise an error that names the columns of a matrix that hold infinite values."""
    if infinite := [
        name for name, column in zip(names, X.T, strict=True) if np.isinf(column).any()
    ]:
        raise InputError(f"{listing(infinite)} has infinite values. Replace them, or use NaN.")


def as_frame(columns: Mapping[Name, Column], n_rows: int) -> pd.DataFrame:
    """Build a frame that keeps each column's dtype, `object` included."""
    kept = {
        name: pd.Series(values, dtype=object, copy=False) if values.dtype == object else values
        for name, values in columns.items()
    }
    return pd.DataFrame(kept, index=pd.RangeIndex(n_rows), copy=False)


@frozen(eq=False)
class Draws:
    """Replacement values for some columns of a table, in several repeats.

    In repeat ``r``, row ``i`` gets ``pool[name][index[r, i]]`` in each column. Drawing by
    reference keeps any dtype exact, and an evaluator has to encode only the pool.

    Attributes
    ----------
    pool : dict of column name to array
        The candidate values, equally many for each column.
    index : ndarray of shape (n_repeats, n_rows)
        Positions in the pool.
    donors : sequence of ndarray of shape (n_repeats, n_rows)
        The ids of the training rows that each draw rests on, if it rests on single rows. Tests use
        them to allow for the sampler's own variance.
    fit_variance : float
        Or else, the variance of the logarithm of an importance that a fitted covariance adds.

    Examples
    --------
    >>> import numpy as np
    >>> from xplainfi import Draws
    >>> Draws({"x": np.array([10, 20])}, np.array([[1, 1, 0]])).values()
    {'x': array([20, 20, 10])}
    """

    pool: dict[Name, Column]
    index: Array
    donors: Sequence[Array] = ()
    fit_variance: float = 0.0

    @classmethod
    def fresh(cls, pool: dict[Name, Column], n_repeats: int, n_rows: int) -> "Draws":
        """Wrap values that are each used once: all rows of the first repeat, then the next."""
        return cls(pool, np.arange(n_repeats * n_rows).reshape(n_repeats, n_rows))

    @classmethod
    def unchanged(cls, table: Table, names: Iterable[Name], n_repeats: int) -> "Draws":
        """Give every row its own values."""
        index = np.tile(np.arange(len(table)), (n_repeats, 1))
        return cls({name: table[name] for name in names}, index)

    @property
    def pool_size(self) -> int:
        """The number of candidate values."""
        return len(next(iter(self.pool.values())))

    def reuses(self, table: Table) -> bool:
        """Say whether the pool is the table's own columns, as it is for a permutation."""
        return all(values is table[name] for name, values in self.pool.items())

    def values(self) -> dict[Name, Column]:
        """Return the drawn columns, one repeat after the other."""
        return {name: values.take(self.index.ravel()) for name, values in self.pool.items()}

    def changes(self, table: Table, names: Iterable[Name]) -> Array:
        """Mark, per repeat and row, where a draw differs from the table in one of some columns."""
        changed = np.zeros(self.index.shape, dtype=bool)
        for name in names:
            own, pool = table[name], self.pool[name]
            codes = identity_codes(own if pool is own else join_columns([pool, own]))
            changed |= codes.take(self.index) != codes[-len(table) :]
        return changed
