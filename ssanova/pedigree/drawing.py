"""The pedigree drawing, in the symbols of human genetics. A row's height is 1, and y grows downward."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ssanova.pedigree.chart import Chart, Sibship, make_chart
from ssanova.pedigree.generations import UNKNOWN, parents_among, with_ancestors
from ssanova.pedigree.layout import horizontal_places
from ssanova.pedigree.table import Pedigree
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing
from ssanova.support.figures import PALETTE, colour, colour_ramp, ink, literal, panels, wrapped
from ssanova.support.ids import normalise_ids, short_texts, values_by_id

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PEOPLE = 150
_SEXES = {"1": "s", "m": "s", "male": "s", "2": "o", "f": "o", "female": "o"}
_NO_SEX = ("0", "-9", "", "u", "unknown")
_AREAS = {"s": 0.85, "o": 1.0, "D": 0.6}  # At which the markers look equally large.
_ROW_INCHES, _SYMBOL_POINTS, _FONT_POINTS, _NAME_WIDTH = 1.15, 19, 8, 12


def plot_pedigree(pedigree: Pedigree, members: Array, by: Any, sex: Any, ax: Axes | None) -> Figure:
    """Draw the people at the positions `members`, and their ancestors."""
    shown = with_ancestors(pedigree.parents, members)
    if len(shown) > MAX_PEOPLE:
        raise SSANOVAError(
            f"A pedigree drawing shows at most {MAX_PEOPLE} people, but these are {len(shown):,} with their "
            "ancestors. Name one family, choose people with .loc(ids), or use a table of fewer generations."
        )
    ids, parents = pedigree.ids[shown], parents_among(pedigree.parents, shown)
    twins = pd.factorize(pedigree.first_twin[shown])[0]
    markers = _markers(ids, parents, twins, sex)
    trait = pd.Series(np.nan, range(len(ids))) if by is None else values_by_id(by, ids, "by=", complete=False)
    fills, key = _fills(trait)
    chart = make_chart(parents, twins)
    x, y = horizontal_places(chart), np.array(chart.rows, float)

    names = short_texts(ids)
    step = max(0.45, 0.075 * min(max(map(len, names)), _NAME_WIDTH))
    width, height = step * (x.max() + 1.4), _ROW_INCHES * (np.ptp(y) + 1.1)
    figure, (panel,) = panels(ax=ax, size=(max(width, 2) + 0.2 + 1.2 * (by is not None), height + 0.2))
    panel.set(xlim=(-0.7, x.max() + 0.7), ylim=(y.max() + 0.55, y.min() - 0.55))
    panel.set_axis_off()
    room = np.divide(panel.bbox.size, figure.dpi)
    zoom = 1 if ax is None else min(1, room[0] / width, room[1] / height)

    _draw_lines(panel, chart, x, y, parents, twins, zoom)
    for marker, area in _AREAS.items():
        chosen = np.flatnonzero(markers[chart.people] == marker)
        look: dict[str, Any] = {"marker": marker, "edgecolors": [ink()], "linewidths": zoom, "zorder": 3}
        faces = fills[chart.people][chosen]
        panel.scatter(x[chosen], y[chosen], area * (zoom * _SYMBOL_POINTS) ** 2, facecolors=faces, **look)
    for symbol, person in enumerate(chart.people):
        panel.annotate(
            wrapped(names[person], _NAME_WIDTH, 2),
            (x[symbol], y[symbol]),
            xytext=(0, -0.7 * zoom * _SYMBOL_POINTS),
            textcoords="offset points",
            ha="center",
            va="top",
            fontsize=zoom * _FONT_POINTS,
            bbox={"facecolor": ink(0), "edgecolor": "none", "pad": 0.5},
        )
    _draw_key(panel, key, None if trait.name is None else literal(trait.name))
    return figure


def _markers(ids: pd.Index, parents: Array, twins: Array, sex: Any) -> Array:
    """Squares for males, circles for females, and diamonds for the unknown and for plants that are both."""
    male, female = (np.isin(twins, twins[side[side != UNKNOWN]]) for side in parents.T)
    markers = np.where(male == female, "D", np.where(male, "s", "o"))
    if sex is None:
        return markers
    written = normalise_ids(values_by_id(sex, ids, "sex=", complete=False))
    codes = ["" if pd.isna(value) else str(value).lower() for value in written]
    if odd := sorted(set(codes) - {*_SEXES, *_NO_SEX}):
        raise SSANOVAError(f'sex= takes "M" or 1, "F" or 2, or a missing value, but holds {listing(odd)}.')
    known = {twin: _SEXES[code] for twin, code in zip(twins, codes, strict=True) if code in _SEXES}
    given = np.array(
        [_SEXES.get(code, known.get(twin, "D")) for twin, code in zip(twins, codes, strict=True)]
    )
    if (clash := (given != markers) & (given != "D") & (markers != "D")).any():
        raise SSANOVAError(
            f"sex= makes a father female or a mother male: {listing(ids[clash])}. Code males as 1 or 'M'."
        )
    return np.where(given == "D", markers, given)


def _fills(trait: pd.Series) -> tuple[Array, Any]:
    """Each person's colour, and their key: a colour for each level, or a scale of colours."""
    from matplotlib import cm, colors

    codes, levels = pd.factorize(trait, sort=True)
    key: Any
    if len(levels) <= len(PALETTE):
        if pd.api.types.is_float_dtype(levels):
            levels = [f"{level:g}" for level in levels]
        shades = [colors.to_rgba(colour(code)) for code in range(len(levels))]
        key = list(zip(levels, shades, strict=True))
    elif pd.api.types.is_numeric_dtype(trait):
        key = cm.ScalarMappable(colors.Normalize(levels.min(), levels.max()), colour_ramp())
        shades = list(key.to_rgba(levels.to_numpy(float)))
    else:
        raise SSANOVAError(f"by= has {len(levels)} groups; a drawing can tell at most {len(PALETTE)} apart.")
    return np.array([*shades, colors.to_rgba(ink(0))])[codes], key


