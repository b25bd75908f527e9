"""Linear and cubic smoothing splines of one variable, periodic or not.

The variable is mapped to u in [0, 1], and the penalty is ∫f′² or ∫f″² over u. The penalised derivative is
expanded in B-splines, whitened, and integrated. After the side conditions, a singular value decomposition
gives the kernel's eigenfunctions under the data's distribution.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg.lapack import dgesdd, dpotrf, dsyevd, dtrtri

from ssanova.basis.cells import Cells
from ssanova.basis.empirical import Empirical, Intervals
from ssanova.basis.marginal import Marginal, round_up
from ssanova.support.arrays import Array

_MARGIN = 0.05  # How far the uniform measure reaches past the data.
_KNOTS_PER_FUNCTION = {1: 4.0, 3: 1.1}
_MOST_CELLS = 1_024
# In widths of the central 98% of the data. One far value rules a product, so its fence is nearer.
_FENCE, _CROSSED_FENCE = 100, 3


class Axis:
    """The map from a variable to [0, 1]. It is linear between the fences, and logarithmic past them."""

    def __init__(self, data: Empirical, fence: float, uniform: bool, period: float | None) -> None:
        self.period, self.fences = period, None
        lowest, highest = data.edges[0], data.edges[-1]
        low, high = data.quantiles([0.01, 0.99])
        self.bulk = high - low
        if period is None and self.bulk > 0 and max(low - lowest, highest - high) > fence * self.bulk:
            self.fences = (low - fence * self.bulk, high + fence * self.bulk)
        self.ends = np.array([lowest, highest])
        start, stop = self._compressed(self.ends)
        margin = _MARGIN * (stop - start) if uniform else 0.0
        self.start: float
        self.length: float
        self.start, self.length = (
            (start - margin, stop - start + 2 * margin) if period is None else (0.0, period)
        )

    def __call__(self, x: Array) -> Array:
        if self.period is not None:
            return np.mod(x, self.period) / self.period
        return (self._compressed(x) - self.start) / self.length

    def _compressed(self, x: Array) -> Array:
        if self.fences is None:
            return x
        seen = np.clip(x, *self.ends)
        inside = np.clip(seen, *self.fences)
        past = np.abs(seen - inside) / self.bulk
        return inside + np.sign(seen - inside) * self.bulk * np.log1p(past) + (x - seen) / (1 + past)


class Spline:
    """The domain of a spline. For a periodic one, `data` describes the variable modulo the period."""

    def __init__(self, data: Empirical, degree: int, uniform: bool, period: float | None = None) -> None:
        self.data, self.degree, self.uniform, self.period = data, degree, uniform, period
        self.has_free = degree == 3 and period is None
        self.axis = Axis(data, _FENCE, uniform, period)
        self.edges = _distinct(self.axis(data.edges))
        # Under the uniform measure the smooth part is not orthogonal to the line over the data.
        self.largest_rank = len(self.edges) - (0 if uniform else 1 + self.has_free)
        if len(self.edges) == 2 and self.has_free:
            self.largest_rank = 0
        # Alone and in a product, so many intervals spare most fits a change of knots, which costs a pass.
        alone = np.clip(32 * (data.counts.sum() / 6_000) ** 0.3, 32, 256)
        self._fewest_intervals = alone, max(alone / 3.2, 32)
        self._marginals: dict[tuple[int, bool], SplineMarginal] = {}

    def marginal(self, rank: int, crossed: bool) -> Marginal:
        axis = self._crossed_axis if crossed and self._crossed_axis.fences else self.axis
        wanted = max(_KNOTS_PER_FUNCTION[self.degree] * rank - 2, self._fewest_intervals[crossed])
        while True:
            intervals = round_up(wanted, (4, 5, 6, 8))
            if 1.4 * intervals >= len(self.edges):  # Near enough to every value, after which nothing changes.
                intervals = len(self.edges)
            key = (intervals, axis is self.axis)
            if key not in self._marginals:
                self._marginals[key] = self._marginal(axis, intervals)
            if len(self._marginals[key].variances) >= rank or intervals == len(self.edges):
                return self._marginals[key]
            wanted = intervals + 1

    def _marginal(self, axis: Axis, intervals: int) -> "SplineMarginal":
        return SplineMarginal(self, axis, intervals)

    @cached_property
    def _crossed_axis(self) -> Axis:
        return Axis(self.data, _CROSSED_FENCE, self.uniform, self.period)

    @cached_property
    def _cell_edges(self) -> Intervals:
        return Intervals(self.knots(self.axis, _MOST_CELLS))

    @property
    def cells(self) -> Cells:
        """Fine cells, each of which holds the same share of any eigenfunction's oscillations."""
        axis, intervals = self.axis, self._cell_edges
        return Cells((len(intervals.upper),), lambda values: [intervals(axis(values).clip(0, 1))])

    def ranks_at(self, axis: Axis, unit: Array) -> Array:
        """The share of the data below some points of an axis."""
        return np.interp(unit, axis(self.data.points), self.data.midranks)

    def _shares(self, axis: Axis, edges: Array) -> Array:
        """How much of the knots each gap between the edges deserves."""
        below = self.ranks_at(axis, edges)
        mass, gaps = below[1:] - below[:-1], edges[1:] - edges[:-1]
        return gaps * (mass / gaps) ** (1 / (self.degree + 1))

    @cached_property
    def _own_shares(self) -> Array:
        return self._shares(self.axis, self.edges)

    def knots(self, axis: Axis, intervals: int) -> Array:
        """Observed values spaced as the spline's own bandwidth: by a root of the density."""
        edges = self.edges if axis is self.axis else _distinct(axis(self.data.edges))
        if intervals < len(edges) - 1:
            shares = self._own_shares if axis is self.axis else self._shares(axis, edges)
            for _ in range(4):  # A gap in the data needs no more than its two ends.
                if shares.max() <= (most := shares.sum() / intervals):
                    break
                shares = np.minimum(shares, most)
            reached = np.zeros(len(edges))
            shares.cumsum(out=reached[1:])
            wanted = np.arange(intervals + 1) * (reached[-1] / intervals)
            chosen = np.zeros(len(edges), bool)
            chosen[np.interp(wanted, reached, np.arange(len(edges))).round().astype(np.intp)] = True
            edges = edges[chosen]
        if self.uniform or self.period is not None:
            # These side conditions make a spline bend where there is no data too.
            edges = _distinct(np.unique(np.concatenate([[0, 1], edges, lonely_points(edges)])))
        return edges


