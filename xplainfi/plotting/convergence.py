"""The path of Monte Carlo estimates as their budget is spent."""

from typing import TYPE_CHECKING

import pandas as pd

from xplainfi.plotting.importance import COLOURS, add_legend, new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_paths(history: pd.DataFrame, counts: str, label: str, ax: "Axes | None" = None) -> "Axes":
    """Draw each feature's `importance` against `budget`, with a band of 1.96 times `se`.

    The largest get a colour and a legend entry; any others are grey.
    """
    from matplotlib.ticker import MaxNLocator

    ax, lines, names = new_axes(ax, 4.2), [], []
    paths = sorted(
        history.groupby("feature", sort=False), key=lambda item: -item[1]["importance"].iloc[-1]
    )
    n_coloured = len(paths) if len(paths) <= len(COLOURS) else len(COLOURS) - 1
    for rank, (name, path) in enumerate(paths):
        x, y, margin = path["budget"], path["importance"], 1.96 * path["se"]
        coloured = rank < n_coloured
        colour = COLOURS[rank] if coloured else "#BBBBBB"
        marker = "o" if len(path) <= 12 else ""
        (line,) = ax.plot(
            x,
            y,
            color=colour,
            marker=marker,
            ms=3,
            lw=1.5 if coloured else 0.8,
            zorder=2 + coloured,
        )
        if coloured:
            ax.fill_between(x, y - margin, y + margin, color=colour, alpha=0.18, linewidth=0)
        if rank <= n_coloured:
            lines.append(line)
            names.append(name if coloured else f"{len(paths) - n_coloured} others")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel(counts.capitalize())
    ax.set_ylabel(f"{label}\n± 1.96 Monte Carlo errors", parse_math=False)
    ax.grid(color="#DDDDDD", linewidth=0.6)
    add_legend(ax, lines, names, loc="upper left", bbox_to_anchor=(1, 1))
    return ax
