"""The penalised system, and its dense factorisation.

With X the design, W the curvature and z the working response, `Equations` holds G = X′WX, X′Wz and z′Wz.
Coefficient k of subspace j has prior variance v_k/λ_j, and ρ = log λ. `System` divides each coefficient by
its prior standard deviation s, so that the penalty is the identity:

    A = s·G·s + I,   V = A⁻¹,   b = V·s·X′Wz,   D = z′Wz − b′·s·X′Wz

Unpenalised coefficients have s = 1 and no share of I. So log|A| already includes −log|Λ|, and λ = ∞ is
harmless. Where a subspace's prior is not diagonal, s includes the rotation to its eigenvectors.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf

from ssanova.solver.likelihood import Likelihood
from ssanova.solver.triangular import lower_gram, lower_inverse
from ssanova.support.arrays import Array

NUDGE = 1e-5  # The step of a finite difference.


@dataclass(frozen=True, eq=False)
class Prior:
    """Each dense coefficient's subspace and variance v. Subspace -1 is untuned; v = ∞ is free, 0 absent.

    The parameters ρ are one for each subspace, and then some `angles` for correlations of random terms. For
    the columns in `rotations`, the variances belong to the eigenvectors given there.
    """

    subspace: Array
    variance: Array
    random: Array  # For each parameter, whether it belongs to a random term.
    angles: int = 0
    rotations: tuple[tuple[slice, Array], ...] = ()

    @cached_property
    def angular(self) -> Array:
        return np.arange(len(self.random)) >= len(self.random) - self.angles

    @cached_property
    def penalised(self) -> Array:
        return np.isfinite(self.variance).astype(float)

    @cached_property
    def membership(self) -> Array:
        """A (parameters, coefficients) indicator."""
        return (self.subspace == np.arange(len(self.random))[:, None]).astype(float)

    @cached_property
    def present(self) -> Array:
        """Whether each parameter has any coefficients to act on."""
        return self.random | self.membership.any(axis=1)

    @cached_property
    def free_count(self) -> int:
        return int(np.isinf(self.variance).sum())

    @cached_property
    def _root(self) -> Array:
        return np.where(np.isfinite(self.variance), np.sqrt(self.variance), 1.0)

    def deviations(self, rho: Array) -> Array:
        """The prior standard deviations s."""
        return self._root * np.append(np.exp(-rho / 2), 1.0)[self.subspace]

    def whitened(self, array: Array, rho: Array) -> Array:
        """s′·array: sums over the design's columns, as sums over those of the solution."""
        return (self.rotated(array, back=False).T * self.deviations(rho)).T

    def unwhitened(self, array: Array, rho: Array) -> Array:
        """s·array: a solution, or columns of them, on the coefficients' own scale."""
        return self.rotated((array.T * self.deviations(rho)).T, back=True)

    def rotated(self, array: Array, back: bool) -> Array:
        """An array with its rows taken from the design's columns to the prior's eigenvectors, or `back`."""
        result = array.copy("K") if self.rotations else array
        for columns, vectors in self.rotations:
            result[columns] = (vectors if back else vectors.T) @ array[columns]
        return result

    @cached_property
    def _runs(self) -> tuple[Array, Array]:
        starts = np.flatnonzero(np.diff(self.subspace, prepend=-2))
        return starts, self.membership[:, starts]

    def sums(self, rows: Array) -> Array:
        """For each parameter, the sum of the rows of its coefficients."""
        starts, membership = self._runs
        return membership @ np.add.reduceat(rows, starts)

    def without(self, columns: Array) -> "Prior":
        subspace, variance = self.subspace.copy(), self.variance.copy()
        subspace[columns], variance[columns] = -1, 0
        rotations = tuple(pair for pair in self.rotations if subspace[pair[0].start] >= 0)
        return replace(self, subspace=subspace, variance=variance, rotations=rotations)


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


