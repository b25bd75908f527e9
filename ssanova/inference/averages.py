"""Predictions on a grid that average, on the link scale, over the variables it leaves out."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from ssanova.families import LINK_SCALE
from ssanova.formula.reader import complete_rows
from ssanova.formula.terms import Factor
from ssanova.inference.fitted import CONSTANT, Fitted
from ssanova.inference.functional import Points
from ssanova.inference.grids import crossed
from ssanova.inference.locations import Locations, Result
from ssanova.inference.prediction import Prediction
from ssanova.solver.products import fixed_width
from ssanova.support.arrays import Array

_ROWS_TO_AVERAGE = 64


class _Combinations(Locations):
    """Each result combines a run of the grid's rows, with the weights in `contrast`.

    The basis itself averages a factor that the grid leaves out. One that the grid sets in part, as x does
    s(x, z), is averaged over the data's values of the rest.
    """

    plain = False

    def __init__(
        self,
        fitted: Fitted,
        grid: pd.DataFrame,
        terms: Sequence[int],
        offsets: Sequence[Factor],
        contrast: Sequence[float],
    ) -> None:
        columns = fitted.reader.columns
        factors = [f for f in fitted.factors(terms) if any(name in grid for name in columns([f]))]
        others = _typical_rows(fitted, [name for name in columns(factors) if name not in grid])
        super().__init__(fitted, crossed([grid, others]), factors, offsets)
        self.warn_of_extrapolation()
        self._weights = np.repeat(contrast, len(others)) / len(others)
        self.run, self.index = len(self._weights), pd.RangeIndex(len(grid) // len(contrast))
        self.present = np.ones(len(self.index), bool)

    def map(self, function: Callable[[Points], Result], size: int) -> Iterator[Result]:
        def combined(points: Points) -> Result:
            rows = np.arange(len(points.offset)).reshape(-1, self.run)
            mixing = fixed_width(rows, np.tile(self._weights, (len(rows), 1)), rows.size)
            return function(points._replace(mixing=mixing))

        return super().map(combined, size)

    def collect(self, pieces: Iterator[Array], width: int) -> Array:
        return np.hstack(list(pieces))


def _typical_rows(fitted: Fitted, columns: list[str]) -> pd.DataFrame:
    """The middle rows of equal parts of the data, in the order of these columns."""
    if not columns:
        return pd.DataFrame(index=range(1))
    frame = fitted.dataset.frame
    rows = frame.loc[complete_rows(frame, columns), columns].reset_index(drop=True).sort_values(columns)
    count = min(len(rows), _ROWS_TO_AVERAGE)
    return rows.iloc[(2 * np.arange(count) + 1) * len(rows) // (2 * count)]


def paired_differences(fitted: Fitted, grid: pd.DataFrame, terms: list[int]) -> Prediction:
    """The sum of some terms at the first row of each pair, less that at the second."""
    pairs = _Combinations(fitted, grid, terms, [], (1.0, -1.0))
    return Prediction(pairs, terms, fitted.averaged_posterior, LINK_SCALE)


def averaged_prediction(fitted: Fitted, grid: pd.DataFrame) -> Prediction:
    """The mean response. Random terms and offsets count only if the grid has their columns."""

    def known(factors: Sequence[Factor]) -> bool:
        return set(fitted.reader.columns(factors)) <= set(grid.columns)

    terms = [c for c, term in enumerate(fitted.formula.terms) if known([f for f in term.factors if f.random])]
    locations = _Combinations(fitted, grid, terms, [f for f in fitted.formula.offsets if known([f])], (1.0,))
    return Prediction(locations, [CONSTANT, *terms], fitted.averaged_posterior, fitted.family)
