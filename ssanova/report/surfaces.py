"""Terms in two or more continuous variables, as maps whose colour is the effect."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ssanova.inference.grids import crossed
from ssanova.report.marks import thinned
from ssanova.report.scales import Scale
from ssanova.report.text import percent, value_text
from ssanova.report.variables import TermVariables
from ssanova.support.arrays import Array
from ssanova.support.figures import ink, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = "RdBu_r"
_SIDE = 64
_MOST_SLICES = 6
_MOST_ROWS = 20_000
_MOST_DOTS = 600


class _Slice(NamedTuple):
    """Values of the variables beyond the first two, and the fitted rows that lie near them."""

    setting: pd.DataFrame
    labels: tuple[str, ...]
    near: Array


class _Map(NamedTuple):
    """Estimates on a grid, whether data lie near each point, and the data."""

    x: Array
    y: Array
    mean: Array
    reach: Array
    near: Array
    data: Array


def draw_surfaces(panel: Axes, term: TermVariables, alpha: float) -> str:
    """One map, or small ones for slices of any further variables. Returns the small print."""
    across, up, *others = term.scales
    kinds = {term.fitted.structure.domains.kinds.get(factor) for factor in term.factors}
    if "sphere" in kinds and not others:
        across, up = up, across
    slices, total = _slices(term, others)
    maps = [_evaluate(term, across, up, piece, alpha) for piece in slices]
    levels = _levels(
        *(
            np.concatenate(parts)
            for parts in zip(*((m.mean[m.near], m.reach[m.near]) for m in maps), strict=True)
        )
    )
    note = f"Outlined: {percent(1 - alpha)} interval excludes {term.as_ratio:d}"
    if not slices[0].labels:
        filled = _draw_map(panel, across, up, maps[0], levels)
        _draw_widths(panel, maps[0])
        spans = np.ptp(across.limits) / np.ptp(up.limits)
        if len(term.factors) == 1 and not (across.log or up.log) and 0.4 < spans < 2.5:
            panel.set_aspect("equal")
        note += "; dashed: its half-width" + " in logs" * term.as_ratio
    else:
        shared = [label for label in slices[0].labels if all(label in piece.labels for piece in slices)]
        note += f"; at {', '.join(shared)}" * bool(shared)
        insets = _insets(panel, len(maps), across, up)
        for inset, piece, surface in zip(insets, slices, maps, strict=True):
            filled = _draw_map(inset, across, up, surface, levels)
            inset.set(xlabel="", ylabel="")
            if not across.log and across.kind != "date":
                inset.locator_params("x", nbins=3)
            own = ", ".join(label for label in piece.labels if label not in shared)
            inset.set_title(wrapped(own, 28), fontsize=7, pad=2)
        note += f"; {len(slices)} of {total:,} slices" * (total > len(slices))
    _add_colour_bar(panel, filled, term)
    return note


def _slices(term: TermVariables, others: list[Scale]) -> tuple[list[_Slice], int]:
    """The slices with most data, and how many there are in all."""
    groups, codes = term.groups(term.ids + term.discrete)
    largest = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:_MOST_SLICES])
    slices, total = (
        [_slice(groups.iloc[[code]], list(groups), codes == code) for code in largest],
        len(groups),
    )
    for scale in others:
        count = 4 if total == len(others) == 1 else 2 if 2 * total <= _MOST_SLICES else 1
        cuts = _cuts(scale, count)
        slices = [
            _Slice(crossed([a.setting, b.setting]), a.labels + b.labels, a.near & b.near)
            for a in slices
            for b in cuts
        ]
        total *= len(cuts)
    return slices, total


def _cuts(scale: Scale, count: int) -> list[_Slice]:
    chosen = scale.quantiles(count)
    nearest = np.abs(scale.observed[:, None] - chosen).argmin(axis=1)
    return [_slice(scale.rows(chosen[[k]]), [scale.name], nearest == k) for k in range(len(chosen))]


def _slice(setting: pd.DataFrame, names: list[str], near: Array) -> _Slice:
    return _Slice(setting, tuple(f"{name} = {value_text(setting[name].iloc[0])}" for name in names), near)


def _evaluate(term: TermVariables, across: Scale, up: Scale, piece: _Slice, alpha: float) -> _Map:
    (x, columns), (y, rows) = across.grid(_SIDE), up.grid(_SIDE)
    table = term.effect(crossed([piece.setting, rows, columns])).summary_frame(alpha)
    mean, upper = (table[name].to_numpy().reshape(len(y), len(x)) for name in ("mean", "mean_ci_upper"))
    near = np.flatnonzero(piece.near)
    near = near[thinned(len(near), _MOST_ROWS)]
    data = np.column_stack([across.observed[near], up.observed[near]])
    return _Map(x, y, mean, upper - mean, _support(across, up, data, x, y) > 0.5, data)


def _support(across: Scale, up: Scale, data: Array, x: Array, y: Array) -> Array:
    """1 near a data point, and falling to 0 at twice that distance. Sparse or gridded data reach further."""
    from scipy.spatial import KDTree

    if len(data) == 0:
        return np.zeros((len(y), len(x)))
    places = np.column_stack([across.fraction(data[:, 0]), up.fraction(data[:, 1])])
    steps = [np.median(np.diff(np.unique(side))) if np.ptp(side) else 0 for side in places.T]
    reach = np.clip(np.maximum(0.6 * np.array(steps), 0.8 / np.sqrt(len(data))), 0.06, 0.3)
    grid = np.stack(np.meshgrid(across.fraction(x), up.fraction(y)), axis=-1)
    distances = KDTree(np.unique(places / reach, axis=0)).query(grid / reach, distance_upper_bound=2)[0]
    return np.clip(2 - distances, 0, 1)


def _levels(mean: Array, reach: Array) -> Array:
    """Colour steps that span the estimates, and a typical interval, so that noise looks pale."""
    from matplotlib.ticker import MaxNLocator

    largest = max(np.abs(mean).max(), np.median(reach)) if len(mean) and reach.any() else 1.0
    return np.asarray(MaxNLocator(16, steps=[1, 2, 2.5, 5], symmetric=True).tick_values(-largest, largest))


def _draw_map(panel: Axes, across: Scale, up: Scale, surface: _Map, levels: Array) -> Any:
    x, y, mean, reach, _, data = surface
    inside = np.clip(mean, 0.999 * levels[0], 0.999 * levels[-1])
    filled = panel.contourf(
        x, y, inside, levels, cmap=_COLOURS, vmin=1.15 * levels[0], vmax=1.15 * levels[-1]
    )
    for margin in (mean - reach, -mean - reach):
        if margin.min() < 0 < margin.max():
            panel.contour(x, y, margin, [0], colors="black", linewidths=0.9)
    veil = np.full((_SIDE, _SIDE, 4), (*ink(0), 1))
    veil[..., 3] = 0.92 * (1 - _support(across, up, data, across.steps(_SIDE), up.steps(_SIDE)))
    look: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "bilinear", "zorder": 2.1}
    panel.imshow(veil, extent=(0, 1, 0, 1), transform=panel.transAxes, **look)
    dots = data[thinned(len(data), _MOST_DOTS)]
    panel.scatter(dots[:, 0], dots[:, 1], s=2, color="black", alpha=0.3, linewidths=0, zorder=2.2, gid="data")
    across.dress(panel, "x")
    up.dress(panel, "y")
    panel.set(xlim=across.limits, ylim=up.limits)
    panel.spines[:].set_visible(True)
    return filled


def _draw_widths(panel: Axes, surface: _Map) -> None:
    """Contours of the interval's half-width, at two round values."""
    reach = np.ma.masked_where(~surface.near, surface.reach)
    if reach.count() == 0:
        return
    values = {float(f"{value:.1g}") for value in np.quantile(reach.compressed(), [0.4, 0.85])}
    if levels := sorted(value for value in values if reach.min() < value < reach.max()):
        look: dict[str, Any] = {"colors": "#444444", "linewidths": 0.6, "linestyles": "dashed", "zorder": 2.3}
        lines = panel.contour(surface.x, surface.y, reach, levels, **look)
        panel.clabel(lines, fmt="±%g", fontsize=7)


