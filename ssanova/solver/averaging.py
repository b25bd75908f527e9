"""Allowing for the uncertainty of the smoothing parameters, by averaging over each one's likelihood.

The prior is flat in ρ, and falls as exp(−ρ/2) once the subspace has all but vanished.
"""

import numpy as np

from ssanova.solver.products import symmetric_product
from ssanova.solver.search import FINE, NEAR
from ssanova.solver.tuning import State
from ssanova.support.arrays import Array


def widening(state: State, lowest: Array, highest: Array) -> Array:
    """What the spread of V and of the solution along each dense subspace's ρ adds to the covariance.

    The prior ends at the bounds.
    """
    system, vanishing, scale = state.system, state.limits.vanishing, state.scale
    half = np.zeros_like(system.inverse)
    for profile in state.limits.profiles(system):
        j, here = profile.subspace, profile.rho[profile.here]
        barred = (profile.rho < min(lowest[j], here)) | (profile.rho > max(highest[j], here))
        criterion = state.reml.along(profile)
        rougher = criterion[: profile.here + 1]
        if not state.likelihood.family.canonical and rougher.min() < rougher[-1] - NEAR:
            # Far from the fit, an observed curvature promises a minimum that the likelihood does not have.
            barred[: rougher.argmin() + rougher[rougher.argmin() :].argmax()] = True
        weights = _weights(np.where(barred, np.inf, criterion), profile.rho, vanishing[j])
        np.matmul(profile.widening(weights, scale), system.inverse[profile.span], out=half[profile.span])
    return system.unscaled(symmetric_product(system.inverse, half))


def tuning_edf(state: State) -> float:
    """The degrees of freedom that the fit gains because ρ follows the data (Greven and Kneib, 2010)."""
    system, free = state.system, state.limits.lower < state.limits.upper
    if not free.any():
        return 0.0
    moves = system.movement[:, free]
    followed = system.pull[np.ix_(free, free)] - moves.T @ system.penalised(moves)
    curvatures, directions = np.linalg.eigh(state.reml(system).hessian[np.ix_(free, free)])
    gained = 2 * (directions * (followed @ directions)).sum(axis=0) / state.scale
    # Where the criterion is all but flat, the formula has no bound. A free parameter's worth is about 2.
    return float(np.clip(gained / np.maximum(curvatures, FINE), 0, 2).sum())


def _weights(criterion: Array, rho: Array, vanishing: float) -> Array:
    cost = criterion + np.maximum(rho - vanishing, 0)
    weights = np.exp((cost.min() - cost) / 2)
    return weights / weights.sum()
