"""How many eigenfunctions each subspace needs.

With information N, eigenfunction k adds about a_k = N·v_k/(N·v_k + λ) to the edf. Leaving out a tail of them
takes Σa from the variance of the fit and moves it by √Σa², each in proportion to the edf.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from ssanova.basis.design import Design, Space
from ssanova.basis.kernels import KernelDomain
from ssanova.basis.marginal import round_up
from ssanova.basis.splines import Spline
from ssanova.basis.tensor import Span, Tensor
from ssanova.solver.criteria import floored
from ssanova.solver.layout import MAX_DENSE
from ssanova.solver.tuning import Tuner
from ssanova.support.arrays import Array

# The share of variance that may be lost, and how far both bounds may loosen on many rows. Predictions add
# back what a kernel's tail held, and its columns are dear.
_ALLOWANCE, _KERNEL_ALLOWANCE = (0.03, 1.0), (0.12, 2.0)
_SQUARED_ERROR = 4e-4
_TOLERATED = 1.4  # On many rows, such an excess is not worth growing a second time.
_SMALLEST_EDF = 4.0  # Smaller subspaces are judged as if they had this much.
_MOST_SPLINE, _MOST_PRODUCT, _MOST_KERNEL_PRODUCT, _MOST_PER_SUBJECT = 800, 400, 2_000, 64
_RANK_STEPS = tuple(range(8, 17))
_LARGE_FIT, _MOST_CROSSED_SPLINE = 30_000, 116
_NOISE_FREE = 1e-8
_BAND_LEVEL = 1e-4


def first_ranks(space: Space, count: int) -> Array:
    """Ranks that usually suffice for `count` rows."""
    crossed = sum(len(product.keys) > 1 and len(product.parts) > 1 for product in space.products)
    size = int(np.searchsorted([3_000, 30_000, 300_000], count))
    main = (20, 16, 24, 32)[size]
    single, double = (3, 4) if crossed > 6 else ((10, 16), (8, 16), (12, 32), (16, 64))[size]
    ranks = {}
    for product in space.products:
        for part in product.parts:
            smooth = [domain for domain, chosen in zip(product.domains, part.smooth, strict=True) if chosen]
            rank = main if len(product.keys) == 1 else single if len(smooth) == 1 else double
            rank *= 3 if any(isinstance(domain, KernelDomain) for domain in smooth) else 1
            ranks[part.subspace] = 8 if product.grouping else rank
    return np.array([ranks[j] for j in range(max(ranks) + 1)], int)


def needed_ranks(design: Design, tuner: Tuner, slack: float = 1.0, grown: bool = False) -> Array:
    """Ranks for the current smoothing parameters. They never fall. `slack` multiplies the errors allowed."""
    ranks = design.ranks.copy()
    if _noise_free(tuner):
        return ranks
    # On few rows, extra columns cost little, and one term's tail is confounded with the other terms.
    size = max(np.sqrt(tuner.problem.task.count / 5_000), 0.45)
    strengths = (tuner.equations.information * np.exp(-tuner.system.rho)).tolist()
    for j, (span, tensor) in enumerate(zip(design.subspaces, design.owners, strict=True)):
        if span.rank == len(span.spectrum):
            continue
        signal = span.spectrum * (strengths[j] / span.copies)
        shares = signal / (1 + signal)
        edf = max(shares.sum(), _SMALLEST_EDF / span.multiplicity)
        lost, loosest = _KERNEL_ALLOWANCE if _restores_tail(span, tensor) else _ALLOWANCE
        tail = shares[span.rank :]
        excess = max(tail.sum() / (lost * edf), np.sqrt(tail @ tail / (_SQUARED_ERROR * edf)))
        if excess > slack * min(size, max(loosest, _TOLERATED * grown)):
            allowed, backward = slack * min(size, loosest), tail[::-1]
            too_large = (backward.cumsum() > allowed * lost * edf) | (
                (backward**2).cumsum() > allowed**2 * _SQUARED_ERROR * edf
            )
            ranks[j] = min(round_up(1.06 * (span.rank + too_large.sum()), _RANK_STEPS), len(span.spectrum))
    return ranks if (ranks == design.ranks).all() else within_limits(design, ranks)


class Growth(NamedTuple):
    """How far ranks grow: to what is needed with this `slack`, but not past the `ceiling`."""

    slack: float
    ceiling: Array

    def ranks(self, design: Design, tuner: Tuner, grown: bool) -> Array:
        ranks = np.minimum(needed_ranks(design, tuner, self.slack, grown), self.ceiling)
        return np.maximum(ranks, design.ranks).astype(int)


def _noise_free(tuner: Tuner) -> bool:
    """Whether so little is left, beside the smooth parts, that more columns would chase rounding."""
    system = tuner.system
    signal = tuner.equations.norm(system.coefficients * system.prior.penalised)
    return tuner.reml.has_scale and tuner.reml.scale(system) * tuner.reml.count < _NOISE_FREE * signal


def within_limits(design: Design, ranks: Array) -> Array:
    """Growth toward `ranks`, as far as the limits on a subspace and on the whole model allow."""
    largest = [_largest(span, tensor) for span, tensor in zip(design.subspaces, design.owners, strict=True)]
    growth = np.maximum(np.minimum(ranks, largest) - design.ranks, 0).astype(int)
    added = growth @ (np.array([span.multiplicity for span in design.subspaces]) * ~design.prior.random)
    room = max(MAX_DENSE - len(design.terms), 0)
    return design.ranks + (growth if added <= room else growth * room // added)


def _kernels(span: Span, tensor: Tensor) -> list[Any]:
    return [domain for f in span.ranked if isinstance(domain := tensor.product.domains[f], KernelDomain)]


def _restores_tail(span: Span, tensor: Tensor) -> bool:
    kernels = _kernels(span, tensor)
    return len(span.ranked) == len(kernels) == 1


def _largest(span: Span, tensor: Tensor) -> int:
    if tensor.product.grouping is not None:
        return _MOST_PER_SUBJECT
    if _kernels(span, tensor):
        return MAX_DENSE if len(span.ranked) == 1 else _MOST_KERNEL_PRODUCT
    if len(span.ranked) > 1:
        return _MOST_PRODUCT
    # A term's subspaces share their knots, and a large fit holds all products of the local functions.
    splines = [domain for domain in tensor.product.domains if isinstance(domain, Spline)]
    return (
        _MOST_CROSSED_SPLINE
        if len(splines) > 1 and splines[0].data.counts.sum() > _LARGE_FIT
        else _MOST_SPLINE
    )


class Residuals(NamedTuple):
    squares: float  # Pearson's, where the family has a scale.
    missed: dict[Hashable, int]  # For a spline, the rank that would reach a signal left in the residuals.


def examine_residuals(design: Design, tuner: Tuner) -> Residuals:
    """One pass over the rows for the scale, and for oscillations that are too fast for the ranks to see."""
    problem, predictor = tuner.problem, tuner.predictor
    likelihood = problem.task.likelihood
    mains = [t for t in design.tensors if len(t.marginals) == 1 and isinstance(t.product.domains[0], Spline)]
    mains = [tensor for tensor in mains if tensor.used[0] < tensor.product.domains[0].largest_rank]
    splines: list[Any] = [(tensor.product.keys[0], tensor.product.domains[0]) for tensor in mains]
    locators = [(key, spline.axis, spline.cells) for key, spline in splines]

    def sums(chunk: Any) -> tuple[Any, ...]:
        found = likelihood.derivatives(chunk, predictor.eta(chunk, problem.rows(chunk)))
        squares = (
            found.gradient @ (found.gradient / chunk.weights)
            if likelihood.family.name == "gamma"
            else found.misfit
        )
        binned, counted = [], (found.noise != 0).astype(float)
        for key, axis, cells in locators:
            cell, size = cells(axis(chunk.values[key]).clip(0, 1)), len(cells.upper)
            binned.append(np.array([np.bincount(cell, found.noise, size), np.bincount(cell, counted, size)]))
        return squares, found.noise @ found.noise, *binned

    squares, noise, *binned = problem.sample.total(sums)
    missed = {}
    if noise > 0 and squares > 1e3 * floored(0, tuner.system) and not _noise_free(tuner):
        for tensor, (totals, counts) in zip(mains, binned, strict=True):
            standardised = totals[counts > 0] / np.sqrt(counts[counts > 0] * noise / counts.sum())
            if reach := _last_loud_band(standardised, tensor.used[0]):
                missed[tensor.product.keys[0]] = reach
    return Residuals(float(squares), missed)


def _last_loud_band(noise: Array, rank: int) -> int:
    """The end of the last band [k, 1.5k) of the cosine transform, past `rank`, that is not white; else 0."""
    edges = np.unique(np.minimum(np.round(max(rank, 2) * 1.5 ** np.arange(16)), len(noise)).astype(int))
    power = np.cumsum(np.abs(np.fft.rfft(np.append(noise, noise[::-1]))) ** 2) / (2 * len(noise))
    loud = chdtrc(np.diff(edges), np.diff(power[edges - 1])) < _BAND_LEVEL
    return int(edges[1:][loud].max(initial=0))


def reaching(design: Design, missed: dict[Hashable, int]) -> Array:
    """Ranks with which the main effects reach their missed signals."""
    ranks = design.ranks.copy()
    for j, (span, tensor) in enumerate(zip(design.subspaces, design.owners, strict=True)):
        if len(tensor.marginals) == len(span.ranked) == 1 and tensor.product.grouping is None:
            ranks[j] = round_up(1.1 * missed.get(tensor.product.keys[span.ranked[0]], 0))
    return within_limits(design, ranks)
