"""The penalised system: dense columns plus eliminated blocks.

With X the design, W the curvature and z the working response, `Equations` holds G = X′WX, X′Wz and z′Wz.
Coefficient k of subspace j has prior variance v_k/λ_j, and ρ = log λ. `System` divides each coefficient by
its prior standard deviation s, so that the penalty is the identity:

    A = s·G·s + I,   V = A⁻¹,   b = V·s·X′Wz,   D = z′Wz − b′·s·X′Wz

Unpenalised coefficients have s = 1 and no share of I. So log|A| already includes −log|Λ|, and λ = ∞ is
harmless. Each block's part A_c is eliminated by a Schur complement, with F = A_c⁻¹·(its dense columns of A).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf
from scipy.sparse import csr_array

from ssanova.solver.layout import Layout
from ssanova.solver.products import symmetric_product
from ssanova.solver.triangular import lower_gram, lower_inverse, lower_inverses
from ssanova.support.arrays import Array

_MANY_SUBSPACES = 24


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

    def summation(self, count: int) -> Array | csr_array:
        """`membership` of the first `count` coefficients, in the form that multiplies faster."""
        sparse = count == len(self.subspace) and len(self.random) >= _MANY_SUBSPACES
        return self._sparse_membership if sparse else self.membership[:, :count]

    @cached_property
    def _sparse_membership(self) -> csr_array:
        return csr_array(self.membership)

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


@dataclass(frozen=True, eq=False)
class Equations:
    """Cross-products. The working response is the last column of `dense` and of `coupling`."""

    dense: Array
    deviance: float
    information: float  # The sum of the curvatures.
    held_scale: float | None  # None where the criteria estimate it.
    layout: Layout | None = None
    blocks: tuple[Array, ...] = ()
    coupling: Array | None = None
    about: Array | None = None  # The coefficients at which they expand the likelihood, if in this basis.

    def norm(self, step: Array) -> float:
        """step′·G·step: how far a change of the coefficients moves the fit."""
        count = len(self.dense) - 1
        head, tail = step[:count], step[count:]
        total = head @ self.dense[:-1, :-1] @ head
        if self.layout is not None and self.coupling is not None:
            total += 2 * (tail @ self.coupling)[:-1] @ head
            for block, part in zip(self.blocks, self.layout.batches.split(tail), strict=True):
                total += np.einsum("ci,cij,cj->", part, block, part)
        return float(total)


class Traces(NamedTuple):
    """Sums over subspaces j and k, from which every criterion's derivatives in ρ follow."""

    penalty: Array  # |b_j|²
    shrinkage: Array  # tr V_jj
    overlap: Array  # |V_jk|²
    pull: Array  # b_j′·V_jk·b_k


