"""Minimising a criterion over the log smoothing parameters ρ."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dsyevd

from ssanova.solver.criteria import REML, Score
from ssanova.solver.problem import Subspace
from ssanova.solver.profiles import Profile
from ssanova.solver.system import System
from ssanova.support.arrays import Array

Objective = Callable[[Array], Score]

_SHORTEST_LEAP, _LONGEST_STEP = 1.2, 4.0
_MOST_STEPS = 100
_WORTH_A_RESTART = 0.002


@dataclass(frozen=True, eq=False)
class Range:
    """Landmarks on each subspace's ρ axis."""

    lower: Array
    saturated: Array  # Below this, its last coefficient is hardly shrunk.
    start: Array
    vanishing: Array  # Above this, its edf falls as exp(−ρ).
    upper: Array

    @classmethod
    def of(cls, subspaces: Sequence[Subspace], information: float) -> "Range":
        def at(variance: Callable[[Subspace], float]) -> Array:
            return np.log([information * variance(subspace) for subspace in subspaces])

        last = at(lambda s: s.variances[-1] / s.copies)
        start = at(lambda s: s.variances[: s.expected_edf][-1] / s.copies)
        vanishing = at(lambda s: s.variances.sum())
        return cls(last - 22, last - 6, start, vanishing, vanishing + 11)

    def pinned(self, rho: Array) -> "Range":
        """The range that holds each ρ that is not NaN where it is."""
        free = np.isnan(rho)
        return replace(self, lower=np.where(free, self.lower, rho), upper=np.where(free, self.upper, rho))

    def profiles(self, system: System) -> list[Profile]:
        """The profile of each subspace that has one in closed form."""
        closed = np.flatnonzero(~system.prior.random & (system.prior.ranks > 0)).tolist()
        lowest = np.minimum(self.saturated, system.rho - 3)
        return [Profile(system, j, lowest[j], self.vanishing[j] + 8) for j in closed]


class Found(NamedTuple):
    score: Score
    converged: bool


def minimise(
    objective: Objective,
    start: Array,
    limits: Range,
    exact_hessian: bool,
    tolerance: float,
    leap: Callable[[System], Array] | None = None,
) -> Found:
    """Newton's method, or BFGS from the score's approximate Hessian, until a step would gain `tolerance`.

    `leap` proposes steps that come first, for as long as they are long and lead down.
    """
    score = _first_finite(objective, np.clip(start, limits.lower, limits.upper), limits)
    while leap is not None and np.abs(step := leap(score.system)).max(initial=0) > _SHORTEST_LEAP:
        if (better := _first_lower(objective, score, [step], limits)) is None:
            break
        score = better
    hessian = score.hessian if exact_hessian else _positive(score.hessian, _stiffness(score.system))
    for _ in range(_MOST_STEPS):
        step = _step(score, hessian, limits)
        if -score.gradient @ step < tolerance:
            return Found(score, True)
        better = _descend(objective, score, step, limits)
        if better is None:
            return Found(score, bool(-score.gradient @ step < 0.5))
        hessian = better.hessian if exact_hessian else _updated(hessian, score, better)
        score = better
    return Found(score, False)


def restarts(
    system: System, criterion: REML, limits: Range, profiles: list[Profile], gain: float
) -> list[Array]:
    """Points that promise a lower criterion than a converged search found, best first.

    Newton's method cannot leave the plateau at λ = ∞, nor cross to another minimum.
    """
    gains = []
    for profile in profiles:
        j = profile.subspace
        allowed = (profile.rho >= limits.lower[j]) & (profile.rho <= limits.upper[j])
        values = criterion.along(profile)
        lowest = np.where(allowed, values, np.inf).argmin()
        if allowed[lowest] and values[lowest] < values[profile.here] - max(gain, _WORTH_A_RESTART):
            gains.append((values[lowest] - values[profile.here], j, profile.rho[lowest]))
    if system.prior.random.any():
        edf = system.prior.ranks - system.traces.shrinkage
        stranded = system.prior.random & (edf < 0.05) & (criterion(system).gradient > 0.02 * edf)
        gains += [
            (0.0, j, limits.vanishing[j])
            for j in np.flatnonzero(stranded & (limits.lower < limits.upper)).tolist()
        ]
    gains.sort()
    points = []
    for chosen in [gains, gains[:1]][: len(gains)]:
        point = system.rho.copy()
        for _, j, rho in chosen:
            point[j] = rho
        points.append(point)
    return points


