"""Differences on a grid that average, on the link scale, over the variables it leaves out."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ssanova.families import LINK_SCALE
from ssanova.formula.reader import complete_rows
from ssanova.inference.fitted import Fitted
from ssanova.inference.functional import Points
from ssanova.inference.grids import crossed
from ssanova.inference.locations import Locations
from ssanova.inference.prediction import Prediction

_ROWS_TO_AVERAGE = 64


class _Pairs(Locations):
    """Each result is at one of the grid's rows, less at the next.

    The basis itself averages a factor that the grid leaves out. One that the grid sets in part, as x does
    s(x, z), is averaged over the data's values of the rest.
    """

    def __init__(self, fitted: Fitted, grid: pd.DataFrame, components: Sequence[int], close: bool) -> None:
        columns, self._close = fitted.reader.columns, close
        factors = [f for f in fitted.factors(components) if any(name in grid for name in columns([f]))]
        offsets = fitted.offsets(components)
        rest = [name for name in columns(factors + offsets) if name not in grid]
        others = _typical_rows(fitted, rest)
        weights = np.repeat([1.0, -1.0], len(others)) / len(others)
        super().__init__(fitted, crossed([grid, others]), factors, offsets, weights)
        self.warn_of_extrapolation()

    def _read(self, frame: pd.DataFrame) -> Points:
        return super()._read(frame)._replace(close=self._close)


def _typical_rows(fitted: Fitted, columns: list[str]) -> pd.DataFrame:
    """The middle rows of equal parts of the data, in the order of these columns."""
    if not columns:
        return pd.DataFrame(index=range(1))
    frame = fitted.dataset.frame
    rows = frame.loc[complete_rows(frame, columns), columns].reset_index(drop=True).sort_values(columns)
    count = min(len(rows), _ROWS_TO_AVERAGE)
    return rows.iloc[(2 * np.arange(count) + 1) * len(rows) // (2 * count)]


def paired_differences(
    fitted: Fitted, grid: pd.DataFrame, components: list[int], close: bool = False
) -> Prediction:
    """The sum of some components at the first row of each pair, less that at the second."""
    return Prediction(
        _Pairs(fitted, grid, components, close), components, fitted.averaged_posterior, LINK_SCALE
    )
