"""Several methods in one picture."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from xplainfi.base.errors import InputError
from xplainfi.methods.method import FeatureImportanceMethod
from xplainfi.plotting.importance import plot_bars
from xplainfi.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_comparison(
    methods: Sequence[FeatureImportanceMethod | Result] | Mapping[str, Any],
    ax: "Axes | None" = None,
    *,
    top: int | None = 15,
    **arguments: Any,
) -> "Axes":
    """Draw the importances of several methods side by side, and return the axes.

    Parameters
    ----------
    methods : list of methods, or dict of label to method or table
        Computed methods, their results, or tables from `importance`. The first sets the order.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on a new figure.
    top : int or None
        How many features to show; None shows all.
    **arguments
        Passed to each method's `importance`. Methods with different measures or relations need
        ``standardize=True``.

    Examples
    --------
    >>> from xplainfi import LOCO, PFI, plot_comparison, sim_dgp_correlated
    >>> task = sim_dgp_correlated(300)
    >>> ax = plot_comparison([PFI(task, "regr.lm").compute(), LOCO(task, "regr.lm").compute()])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['PFI', 'LOCO']
    """
    if not isinstance(methods, Mapping):
        names = [m.method if isinstance(m, Result) else type(m).__name__ for m in methods]
        names = [f"{n} {i + 1}" if names.count(n) > 1 else n for i, n in enumerate(names)]
        methods = dict(zip(names, methods, strict=True))
    if not methods:
        raise InputError("`methods` is empty; pass a list of computed methods.")
    given = {name: m for name, m in methods.items() if not isinstance(m, pd.DataFrame)}
    tables = dict(methods) | {name: m.importance(**arguments) for name, m in given.items()}
    scales = {m.scale(arguments.get("relation"), arguments.get("measure")) for m in given.values()}
    if arguments.get("standardize") or not scales:
        return plot_bars(tables, "Importance, standardized" if scales else "Importance", ax, top)
    if len(scales) > 1:
        raise InputError("The methods differ in measure or relation; pass standardize=True.")
    scale = scales.pop()
    return plot_bars(tables, f"Importance: {scale}", ax, top, float(scale.startswith("ratio")))