def lonely_points(unit: Array) -> Array:
    """The points of an even grid over an axis that lie far from all of some ascending ones."""
    grid = np.linspace(0, 1, 17)[1:-1]
    after = np.searchsorted(unit, grid).clip(1, len(unit) - 1)
    return grid[np.minimum(np.abs(grid - unit[after - 1]), np.abs(grid - unit[after])) > 1 / 40]


class SplineMarginal(Marginal):
    """A spline's eigenfunctions on one set of knots. `_continue` takes them past the `reached` stretch."""

    reached = (0.0, 1.0)

    def __init__(self, domain: Spline, axis: Axis, intervals: int) -> None:
        self.axis, self.knots, self.degree = axis, domain.knots(axis, intervals), domain.degree
        self.free = int(domain.has_free)
        self.lay_knots()
        products = self._products(domain.data)
        self._average = self._spans[self.degree] if domain.uniform else products.sum(axis=0)
        line = self.line - self._average @ self.line
        line /= np.sqrt(line @ products @ line)
        self._line_weights = line @ products
        self._unit_line, self._level_ends = line, domain.uniform or domain.period is not None
        root = self._constrained(self._kernel_root(domain.period is not None))
        self.products = products = self._for_eigenfunctions(products)
        products.ravel()[:: len(products) + 1] += 1e-14 * products.diagonal() + 1e-30
        singular, right = _singular_pairs(dpotrf(products)[0] @ root, domain.largest_rank)
        rank = min(domain.largest_rank, int((singular > 1e-12 * singular[0]).sum()))
        self.variances = singular[:rank] ** 2
        self.transform = np.column_stack([line] * self.free + [root @ (right[:rank].T / singular[:rank])])
        self._largest_rank = rank if intervals == len(domain.edges) else domain.largest_rank

    @cached_property
    def spectrum(self) -> Array:
        count = len(self.variances)
        later = np.arange(count + 1, min(4 * count, self._largest_rank) + 1)
        return np.append(self.variances, self.variances[-1:] * (count / later) ** (self.degree + 1))

    def lay_knots(self) -> None:
        """Work out all that follows from the knots and the degree."""
        knots, self.width = self.knots, self.degree + 1
        self.intervals = Intervals(knots)
        padded = np.concatenate([np.zeros(3), knots, np.ones(3)])
        # For each degree, the integral of each of its B-splines.
        self._spans = [
            (padded[4 : len(knots) + 3 + d] - padded[3 - d : len(knots) + 2]) / (d + 1) for d in range(4)
        ]
        self.line = self._integrated(np.ones((len(knots) + self.degree - 2, 1)), self.degree - 1)[:, 0]
        self.pieces = self._pieces()

    def local(self, values: Array) -> tuple[Array, Array]:
        return self._local_at(self.axis(values))

    def _local_at(self, unit: Array) -> tuple[Array, Array]:
        low, high = self.reached
        if unit.min() >= low and unit.max() <= high:
            return self._local_inside(unit)
        inside = unit.clip(low, high)
        first, local = self._local_inside(inside)
        if self.degree == 3:
            self._continue(unit - inside, first, local)
        return first, local

    def _local_inside(self, unit: Array) -> tuple[Array, Array]:
        first = self.intervals(unit)
        pieces = self.pieces.take(first, axis=1)
        if self.degree == 1:
            forward = (unit - pieces[0]) * pieces[1]
            return first, np.array([1 - forward, forward])
        return first, np.array(cubic_b_splines(unit, pieces))

    def _continue(self, past: Array, first: Array, local: Array) -> None:
        """Change the local functions at the ends into those so far past them, along a straight line."""
        rise = 3 * past * self.pieces[1, first]
        local += np.outer([-1, 1, 0, 0], np.minimum(rise, 0)) + np.outer([0, 0, -1, 1], np.maximum(rise, 0))

    def unexplained(self, values: Array, rank: int) -> Array | None:
        unit = self.axis(values)
        if unit.min() >= 0 and unit.max() <= 1:
            return None
        return np.abs(unit - np.clip(unit, 0, 1)) ** self.degree / self.degree

    def _integrated(self, coefficients: Array, degree: int) -> Array:
        """Coefficients of the antiderivatives of splines of a degree."""
        sums = np.zeros((len(coefficients) + 1, coefficients.shape[1]))
        np.cumsum(coefficients * self._spans[degree][:, None], axis=0, out=sums[1:])
        return sums

    def _pieces(self) -> Array:
        """The constants that `local` needs on each interval."""
        left, length = self.knots[:-1], self._spans[0]
        if self.degree == 1:
            return np.array([left, 1 / length])
        two, three = 2 * self._spans[1], 3 * self._spans[2]
        falling, rising = length**2 / (two[:-1] * three[:-2]), length**2 / (two[1:] * three[2:])
        middle = three[1:-1]
        level = (two[:-1] - 2 * length) / middle
        ratios = [3 * length / middle, three[:-2] / middle, 1 + three[2:] / middle]
        return np.array([left, 1 / length, falling, rising, level, *ratios])

    def _products(self, data: Empirical, weights: Array | float = 1.0) -> Array:
        """The mean products of the B-splines over the data."""
        first, local = self._local_inside(self.axis(data.points).clip(0, 1))
        size, shares = len(self.line), weights * data.counts / data.counts.sum()
        starts = np.flatnonzero(np.diff(first, prepend=-1))
        sums = np.add.reduceat(((local * shares)[:, None] * local).reshape(-1, len(first)), starts, axis=1)
        offsets = np.add.outer(np.arange(self.width) * size, np.arange(self.width)).reshape(-1, 1)
        return np.bincount((offsets + first[starts] * (size + 1)).ravel(), sums.ravel(), size**2).reshape(
            size, -1
        )

    def _for_eigenfunctions(self, products: Array) -> Array:
        """The products under which the eigenfunctions are orthonormal, from those over the data."""
        return products

    def _constrained(self, functions: Array) -> Array:
        """Columns of B-spline coefficients, less the line and constant that the side conditions take."""
        if self.degree == 3 and self._level_ends:
            functions = functions - np.outer(self.line, functions[-1] - functions[0])
        elif self.degree == 3:
            functions = functions - np.outer(self._unit_line, self._line_weights @ functions)
        return functions - self._average @ functions

    def _kernel_root(self, periodic: bool) -> Array:
        """B-spline coefficients of functions that are orthonormal under the penalty."""
        length, lowest = self._spans[0], self.degree // 2
        mass = (
            np.diag(length) if self.degree == 1 else np.diag(self._spans[1] * 2 / 3) + np.diag(length / 6, 1)
        )
        root = dtrtri(dpotrf(mass)[0])[0]
        if periodic:
            integral = self._spans[lowest] @ root
            root = root - np.outer(root @ integral, integral / (integral @ integral))
        for degree in range(lowest, self.degree):
            root = self._integrated(root, degree)
        return root


