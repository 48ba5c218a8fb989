"""The edge where users' tables become pandas frames, and frames become the users' tables again."""

from collections.abc import Mapping
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from attrs import frozen
from scipy.sparse import issparse

from xplainfi.base.casting import differ
from xplainfi.base.errors import InputError, listing
from xplainfi.base.sequences import Sequences, as_sequences
from xplainfi.base.types import Array, Name


class Container:
    """The kind of table that a model takes. This one is a pandas frame."""

    def write(self, frame: pd.DataFrame) -> Any:
        """Return a frame as this kind of table."""
        return frame

    def with_columns(self, other: "Container") -> Self:
        """Return the container of a table that has got another's columns too."""
        return self


class ArrayContainer(Container):
    """A two-dimensional numpy array."""

    def write(self, frame: pd.DataFrame) -> Any:
        """Return a frame as an array, with NaN for pandas' own missing value."""
        if all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
            return frame.to_numpy()
        numeric = all(dtype.kind in "fiub" for dtype in frame.dtypes)
        return frame.to_numpy(dtype=float if numeric else object, na_value=np.nan)


class SequenceContainer(ArrayContainer):
    """An array of rows, steps and channels; `columns` has the names by step and channel."""

    def __init__(self, channels: list[Name], columns: Array) -> None:
        self.channels, self.columns = channels, columns

    def write(self, frame: pd.DataFrame) -> Any:
        """Return a frame of whole channels as an array of three dimensions."""
        kept = self.columns[:, [name in frame.columns for name in self.columns[0]]]
        if frame.columns.tolist() != kept.ravel().tolist():
            raise InputError(
                "A model of sequences needs every step of its channels, and no other feature. "
                "Select whole channels, and give other columns another role."
            )
        return super().write(frame).reshape(len(frame), *kept.shape)


@frozen(eq=False)
class Field:
    """What it takes to give a column back to the library that it came from.

    Attributes
    ----------
    native : object or None
        Its type in that library; None to let the library infer one.
    dtype : object
        Its dtype in pandas.
    keeps_nan : bool
        Whether it holds NaN. In any other column, NaN stands for the library's null.
    """

    native: Any = None
    dtype: Any = None
    keeps_nan: bool = False


class ColumnarContainer(Container):
    """A table whose columns have types of their own, and a null that is not NaN.

    A subclass says how one library's columns are read and written, and is added to `COLUMNAR`.
    """

    def __init__(self, fields: Mapping[Name, Field]) -> None:
        self.fields = fields

    @staticmethod
    def columns_of(data: Any) -> list[tuple[str, Any]] | None:
        """Return the names and the columns of one of the library's tables; None for any other."""
        raise NotImplementedError

    @staticmethod
    def read_column(column: Any) -> tuple[pd.Series, Field] | None:
        """Return one of the library's columns in pandas; None for any other object."""
        raise NotImplementedError

    def _write_column(self, series: pd.Series, field: Field) -> Any:
        raise NotImplementedError

    def _table(self, columns: dict[str, Any]) -> Any:
        raise NotImplementedError

    def write(self, frame: pd.DataFrame) -> Any:
        """Return a frame as the library's table, with the types that its columns came in."""
        columns = {}
        for name, series in frame.items():
            field = self.fields.get(name, Field())
            retyped = field.native is not None and differ(series.dtype, field.dtype)
            columns[str(name)] = self._write_column(series, Field() if retyped else field)
        return self._table(columns)

    def with_columns(self, other: Container) -> Self:
        """Return the container of a table that has got another's columns too."""
        return (
            type(self)({**self.fields, **other.fields}) if isinstance(other, type(self)) else self
        )


#: The libraries of tables, besides pandas and numpy. Their adapters add them.
COLUMNAR: list[type[ColumnarContainer]] = []


def with_nulls(values: Array, null: Array) -> Any:
    """Return numbers or booleans as the pandas array that keeps nulls apart from any value."""
    kinds = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray}
    return kinds.get(values.dtype.kind, pd.arrays.IntegerArray)(values.copy(), null.copy())


def read_frame(data: Any, argument: str) -> tuple[pd.DataFrame, Container]:
    """Return a table as a frame that counts its rows from 0, and the kind of table it was.

    Later changes to `data` do not reach the frame. An array's columns are named x0, x1, ...
    """
    if issparse(data) or (
        isinstance(data, pd.DataFrame)
        and any(isinstance(t, pd.SparseDtype) for t in data.dtypes.tolist())
    ):
        raise InputError(
            f"`{argument}` is sparse, which is not supported. If it fits in memory, make it dense "
            "with .toarray() or .sparse.to_dense(); otherwise pass the raw columns and let a "
            "pipeline do the encoding."
        )
    frame, container = _to_pandas(data, argument)
    if isinstance(frame.columns, pd.MultiIndex):
        raise InputError(
            f"`{argument}` has several levels of column labels. Flatten them, for example with "
            "frame.columns = frame.columns.map('_'.join)."
        )
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(
            f"`{argument}` has duplicate column names: {listing(repeated)}. Rename or drop them."
        )
    return frame.reset_index(drop=True), container


def _to_pandas(data: Any, argument: str) -> tuple[pd.DataFrame, Container]:
    if isinstance(data, pd.DataFrame):
        return data, Container()
    if isinstance(data, dict):
        return pd.DataFrame(data), Container()
    if isinstance(data, np.ndarray | list) and np.ndim(data) == 3:
        data = as_sequences(data)
    if isinstance(data, Sequences):
        return data.to_frame(), SequenceContainer(data.channels, data.columns)
    if isinstance(data, np.ndarray | list) and np.ndim(data) == 2:
        return pd.DataFrame(data).infer_objects().add_prefix("x"), ArrayContainer()
    for kind in COLUMNAR:
        if (columns := kind.columns_of(data)) is not None:
            names = [name for name, _ in columns]
            read = [pair for _, column in columns if (pair := kind.read_column(column))]
            frame = pd.DataFrame({j: series for j, (series, _) in enumerate(read)})
            fields = {name: field for name, (_, field) in zip(names, read, strict=True)}
            return frame.set_axis(names, axis=1), kind(fields)  # type: ignore[arg-type]
    if nw.dependencies.is_into_dataframe(data):
        return nw.from_native(data, eager_only=True).to_pandas(), Container()
    raise InputError(
        f"`{argument}` must be a pandas, polars or Arrow table or an array of 2 or 3 "
        f"dimensions, got {type(data).__name__}. Collect a lazy frame first, and reshape one "
        "feature to (n, 1)."
    )


def read_column(data: Any) -> pd.Series:
    """Return a series or an array as a series that counts its rows from 0."""
    if isinstance(data, pd.Series):
        return data.reset_index(drop=True)
    for kind in COLUMNAR:
        if read := kind.read_column(data):
            return read[0]
    return pd.Series(data)
