"""Compiled loops: all the work on small supernodes, and moving the blocks of large ones.

`panels` holds L, and `inverse` holds Z = (L·L′)⁻¹ in the same places. The rows below a supernode's square are
columns of later supernodes, its targets. Each pair of those rows has a place in a target's panel.
Unsigned indices spare the inner loops numba's test for negative ones.
"""

import numpy as np
from numba import njit

from ssanova.solver.sparse.symbolic import Supernodes
from ssanova.support.arrays import Array
from ssanova.support.compilation import compiler

_compiled = compiler(fastmath={"contract", "reassoc"}, error_model="numpy")
_helper = njit(forceinline=True)
_u = np.uintp


@_helper
def _search(ascending: Array, low: int, high: int, value: int) -> int:
    """The last place in [low, high) that holds no more than `value`, or `low`."""
    length = high - low
    while length > 1:
        half = length >> 1
        low += half * (ascending[_u(low + half)] <= value)
        length -= half
    return low


@_helper
def _shape(supernodes: Supernodes, node: int) -> tuple[int, int, int, int]:
    """A panel's first entry, its first place in `rows`, its width and its height."""
    top, width = supernodes.first_row[node], supernodes.first_column[node + 1] - supernodes.first_column[node]
    return supernodes.first_entry[node], top, width, supernodes.first_row[node + 1] - top


@_helper
def _locate(supernodes: Supernodes, top: int, begin: int, height: int, offsets: Array) -> int:
    """Find rows `begin` and on in the target that owns row `begin`. Return the first it does not own.

    The pair of rows i and j then lies at offsets[i] + rows[top + j].
    """
    rows = supernodes.rows
    entry, target_top, width, target_height = _shape(supernodes, supernodes.owner[rows[top + begin]])
    first, end, found = rows[target_top], begin, target_top + width - 1
    for i in range(begin, height):
        row = rows[_u(top + i)]
        if row < first + width:
            end, line = i + 1, np.intp(row - first)
        else:
            found += 1
            if rows[_u(found)] != row:
                found = _search(rows, found, target_top + target_height - (height - 1 - i), row)
            line = found - target_top
        offsets[_u(i)] = entry + line * width - first
    return end


@_compiled
def factorise(supernodes: Supernodes, start: int, stop: int, panels: Array, offsets: Array) -> bool:
    """Factorise a run of supernodes, and update their targets. False at a pivot that is not positive."""
    rows = supernodes.rows
    for node in range(start, stop):
        entry, top, width, height = _shape(supernodes, node)
        for j in range(width):
            pivot_row, scale = entry + j * width, 0.0
            for i in range(j, height):
                line = entry + i * width
                value = panels[_u(line + j)]
                for k in range(j):
                    value -= panels[_u(line + k)] * panels[_u(pivot_row + k)]
                if i == j:
                    if not value > 0:
                        return False
                    scale = 1 / np.sqrt(value)
                panels[_u(line + j)] = value * scale
        begin = width
        while begin < height:
            end = _locate(supernodes, top, begin, height, offsets)
            for column in range(entry, entry + width):
                for i in range(begin, height):
                    offset, value = offsets[_u(i)], panels[_u(column + i * width)]
                    for j in range(begin, min(i + 1, end)):
                        panels[_u(offset + rows[_u(top + j)])] -= value * panels[_u(column + j * width)]
            begin = end
    return True


