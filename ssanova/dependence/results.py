"""What the distance correlation tests return."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from ssanova.dependence.graph import draw_graph

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class DcorTest:
    """A permutation test of independence.

    Attributes
    ----------
    statistic : float
        The distance correlation R.
    pvalue : float
        The share of orders, the observed one included, whose R is at least the observed one.
    null_mean : float
        The mean of R over the permutations: what R would be with no dependence.
    permuted : str
        What the permutations moved.
    permutations, nobs : int
        The numbers of permutations and of rows.
    """

    statistic: float
    pvalue: float
    null_mean: float
    permuted: str
    permutations: int
    nobs: int

    def __repr__(self) -> str:
        return (
            f"DcorTest(statistic={self.statistic:.4f}, pvalue={self.pvalue:.3g}, "
            f"null_mean={self.null_mean:.4f}, permuted={self.permuted!r}, "
            f"permutations={self.permutations}, nobs={self.nobs})"
        )


@dataclass(frozen=True, eq=False)
class DcorTable:
    """Permutation tests of every pair of blocks.

    Attributes
    ----------
    table : DataFrame
        A row for each pair: `x`, `y`, `dcor`, `null_mean`, `pvalue`, and `permuted`, which says what the
        permutations moved.
    permutations, nobs : int
        The numbers of permutations and of rows.
    """

    table: pd.DataFrame
    permutations: int
    nobs: int

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the blocks as a graph whose edges show each pair's R, p-value and null mean.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib Figure
        """
        return draw_graph(self.table, ax)

    def __repr__(self) -> str:
        return f"{self._title}\n{self._rounded.to_string(index=False)}"

    def _repr_html_(self) -> str:
        # MathJax would read a name's dollar signs as mathematics.
        table = self._rounded.to_html(index=False, border=0, classes=["tex2jax_ignore", "mathjax_ignore"])
        return f"<p><b>{self._title}</b></p>\n{table}"

    @property
    def _title(self) -> str:
        return f"Distance correlation: {self.nobs:,} rows, {self.permutations:,} permutations"

    @property
    def _rounded(self) -> pd.DataFrame:
        formats = {"dcor": "{:.3f}", "null_mean": "{:.3f}", "pvalue": "{:.3g}"}
        return self.table.assign(
            **{name: self.table[name].map(form.format) for name, form in formats.items()}
        )
