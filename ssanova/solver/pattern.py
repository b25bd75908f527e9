"""Where a symmetric sparse matrix has entries, and which factorisation suits it."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ssanova.solver.batches import BatchedPlan, Factorisation
from ssanova.support.arrays import Array
from ssanova.support.matrices import connected_blocks

_CHEAP_WORK = 3e8  # Dense blocks whose cubes sum to less take milliseconds, and need no compiled loops.


class Pattern:
    """Matrices on it are held as their `values`, in the order of `rows` and `columns`."""

    def __init__(self, matrix: csr_array) -> None:
        matrix.sort_indices()
        self._matrix, self.size = matrix, matrix.shape[0]
        self.rows, self.columns = np.repeat(np.arange(self.size), np.diff(matrix.indptr)), matrix.indices
        blocks = connected_blocks(matrix)
        sizes = np.bincount(blocks).astype(float)
        self._plan: Any
        if sizes @ sizes <= 4 * matrix.nnz or (sizes**3).sum() <= _CHEAP_WORK:
            self._plan = BatchedPlan(matrix, blocks)
        else:
            from ssanova.solver.sparse import SparsePlan

            self._plan = SparsePlan(matrix)

    @cached_property
    def _keys(self) -> Array:
        return self.rows * self.size + self.columns

    def values(self, matrix: Any) -> Array:
        """Those of a matrix whose entries all lie on the pattern."""
        entries = matrix.tocoo()
        places = np.searchsorted(self._keys, entries.row.astype(np.int64) * self.size + entries.col)
        return np.bincount(places, entries.data, len(self.rows))

    def matrix(self, values: Array) -> csr_array:
        return csr_array((values, self.columns, self._matrix.indptr), shape=self._matrix.shape)

    def factor(self, values: Array) -> Factorisation:
        """Raises LinAlgError unless the matrix is positive definite."""
        return self._plan.factor(values)
