"""The factorisation of a matrix that falls into small independent blocks, as stacks of dense ones."""

from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from ssanova.solver.triangular import lower_inverses
from ssanova.support.arrays import Array

_SIZE_RATIO = 1.25


class Factorisation(Protocol):
    """Of a sparse positive definite matrix C."""

    log_determinant: float

    @property
    def selected(self) -> Array:
        """The entries of C⁻¹ on the pattern of C."""

    def solve(self, right: Array) -> Array:
        """C⁻¹·right, for a matrix."""

    def variances(self, rows: csr_array) -> Array:
        """The diagonal of rows·C⁻¹·rows′."""

    def root(self, rows: csr_array) -> csr_array:
        """B, with B·B′ = rows·C⁻¹·rows′."""


class BatchedPlan:
    """Sorts a pattern's items into slots: block by block, and the blocks by size.

    Similar sizes are padded to one, since each batch costs a turn of a Python loop. `items` gives the item in
    each slot, or -1 for padding.
    """

    def __init__(self, pattern: csr_array, blocks: Array) -> None:
        order, sizes = np.argsort(blocks, kind="stable"), np.bincount(blocks)
        starts, classes, members = sizes.cumsum() - sizes, np.ceil(np.log(sizes) / np.log(_SIZE_RATIO)), []
        for chosen in (classes == value for value in np.unique(classes)):
            within = np.arange(sizes[chosen].max())
            positions = np.minimum(starts[chosen, None] + within, len(order) - 1)
            members.append(np.where(within < sizes[chosen, None], order[positions], -1))
        self.shapes = [own.shape for own in members]
        self.items = np.concatenate([own.ravel() for own in members])
        self.slots = np.argsort(self.items)[-len(blocks) :]
        self.widths = np.concatenate([np.full(own.size, own.shape[1]) for own in members])
        self.within = np.concatenate([np.arange(own.size) % own.shape[1] for own in members])
        row_starts = self.widths.cumsum() - self.widths
        self.places = np.repeat(row_starts[self.slots], np.diff(pattern.indptr))
        self.places += self.within[self.slots][pattern.indices]
        self._padding = (row_starts + self.within)[self.items < 0]

    def factor(self, values: Array) -> "BatchedFactor":
        """`values` are the pattern's entries. Raises LinAlgError unless they are positive definite."""
        flat = np.zeros(self.widths.sum())
        flat[self.places], flat[self._padding] = values, 1
        pieces = np.split(flat, np.cumsum([count * size**2 for count, size in self.shapes])[:-1])
        stacks = [piece.reshape(*shape, -1) for piece, shape in zip(pieces, self.shapes, strict=True)]
        return BatchedFactor(self, [np.sqrt(s) if s.shape[1] == 1 else np.linalg.cholesky(s) for s in stacks])


class BatchedFactor:
    def __init__(self, plan: BatchedPlan, factors: list[Array]) -> None:
        self._plan, self._roots = plan, [lower_inverses(factor).mT for factor in factors]
        self._inverses = [root @ root.mT for root in self._roots]
        self.log_determinant = float(sum(2 * np.log(factor.diagonal(0, 1, 2)).sum() for factor in factors))

    @cached_property
    def selected(self) -> Array:
        return np.concatenate([inverse.ravel() for inverse in self._inverses])[self._plan.places]

    def solve(self, right: Array) -> Array:
        slots, start = right.take(self._plan.items, axis=0), 0
        for inverse, (count, size) in zip(self._inverses, self._plan.shapes, strict=True):
            part = slots[start : (start := start + count * size)].reshape(count, size, -1)
            part[:] = inverse * part if size == 1 else inverse @ part
        return slots.take(self._plan.slots, axis=0)

    def variances(self, rows: csr_array) -> Array:
        if len(self.selected) == rows.shape[1] and (np.diff(rows.indptr) == 1).all():  # Lone levels.
            return rows.data**2 * self.selected[rows.indices]
        return self.root(rows).power(2).sum(axis=1)

    def root(self, rows: csr_array) -> csr_array:
        return rows @ self._root

    @cached_property
    def _root(self) -> csr_array:
        plan, ends = self._plan, self._plan.widths.cumsum()
        first_column = np.arange(len(plan.items)) - plan.within
        columns = np.arange(ends[-1]) + np.repeat(first_column - (ends - plan.widths), plan.widths)
        entries = np.concatenate([root.ravel() for root in self._roots])
        return csr_array((entries, columns, np.append(0, ends)), shape=(len(plan.items),) * 2)[plan.slots]
