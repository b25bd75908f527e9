"""What intervals gain because the variances of random terms are estimated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ssanova.solver.ends import Profiler, Quantity, has_free_scale, information_of
from ssanova.solver.posterior import Posterior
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
    by one of `changes`. The coefficients move by the columns of `shifts`.
    """

    shifts: Array
    changes: Array
    root: Array

    @classmethod
    def of(cls, state: State, system: System, scale_freedom: float) -> "Doubt":
        """`system` is the state's, with the curvature that errors use."""
        scale, limits, prior = state.scale, state.limits, system.prior
        hessian = information_of(state)
        # A variance of zero, or a correlation of one, has no error to first order.
        inside = np.where(
            prior.angular, np.abs(system.rho) < 0.99 * limits.upper, system.stiffness > ACCEPTABLE
        )
        free = np.append(prior.random & inside & (system.stiffness > ACCEPTABLE / 16), has_free_scale(state))
        root = np.zeros((len(free), free.sum()))
        if free.any():
            values, vectors, unit = spectrum(hessian[np.ix_(free, free)], hessian.diagonal()[free])
            root[free] = vectors / unit * np.sqrt(2 / values)
        if not free[-1] and np.isfinite(scale_freedom):
            root = np.column_stack([root, np.eye(len(free))[-1] * np.sqrt(2 / scale_freedom)])
        slopes = np.concatenate([system.covariance_slopes(), [system.unscaled(system.inverse)]])  # type: ignore[attr-defined]
        # A covariance is nearly linear in the variances, but the coefficients level off.
        near = root[:-1] / np.maximum(np.abs(root).max(axis=0, initial=0) / (2 * _WEAK), 1)
        shifts = system.unwhitened(system.movement) @ near / np.sqrt(scale)
        return cls(shifts, np.tensordot(root.T, slopes, 1), root)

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


def over_variances(
    problem: Problem, state: State, posterior: Posterior, doubt: Doubt, weights: list[Array]
) -> Posterior:
    """The posterior, averaged over the variances of some random terms, whose subspaces have these `weights`.

    Where a variance is weakly determined, or all effects scale with it as they do under propagation, the
    model is fitted again at one standard error to each side. Otherwise the first order serves.
    """
    system, profiler, scale = posterior.system, None, state.scale
    propagated, shifts = state.likelihood.exact is not state.likelihood, [doubt.shifts]
    alternatives: list[tuple[float, Posterior]] = []
    added = np.zeros_like(posterior.covariance)
    for own in weights:
        variances = own[:-1] * np.exp(-system.rho)
        vanished = system.stiffness @ (own[:-1] > 0) < 1
        weak = vanished or variances @ doubt.deviations > _WEAK * variances.sum()
        if not (weak or propagated):
            continue
        profiler, others = profiler or Profiler(problem, state), sum(weights) - own
        others[-1] = 1
        ends = [profiler.end(Quantity(own, others), 1.0, direction) for direction in (-1, 1)]
        shifts += [
            (end.system.coefficients - state.system.coefficients)[:, None] / np.sqrt(2 * scale)
            for end in ends
        ]
        if weak:
            pair = [(np.exp(end.point[-1]) / scale, Posterior.of(end.system)) for end in ends]
            change = (
                sum(ratio * other.covariance for ratio, other in pair) / 2
                - Posterior.of(state.system).covariance
            )
            added, alternatives = added + _positive_part(change), alternatives + pair
    moves = np.hstack(shifts[1:] if propagated else shifts)
    return Posterior(system, posterior.covariance + added, moves, tuple(alternatives))


def _positive_part(matrix: Array) -> Array:
    units = np.sqrt(np.abs(matrix.diagonal())) + np.finfo(float).tiny ** (1 / 4)
    values, vectors = np.linalg.eigh(matrix / units / units[:, None])
    return (units[:, None] * vectors * np.maximum(values, 0)) @ (units[:, None] * vectors).T
