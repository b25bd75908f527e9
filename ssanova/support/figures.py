"""What all plots share: colours, figure creation and literal text. Imports matplotlib on first use."""

from __future__ import annotations

import textwrap
from functools import partial
from typing import TYPE_CHECKING, Any

from ssanova.support.errors import SSANOVAError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
GREY = "#666666"


def colour(position: int) -> str:
    """The colour of the series at `position`."""
    return PALETTE[position % len(PALETTE)]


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
