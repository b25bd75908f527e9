"""A panel for each term: which kind it gets, and the panels of curves, levels and individuals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ssanova.formula.objects import EmbeddingCoder
from ssanova.inference.bands import pointwise_critical
from ssanova.inference.contrasts import exponentiated, references
from ssanova.inference.fitted import CONSTANT, Fitted
from ssanova.inference.grids import (
    CURVE_POINTS,
    crossed,
    curve_points,
    multiplier_of,
    period_of,
    shown_factors,
    term_column,
)
from ssanova.inference.residuals import Residuals
from ssanova.report import marks
from ssanova.report.scales import Scale
from ssanova.report.surfaces import draw_embedding, draw_surfaces
from ssanova.report.text import percent, settings_text
from ssanova.report.variables import TermVariables, is_ordered, row_labels
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError
from ssanova.support.figures import GREY, PALETTE, colour, panels, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_NAMED = 24
_MOST_RANKED = 4_000
_MOST_CURVES = 100
_LARGEST_LOG = 30


class Request(NamedTuple):
    """The options of `plot`."""

    alpha: float
    reference: Any
    exponentiate: bool
    residuals: bool


def plot_terms(fitted: Fitted, terms: Any, ax: Axes | None, request: Request) -> Figure:
    pointwise_critical(request.alpha)
    components = list(range(len(fitted.formula.terms))) if terms is None else fitted.find(terms)
    if not components or CONSTANT in components:
        raise SSANOVAError("There is nothing to plot: the constant has no panel, so name at least one term.")
    count, settings = len(components), references(fitted, components, request.reference)
    working = Residuals(fitted).working if request.residuals else None
    columns = 2 if count == 4 else 3 if count <= 9 else 4
    figure, axes = panels(count, ax=ax, columns=columns, size=(5.8, 4.3) if count == 1 else (4.2, 3.3))
    for panel, component, setting in zip(axes, components, settings, strict=True):
        term = _ShownVariables(fitted, component, setting, request.exponentiate)
        notes = [
            f"Against {settings_text(setting)}" * bool(setting),
            _Panel(panel, term, request.alpha, working).draw(),
        ]
        marks.add_title(panel, fitted.labels[component], "; ".join(filter(None, notes)))
    return figure


class _ShownVariables(TermVariables):
    """A periodic term is shown over one cycle, and s(x, by=z) without z."""

    def __init__(self, fitted: Fitted, component: int, reference: dict[str, Any], as_ratio: bool) -> None:
        super().__init__(fitted, component, reference, as_ratio)
        self.factors, self.multiplier = shown_factors(fitted, component), multiplier_of(fitted, component)
        shown = fitted.reader.columns(self.factors)
        self.discrete = [name for name in self.discrete if name in shown]
        hidden = [] if self.multiplier is None else [self.multiplier.label, *self.columns]
        self.scales = [
            Scale(term_column(fitted, component, scale.name)[self.complete], scale.name)
            if scale.name in shown
            else scale
            for scale in self.scales
            if scale.name in shown or scale.name not in hidden
        ]


class _Panel:
    """Each way of drawing returns the small print that explains it."""

    def __init__(self, panel: Axes, term: _ShownVariables, alpha: float, working: Array | None) -> None:
        """`working` has the residuals of the fitted rows on the link scale, if they are to be shown."""
        self.panel, self.term, self.alpha = panel, term, alpha
        slope = term.slope_variable()
        rest = [scale for scale in term.scales if scale is not slope]
        # A few groups get a line each, and two continuous variables a map.
        as_slope = slope is not None and (len(rest) == 1 or (not rest and bool(term.ids)))
        self.slope, self.scales = (slope, rest) if as_slope else (None, term.scales)
        if self.slope is not None and self.slope.name in term.reference:  # A slope is the same at any value.
            self.slope, self.scales = None, term.scales
        self.working = None if working is None or self.slope or term.multiplier else working[term.complete]
        if panel.name == "polar":
            if len(self.scales) != 1:
                raise SSANOVAError(f"Polar axes take curves of one variable, which {term.label} is not.")
            period = period_of(term.fitted, [term.component], self.scales[0].name)
            self.scales = [self.scales[0].suited_to(panel, period)]

    def draw(self) -> str:
        term, panel = self.term, self.panel
        coders = [term.fitted.reader.coders[factor] for factor in term.factors]
        if len(coders) == 1 and isinstance(coders[0], EmbeddingCoder) and coders[0].source.shape[1] > 1:
            return draw_embedding(panel, term, self.alpha)
        unit = self.slope.name if self.slope else term.multiplier.label if term.multiplier else None
        if len(self.scales) > 1:
            return draw_surfaces(panel, term, self.alpha) + f"; per unit of {unit}" * bool(unit)
        marks.draw_zero(panel, float(term.as_ratio))
        panel.set_ylabel(wrapped(term.quantity + f", per unit of {unit}" * bool(unit), 36))
        names = term.ids + term.discrete
        groups, codes = term.groups(names)
        if self.scales:
            draw = self._curves if len(groups) <= len(PALETTE) else self._many_curves
            return draw(self.scales[0], groups, codes)
        few = len(groups) <= _MOST_NAMED and len(term.groups(names[1:])[0]) <= len(PALETTE)
        return self._levels(groups, codes) if few and not term.ids else self._ranking(groups)

    def _estimates(self, grid: pd.DataFrame) -> pd.DataFrame:
        if self.slope is None:
            table = self.term.effect(grid).summary_frame(self.alpha)
        else:
            low, high = self.slope.limits
            pairs = crossed([grid, pd.Series([high, low], name=self.slope.name)])
            table = self.term.effect(pairs, (1.0, -1.0)).summary_frame(self.alpha) / (high - low)
        # A ratio past these bounds comes from separation, and would overflow the axis.
        return exponentiated(table.clip(-_LARGEST_LOG, _LARGEST_LOG)) if self.term.as_ratio else table

    def _set_axis(self) -> None:
        if self.term.as_ratio:
            marks.use_ratio_axis(self.panel)

    def _finish(self, x: Array, series: Array, shades: list[Any], jitter: float = 0) -> str:
        """Add any partial residuals, at each fitted row's position, and set the vertical axis."""
        note = "" if self.working is None else self._draw_residuals(self.working, x, series, shades, jitter)
        self._set_axis()
        return note

    def _draw_residuals(
        self, working: Array, x: Array, series: Array, shades: list[Any], jitter: float
    ) -> str:
        panel, term = self.panel, self.term
        rows = marks.thinned(len(x), marks.MOST_DOTS)
        partial = term.effect(term.frame.iloc[rows]).linear + working[rows]
        # Where a mean is near an end of its range, a residual can be huge on the link scale.
        low, high = np.nanquantile(partial, [0.05, 0.95])
        near = np.abs(partial - (low + high) / 2) <= (
            np.inf if term.fitted.family.quadratic else 2 * (high - low)
        )
        rows, partial, beyond = rows[near], partial[near], int((~near).sum())
        for code, shade in enumerate(shades):
            own = series[rows] == code
            values = np.exp(partial[own].clip(-_LARGEST_LOG, _LARGEST_LOG)) if term.as_ratio else partial[own]
            marks.draw_dots(panel, x[rows[own]], values, shade if len(shades) > 1 else GREY, jitter)
        return (
            f"{_count(len(rows) + beyond, len(x))} partial residuals"
            + f", {beyond:,} off the axis" * bool(beyond)
        )

    def _along(self, scale: Scale, groups: pd.DataFrame, count: int) -> tuple[Array, list[pd.DataFrame]]:
        """Positions, and each group's estimates there."""
        x, grid = scale.grid(count)
        estimates = self._estimates(crossed([groups, grid]))
        scale.dress(self.panel)
        return x, [estimates.iloc[start : start + len(x)] for start in range(0, len(estimates), len(x))]

    def _curves(self, scale: Scale, groups: pd.DataFrame, codes: Array) -> str:
        panel, fitted, lines = self.panel, self.term.fitted, []
        x, curves = self._along(scale, groups, curve_points(fitted, scale.name, self.term.component))
        shades = marks.series_colours(len(groups), all(is_ordered(fitted, name) for name in groups))
        for code, (curve, shade) in enumerate(zip(curves, shades, strict=True)):
            own = scale.observed[codes == code]
            inside = _spanning(x, own) | (scale.is_wound and len(groups) == 1)
            lines.append(
                marks.draw_curve(panel, x[inside], curve[inside], shade, 0.2 if len(groups) < 4 else 0.1)
            )
            marks.draw_data(panel, scale, own, shade, code, len(groups))
        shown = (scale.observed >= scale.limits[0]) & (scale.observed <= scale.limits[1])
        note = self._finish(np.where(shown, scale.observed, np.nan), codes, shades)
        marks.make_room_for_data(panel)
        if len(groups.columns):
            title = ", ".join(groups.columns)
            marks.add_legend(panel, lines, row_labels(groups), title)
        return note

    def _many_curves(self, scale: Scale, groups: pd.DataFrame, codes: Array) -> str:
        chosen = marks.thinned(len(groups), _MOST_CURVES)
        x, curves = self._along(scale, groups.iloc[chosen], CURVE_POINTS // 2)
        spans = [_spanning(x, scale.observed[codes == code]) for code in chosen]
        for curve, inside in zip(curves, spans, strict=True):
            look = {"color": colour(0), "linewidth": 0.8, "alpha": min(0.7, 3 / np.sqrt(len(chosen)))}
            self.panel.plot(x[inside], curve["mean"].to_numpy()[inside], **look)
        largest = np.argmax([c["mean"][inside].abs().mean() for c, inside in zip(curves, spans, strict=True)])
        marks.draw_curve(self.panel, x[spans[largest]], curves[largest][spans[largest]], colour(1))
        marks.draw_data(self.panel, scale, scale.observed, colour(0))
        self._set_axis()
        marks.make_room_for_data(self.panel)
        return (
            f"{_count(len(chosen), len(groups))} curves; the largest has its {percent(1 - self.alpha)} band"
        )

    def _levels(self, groups: pd.DataFrame, codes: Array) -> str:
        """The first factor along the axis, and any others by colour."""
        first, *others = groups.columns
        estimates, handles = self._estimates(groups), []
        (levels, places), (series, members) = self.term.groups([first]), self.term.groups(others)
        rows = np.unique(codes, return_index=True)[1]
        joined = is_ordered(self.term.fitted, first)
        shades, step = marks.series_colours(len(series)), min(0.16, 0.7 / len(series))
        x = places + (members - (len(series) - 1) / 2) * step
        for code, shade in enumerate(shades):
            own = members[rows] == code
            handles.append(marks.draw_points(self.panel, x[rows][own], estimates[own], shade, joined))
        note = self._finish(x, members, shades, step / 2.5 if others else 0.2)
        labels = [wrapped(label, 18, 2) for label in row_labels(levels)]
        if len(levels) <= 4 and self.term.fitted.has_all_rows:
            labels = [f"{label}\nn = {n:,}" for label, n in zip(labels, np.bincount(places), strict=True)]
        marks.label_levels(self.panel, labels)
        self.panel.set_xlabel(wrapped(first))
        if others:
            marks.add_legend(self.panel, handles, row_labels(series), ", ".join(others))
        return note

    def _ranking(self, groups: pd.DataFrame) -> str:
        """Individuals, or many levels, from the lowest effect to the highest."""
        panel, shown = self.panel, groups.iloc[marks.thinned(len(groups), _MOST_RANKED)]
        estimates = self._estimates(shown.reset_index(drop=True)).sort_values("mean", kind="stable")
        ranks, name = np.arange(len(shown)), ", ".join(groups.columns)
        if len(shown) <= _MOST_NAMED:
            marks.draw_points(panel, ranks, estimates, colour(0))
            marks.label_levels(
                panel, [wrapped(label, 28, 2) for label in row_labels(shown.iloc[estimates.index])]
            )
            panel.set_xlabel(wrapped(name))
            self._set_axis()
            return ""
        lower, upper = estimates["mean_ci_lower"].to_numpy(), estimates["mean_ci_upper"].to_numpy()
        null = int(self.term.as_ratio)
        clear, share = (lower > null) | (upper < null), 100 * (ranks + 0.5) / len(ranks)
        shades = np.where(clear, "#F0B48A", "#B3D4E8").tolist()
        width = float(np.clip(150 / len(ranks), 0.4, 2))
        panel.vlines(share, lower, upper, colors=shades, linewidth=width, zorder=0.5)
        panel.plot(share, estimates["mean"].to_numpy(), "o", color=colour(0), markersize=1 + width)
        panel.set_xlabel(wrapped(f"{name}, by percentile of effect"))
        self._set_axis()
        return f"{_count(len(shown), len(groups))} effects; orange: interval excludes {null}"


def _spanning(x: Array, observed: Array) -> Array:
    """The fewest grid points that reach across some data."""
    first = np.searchsorted(x, observed.min(), "right") - 1
    return (np.arange(len(x)) >= first) & (np.arange(len(x)) <= np.searchsorted(x, observed.max()))


def _count(shown: int, total: int) -> str:
    return f"{total:,}" if shown == total else f"{shown:,} of {total:,}"
