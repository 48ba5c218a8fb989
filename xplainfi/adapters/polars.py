"""polars: its frames go to pandas and back with their types, time zones and nulls."""

from typing import Any

import numpy as np
import pandas as pd

from xplainfi.base.classes import is_instance
from xplainfi.base.frames import COLUMNAR, ColumnarContainer, Field, with_nulls


class PolarsContainer(ColumnarContainer):
    """A polars frame. It is converted column by column, because `to_pandas` needs pyarrow."""

    @staticmethod
    def columns_of(data: Any) -> list[tuple[str, Any]] | None:
        """Return the names and the columns of a polars frame."""
        return list(data.to_dict().items()) if is_instance(data, "polars.DataFrame") else None

    @staticmethod
    def read_column(column: Any) -> tuple[pd.Series, Field] | None:
        """Return a polars series in pandas."""
        if not is_instance(column, "polars.Series"):
            return None
        keeps_nan = column.dtype.is_float() and bool(column.is_nan().any())
        series = pd.Series(_values(column, keeps_nan), name=column.name or None, copy=True)
        return series, Field(column.dtype, series.dtype, keeps_nan)

    def _write_column(self, series: pd.Series, field: Field) -> Any:
        import polars as pl

        dtype, native = series.dtype, field.native
        if isinstance(dtype, pd.CategoricalDtype):
            levels = pl.Series(dtype.categories.tolist())
            if native is None and levels.dtype == pl.String:
                native = pl.Enum(levels)
            codes = pl.Series(series.cat.codes.to_numpy()).replace(-1, None)
            return (levels if native is None else levels.cast(native)).gather(codes)
        if dtype.kind in "Mm":
            zone = getattr(dtype, "tz", None)
            times = series if zone is None else series.dt.tz_convert(None)
            unit = "ms" if times.dt.unit == "s" else times.dt.unit  # polars has no seconds.
            column = pl.Series(times.dt.as_unit(unit).to_numpy())
            if zone is not None:
                column = column.dt.replace_time_zone("UTC").dt.convert_time_zone(str(zone))
        elif dtype.kind not in "fiub":
            return pl.Series(series.to_numpy(dtype=object, na_value=None).tolist(), dtype=native)
        elif isinstance(dtype, np.dtype):
            column = pl.Series(series.to_numpy(), nan_to_null=not field.keeps_nan)
        else:
            column = pl.Series(series.to_numpy(dtype.numpy_dtype, na_value=0))
            column = column.scatter(np.flatnonzero(series.isna()), None)
        return column if native is None else column.cast(native)

    def _table(self, columns: dict[str, Any]) -> Any:
        import polars as pl

        return pl.DataFrame(columns)


def _values(column: Any, keeps_nan: bool) -> Any:
    import polars as pl

    dtype = column.dtype
    if dtype == pl.Enum:
        codes = column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, dtype.categories.to_list())
    if dtype == pl.Categorical:
        return pd.Categorical(column.cast(pl.String).to_numpy())
    if dtype == pl.Datetime and dtype.time_zone:
        return pd.DatetimeIndex(column.to_numpy(), tz="UTC").tz_convert(dtype.time_zone)
    whole = dtype == pl.Boolean or (dtype.is_integer() and dtype != pl.Int128)
    if column.null_count() and (whole or keeps_nan):
        filled = column.fill_null(strategy="zero").to_numpy()
        return with_nulls(filled, column.is_null().to_numpy())
    if whole or dtype.is_float() or dtype in (pl.String, pl.Date, pl.Datetime, pl.Duration):
        return column.to_numpy()
    return pd.Series(column.to_list(), dtype=object)


COLUMNAR.append(PolarsContainer)
