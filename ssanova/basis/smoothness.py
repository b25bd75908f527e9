"""Priors for a cubic spline that may bend more in some places than in others, and more or less smoothly.

A curve runs along its axis at a pace p, which is greatest at a `focus` and falls off past a `reach`:

    p(x) ∝ (1 + ((x − focus)/reach)²)^−taper,    u = ∫ p dx, from 0 to 1

Its second derivative is p² times a stationary process in u: white noise, or one with a Gaussian
`correlation` of some length. So every prior leaves just 1 and x unpenalised, and their likelihoods compare.
All are covariances on one set of columns, which resolve both the dense and the sparse stretches of the data.
"""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ssanova.basis.empirical import Empirical, Intervals
from ssanova.basis.splines import Axis, Spline, SplineMarginal, lonely_points
from ssanova.support.arrays import Array, binned

# A focus at an end suits logarithms and roots, and one inside suits bumps, hinges and saturation.
_END_TAPER, _INNER_TAPER = 0.5, 1.0
_END_REACHES, _INNER_REACHES = np.array([0.02, 0.1, 0.5]), (0.25, 0.9)  # In interquartile ranges.
_END_SHARES = np.array([0.02, 0.15, 0.5])  # The most of the data that each reach from an end may hold.
_INNER_SHARES = ndtr([-1.5, -0.8, -0.4, 0, 0.4, 0.8, 1.5])
_NOISE_CELLS = 18
# Past an end, the slope fades to the mean over a stretch of the range. That takes as long as the outermost
# share of the data is wide, or a little of the range if that is less.
_STRETCH, _OUTERMOST, _LONGEST_FADE = 0.4, 0.01, 0.03
_GAP_SHARE = 0.003  # For the eigenfunctions, each knot in a gap counts as this share of the rows.


class Smoothness(NamedTuple):
    """One prior. `focus` and `reach` are in the variable's units. The defaults give the classical spline."""

    focus: float = 0.0
    reach: float = 1.0
    taper: float = 0.0
    correlation: float = 0.0


class FlexibleSpline(Spline):
    """The domain of a cubic spline whose smoothness is learnt."""

    def __init__(self, data: Empirical, uniform: bool, period: float | None = None) -> None:
        super().__init__(data, 3, uniform, period)
        self.largest_rank += len(self.gap_knots(self.axis)) * bool(self.largest_rank)

    def gap_knots(self, axis: Axis) -> Array:
        """Only the classical spline is one cubic from each value to the next, however far that is."""
        unit = np.sort(axis(self.data.points))
        lonely = lonely_points(unit)
        return lonely if self.period is not None else lonely[(lonely > unit[0]) & (lonely < unit[-1])]

    def knots(self, axis: Axis, intervals: int) -> Array:
        return np.union1d(super().knots(axis, intervals), self.gap_knots(axis))

    @cached_property
    def paces(self) -> list[Smoothness]:
        """The uneven ones that are worth trying. A cycle has no origin, so it keeps an even pace."""
        if self.period is not None:
            return []
        quantiles, paces = self.data.quantiles, []
        spread = float(np.ptp(quantiles([0.25, 0.75])))
        for end, shares in zip(self.axis.ends.tolist(), (_END_SHARES, 1 - _END_SHARES), strict=True):
            held = np.abs(quantiles(shares) - end)
            reaches = np.minimum(spread * _END_REACHES, np.where(held > 0, held, np.inf))
            paces += [Smoothness(end, reach, _END_TAPER) for reach in reaches.tolist()]
        for focus in quantiles(_INNER_SHARES).tolist():
            paces += [Smoothness(focus, spread * reach, _INNER_TAPER) for reach in _INNER_REACHES]
        return list(dict.fromkeys(paces))

    @cached_property
    def _noise_cells(self) -> Intervals:
        """Even shares of the rows, which halve toward the ends, where a curve can reach for single rows."""
        count = self.data.counts.sum()
        outer = 2 ** np.arange(np.log2(max(count / _NOISE_CELLS / 1.5, 1))) / count
        inner = (np.arange(1, _NOISE_CELLS) - 0.5) / (_NOISE_CELLS - 1)
        cuts = self.axis(self.data.quantiles(np.concatenate([outer, inner, 1 - outer])))
        return Intervals(np.unique(np.concatenate([[0, 1], cuts])))

    @cached_property
    def cells_of_points(self) -> Array:
        return self._noise_cell(self.data.points)

    def sums_by_cell(self, values: Array, terms: Sequence[Array]) -> Array:
        """Sums over the coarse cells within which the noise counts as even."""
        cells, count = self._noise_cell(values), len(self._noise_cells.upper)
        return np.array([binned(cells, own, count) for own in terms])

    def _noise_cell(self, values: Array) -> Array:
        return self._noise_cells(self.axis(values).clip(0, 1))

    def _marginal(self, axis: Axis, intervals: int) -> "FlexibleMarginal":
        return FlexibleMarginal(self, axis, intervals)

    def _shares(self, axis: Axis, edges: Array) -> Array:
        """Half as for the classical spline, and half by the data's ranks, with more toward the ends."""
        classical = super()._shares(axis, edges)
        if self.period is not None:
            return classical
        ranked = np.diff(np.arcsin(2 * self.ranks_at(axis, edges) - 1))
        return classical / classical.sum() + ranked / ranked.sum()

    def resolving_variances(self, axis: Axis, knots: Array) -> Array:
        """The variance of f″ at each knot under which the eigenfunctions oscillate as the knots lie."""
        edges = axis(self.data.edges)
        inside = np.unique(knots.clip(edges[0], edges[-1]))
        if self.period is not None or len(inside) < 2:
            return np.ones(len(knots))
        shares, mass = _around(self._shares(axis, inside)), _around(np.diff(self.ranks_at(axis, inside)))
        return np.interp(knots, inside, shares**4 / mass / _around(np.diff(inside)) ** 3)


