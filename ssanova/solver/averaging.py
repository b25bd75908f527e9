"""Allowing for the uncertainty of the smoothing parameters, by averaging over each one's likelihood.

The prior is flat in ρ, and falls as exp(−ρ/2) once the subspace has all but vanished.
"""

from typing import NamedTuple

import numpy as np

from ssanova.solver.products import symmetric_product
from ssanova.solver.system import System
from ssanova.solver.tuning import Tuner
from ssanova.support.arrays import Array

_NEGLIGIBLE = 10.0  # The rise of the criterion at which a walk along ρ ends.
_WELL_DETERMINED = 0.15  # The standard deviation of ρ below which averaging changes nothing.


class Walk(NamedTuple):
    """The system on a grid of one random subspace's ρ, which has no closed form."""

    rho: Array
    criterion: Array
    inverses: list[Array]
    solutions: list[Array]


def widening(tuner: Tuner, scale: float) -> Array:
    """What the spread of V and of the solution along each ρ adds to the dense part of V."""
    system, vanishing = tuner.system, tuner.limits.vanishing
    half = np.zeros_like(system.inverse)
    for profile in tuner.profiles:
        weights = _weights(tuner.reml.along(profile), profile.rho, vanishing[profile.subspace])
        np.matmul(profile.widening(weights, scale), system.inverse[profile.span], out=half[profile.span])
    added = symmetric_product(system.inverse, half)
    for subspace in np.flatnonzero(system.prior.random).tolist():
        if rho_deviation(tuner, subspace) < _WELL_DETERMINED:
            continue
        path = walk(tuner, subspace)
        weights = _weights(path.criterion, path.rho, vanishing[subspace])
        moves = np.array(path.solutions) - system.solution[: system.dense_count]
        change = (
            np.tensordot(weights, path.inverses, 1) - system.inverse + (moves.T * weights / scale) @ moves
        )
        values, vectors = np.linalg.eigh(change)
        added += (vectors * np.maximum(values, 0)) @ vectors.T
    return added


def rho_deviation(tuner: Tuner, subspace: int) -> float:
    """The standard deviation of one ρ given the others, from the criterion's curvature."""
    return float(np.sqrt(2 / max(tuner.reml(tuner.system).hessian[subspace, subspace], 1e-9)))


def walk(tuner: Tuner, subspace: int) -> Walk:
    """Step along one ρ both ways until the likelihood is negligible."""
    system, limits = tuner.system, tuner.limits
    step = min(rho_deviation(tuner, subspace), 1.0)
    centre = min(system.rho[subspace], limits.vanishing[subspace] + 4)
    best, count, points = tuner.reml.value(system), system.dense_count, []
    # The working data's criterion lacks a term of Laplace's, which is nearly linear in ρ.
    tilt = tuner.reml(system).gradient[subspace] * (not tuner.problem.task.likelihood.quadratic)
    for direction in (-1, 1):
        for turn in range(direction > 0, 40):
            rho = system.rho.copy()
            rho[subspace] = centre + direction * turn * step
            try:
                moved = System(system.equations, system.prior, rho)
            except np.linalg.LinAlgError:
                break
            ratio = moved.deviations[:count] / system.deviations[:count]
            value = tuner.reml.value(moved) - tilt * (rho - system.rho)[subspace]
            inverse = moved.inverse * ratio * ratio[:, None]
            points.append((rho[subspace], value, inverse, moved.solution[:count] * ratio))
            if value > best + _NEGLIGIBLE or not limits.saturated[subspace] - 4 < rho[subspace]:
                break
            if rho[subspace] > limits.vanishing[subspace] + 4:
                break
    rhos, values, inverses, solutions = zip(*sorted(points, key=lambda point: point[0]), strict=True)
    return Walk(np.array(rhos), np.array(values), list(inverses), list(solutions))


def _weights(criterion: Array, rho: Array, vanishing: float) -> Array:
    cost = criterion + np.maximum(rho - vanishing, 0)
    weights = np.exp((cost.min() - cost) / 2)
    return weights / weights.sum()
