"""Where two groups' curves differ, and where a curve rises or falls."""

from typing import Any

import numpy as np
import pandas as pd

from ssanova.formula.columns import (
    as_numbers,
    from_numbers,
    kind_of,
    meaning_of,
    numbers_meaning,
    observed_levels,
)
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
    is_continuous,
    joint_extent,
    variable_grid,
)
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing

# The rows of a group that count as being at a value of a continuous variable: the nearest ones.
_NEAR_SHARE, _FEWEST_NEAR = 0.25, 30
_STEP = 1e-2  # Of a derivative's central difference, as a share of the grid's own.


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
    reader, (settings, population) = fitted.reader, _read_request(fitted, "difference", (x, group), at)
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


def derivative_table(
    fitted: Fitted, x: str, at: Any, alpha: float, simultaneous: bool, seed: int
) -> pd.DataFrame:
    """The slope of the population curve for each unit of `x`, or each day, where there are data."""
    settings, population = _read_request(fitted, "derivative", (x,), at)
    if not is_continuous(fitted, x):
        raise SSANOVAError(f"{x!r} enters the model by its levels, so it has no slope. Use contrast().")
    components = [component for component, columns in population.items() if x in columns]
    components += [c for c in fitted.labels if fitted.offsets([c]) and x in fitted.columns([c])]
    if not components:
        raise SSANOVAError(f"{x!r} is in no population term, so the population's curve is flat.")
    crossing = {name: value for name, value in settings.items() if name in fitted.columns(components)}
    frame = joint_extent(fitted, [x, *crossing])
    rows = _rows_with(frame, crossing, np.arange(len(frame)), "The data have")
    if frame[x].iloc[rows].nunique() < 2:
        raise SSANOVAError(f"{x!r} has only one value{_where(crossing)}.")
    along = _grid_over(fitted, frame[x].iloc[rows])
    numbers = as_numbers(along, x)
    ends = (numbers[:, None] + np.outer(np.gradient(numbers), [_STEP, -_STEP])).clip(numbers[0], numbers[-1])
    pairs = pd.Series(from_numbers(ends.ravel(), along), name=x)
    rises = paired_differences(fitted, pairs.to_frame().assign(**settings), components, close=True)
    runs = -np.diff(as_numbers(pairs, x))[::2]
    return pd.concat([along, rises.summary_frame(alpha, simultaneous, seed=seed).div(runs, axis=0)], axis=1)


def _read_request(
    fitted: Fitted, what: str, varying: tuple[str, ...], at: Any
) -> tuple[dict[str, Any], dict[int, list[str]]]:
    """The checked settings, and the columns of each population term. The first variable is the axis."""
    for name in varying:
        check_variable(fitted, name)
    reader, settings, (x, *others) = fitted.reader, check_settings(fitted, at, varying), varying
    for name, value in settings.items():
        if np.ndim(value) or pd.isna(value):
            raise SSANOVAError(f"at= takes one value for each variable here, but {name!r} has {value!r}.")
    if kind_of(fitted.extent[x]) == "label" or x in (*others, *id_columns(fitted, reader.predictors)):
        raise SSANOVAError(f"A {what} runs along a numeric variable, but {x!r} is a factor.")
    random = reader.columns(factor for factor in fitted.formula.factors if factor.random)
    population = {c: reader.columns(t.factors) for c, t in enumerate(fitted.formula.terms) if not t.random}
    for name in (settings.keys() & set(random)).difference(*population.values()):
        raise SSANOVAError(f"A {what} is for the population, so at= cannot set {name!r}.")
    return settings, population


def _shared_range(
    fitted: Fitted, x: str, group: str, levels: tuple[Any, Any], settings: dict[str, Any]
) -> pd.Series:
    """A grid over the values of `x` that both levels reach, among the rows at the settings."""
    frame = joint_extent(fitted, [x, group, *settings])
    numbers, ends = as_numbers(frame[x], x), []
    for level in levels:
        rows = np.flatnonzero(frame[group].isin([level]))
        if not len(rows):
            known, loss = observed_levels(frame[group]), fitted.reader.losses.get(group, Loss())
            raise SSANOVAError(
                f"{group!r} has no level {level!r}. Its levels are {listing(known, 20)}.{loss.explain(level)}"
            )
        rows = _rows_with(frame, settings, rows, f"The level {level!r} of {group!r} has")
        ends.append((numbers[rows].min(), numbers[rows].max()))
    if levels[0] == levels[1]:
        raise SSANOVAError(f"A difference needs two different levels, but both are {levels[0]!r}.")
    low, high = max(end[0] for end in ends), min(end[1] for end in ends)
    if low >= high:
        raise SSANOVAError(
            f"The levels {listing(levels)} of {group!r} share no range of {x!r}{_where(settings)}."
        )
    return _grid_over(fitted, frame[x][(numbers >= low) & (numbers <= high)])


def _grid_over(fitted: Fitted, column: pd.Series) -> pd.Series:
    grid = variable_grid(fitted, str(column.name), curve_points(fitted, str(column.name)), column)
    return grid.astype(float) if kind_of(grid) == "number" else grid.infer_objects()


def _where(settings: dict[str, Any]) -> str:
    where = " and ".join(f"{name!r} is {listing([value])}" for name, value in settings.items())
    return where and f" where {where}"


def _rows_with(frame: pd.DataFrame, settings: dict[str, Any], rows: Array, owner: str) -> Array:
    """Those of some rows that are at all of the settings."""
    for name, value in settings.items():
        rows = _rows_at(frame[name], value, rows)
        if not len(rows):
            raise SSANOVAError(f"{owner} no rows{_where(settings)}.")
    return rows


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
