"""What follows from SAGE's `convergence_history`."""

from typing import TYPE_CHECKING

import pandas as pd

from xplainfi.base.checks import check_names
from xplainfi.base.errors import InputError
from xplainfi.base.types import Names
from xplainfi.inference.shapley.estimator import Checkpoint
from xplainfi.plotting.convergence import plot_paths
from xplainfi.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def last_checkpoint(history: pd.DataFrame | None) -> pd.DataFrame | None:
    """Return its last estimates, with the `ratio` that early stopping looks at."""
    if history is None:
        return None
    last = history.loc[
        history["budget"] == history["budget"].max(), ["feature", "importance", "se"]
    ]
    ratio = Checkpoint(0, last[["importance"]].to_numpy(), last[["se"]].to_numpy()).ratio
    return last.assign(ratio=ratio).reset_index(drop=True)


def plot_history(
    result: Result,
    history: pd.DataFrame | None,
    unit: str,
    features: Names | None,
    ax: "Axes | None",
) -> "Axes":
    """Draw some features' estimates against the budget, which counts in some unit."""
    if history is None:
        raise InputError("Only SAGE's sampling estimators have a convergence to plot; use plot().")
    if features is not None:
        chosen = check_names("features", features, result.features, "feature")
        history = history[history["feature"].isin(chosen)]
    return plot_paths(
        history, unit, f"{result.method}: {result.scale(measure=result.measures[0])}", ax
    )
