"""Minimising a criterion: over all log smoothing parameters ρ at once, or along any other hyperparameter.

A search has converged when a parabola says that at most `ACCEPTABLE` is left to gain.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.linalg.lapack import dsyevd

from ssanova.solver.correlations import LARGEST_ANGLE
from ssanova.solver.criteria import REML, Score
from ssanova.solver.problem import Subspace
from ssanova.solver.profiles import Profile
from ssanova.solver.reweighting import MOST_STEPS, ROUNDING
from ssanova.solver.system import System
from ssanova.support.arrays import Array
from ssanova.support.hyperparameters import Hyperparameter

Objective = Callable[[Array, System | None], Score]  # Of ρ and, once there is one, the best system so far.
Result = TypeVar("Result")

# In units of −2 log-likelihood, or of squared standard errors. Searches aim for FINE.
FINE, ACCEPTABLE, NEAR = 1e-4, 0.01, 0.1
LONGEST_STEP = 4.0
_MOST_OF_A_STEP = 0.7
SMALL_EDF = 0.4  # A subspace with less may be on its way to λ = ∞.


@dataclass(frozen=True, eq=False)
class Range:
    """Landmarks on each subspace's ρ axis."""

    lower: Array
    saturated: Array  # Below this, its last coefficient is hardly shrunk.
    start: Array
    vanishing: Array  # Above this, its edf falls as exp(−ρ).
    upper: Array

    @classmethod
    def of(cls, subspaces: Sequence[Subspace], information: float, angles: int) -> "Range":
        def at(variance: Callable[[Subspace], float]) -> Array:
            return np.log([information * variance(subspace) for subspace in subspaces])

        last = at(lambda s: s.variances[-1] / s.copies)
        start = at(lambda s: s.variances[: s.expected_edf][-1] / s.copies)
        vanishing = at(lambda s: s.variances.sum())
        marks = np.array([last - 22, last - 6, start, vanishing, vanishing + 11])
        return cls(*np.hstack([marks, np.outer([-1, -1, 0, 1, 1], np.full(angles, LARGEST_ANGLE))]))

    def within(self, lowest: Array, highest: Array) -> "Range":
        """The part between two bounds, or their nearer end if that lies outside."""
        lower, upper = np.clip(self.lower, lowest, highest), np.clip(self.upper, lowest, highest)
        return replace(self, lower=lower, upper=upper)

    def pinned(self, rho: Array, free: Array) -> "Range":
        """The range that holds each ρ that is not `free` where it is."""
        return self.within(np.where(free, -np.inf, rho), np.where(free, np.inf, rho))

    def profiles(self, system: System) -> list[Profile]:
        """The profile of each subspace that has one in closed form."""
        closed = np.flatnonzero(~system.prior.random & system.prior.present).tolist()
        lowest = np.minimum(self.saturated, system.rho - LONGEST_STEP)
        return [Profile(system, j, lowest[j], self.vanishing[j] + 2 * LONGEST_STEP) for j in closed]


class Found(NamedTuple):
    score: Score
    remaining: float  # What one more step promises to gain.


def minimise(
    objective: Objective,
    start: Array,
    limits: Range,
    exact_hessian: bool,
    tolerance: float,
) -> Found:
    """Newton's method, or BFGS from the score's approximate Hessian, until a step would gain `tolerance`."""
    score = _first_finite(objective, np.clip(start, limits.lower, limits.upper), limits)
    hessian = score.hessian if exact_hessian else _positive(score.hessian, score.system)
    may_be_stale = not exact_hessian
    for _ in range(MOST_STEPS):
        step = _step(score, hessian, limits)
        promise = float(score.gradient @ (score.system.rho - _moved(score, step, limits)))
        if -score.gradient @ step < tolerance:
            break
        if exact_hessian and (random := score.system.prior.random).any():
            # A step that holds the variances needs no new sparse factor.
            cheap = _step(score, hessian, limits.pinned(score.system.rho, ~random))
            step = cheap if score.gradient @ cheap < _MOST_OF_A_STEP * (score.gradient @ step) else step
        if (better := _descend(objective, score, step, limits)) is None:
            if not may_be_stale:
                break
            # The criterion has an iteration of its own, which may have stopped at a value that is too low.
            score, may_be_stale = objective(score.system.rho, score.system), False
            continue
        hessian = better.hessian if exact_hessian else _updated(hessian, score, better)
        score = better
    return Found(score, promise / 2)


def restarts(system: System, criterion: REML, limits: Range, gain: float) -> list[Array]:
    """Points that promise a lower criterion than a converged search found, best first.

    Newton's method cannot leave the plateau at λ = ∞, nor cross to another minimum.
    """
    gains = []
    for profile in limits.profiles(system):
        j = profile.subspace
        allowed = (profile.rho >= limits.lower[j]) & (profile.rho <= limits.upper[j])
        values = criterion.along(profile)
        lowest = np.where(allowed, values, np.inf).argmin()
        if allowed[lowest] and values[lowest] < values[profile.here] - gain:
            gains.append((values[lowest] - values[profile.here], j, profile.rho[lowest]))
    if system.prior.random.any():
        edf = system.subspace_edf
        stranded = (system.rho > limits.vanishing + 2) & (criterion(system).gradient > ACCEPTABLE * edf)
        stranded &= system.prior.random & ~system.prior.angular & (limits.lower < limits.upper)
        gains += [(0.0, j, limits.vanishing[j]) for j in np.flatnonzero(stranded).tolist()]
    gains.sort()
    points = []
    for chosen in [gains, gains[:1]][: len(gains)]:
        point = system.rho.copy()
        for _, j, rho in chosen:
            point[j] = rho
        points.append(point)
    return points


