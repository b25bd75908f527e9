"""Allowing for the uncertainty of the smoothing parameters, by averaging over each one's likelihood.

The prior is flat in ρ, and falls as exp(−ρ/2) once the subspace has all but vanished.
"""

from typing import NamedTuple

import numpy as np

from ssanova.solver.products import symmetric_product
from ssanova.solver.reweighting import MOST_STEPS, ROUNDING
from ssanova.solver.search import FINE, LONGEST_STEP
from ssanova.solver.tuning import State
from ssanova.support.arrays import Array

_NEGLIGIBLE = 10.0  # The rise of the criterion at which a walk along ρ ends.
_WELL_DETERMINED = 0.15  # The standard deviation of ρ below which averaging changes nothing.


class Walk(NamedTuple):
    """The system on a grid of one random subspace's ρ, which has no closed form."""

    rho: Array
    criterion: Array
    inverses: list[Array]
    solutions: list[Array]


def widening(state: State, lowest: Array, highest: Array) -> Array:
    """What the spread of V and of the solution along each ρ adds to the covariance.

    The prior ends at the bounds.
    """
    system, vanishing, scale = state.system, state.limits.vanishing, state.scale
    half = np.zeros_like(system.inverse)
    for profile in state.limits.profiles(system):
        j, here = profile.subspace, profile.rho[profile.here]
        barred = (profile.rho < min(lowest[j], here)) | (profile.rho > max(highest[j], here))
        weights = _weights(np.where(barred, np.inf, state.reml.along(profile)), profile.rho, vanishing[j])
        np.matmul(profile.widening(weights, scale), system.inverse[profile.span], out=half[profile.span])
    added = symmetric_product(system.inverse, half)
    for subspace in np.flatnonzero(system.prior.random).tolist():
        if rho_deviation(state, subspace) < _WELL_DETERMINED:
            continue
        path = walk(state, subspace)
        weights = _weights(path.criterion, path.rho, vanishing[subspace])
        moves = np.array(path.solutions) - system.solution[: system.dense_count]
        change = (
            np.tensordot(weights, path.inverses, 1) - system.inverse + (moves.T * weights / scale) @ moves
        )
        values, vectors = np.linalg.eigh(change)
        added += (vectors * np.maximum(values, 0)) @ vectors.T
    return system.unscaled(added)


def tuning_edf(state: State) -> float:
    """The degrees of freedom that the fit gains because ρ follows the data (Greven and Kneib, 2010)."""
    system, free = state.system, state.limits.lower < state.limits.upper
    if not free.any():
        return 0.0
    moves = system.movement[:, free]
    followed = system.traces.pull[np.ix_(free, free)] - (moves.T * system.prior.penalised) @ moves
    curvatures, directions = np.linalg.eigh(state.reml(system).hessian[np.ix_(free, free)])
    gained = 2 * (directions * (followed @ directions)).sum(axis=0) / state.scale
    # Where the criterion is all but flat, the formula has no bound. A free parameter's worth is about 2.
    return float(np.clip(gained / np.maximum(curvatures, FINE), 0, 2).sum())


def rho_deviation(state: State, subspace: int) -> float:
    """The standard deviation of one ρ given the others, from the criterion's curvature."""
    return float(np.sqrt(2 / max(state.reml(state.system).hessian[subspace, subspace], ROUNDING)))


def walk(state: State, subspace: int) -> Walk:
    """Step along one ρ both ways until the likelihood is negligible."""
    system, limits = state.system, state.limits
    step = min(rho_deviation(state, subspace), 1.0)
    centre = min(system.rho[subspace], limits.vanishing[subspace] + LONGEST_STEP)
    best, count, points = state.reml.value(system), system.dense_count, []
    # The working data's criterion lacks a term of Laplace's, which is nearly linear in ρ.
    tilt = state.reml(system).gradient[subspace] * (not state.likelihood.quadratic)
    for direction in (-1, 1):
        for turn in range(direction > 0, MOST_STEPS):
            rho = system.rho.copy()
            rho[subspace] = centre + direction * turn * step
            try:
                moved = system.equations.solved(system.prior, rho)
            except np.linalg.LinAlgError:
                break
            ratio = moved.deviations[:count] / system.deviations[:count]
            value = state.reml.value(moved) - tilt * (rho - system.rho)[subspace]
            inverse = moved.inverse * ratio * ratio[:, None]
            points.append((rho[subspace], value, inverse, moved.solution[:count] * ratio))
            if value > best + _NEGLIGIBLE or not limits.saturated[subspace] - LONGEST_STEP < rho[subspace]:
                break
            if rho[subspace] > limits.vanishing[subspace] + LONGEST_STEP:
                break
    rhos, values, inverses, solutions = zip(*sorted(points, key=lambda point: point[0]), strict=True)
    return Walk(np.array(rhos), np.array(values), list(inverses), list(solutions))


def _weights(criterion: Array, rho: Array, vanishing: float) -> Array:
    cost = criterion + np.maximum(rho - vanishing, 0)
    weights = np.exp((cost.min() - cost) / 2)
    return weights / weights.sum()
