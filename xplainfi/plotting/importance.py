"""Bar charts of importances, for one method or for several side by side."""

from collections import Counter
from collections.abc import Mapping
from itertools import zip_longest
from textwrap import fill, wrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from xplainfi.base.checks import check_count
from xplainfi.base.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The Okabe-Ito colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#777777")
INK = "#222222"
_LABEL_WIDTH = 34


def short_labels(names: list[Any]) -> list[str]:
    """Shorten names to two lines, apart from those that could then not be told apart."""
    labels = [_two_lines(name) for name in names]
    counts = Counter(labels)
    return [
        label if counts[label] == 1 else fill(str(name), _LABEL_WIDTH)
        for name, label in zip(names, labels, strict=True)
    ]


def _two_lines(name: object) -> str:
    """Fit a name on two lines; of a longer one, keep the start and the end."""
    text, room = str(name), 2 * _LABEL_WIDTH
    if len(text) > room:
        text = f"{text[: room // 2 - 1]}…{text[-room // 2 :]}"
    lines = wrap(text, _LABEL_WIDTH)
    return "\n".join(lines if len(lines) <= 2 else [text[:_LABEL_WIDTH], text[_LABEL_WIDTH:]])


def new_axes(ax: "Axes | None", height: float) -> "Axes":
    """Return the given axes, or those of a new figure, without the frame's top and right."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    return ax


def _colours(count: int) -> list[Any]:
    """Return so many different colours; beyond `COLOURS`, they run from dark to light."""
    from matplotlib import colormaps

    if count <= len(COLOURS):
        return list(COLOURS[:count])
    return list(colormaps["viridis"](np.linspace(0, 1, count)))


def plot_bars(
    tables: Mapping[str, pd.DataFrame],
    label: str,
    ax: "Axes | None" = None,
    top: int | None = 30,
    origin: float = 0.0,
    points: Array | None = None,
    title: Any = None,
    by_largest: bool = False,
) -> "Axes":
    """Draw importance tables as bars, with the largest on top.

    Parameters
    ----------
    tables : dict of str to DataFrame
        Each has `feature` and `importance`, and may have `conf_lower`, `conf_upper` and the
        `estimate` that these are for. The first sets the order. Several get a legend, and take
        turns to choose the `top` features, so that each has its largest shown.
    label : str
        For the horizontal axis.
    ax : Axes, optional
        Where to draw.
    top : int or None
        How many features to show.
    origin : float
        Where bars start.
    points : ndarray of shape (n_features, n_points), optional
        Values to draw as dots, in the order of the first table.
    title : object, optional
        For the legend.
    by_largest : bool
        Let each feature's largest importance in any table set the order instead.
    """
    indexed = {name: table.set_index("feature") for name, table in tables.items()}
    ranked = [
        table["importance"].sort_values(ascending=False, kind="stable")
        for table in indexed.values()
    ]
    all_ranked = pd.concat(ranked)
    if by_largest:
        all_ranked = all_ranked.sort_values(ascending=False, kind="stable")
    features = list(dict.fromkeys(all_ranked.index))
    in_turns = dict.fromkeys(
        f for rank in zip_longest(*(r.index for r in ranked), fillvalue=features[0]) for f in rank
    )
    leaders = len({values.index[0] for values in ranked})
    chosen = set(list(in_turns)[: None if top is None else max(check_count("top", top), leaders)])
    shown = [feature for feature in features if feature in chosen]
    names = short_labels(shown)
    row = max(0.26 + 0.17 * max(name.count("\n") for name in names), 0.17 * len(tables))
    ax = new_axes(ax, max(2.2, 1.0 + row * len(shown)))
    height, centres = 0.76 / len(tables), np.arange(len(shown))
    layers = []
    for k, (whole, colour) in enumerate(zip(indexed.values(), _colours(len(tables)), strict=True)):
        table, y = whole.reindex(shown), centres + height * (k - (len(tables) - 1) / 2)
        bars = ax.barh(y, table["importance"] - origin, height, origin, color=colour, alpha=0.75)
        layers.append((bars, table, y))
    if points is not None:
        values = points[next(iter(indexed.values())).index.get_indexer(shown)]
        spread = np.linspace(-0.22, 0.22, values.shape[1] + 2)[1:-1]
        ax.scatter(
            values, centres[:, None] + spread, s=9, color=INK, alpha=0.55, linewidths=0, zorder=3
        )
    ax.use_sticky_edges = False
    _draw_intervals(ax, [(table, y) for _, table, y in layers if "conf_lower" in table])
    ax.axvline(origin, color=INK, linewidth=0.8)
    ax.set_yticks(centres, names, parse_math=False)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.locator_params(axis="x", nbins=6)
    ax.grid(axis="x", color="#DDDDDD", linewidth=0.6)
    cut = f"\nThe {len(shown)} largest of {len(features)}" if len(shown) < len(features) else ""
    ax.set_xlabel(label + cut, parse_math=False)
    if len(tables) > 1 or title is not None:
        placement = {"loc": "upper left", "bbox_to_anchor": (1, 1), "title": title and str(title)}
        add_legend(ax, [bars for bars, _, _ in layers], list(tables), **placement)
    return ax


def _draw_intervals(ax: "Axes", layers: list[tuple[pd.DataFrame, Array]]) -> None:
    """Draw each interval as a line; an unbounded end runs to the edge and gets an arrow."""
    for table, y in layers:
        for column in ("conf_lower", "conf_upper"):
            finite = table[column].where(np.isfinite(table[column]))
            ax.plot(finite, y, "|", color=INK, markersize=6)
        if "estimate" in table and not np.allclose(table["estimate"], table["importance"], atol=0):
            ax.plot(table["estimate"], y, "o", color=INK, markersize=3.5)
    left, right = ax.get_xlim()
    for table, y in layers:
        lower, upper = table["conf_lower"].to_numpy(), table["conf_upper"].to_numpy()
        ax.hlines(y, lower.clip(left, right), upper.clip(left, right), color=INK, linewidth=1.1)
        for ends, edge, marker in ((lower, left, "<"), (upper, right, ">")):
            for row in y[np.isinf(ends)]:
                ax.plot(edge, row, marker, color=INK, ms=4, clip_on=False)
    if layers:
        ax.set_xlim(left, right)


def add_legend(ax: "Axes", handles: list[Any], names: list[Any], **placement: Any) -> None:
    """Add a legend whose entries are shown as plain text."""
    legend = ax.legend(handles, short_labels(names), frameon=False, **placement)
    for text in (*legend.get_texts(), legend.get_title()):
        text.set_parse_math(False)
