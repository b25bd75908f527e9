"""Curves of the mean response, in a grid of panels."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ssanova.formula.reader import complete_rows
from ssanova.inference.adjusted import adjusted_means
from ssanova.inference.fitted import Fitted
from ssanova.inference.grids import (
    check_settings,
    check_variable,
    crossed,
    curve_points,
    is_discrete,
    period_of,
    variable_grid,
)
from ssanova.report import marks
from ssanova.report.scales import Scale
from ssanova.report.text import percent, settings_text, value_text
from ssanova.report.variables import is_ordered
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing
from ssanova.support.figures import GREY, panels, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DEFAULT_COUNTS = {"by": 4, "row": 3, "col": 3}
_MOST_VALUES = {"x": 60, "by": 12, "row": 8, "col": 8}


def plot_prediction(
    fitted: Fitted, roles: dict[str, Any], at: Any, ax: Axes | None, alpha: float, data: bool
) -> Figure:
    """`roles` gives the variables for "x", "by", "row" and "col"; the last three may be None."""
    layout = _Layout(fitted, roles, at, ax)
    estimates = adjusted_means(fitted, layout.grid, alpha)
    rows, columns, curves = (layout.count(role) for role in ("row", "col", "by"))
    size = (6.0, 4.2) if rows * columns == 1 else (3.6, 3.2) if rows == 1 else (3.3, 2.5)
    figure, axes = panels(rows * columns, ax=ax, columns=columns, size=size, sharex=True, sharey=True)
    by, length = layout.names.get("by"), layout.count("x")
    shades = marks.series_colours(
        curves, by is not None and (is_ordered(fitted, by) or not is_discrete(fitted, by))
    )
    for position, (panel, (row, column)) in enumerate(
        zip(axes, product(range(rows), range(columns)), strict=True)
    ):
        handles = []
        for curve, shade in enumerate(shades):
            start, place = (position * curves + curve) * length, {"row": row, "col": column, "by": curve}
            handles.append(layout.draw(panel, estimates.iloc[start : start + length], place, shade))
            if data:
                layout.draw_observations(panel, place, shade)
        layout.dress(panel)
        if len(axes) > 1:
            panel.set_title(wrapped(layout.describe({"row": row, "col": column})), fontsize=10)
            panel.set_xlabel(panel.get_xlabel() if row == rows - 1 else "")
        panel.set_ylabel(wrapped(_mean_name(fitted), 24 if rows > 1 else 36) if column == 0 else "")
    if layout.scale is not None:
        marks.make_room_for_data(axes[0])
    if by is not None:
        labels = [value_text(value) for value in layout.values["by"]]
        marks.add_legend(axes[0], handles, labels, by, beside=len(axes) > 1)
    _trim_ticks(axes[0], fitted)
    note = layout.small_print(alpha, single=len(axes) == 1)
    if len(axes) == 1:
        marks.add_title(axes[0], "", note)
    else:
        figure.suptitle(wrapped(note, 52 * columns), fontsize=8, color=GREY)
    return figure


class _Layout:
    """The variable and the values in each role, and the values that are held fixed."""

    def __init__(self, fitted: Fitted, roles: dict[str, Any], at: Any, ax: Axes | None) -> None:
        self.fitted, self.frame = fitted, fitted.dataset.frame
        self.names = {role: name for role, name in roles.items() if name is not None or role == "x"}
        for name in self.names.values():
            check_variable(fitted, name)
        if len(set(self.names.values())) < len(self.names):
            raise SSANOVAError(f"x, by, row and col must differ, but are {listing(self.names.values())}.")
        given = {name: _as_values(name, value) for name, value in check_settings(fitted, at, ()).items()}
        self._give_roles([name for name, values in given.items() if len(values) > 1])
        self.fixed = [values for name, values in given.items() if name not in self.names.values()]
        x = self.names["x"]
        self.scale = None if is_discrete(fitted, x) else Scale(self.frame[x], x)
        if ax is not None and ax.name == "polar":
            if self.scale is None:
                raise SSANOVAError(f"Polar axes take a continuous variable, which {x!r} is not.")
            self.scale = self.scale.suited_to(ax, period_of(fitted, fitted.labels, x))
        ordered = [role for role in ("row", "col", "by", "x") if role in self.names]
        self.values = {
            role: given[self.names[role]] if self.names[role] in given else self._default(role)
            for role in ordered
        }
        for role, values in self.values.items():
            if len(values) > _MOST_VALUES[role] and (role != "x" or self.scale is None):
                raise SSANOVAError(
                    f"{role}={values.name!r} has {len(values):,} values; the limit is {_MOST_VALUES[role]}. "
                    f"Choose some with at={{{values.name!r}: [...]}}."
                )
        self.grid = crossed([*self.fixed, *self.values.values()])

    def _give_roles(self, varying: list[str]) -> None:
        """A variable with several values in `at` takes the first role that is free."""
        for name in (name for name in varying if name not in self.names.values()):
            role = next((role for role in ("by", "col", "row") if role not in self.names), None)
            if role is None:
                raise SSANOVAError(f"at= gives {name!r} several values, but by, row and col are all taken.")
            self.names[role] = name

    def _default(self, role: str) -> pd.Series:
        name = self.names[role]
        if is_discrete(self.fitted, name):
            return variable_grid(self.fitted, name, 0)
        if role == "x" and self.scale is not None:
            return self.scale.grid(curve_points(self.fitted, name))[1][name]
        scale = Scale(self.frame[name], name)
        return scale.values(scale.quantiles(_DEFAULT_COUNTS[role]))

    def count(self, role: str) -> int:
        return len(self.values[role]) if role in self.values else 1

    def describe(self, place: dict[str, int]) -> str:
        return _settings([self.values[role].iloc[[k]] for role, k in place.items() if role in self.values])

    def _rows(self, place: dict[str, int]) -> Array:
        """The fitted rows with these levels. Continuous variables select nothing."""
        rows = complete_rows(self.frame, [self.names["x"]])
        for role, k in place.items():
            if role in self.values and is_discrete(self.fitted, self.names[role]):
                rows &= self.frame[self.names[role]].isin(self.values[role].iloc[[k]]).to_numpy()
        return rows

    def _shift(self, place: dict[str, int]) -> float:
        """How far one of `by`'s points lies from the level along the axis."""
        return (place["by"] - (self.count("by") - 1) / 2) * min(0.16, 0.7 / self.count("by"))

    def draw_observations(self, panel: Axes, place: dict[str, int], shade: Any) -> None:
        """A sample of the responses at this curve's levels, and at any that are held fixed."""
        is_own = "by" in self.names and is_discrete(self.fitted, self.names["by"])
        if place["by"] and not is_own:
            return
        chosen, name = self._rows(place), self.names["x"]
        for values in (values for values in self.fixed if is_discrete(self.fitted, str(values.name))):
            chosen &= self.frame[values.name].isin(values).to_numpy()
        if self.scale is None:
            codes = pd.Index(self.values["x"]).get_indexer(self.frame[name])
            x, jitter = codes + self._shift(place) * is_own, 0.06 if is_own else 0.2
            chosen &= codes >= 0
        else:
            x, jitter = self.scale.observed, 0.0
        if len(rows := np.flatnonzero(chosen)):
            rows = rows[marks.thinned(len(rows), marks.MOST_DOTS)]
            response = self.fitted.reader.response.encode(self.frame.iloc[rows])
            marks.draw_dots(panel, x[rows], response, shade if is_own else GREY, jitter)

    def draw(self, panel: Axes, estimates: pd.DataFrame, place: dict[str, int], shade: Any) -> Any:
        curves, scale = self.count("by"), self.scale
        if scale is None:
            return marks.draw_points(panel, np.arange(len(estimates)) + self._shift(place), estimates, shade)
        own = scale.observed[self._rows(place)]
        if "by" in self.names and is_discrete(self.fitted, self.names["by"]):
            marks.draw_data(panel, scale, own, shade, place["by"], curves)
        elif place["by"] == 0:
            marks.draw_data(panel, scale, own)
        x = scale.place(self.values["x"])
        order = np.argsort(x)
        return marks.draw_curve(panel, x[order], estimates.iloc[order], shade, 0.2 if curves < 3 else 0.1)

    def dress(self, panel: Axes) -> None:
        if self.scale is not None:
            self.scale.dress(panel)
            x = self.scale.place(self.values["x"])
            if not self.scale.is_wound:
                panel.set_xlim(*((x.min(), x.max()) if np.ptp(x) else self.scale.limits))
            return
        marks.label_levels(panel, [wrapped(value_text(value), 18, 2) for value in self.values["x"]])
        panel.set_xlabel(wrapped(self.names["x"]))

    def small_print(self, alpha: float, single: bool) -> str:
        held = self.fixed + [self.values[role] for role in ("row", "col") if single and role in self.values]
        averaged = [name for name in self.fitted.columns(self.fitted.labels) if name not in self.grid]
        parts = [f"{percent(1 - alpha)} pointwise intervals"]
        parts += [f"at {_settings(held)}"] * bool(held)
        others = ", ".join(averaged) if len(averaged) <= 6 else f"{len(averaged)} other variables"
        parts += [f"averaged over {others}"] * bool(averaged)
        return "; ".join(parts)


def _as_values(name: str, value: Any) -> pd.Series:
    values = pd.Series(list(value) if pd.api.types.is_list_like(value) else [value], name=name)
    if values.empty or values.isna().any():
        raise SSANOVAError(f"at= needs one or more values for {name!r}, none missing, but has {value!r:.60}.")
    return values


def _settings(values: list[pd.Series]) -> str:
    return settings_text({column.name: column.iloc[0] for column in values})


def _mean_name(fitted: Fitted) -> str:
    response = fitted.reader.response
    if not fitted.family.is_probability:
        return response.name if fitted.family.quadratic else f"Mean {response.name}"
    return f"Probability of {response.name}" + ("" if response.event is None else f" = {response.event}")


def _trim_ticks(panel: Axes, fitted: Fitted) -> None:
    """The room left for the data must not be labelled with impossible means."""
    low, high = panel.get_ylim()
    least, most = fitted.family.distribution.means
    if low < least or high > most:
        ticks = np.asarray(panel.get_yticks())
        panel.set_yticks(ticks[(ticks >= max(low, least - 1e-9)) & (ticks <= min(high, most + 1e-9))])
