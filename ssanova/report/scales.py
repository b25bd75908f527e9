"""How a continuous column is laid along an axis."""

from __future__ import annotations

from copy import copy
from datetime import UTC
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ssanova.formula.columns import as_dates, as_numbers, from_numbers, kind_of
from ssanova.report.text import value_text
from ssanova.support.arrays import Array
from ssanova.support.figures import wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNITS_IN_A_DAY = {"days": 1, "hours": 24, "minutes": 1_440, "seconds": 86_400}


class Scale:
    """Numbers, dates or durations. Where a long tail would crowd the rest, the axis is logarithmic or is cut.

    `observed` has the position of each value of the column, and `limits` the positions shown.
    """

    def __init__(self, column: pd.Series, name: str, may_cut: bool = True) -> None:
        self.name, self.kind, self._like = name, kind_of(column), column.dropna().iloc[:1]
        self._factor, self._unit, self._origin = 1.0, "", _position_of_1970() if self.kind == "date" else 0.0
        self.observed, self.is_wound = self.place(column), False
        if self.kind == "duration":
            longest = np.nanmax(np.abs(self.observed))
            self._unit = next((u for u, count in _UNITS_IN_A_DAY.items() if longest * count > 3), "seconds")
            self._factor = _UNITS_IN_A_DAY[self._unit]
            self.observed = self.observed * self._factor
        known = self.observed[~np.isnan(self.observed)]
        low, high = known.min(), known.max()
        bulk = np.quantile(known, [0.05, 0.95])
        crowding = np.ptp(bulk) / (high - low) if high > low else 1.0
        self.log = bool(
            self.kind != "date"
            and 0 < 30 * low < high
            and crowding < 0.35
            and np.log(bulk[1] / bulk[0]) > 0.25 * np.log(high / low)
        )
        if may_cut and not self.log and 0 < crowding < 0.1:
            near = known[np.abs(known - bulk.mean()) < 2.5 * np.ptp(bulk)]
            low, high = near.min(), near.max()
        self.limits, self._beyond = (low, high), int(((known < low) | (known > high)).sum())

    def suited_to(self, panel: Axes, period: float | None) -> Scale:
        """On polar axes, positions are angles. One turn is the period, or else a little over the range."""
        if panel.name != "polar":
            return self
        wound, numbers = copy(self), (self.observed - self._origin) / self._factor
        wound._factor, wound._origin = (
            2 * np.pi / (period or 1.05 * (np.nanmax(numbers) - np.nanmin(numbers))),
            0.0,
        )
        wound.observed, wound.is_wound, wound.log, wound._beyond = numbers * wound._factor, True, False, 0
        wound.limits, wound._unit = (np.nanmin(wound.observed), np.nanmax(wound.observed)), ""
        if period and np.ptp(wound.limits) < 2 * np.pi:  # The curve closes.
            wound.limits = wound.limits[0], wound.limits[0] + 2 * np.pi
        return wound

    def _dress_circle(self, panel: Axes) -> None:
        from matplotlib.ticker import MaxNLocator

        turn = 2 * np.pi
        angles = turn * (np.floor(self.limits[0] / turn) + np.arange(8) / 8)
        if self.limits[0] % turn + np.ptp(self.limits) > turn and np.ptp(self.limits) < 0.99 * turn:
            angles = self.limits[0] + turn * np.arange(8) / 8
        values = self.values(angles)
        if self.kind == "date":
            labels = values.dt.round("min").dt.strftime("%H:%M" if self._factor >= turn else "%d %b")
        else:
            labels = values.map("{:.4g}".format if self.kind == "number" else value_text)
        panel.set_xticks(angles % turn, labels)
        panel.set_xlim(0, turn)
        panel.yaxis.labelpad = 38
        panel.yaxis.set_major_locator(MaxNLocator(4))
        panel.tick_params("y", labelsize=8)

    def place(self, column: pd.Series) -> Array:
        """The positions of some values."""
        return as_numbers(column, self.name) * self._factor + self._origin

    def values(self, positions: Array) -> pd.Series:
        """The inverse of `place`."""
        return pd.Series(from_numbers((positions - self._origin) / self._factor, self._like), name=self.name)

    def steps(self, count: int) -> Array:
        """Positions that look evenly spaced."""
        return (np.geomspace if self.log else np.linspace)(*self.limits, count)

    def rows(self, positions: Array) -> pd.DataFrame:
        """The model's columns at, or near, some positions."""
        return self.values(positions).to_frame()

    def grid(self, count: int) -> tuple[Array, pd.DataFrame]:
        """Positions across the axis, and the model's columns there."""
        # Times are rounded on the way back, which must not take them outside the data.
        inset = 0 if self.kind == "number" else 1e-6 * np.ptp(self.limits)
        rows = self.rows(self.steps(count).clip(self.limits[0] + inset, self.limits[1] - inset))
        return self.place(rows[self.name]), rows

    def fraction(self, positions: Array) -> Array:
        """How far along the axis each position is."""
        warp: Any = np.log if self.log else np.asarray
        low, high = warp(self.limits)
        return (warp(positions) - low) / ((high - low) or 1)

    def quantiles(self, count: int) -> Array:
        """Round positions near the middles of `count` equal parts of the data."""
        middles = np.nanquantile(self.observed, (np.arange(count) + 0.5) / count, method="nearest")
        gaps = np.diff(np.unique(middles))
        spread = gaps.min() if len(gaps) else np.nanstd(self.observed) or 1
        rounded = middles.round(-int(np.floor(np.log10(spread / 3))))
        return np.unique(np.clip(rounded, np.nanmin(self.observed), np.nanmax(self.observed)))

    @property
    def label(self) -> str:
        notes = [self._unit] * bool(self._unit) + [f"{self._beyond:,} beyond the axis"] * bool(self._beyond)
        return wrapped(f"{self.name} ({'; '.join(notes)})" if notes else self.name)

    def dress(self, panel: Axes, side: str = "x") -> None:
        """Give a panel's x or y axis this scale and label."""
        from matplotlib import dates, ticker

        axis = getattr(panel, f"{side}axis")
        axis.set_label_text(self.label)
        if self.is_wound:
            self._dress_circle(panel)
        elif self.log:
            panel.set(**{f"{side}scale": "log"})
            if self.limits[0] > 1e-4 and self.limits[1] < 1e5:
                axis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
            axis.set_minor_formatter(ticker.NullFormatter())
        elif self.kind == "date":
            zone = as_dates(self._like).dt.tz or UTC  # Naive times must not move to the style's time zone.
            axis.axis_date(zone)
            locator = dates.AutoDateLocator(zone, minticks=3, maxticks=8)
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
        elif isinstance(axis.get_major_formatter(), ticker.ScalarFormatter):
            axis.get_major_formatter().set_powerlimits((-4, 5))


def _position_of_1970() -> float:
    """Our dates count days from 1970, and matplotlib's from its setting `date.epoch`."""
    from matplotlib.dates import date2num

    return float(date2num(np.datetime64("1970-01-01")))
