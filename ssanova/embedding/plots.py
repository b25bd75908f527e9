"""The two figures of an embedding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError
from ssanova.support.figures import GREY, PALETTE, colour, colour_ramp, literal, panels, wrapped
from ssanova.support.ids import short_texts, values_by_id

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MARKERS = "o^sD"
_MAX_NAMED_POINTS = 25
_MAX_MARKED_EIGENVALUES = 60


def chosen_dimensions(dimensions: Sequence[int] | None, available: int) -> Array:
    """The positions of the dimensions to draw."""
    if dimensions is None:
        return np.arange(min(2, available))
    chosen = np.asarray(dimensions)
    if chosen.shape not in ((2,), (3,)) or not np.isin(chosen, np.arange(1, available + 1)).all():
        raise SSANOVAError(
            f"dimensions must be two or three of the numbers 1 to {available:,}, but it is {dimensions!r}."
        )
    return chosen.astype(int) - 1


def plot_points(points: pd.DataFrame, by: Any, ax: Axes | None) -> Figure:
    """A scatter of one to three columns, on equal scales."""
    solid = points.shape[1] == 3
    if ax is not None and solid != (ax.name == "3d"):
        raise SSANOVAError("Three dimensions need an ax with projection='3d', and two need an ordinary one.")
    groups = None if by is None else values_by_id(by, points.index, "by=")
    figure, axes = panels(ax=ax, size=(6.0, 4.6), subplot_kw={"projection": "3d" if solid else None})
    panel: Any = axes[0]
    columns = (
        points.to_numpy().T if points.shape[1] > 1 else np.stack([points.iloc[:, 0], np.zeros(len(points))])
    )
    _scatter(panel, columns, groups)
    if len(points) <= _MAX_NAMED_POINTS:
        _name_points(panel, points.index, columns.T)
    panel.set(**dict(zip(("xlabel", "ylabel", "zlabel"), points.columns, strict=False)))
    if points.shape[1] == 1:
        panel.set_yticks([])
    else:
        panel.set_aspect("equal", adjustable="datalim")
    if solid:
        panel.set_box_aspect(None, zoom=0.85)
        panel.locator_params(nbins=5)
    return figure


def _name_points(panel: Any, ids: pd.Index, points: Array) -> None:
    """Points that coincide in this view share one label, so that no name hides another."""
    near = np.linalg.norm(points[:, None] - points, axis=2) <= 0.02 * np.ptp(points, axis=0).max()
    leaders, names = near.argmax(axis=1), np.array(short_texts(ids))
    for leader in np.unique(leaders):
        text = wrapped(", ".join(names[leaders == leader]), 24, len(ids))
        if points.shape[1] == 3:
            panel.text(*points[leader], f"  {text}", fontsize=8)
        else:
            panel.annotate(text, points[leader], xytext=(4, 4), textcoords="offset points", fontsize=8)
    panel.margins(0.15)


def _scatter(panel: Any, columns: Array, groups: pd.Series | None) -> None:
    style = {"s": np.clip(6000 / columns.shape[1], 6, 30), "linewidths": 0, "alpha": 0.85}
    if groups is None:
        panel.scatter(*columns, color=colour(0), **style)
        return
    title = None if groups.name is None else literal(groups.name)
    codes, levels = pd.factorize(groups, sort=True)
    handles = []
    if pd.api.types.is_numeric_dtype(groups) and len(levels) > len(PALETTE):
        shades = groups.to_numpy(float, na_value=np.nan)[codes >= 0]
        dots = panel.scatter(*columns[:, codes >= 0], c=shades, cmap=colour_ramp(), **style)
        panel.figure.colorbar(dots, ax=panel, label=title)
    elif len(levels) > (most := len(PALETTE) * len(_MARKERS)):
        raise SSANOVAError(f"by= has {len(levels):,} groups; a plot can tell at most {most} apart.")
    else:
        for code in range(len(levels)):
            marker = _MARKERS[code // len(PALETTE)]
            handles.append(
                panel.scatter(*columns[:, codes == code], color=colour(code), marker=marker, **style)
            )
    labels = [literal(level) for level in levels[: len(handles)]]
    if (codes < 0).any():
        handles.append(panel.scatter(*columns[:, codes < 0], color=GREY, marker="X", **style))
        labels.append("missing")
    if handles:
        # The layout makes no room beside a perspective view, but its corner is empty.
        corner = {"loc": "upper left", "bbox_to_anchor": (-0.15 if panel.name == "3d" else 1.0, 1.0)}
        panel.legend(handles, labels, title=title, frameon=False, ncols=1 + len(handles) // 17, **corner)


def plot_spectra(spectra: dict[float, Array], fitted: float, kept: int, ax: Axes | None) -> Figure:
    """The eigenvalues for each λ, with that of the fit in bold and its `kept` dimensions shaded."""
    figure, (panel,) = panels(ax=ax, size=(6.0, 4.0))
    longest = max(len(values) for values in spectra.values())
    for position, (lam, values) in enumerate(spectra.items()):
        note = " (fit)" if lam == fitted else "" if len(values) else " (all zero)"
        panel.plot(
            np.arange(1, len(values) + 1),
            values,
            color=colour(position),
            marker="o" if longest <= _MAX_MARKED_EIGENVALUES else None,
            markersize=4.5 if lam == fitted else 3,
            linewidth=2 if lam == fitted else 1,
            label=f"λ = {lam:,.0f}{note}" if lam >= 100 else f"λ = {lam:.3g}{note}",
        )
    panel.axvspan(0.5, kept + 0.5, color=GREY, alpha=0.12, linewidth=0, label=f"{kept:,} kept")
    panel.set(xlabel="Dimension", ylabel="Eigenvalue of R", yscale="log" if longest else "linear")
    panel.locator_params(axis="x", integer=True)
    panel.legend(frameon=False)
    return figure
