"""The segments of a task's rows that ``importance(by=...)`` reports on."""

from typing import Any

import numpy as np
import pandas as pd

from xplainfi.base.checks import check_names
from xplainfi.base.columns import column_values, level_codes, observed_levels
from xplainfi.base.errors import InputError
from xplainfi.base.frames import read_column
from xplainfi.base.types import Array, Name
from xplainfi.core.task import Task

_MOST_SEGMENTS = 50


def segments_of(task: Task, by: Any) -> tuple[Name, dict[Any, Array]]:
    """Return the name of a column, and for each of its values the marks of its rows, by row id.

    Missing values are a segment too.
    """
    rows = task.row_ids
    if np.ndim(by) == 0:
        (name,) = check_names("by", by, task.backend.position, "column")
        values = task.backend[name].take(rows)
    else:
        series = read_column(by)
        if len(series) != task.nrow:
            raise InputError(f"`by` must be one column's name, or {task.nrow} values, one per row.")
        if isinstance(by, pd.Series) and task.backend.index.is_unique:
            series = _in_order_of(by, task.backend.index[rows])
        name, values = "segment" if series.name is None else series.name, column_values(series)
    levels = observed_levels(values)
    if len(levels) > _MOST_SEGMENTS:
        raise InputError(
            f"`by` has {len(levels):,} distinct values; the limit is {_MOST_SEGMENTS}. Pass bins, "
            f"such as by=pandas.qcut(frame[{name!r}], 4)."
        )
    codes = np.full(len(task.backend), -1)
    codes[rows] = np.nan_to_num(level_codes(values, levels), nan=len(levels))
    labels = [*levels.tolist(), np.nan]
    return name, {labels[code]: codes == code for code in np.unique(codes[rows])}


def _in_order_of(values: pd.Series, labels: pd.Index) -> pd.Series:
    """Match a series by its index if that has the rows' labels, and else by position."""
    has_labels = values.index.is_unique and labels.isin(values.index).all()
    return values.loc[labels] if has_labels else values
