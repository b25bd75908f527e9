"""What all plots share: colours, figure creation and literal text. Imports matplotlib on first use."""

from __future__ import annotations

import textwrap
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ssanova.support.errors import SSANOVAError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart. Its black is the style's `ink`.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", None, "#999999")
GREY = "#767676"  # It has the same contrast with white as with black.

Colour = tuple[float, float, float]


def colour(position: int) -> str | Colour:
    """The colour of the series at `position`."""
    return PALETTE[position % len(PALETTE)] or ink()


def ink(strength: float = 1) -> Colour:
    """The current style's colour of text, fading to that of its background as `strength` falls to 0."""
    from matplotlib import colors, rcParams

    text = colors.to_rgb(rcParams["text.color"])
    *paper, opacity = colors.to_rgba(rcParams["axes.facecolor"])
    behind = paper if opacity else [float(sum(text) < 1.5)] * 3
    red, green, blue = (back + strength * (front - back) for front, back in zip(text, behind, strict=True))
    return red, green, blue


def colour_ramp() -> Colormap:
    """Colours for values that have an order: viridis, less the end that would sink into the background."""
    from matplotlib import colormaps, colors

    low, high = (0.3, 1) if sum(ink(0)) < sum(ink()) else (0, 0.85)
    return colors.ListedColormap(colormaps["viridis"](np.linspace(low, high, 256)))


def literal(text: object) -> str:
    """A user's text, safe from matplotlib's reading of `$...$` as mathematics."""
    return str(text).replace("$", r"\$")


def wrapped(text: object, width: int = 44, lines: int = 4) -> str:
    """A user's text, literal and in lines that fit a panel."""
    pieces = textwrap.wrap(str(text), width, break_on_hyphens=False)
    return literal("\n".join(pieces[:lines]) + "…" * (len(pieces) > lines))


def panels(
    count: int = 1,
    *,
    ax: Axes | None = None,
    columns: int = 3,
    size: tuple[float, float] = (4.2, 3.3),
    **options: Any,
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels of `size` inches each, or the user's own `ax` as the only panel."""
    if ax is not None:
        if count != 1:
            raise SSANOVAError(f"ax= takes one panel, but this plot has {count}. Ask for one, or omit ax=.")
        figure: Any = ax.figure
        return _shown_once(figure.figure), [ax]

    import matplotlib.pyplot as plt

    columns = min(columns, count)
    rows = -(-count // columns)
    figure, grid = plt.subplots(
        rows,
        columns,
        figsize=(size[0] * columns, size[1] * rows),
        layout="constrained",
        squeeze=False,
        **options,
    )
    axes = list(grid.ravel())
    for spare in axes[count:]:
        spare.remove()
    for panel in axes[:count]:
        panel.spines[["top", "right"]].set_visible(False)
    return _shown_once(figure), axes[:count]


def _shown_once(figure: Any) -> Figure:
    """A notebook shows a cell's value and then pyplot's open figures, so a figure shown first must close."""
    figure._repr_mimebundle_ = partial(_close_if_inline, figure)
    return figure


def _close_if_inline(figure: Figure, **_: Any) -> None:
    import matplotlib.pyplot as plt

    if "inline" in plt.get_backend():
        plt.close(figure)
