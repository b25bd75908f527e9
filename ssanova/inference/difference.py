"""Where two groups' curves differ."""

from typing import Any

import numpy as np
import pandas as pd

from ssanova.formula.columns import as_numbers, kind_of, meaning_of, numbers_meaning, observed_levels
from ssanova.formula.losses import Loss
from ssanova.inference.averages import paired_differences
from ssanova.inference.fitted import Fitted
from ssanova.inference.grids import (
    FEW_LEVELS,
    check_settings,
    check_variable,
    crossed,
    curve_points,
    id_columns,
    variable_grid,
)
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing

# The rows of a group that count as being at a value of a continuous variable: the nearest ones.
_NEAR_SHARE, _FEWEST_NEAR = 0.25, 30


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
    reader = fitted.reader
    if kind_of(fitted.extent[x]) == "label" or x in (group, *id_columns(fitted, reader.predictors)):
        raise SSANOVAError(f"A difference runs along a numeric variable, but {x!r} is a factor.")
    random = reader.columns(factor for factor in fitted.formula.factors if factor.random)
    population = {c: reader.columns(t.factors) for c, t in enumerate(fitted.formula.terms) if not t.random}
    for name in (settings.keys() & set(random)).difference(*population.values()):
        raise SSANOVAError(f"A difference is for the population, so at= cannot set {name!r}.")
    terms = [component for component, columns in population.items() if group in columns]
    if not terms:
        curve = next(factor for factor in reader.predictors if x in reader.columns([factor]))
        remedy = f" Add {curve.label}*{group}." * (curve.call in ("", "s") and curve.by is None)
        raise SSANOVAError(f"{group!r} is in no population term, so its levels share one curve.{remedy}")
    crossing = {name: value for name, value in settings.items() if any(name in population[c] for c in terms)}
    along = _shared_range(fitted, x, group, levels, crossing)
    grid = crossed([along, pd.Series(levels, name=group)]).assign(**settings)
    prediction = paired_differences(fitted, grid, terms)
    return pd.concat([along, prediction.summary_frame(alpha, simultaneous, seed=seed)], axis=1)


def _shared_range(
    fitted: Fitted, x: str, group: str, levels: tuple[Any, Any], settings: dict[str, Any]
) -> pd.Series:
    """A grid over the values of `x` that both levels reach, among the rows at the settings."""
    frame = fitted.extent[[x, group, *settings]].dropna()
    numbers, ends = as_numbers(frame[x], x), []
    where = " and ".join(f"{name!r} is {listing([value])}" for name, value in settings.items())
    where = where and f" where {where}"
    for level in levels:
        rows = np.flatnonzero(frame[group].isin([level]))
        if not len(rows):
            known, loss = observed_levels(frame[group]), fitted.reader.losses.get(group, Loss())
            raise SSANOVAError(
                f"{group!r} has no level {level!r}. Its levels are {listing(known, 20)}.{loss.explain(level)}"
            )
        for name, value in settings.items():
            rows = _rows_at(frame[name], value, rows)
            if not len(rows):
                raise SSANOVAError(f"The level {level!r} of {group!r} has no rows{where}.")
        ends.append((numbers[rows].min(), numbers[rows].max()))
    if levels[0] == levels[1]:
        raise SSANOVAError(f"A difference needs two different levels, but both are {levels[0]!r}.")
    low, high = max(end[0] for end in ends), min(end[1] for end in ends)
    if low >= high:
        raise SSANOVAError(f"The levels {listing(levels)} of {group!r} share no range of {x!r}{where}.")
    grid = variable_grid(fitted, x, curve_points(fitted, x), frame[x][(numbers >= low) & (numbers <= high)])
    return grid.astype(float) if kind_of(grid) == "number" else grid.infer_objects()


def _rows_at(column: pd.Series, value: Any, rows: Array) -> Array:
    """Those of some rows that have a level, or that lie near a value of a continuous variable."""
    name = str(column.name)
    if kind_of(column) == "label":
        equal = column.isin([value]).to_numpy()
        if not equal.any():
            known = listing(observed_levels(column), 20)
            raise SSANOVAError(f"{name!r} has no level {value!r}. Its levels are {known}.")
        return rows[equal[rows]]
    target = numbers_meaning(pd.Series([value], name=name), meaning_of(column), name)
    distances = np.abs(as_numbers(column, name) - target)
    if distances.min() == 0 and column.nunique() <= FEW_LEVELS:
        return rows[distances[rows] == 0]
    reach = np.quantile(distances[rows], np.clip(_FEWEST_NEAR / len(rows), _NEAR_SHARE, 1))
    return rows[distances[rows] <= reach]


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
