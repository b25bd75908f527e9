"""Compiled loops over local design rows. Only large fits import this module.

A row is never stored whole. `first` (rows, marginals) and `local` (rows, marginals, 4) hold each marginal's
local functions, and a row is expanded from them into runs of four adjacent columns. For each run, `runs`
holds its tensor's first column, its last factor, and then (marginal, position, stride) for each other factor.
`places` and `slots` locate the products of two runs in a packed matrix, as `Packing` describes.
"""

import numpy as np
from numba import njit

from ssanova.basis.splines import cubic_b_splines
from ssanova.passes.simd import Four, add_product, lanes, load, store
from ssanova.support.arrays import Array
from ssanova.support.compilation import compiler

Lanes = tuple[float, float, float, float]

_BLOCK = 256
_compiled = compiler(fastmath=True)
_inlined = njit(inline="always", fastmath=True)
_cubic_b_splines = _inlined(cubic_b_splines)


@_compiled
def find_intervals(unit: Array, guesses: Array, upper: Array, intervals: Array) -> bool:
    """Write what `Intervals` finds, from its tables, and say whether all points lie in [0, 1]."""
    inside = True
    for row in range(len(unit)):
        u = min(max(unit[row], 0.0), 1.0)
        inside &= u == unit[row]
        found = np.uintp(guesses[np.uintp(u * (len(guesses) - 1))])
        found += np.uintp(u >= upper[found])  # Nearly always enough, and free of a branch.
        while u >= upper[found]:
            found += np.uintp(1)
        intervals[row] = found
    return inside


@_compiled
def fill_rows(
    units: Array, intervals: Array, pieces: Array, order: Array, first: Array, local: Array
) -> None:
    """Write the rows in `order`, as if each marginal were a cubic spline and each point within its knots."""
    for row in range(len(order)):
        first[row, 0], source = 0, np.uintp(order[row])
        store(local, 4 * row * first.shape[1], (1.0, 0.0, 0.0, 0.0))
        for k in range(len(units)):
            first[row, k + 1] = interval = intervals[k, source]
            at = 8 * (k * pieces.shape[1] + interval)
            functions = _cubic_b_splines(
                units[k, source], lanes(load(pieces, at)) + lanes(load(pieces, at + 4))
            )
            store(local, 4 * (row * first.shape[1] + k + 1), functions)


@_inlined
def _other_factor(first: Array, local: Array, runs: Array, row: int, run: int, k: int) -> tuple[int, float]:
    marginal, position = np.uintp(runs[run, k]), runs[run, k + 1]
    return (first[row, marginal] + position) * runs[run, k + 2], local[row, marginal, np.uintp(position)]


@_inlined
def _run(first: Array, local: Array, runs: Array, row: int, run: int) -> tuple[int, Four]:
    """A run's first column and its values."""
    # The first stays out of the loop, which is slow to enter.
    start, factor = _other_factor(first, local, runs, row, run, 2)
    for k in range(5, runs.shape[1], 3):
        shift, value = _other_factor(first, local, runs, row, run, k)
        start, factor = start + shift, factor * value
    start += runs[run, 0] + first[row, np.uintp(runs[run, 1])]
    return start, add_product(0.0, factor, load(local, 4 * (np.intp(row) * first.shape[1] + runs[run, 1])))


@_inlined
def _add(target: Array, at: int, factor: float, values: Four) -> None:
    store(target, at, add_product(load(target, at), factor, values))


@_inlined
def _add_rows(target: Array, at: int, step: int, factors: Lanes, values: Four, narrow: bool) -> None:
    """Add an outer product. If `narrow`, only the first factor is not zero."""
    _add(target, at, factors[0], values)
    if not narrow:
        _add(target, at + step, factors[1], values)
        _add(target, at + 2 * step, factors[2], values)
        _add(target, at + 3 * step, factors[3], values)


@_inlined
def _combined(source: Array, at: int, step: int, factors: Lanes) -> Four:
    """A combination of four rows of a block."""
    total = add_product(0.0, factors[0], load(source, at))
    total = add_product(total, factors[1], load(source, at + step))
    total = add_product(total, factors[2], load(source, at + 2 * step))
    return add_product(total, factors[3], load(source, at + 3 * step))


@_compiled
def times_vector(first: Array, local: Array, runs: Array, padded: Array) -> Array:
    """rows·vector."""
    result = np.empty(len(first))
    for row in range(len(first)):
        total = add_product(0.0, 0.0, 0.0)
        for run in range(len(runs)):
            start, values = _run(first, local, runs, row, run)
            total = add_product(total, values, load(padded, start))
        result[row] = sum(lanes(total))
    return result


@_compiled
def vector_times(first: Array, local: Array, runs: Array, vector: Array, padded: Array) -> None:
    """Add vector·rows to `padded`."""
    for row in range(len(first)):
        for run in range(len(runs)):
            start, values = _run(first, local, runs, row, run)
            _add(padded, start, vector[row], values)


