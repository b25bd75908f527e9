"""Where the entries of the Cholesky factor L lie, given the order of elimination.

A column's parent is the first row below its diagonal that is not zero. Row i of L is not zero on the paths
that lead, from parent to parent, from the entries in row i of C up to i. A supernode is a run of columns that
are stored with the same rows, in a dense row-major panel: first its own square, and then the rows below.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ssanova.support.arrays import Array
from ssanova.support.compilation import compiler
from ssanova.support.errors import SSANOVAError

_compiled = compiler()
# A column joins its parent's supernode if this share of what it then stores is not padding.
_LEAST_DENSITY = 0.7
# BLAS repays a call from Python if a supernode's width times the square of its height is at least this.
_LEAST_BLAS_WORK = 100_000


class Supernodes(NamedTuple):
    """The first three hold a start for each supernode, and then the end."""

    first_column: Array
    first_row: Array
    first_entry: Array
    rows: Array  # Those of each panel in turn, ascending.
    owner: Array  # The supernode of each column.


@dataclass(frozen=True, eq=False)
class Layout:
    supernodes: Supernodes
    order: Array  # For each column of L, that of C.
    position: Array  # For each column of C, that of L.
    parents: Array  # For each supernode, the next that it updates, or -1.
    large: Array  # For each supernode, whether it is left to BLAS.
    places: Array  # Where in the panels each stored entry of C lies. Mirror images share a place.
    diagonal: Array  # Where in the panels the diagonal lies.


def analyse(indptr: Array, indices: Array, mirror: Array, order: Array, max_fill: int) -> Layout:
    """The layout of L. Its order has the same fill as `order`, but brings each supernode together."""
    size = len(order)
    parent, counts, tops = np.full(size, -1), np.ones(size, np.intp), np.arange(size)
    fill = _count_columns(indptr, _inverse(order)[indices], order, parent, counts, np.arange(size), max_fill)
    if fill > max_fill:
        raise SSANOVAError(
            f"The random effects are too interconnected: their Cholesky factor would have at least {fill:,} "
            f"entries, and the limit is {max_fill:,}. Use fewer crossed levels, or a smaller pedigree."
        )
    heights = counts.copy()
    _find_supernodes(parent, counts, tops, heights, _LEAST_DENSITY)
    # Keeping each subtree together keeps its rows in the cache.
    ranks = np.full(size + 1, size)
    _rank_in_postorder(parent, np.ones(size + 1, np.intp), ranks.copy(), ranks)
    _, members, owner = np.unique(ranks[tops], return_index=True, return_inverse=True)
    tops = tops[members]
    parents = np.where(parent[tops] < 0, -1, owner[parent[tops]])
    widths, heights = np.bincount(owner), heights[tops]
    together = np.argsort(owner, kind="stable")
    order, owner = order[together], owner[together]
    first_column, first_row, first_entry = (
        np.append(0, np.cumsum(lengths)) for lengths in (widths, heights, widths * heights)
    )
    supernodes = Supernodes(first_column, first_row, first_entry, np.empty(first_row[-1], np.int32), owner)
    position, places = _inverse(order), np.zeros(len(indices), np.intp)
    _list_rows(indptr, position[indices], order, supernodes, parents, np.zeros_like(widths), places)
    diagonal = first_entry[owner] + (np.arange(size) - first_column[owner]) * (widths[owner] + 1)
    large = (widths > 1) & (widths * heights**2 >= _LEAST_BLAS_WORK)
    places = np.maximum(places, places[mirror])
    return Layout(supernodes, order, position, parents, large, places, diagonal)


def _inverse(order: Array) -> Array:
    position = np.empty(len(order), np.int32)
    position[order] = np.arange(len(order))
    return position


def mirror_images(pattern: csr_array) -> Array:
    """For each stored entry (i, j), the index of (j, i). Also checks what the loops take on trust."""
    numbered = csr_array((np.arange(1, pattern.nnz + 1), pattern.indices, pattern.indptr), pattern.shape)
    mirrored = numbered.tocsc()
    symmetric = (
        np.array_equal(mirrored.indptr, pattern.indptr) and (mirrored.indices == pattern.indices).all()
    )
    if not (symmetric and numbered.has_canonical_format and numbered.diagonal().all()):
        raise ValueError(
            "The pattern must be symmetric, with the whole diagonal and sorted, distinct indices."
        )
    return mirrored.data - 1


@_compiled
def _count_columns(
    indptr: Array, columns: Array, order: Array, parent: Array, counts: Array, last_row: Array, max_fill: int
) -> int:
    """Write each column's parent and count of entries. Return the total, or stop once it is too large."""
    fill = len(order)
    for row in range(len(order)):
        for at in range(indptr[order[row]], indptr[order[row] + 1]):
            column = np.uintp(columns[at])
            while last_row[column] < row:
                if parent[column] < 0:
                    parent[column] = row
                last_row[column] = row
                counts[column] += 1
                fill, column = fill + 1, np.uintp(parent[column])
        if fill > max_fill:
            break
    return fill


@_compiled
def _find_supernodes(parent: Array, counts: Array, tops: Array, heights: Array, least_density: float) -> None:
    """Write the last column of each column's supernode, and at that column the panel's height."""
    for column in range(len(parent) - 1, -1, -1):
        if parent[column] >= 0:
            top = tops[parent[column]]
            if counts[column] >= least_density * (heights[top] + 1):
                tops[column] = top
                heights[top] += 1


@_compiled
def _rank_in_postorder(parent: Array, sizes: Array, free_below: Array, ranks: Array) -> None:
    """Rank each column just after its descendants. An extra last place stands for the roots' parent."""
    for column in range(len(parent)):
        sizes[parent[column]] += sizes[column]
    for column in range(len(parent) - 1, -1, -1):
        ranks[column] = free_below[column] = free_below[parent[column]] - 1
        free_below[parent[column]] -= sizes[column]


@_compiled
def _list_rows(
    indptr: Array,
    columns: Array,
    order: Array,
    supernodes: Supernodes,
    parents: Array,
    listed: Array,
    places: Array,
) -> None:
    """Write each panel's rows, and the places of C's lower triangle."""
    first_column, first_row, first_entry, rows, owner = supernodes
    for row in range(len(order)):
        rows[first_row[owner[row]] + listed[owner[row]]] = row
        listed[owner[row]] += 1
        for at in range(indptr[order[row]], indptr[order[row] + 1]):
            if columns[at] <= row:
                node = home = owner[columns[at]]
                while rows[first_row[node] + listed[node] - 1] != row:
                    rows[first_row[node] + listed[node]] = row
                    listed[node] += 1
                    node = parents[node]
                first, width = first_column[home], first_column[home + 1] - first_column[home]
                places[at] = first_entry[home] + (listed[home] - 1) * width + columns[at] - first
