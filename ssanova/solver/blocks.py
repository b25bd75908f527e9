"""The factorisation that eliminates block-diagonal random coefficients, in the symbols of `system`.

Each block's part A_c is eliminated by a Schur complement, with F = A_c⁻¹·(its dense columns of A).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ssanova.solver.layout import Layout
from ssanova.solver.products import symmetric_product
from ssanova.solver.system import Equations, Prior, System
from ssanova.solver.triangular import lower_inverses
from ssanova.support.arrays import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class BlockEquations(Equations):
    """`coupling` has the eliminated coefficients' products with the dense ones and the working response."""

    layout: Layout
    blocks: list[Array]
    coupling: Array

    def solved(self, prior: Prior, rho: Array) -> System:
        return BlockSystem(self, prior, rho)

    def norm(self, step: Array) -> float:
        head, tail = np.split(step, [len(self.dense) - 1])
        total = super().norm(head) + 2 * (tail @ self.coupling)[:-1] @ head
        for block, part in zip(self.blocks, self.layout.batches.split(tail), strict=True):
            total += np.einsum("ci,cij,cj->", part, block, part)
        return float(total)


class BlockSystem(System):
    def __init__(self, equations: BlockEquations, prior: Prior, rho: Array) -> None:
        self._layout, self._split = equations.layout, equations.layout.batches.split
        deviations = prior.deviations(rho)[len(equations.dense) - 1 :]
        factors = [
            np.linalg.cholesky(block * part[:, None] * part[..., None] + np.eye(part.shape[1]))
            for block, part in zip(equations.blocks, self._split(deviations), strict=True)
        ]
        self._roots = [lower_inverses(factor).mT for factor in factors]
        self._inverses = [root @ root.mT for root in self._roots]
        coupling = equations.coupling * deviations[:, None]
        solved = self._solve_blocks(coupling)
        super().__init__(equations, prior, rho, equations.dense - symmetric_product(coupling.T, solved))
        self.log_determinant += sum(2 * np.log(factor.diagonal(0, 1, 2)).sum() for factor in factors)
        self._elimination = solved[:, :-1] * self.deviations[: self.dense_count]
        self.solution = np.append(self.solution, solved[:, -1] - self._elimination @ self.solution)

    def _solve_blocks(self, right: Array) -> Array:
        result = np.empty_like(right)
        for inverse, part, out in zip(self._inverses, self._split(right), self._split(result), strict=True):
            np.matmul(inverse, part, out=out)
        return result

    def solve(self, right: Array) -> Array:
        head, tail = right[: self.dense_count], right[self.dense_count :]
        dense = self.inverse @ (head - self._elimination.T @ tail)
        return np.vstack([dense, self._solve_blocks(tail) - self._elimination @ dense])

    @cached_property
    def movement(self) -> Array:
        return self.solve(self.prior.membership.T * self.solution[:, None])

    @cached_property
    def _spread(self) -> Array:
        return self._elimination @ self.inverse

    @cached_property
    def diagonal(self) -> Array:
        own = np.concatenate([inverse.diagonal(0, 1, 2).ravel() for inverse in self._inverses])
        return np.append(
            self.inverse.diagonal(), own + np.einsum("ij,ij->i", self._spread, self._elimination)
        )

    def overlap(self) -> Array:
        """V's other parts are −F·V and A_c⁻¹ + F·V·F′."""
        dense, slots = np.hsplit(self.prior.membership, [self.dense_count])
        mixed = slots @ self._spread**2 @ dense.T
        overlap = dense @ self.inverse**2 @ dense.T + mixed + mixed.T
        present = np.flatnonzero(slots.any(axis=1))
        members = np.ascontiguousarray(slots[present].T)
        inner = np.zeros((len(present), len(present)))
        batches = map(self._split, (self._spread, self._elimination, members))
        for inverse, spread, elimination, member in zip(self._inverses, *batches, strict=True):
            inner += (member.mT @ (inverse * (inverse + 2 * spread @ elimination.mT)) @ member).sum(axis=0)
        chosen = [slice(None)] if len(present) == 1 else [member > 0 for member in members.T]
        products = np.array([symmetric_product((part := self._elimination[rows]).T, part) for rows in chosen])
        products = self.inverse @ products
        overlap[np.ix_(present, present)] += inner + np.einsum("jab,kba->jk", products, products)
        return overlap

    def random_given(self) -> tuple[Array, csr_array]:
        assert isinstance(self.equations, BlockEquations)
        layout, count = self._layout, self.dense_count
        deviations = self.deviations[count:, None]
        eliminated = deviations * self._solve_blocks(self.equations.coupling[:, :-1] * deviations)
        slopes = layout.loading @ np.vstack([np.eye(count)[count - len(layout.kept) :], -eliminated])
        pairs = zip(self._split(deviations), self._roots, strict=True)
        return slopes, layout.correlated([part * root for part, root in pairs])
