"""The ends of profile-likelihood intervals for variances and their ratios (Venzon and Moolgavkar, 1988).

The parameters are ρ and, last, the log of the scale. A `Quantity` is a function of them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ssanova.solver.criteria import REML, Score
from ssanova.solver.problem import Problem
from ssanova.solver.reweighting import ROUNDING
from ssanova.solver.search import ACCEPTABLE, LONGEST_STEP, NEAR, spectrum
from ssanova.solver.system import NUDGE, System
from ssanova.solver.tuning import State
from ssanova.support.arrays import Array

_MOST_STEPS = 30
_NEAR_EDGE = 0.7  # Of the largest angle: a correlation of 0.9.
_BOUNDLESS = 9.0  # A log ratio of variances that is as good as infinite.


@dataclass(frozen=True, eq=False)
class Quantity:
    """The log of a variance, or of the ratio of two. Each is Σ weights·(1/λ, then 1), times the scale.

    `overlap` gives, at any ρ, a factor for each of a ratio's weights.
    """

    above: Array
    below: Array | None = None
    overlap: Callable[[Array], Array] | None = None

    def at(self, point: Array) -> tuple[float, Array]:
        """Its value and gradient."""
        parts = np.append(np.exp(-point[:-1]), 1)
        slopes = -np.diag(np.append(np.ones(len(point) - 1), 0))  # Of the parts' logs.
        if self.overlap is not None:
            factors = [self.overlap(point[:-1] + step) for step in NUDGE * np.eye(len(point))[:, :-1]]
            parts, slopes = parts * factors[-1], slopes + np.log(factors / factors[-1]) / NUDGE

        def log_sum(weights: Array) -> tuple[float, Array]:
            return float(np.log(weights @ parts)), slopes @ (weights * parts) / (weights @ parts)

        value, gradient = log_sum(self.above)
        other, other_gradient = (
            (-point[-1], -np.eye(len(point))[-1]) if self.below is None else log_sum(self.below)
        )
        return value - other, gradient - other_gradient

    def vanished(self, point: Array) -> float:
        """Its value once only the scale's part is left above."""
        left = replace(self, above=self.above * (np.arange(len(point)) == len(point) - 1))
        return left.at(point)[0] if self.above[-1] else -np.inf


class End(NamedTuple):
    value: float  # Of the quantity. It is infinite if the likelihood never falls far enough.
    point: Array
    score: Score

    @property
    def system(self) -> System:
        return self.score.system


def has_free_scale(state: State) -> bool:
    return not state.reml.held_scale(state.system) and not state.likelihood.family.distribution.discrete


def point_of(state: State) -> Array:
    return np.append(state.system.rho, np.log(state.scale))


def with_scale(score: Score, reml: REML, scale: float) -> tuple[Array, Array]:
    """The gradient and Hessian of a score at a held scale, with the log of that as one more parameter."""
    gradient = np.append(score.gradient, reml.freedom(score.system) - score.system.minimum / scale)
    return gradient, _bordered(score.hessian, score.system, scale)


def information_of(state: State) -> Array:
    """The average information in ρ and the log of the scale."""
    return _bordered(state.system.average_information(state.scale), state.system, state.scale)


def _bordered(hessian: Array, system: System, scale: float) -> Array:
    cross = -system.penalties / scale
    return np.block([[hessian, cross[:, None]], [cross, max(system.minimum / scale, NEAR)]])