@_compiled
def invert(
    supernodes: Supernodes, start: int, stop: int, panels: Array, inverse: Array, offsets: Array
) -> None:
    """Find Z on a run of supernodes, last first, as Z·L is upper triangular with diagonal 1/diag(L)."""
    rows = supernodes.rows
    for node in range(stop - 1, start - 1, -1):
        entry, top, width, height = _shape(supernodes, node)
        begin = width
        while begin < height:
            end = _locate(supernodes, top, begin, height, offsets)
            for column in range(entry, entry + width):
                for i in range(begin, height):
                    offset, value, total = offsets[_u(i)], panels[_u(column + i * width)], 0.0
                    for j in range(begin, min(i, end)):
                        known = inverse[_u(offset + rows[_u(top + j)])]
                        total += known * panels[_u(column + j * width)]
                        inverse[_u(column + j * width)] -= known * value
                    if i < end:
                        total += inverse[_u(offset + rows[_u(top + i)])] * value
                    inverse[_u(column + i * width)] -= total
            begin = end
        for j in range(width - 1, -1, -1):
            scale = 1 / panels[entry + j * width + j]
            for i in range(height - 1, j - 1, -1):
                total = scale if i == j else inverse[_u(entry + i * width + j)]
                for k in range(j + 1, height if i < width else width):
                    known = inverse[_u(entry + max(i, k) * width + min(i, k))]
                    total -= known * panels[_u(entry + k * width + j)]
                inverse[_u(entry + i * width + j)] = total * scale


@_compiled
def exchange(
    supernodes: Supernodes, node: int, panels: Array, block: Array, offsets: Array, read: bool
) -> None:
    """Subtract the lower triangle of `block` from the pairs of rows below a square, or read it from them."""
    rows = supernodes.rows
    _, top, width, height = _shape(supernodes, node)
    begin = width
    while begin < height:
        end = _locate(supernodes, top, begin, height, offsets)
        for i in range(begin, height):
            offset = offsets[i]
            for j in range(begin, min(i + 1, end)):
                if read:
                    block[_u(i - width), _u(j - width)] = panels[_u(offset + rows[_u(top + j)])]
                else:
                    panels[_u(offset + rows[_u(top + j)])] -= block[_u(i - width), _u(j - width)]
        begin = end


@_compiled
def forward(supernodes: Supernodes, nodes: Array, panels: Array, slots: Array, work: Array) -> None:
    """Substitute forward through `nodes`. Row i of the system is work[slots[i]]."""
    rows = supernodes.rows
    for node in nodes:
        entry, top, width, height = _shape(supernodes, node)
        for j in range(width):
            source, scale = _u(slots[rows[top + j]]), 1 / panels[entry + j * width + j]
            for k in range(work.shape[1]):
                work[source, k] *= scale
            for i in range(j + 1, height):
                target, value = _u(slots[rows[top + i]]), panels[entry + i * width + j]
                for k in range(work.shape[1]):
                    work[target, k] -= value * work[source, k]


@_compiled
def backward(supernodes: Supernodes, start: int, stop: int, panels: Array, slots: Array, work: Array) -> None:
    """Substitute backward through a run of supernodes."""
    rows = supernodes.rows
    for node in range(stop - 1, start - 1, -1):
        entry, top, width, height = _shape(supernodes, node)
        for j in range(width - 1, -1, -1):
            target, scale = _u(slots[rows[top + j]]), 1 / panels[entry + j * width + j]
            for i in range(j + 1, height):
                source, value = _u(slots[rows[top + i]]), panels[entry + i * width + j]
                for k in range(work.shape[1]):
                    work[target, k] -= value * work[source, k]
            for k in range(work.shape[1]):
                work[target, k] *= scale


@_compiled
def mark_ancestors(parents: Array, nodes: Array, marked: Array) -> None:
    """Mark `nodes`, and all that a forward substitution from them reaches."""
    for node in nodes:
        while node >= 0 and not marked[node]:
            marked[node] = True
            node = parents[node]


@_compiled
def look_up_variances(
    indptr: Array,
    indices: Array,
    selected: Array,
    starts: Array,
    columns: Array,
    values: Array,
    result: Array,
) -> None:
    """Write each row's quadratic form in `selected`, or NaN if the pattern lacks a pair of its columns."""
    for row in range(len(result)):
        total = 0.0
        for i in range(starts[row], starts[row + 1]):
            low, high = indptr[columns[i]], indptr[columns[i] + 1]
            for j in range(i, starts[row + 1]):
                at = _search(indices, low, high, columns[j])
                known = selected[at] if indices[at] == columns[j] else np.nan
                total += (1 if i == j else 2) * known * values[i] * values[j]
            if np.isnan(total):
                break
        result[row] = total
