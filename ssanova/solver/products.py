"""Products of design rows."""

import numpy as np
from scipy.sparse import csr_array

from ssanova.support.arrays import Array, chunks


def gram(rows: Array, weights: Array) -> Array:
    """rows′·diag(weights)·rows."""
    lowest = weights.min()
    if lowest < 0:
        return (rows.T * weights) @ rows
    # A product of one array with its own transpose takes half the work.
    if lowest == weights.max():
        return lowest * (rows.T @ rows)
    weighted = rows.T * np.sqrt(weights)
    return weighted @ weighted.T


def quadratic_forms(rows: Array, matrix: Array) -> Array:
    """The diagonal of rows·matrix·rows′, for a symmetric matrix."""
    columns, total = rows.T, np.zeros(len(rows))
    # By blocks of the lower triangle, which nearly halves the work.
    for block in chunks(len(matrix), 64):
        doubled = np.hstack([2 * matrix[block, : block.start], matrix[block, block]])
        total += np.einsum("ji,ji->i", doubled @ columns[: block.stop], columns[block])
    return total


def fixed_width(columns: Array, entries: Array, size: int) -> csr_array:
    """The sparse matrix with `size` columns that holds `entries` at `columns`, both (rows, width)."""
    count, width = columns.shape
    starts = np.arange(count + 1, dtype=columns.dtype) * width
    return csr_array((entries.ravel(), columns.ravel(), starts), shape=(count, size))
