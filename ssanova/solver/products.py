"""Products of design rows, which are dense or sparse with the same number of entries in each row."""

from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from ssanova.support.arrays import Array

Rows: TypeAlias = Array | csr_array


def gram(rows: Array, weights: Array) -> Array:
    """rows′·diag(weights)·rows."""
    lowest = weights.min()
    # A product of one array with its own transpose takes half the work.
    if lowest == weights.max():
        return lowest * (rows.T @ rows)
    weighted = rows.T * np.sqrt(weights)
    return weighted @ weighted.T


def quadratic_forms(rows: Rows, matrix: Array) -> Array:
    """The diagonal of rows·matrix·rows′, for a symmetric matrix."""
    if not isinstance(rows, np.ndarray):
        from ssanova.solver.compiled import sparse_quadratic_forms

        return sparse_quadratic_forms(*row_entries(rows), np.ascontiguousarray(matrix))
    return np.einsum("ji,ji->i", matrix @ rows.T, rows.T)


def fixed_width(columns: Array, entries: Array, size: int) -> csr_array:
    """The sparse matrix with `size` columns that holds `entries` at `columns`, both (rows, width)."""
    count, width = columns.shape
    starts = np.arange(count + 1, dtype=columns.dtype) * width
    return csr_array((entries.ravel(), columns.ravel(), starts), shape=(count, size))


def row_entries(rows: csr_array) -> tuple[Array, Array]:
    """The inverse of `fixed_width`."""
    # Unsigned indices spare the compiled loops their test for counting from the end.
    columns = rows.indices.astype(np.int32, copy=False).view(np.uint32)
    return columns.reshape(rows.shape[0], -1), rows.data.reshape(rows.shape[0], -1)
