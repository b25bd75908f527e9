"""Differences on a grid that average, on the link scale, over the variables it leaves out."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ssanova.families import LINK_SCALE
from ssanova.inference.adjusted import Population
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
        rest = {name for name in columns(factors + offsets) if name not in grid}
        # With no rest, the fitted rows are not read, and a loaded fit has none.
        others = Population(fitted, components, set(fitted.columns(components)) - rest, _ROWS_TO_AVERAGE)
        weights = np.kron([1.0, -1.0], others.shares)
        super().__init__(fitted, crossed([grid, others.rows]), factors, offsets, weights)
        self.warn_of_extrapolation()

    def _read(self, frame: pd.DataFrame) -> Points:
        return super()._read(frame)._replace(close=self._close)


def paired_differences(
    fitted: Fitted, grid: pd.DataFrame, components: list[int], close: bool = False
) -> Prediction:
    """The sum of some components at the first row of each pair, less that at the second."""
    return Prediction(
        _Pairs(fitted, grid, components, close), components, fitted.averaged_posterior, LINK_SCALE
    )