def _singular_pairs(matrix: Array, count: int) -> tuple[Array, Array]:
    """Singular values and right vectors, as rows. The faster way serves unless it loses the first `count`."""
    squares, vectors, _ = dsyevd(matrix.T @ matrix)
    if count > 0 and squares[-count:][0] > 1e-11 * squares[-1]:
        return np.sqrt(squares[::-1][:count]), vectors.T[::-1]
    return dgesdd(matrix, full_matrices=0)[1:3]


def cubic_b_splines(unit: Any, pieces: Any) -> tuple[Any, Any, Any, Any]:
    """The four that are not zero, given the interval's constants. For arrays, or for one point in a loop."""
    left, per_length, falling, rising, level, slope, with_first, with_last = pieces
    forward = (unit - left) * per_length
    backward = 1 - forward
    # The outer two are pure cubes. The inner two follow, as all four reproduce 1 and u.
    first, last = falling * backward * (backward * backward), rising * forward * (forward * forward)
    third = level + slope * forward + with_first * first - with_last * last
    return first, 1 - first - (third + last), third, last


def _distinct(unit: Array) -> Array:
    """Ascending values, less those that differ from the one before only by rounding."""
    kept = unit[np.diff(unit, prepend=-1) > 1e-12]
    kept[-1] = unit[-1]
    return kept
