"""The marks that plots share. Estimates come as frames with the columns of `summary_frame`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ssanova.report.scales import Scale
from ssanova.support.arrays import Array
from ssanova.support.figures import GREY, PALETTE, colour, colour_ramp, ink, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TICKS, MOST_DOTS = 400, 3_000
_LINE_OF_SMALL_TEXT = 10  # In points.


def thinned(count: int, most: int) -> Array:
    """The positions of at most `most` of `count` things, the same each time."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def series_colours(count: int, ordered: bool = False) -> list[Any]:
    """Distinct colours, or a sequence of them for values that have an order."""
    if count <= 2 or (count <= len(PALETTE) and not ordered):
        return [colour(position) for position in range(count)]
    return list(colour_ramp()(np.linspace(0, 1, count)))


def draw_curve(panel: Axes, x: Array, estimates: pd.DataFrame, shade: Any, opacity: float = 0.2) -> Any:
    """A curve in its band. Returns the line."""
    lower, upper = estimates["mean_ci_lower"], estimates["mean_ci_upper"]
    panel.fill_between(x, lower, upper, color=shade, alpha=opacity, linewidth=0)
    return panel.plot(x, estimates["mean"].to_numpy(), color=shade, linewidth=1.8)[0]


def draw_points(panel: Axes, x: Array, estimates: pd.DataFrame, shade: Any, joined: bool = False) -> Any:
    """Points on their intervals. Returns the points."""
    panel.vlines(x, estimates["mean_ci_lower"], estimates["mean_ci_upper"], color=shade, linewidth=1.5)
    style = "o-" if joined else "o"
    look: dict[str, Any] = {
        "markersize": 6,
        "markeredgecolor": ink(0),
        "markeredgewidth": 0.7,
        "linewidth": 0.8,
    }
    return panel.plot(x, estimates["mean"].to_numpy(), style, color=shade, **look)[0]


def draw_dots(panel: Axes, x: Array, y: Array, shade: Any, jitter: float = 0) -> None:
    """Observations, behind any curves, and spread sideways by up to `jitter`."""
    size, opacity = (12, 0.5) if len(x) < 400 else (5, 0.25)
    x = x + jitter * np.random.default_rng(0).uniform(-1, 1, len(x))
    panel.scatter(x, y, s=size, color=shade, alpha=opacity, linewidths=0, zorder=0.8, gid="observations")


def draw_zero(panel: Axes, level: float = 0) -> None:
    panel.axhline(level, color=GREY, linewidth=0.7, linestyle=(0, (4, 3)), zorder=1)


def draw_data(
    panel: Axes, scale: Scale, positions: Array, shade: Any = GREY, lane: int = 0, lanes: int = 1
) -> None:
    """Show where data lie, in a lane along the bottom: a tick for each of a few, else a histogram."""
    if scale.is_wound:  # The bottom is the centre, where marks would pile up.
        return
    positions = positions[(positions >= scale.limits[0]) & (positions <= scale.limits[1])]
    height, place = (0.06 if lanes == 1 else 0.09 / lanes), panel.get_xaxis_transform()
    bottom, style = lane * height, {"color": shade, "transform": place, "gid": "data"}
    if len(positions) <= _MOST_TICKS:
        panel.vlines(positions, bottom, bottom + min(height, 0.03), linewidth=0.6, alpha=0.6, **style)
        return
    distinct, counts = np.unique(positions, return_counts=True)
    if len(distinct) <= 120:
        tops = bottom + height * np.maximum(counts / counts.max(), 0.08)
        panel.vlines(distinct, bottom, tops, linewidth=1.5, alpha=0.5, **style)
        return
    counts, edges = np.histogram(positions, scale.steps(51))
    tops = bottom + height * np.maximum(counts / counts.max(), 0.08) * (counts > 0)
    panel.fill_between(edges, bottom, np.append(tops, tops[-1]), step="post", linewidth=0, alpha=0.4, **style)


def make_room_for_data(panel: Axes) -> None:
    _stretch(panel, -0.07, 1)


def _stretch(panel: Axes, bottom: float, top: float) -> None:
    """Move the vertical limits to these shares of the present height."""
    transform = panel.yaxis.get_transform()
    low, high = transform.transform(np.array(panel.get_ylim()))
    panel.set_ylim(*transform.inverted().transform(low + (high - low) * np.array([bottom, top])))


def use_ratio_axis(panel: Axes) -> None:
    """A logarithmic vertical axis with plain numbers."""
    from matplotlib import ticker

    panel.set_yscale("log")
    low, high = panel.get_ylim()
    decades = np.log10(high / low)
    locator: ticker.Locator
    # Each has a tick at 1: its steps divide 1, or it skips no power of its base.
    if high < 6 * low:
        locator = ticker.MaxNLocator(7, steps=[1, 2, 2.5, 5, 10])
    else:
        multiples = (1, 2, 5) if decades < 2.5 else (1, 3) if decades < 4.5 else (1,)
        locator = ticker.LogLocator(10 ** np.ceil(decades / 8), multiples, numticks=99)
    panel.yaxis.set_major_locator(locator)
    panel.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    panel.yaxis.set_minor_locator(ticker.NullLocator())


def label_levels(panel: Axes, labels: Sequence[str]) -> None:
    """Name the positions 0, 1, ... of the x axis."""
    crowded = max(len(line) for label in labels for line in label.splitlines() or [""]) * len(labels) > 44
    turned: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    panel.set_xticks(range(len(labels)), labels, fontsize=8 if len(labels) > 8 else 9, **turned)
    panel.set_xlim(-0.6, len(labels) - 0.4)


def add_legend(
    panel: Axes, handles: Sequence[Any], labels: Sequence[str], title: str, beside: bool = False
) -> None:
    """A legend in room made for it at the top of the panel, or `beside` all of the figure's panels."""
    labels = [wrapped(label, 24, 2) for label in labels]
    look: dict[str, Any] = {"title": wrapped(title), "fontsize": 8.5, "title_fontsize": 8.5, "frameon": False}
    look |= {"handlelength": 1.4, "handletextpad": 0.5, "columnspacing": 1.2}
    if beside:
        panel.figure.legend(handles, labels, loc="outside right center", **look)
        return
    if panel.name == "polar":
        panel.legend(handles, labels, loc="upper left", bbox_to_anchor=(1.05, 1.05), **look)
        return
    columns = min(len(labels), max(52 // (6 + min(max(map(len, labels)), 24)), 1))
    panel.legend(handles, labels, loc="upper center", ncols=columns, borderaxespad=0, **look)
    lines = (1 if title else 0.5) + -(-len(labels) // columns) * (
        1 + max(label.count("\n") for label in labels)
    )
    share = min(13 * lines / (72 * panel.bbox.height / panel.figure.dpi), 0.5)
    _stretch(panel, 0, 1 / (1 - share))


def add_title(panel: Axes, title: str, note: str = "") -> None:
    """A title, over a line of small print."""
    note = wrapped(note, 64)
    lines = len(note.splitlines())
    lift = 20 * (panel.name == "polar")  # Past the labels around the circle.
    place: dict[str, Any] = {"y": 1} if lift else {}
    panel.set_title(wrapped(title, 44), fontsize=11, pad=6 + lift + _LINE_OF_SMALL_TEXT * lines, **place)
    if note:
        place = {"xycoords": "axes fraction", "textcoords": "offset points"}
        panel.annotate(
            note, (0.5, 1), (0, 3 + lift), ha="center", va="bottom", fontsize=7.5, color=GREY, **place
        )
