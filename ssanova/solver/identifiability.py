"""Which variances the design cannot tell apart, whatever the responses.

Their covariance matrices are then linearly dependent, and so is the average information of any Gaussian data.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ssanova.solver.ends import information_of
from ssanova.solver.likelihood import Derivatives, Likelihood
from ssanova.solver.problem import Problem
from ssanova.solver.tuning import State
from ssanova.support.arrays import Array

_UNIDENTIFIED = 1e-5  # An eigenvalue of the information's correlation matrix that only rounding keeps from 0.
_NO_INFORMATION = 1e-12  # As a share of the information on the scale.


@dataclass(frozen=True, eq=False)
class _WhiteNoise(Likelihood):
    """In place of a response whose working data have unequal weights, as those would hide a dependence."""

    source: Likelihood

    def derivatives(self, chunk: Any, eta: Array) -> Derivatives:
        noise, mixing = np.random.default_rng(0).normal(size=len(chunk.counts)), self.source.averaging(chunk)
        gradient = noise * np.sqrt(chunk.counts)
        deviance = float(noise @ noise + np.maximum(chunk.counts - 1, 0).sum())
        gradient = gradient if mixing is None else gradient @ mixing
        return Derivatives(deviance, deviance, gradient, chunk.counts, eta, gradient, mixing)

    def start(self, chunk: Any, average: float, constant: Array) -> Array:
        return constant

    def pearson(self, chunk: Any, found: Derivatives) -> float:
        return found.deviance


def confounded(problem: Problem, state: State, chosen: Array, residual: bool) -> Array:
    """For each parameter, and last for the residual variance, whether it is among those that cannot be split.

    Only the `chosen` parameters count, and the residual if it is free to move.
    """
    system, equations = state.system, state.system.equations
    if not state.likelihood.family.quadratic:
        equations = problem.equations(_WhiteNoise(state.likelihood.family, state.likelihood), None)
    # The fit's own variances may have vanished, and its correlations may be 1.
    moderate = np.where(system.prior.random, state.limits.start, state.limits.vanishing - 4)
    neutral = equations.solved(system.prior, np.where(chosen, moderate, system.rho))
    # The residual variance moves alone if every ρ follows it.
    directions = np.vstack([np.eye(len(chosen) + 1)[:-1], np.append(~system.prior.angular, 1)])
    counted, whole = np.append(chosen, residual), information_of(replace(state, system=neutral))
    information = directions[counted] @ whole @ directions[counted].T
    roots = np.sqrt(np.maximum(information.diagonal(), 0))
    roots = np.where(roots**2 > _NO_INFORMATION * whole[-1, -1], roots, np.inf)
    values, vectors = np.linalg.eigh(information / roots / roots[:, None])
    counted[counted] = np.square(vectors[:, values < _UNIDENTIFIED]).sum(axis=1) > 100 * _UNIDENTIFIED
    return counted