class System:
    """The solution at one set of smoothing parameters. Raises LinAlgError if A is not positive definite."""

    def __init__(self, equations: Equations, prior: Prior, rho: Array) -> None:
        self.equations, self.prior, self.rho = equations, prior, rho
        self.deviations = prior.deviations(rho)
        self.dense_count = count = len(equations.dense) - 1
        self.log_determinant = 0.0
        self.reduced = equations.dense
        self.block_roots: list[Array] = []
        dense = self.deviations[:count]
        if equations.layout is not None:
            solved = self._eliminate(equations.layout)
            self.elimination = solved[:, :-1] * dense
        matrix = self.reduced[:-1, :-1] * dense
        matrix *= dense[:, None]
        matrix.ravel()[:: count + 1] += prior.penalised[:count]
        factor, failed = dpotrf(matrix.T, lower=1, overwrite_a=1)
        if failed:
            raise np.linalg.LinAlgError("The penalised system is not positive definite.")
        self.log_determinant += 2 * np.log(factor.diagonal()).sum()
        self.root = lower_inverse(factor).T
        whitened = (self.reduced[-1, :-1] * dense) @ self.root
        self.solution = self.root @ whitened
        self.minimum = float(self.reduced[-1, -1] - whitened @ whitened)
        if equations.layout is not None:
            self.solution = np.append(self.solution, solved[:, -1] - self.elimination @ self.solution)

    def _eliminate(self, layout: Layout) -> Array:
        assert self.equations.coupling is not None
        deviations = self.deviations[self.dense_count :]
        for block, part in zip(self.equations.blocks, layout.batches.split(deviations), strict=True):
            factor = np.linalg.cholesky(block * part[:, None] * part[..., None] + np.eye(part.shape[1]))
            self.log_determinant += 2 * np.log(np.diagonal(factor, axis1=1, axis2=2)).sum()
            self.block_roots.append(lower_inverses(factor).mT)
        coupling = self.equations.coupling * deviations[:, None]
        solved = self._solve_blocks(coupling)
        self.reduced = self.reduced - symmetric_product(coupling.T, solved)
        return solved

    @cached_property
    def _block_inverses(self) -> list[Array]:
        return [root @ root.mT for root in self.block_roots]

    def _split(self, slots: Array) -> list[Array]:
        assert self.equations.layout is not None
        return self.equations.layout.batches.split(slots)

    def _solve_blocks(self, right: Array) -> Array:
        result = np.empty_like(right)
        for inverse, part, out in zip(
            self._block_inverses, self._split(right), self._split(result), strict=True
        ):
            np.matmul(inverse, part, out=out)
        return result

    @cached_property
    def inverse(self) -> Array:
        """The dense part of V."""
        return lower_gram(self.root.T)

    @cached_property
    def _spread(self) -> Array:
        return self.elimination @ self.inverse

    @cached_property
    def diagonal(self) -> Array:
        """The diagonal of V."""
        if not self.block_roots:
            return self.inverse.diagonal()
        own = np.concatenate(
            [np.diagonal(inverse, axis1=1, axis2=2).ravel() for inverse in self._block_inverses]
        )
        return np.append(self.inverse.diagonal(), own + np.einsum("ij,ij->i", self._spread, self.elimination))

    @property
    def coefficients(self) -> Array:
        """The coefficients on their own scale."""
        return self.solution * self.deviations

    @cached_property
    def column_edf(self) -> Array:
        """Each coefficient's effective degrees of freedom."""
        return 1 - self.prior.penalised * self.diagonal

    def penalty(self, coefficients: Array) -> float:
        """The penalty on any coefficients."""
        present = (self.prior.penalised > 0) & (self.deviations > 0)
        return float(np.square(coefficients[present] / self.deviations[present]).sum())

    def solve(self, right: Array) -> Array:
        """V·right, for a matrix with a row for each coefficient."""
        if not self.block_roots:
            return self.inverse @ right
        head, tail = right[: self.dense_count], right[self.dense_count :]
        dense = self.inverse @ (head - self.elimination.T @ tail)
        return np.vstack([dense, self._solve_blocks(tail) - self.elimination @ dense])

    @cached_property
    def movement(self) -> Array:
        """Minus the derivative of the solution in each ρ, as columns."""
        if self.block_roots or len(self.rho) < _MANY_SUBSPACES:
            return self.solve(self.prior.membership.T * self.solution[:, None])
        return (self.prior.summation(self.dense_count) @ (self.inverse * self.solution[:, None])).T

    @cached_property
    def traces(self) -> Traces:
        membership = self.prior.membership
        dense = membership[:, : self.dense_count]
        sums = self.prior.summation(self.dense_count)
        overlap = sums @ (sums @ self.inverse**2).T
        if self.block_roots:
            overlap += self._block_overlap(dense, membership[:, self.dense_count :])
        pull = (membership * self.solution) @ self.movement
        return Traces(membership @ self.solution**2, membership @ self.diagonal, overlap, pull)

    def _block_overlap(self, dense: Array, slots: Array) -> Array:
        """What V's other parts add to |V_jk|²: they are −F·V and A_c⁻¹ + F·V·F′."""
        mixed = slots @ self._spread**2 @ dense.T
        overlap = mixed + mixed.T
        present = np.flatnonzero(slots.any(axis=1))
        members = np.ascontiguousarray(slots[present].T)
        inner = np.zeros((len(present), len(present)))
        batches = map(self._split, (self._spread, self.elimination, members))
        for inverse, spread, elimination, member in zip(self._block_inverses, *batches, strict=True):
            inner += (member.mT @ (inverse * (inverse + 2 * spread @ elimination.mT)) @ member).sum(axis=0)
        chosen = [slice(None)] if len(present) == 1 else [member > 0 for member in members.T]
        products = np.array([symmetric_product((part := self.elimination[rows]).T, part) for rows in chosen])
        products = self.inverse @ products
        overlap[np.ix_(present, present)] += inner + np.einsum("jab,kba->jk", products, products)
        return overlap
