"""The results of `difference` and `derivative`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ssanova.formula.columns import kind_of
from ssanova.inference.difference import regions_of
from ssanova.report.marks import add_legend, add_title, draw_curve, draw_zero
from ssanova.report.scales import Scale
from ssanova.report.text import number, percent, value_text
from ssanova.support.figures import colour, ink, panels, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ssanova.report.tables import Report


@dataclass(frozen=True, eq=False)
class _Band(ABC):
    """A curve in its band, which may exclude zero. `period` is one turn of polar axes."""

    table: pd.DataFrame
    quantity: str
    alpha: float
    simultaneous: bool
    period: float | None
    at: Mapping[str, Any] = field(kw_only=True)

    @property
    @abstractmethod
    def _words(self) -> tuple[str, str, str]:
        """The title, what the curve measures, and a sentence's opening."""

    @abstractmethod
    def _meaning(self, sign: int) -> str:
        """That of a region."""

    @property
    def regions(self) -> pd.DataFrame:
        """The stretches where the band excludes zero."""
        return regions_of(self.table)

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the curve in its band, and shade the regions where the band excludes zero.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib Figure
        """
        figure, (panel,) = panels(ax=ax, size=(5.6, 3.8))
        along, regions = self.table.iloc[:, 0], self.regions
        scale, shown = Scale(along, str(along.name), may_cut=False).suited_to(panel, self.period), {}
        scale.dress(panel)
        draw_zero(panel)
        draw_curve(panel, scale.observed, self.table, ink(0.87), opacity=0.16)
        extent = panel.get_ylim()
        for sign in regions["sign"].unique():
            own, shade = regions[regions["sign"] == sign], colour(int(sign < 0))
            look: dict[str, Any] = {"facecolor": (shade, 0.15), "edgecolor": (shade, 0.4), "linewidth": 0.6}
            for start, end in zip(scale.place(own["start"]), scale.place(own["end"]), strict=True):
                shown[self._meaning(sign)] = panel.fill_between(
                    np.linspace(start, end, 50 if scale.is_wound else 2), *extent, zorder=0, **look
                )
        panel.set_ylim(extent)
        if shown:
            add_legend(panel, list(shown.values()), list(shown), "")
        title, measured, _ = self._words
        panel.set(xlim=panel.get_xlim() if scale.is_wound else scale.limits, ylabel=wrapped(measured))
        verdict = "shaded where it excludes zero" if shown else "it includes zero throughout"
        add_title(panel, title + self._where, f"{self._band}; {verdict}")
        return figure

    @property
    def _where(self) -> str:
        settings = ", ".join(f"{name} = {value_text(value)}" for name, value in self.at.items())
        return settings and f" at {settings}"

    @property
    def _band(self) -> str:
        return f"{percent(1 - self.alpha)} {'simultaneous' if self.simultaneous else 'pointwise'} band"

    def _report(self) -> Report:
        from ssanova.report.tables import Report, Table

        along = self.table.iloc[:, 0]
        ends = along.iloc[[0, -1]]

        def position(value: Any) -> str:
            if isinstance(value, float):  # Enough digits to tell the grid's points apart.
                return number(value, 3 + len(f"{ends.abs().max() / (ends.max() - ends.min()):.0f}"))
            return value_text(value.round("s"))

        lead = [
            f"{self._words[2]}{self._where}, along {along.name} "
            f"from {position(ends.iloc[0])} to {position(ends.iloc[1])}."
        ]
        rows = [
            (self._meaning(row.sign), position(row.start), position(row.end), number(row.area))
            for row in self.regions.itertuples()
        ]
        if not rows:
            return Report([*lead, f"The {self._band} includes zero throughout."], [], [])
        title = f"Where the {self._band} excludes zero"
        return Report(lead, [Table(title, ["", "start", "end", "area"], rows, "lrrr")], [])

    def __repr__(self) -> str:
        return self._report().as_text()

    def _repr_html_(self) -> str:
        return self._report().as_html()


@dataclass(frozen=True, eq=False, repr=False)
class Difference(_Band):
    """One group's population curve less another's, from `SSANOVAResults.difference`.

    Attributes
    ----------
    table : DataFrame
        The variable along the curves, then `mean`, `mean_se`, `mean_ci_lower` and `mean_ci_upper`.
    regions : DataFrame
        A row for each stretch where the band excludes zero: `start`, `end`, `sign` (1 where the first level
        is higher, else -1) and `area`, between the curve and zero. It may be empty.
    quantity : str
        What is subtracted: the response, on the link scale.
    group : str
        The column of the groups.
    levels : tuple
        The two groups.
    alpha : float
        One minus the level of the band.
    simultaneous : bool
        Whether the band covers the whole curve at once.
    at : dict
        The values at which other variables were held.
    """

    group: str
    levels: tuple[Any, Any]

    @property
    def _words(self) -> tuple[str, str, str]:
        (first, second), measured = map(value_text, self.levels), f"Difference in {self.quantity}"
        return (
            f"{self.group}: {first} − {second}",
            measured,
            f"{measured} for {self.group}: {first} minus {second}",
        )

    def _meaning(self, sign: int) -> str:
        return f"{value_text(self.levels[int(sign < 0)])} is higher"


@dataclass(frozen=True, eq=False, repr=False)
class Derivative(_Band):
    """The slope of the population curve, from `SSANOVAResults.derivative`.

    Attributes
    ----------
    table : DataFrame
        The variable along the curve, then `mean`, `mean_se`, `mean_ci_lower` and `mean_ci_upper`, for each
        unit of the variable, or each day of a date or duration.
    regions : DataFrame
        A row for each stretch where the band excludes zero: `start`, `end`, `sign` (1 where the curve rises,
        else -1) and `area`, which is how far it rises or falls there. It may be empty.
    quantity, alpha, simultaneous, at
        As for `Difference`.
    """

    @property
    def _words(self) -> tuple[str, str, str]:
        along = self.table.iloc[:, 0]
        measured = f"Change in {self.quantity} per " + ("unit" if kind_of(along) == "number" else "day")
        return f"Slope along {along.name}", measured, measured

    def _meaning(self, sign: int) -> str:
        return "rises" if sign > 0 else "falls"
