"""Compiled loops over sparse rows whose columns ascend. Only large fits import this module."""

import numpy as np
from numba import njit

from ssanova.support.arrays import Array


@njit(cache=True, nogil=True, fastmath=True)
def sparse_gram(columns: Array, entries: Array, weights: Array, size: int) -> Array:
    """The lower triangle of rows′·diag(weights)·rows."""
    result = np.zeros((size, size))
    for row in range(len(weights)):
        at, values = columns[row], entries[row]
        for a in range(len(at)):
            target, factor = result[at[a]], weights[row] * values[a]
            for b in range(a + 1):
                target[at[b]] += factor * values[b]
    return result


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
