"""The whole system along one smoothing parameter, in closed form.

Let Q·diag(e)·Q′ = V_jj, u = Q′·b_j and U = V[:, j]·Q, in the symbols of `system`. Multiplying λ_j by t
gives, with c = (t − 1)/(1 + (t − 1)·e):

    D(t) = D + Σ c·u²       log|A(t)| = log|A| + Σ log(e + (1 − e)/t)
    b(t) = b − U·(c∘u)      V(t) = V − U·diag(c)·U′
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg.lapack import dsyevd

from ssanova.solver.reweighting import ROUNDING
from ssanova.solver.system import System
from ssanova.support.arrays import Array

STEP = 0.5


def rho_for(signals: Array, edf: Any, step: float = STEP / 10) -> Any:
    """Where Σ signal/(signal + λ) is `edf`, or as near as it can be."""
    rho = np.arange(np.log(ROUNDING), -np.log(ROUNDING), step)
    return np.interp(-edf, -(signals / (signals + np.exp(rho)[:, None])).sum(axis=1), rho)


class Profile:
    """One dense subspace's profile, on a grid of ρ that passes through the current value."""

    def __init__(self, system: System, subspace: int, lowest: float, highest: float) -> None:
        self.system, self.subspace = system, subspace
        self.columns = np.flatnonzero(system.prior.subspace == subspace)
        self.span = slice(self.columns[0], self.columns[-1] + 1)
        shrinkage, self.vectors, _ = dsyevd(system.inverse[self.span, self.span])
        # If rounding made 1 − e zero, a vanished subspace would seem to gain without limit.
        self.shrinkage = np.clip(shrinkage, 0, 1 - ROUNDING)
        self.effects = system.solution[self.span] @ self.vectors
        rho = system.rho[subspace]
        below, above = (max(0, int(distance / STEP)) for distance in (rho - lowest, highest - rho))
        self.here = below
        offsets = STEP * np.arange(-below, above + 1)
        self.rho, self.factor = rho + offsets, np.exp(offsets)
        self.stretch = (1 - self.shrinkage) + self.factor[:, None] * self.shrinkage
        self.change = (self.factor[:, None] - 1) / self.stretch
        self.minimum = system.minimum + self.change @ self.effects**2
        self.log_determinant = np.log(self.stretch).sum(axis=1) - len(self.columns) * offsets

    @cached_property
    def _others(self) -> tuple[Array, Array]:
        """The rows of U for the other coefficients, and those times the penalty's matrix."""
        selector = np.zeros((len(self.system.solution), len(self.columns)))
        selector[self.columns] = self.vectors
        others = self.system.solve(selector)
        others[self.columns] = 0
        return others, self.system.penalised(others)

    @cached_property
    def edf_change(self) -> Array:
        own = self.shrinkage.sum() - self.factor * (self.shrinkage / self.stretch).sum(axis=1)
        return own + self.change @ np.multiply(*self._others).sum(axis=0)

    @cached_property
    def penalty(self) -> Array:
        """The total penalty along the profile."""
        moves, (others, pulled), system = self.change * self.effects, self._others, self.system
        rest = system.minimum - system.misfit - self.effects @ self.effects
        rest += ((moves @ (others.T @ pulled) - 2 * system.solution @ pulled) * moves).sum(axis=1)
        return rest + self.factor * np.square(self.effects / self.stretch).sum(axis=1)

    def rho_for(self, edf: float) -> float:
        """Where the subspace has this edf, or as nearly as it can."""
        signal = (1 - self.shrinkage) / np.maximum(self.shrinkage, ROUNDING)
        return float(self.system.rho[self.subspace] + rho_for(signal, edf))

    def widening(self, weights: Array, scale: float) -> Array:
        """K, where averaging over the profile adds V[:, j]·K·V[j] to V. It never narrows an interval."""
        moves = self.change * self.effects
        inner = (moves.T * (weights / scale)) @ moves + np.diag(np.maximum(-weights @ self.change, 0))
        return self.vectors @ inner @ self.vectors.T
