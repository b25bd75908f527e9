"""What intervals gain because the variances of random terms are estimated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ssanova.solver.ends import Profiler, Quantity, has_free_scale, information_of
from ssanova.solver.posterior import Alternative, Posterior
from ssanova.solver.problem import Problem
from ssanova.solver.products import quadratic_forms
from ssanova.solver.search import ACCEPTABLE, spectrum
from ssanova.solver.system import NUDGE, System
from ssanova.solver.tuning import State
from ssanova.support.arrays import Array

_WEAK = 1.0  # A log variance with a larger standard deviation is far from normal.
_NORMAL_FREEDOM = 1e6


@dataclass(frozen=True, eq=False)
class Doubt:
    """The errors of the estimated variances, as independent directions of one standard deviation each.

    Along each, ρ and the log of the scale move by a column of `root`, and the coefficients' dense covariance
    by one of `changes`. The coefficients move by the columns of `shifts` when ρ takes those of `steps`.
    """

    shifts: Array
    steps: Array
    changes: list[Array]
    root: Array

    @classmethod
    def of(cls, state: State, system: System, chosen: Array, scale_freedom: float) -> "Doubt":
        """For the `chosen` parameters. `system` is the state's, with the curvature that errors use."""
        scale, limits, prior = state.scale, state.limits, system.prior
        hessian = information_of(state)
        # A variance of zero, or a correlation of one, has no error to first order.
        inside = np.where(
            prior.angular, np.abs(system.rho) < 0.99 * limits.upper, system.stiffness > ACCEPTABLE
        )
        free = np.append(chosen & inside & (system.stiffness > ACCEPTABLE / 16), has_free_scale(state))
        root = np.zeros((len(free), free.sum()))
        if free.any():
            values, vectors, unit = spectrum(hessian[np.ix_(free, free)], hessian.diagonal()[free])
            root[free] = vectors / unit * np.sqrt(2 / values)
        if not free[-1] and np.isfinite(scale_freedom):
            root = np.column_stack([root, np.eye(len(free))[-1] * np.sqrt(2 / scale_freedom)])
        covariance = system.unscaled(system.inverse)
        changes = [system.covariance_slope(column[:-1]) + column[-1] * covariance for column in root.T]
        # A covariance is nearly linear in the variances, but the coefficients level off.
        steps = root[:-1] / np.maximum(np.abs(root).max(axis=0, initial=0) / (2 * _WEAK), 1)
        return cls(-system.unwhitened(system.movement) @ steps / np.sqrt(scale), steps, changes, root)

    @property
    def deviations(self) -> Array:
        """The standard deviation of each ρ."""
        return np.linalg.norm(self.root[:-1], axis=1)

    def freedom(self, rows: Array, covariance: Array, added: Callable[[Array], Any] | None = None) -> Array:
        """Satterthwaite's degrees of freedom for linear functions of the dense coefficients.

        `added` gives any further variance of each, at unit scale, after a step in ρ.
        """
        own = added(0 * self.deviations) if added else 0.0
        squares = np.zeros(len(rows))
        for change, direction in zip(self.changes, self.root.T, strict=True):
            slope = (added(NUDGE * direction[:-1]) - own) / NUDGE + own * direction[-1] if added else 0.0
            squares += (quadratic_forms(rows, change) + slope) ** 2
        doubled = 2 * (quadratic_forms(rows, covariance) + own) ** 2
        finite = doubled < _NORMAL_FREEDOM * squares
        return np.maximum(np.divide(doubled, squares, out=np.full(len(rows), np.inf), where=finite), 1)


def is_weak(weights: Array, system: System, doubt: Doubt) -> bool:
    """Whether the variance of a term, whose subspaces have these `weights`, is far from normal."""
    variances, vanished = weights[:-1] * np.exp(-system.rho), system.stiffness @ (weights[:-1] > 0) < 1
    return bool(vanished or variances @ doubt.deviations > _WEAK * variances.sum())


def over_variances(
    problem: Problem, state: State, posterior: Posterior, doubt: Doubt, weights: list[Array]
) -> Posterior:
    """The posterior, averaged over the variances of some random terms, whose subspaces have these `weights`.

    Where a variance is weakly determined, or all effects scale with it as they do under propagation, the
    model is fitted again at one standard error to each side. Otherwise the first order serves.
    """
    system, profiler, scale, propagated = posterior.system, None, state.scale, problem.task.propagated
    shifts = [doubt.shifts[:, :0] if propagated else doubt.shifts]
    steps = [] if propagated else [(1.0, system.rho + step) for step in doubt.steps.T]
    alternatives: list[Alternative] = []
    added = np.zeros_like(posterior.covariance)
    for own in weights:
        if not ((weak := is_weak(own, system, doubt)) or propagated):
            continue
        profiler, others = profiler or Profiler(problem, state), sum(weights) - own
        others[-1] = 1
        ends = [profiler.end(Quantity(own, others), 1.0, direction) for direction in (-1, 1)]
        in_freedom = bool(own[:-1] @ doubt.deviations)
        if propagated or not in_freedom:
            moves = [end.system.coefficients - state.system.coefficients for end in ends]
            shifts.append(np.transpose(moves) / np.sqrt(2 * scale))
            steps += [(np.sqrt(1 / 2), end.system.rho) for end in ends]
        pair = [
            Alternative(np.exp(e.point[-1]) / scale, Posterior.of(e.system), in_freedom) for e in ends * weak
        ]
        if pair and not in_freedom:
            mean = sum(other.ratio * other.posterior.covariance for other in pair) / 2
            added += _positive_part(mean - Posterior.of(state.system).covariance)
        alternatives += pair
    return Posterior(
        system, posterior.covariance + added, np.hstack(shifts), tuple(steps), tuple(alternatives)
    )


def _positive_part(matrix: Array) -> Array:
    units = np.sqrt(np.abs(matrix.diagonal())) + np.finfo(float).tiny ** (1 / 4)
    values, vectors = np.linalg.eigh(matrix / units / units[:, None])
    return (units[:, None] * vectors * np.maximum(values, 0)) @ (units[:, None] * vectors).T
