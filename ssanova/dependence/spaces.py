"""The three ways in which a block gives distances a_ij between its rows.

Distance correlation does not change if a constant multiplies all a_ij or is added to them. Each space uses
that freedom to keep its digits.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TypeGuard

import numpy as np
import pandas as pd
import scipy.sparse

from ssanova.dependence.alignment import Block
from ssanova.dependence.distances import Distances
from ssanova.dependence.progress import progress
from ssanova.dependence.tiles import TILE_SHAPE, Tile, sum_over_tiles
from ssanova.pedigree import Kinship
from ssanova.support.arrays import Array
from ssanova.support.compilation import can_compile

# Up to here one pass over all pairs takes less time than loading compiled code.
FEW_ROWS = 2000


class Geometry(ABC):
    """Distances among `size` rows."""

    size: int

    @abstractmethod
    def between(self, first: Array, second: Array) -> Array:
        """The distance of each row in `first` from its partner in `second`."""

    @abstractmethod
    def _sums(self) -> tuple[Array, float]:
        """Σ_j a_ij for each row, and Σ a_ij²."""

    @cached_property
    def moments(self) -> tuple[Array, float]:
        """Each row's mean distance, and the Frobenius norm of the distances."""
        row_sums, squares = self._sums()
        return row_sums / self.size, float(np.sqrt(squares))

    @property
    def means(self) -> Array:
        return self.moments[0]

    @property
    def norm(self) -> float:
        return self.moments[1]


class Dense(Geometry):
    """A space in which every pair of rows has a distance of its own."""

    tile_shape = TILE_SHAPE

    @abstractmethod
    def tile(self, rows: Array | slice, columns: Array | slice) -> Array:
        """The distances of `rows` from `columns`. Do not write to the result."""

    @cached_property
    def stored(self) -> "Matrix":
        """The same space, with all its distances in memory."""
        return Matrix(self.tile(slice(None), slice(None)))

    def _sums(self) -> tuple[Array, float]:
        def add(tile: Tile, totals: Array) -> None:
            distances = self.tile(tile.rows, tile.columns)
            totals[tile.rows] += distances @ np.ones(distances.shape[1])
            if tile.copies == 2:
                totals[tile.columns] += np.ones(len(distances)) @ distances
            totals[-1] += tile.copies * np.vdot(distances, distances)

        with progress("Distances", self.size, "row") as advance:
            totals = sum_over_tiles(add, self.size, self.size + 1, self.tile_shape, advance)
        return totals[:-1], totals[-1]


class Coordinates(Dense):
    """Euclidean distances between rows of coordinates, which are held as (width, size)."""

    def __init__(self, rows: Array) -> None:
        self.size = len(rows)
        columns = _rescaled(np.array(rows.reshape(self.size, -1).T, dtype=float, order="C"))
        # Unlike the mean, a middle value is not dragged by outliers, and integers stay exact.
        columns -= np.partition(columns, self.size // 2)[:, [self.size // 2]]
        varies = columns.any(axis=1)
        self.coordinates = _rescaled(columns[varies] if varies.any() else columns[:1])
        self.width = len(self.coordinates)

    @cached_property
    def ascending(self) -> Array:
        """The order that sorts the first coordinate."""
        return np.argsort(self.coordinates[0])

    def between(self, first: Array, second: Array) -> Array:
        return np.sqrt(sum((values[first] - values[second]) ** 2 for values in self.coordinates))

    def tile(self, rows: Array | slice, columns: Array | slice) -> Array:
        first, second = self.coordinates[:, rows], self.coordinates[:, columns]
        if self.size > FEW_ROWS and can_compile():
            from ssanova.dependence.compiled import distance_tile

            return distance_tile(np.ascontiguousarray(first), np.ascontiguousarray(second))
        from scipy.spatial.distance import cdist

        return cdist(first.T, second.T)

    def _sums(self) -> tuple[Array, float]:
        if self.width > 1:
            return super()._sums()
        values = self.coordinates[0][self.ascending]
        running = np.cumsum(values)
        row_sums = np.empty(self.size)
        row_sums[self.ascending] = (
            np.arange(2 - self.size, self.size + 1, 2) * values + running[-1] - 2 * running
        )
        return row_sums, 2 * self.size**2 * values.var()


class Matrix(Dense):
    """Ready-made distances."""

    def __init__(self, distances: Array) -> None:
        self.size = len(distances)
        self.distances = distances
        # Whole rows are copied before their columns are picked, so tiles are as wide as they can be.
        self.tile_shape = (int(np.clip(2**16 // self.size, 8, 64)), self.size)

    def between(self, first: Array, second: Array) -> Array:
        return self.distances[first, second]

    def tile(self, rows: Array | slice, columns: Array | slice) -> Array:
        if isinstance(rows, slice) or isinstance(columns, slice):
            return self.distances[rows, columns]
        return self.distances.take(rows, axis=0).take(columns, axis=1)


class Pedigree(Geometry):
    """Pedigree distances less 1, which are sparse: −2φ between relatives and −1 between one person's rows."""

    def __init__(self, kinship: Kinship) -> None:
        self.size = len(kinship)
        self.people = pd.factorize(kinship.ids)[0]
        entries = kinship.matrix.tocoo()
        values = np.where(self.people[entries.row] == self.people[entries.col], -1.0, -2 * entries.data)
        self.distances = scipy.sparse.csr_array((values, (entries.row, entries.col)), shape=entries.shape)
        apart = entries.row < entries.col
        self.first, self.second = entries.row[apart].astype(np.intp), entries.col[apart].astype(np.intp)
        self.related = values[apart]

    def between(self, first: Array, second: Array) -> Array:
        if first.size == 0:
            return np.zeros(first.shape)
        return self.distances[first.ravel(), second.ravel()].reshape(first.shape)

    def _sums(self) -> tuple[Array, float]:
        return self.distances.sum(axis=1), self.distances.data @ self.distances.data


def space_of(block: Block) -> Geometry:
    """The distances among a block's rows."""
    if isinstance(block, Kinship):
        return Pedigree(block)
    return Matrix(_rescaled(block.matrix)) if isinstance(block, Distances) else Coordinates(np.asarray(block))


def is_scalar(space: Geometry) -> TypeGuard[Coordinates]:
    """Whether the space is one column of numbers."""
    return isinstance(space, Coordinates) and space.width == 1


def _rescaled(values: Array) -> Array:
    """`values`, times a power of two if need be, so that their squares stay in range even in float32."""
    exponent = np.frexp(max(values.max(), -values.min()))[1]
    return values if abs(exponent) < 20 else np.ldexp(values, -exponent)
