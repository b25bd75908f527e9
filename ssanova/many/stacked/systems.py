"""Penalised systems and the search for their smoothing parameters, in the symbols of `solver.system`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ssanova.solver.evidence import along_amplitudes
from ssanova.solver.profiles import STEP
from ssanova.solver.reweighting import MOST_STEPS, ROUNDING
from ssanova.solver.search import FINE, LONGEST_STEP, NEAR, SMALL_EDF
from ssanova.solver.system import Prior
from ssanova.solver.triangular import inverse_factors
from ssanova.support.arrays import Array

_MOST_TRIALS = 6  # Of ever shorter steps.


@dataclass(eq=False)
class Record:
    """Its fields are arrays or records, each with a row for each response. Indexing acts on all."""

    def __getitem__(self, chosen: Array | slice) -> Self:
        return type(self)(*(field[chosen] for field in vars(self).values()))

    def __setitem__(self, chosen: Array, other: Self) -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[chosen] = theirs


@dataclass(eq=False)
class Limits(Record):
    """Those of `solver.search.Range`."""

    lower: Array
    saturated: Array
    start: Array
    vanishing: Array
    upper: Array


@dataclass(eq=False)
class Scales(Record):
    """Those of `Noise`, and what Pearson's statistic has beyond the deviance where that counts."""

    count: Array
    least: Array
    most: Array
    surplus: Array

    def freedom(self, prior: Prior) -> Array:
        return np.maximum(self.count - prior.free_count, 1)

    def misfit(self, minimum: Array, prior: Prior) -> tuple[Array, Array]:
        """REML's first two terms, and the scale. `minimum` may have more axes, before the responses'."""
        squares, freedom = np.maximum(minimum + self.surplus, 0), self.freedom(prior)
        scale = np.clip(squares / freedom, self.least, self.most)
        return squares / scale + freedom * np.log(scale), scale


@dataclass(eq=False)
class Systems(Record):
    """Solutions, with REML and its derivatives. V is factor′·factor, and `deviations` are λ^−½."""

    rho: Array
    deviations: Array
    factor: Array
    solution: Array
    minimum: Array
    column_edf: Array
    scale: Array
    value: Array
    gradient: Array
    hessian: Array
    stiffness: Array

    @classmethod
    def of(cls, products: Array, scales: Scales, prior: Prior, rho: Array) -> "Systems":
        """`products` are bordered, and for columns whose prior variance is 1/λ."""
        member, freedom, size = prior.membership, scales.freedom(prior), len(prior.subspace)
        deviations = np.exp(-rho @ member / 2)
        matrix = products[:, :-1, :-1] * deviations[:, None]
        matrix *= deviations[:, :, None]
        matrix.reshape(len(rho), size * size)[:, :: size + 1] += prior.penalised
        factor = inverse_factors(matrix)
        whitened = times(factor, products[:, -1, :-1] * deviations)
        solution, inverse = times(factor.mT, whitened), factor.mT @ factor
        minimum = products[:, -1, -1] - np.vecdot(whitened, whitened)
        misfit, scale = scales.misfit(minimum, prior)
        value = misfit - 2 * np.log(np.linalg.diagonal(factor)).sum(axis=1)
        kept, moved = np.linalg.diagonal(inverse), member * (solution / np.sqrt(scale)[:, None])[:, None]
        slope, shrinkage, overlap = np.vecdot(moved, moved), kept @ member.T, member @ inverse**2 @ member.T
        hessian = (
            np.eye(len(member)) * (slope + shrinkage)[:, None] - 2 * moved @ inverse @ moved.mT - overlap
        )
        hessian -= slope[:, None] * slope[:, :, None] * ((scale > scales.least) / freedom)[:, None, None]
        derivatives = slope + shrinkage - member.sum(axis=1), hessian, shrinkage - np.linalg.diagonal(overlap)
        edf = 1 - prior.penalised * kept
        return cls(rho, deviations, factor, solution, minimum, edf, scale, value, *derivatives)

    @property
    def edf(self) -> Array:
        return self.column_edf.sum(axis=1)


