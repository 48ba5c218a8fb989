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
        How many features to show; None shows all. The methods take turns to choose them.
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
    if not methods:
        raise InputError("`methods` is empty; pass a list of computed methods.")
    if not isinstance(methods, Mapping):
        methods = dict(zip(_names([_result(each) for each in methods]), methods, strict=True))
    given = {name: m for name, m in methods.items() if not isinstance(m, pd.DataFrame)}
    tables = dict(methods) | {name: m.importance(**arguments) for name, m in given.items()}
    if any(table["feature"].duplicated().any() for table in tables.values()):
        raise InputError(
            "Each table needs one row per feature. Choose one segment, target or time."
        )
    asked = [
        (m, m._relation(arguments.get("relation")), arguments.get("measure"))
        for m in given.values()
    ]
    if arguments.get("standardize") or not asked:
        return plot_bars(tables, "Importance, standardized" if asked else "Importance", ax, top)
    if len({_result(each).unit(*how) for each, *how in asked}) > 1:
        raise InputError("The methods differ in measure or relation; pass standardize=True.")
    first, relation, measure = asked[0]
    label = f"Importance: {first.scale(relation, measure)}"
    return plot_bars(tables, label, ax, top, float(relation == "ratio"))


def _result(method: FeatureImportanceMethod | Result) -> Result:
    return method if isinstance(method, Result) else method.result


def _names(results: list[Result]) -> list[str]:
    """Name each by its method and, where they differ, by its model; number any that stay equal."""
    models = [each.settings["Learner"].removesuffix(" (trained)") for each in results]
    names = [
        f"{each.method}, {model}" if len(set(models)) > 1 else each.method
        for each, model in zip(results, models, strict=True)
    ]
    return [f"{name} {i + 1}" if names.count(name) > 1 else name for i, name in enumerate(names)]
