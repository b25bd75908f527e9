"""Default grids over the model's variables, and a term's effect on one."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ssanova.families import LINK_SCALE
from ssanova.formula.coders import CycleCoder, LevelCoder, NumberCoder
from ssanova.formula.columns import as_numbers, from_numbers, kind_of, observed_levels
from ssanova.formula.objects import ObjectCoder
from ssanova.formula.reader import complete_rows
from ssanova.formula.terms import Factor
from ssanova.inference.fitted import Fitted
from ssanova.inference.functional import Points
from ssanova.inference.locations import Locations
from ssanova.inference.prediction import Prediction
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, unknown_name

CURVE_POINTS = 200
_POINTS_BY_DIMENSION = (CURVE_POINTS, 50, 15, 7)
FEW_LEVELS = 30
_POINTS_PER_CYCLE, _MOST_POINTS = 24, 5_000


def check_variable(fitted: Fitted, name: Any) -> None:
    """Refuse a name that is not one of the predictors' columns."""
    if name not in (columns := fitted.reader.columns(fitted.reader.predictors)):
        raise unknown_name("variable", name, columns)


def is_discrete(fitted: Fitted, name: str) -> bool:
    """Whether a column is best shown level by level."""
    column, reader = fitted.extent[name], fitted.reader
    coders = [reader.coders[factor] for factor in reader.predictors if name in reader.columns([factor])]
    if kind_of(column) == "label" or any(isinstance(coder, ObjectCoder) for coder in coders):
        return True
    factors = [coder for coder in coders if isinstance(coder, LevelCoder)]
    distinct = column.nunique()
    if any(len(coder.levels) >= distinct for coder in factors):  # Each value is a level.
        return True
    return kind_of(column) == "number" and distinct <= (FEW_LEVELS if factors else 2)


def is_continuous(fitted: Fitted, name: str) -> bool:
    """Whether the model has a value between any two of a column's."""
    factors = [factor for factor in fitted.reader.predictors if name in fitted.reader.columns([factor])]
    return all(isinstance(fitted.reader.coders[factor], NumberCoder) for factor in factors)


def curve_points(fitted: Fitted, name: str, component: int | None = None) -> int:
    """Enough points to draw the fastest oscillation along a column: of one component, or of the whole fit."""
    uses = [zip(tensor.product.keys, tensor.used, strict=True) for tensor in fitted.design.tensors]
    splines = [f for f, kind in fitted.structure.domains.kinds.items() if kind in ("cubic", "linear")]
    along = [factor for factor in splines if name in fitted.reader.columns([factor])]
    counts = [CURVE_POINTS] + [3 * used for pairs in uses for key, used in pairs if key in along]
    factors = fitted.formula.factors if component is None else fitted.factors([component])
    for cycle in _cycles(fitted, factors, name):
        column = fitted.extent[name] if component is None else term_column(fitted, component, name)
        cycles = np.ptp(as_numbers(column.dropna(), name)) / cycle.period
        counts.append(min(int(_POINTS_PER_CYCLE * cycles), _MOST_POINTS))
    return max(counts)


def _cycles(fitted: Fitted, factors: Sequence[Factor], name: str) -> list[CycleCoder]:
    """The coders of the factors that are periodic in a column itself."""
    coders = [fitted.reader.coders[factor] for factor in factors]
    return [
        c for c in coders if isinstance(c, CycleCoder) and c.expressions[0].is_column and c.columns == [name]
    ]


def period_of(fitted: Fitted, components: Iterable[int], name: str) -> float | None:
    """The longest period that some components have in a column."""
    return max((cycle.period for cycle in _cycles(fitted, fitted.factors(components), name)), default=None)


def term_column(fitted: Fitted, component: int, name: str) -> pd.Series:
    """A fitted column. If the term only repeats along it, each value moves into the first whole cycle."""
    column, factors = fitted.extent[name], fitted.factors([component])
    cycles = _cycles(fitted, factors, name)
    if not cycles or len(cycles) < sum(name in fitted.reader.columns([factor]) for factor in factors):
        return column
    cycle, numbers = max(cycles, key=lambda coder: coder.period), as_numbers(column, name)
    clock, first = cycle.unwound(numbers), np.nanargmin(numbers)
    if np.nanmax(clock) - clock[first] <= cycle.period:
        return column
    start = numbers[first] + np.mod(-clock[first], cycle.period)
    return pd.Series(from_numbers(start + np.mod(clock, cycle.period), column), column.index, name=name)


def multiplier_of(fitted: Fitted, component: int) -> Factor | None:
    """The z of a component s(x, by=z). Its effect is shown at z = 1, which is the curve itself."""
    terms = fitted.formula.terms
    return terms[component].multiplier if 0 <= component < len(terms) else None


def shown_factors(fitted: Fitted, component: int) -> list[Factor]:
    """The factors that a component's effect varies over."""
    factors = fitted.factors([component]) + fitted.offsets([component])
    return [factor for factor in factors if factor != multiplier_of(fitted, component)]