class FlexibleMarginal(SplineMarginal):
    """Its own prior, `variances`, serves to find the rank and to test terms. `covariances` gives others.

    A steep end is poor evidence of what lies beyond it. So past the data, the slope fades to the mean slope
    over the last stretch. Six more local functions carry that: see `_continue`.
    """

    fades = np.zeros(2)  # A cycle has no ends.

    def __init__(self, domain: FlexibleSpline, axis: Axis, intervals: int) -> None:
        self.domain = domain
        super().__init__(domain, axis, intervals)
        # From f″ at the knots to the eigenfunctions' coefficients.
        self._widths = self._spans[1]
        curves = self._integrated(self._integrated(self._closed(np.eye(len(self.knots))), 1), 2)
        self._eigenfunctions = self.transform[:, self.free :]
        self._from_bends = self._eigenfunctions.T @ self.products @ self._constrained(curves)
        # All priors have the classical one's total variance, so that λ means about the same in each.
        self.variances *= (self._from_bends**2 / self._widths).sum() / self.variances.sum()
        self.flexible, self._noise_parts = self, dict[int, Array]()
        if domain.period is None:
            self._prepare_ends(domain.data)
        if domain.period is None and domain.uniform:
            self.transform = self.transform - self._uniform_means()

    def _prepare_ends(self, data: Empirical) -> None:
        ends, outward = self.axis(self.axis.ends), np.array([-1, 1])
        held = np.abs(self.axis(data.quantiles([_OUTERMOST, 1 - _OUTERMOST])) - ends)
        nearest = np.abs(self.axis(data.edges[[1, -2]]) - ends)
        self.reached, self.fades = tuple(ends.tolist()), held.clip(1e-12, _LONGEST_FADE)
        # The slope is taken from so near that the curve is straight.
        steps = [np.maximum(1e-3 * nearest, 1e-10), np.full(2, _STRETCH * np.ptp(ends))]
        here, *inner = (self._b_splines(ends - outward * step) @ self.transform for step in (0, *steps))
        beyond = [here + (here - own) / step[:, None] for own, step in zip(inner, steps, strict=True)]
        self.transform = np.vstack([self.transform, *np.stack([here, *beyond], axis=1)])

    def _uniform_means(self) -> Array:
        """Over the whole axis, in whose margins the damping has changed the functions."""
        (low, high), outward = self.reached, np.geomspace(1e-6, 1, 30)
        cuts = np.unique(
            np.concatenate([self.knots, self.reached, low * (1 - outward), high + (1 - high) * outward])
        )
        (nodes, weights), widths = np.polynomial.legendre.leggauss(3), np.diff(cuts)[:, None]
        first, local = self._local_at((cuts[:-1, None] + widths * (nodes + 1) / 2).ravel())
        places, shares = first + np.arange(self.width)[:, None], local * (widths * weights / 2).ravel()
        return np.bincount(places.ravel(), shares.ravel(), len(self.transform)) @ self.transform

    def _for_eigenfunctions(self, products: Array) -> Array:
        """The gaps count a little, so that the first eigenfunctions also show what a curve does there."""
        return products + _GAP_SHARE * self._in_gaps.T @ self._in_gaps

    @cached_property
    def _in_gaps(self) -> Array:
        """The B-splines at each knot in a gap."""
        return self._b_splines(self.domain.gap_knots(self.axis))

    def _b_splines(self, unit: Array) -> Array:
        first, local = self._local_inside(unit)
        rows = np.zeros((len(unit), len(self.line)))
        np.put_along_axis(rows, first[:, None] + np.arange(self.width), local.T, axis=1)
        return rows

    def is_damped(self, values: Array) -> Array:
        unit, (low, high) = self.axis(values), self.reached
        return (unit < low) | (unit > high)

    def undamped(self) -> "FlexibleMarginal":
        own = copy(self)
        own.fades = np.full(2, 1e9)
        return own

    def _closed(self, bends: Array) -> Array:
        """Second derivatives whose integral over a cycle is zero."""
        return bends if self.domain.period is None else bends - self._widths @ bends

    def _kernel_root(self, periodic: bool) -> Array:
        if periodic:
            return super()._kernel_root(periodic)
        deviations = np.sqrt(self.domain.resolving_variances(self.axis, self.knots) / self._spans[1])
        return self._integrated(self._integrated(np.diag(deviations / deviations.min()), 1), 2)

    def _continue(self, past: Array, first: Array, local: Array) -> None:
        """`transform` has three rows for each end: the end, and one unit out by its tangent and chord."""
        for side, outside in enumerate((past < 0, past > 0)):
            distance, fade = np.abs(past[outside]), self.fades[side]
            steep = -fade * np.expm1(-distance / fade)
            first[outside], local[:, outside] = len(self.line) + 2 * side, 0
            local[side : side + 3, outside] = 1 - distance, steep, distance - steep

    def covariances(self, priors: Sequence[Smoothness], rank: int) -> Array:
        """Those of the first eigenfunctions' coefficients, one for each prior."""
        focus, reach, taper, correlation = np.array(priors).T[:, :, None]
        distances = self.knots - self.axis(focus)
        pace = (1 + np.square(distances / np.maximum(reach / self.axis.length, 1e-30))) ** -taper
        pace /= pace @ self._widths[:, None]
        widths, loadings = pace * self._widths, self._from_bends[:rank] * np.square(pace)[:, None]
        weighted, smooth = loadings / widths[:, None], correlation[:, 0] > 0
        if smooth.any():
            weighted[smooth] = loadings[smooth] @ self._correlations(pace[smooth], correlation[smooth])
        covariances = weighted @ loadings.mT
        return covariances * (self.variances[:rank].sum() / np.linalg.trace(covariances))[:, None, None]

    def _correlations(self, pace: Array, length: Array) -> Array:
        """Of f″/p² at the knots. Where they lie far apart, each stands for a mean over its own width."""
        places = np.zeros_like(pace)
        np.cumsum(self._spans[0] * (pace[:, 1:] + pace[:, :-1]) / 2, axis=1, out=places[:, 1:])
        gaps = places[:, :, None] - places[:, None]
        if self.domain.period is not None:
            gaps, variances = np.sin(np.pi * gaps) / np.pi, length[:, None] ** 2
        else:
            halves = np.square(pace * self._widths) / (4 * np.pi) + length**2 / 2
            variances = halves[:, :, None] + halves[:, None]
        # The bound keeps clear of subnormal numbers, which are slow.
        return np.exp(np.maximum(gaps * gaps / (-2 * variances), -100)) / np.sqrt(variances)

    def noise_products(self, ratios: Array, rank: int) -> Array:
        """The first eigenfunctions' mean products, weighted by a ratio for each of the domain's cells."""
        if ratios.ndim > 1:  # A row for each of many responses. The products are affine in the ratios.
            if rank not in self._noise_parts:
                units = np.eye(ratios.shape[1] + 1, ratios.shape[1], -1)
                self._noise_parts[rank] = np.array([self.noise_products(own, rank) for own in units])
            base, parts = np.split(self._noise_parts[rank], [1])
            return base + np.tensordot(ratios, parts - base, 1)
        data, functions = self.domain.data, self._eigenfunctions[:, :rank]
        return (
            functions.T
            @ self._for_eigenfunctions(self._products(data, ratios[self.domain.cells_of_points]))
            @ functions
        )


def _around(gaps: Array) -> Array:
    """For each edge, half of the gap on either side."""
    return np.convolve(gaps, [0.5, 0.5])
