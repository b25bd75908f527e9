"""What intervals gain because the variances of random terms are estimated."""

from dataclasses import dataclass

import numpy as np

from ssanova.solver.ends import Profiler, Quantity, has_free_scale, information_of
from ssanova.solver.posterior import Posterior
from ssanova.solver.problem import Problem
from ssanova.solver.products import quadratic_forms
from ssanova.solver.search import ACCEPTABLE, spectrum
from ssanova.solver.system import System
from ssanova.solver.tuning import State
from ssanova.support.arrays import Array

_WEAK = 1.0  # A log variance with a larger standard deviation is far from normal.
_NORMAL_FREEDOM = 1e6


@dataclass(frozen=True, eq=False)
class Doubt:
    """The errors of the estimated variances, as independent directions of one standard deviation each.

    Along each, the coefficients move by a column of `shifts`, and their dense covariance by one of `changes`.
    """

    shifts: Array
    changes: Array
    deviations: Array  # The standard deviation of each parameter.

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
        deviations = np.linalg.norm(root, axis=1)
        root = root / np.maximum(np.abs(root).max(axis=0, initial=0) / (2 * _WEAK), 1)
        if not free[-1] and np.isfinite(scale_freedom):
            root = np.column_stack([root, np.eye(len(free))[-1] * np.sqrt(2 / scale_freedom)])
        slopes = np.concatenate([system.covariance_slopes(), [system.unscaled(system.inverse)]])  # type: ignore[attr-defined]
        shifts = system.unwhitened(system.movement) @ root[:-1] / np.sqrt(scale)
        return cls(shifts, np.tensordot(root.T, slopes, 1), deviations[:-1])

    def freedom(self, rows: Array, covariance: Array) -> Array:
        """Satterthwaite's degrees of freedom for linear functions of the dense coefficients."""
        squares = sum(quadratic_forms(rows, change) ** 2 for change in self.changes) + np.finfo(float).tiny
        with np.errstate(over="ignore"):
            return np.clip(2 * quadratic_forms(rows, covariance) ** 2 / squares, 1, _NORMAL_FREEDOM)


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
