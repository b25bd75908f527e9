"""The plan for a pattern, and the factor of one matrix with that pattern.

C is positive definite, P is the permutation that limits fill, and L is lower triangular with L·L′ = P·C·P′.
The other modules import numba, so they are imported only where they are used.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, vstack

from ssanova.support.arrays import Array, chunks

MAX_FILL = 100_000_000


class SparsePlan:
    """The order of elimination and the layout of L, which every matrix with one pattern shares.

    `pattern` is symmetric, with both triangles and the whole diagonal stored, and with sorted indices.
    """

    def __init__(self, pattern: csr_array) -> None:
        from ssanova.solver.sparse import ordering, symbolic

        self.size, mirror = pattern.shape[0], symbolic.mirror_images(pattern)
        # Fixed types, so that each loop is compiled once.
        self.indptr, self.indices = pattern.indptr.astype(np.intp), pattern.indices.astype(np.int32)
        order = ordering.minimum_degree(self.indptr, self.indices, MAX_FILL)
        self.layout = symbolic.analyse(self.indptr, self.indices, mirror, order, MAX_FILL)

    def factor(self, values: Array) -> "SparseFactor":
        """Factorise C, given in the order of `pattern.indices`. LinAlgError if not positive definite."""
        from ssanova.solver.sparse import numeric

        if np.shape(values) != self.indices.shape:
            raise ValueError(f"Expected {len(self.indices)} values, but found the shape {np.shape(values)}.")
        panels = numeric.factorise(self.layout, values)
        return SparseFactor(self, panels, 2 * float(np.log(panels[self.layout.diagonal]).sum()))


@dataclass(frozen=True, eq=False)
class SparseFactor:
    """L for one matrix. No method changes it, so threads may share it."""

    plan: SparsePlan
    panels: Array
    log_determinant: float

    def solve(self, right: Array) -> Array:
        """C⁻¹·right, for an (n, m) array."""
        from ssanova.solver.sparse import numeric

        if right.ndim != 2 or len(right) != self.plan.size:
            raise ValueError(f"Expected {self.plan.size} rows of columns, but found the shape {right.shape}.")
        result = np.array(right, dtype=float, order="C")
        numeric.solve_in_place(self.plan.layout, self.panels, result)
        return result

    @cached_property
    def selected(self) -> Array:
        """The entries of C⁻¹, in the order of `pattern.indices`."""
        from ssanova.solver.sparse import numeric

        return numeric.inverse_panels(self.plan.layout, self.panels)[self.plan.layout.places]

    def variances(self, rows: csr_array) -> Array:
        """The diagonal of rows·C⁻¹·rows′. A row with a pair of columns outside the pattern costs a solve."""
        from ssanova.solver.sparse import loops

        self._check_width(rows)
        result = np.empty(rows.shape[0])
        entries = rows.indptr.astype(np.intp), rows.indices.astype(np.int32), rows.data.astype(float)
        loops.look_up_variances(self.plan.indptr, self.plan.indices, self.selected, *entries, result)
        if len(outside := np.flatnonzero(np.isnan(result))):
            squares = [np.einsum("ij,ij->j", block, block) for _, block in self._roots(rows[outside])]
            result[outside] = np.concatenate(squares)
        return result

    def root(self, rows: csr_array) -> csr_array:
        """B = rows·P′·L′⁻¹, so that B·B′ = rows·C⁻¹·rows′."""
        self._check_width(rows)
        parts = [csr_array((0, self.plan.size))]
        for columns, block in self._roots(rows):
            part = csr_array(block.T)
            shape = part.shape[0], self.plan.size
            parts.append(csr_array((part.data, columns[part.indices], part.indptr), shape=shape))
        return vstack(parts, format="csr")

    def _roots(self, rows: csr_array) -> Iterator[tuple[Array, Array]]:
        """For a few rows at a time, the columns of B that can be other than zero, and B′ on those."""
        from ssanova.solver.sparse import numeric

        # Enough for BLAS to be fast, but at most 256 MB even if the rows reach every column.
        count = int(np.clip(2**25 // max(self.plan.size, 1), 1, 128))
        for chunk in chunks(rows.shape[0], count):
            yield numeric.forward_sparse(self.plan.layout, self.panels, rows[chunk])

    def _check_width(self, rows: csr_array) -> None:
        if rows.shape[1:] != (self.plan.size,):
            raise ValueError(f"Expected rows of {self.plan.size} columns, but found the shape {rows.shape}.")