def minimise_along(
    evaluate: Callable[[float, Result], tuple[float, Result]],
    parameter: Hyperparameter,
    here: tuple[float, float, Result],
    tolerance: float,
    step: float = 0.5,
) -> tuple[float, Result]:
    """Successive parabolas through the best point and the nearest two, for a criterion with no derivative.

    `evaluate` takes a value and the best result so far, and gives the criterion and a result. `here` holds a
    value with both. `step` is the first.
    """
    ends = parameter.to_search([parameter.lowest, parameter.highest])
    known = {float(parameter.to_search(here[0])): here[1]}
    best = here[1:]
    for _ in range(MOST_STEPS):
        point = _next_point(known, ends, step, tolerance)
        if point is None or np.isclose(point, list(known), 0, ROUNDING).any():
            break
        found = evaluate(float(parameter.from_search(point)), best[1])
        known[point], best = found[0], min(best, found, key=lambda pair: pair[0])
    return best


def _next_point(known: dict[float, float], ends: Array, step: float, tolerance: float) -> float | None:
    best = min(known, key=known.__getitem__)
    points = np.array(sorted(known, key=lambda point: abs(point - best))[:3]) - best
    below = max((point for point in known if point < best), default=ends[0]) - best
    above = min((point for point in known if point > best), default=ends[1]) - best
    if len(points) < 3:
        move = -points[-1] or (step if above > -below else -step)
        return best + (float(np.clip(move, below, above)) or points[-1] / 2)
    slopes = (
        np.array([known[min(known, key=lambda k: abs(k - best - p))] - known[best] for p in points[1:]])
        / points[1:]
    )
    bend = (slopes[0] - slopes[1]) / (points[1] - points[2])
    slope = slopes[0] - bend * points[1]
    move = float(np.clip(-slope / (2 * bend) if bend > 0 else -np.sign(slope) * np.inf, -2, 2))
    if not below < move < above:  # Past a worse point, go halfway to it. Past an end, go there.
        limit = above if move > 0 else below
        move = (
            limit if (limit > 0 and best >= max(known)) or (limit < 0 and best <= min(known)) else limit / 2
        )
    # The cubic term, if it is about as large as the quadratic, moves the minimum by this much.
    doubt = abs(points[1] * points[2]) / 6
    if -(slope + bend * move) * move + max(bend, 0) * doubt**2 < tolerance:
        return None
    return best + (
        move if abs(move) > doubt / 2 else np.clip(doubt * np.sign(above + below), below / 2, above / 2)
    )


def _first_finite(objective: Objective, rho: Array, limits: Range) -> Score:
    while True:
        try:
            return objective(rho, None)
        except np.linalg.LinAlgError:
            if (rho >= limits.upper).all():
                raise
            rho = np.minimum(rho + 2, limits.upper)


def _stiffness(system: System) -> Array:
    return np.maximum(system.stiffness, FINE**2)


def spectrum(hessian: Array, stiffness: Array) -> tuple[Array, Array, Array]:
    """Positive eigenvalues and the vectors of a Hessian, in the units that it gives last."""
    root = np.sqrt(np.maximum(stiffness, FINE**2))
    values, vectors, _ = dsyevd(hessian / root / root[:, None])
    return np.maximum(np.abs(values), 1e-3), vectors, root[:, None]


def _positive(hessian: Array, system: System) -> Array:
    """A cautious start for BFGS. The curvature in a random term's parameters is positive already."""
    if not len(hessian):
        return hessian
    own = np.minimum(np.abs(hessian.diagonal()), _stiffness(system))
    values, vectors, root = spectrum(hessian, np.where(system.prior.random, own, _stiffness(system)))
    return (root * vectors * np.maximum(values, 0.3)) @ (root * vectors).T


def _step(score: Score, hessian: Array, limits: Range) -> Array:
    rho, gradient = score.system.rho, score.gradient
    blocked = np.where(
        gradient < 0, rho >= limits.upper - (limits.upper > limits.vanishing), rho <= limits.lower
    )
    free = ~blocked & (limits.lower < limits.upper) & score.system.prior.present
    step = np.zeros(len(rho))
    if not free.any():
        return step
    values, vectors, root = spectrum(hessian[free][:, free], _stiffness(score.system)[free])
    vectors /= root
    step[free] = -vectors @ (gradient[free] @ vectors / values)
    clipped = np.clip(step, -LONGEST_STEP, LONGEST_STEP)
    if gradient @ clipped < NEAR * (gradient @ step) or (clipped == step).all():
        return clipped
    return step * LONGEST_STEP / np.abs(step).max()


def _descend(objective: Objective, score: Score, step: Array, limits: Range) -> Score | None:
    # On the way to λ = ∞ Newton's steps are all of length 1. Go there at once; `restarts` undoes a mistake.
    leaving = (score.system.subspace_edf < SMALL_EDF) & (step > 1 - SMALL_EDF) & (score.gradient < 0)
    leaving &= ~score.system.prior.angular
    trials = [np.where(leaving, np.inf, step)] if leaving.any() else []
    return _first_lower(objective, score, chain(trials, (step / 3**halving for halving in range(6))), limits)


def _moved(score: Score, step: Array, limits: Range) -> Array:
    return np.clip(score.system.rho + step, limits.lower, limits.upper)


def _first_lower(objective: Objective, score: Score, steps: Iterable[Array], limits: Range) -> Score | None:
    for step in steps:
        try:
            candidate = objective(_moved(score, step, limits), score.system)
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
    if change @ step <= ACCEPTABLE * (bent @ step) or not step.any():
        return hessian
    return hessian - np.outer(bent, bent) / (bent @ step) + np.outer(change, change) / (change @ step)
