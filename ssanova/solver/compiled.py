"""Compiled loops over sparse rows whose columns ascend. Only large fits import this module."""

import numpy as np
from numba import njit

from ssanova.support.arrays import Array


@njit(cache=True, nogil=True, fastmath=True)
def packed_gram(
    columns: Array, entries: Array, weights: Array, places: Array, diagonals: Array, result: Array
) -> None:
    """Add the lower triangle of rows′·diag(weights)·rows to `result`, packed as `LocalRows` describes.

    For each position in a row, `places` holds where its term's block starts, the term's first column, the
    block's row length, and how many positions earlier terms take.
    """
    for row in range(len(weights)):
        at, values = columns[row], entries[row]
        for a in range(len(at)):
            start, first, length, earlier = places[a, 0], places[a, 1], places[a, 2], places[a, 3]
            base, factor = start + (at[a] - first) * length, weights[row] * values[a]
            for b in range(earlier):
                result[base + at[b]] += factor * values[b]
            for b in range(earlier, np.uint64(a + 1)):
                result[base + diagonals[a, b]] += factor * values[b]


@njit(cache=True, nogil=True, fastmath=True)
def sparse_quadratic_forms(columns: Array, entries: Array, matrix: Array) -> Array:
    """The diagonal of rows·matrix·rows′."""
    result = np.empty(len(columns))
    for row in range(len(columns)):
        at, values = columns[row], entries[row]
        total = 0.0
        for a in range(len(at)):
            source = matrix[at[a]]
            inner = 0.5 * source[at[a]] * values[a]
            for b in range(a):
                inner += source[at[b]] * values[b]
            total += inner * values[a]
        result[row] = 2 * total
    return result


@njit(cache=True, nogil=True)
def cross_rows(
    columns: Array, entries: Array, place: int, width: int, first: Array, local: Array, size: int, shift: int
) -> None:
    """In place, multiply the `width` entries from `place` of each row by one more factor's local functions."""
    count = len(local)
    for row in range(len(first)):
        at, values = columns[row, place:], entries[row, place:]
        for a in range(width - 1, -1, -1):
            column, value = at[a] * size + first[row] + shift, values[a]
            for b in range(count):
                at[a * count + b], values[a * count + b] = column + b, value * local[b, row]


@njit(cache=True, nogil=True, fastmath=True)
def banded_product(block: Array, first: int, diagonals: Array, matrix: Array) -> Array:
    """The lower triangle whose diagonals are `block`'s columns from `first`, its main one halved, times `matrix`."""
    result = np.zeros_like(matrix)
    for row in range(len(matrix)):
        target = result[row]
        for slot in range(len(diagonals)):
            entry = block[row, first + slot] * (1.0 if diagonals[slot] else 0.5)
            if entry != 0:
                source = matrix[row - diagonals[slot]]
                for column in range(len(target)):
                    target[column] += entry * source[column]
    return result