class System:
    """The solution at one set of smoothing parameters, by a dense Cholesky factor.

    Parameter j changes the penalty at the rate P_j, which for a dense subspace selects its coefficients. The
    subclass for random terms first eliminates those, which leaves the cross-products `reduced`.
    """

    def __init__(self, equations: Equations, prior: Prior, rho: Array, reduced: Array | None = None) -> None:
        self.equations, self.prior, self.rho = equations, prior, rho
        self.reduced = equations.dense if reduced is None else reduced
        self.dense_count = count = len(self.reduced) - 1
        deviations = prior.deviations(rho)
        rotated = prior.rotated(prior.rotated(self.reduced, back=False).T, back=False).T
        matrix = rotated[:-1, :-1] * deviations
        matrix *= deviations[:, None]
        matrix.ravel()[:: count + 1] += prior.penalised
        factor, failed = dpotrf(matrix.T, lower=1, overwrite_a=1)
        if failed:
            raise np.linalg.LinAlgError("The penalised system is not positive definite.")
        self.log_determinant = 2 * np.log(factor.diagonal()).sum()
        self.root = lower_inverse(factor).T
        whitened = (rotated[-1, :-1] * deviations) @ self.root
        self.solution = self.root @ whitened
        self.minimum = float(self.reduced[-1, -1] - whitened @ whitened)

    @property
    def marginal(self) -> Equations:
        """The equations of the dense coefficients alone, in which any random effects count as noise."""
        return self.equations

    @cached_property
    def inverse(self) -> Array:
        """The dense part of V."""
        return lower_gram(self.root.T)

    def solve(self, right: Array) -> Array:
        """V·right, for a matrix with a row for each coefficient."""
        return self.inverse @ right

    def unwhitened(self, array: Array) -> Array:
        """A solution, or columns of them, on the coefficients' own scale."""
        return self.prior.unwhitened(array, self.rho)

    def unscaled(self, matrix: Array) -> Array:
        """A covariance of the dense part of the solution, as one of the coefficients."""
        return self.prior.unwhitened(self.prior.unwhitened(matrix, self.rho).T, self.rho).T

    def penalised(self, array: Array) -> Array:
        """The whole penalty's matrix times a solution, or columns of them."""
        return (array.T * self.prior.penalised).T

    def penalty(self, coefficients: Array) -> float:
        """The penalty on any coefficients."""
        deviations, rotated = self.prior.deviations(self.rho), self.prior.rotated(coefficients, back=False)
        present = (self.prior.penalised > 0) & (deviations > 0)
        return float(np.square(rotated[present] / deviations[present]).sum())

    @cached_property
    def coefficients(self) -> Array:
        return self.unwhitened(self.solution)

    @cached_property
    def moved(self) -> Array:
        """The columns that `penalised` takes to each P_j·b."""
        return self.prior.membership.T * self.solution[:, None]

    @cached_property
    def movement(self) -> Array:
        """V·P_j·b as columns, which is minus the derivative of the solution."""
        return self.prior.sums(self.inverse * self.solution[:, None]).T

    @cached_property
    def penalties(self) -> Array:
        """b′·P_j·b."""
        return self.penalised(self.solution) @ self.moved

    @cached_property
    def pull(self) -> Array:
        """b′·P_j·V·P_k·b."""
        return self.penalised(self.moved).T @ self.movement

    @cached_property
    def sizes(self) -> Array:
        """tr P_j."""
        return self.prior.membership.sum(axis=1)

    @cached_property
    def shrinkage(self) -> Array:
        """tr V·P_j."""
        return self.prior.membership @ self.inverse.diagonal()

    @cached_property
    def _overlap(self) -> Array:
        """tr V·P_j·V·P_k, for dense subspaces."""
        return self.prior.sums(self.prior.sums(self.inverse**2).T)

    @property
    def stiffness(self) -> Array:
        """The scale of a criterion's curvature in each parameter: Σ a·(1 − a) over its shrinkage factors."""
        return self.shrinkage - self._overlap.diagonal()

    def average_information(self, scale: float) -> Array:
        """Of −2 log-likelihood at a known scale."""
        return (self.moved.T @ self.penalised(self.moved) - self.pull) / scale

    def covariance_slope(self, direction: Array) -> Array:
        """The derivative of the dense coefficients' covariance along a direction of ρ."""
        rates = direction @ self.prior.membership
        return -self.unscaled((self.inverse[:, rates != 0] * rates[rates != 0]) @ self.inverse[rates != 0])

    def curvature(self, scale: float) -> Array:
        """The second derivatives of D/σ² + log|A|."""
        return np.diag(self.penalties / scale + self.shrinkage) - 2 * self.pull / scale - self._overlap

    @property
    def misfit(self) -> float:
        """D less the penalty."""
        return self.minimum - float(self.penalised(self.solution) @ self.solution)

    @property
    def misfit_slopes(self) -> Array:
        return 2 * self.pull @ ~self.prior.angular

    @cached_property
    def column_edf(self) -> Array:
        """Each dense coefficient's effective degrees of freedom."""
        return 1 - self.prior.penalised * self.inverse.diagonal()

    @cached_property
    def subspace_edf(self) -> Array:
        return self.prior.membership @ self.column_edf

    @property
    def edf(self) -> float:
        return float(self.column_edf.sum() + self.subspace_edf @ self.prior.random)

    def edf_slopes(self, chosen: Array) -> Array:
        """The derivatives of the summed edf of some subspaces."""
        return chosen @ self._overlap - self.shrinkage * chosen
