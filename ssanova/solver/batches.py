"""Block-diagonal matrices as stacks of equal-sized dense blocks."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ssanova.support.arrays import Array

_SIZE_RATIO = 1.25


class Batches:
    """Sorts items into slots: cluster by cluster, and the clusters by size.

    Similar sizes are padded to one, since each batch costs a turn of a Python loop. `items` gives the item in
    each slot, or -1 for padding. Items whose cluster is negative get no slot.
    """

    def __init__(self, clusters: Array) -> None:
        self.size = len(clusters)
        order = np.argsort(clusters, kind="stable")[np.count_nonzero(clusters < 0) :]
        _, starts, sizes = np.unique(clusters[order], return_index=True, return_counts=True)
        classes = np.ceil(np.log(sizes) / np.log(_SIZE_RATIO))
        self.members = []
        for chosen in (classes == value for value in np.unique(classes)):
            within = np.arange(sizes[chosen].max())
            positions = np.minimum(starts[chosen, None] + within, len(order) - 1)
            self.members.append(np.where(within < sizes[chosen, None], order[positions], -1))
        self.items = np.concatenate([members.ravel() for members in self.members])
        self._ends = np.cumsum([members.size for members in self.members])

    def split(self, slots: Array) -> list[Array]:
        """Views of an array with a row for each slot, as (clusters, size, ...) for each batch."""
        return [
            slots[end - members.size : end].reshape(members.shape + slots.shape[1:])
            for members, end in zip(self.members, self._ends, strict=True)
        ]

    def gather(self, matrix: csr_array) -> list[Array]:
        """The diagonal blocks of a sparse matrix over the items."""
        row_start, within = self._places
        entries = matrix.tocoo()
        inside = (row_start[entries.row] >= 0) & (row_start[entries.col] >= 0)
        areas = [members.size * members.shape[1] for members in self.members]
        places = row_start[entries.row[inside]] + within[entries.col[inside]]
        flat = np.bincount(places, entries.data[inside], minlength=sum(areas))
        pieces = np.split(flat, np.cumsum(areas)[:-1])
        return [
            piece.reshape(*members.shape, -1) for piece, members in zip(pieces, self.members, strict=True)
        ]

    def scatter(self, blocks: Sequence[Array]) -> csr_array:
        """The sparse (items, slots) matrix with these blocks."""
        columns, starts, filled = self._pattern
        entries = np.concatenate([block.ravel() for block in blocks])
        return csr_array((entries, columns, starts), shape=(len(self.items) + 1, len(self.items)))[filled]

    @cached_property
    def _widths(self) -> Array:
        return np.concatenate([np.full(members.size, members.shape[1]) for members in self.members])

    @cached_property
    def _within(self) -> Array:
        return np.concatenate([np.arange(members.size) % members.shape[1] for members in self.members])

    @cached_property
    def _slots(self) -> Array:
        """Each item's slot; one past the last for an item that has none."""
        slots = np.full(self.size, len(self.items))
        slots[self.items[self.items >= 0]] = np.flatnonzero(self.items >= 0)
        return slots

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        """For each item, where its row starts among all the blocks' entries, and its column in a block."""
        row_start = np.append(np.cumsum(self._widths) - self._widths, -1)
        return row_start[self._slots], np.append(self._within, -1)[self._slots]

    @cached_property
    def _pattern(self) -> tuple[Array, Array, Array]:
        ends = np.cumsum(self._widths)
        first_column = np.arange(len(self.items)) - self._within
        columns = np.arange(ends[-1]) + np.repeat(first_column - (ends - self._widths), self._widths)
        return columns, np.concatenate([[0], ends, ends[-1:]]), self._slots


def semidefinite_roots(blocks: Array) -> Array:
    """Lower-triangular roots of a stack of blocks, which may be singular, or indefinite through rounding."""
    jitter = 1e-10
    while True:
        try:
            return np.linalg.cholesky(blocks + jitter * np.eye(blocks.shape[-1]))
        except np.linalg.LinAlgError:
            jitter *= 10
