"""Design rows for some tensors: dense, or sparse in the local functions, whichever costs less."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.sparse import csr_array

from ssanova.basis.marginal import Marginal
from ssanova.basis.tensor import Tensor
from ssanova.solver.products import fixed_width
from ssanova.solver.sample import Values
from ssanova.support.arrays import Array

LOCAL_FROM = 30_000  # Fewer rows do not repay loading the compiled loops.
_MOST_LOCAL_FUNCTIONS = 6_000


class DenseRows:
    """The design's own columns. A factor that `values` lacks is averaged over its measure."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self.tensors = tensors
        self.width = sum(tensor.size for tensor in tensors)
        self.chunk_size = int(np.clip(1_000_000 // max(self.width, 1), 2_500, 5_000))
        self._ranks: dict[tuple[Hashable, Marginal], int] = {}
        for tensor in tensors:
            for key, marginal, used in zip(tensor.product.keys, tensor.marginals, tensor.used, strict=True):
                self._ranks[key, marginal] = max(used, self._ranks.get((key, marginal), 0))

    def rows(self, values: Values, length: int) -> Array:
        known: dict[tuple[Hashable, Marginal], Array] = {}

        def features(key: Hashable, marginal: Marginal) -> Array:
            if (key, marginal) not in known:
                rank = self._ranks[key, marginal]
                if key in values:
                    known[key, marginal] = marginal.features(values[key], rank)
                else:
                    means = np.zeros(marginal.free + rank) if marginal.means is None else marginal.means
                    known[key, marginal] = np.repeat(means[:, None], length, axis=1)
            return known[key, marginal]

        columns, start = np.empty((self.width, length)), 0
        for tensor in self.tensors:
            tensor.fill(columns[start : start + tensor.size], features)
            start += tensor.size
        return columns.T

    def expand(self, matrix: Array) -> Array:
        return matrix

    reduce = expand


class LocalRows:
    """Products of local functions. Their cost does not grow with the ranks."""

    chunk_size = 25_000

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self.tensors = tensors
        self.width = sum(tensor.local_width for tensor in tensors)
        self._local_starts = np.cumsum([0] + [tensor.local_size for tensor in tensors])
        self._starts = np.cumsum([0] + [tensor.size for tensor in tensors])

    def rows(self, values: Values, length: int) -> csr_array:
        from ssanova.solver.compiled import cross_rows

        known: dict[tuple[Hashable, Marginal], tuple[Array, Array]] = {}
        columns, entries = np.empty((length, self.width), np.int32), np.empty((length, self.width))
        place = 0
        for tensor, start in zip(self.tensors, self._local_starts, strict=False):
            columns[:, place], entries[:, place] = 0, 1
            width = 1
            for f, (key, marginal) in enumerate(zip(tensor.product.keys, tensor.marginals, strict=True)):
                if (key, marginal) not in known:
                    first, local = marginal.local(values[key])
                    known[key, marginal] = first.astype(np.intp, copy=False), np.ascontiguousarray(local)
                shift = start if f == len(tensor.marginals) - 1 else 0
                cross_rows(
                    columns, entries, place, width, *known[key, marginal], len(marginal.transform), shift
                )
                width *= marginal.width
            if not tensor.marginals:
                columns[:, place] = start
            place += width
        return fixed_width(columns, entries, int(self._local_starts[-1]))

    def expand(self, matrix: Array) -> Array:
        pieces = np.split(matrix, self._starts[1:-1])
        return np.concatenate(
            [tensor.transform @ piece for tensor, piece in zip(self.tensors, pieces, strict=True)]
        )

    def reduce(self, matrix: Array) -> Array:
        pieces = np.split(matrix, self._local_starts[1:-1])
        return np.concatenate([t.transform.T @ piece for t, piece in zip(self.tensors, pieces, strict=True)])


def row_builder(tensors: Sequence[Tensor], length: int, local: bool) -> DenseRows | LocalRows:
    """The cheaper way to build `length` rows. `local` says whether the caller can use sparse ones."""
    dense = DenseRows(tensors)
    size = sum(tensor.local_size for tensor in tensors)
    if not local or length < LOCAL_FROM or size > _MOST_LOCAL_FUNCTIONS:
        return dense
    sparse = LocalRows(tensors)
    # Nanoseconds, roughly: for each row, and for taking the sums back to the design's columns.
    dense_cost = length * (0.02 * dense.width**2 + 4 * dense.width)
    local_cost = length * (0.3 * sparse.width**2 + 4 * sparse.width + 2 * size**2 / sparse.chunk_size)
    return sparse if local_cost + 0.08 * size**2 * dense.width < dense_cost else dense