@_compiled
def quadratic_forms(
    first: Array, local: Array, runs: Array, places: Array, slots: Array, packed: Array
) -> Array:
    """The diagonal of rows·matrix·rows′."""
    result, starts, values = np.empty(len(first)), np.empty(len(runs), np.intp), np.empty(4 * len(runs))
    for row in range(len(first)):
        total = add_product(0.0, 0.0, 0.0)
        for a in range(len(runs)):
            start, own = _run(first, local, runs, row, a)
            starts[a], doubled = start, lanes(add_product(0.0, 2.0, own))
            store(values, 4 * a, own)
            top, length, band, width, earlier, _ = _place(places, a, start)
            for b in range(earlier):
                combined = _combined(packed, top + starts[b], length, doubled)
                total = add_product(total, combined, load(values, 4 * b))
            for b in range(earlier, a):
                combined = _combined(packed, band + slots[a, np.uintp(b)], width - 1, doubled)
                total = add_product(total, combined, load(values, 4 * b))
            total = add_product(total, _combined(packed, band + slots[a, a], width - 1, lanes(own)), own)
        result[row] = sum(lanes(total))
    return result


@_compiled
def packed_gram(
    first: Array, local: Array, runs: Array, places: Array, slots: Array, packed: Array, weights: Array
) -> None:
    """Add the runs' weighted cross-products to `packed`."""
    starts, values = np.empty(len(runs), np.intp), np.empty(4 * len(runs))
    for row in range(len(first)):
        weight = weights[row]
        for a in range(len(runs)):
            start, own = _run(first, local, runs, row, a)
            starts[a], factors = start, lanes(add_product(0.0, weight, own))
            store(values, 4 * a, own)
            top, length, band, width, earlier, narrow = _place(places, a, start)
            for b in range(earlier):
                _add_rows(packed, top + starts[b], length, factors, load(values, 4 * b), narrow)
            for b in range(earlier, a + 1):
                _add_rows(
                    packed, band + slots[a, np.uintp(b)], width - 1, factors, load(values, 4 * b), narrow
                )


@_inlined
def _place(places: Array, run: int, start: int) -> tuple[int, int, int, int, int, bool]:
    """A run's row of `places`, with both blocks' origins moved to its first column's row."""
    length, width = places[run, 1], places[run, 3]
    top, band = places[run, 0] + start * length, places[run, 2] + start * width
    return top, length, band, width, places[run, 4], places[run, 5] != 0


@_compiled
def counting_order(keys: Array, count: int) -> Array:
    """The stable order of keys from 0 to `count` − 1."""
    ends, order = np.zeros(count + 1, np.intp), np.empty(len(keys), np.intp)
    for key in keys:
        ends[key + 1] += 1
    for key in range(count):
        ends[key + 1] += ends[key]
    for row, key in enumerate(keys):
        order[ends[key]] = row
        ends[key] += 1
    return order


@_compiled
def banded_product(bands: Array, diagonals: Array, matrix: Array) -> Array:
    """A banded matrix times `matrix`. Its diagonals, counted downward, are the columns of `bands`."""
    result = np.zeros_like(matrix)
    for row in range(len(matrix)):
        target = result[row]
        for slot in range(len(diagonals)):
            entry, other = bands[row, slot], row - diagonals[slot]
            if entry != 0 and 0 <= other < len(matrix):
                source = matrix[other]
                for column in range(len(target)):
                    target[column] += entry * source[column]
    return result


@_compiled
def product_bands(bands: Array, diagonals: Array, left: Array, right: Array) -> None:
    """Add those diagonals of left·right′ to `bands`."""
    for row in range(len(left)):
        for slot in range(len(diagonals)):
            other, total = row - diagonals[slot], 0.0
            if 0 <= other < len(right):
                for column in range(left.shape[1]):
                    total += left[row, column] * right[np.uintp(other), column]
            bands[row, slot] += total


@_compiled
def dense_columns(
    first: Array, local: Array, transforms: Array, starts: Array, index: Array, out: Array
) -> None:
    """Write the (columns, rows) products of the functions in each row of `index`.

    The marginals' `transforms` lie side by side, each from its entry in `starts`.
    """
    width = transforms.shape[1]
    functions = np.empty((width, _BLOCK + 8))  # A power of two would make the rows collide in the cache.
    for top in range(0, len(first), _BLOCK):
        count = min(_BLOCK, len(first) - top)
        for k in range(first.shape[1]):
            for row in range(count):
                at = np.intp(first[np.uintp(top + row), k]) * width
                factors = lanes(load(local, 4 * ((top + row) * first.shape[1] + k)))
                # What overshoots is overwritten by the next marginal's.
                for column in range(starts[k], starts[k + 1], 4):
                    four = lanes(_combined(transforms, at + column, width, factors))
                    for lane in range(4):
                        functions[np.uintp(column + lane), row] = four[lane]
        for column in range(len(index)):
            target = out[column, top : top + count]
            a, b = functions[index[column, 0]], functions[index[column, 1]]
            for row in range(count):
                target[row] = a[row] * b[row]
            for other in index[column, 2:]:
                for row in range(count if other else 0):
                    target[row] *= functions[np.uintp(other), row]
