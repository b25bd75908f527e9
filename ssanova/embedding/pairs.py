"""The observed pairs, and the two linear maps that they define.

For a kernel R, A(R) = R_ii + R_jj − 2·R_ij on each observed pair (i, j). The adjoint of A is Lap(y), the
Laplacian of the pair graph with weight y on each observation.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg
from scipy import sparse

from ssanova.support.arrays import Array, chunks

# A matrix product forms all n² inner products faster than a gather reads one in this many.
_DENSE_ADVANTAGE = 30
_CACHED_PAIRS = 1_000


@dataclass(frozen=True, eq=False)
class Pairs:
    """Observations among `size` objects, with first < second, sorted by `first`, `second` and value."""

    size: int
    first: Array
    second: Array
    values: Array

    @classmethod
    def from_unsorted(cls, size: int, first: Array, second: Array, values: Array) -> "Pairs":
        """From observations in any order and either direction."""
        first, second = np.minimum(first, second), np.maximum(first, second)
        order = np.lexsort((values, second, first))
        return cls(size, first[order], second[order], values[order])

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[type, tuple[int, Array, Array, Array]]:
        """Pickle without the cached arrays."""
        return Pairs, (self.size, self.first, self.second, self.values)

    def select(self, keep: Array) -> "Pairs":
        """The observations where `keep` is true."""
        return Pairs(self.size, self.first[keep], self.second[keep], self.values[keep])

    def with_values(self, values: Array) -> "Pairs":
        """The same pairs with other values, which must keep the order within a repeated pair."""
        return Pairs(self.size, self.first, self.second, values)

    @property
    def mean_degree(self) -> float:
        """Observations for each object."""
        return 2 * len(self) / self.size

    @cached_property
    def cells(self) -> Array:
        """Each observation's position in a flattened n × n matrix."""
        return self.first.astype(np.intp) * self.size + self.second

    @cached_property
    def is_dense(self) -> bool:
        """Whether an n × n array can hold the observations, and is the faster way to."""
        return self.size**2 < _DENSE_ADVANTAGE * len(self) and bool(np.diff(self.cells).all())

    @cached_property
    def scale(self) -> float:
        """A typical dissimilarity."""
        return typical_value(self.values)

    @cached_property
    def connectivity(self) -> float:
        """The second eigenvalue of Lap(1)."""
        laplacian = self.laplacian(np.ones(len(self)))
        return float(scipy.linalg.eigvalsh(laplacian, subset_by_index=(1, 1))[0])

    @cached_property
    def _triangles(self) -> tuple[sparse.csr_array, sparse.csc_array]:
        upper = self.graph(self.values)
        return upper, upper.T

    def graph(self, weights: Array) -> sparse.csr_array:
        """The upper triangle of the weighted adjacency matrix."""
        starts = np.searchsorted(self.first, np.arange(self.size + 1))
        return sparse.csr_array((weights, self.second, starts), shape=(self.size, self.size), copy=True)

    def adjacency(self, weights: Array) -> Array:
        """The weighted adjacency matrix, dense."""
        upper = np.bincount(self.cells, weights, self.size**2).reshape(self.size, self.size)
        return upper + upper.T

    def laplacian(self, weights: Array) -> Array:
        """Lap(weights), dense."""
        matrix = self.adjacency(-weights)
        np.fill_diagonal(matrix, -matrix.sum(axis=1))
        return matrix

    def neighbour_sums(self, weights: Array, rows: Array) -> tuple[Array, Array]:
        """For each object, its pairs' total weight (a column) and the weighted sum of its partners' rows."""
        upper, lower = self._triangles
        upper.data = lower.data = weights  # Building sparse matrices anew would cost as much as using them.
        padded = np.hstack([np.ones((self.size, 1), rows.dtype), rows])
        sums = upper @ padded + lower @ padded
        return sums[:, :1], sums[:, 1:]

    def squared_distances(self, factor: Array) -> Array:
        """A(ZZ′) for the factor Z."""
        if self.size**2 > _DENSE_ADVANTAGE * len(self):
            distances = np.empty(len(self), factor.dtype)
            for part in chunks(len(self), _CACHED_PAIRS):
                steps = factor.take(self.first[part], axis=0)
                steps -= factor.take(self.second[part], axis=0)
                np.einsum("ij,ij->i", steps, steps, out=distances[part])
            return distances
        norms, ones = np.einsum("ij,ij->i", factor, factor), np.ones(self.size, factor.dtype)
        left, right = np.column_stack([factor, norms, ones]), np.column_stack([-2 * factor, ones, norms])
        return (left @ right.T).take(self.cells)


def typical_value(values: Array) -> float:
    """The median of the positive values, or 1 if there is none."""
    positive = values[values > 0]
    return float(np.median(positive)) if len(positive) else 1.0


def double_centred(matrix: Array) -> Array:
    """`matrix` with its row and column means removed."""
    centred = matrix - matrix.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    return centred


def principal_axes(factor: Array, negligible: float = 1e-13) -> Array:
    """The same points, centred and rotated so that columns are orthogonal and shrink from left to right."""
    centred = factor - factor.mean(axis=0)
    eigenvalues, vectors = np.linalg.eigh(centred.T @ centred)
    keep = eigenvalues > negligible * eigenvalues.max(initial=0.0)
    return centred @ vectors[:, keep][:, ::-1]
