"""Where two groups' curves differ."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from ssanova.formula.columns import as_numbers, observed_levels
from ssanova.inference.fitted import Fitted
from ssanova.inference.functional import Points
from ssanova.inference.grids import (
    check_settings,
    check_variable,
    crossed,
    curve_points,
    given_factors,
    is_discrete,
    variable_grid,
)
from ssanova.inference.locations import Locations, Result
from ssanova.inference.prediction import Prediction
from ssanova.solver.families import Gaussian
from ssanova.solver.products import fixed_width
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing


class _Pairs(Locations):
    """Rows in pairs, each of which gives its first row less its second."""

    def map(self, function: Callable[[Points], Result], size: int) -> Iterator[Result]:
        count = len(self.frame) // 2
        mixing = fixed_width(
            np.arange(2 * count).reshape(count, 2), np.tile([1.0, -1.0], (count, 1)), 2 * count
        )
        return super().map(lambda points: function(points._replace(mixing=mixing)), len(self.frame))

    def collect(self, pieces: Iterator[Array], width: int) -> Array:
        self.index = pd.RangeIndex(len(self.frame) // 2)
        return next(pieces)


def paired_differences(fitted: Fitted, grid: pd.DataFrame, terms: list[int]) -> Prediction:
    """The sum of some terms at the first row of each pair, less that at the second."""
    pairs = _Pairs(fitted, grid, given_factors(fitted, terms, list(grid)), [])
    pairs.warn_of_extrapolation()
    return Prediction(pairs, terms, fitted.averaged_posterior, Gaussian())


def difference_table(
    fitted: Fitted,
    x: str,
    group: str,
    levels: tuple[Any, Any],
    at: Any,
    alpha: float,
    simultaneous: bool,
    seed: int,
) -> pd.DataFrame:
    """The first level's population curve less the second's, where both have data."""
    for name in (x, group):
        check_variable(fitted, name)
    settings = check_settings(fitted, at, (x, group))
    for name, value in settings.items():
        if np.ndim(value) or pd.isna(value):
            raise SSANOVAError(f"at= takes one value for each variable here, but {name!r} has {value!r}.")
    if x == group or is_discrete(fitted, x):
        raise SSANOVAError(f"A difference runs along a numeric variable, but {x!r} is a factor.")
    reader = fitted.reader
    terms = [
        c for c, t in enumerate(fitted.formula.terms) if not t.random and group in reader.columns(t.factors)
    ]
    if not terms:
        raise SSANOVAError(
            f"{group!r} is in no population term, so its levels share one curve. Add s({x})*{group}."
        )
    along = _shared_range(fitted, x, group, levels)
    grid = crossed([along, pd.Series(levels, name=group)]).assign(**settings)
    prediction = paired_differences(fitted, grid, terms)
    return pd.concat([along, prediction.summary_frame(alpha, simultaneous, seed=seed)], axis=1)


def _shared_range(fitted: Fitted, x: str, group: str, levels: tuple[Any, Any]) -> pd.Series:
    frame = fitted.dataset.frame[[x, group]].dropna()
    numbers, ends = as_numbers(frame[x], x), []
    for level in levels:
        rows = frame[group].isin([level]).to_numpy()
        if not rows.any():
            known = observed_levels(frame[group])
            raise SSANOVAError(f"{group!r} has no level {level!r}. Its levels are {listing(known, 20)}.")
        ends.append((numbers[rows].min(), numbers[rows].max()))
    if levels[0] == levels[1]:
        raise SSANOVAError(f"A difference needs two different levels, but both are {levels[0]!r}.")
    low, high = max(end[0] for end in ends), min(end[1] for end in ends)
    if low >= high:
        raise SSANOVAError(f"The levels {listing(levels)} of {group!r} share no range of {x!r}.")
    return variable_grid(fitted, x, curve_points(fitted, x), frame[x][(numbers >= low) & (numbers <= high)])


def regions_of(table: pd.DataFrame) -> pd.DataFrame:
    """The runs of a difference table whose intervals exclude zero, with the area between curve and axis."""
    along, mean = table.iloc[:, 0], table["mean"].to_numpy()
    signs = (table["mean_ci_lower"] > 0).to_numpy(int) - (table["mean_ci_upper"] < 0).to_numpy(int)
    breaks = np.flatnonzero(np.diff(signs, prepend=2, append=2))
    starts, stops = breaks[:-1][signs[breaks[:-1]] != 0], breaks[1:][signs[breaks[:-1]] != 0]
    numbers = as_numbers(along, str(along.name))
    areas = [abs(np.trapezoid(mean[a:b], numbers[a:b])) for a, b in zip(starts, stops, strict=True)]
    ends = {"start": along.array[starts], "end": along.array[stops - 1]}
    return pd.DataFrame({**ends, "sign": signs[starts], "area": np.array(areas, float)})