def _draw_key(panel: Axes, key: Any, title: str | None) -> None:
    from matplotlib.patches import Patch

    if not isinstance(key, list):
        panel.figure.colorbar(key, ax=panel, label=title, shrink=0.7, pad=0.01)
    elif key:
        handles, labels = [Patch(color=shade) for _, shade in key], [literal(level) for level, _ in key]
        panel.legend(handles, labels, title=title, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _draw_lines(
    panel: Axes, chart: Chart, x: Array, y: Array, parents: Array, twins: Array, zoom: float
) -> None:
    """Couples, doubled if they are related; sibships; and dashed arcs between the symbols of one person."""
    from matplotlib.collections import LineCollection

    lines: list[Any] = []
    for sibship, drop in zip(chart.sibships, _bar_heights(chart, x), strict=True):
        row = y[sibship.children[0]]
        bar, stems = row - drop, [x[birth].mean() for birth in sibship.births]
        for birth, stem in zip(sibship.births, stems, strict=True):
            lines += [[(stem, bar), (x[child], row)] for child in birth]
            if len(birth) > 1:
                lines.append([((stem + x[child]) / 2, row - drop / 2) for child in birth])
        if sibship.parents:
            stems.append(_descent_place(sibship, x))
            lines += [[(stems[-1], row - 1), (stems[-1], bar)], [(min(stems), bar), (max(stems), bar)]]
        if len(sibship.parents) == 2:
            his, hers = (twins[with_ancestors(parents, np.array([chart.people[s]]))] for s in sibship.parents)
            shifts = [0, -0.04] if np.isin(his, hers).any() else [0]
            lines += [[(x[parent], row - 1 + shift) for parent in sibship.parents] for shift in shifts]
    panel.add_collection(LineCollection(lines, colors=[ink()], linewidths=zoom))

    along, arcs = np.linspace(0, 1, 30), []
    for person in set(chart.people):
        symbols = sorted(np.flatnonzero(np.equal(chart.people, person)), key=lambda s: (y[s], x[s]))
        for start, end in pairwise(symbols):
            straight = np.outer(1 - along, [x[start], y[start]]) + np.outer(along, [x[end], y[end]])
            bulge = (0, -0.27) if y[start] == y[end] else (0.4, 0)
            arcs.append(straight + np.outer(np.sqrt(4 * along * (1 - along)), bulge))
    panel.add_collection(LineCollection(arcs, colors=[ink(0.5)], linewidths=0.8 * zoom, linestyles="dashed"))


def _descent_place(sibship: Sibship, x: Array) -> float:
    """Where the line leaves the parents: midway, or straight above an only child if there is room."""
    above = x[sibship.parents]
    if len(above) == 1 or len(sibship.births) > 1:
        return above.mean()
    return np.clip(x[sibship.children].mean(), above.min() + 0.38, above.max() - 0.38)


def _bar_heights(chart: Chart, x: Array) -> Array:
    """How far above its row each sibship's bar is. Bars that would meet get different heights."""
    spans = []
    for sibship in chart.sibships:
        ends = [*x[sibship.children], *([_descent_place(sibship, x)] if sibship.parents else [])]
        spans.append((min(ends), max(ends), chart.rows[sibship.children[0]]))
    left, right, rows = np.reshape(spans, (-1, 3)).T
    tracks = np.full(len(spans), -1)
    for bar in np.argsort(left, kind="stable"):
        taken = tracks[(rows == rows[bar]) & (right > left[bar] - 0.2)]
        tracks[bar] = min(set(range(len(spans))) - set(taken))
    return 0.36 + tracks * min(0.08, 0.28 / max(1, tracks.max(initial=0)))