def variable_grid(fitted: Fitted, name: str, count: int, column: pd.Series | None = None) -> pd.Series:
    """A column's levels, or `count` even steps over its range, with more where a long tail crowds it."""
    column = (fitted.extent[name] if column is None else column).dropna()
    if is_discrete(fitted, name):
        levels = observed_levels(column).infer_objects()
        categorical = isinstance(column.dtype, pd.CategoricalDtype)
        return pd.Series(levels, name=name, dtype=column.dtype if categorical else levels.dtype)
    numbers = as_numbers(column, name)
    steps = np.linspace(numbers.min(), numbers.max(), count)
    if np.ptp(np.quantile(numbers, [0.05, 0.95])) < 0.2 * np.ptp(numbers):
        steps = np.union1d(
            steps[::2], np.append(np.quantile(numbers, np.linspace(0, 1, count // 2)), steps[-1])
        )
    return pd.Series(from_numbers(steps, column), name=name)


def joint_extent(fitted: Fitted, names: list[str]) -> pd.DataFrame:
    """Where the data lie in some columns. A loaded fit that has no sketch of them together crosses them."""
    rows = fitted.extent[names].dropna()
    return rows if len(rows) else crossed([fitted.extent[name].dropna().drop_duplicates() for name in names])


def crossed(pieces: Sequence[pd.DataFrame | pd.Series]) -> pd.DataFrame:
    """Every combination of the pieces' rows; the last piece varies fastest."""
    return reduce(lambda left, right: left.merge(right, how="cross"), map(pd.DataFrame, pieces))


def term_grid(fitted: Fitted, component: int) -> pd.DataFrame:
    """A grid over the columns of one component, less any empty cells."""
    if component in fitted.grids:
        return fitted.grids[component].copy()
    reader, frame, factors = fitted.reader, fitted.extent, shown_factors(fitted, component)
    if not factors:
        return pd.DataFrame(index=range(1))
    ids = id_columns(fitted, factors)
    composite = [factor for factor in factors if is_composite(fitted, factor)]
    names = reader.columns(factors)
    single = [name for name in names if name not in ids and name not in reader.columns(composite)]
    continuous = [name for name in single if not is_discrete(fitted, name)]
    count = _POINTS_BY_DIMENSION[min(len(continuous) + len(composite) + bool(ids), 4) - 1]
    if len(continuous) == 1 and count == CURVE_POINTS:
        count = curve_points(fitted, continuous[0], component)
    pieces: list[Any] = [frame[ids].dropna().drop_duplicates().reset_index(drop=True)] if ids else []
    pieces += [variable_grid(fitted, name, count, term_column(fitted, component, name)) for name in single]
    if composite:
        pieces.append(rows_along(fitted, composite, count))
    grid = crossed(sorted(pieces, key=lambda piece: names.index(pd.DataFrame(piece).columns[0])))
    for gap in fitted.structure.aliasing.gaps:
        grid = grid[~gap.holds(reader.values(grid, factors), len(grid))].reset_index(drop=True)
    grid, multiplier = (
        grid[names + [name for name in grid if name not in names]],
        multiplier_of(fitted, component),
    )
    return grid if multiplier is None or multiplier.label in grid else grid.assign(**{multiplier.label: 1.0})


def id_columns(fitted: Fitted, factors: Sequence[Factor]) -> list[str]:
    """The columns that name subjects, relatives or objects."""
    reader = fitted.reader
    return reader.columns([f for f in factors if f.random or isinstance(reader.coders[f], ObjectCoder)])


def is_composite(fitted: Fitted, factor: Factor) -> bool:
    """Whether it is one number computed from several columns, as in s(weight / height**2)."""
    coder = fitted.reader.coders[factor]
    return isinstance(coder, NumberCoder) and len(coder.names) == 1 and len(coder.columns) > 1


def rows_along(fitted: Fitted, factors: list[Factor], steps: Array | int) -> pd.DataFrame:
    """Fitted rows near some values of the first factor, or this many even ones. Each factor gets a column."""
    frame, columns = fitted.extent, fitted.reader.columns(factors)
    rows = frame.loc[complete_rows(frame, columns), columns]
    values = fitted.reader.values(rows, factors)
    order = np.argsort(values[factors[0]])
    ordered = values[factors[0]][order]
    targets = np.linspace(ordered[0], ordered[-1], steps) if isinstance(steps, int) else steps
    chosen = order[np.unique(np.searchsorted(ordered, targets).clip(max=len(order) - 1))]
    coders: Any = fitted.reader.coders
    return rows.iloc[chosen].assign(**{coders[factor].names[0]: values[factor][chosen] for factor in factors})


class _EffectLocations(Locations):
    """Where one component is shown. Unlike a prediction, it has a value in an empty cell."""

    def __init__(self, fitted: Fitted, component: int, grid: pd.DataFrame, weights: Array | None) -> None:
        self._multiplier, offsets = multiplier_of(fitted, component), fitted.offsets([component])
        super().__init__(fitted, grid, [] if offsets else shown_factors(fitted, component), offsets, weights)

    def _checked(self, points: Points) -> Points:
        if self._multiplier is None:
            return points
        return points._replace(values={**points.values, self._multiplier: np.ones(len(points.offset))})


def effect_at(fitted: Fitted, component: int, grid: pd.DataFrame, weights: Array | None = None) -> Prediction:
    """One component, on the link scale, at rows in the model's own columns, or at combinations of them."""
    locations = _EffectLocations(fitted, component, grid, weights)
    return Prediction(locations, [component], fitted.averaged_posterior, LINK_SCALE)


def check_settings(fitted: Fitted, at: Any, taken: Sequence[Any]) -> dict[str, Any]:
    """`at` as a dict of the model's variables."""
    if at is not None and not isinstance(at, Mapping):
        raise SSANOVAError(f'at= maps variables to values, as in {{"age": 60}}, but is {at!r:.60}.')
    for name in at or {}:
        check_variable(fitted, name)
        if name in taken:
            raise SSANOVAError(f"at= cannot set {name!r}, which already varies.")
    return dict(at or {})
