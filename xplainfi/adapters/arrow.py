"""Arrow: its tables go to pandas and back with their types, time zones, dictionaries and nulls."""

from typing import Any

import numpy as np
import pandas as pd

from xplainfi.base.classes import is_instance
from xplainfi.base.frames import COLUMNAR, ColumnarContainer, Field, with_nulls


class ArrowContainer(ColumnarContainer):
    """A `pyarrow.Table`."""

    @staticmethod
    def columns_of(data: Any) -> list[tuple[str, Any]] | None:
        """Return the names and the columns of an Arrow table."""
        if not is_instance(data, "pyarrow.Table"):
            return None
        return list(zip(data.column_names, data.columns, strict=True))

    @staticmethod
    def read_column(column: Any) -> tuple[pd.Series, Field] | None:
        """Return an Arrow array in pandas."""
        if not is_instance(column, "pyarrow.Array", "pyarrow.ChunkedArray"):
            return None
        from pyarrow import scalar, types

        kind = column.type
        keeps_nan = types.is_floating(kind) and bool(np.isnan(column.drop_null()).any())
        if column.null_count and (keeps_nan or types.is_integer(kind) or types.is_boolean(kind)):
            filled = column.fill_null(scalar(0).cast(kind))
            series = pd.Series(with_nulls(np.asarray(filled), np.asarray(column.is_null())))
        elif types.is_nested(kind):
            series = pd.Series(column.to_pylist(), dtype=object)
        else:
            series = column.to_pandas(date_as_object=False)
        return series, Field(kind, series.dtype, keeps_nan)

    def _write_column(self, series: pd.Series, field: Field) -> Any:
        import pyarrow as pa

        if series.dtype == object:
            return pa.array(series.to_numpy(na_value=None).tolist(), field.native)
        column = pa.array(series, from_pandas=not field.keeps_nan)
        # Not safe, so that a drawn time of day becomes its date.
        return column if field.native is None else column.cast(field.native, safe=False)

    def _table(self, columns: dict[str, Any]) -> Any:
        import pyarrow as pa

        return pa.table(columns)


COLUMNAR.append(ArrowContainer)