class Profiler:
    """Follows the criterion that a REML state minimises."""

    def __init__(self, problem: Problem, state: State) -> None:
        self.problem, self.state, limits, system = problem, state, state.limits, state.system
        # Laplace's approximation is that of the working data, and a term that is nearly linear in ρ.
        interior = (limits.lower < system.rho) & (system.rho < limits.vanishing)
        self._tilt = state.reml(system).gradient * interior
        self.best = point_of(state)
        try:
            self._first = self._evaluated(self.best, system)
        except np.linalg.LinAlgError:  # On a handful of rows, one more sweep of propagation may break down.
            self._first = state.reml(system)._replace(value=state.value)
        smooth = ~system.prior.random
        free = np.append(
            (limits.lower < limits.upper) & ~(smooth & (system.subspace_edf < ACCEPTABLE)),
            has_free_scale(state),
        )
        self._free, self._vanishing = free, np.append(limits.vanishing, np.inf)
        self._lower, self._upper = np.append(limits.lower, -np.inf), np.append(limits.upper, np.inf)

    def _evaluated(self, point: Array, near: System) -> Score:
        reml = replace(self.state.reml, noise=self.state.reml.noise.held(np.exp(point[-1])))
        system = near.equations.solved(near.prior, point[:-1])
        if self.state.likelihood.quadratic:
            return self.state.rules.approximation.evaluate(self.problem, reml, system)
        score = reml(system)
        return score._replace(
            value=score.value - self._tilt @ system.rho, gradient=score.gradient - self._tilt
        )

    def end(self, quantity: Quantity, rise: float, direction: int, start: End | None = None) -> End:
        """The furthest that a quantity can go in a `direction` before the criterion has risen by `rise`."""
        own = np.append(quantity.above[:-1] > 0, False)
        free, point, score = self._free | (own & (self._lower < self._upper)), self.best, self._first
        estimate, target = quantity.at(point)[0], self._first.value + rise
        # Newton's method cannot leave a plateau, so a vanished variance starts where it can be felt.
        felt = np.where(
            free & (own | np.append(score.system.prior.random, False)), self._vanishing + 2, np.inf
        )
        # At a correlation of ±1 the criterion is level in its angle, whichever way it would fall.
        edge = np.where(np.append(score.system.prior.angular, False) & free, _NEAR_EDGE * self._upper, np.inf)
        felt = np.where(np.isfinite(edge), edge, felt)
        if start is not None and np.isfinite(start.value):
            point, score = start.point, start.score
        elif (point > felt).any() or (point < -edge).any():
            if direction < 0 and own.any() and (point > felt + LONGEST_STEP)[own].all():
                return End(quantity.vanished(point), point, score)
            score = self._evaluated(point := np.clip(point, -edge, felt), score.system)
        for turn in range(_MOST_STEPS):
            (value, slope), system = quantity.at(point), score.system
            gradient, hessian = with_scale(score, self.state.reml, np.exp(point[-1]))
            stiffness = np.append(system.stiffness, hessian[-1, -1])
            step = _step(gradient, hessian, stiffness, direction * slope, target - score.value, free)
            blocked = np.where(step > 0, point >= self._upper, point <= self._lower)
            if blocked[free].any():
                step = _step(
                    gradient, hessian, stiffness, direction * slope, target - score.value, free & ~blocked
                )
            gone = own.any() and direction < 0 and (point > self._vanishing + LONGEST_STEP)[own].all()
            if score.value < target and gone:
                return End(quantity.vanished(point), point, score)
            far = direction * (value - estimate) > _BOUNDLESS and _is_unbounded(quantity, direction, value)
            capped = own.any() and direction > 0 and (point <= self._lower)[own].all()
            if score.value < target and (far or (capped and free[own].any())):
                return End(direction * np.inf, point, score)
            if (
                abs(step @ hessian @ step) < NEAR / 2
                and abs(target - score.value) < 10 * NEAR
                and abs(step @ slope) < NEAR
            ):
                return End(value + step @ slope, point, score)
            reach = LONGEST_STEP * 0.9**turn
            step *= min(1, reach / max(np.abs(step[(stiffness > ACCEPTABLE) | own]).max(initial=0), reach))
            try:
                moved = np.clip(point + np.clip(step, -reach, reach), self._lower, self._upper)
                point, score = moved, self._evaluated(moved, system)
            except np.linalg.LinAlgError:
                break
        return End(quantity.at(point)[0], point, score)


def _is_unbounded(quantity: Quantity, direction: int, value: float) -> bool:
    """A variance that rises from nothing has moved far too, but must still meet its limit."""
    return direction < 0 if quantity.below is None else direction * value > _BOUNDLESS


def _step(gradient: Array, hessian: Array, stiffness: Array, slope: Array, rise: float, free: Array) -> Array:
    """To where a parabola has risen by `rise`, as far along `slope` as it can."""
    step = np.zeros(len(free))
    if not free.any():
        return step
    values, vectors, root = spectrum(hessian[np.ix_(free, free)], stiffness[free])
    downhill, along = (
        np.array([-gradient[free], slope[free]]) @ (vectors / root / values) @ (vectors / root).T
    )
    room = max(2 * rise - gradient[free] @ downhill, 0)
    step[free] = downhill + along * np.sqrt(room / max(slope[free] @ along, ROUNDING))
    return step
