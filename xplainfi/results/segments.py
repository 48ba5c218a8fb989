"""Tables and plots of results that are each for one segment of the test rows."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from xplainfi.base.errors import InputError, listing, warn
from xplainfi.base.types import Name
from xplainfi.plotting.importance import plot_bars
from xplainfi.results.result import Result
from xplainfi.results.table import stacked

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def table_by(name: Name, results: Mapping[Any, Result], **arguments: Any) -> pd.DataFrame:
    """Stack the segments' tables. One with a single row or row group gets no interval."""
    lone = [key for key, result in results.items() if result.n_tested_units < 2]
    if arguments.get("ci_method", "none") == "none" or len(lone) == len(results):
        lone = []
    elif lone:
        warn(f"The segments {listing(lone)} have one test row or row group, and so no interval.")
    plain = {key: arguments.get(key) for key in ("relation", "standardize", "measure")}
    tables = {
        key: each.importance(**plain if key in lone else arguments) for key, each in results.items()
    }
    if any(name in table for table in tables.values()):
        raise InputError(
            f"The table has a column {name!r} already. Pass by=frame[{name!r}].rename(...)."
        )
    if all(np.isnan(table["importance"]).all() for table in tables.values()):
        raise InputError(
            "The measure is undefined in every segment, as an AUC is within one class. Use a mean "
            "of row-wise losses, such as 'classif.logloss'."
        )
    table = stacked(tables, name)
    return table[[name, *max(tables.values(), key=lambda each: each.shape[1])]]


def plot_by(
    name: Name, results: Mapping[Any, Result], ax: "Axes | None", top: int | None, **arguments: Any
) -> "Axes":
    """Draw a bar for each feature and segment."""
    largest = max(results.values(), key=lambda each: each.n_tested_units)
    arguments = largest.plot_defaults(arguments)
    table = table_by(name, results, **arguments)
    if table.columns[1] != "feature":
        raise InputError("A plot by segment needs one target or time; choose it with `measure`.")
    tables = dict(list(table.groupby(name, sort=False, dropna=False, observed=True)))
    label, origin = largest.axis_of(table, arguments)
    return plot_bars(tables, label, ax, top, origin, title=name)
