"""The graph of a table of distance correlations, after Kong, Klein, Klein, Lee and Wahba (2012)."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ssanova.support.arrays import Array
from ssanova.support.figures import GREY, colour, ink, literal, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The largest p-value of each kind of edge, its legend and its look.
_EDGES: tuple[tuple[float, str, dict[str, Any]], ...] = (
    (0.001, "p ≤ 0.001", {"color": colour(0), "linewidth": 4.0}),
    (0.01, "p ≤ 0.01", {"color": colour(0), "linewidth": 2.2}),
    (0.05, "p ≤ 0.05", {"color": colour(5), "linewidth": 1.4}),
    (1.0, "p > 0.05", {"color": colour(7), "linewidth": 1.0, "linestyle": (0, (4, 3))}),
)
# Beyond this many blocks the edges' labels would hide each other.
_MOST_LABELLED = 6
_NAME_WIDTH = 16


def draw_graph(table: pd.DataFrame, ax: Axes | None) -> Figure:
    """A node for each block, on a circle, and an edge for each pair."""
    names = list(dict.fromkeys([*table["x"], *table["y"]]))
    side = float(np.clip(1.25 * len(names), 5.0, 8.5))
    figure, (panel,) = panels(ax=ax, size=(side + 0.6, side if len(names) > 2 else 2.2))
    angles = np.pi / 2 + np.pi / len(names) * (1 - 2 * np.arange(len(names)))
    places = np.column_stack([np.cos(angles), np.sin(angles)])
    ends = [
        (places[names.index(x)], places[names.index(y)]) for x, y in zip(table["x"], table["y"], strict=True)
    ]

    for (start, end), pvalue in zip(ends, table["pvalue"], strict=True):
        look = next(look for largest, _, look in _EDGES if pvalue <= largest)
        panel.plot(*np.transpose([start, end]), zorder=2 - pvalue, **look)
    labelled = len(names) <= _MOST_LABELLED
    if labelled:
        for spot, row in zip(_label_spots(ends), table.itertuples(), strict=True):
            text = f"{row.dcor:.3f} ({row.pvalue:.2g})\nnull {row.null_mean:.3f}"
            box = {"boxstyle": "round,pad=0.25", "facecolor": ink(0), "edgecolor": "none"}
            panel.text(spot[0], spot[1], text, ha="center", va="center", fontsize=9, bbox=box, zorder=3)
    for name, (across, up) in zip(names, places, strict=True):
        box = {"boxstyle": "round,pad=0.55", "facecolor": ink(0.05), "edgecolor": GREY}
        text = literal(textwrap.fill(str(name), _NAME_WIDTH))
        panel.text(across, up, text, ha="center", va="center", fontsize=11, weight="bold", bbox=box, zorder=4)

    margin = 0.2 + 0.02 * min(max(len(str(name)) for name in names), _NAME_WIDTH)
    panel.set(xlim=(places[:, 0].min() - margin, places[:, 0].max() + margin))
    panel.set(ylim=(places[:, 1].min() - 0.17, places[:, 1].max() + 0.17))
    panel.set_axis_off()
    _add_legend(
        panel, "Distance correlation (p-value), and its mean under independence" if labelled else None
    )
    return figure


def _label_spots(ends: list[tuple[Array, Array]]) -> list[Array]:
    """On each edge, the spot that keeps clear of the other edges, the nodes and earlier labels."""
    along = np.linspace(0, 1, 61)[:, None]
    lines = np.array([start + along * (end - start) for start, end in ends])
    spots: list[Array] = []
    for position, line in enumerate(lines):
        others = np.delete(lines, position, axis=0).reshape(-1, 2)
        # A label is about twice as wide as it is high.
        gaps = (line[:, None] - np.vstack([others, line[[0, -1]], *spots])) / (2, 1)
        clearance = np.linalg.norm(gaps, axis=2)
        clearance[:, len(others) :] /= 2
        spots.append(
            line[np.argmax(np.minimum(clearance.min(axis=1), 0.15) - 0.01 * np.abs(along[:, 0] - 0.5))]
        )
    return spots


def _add_legend(panel: Axes, title: str | None) -> None:
    from matplotlib.lines import Line2D

    panel.legend(
        handles=[Line2D([], [], label=label, **look) for _, label, look in _EDGES],
        title=title,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=len(_EDGES),
        frameon=False,
        fontsize=9,
        title_fontsize=9,
        columnspacing=1.4,
    )