def _first_finite(objective: Objective, rho: Array, limits: Range) -> Score:
    while True:
        try:
            return objective(rho)
        except np.linalg.LinAlgError:
            if (rho >= limits.upper).all():
                raise
            rho = np.minimum(rho + 2, limits.upper)


def _stiffness(system: System) -> Array:
    """Σ a·(1 − a) over a subspace's shrinkage factors: the scale of any criterion's curvature in its ρ."""
    return np.maximum(system.traces.shrinkage - system.traces.overlap.diagonal(), 1e-9)


def _spectrum(hessian: Array, stiffness: Array) -> tuple[Array, Array, Array]:
    root = np.sqrt(stiffness)
    values, vectors, _ = dsyevd(hessian / root / root[:, None])
    return np.maximum(np.abs(values), 1e-3), vectors, root[:, None]


def _positive(hessian: Array, stiffness: Array) -> Array:
    if not len(stiffness):
        return hessian
    values, vectors, root = _spectrum(hessian, stiffness)
    return (root * vectors * np.maximum(values, 0.3)) @ (root * vectors).T


def _step(score: Score, hessian: Array, limits: Range) -> Array:
    rho, gradient = score.system.rho, score.gradient
    blocked = np.where(
        gradient < 0, rho >= np.minimum(limits.upper, limits.vanishing + 10), rho <= limits.lower
    )
    free = ~blocked & (limits.lower < limits.upper) & (score.system.prior.ranks > 0)
    step = np.zeros(len(rho))
    if not free.any():
        return step
    values, vectors, root = _spectrum(hessian[free][:, free], _stiffness(score.system)[free])
    vectors /= root
    step[free] = -vectors @ (gradient[free] @ vectors / values)
    clipped = np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
    if gradient @ clipped < 0.1 * (gradient @ step) or (clipped == step).all():
        return clipped
    return step * _LONGEST_STEP / np.abs(step).max()


def _descend(objective: Objective, score: Score, step: Array, limits: Range) -> Score | None:
    system = score.system
    # On the way to λ = ∞ Newton's steps are all of length 1. Go there at once; `restarts` undoes a mistake.
    leaving = (system.prior.ranks - system.traces.shrinkage < 0.4) & (step > 0.6) & (score.gradient < 0)
    trials = [np.where(leaving, np.inf, step)] if leaving.any() else []
    return _first_lower(objective, score, chain(trials, (step / 3**halving for halving in range(6))), limits)


def _first_lower(objective: Objective, score: Score, steps: Iterable[Array], limits: Range) -> Score | None:
    for step in steps:
        try:
            candidate = objective(np.clip(score.system.rho + step, limits.lower, limits.upper))
        except np.linalg.LinAlgError:
            continue
        if candidate.value < score.value:
            return candidate
    return None


def _updated(hessian: Array, before: Score, after: Score) -> Array:
    """BFGS, after rescaling for the exponential change of curvature along each ρ."""
    ratio = np.sqrt(_stiffness(after.system) / _stiffness(before.system))
    hessian = hessian * ratio * ratio[:, None]
    step, change = after.system.rho - before.system.rho, after.gradient - before.gradient
    near = np.abs(np.log(ratio)) < 1
    step, change = step * near, change * near
    bent = hessian @ step
    if change @ step <= 0.05 * (bent @ step) or not step.any():
        return hessian
    return hessian - np.outer(bent, bent) / (bent @ step) + np.outer(change, change) / (change @ step)
