"""Tables and plots of results that are each for one segment of the test rows."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd
from attrs import frozen

from xplainfi.base.errors import InputError, listing, warn
from xplainfi.base.types import Name
from xplainfi.plotting.importance import plot_bars
from xplainfi.results.computed import ComputedResult
from xplainfi.results.table import stacked

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 40


def _is_undefined(table: pd.DataFrame) -> bool:
    return bool(table["importance"].isna().all())


@frozen(eq=False)
class Segments:
    """A result, divided by the values of a column.

    Attributes
    ----------
    name : column label
        The column.
    whole : ComputedResult
        The result for all test rows.
    results : mapping
        For each value that is tested, the result for its rows.
    """

    name: Name
    whole: ComputedResult
    results: Mapping[Any, ComputedResult]

    def importance(self, **arguments: Any) -> pd.DataFrame:
        """Stack the segments' tables. One with a single row or row group gets no interval."""
        name, results = self.name, self.results
        lone = [key for key, result in results.items() if result.n_tested_units < 2]
        if arguments.get("ci_method", "none") == "none" or len(lone) == len(results):
            lone = []
        elif lone:
            warn(
                f"The segments {listing(lone)} have one test row or row group, and so no interval."
            )
        plain: dict[str, Any] = {
            key: arguments.get(key) for key in ("relation", "standardize", "measure")
        }
        tables = {
            key: each.within(self.whole).importance(**plain if key in lone else arguments)
            for key, each in results.items()
        }
        if any(name in table for table in tables.values()):
            raise InputError(
                f"The table has a column {name!r} already. Pass by=frame[{name!r}].rename(...)."
            )
        table = stacked(tables, name)
        if _is_undefined(table) and not _is_undefined(self.whole.importance(**plain)):
            raise InputError(
                "The measure is undefined in every segment, as an AUC is within one class. Use a "
                "mean of row-wise losses, such as 'classif.logloss'."
            )
        return table[[name, *max(tables.values(), key=lambda each: each.shape[1])]]

    def plot(self, ax: "Axes | None", top: int | None, **arguments: Any) -> "Axes":
        """Draw a bar for each feature and segment."""
        largest = max(self.results.values(), key=lambda each: each.n_tested_units)
        arguments = largest.plot_defaults(arguments)
        table = self.importance(**arguments)
        if table.columns[1] != "feature":
            raise InputError(
                "A plot by segment needs one target or time; choose it with `measure`."
            )
        groups = table.groupby(self.name, sort=False, dropna=False, observed=True)
        tables = {"(missing)" if pd.isna(key) else key: own for key, own in groups}
        label, origin = largest.axis_of(table, arguments)
        top = top and min(top, max(3, _MOST_BARS // len(tables)))
        return plot_bars(tables, label, ax, top, origin, title=self.name, by_largest=True)
