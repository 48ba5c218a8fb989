"""Giving columns the dtypes that a model or a task has for them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from xplainfi.base.columns import column_values
from xplainfi.base.errors import InputError
from xplainfi.base.types import Column, Name


def differ(dtype: Any, wanted: Any) -> bool:
    """Say whether two dtypes differ, if only in the order of their categories."""
    if isinstance(dtype, pd.CategoricalDtype) and isinstance(wanted, pd.CategoricalDtype):
        return not dtype.categories.equals(wanted.categories)
    return bool(dtype != wanted)


def cast_columns(frame: pd.DataFrame, dtypes: Mapping[Name, Any]) -> pd.DataFrame:
    """Give some columns other dtypes. Categories are matched by label; others become missing."""
    frame = frame.copy(deep=False) if dtypes else frame
    for name, dtype in dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            levels = frame[name].astype("category").cat
            frame[name] = levels.set_categories(dtype.categories, ordered=dtype.ordered)
        else:
            frame[name] = frame[name].astype(dtype)
    return frame


def conform(name: Name, values: Column, dtype: Any, rounds: bool = False) -> Column:
    """Return drawn values in their column's dtype; `rounds` allows fractions for an integer one."""
    if not differ(values.dtype, dtype):
        return values
    drawn = pd.Series(values)
    fractions = dtype.kind in "iu" and drawn.dtype.kind == "f" and (drawn % 1 > 0).any()
    problem = InputError(
        f"The sampler drew values of {name!r} that do not fit the task's dtype, {dtype}. Give the "
        "column the same dtype and levels in the sampler's task and in the method's."
    )
    try:
        typed = cast_columns((drawn.round() if fractions else drawn).to_frame(0), {0: dtype})[0]
    except (TypeError, ValueError):
        raise problem from None
    if (fractions and not rounds) or typed.isna().sum() > drawn.isna().sum():
        raise problem
    return column_values(typed)
