"""The edge where users' tables become pandas frames, and frames become what a model expects."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.sparse import issparse

from xplainfi.base.errors import InputError, listing
from xplainfi.base.types import Container


def read_frame(data: Any, argument: str) -> tuple[pd.DataFrame, Container]:
    """Return a table as a frame that counts its rows from 0, and the kind of table it was.

    Later changes to `data` do not reach the frame. An array's columns are named x0, x1, ...
    """
    container: Container = "pandas"
    if issparse(data) or (
        isinstance(data, pd.DataFrame)
        and any(isinstance(t, pd.SparseDtype) for t in data.dtypes.tolist())
    ):
        raise InputError(
            f"`{argument}` is sparse, which is not supported. If it fits in memory, make it dense "
            "with .toarray() or .sparse.to_dense(); otherwise pass the raw columns and let a "
            "pipeline do the encoding."
        )
    if isinstance(data, pd.DataFrame):
        frame = data
    elif isinstance(data, dict):
        frame = pd.DataFrame(data)
    elif nw.dependencies.is_into_dataframe(data):
        table = nw.from_native(data, eager_only=True)
        frame = pd.DataFrame({series.name: _to_pandas(series) for series in table.iter_columns()})
        container = "polars" if nw.dependencies.is_polars_dataframe(data) else "pandas"
    elif isinstance(data, np.ndarray | list) and np.ndim(data) == 2:
        frame, container = pd.DataFrame(data).infer_objects().add_prefix("x"), "numpy"
    else:
        raise InputError(
            f"`{argument}` must be a pandas or polars frame or a two-dimensional array, got "
            f"{type(data).__name__}. Collect a lazy frame first, and reshape one feature to (n, 1)."
        )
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


def read_column(data: Any) -> pd.Series:
    """Return a series or an array as a series that counts its rows from 0."""
    if isinstance(data, pd.Series):
        return data.reset_index(drop=True)
    if nw.dependencies.is_into_series(data):
        return _to_pandas(nw.from_native(data, series_only=True))
    return pd.Series(data)


def _to_pandas(series: nw.Series[Any]) -> pd.Series:
    # Column by column, because the frame-wide conversion needs pyarrow.
    values, dtype, name = series.to_numpy(), series.dtype, series.name or None
    if isinstance(dtype, nw.Enum):
        return pd.Series(pd.Categorical(values, dtype.categories), name=name)
    if dtype == nw.Categorical:
        return pd.Series(values, dtype="category", name=name)
    if series.null_count() and (dtype.is_integer() or dtype == nw.Boolean):
        return pd.Series(values, dtype="Int64" if dtype.is_integer() else "boolean", name=name)
    return pd.Series(values, name=name)


def write_frame(frame: pd.DataFrame, container: Container) -> Any:
    """Return a frame as the kind of table that a model expects."""
    if container == "pandas":
        return frame
    if container == "numpy":
        if all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
            return frame.to_numpy()
        numeric = all(dtype.kind in "fiub" for dtype in frame.dtypes)
        return frame.to_numpy(dtype=float if numeric else object, na_value=np.nan)
    columns = {str(name): _to_polars(series) for name, series in frame.items()}
    return nw.from_dict(columns, backend="polars").to_native()


def _to_polars(series: pd.Series) -> nw.Series[Any]:
    if isinstance(series.dtype, np.dtype) and series.dtype != object:
        return nw.new_series("", series.to_numpy(), backend="polars")
    values = series.to_numpy(dtype=object, na_value=None).tolist()
    categorical = isinstance(series.dtype, pd.CategoricalDtype)
    dtype = nw.Enum(series.dtype.categories) if categorical else None
    return nw.new_series("", values, dtype, backend="polars")
