"""Bounds on the optimum of  Σ |d − A(R)| + λ·tr R  over positive semi-definite R.

The dual maximises ⟨y, d⟩ over |y| ≤ 1 with Lap(y) ≤ λI. A y in the box whose Laplacian exceeds λ by e becomes
feasible when shrunk towards 0 by λ/(λ + e), or towards −1 by t = e/(a + λ), with a the second eigenvalue of
Lap(1). Each gives a lower bound that owes nothing to the solver that proposed y.
"""

import numpy as np

from ssanova.embedding.pairs import Pairs
from ssanova.support.arrays import Array


class Certificate:
    """The best factor Z (R = ZZ′) and the best dual y offered so far, with the bounds that they prove."""

    def __init__(self, pairs: Pairs, lam: float) -> None:
        self.pairs, self.lam = pairs, lam
        self.factor = np.zeros((pairs.size, 0))
        self.upper = float(pairs.values.sum())
        self.dual = np.zeros(len(pairs))
        self.lower = 0.0

    @property
    def gap(self) -> float:
        """The most by which the objective can exceed the optimum, as a share of the objective."""
        return relative_gap(self.upper, self.lower)

    def offer_factor(self, factor: Array) -> None:
        """Keep `factor` if its objective is the lowest so far."""
        residuals = self.pairs.values - self.pairs.squared_distances(factor)
        objective = float(np.abs(residuals).sum() + self.lam * np.vdot(factor, factor))
        if objective < self.upper:
            self.factor, self.upper = factor, objective

    def offer_dual(self, dual: Array, top_eigenvalue: float | None = None) -> float:
        """Keep `dual` if its bound is the highest so far. Returns what its infeasibility cost the bound."""
        if top_eigenvalue is None:
            top_eigenvalue = np.linalg.eigvalsh(self.pairs.laplacian(dual))[-1]
        excess = max(0.0, top_eigenvalue - self.lam)
        value = dual @ self.pairs.values
        shift = excess / (self.pairs.connectivity + self.lam)
        bound = max(
            value * self.lam / (self.lam + excess), (value - shift * self.pairs.values.sum()) / (1 + shift)
        )
        if bound > self.lower:
            self.dual, self.lower = dual, float(bound)
        return float(value - bound)


def relative_gap(upper: float, lower: float) -> float:
    """The distance between two bounds, as a share of the upper one."""
    return max(0.0, 1 - lower / upper) if upper > 0 else 0.0
