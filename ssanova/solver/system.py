"""The penalised system, and its dense factorisation.

With X the design, W the curvature and z the working response, `Equations` holds G = X′WX, X′Wz and z′Wz.
Coefficient k of subspace j has prior variance v_k/λ_j, and ρ = log λ. `System` divides each coefficient by
its prior standard deviation s, so that the penalty is the identity:

    A = s·G·s + I,   V = A⁻¹,   b = V·s·X′Wz,   D = z′Wz − b′·s·X′Wz

Unpenalised coefficients have s = 1 and no share of I. So log|A| already includes −log|Λ|, and λ = ∞ is
harmless.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf
from scipy.sparse import csr_array

from ssanova.solver.likelihood import Likelihood
from ssanova.solver.triangular import lower_gram, lower_inverse
from ssanova.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Prior:
    """Each coefficient's subspace and variance v. Subspace -1 is not tuned; v = ∞ is free, v = 0 absent."""

    subspace: Array
    variance: Array
    random: Array  # For each subspace, whether it belongs to a random term.

    @cached_property
    def penalised(self) -> Array:
        return np.isfinite(self.variance).astype(float)

    @cached_property
    def membership(self) -> Array:
        """A (subspaces, coefficients) indicator."""
        return (self.subspace == np.arange(len(self.random))[:, None]).astype(float)

    @cached_property
    def ranks(self) -> Array:
        return self.membership.sum(axis=1)

    @cached_property
    def free_count(self) -> int:
        return int(np.isinf(self.variance).sum())

    @cached_property
    def _root(self) -> Array:
        return np.where(np.isfinite(self.variance), np.sqrt(self.variance), 1.0)

    def deviations(self, rho: Array) -> Array:
        """The prior standard deviations s."""
        return self._root * np.append(np.exp(-rho / 2), 1.0)[self.subspace]

    @cached_property
    def _runs(self) -> tuple[Array, Array]:
        starts = np.flatnonzero(np.diff(self.subspace, prepend=-2))
        return starts, self.membership[:, starts]

    def sums(self, rows: Array) -> Array:
        """For each subspace, the sum of its rows. There is a row for each of the first coefficients."""
        starts, membership = self._runs
        count = np.searchsorted(starts, len(rows))
        return membership[:, :count] @ np.add.reduceat(rows, starts[:count])

    def without(self, columns: Array) -> "Prior":
        subspace, variance = self.subspace.copy(), self.variance.copy()
        subspace[columns], variance[columns] = -1, 0
        return Prior(subspace, variance, self.random)


@dataclass(frozen=True, eq=False, kw_only=True)
class Equations:
    """A likelihood's quadratic expansion. The working response is the last column of `dense`."""

    likelihood: Likelihood
    about: Array | None  # The coefficients at which they expand it, if in this basis.
    dense: Array
    deviance: float
    surplus: float  # Pearson's statistic less the deviance, where the scale is to come from the former.
    information: float  # The sum of the curvatures.
    local_sums: Any = None  # The pass's own sums, if they serve for other ranks too.

    def solved(self, prior: Prior, rho: Array) -> "System":
        """Raises LinAlgError if A is not positive definite."""
        return System(self, prior, rho)

    def norm(self, step: Array) -> float:
        """step′·G·step: how far a change of the coefficients moves the fit."""
        return float(step @ self.dense[:-1, :-1] @ step)


class Traces(NamedTuple):
    """Sums over subspaces j and k, from which every criterion's derivatives in ρ follow."""

    penalty: Array  # |b_j|²
    shrinkage: Array  # tr V_jj
    overlap: Array  # |V_jk|²
    pull: Array  # b_j′·V_jk·b_k


class System:
    """The solution at one set of smoothing parameters, by a dense Cholesky factor.

    Another factorisation subclasses it. It first eliminates the coefficients that follow the dense ones,
    which leaves the cross-products `reduced`, and extends `solve`, `diagonal`, `overlap` and `random_given`.
    """

    def __init__(self, equations: Equations, prior: Prior, rho: Array, reduced: Array | None = None) -> None:
        self.equations, self.prior, self.rho = equations, prior, rho
        self.reduced = equations.dense if reduced is None else reduced
        self.deviations = prior.deviations(rho)
        self.dense_count = count = len(self.reduced) - 1
        dense = self.deviations[:count]
        matrix = self.reduced[:-1, :-1] * dense
        matrix *= dense[:, None]
        matrix.ravel()[:: count + 1] += prior.penalised[:count]
        factor, failed = dpotrf(matrix.T, lower=1, overwrite_a=1)
        if failed:
            raise np.linalg.LinAlgError("The penalised system is not positive definite.")
        self.log_determinant = 2 * np.log(factor.diagonal()).sum()
        self.root = lower_inverse(factor).T
        whitened = (self.reduced[-1, :-1] * dense) @ self.root
        self.solution = self.root @ whitened
        self.minimum = float(self.reduced[-1, -1] - whitened @ whitened)

    @cached_property
    def inverse(self) -> Array:
        """The dense part of V."""
        return lower_gram(self.root.T)

    def solve(self, right: Array) -> Array:
        """V·right, for a matrix with a row for each coefficient."""
        return self.inverse @ right

    @cached_property
    def diagonal(self) -> Array:
        """The diagonal of V."""
        return self.inverse.diagonal()

    def overlap(self) -> Array:
        """|V_jk|², for each pair of subspaces."""
        return self.prior.sums(self.prior.sums(self.inverse**2).T)

    def random_given(self) -> tuple[Array, csr_array]:
        """The random coefficients given the dense ones: their slopes, and a root of their covariance."""
        return np.zeros((0, self.dense_count)), csr_array((0, 0))

    @cached_property
    def movement(self) -> Array:
        """Minus the derivative of the solution in each ρ, as columns."""
        return self.prior.sums(self.inverse * self.solution[:, None]).T

    @cached_property
    def traces(self) -> Traces:
        membership = self.prior.membership
        pull = (membership * self.solution) @ self.movement
        return Traces(membership @ self.solution**2, membership @ self.diagonal, self.overlap(), pull)

    @property
    def coefficients(self) -> Array:
        """The coefficients on their own scale."""
        return self.solution * self.deviations

    def unscaled(self, matrix: Array) -> Array:
        """A covariance of the dense part of the solution, as one of the coefficients."""
        deviations = self.deviations[: self.dense_count]
        return matrix * deviations * deviations[:, None]

    @cached_property
    def column_edf(self) -> Array:
        """Each coefficient's effective degrees of freedom."""
        return 1 - self.prior.penalised * self.diagonal

    @property
    def subspace_edf(self) -> Array:
        return self.prior.membership @ self.column_edf

    @property
    def edf(self) -> float:
        return float(self.column_edf.sum())

    def penalty(self, coefficients: Array) -> float:
        """The penalty on any coefficients."""
        present = (self.prior.penalised > 0) & (self.deviations > 0)
        return float(np.square(coefficients[present] / self.deviations[present]).sum())
