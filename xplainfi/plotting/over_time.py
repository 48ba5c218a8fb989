"""Importances against the time, or the quantile, that they are for."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from xplainfi.base.checks import check_count
from xplainfi.plotting.importance import COLOURS, INK, add_legend, new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_lines(
    table: pd.DataFrame, along: str, label: str, ax: "Axes | None", top: int | None, origin: float
) -> "Axes":
    """Draw a line for each of the features that reach the largest importances, with any band."""
    by_feature = table.groupby("feature", sort=False)
    ranked = by_feature["importance"].max().sort_values(ascending=False, kind="stable").index
    shown = ranked if top is None else ranked[: check_count("top", top)]
    ax, lines = new_axes(ax, 4.2), []
    for k, feature in enumerate(shown):
        own, colour = by_feature.get_group(feature), COLOURS[k % len(COLOURS)]
        style = ("-", "--", ":")[k // len(COLOURS) % 3]
        lines += ax.plot(own[along], own["importance"], style, marker="o", ms=3.5, color=colour)
        if "conf_lower" in own:
            bounds = own[["conf_lower", "conf_upper"]]
            lower, upper = bounds.where(np.isfinite(bounds), own["importance"], axis=0).to_numpy().T
            ax.fill_between(own[along], lower, upper, color=colour, alpha=0.13, linewidth=0)
    ax.axhline(origin, color=INK, linewidth=0.8)
    ax.grid(axis="y", color="#DDDDDD", linewidth=0.6)
    cut = (
        f"\nThe {len(shown)} largest of {len(ranked)} features" if len(shown) < len(ranked) else ""
    )
    ax.set_xlabel(along.capitalize() + cut)
    ax.set_ylabel(label, parse_math=False)
    add_legend(ax, lines, list(shown), loc="upper left", bbox_to_anchor=(1, 1))
    return ax