def times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]


def minimised(
    objective: Callable[[Any, Array], Systems], start: Array, limits: Limits, prior: Prior, tolerance: float
) -> Systems:
    """The steps of `solver.search.minimise`. `objective` takes some of the responses, and their ρ."""
    best = objective(slice(None), np.clip(start, limits.lower, limits.upper))
    active, failed = np.flatnonzero(np.isfinite(best.value) & prior.present.any()), np.zeros(len(start), int)
    for _ in range(MOST_STEPS):
        if not len(active):
            return best
        own, gradient = limits[active], best.gradient[active]
        step = _steps(best.rho[active], gradient, best.hessian[active], best.stiffness[active], own, prior)
        leaving = (best.column_edf[active] @ prior.membership.T < SMALL_EDF) & (step > 1 - SMALL_EDF)
        leaving &= gradient < 0
        shortened = (failed[active] - leaving.any(axis=1))[:, None]  # The first trial may be a jump.
        going = (-np.vecdot(gradient, step) >= tolerance) & (shortened[:, 0] < _MOST_TRIALS)
        step = np.where(shortened < 0, np.where(leaving, np.inf, step), step / 3.0**shortened)
        rho, active = np.clip(best.rho[active] + step, own.lower, own.upper)[going], active[going]
        found = objective(active, rho)
        better = found.value < best.value[active]
        best[active[better]] = found if better.all() else found[better]
        failed[active] = np.where(better, 0, failed[active] + 1)
    best.value[active] = np.nan
    return best


def _steps(
    rho: Array, gradient: Array, hessian: Array, stiffness: Array, limits: Limits, prior: Prior
) -> Array:
    blocked = np.where(
        gradient < 0, rho >= limits.upper - (limits.upper > limits.vanishing), rho <= limits.lower
    )
    units = (~blocked & prior.present) / np.sqrt(np.maximum(stiffness, FINE**2))
    values, vectors = np.linalg.eigh(hessian * units[:, None] * units[:, :, None])
    step = -units * times(vectors, times(vectors.mT, gradient * units) / np.maximum(np.abs(values), 1e-3))
    clipped = np.clip(step, -LONGEST_STEP, LONGEST_STEP)
    descends = np.vecdot(gradient, clipped) < NEAR * np.vecdot(gradient, step)
    longest = np.abs(step).max(axis=1, keepdims=True, initial=LONGEST_STEP)
    return np.where(descends[:, None], clipped, step * LONGEST_STEP / longest)


def profile_minima(systems: Systems, scales: Scales, limits: Limits, prior: Prior) -> Array:
    """How much lower REML is at the least point of each subspace's profile, and the ρ there."""
    gains, points = np.zeros_like(systems.rho), systems.rho.copy()
    here, each = scales.misfit(systems.minimum, prior)[0], np.arange(len(points))
    for j in np.flatnonzero(prior.present):
        own, rho = prior.subspace == j, systems.rho[:, j]
        factor = systems.factor[..., own]
        lowest = np.maximum(np.minimum(limits.saturated[:, j], rho - LONGEST_STEP), limits.lower[:, j])
        first = np.ceil((lowest - rho) / STEP)
        last = np.maximum((limits.vanishing[:, j] + 2 * LONGEST_STEP - rho) // STEP, 0)
        offsets = STEP * np.minimum(first + np.arange((last - first).max() + 1)[:, None], last)
        change = np.where(offsets, np.expm1(offsets), ROUNDING).T
        # If rounding left an eigenvalue of V at 1, a vanished subspace would seem to gain without limit.
        inverse, least = factor.mT @ factor * (1 - ROUNDING), np.minimum(change + 1, 1)
        logs, forms = along_amplitudes(inverse, systems.solution[:, own], change, least)
        values = scales.misfit(systems.minimum + (change * forms).T, prior)[0] + logs.T - own.sum() * offsets
        best = values.argmin(axis=0)
        gains[:, j], points[:, j] = here - values[best, each], rho + offsets[best, each]
    return np.array([gains, points])