def _insets(panel: Axes, count: int, across: Scale, up: Scale) -> list[Axes]:
    """Small axes that fill a panel, which keeps only the labels."""
    columns = min(count, 2) if count <= 4 else 3
    rows, insets = -(-count // columns), []
    for position in range(count):
        row, column = divmod(position, columns)
        inset = panel.inset_axes(
            (column / columns, 1 - (row + 1) / rows, 1 / columns - 0.03, 1 / rows - 0.08)
        )
        inset.tick_params(
            labelsize=7, length=2, labelleft=column == 0, labelbottom=position + columns >= count
        )
        insets.append(inset)
    panel.set(xticks=[], yticks=[], frame_on=False)
    panel.set_xlabel(across.label, labelpad=16)
    panel.set_ylabel(up.label, labelpad=26)
    return insets


def _add_colour_bar(panel: Axes, colours: Any, term: TermVariables) -> None:
    from matplotlib.ticker import FuncFormatter, MaxNLocator

    place, ticks = panel.inset_axes((1.03, 0, 0.04, 1)), MaxNLocator(6, steps=[1, 2, 5], symmetric=True)
    bar = panel.figure.colorbar(colours, cax=place, ticks=ticks)
    bar.set_label(wrapped(term.quantity), fontsize=9)
    if term.as_ratio:  # The colours stay even in the log.
        bar.formatter = FuncFormatter(lambda log, _: f"{np.exp(min(log, 700)):.3g}")
    bar.ax.tick_params(labelsize=8)


def draw_embedding(panel: Axes, term: TermVariables, alpha: float) -> str:
    """The objects in the embedding's first two dimensions. Returns the small print."""
    objects = term.frame.drop_duplicates(term.ids)
    objects = objects.iloc[thinned(len(objects), 3_000)]
    table = term.effect(objects).summary_frame(alpha)
    (coordinates,) = term.fitted.reader.values(objects, term.factors).values()
    clear = ((table["mean_ci_lower"] > 0) | (table["mean_ci_upper"] < 0)).to_numpy()
    largest = _levels(table["mean"].to_numpy(), (table["mean_ci_upper"] - table["mean"]).to_numpy())[-1]
    look: dict[str, Any] = {"cmap": _COLOURS, "vmin": -largest, "vmax": largest, "linewidths": 0.6}
    look |= {
        "edgecolors": np.where(clear[:, None], ink(), ink(0.2)),
        "s": np.clip(5e3 / len(table), 8, 45),
    }
    dots = panel.scatter(coordinates[:, 0], coordinates[:, 1], c=table["mean"], **look)
    panel.set(xlabel="z1", ylabel="z2")
    panel.set_aspect("equal", adjustable="datalim")
    _add_colour_bar(panel, dots, term)
    extra = f"; 2 of {coordinates.shape[1]} dimensions" * (coordinates.shape[1] > 2)
    return f"Ringed: {percent(1 - alpha)} interval excludes {term.as_ratio:d}{extra}"
