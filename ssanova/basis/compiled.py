"""Compiled loops over local design rows. Only large fits import this module.

A row is never stored whole. `first` (rows, marginals) and `local` (rows, marginals, 4) hold each marginal's
local functions, and a row is expanded from them into runs of four adjacent columns. For each run, `runs`
holds its tensor's first column, its last factor, and then (marginal, position, stride) for each other factor.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from ssanova.support.arrays import Array

_compiled = njit(cache=True, nogil=True, fastmath=True)
_inlined = njit(inline="always", fastmath=True)


@intrinsic
def _add_four(_: Any, target: Any, at: Any, factor: Any, source: Any, start: Any) -> Any:
    """target[at:at + 4] += factor·source[start:start + 4], vectorised by hand as numba will not."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), 4)

        def pointer(k: int) -> Any:
            data = context.make_array(signature.args[k])(context, builder, arguments[k]).data
            return builder.bitcast(builder.gep(data, [arguments[k + 1]]), vector.as_pointer())

        factors = ir.Constant(vector, None)
        for lane in range(4):
            factors = builder.insert_element(factors, arguments[2], ir.IntType(32)(lane))
        product = builder.fmul(factors, builder.load(pointer(3), align=8), flags=["fast"])
        builder.store(
            builder.fadd(builder.load(pointer(0), align=8), product, flags=["fast"]), pointer(0), align=8
        )

    return types.void(target, types.intp, types.float64, source, types.intp), generate


@_inlined
def _expand(first: Array, local: Array, runs: Array, row: int, starts: Array, values: Array) -> None:
    for run in range(len(runs)):
        last = np.uintp(runs[run, 1])
        start, factor = runs[run, 0] + first[row, last], 1.0
        for k in range(2, runs.shape[1], 3):
            marginal, position = np.uintp(runs[run, k]), np.uintp(runs[run, k + 1])
            start += (first[row, marginal] + runs[run, k + 1]) * runs[run, k + 2]
            factor *= local[row, marginal, position]
        starts[run] = start
        for lane in range(4):
            values[4 * run + lane] = factor * local[row, last, lane]


@_inlined
def _dot_four(source: Array, at: int, values: Array, run: int) -> float:
    total = 0.0
    for lane in range(4):
        total += source[np.uintp(at + lane)] * values[4 * run + lane]
    return total


@_compiled
def times_vector(first: Array, local: Array, runs: Array, padded: Array) -> Array:
    """rows·vector."""
    result, starts, values = np.empty(len(first)), np.empty(len(runs), np.intp), np.empty(4 * len(runs))
    for row in range(len(first)):
        _expand(first, local, runs, row, starts, values)
        total = 0.0
        for run in range(len(runs)):
            total += _dot_four(padded, starts[run], values, run)
        result[row] = total
    return result


@_compiled
def vector_times(first: Array, local: Array, runs: Array, vector: Array, padded: Array) -> None:
    """Add vector·rows to `padded`."""
    starts, values = np.empty(len(runs), np.intp), np.empty(4 * len(runs))
    for row in range(len(first)):
        _expand(first, local, runs, row, starts, values)
        for run in range(len(runs)):
            _add_four(padded, starts[run], vector[row], values, 4 * run)


@_inlined
def _place(runs: Array, places: Array, slots: Array, starts: Array, a: int, b: int) -> tuple[int, int]:
    """Where the products of runs a and b start in a packed matrix, and the step between their four rows.

    For each run, `places` holds where its tensor's block starts, the block's row length, and how many runs
    earlier tensors have. `slots` places the products with its own tensor's runs.
    """
    length = places[a, 1]
    top = places[a, 0] + (starts[a] - runs[a, 0]) * length
    return (top + starts[b], length) if b < places[a, 2] else (top + slots[a, b], length - 1)


@_compiled
def quadratic_forms(
    first: Array, local: Array, runs: Array, places: Array, slots: Array, packed: Array
) -> Array:
    """The diagonal of rows·matrix·rows′, for a matrix packed as `LocalRows` describes."""
    result, starts, values = np.empty(len(first)), np.empty(len(runs), np.intp), np.empty(4 * len(runs))
    for row in _in_cell_order(first):
        _expand(first, local, runs, row, starts, values)
        total = 0.0
        for a in range(len(runs)):
            for b in range(a + 1):
                at, step = _place(runs, places, slots, starts, a, b)
                for lane in range(4):
                    product = values[4 * a + lane] * _dot_four(packed, at + lane * step, values, b)
                    total += product if a == b else 2 * product
        result[row] = total
    return result


@_compiled
def packed_gram(
    first: Array, local: Array, runs: Array, weights: Array, places: Array, slots: Array, packed: Array
) -> None:
    """Add the runs' weighted cross-products to a matrix packed as `LocalRows` describes."""
    starts, values = np.empty(len(runs), np.intp), np.empty(4 * len(runs))
    for row in _in_cell_order(first):
        _expand(first, local, runs, row, starts, values)
        weight = weights[row]
        for a in range(len(runs)):
            factors = values[4 * a], values[4 * a + 1], values[4 * a + 2], values[4 * a + 3]
            for b in range(a + 1):
                at, step = _place(runs, places, slots, starts, a, b)
                for lane in range(4):
                    _add_four(packed, at + lane * step, weight * factors[lane], values, 4 * b)


@_compiled
def _in_cell_order(first: Array) -> Array:
    """The rows, counting-sorted on the last two marginals to keep the largest block in the cache."""
    keys = (first[:, -1] & 63) * 64 + (first[:, max(first.shape[1] - 2, 0)] & 63)
    ends, order = np.zeros(4097, np.intp), np.empty(len(first), np.uintp)
    for key in keys:
        ends[key + 1] += 1
    for key in range(4096):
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
            entry = bands[row, slot]
            if entry != 0:
                source = matrix[row - diagonals[slot]]
                for column in range(len(target)):
                    target[column] += entry * source[column]
    return result
