"""The search over parameters that change the system itself: Matérn shapes, AR(1) and dispersion."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from ssanova.fitting.domains import ORDERS, Shape
from ssanova.formula.terms import Factor
from ssanova.support.arrays import Array

# Log lengths in units of a typical distance; inverse tanh of the correlation; log dispersion.
_LENGTHS = np.log([0.03, 0.12, 0.45, 1.7, 6.5, 25])
_CORRELATIONS = np.array([-3.5, -1, 0, 0.8, 2, 4.5])
_DISPERSIONS = np.log([1e-7, 0.01, 0.1, 1, 10, 300])
_FLAT = 0.02  # A change of the criterion that is not worth following.
_CONTENDER = 3.0  # How far above the best an order's grid may lie and still be refined.


@dataclass(frozen=True)
class Settings:
    """`correlation` is that of errors one typical gap apart."""

    shapes: Mapping[Factor, Shape] = field(default_factory=dict)
    correlation: float | None = None
    dispersion: float | None = None


Criterion = Callable[[Settings], float]
Search = Callable[[Settings, Criterion], Settings]


def shape_search(factor: Factor, stated: Mapping[str, float], unit: float) -> Search:
    """Choose whichever of the order and length are not `stated`."""

    def search(settings: Settings, criterion: Criterion) -> Settings:
        def shaped(nu: float, log_length: float) -> Settings:
            length = stated.get("length", unit * float(np.exp(log_length)))
            return replace(settings, shapes={**settings.shapes, factor: Shape(nu, length)})

        value = cache(lambda nu, log_length: criterion(shaped(nu, log_length)))
        orders = [stated["nu"]] if "nu" in stated else ORDERS[::-1]
        if "length" in stated:
            return shaped(min(orders, key=lambda nu: value(nu, 0)), 0)
        lowest: dict[float, float] = {}
        for nu in orders:
            lowest[nu] = value(nu, _LENGTHS[_downhill(partial(value, nu), _LENGTHS)])
            if lowest[nu] > min(lowest.values()) + _CONTENDER:
                break  # A rougher kernel would be worse still, and needs the most columns.
        contenders = [nu for nu in lowest if lowest[nu] < min(lowest.values()) + _CONTENDER]
        found = [(nu, _minimum(partial(value, nu), _LENGTHS, 0.15)) for nu in contenders]
        return shaped(*min(found, key=lambda pair: value(*pair)))

    return search


def correlation_search(may_be_negative: bool) -> Search:
    def search(settings: Settings, criterion: Criterion) -> Settings:
        grid = _CORRELATIONS if may_be_negative else _CORRELATIONS[_CORRELATIONS >= 0]
        value = cache(lambda at: criterion(replace(settings, correlation=float(np.tanh(at)))))
        return replace(settings, correlation=float(np.tanh(_minimum(value, grid, 1e-3))))

    return search


def dispersion_search(settings: Settings, criterion: Criterion) -> Settings:
    value = cache(lambda at: criterion(replace(settings, dispersion=float(np.exp(at)))))
    return replace(settings, dispersion=float(np.exp(_minimum(value, _DISPERSIONS, 5e-3))))


def _downhill(value: Callable[[float], float], grid: Array) -> int:
    """The position of the local minimum on the grid that its middle leads to."""
    position = len(grid) // 2
    for step in (-1, 1):
        while (
            0 <= position + step < len(grid) and value(grid[position + step]) < value(grid[position]) - _FLAT
        ):
            position += step
    return position


def _minimum(value: Callable[[float], float], grid: Array, tolerance: float) -> float:
    from scipy.optimize import minimize_scalar

    position = _downhill(value, grid)
    bounds = grid[max(position - 1, 0)], grid[min(position + 1, len(grid) - 1)]
    if max(map(value, bounds)) < value(grid[position]) + _FLAT:
        return float(grid[position])
    if position in (0, len(grid) - 1):
        inward = grid[position] + 2 * tolerance * (1 if position == 0 else -1)
        if value(inward) >= value(grid[position]):
            return float(grid[position])
    refined = minimize_scalar(value, bounds=bounds, method="bounded", options={"xatol": tolerance}).x
    return float(min(refined, grid[position], key=value))
