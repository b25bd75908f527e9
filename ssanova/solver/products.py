"""Products of design rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ssanova.support.arrays import Array, chunks
from ssanova.support.threads import parallel_map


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
    columns = rows.T

    def share(block: slice) -> Array:
        doubled = np.hstack([2 * matrix[block, : block.start], matrix[block, block]])
        return np.einsum("ji,ji->i", doubled @ columns[: block.stop], columns[block])

    return sum(_by_blocks(share, len(matrix), rows.size), np.zeros(len(rows)))


def symmetric_product(first: Array, second: Array) -> Array:
    """first·second, where that is known to be symmetric."""
    result = np.empty((len(first), len(first)))

    def fill(block: slice) -> None:
        np.matmul(first[block], second[:, : block.stop], out=result[block, : block.stop])
        result[: block.start, block] = result[block, : block.start].T

    _by_blocks(fill, len(first), first.size)
    return result


def _by_blocks(function: Callable[[slice], Any], size: int, entries: int) -> list[Any]:
    """A function of each strip of a lower triangle, longest first. That nearly halves the work."""
    return list((parallel_map if entries > 80_000 else map)(function, list(chunks(size, 64))[::-1]))


def fixed_width(columns: Array, entries: Array, size: int) -> csr_array:
    """The sparse matrix with `size` columns that holds `entries` at `columns`, both (rows, width)."""
    count, width = columns.shape
    starts = np.arange(count + 1, dtype=columns.dtype) * width
    return csr_array((entries.ravel(), columns.ravel(), starts), shape=(count, size))
