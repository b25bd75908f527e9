"""Design rows for some tensors: dense, or sparse in the local functions, whichever costs less."""

from collections.abc import Hashable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ssanova.basis.marginal import Marginal
from ssanova.basis.tensor import Tensor
from ssanova.solver.products import fixed_width, gram, row_entries
from ssanova.solver.sample import Values
from ssanova.support.arrays import Array
from ssanova.support.threads import core_count

LOCAL_FROM = 8_000  # Fewer rows do not repay loading the compiled loops.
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

    reduce = reduce_gram = expand

    def gram(self, rows: Any, weights: Array) -> Array:
        return gram(rows, weights)

    def builds_like(self, other: object) -> bool:
        return other is self


class LocalRows:
    """Products of local functions. Their cost does not grow with the ranks.

    Their cross-products are packed: for each of a tensor's local functions, those with all the earlier tensors'
    functions, then those with its own tensor's, which lie on a few diagonals.
    """

    def __init__(self, tensors: Sequence[Tensor], length: int) -> None:
        self.tensors = tensors
        self.width = sum(tensor.local_width for tensor in tensors)
        self.chunk_size = int(np.clip(-(-length // core_count()), 4_000, 32_000))
        self._local_starts = np.cumsum([0] + [tensor.local_size for tensor in tensors])
        self._starts = np.cumsum([0] + [tensor.size for tensor in tensors])

    def builds_like(self, other: object) -> bool:
        own = [tensor.marginals for tensor in self.tensors]
        return isinstance(other, LocalRows) and [tensor.marginals for tensor in other.tensors] == own

    @cached_property
    def _packing(self) -> tuple[Array, Array, list[Array], Array]:
        """The tables that `packed_gram` takes, each tensor's diagonals, and where each one's block ends."""
        places, slots = np.empty((self.width, 4), np.uint64), np.zeros((self.width, self.width), np.uint64)
        position, ends, diagonals = 0, [0], []
        for tensor, first in zip(self.tensors, self._local_starts, strict=False):
            offsets = reduce(
                lambda before, m: np.add.outer(before * len(m.transform), np.arange(m.width)).ravel(),
                tensor.marginals,
                np.zeros(1, int),
            )
            distinct, slot = np.unique(np.abs(np.subtract.outer(offsets, offsets)), return_inverse=True)
            own = slice(position, position + len(offsets))
            places[own] = ends[-1], first, first + len(distinct), position
            slots[own, own] = first + slot.reshape(len(offsets), -1)
            ends.append(ends[-1] + tensor.local_size * (first + len(distinct)))
            diagonals.append(distinct)
            position = own.stop
        return places, slots, diagonals, np.array(ends[1:])

    def gram(self, rows: Any, weights: Array) -> Array:
        from ssanova.solver.compiled import packed_gram

        places, slots, _, ends = self._packing
        result = np.zeros(ends[-1])
        packed_gram(*row_entries(rows), weights, places, slots, result)
        return result

    def reduce_gram(self, packed: Array) -> Array:
        from ssanova.solver.compiled import banded_product

        _, _, diagonals, ends = self._packing
        result = np.zeros((self._starts[-1], self._starts[-1]))
        for k, (tensor, block) in enumerate(zip(self.tensors, np.split(packed, ends[:-1]), strict=True)):
            block, first, transform = block.reshape(tensor.local_size, -1), self._local_starts[k], tensor.transform
            own = slice(self._starts[k], self._starts[k + 1])
            result[: own.start, own] = self.reduce(block[:, :first].T @ transform)
            result[own, own] = transform.T @ banded_product(block, first, diagonals[k], transform)
        return result + result.T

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
        """T′·matrix, where `matrix` may stop after any tensor's local functions."""
        pairs = zip(self.tensors, self._local_starts, strict=False)
        pieces = [t.transform.T @ matrix[start : start + t.local_size] for t, start in pairs if start < len(matrix)]
        return np.concatenate(pieces) if pieces else matrix


def row_builder(tensors: Sequence[Tensor], length: int, local: bool) -> DenseRows | LocalRows:
    """The cheaper way to build `length` rows. `local` says whether the caller can use sparse ones."""
    dense, sizes = DenseRows(tensors), np.array([tensor.local_size for tensor in tensors], float)
    if not local or length < LOCAL_FROM or sizes.sum() > _MOST_LOCAL_FUNCTIONS:
        return dense
    sparse, packed = LocalRows(tensors, length), sizes @ (np.cumsum(sizes) - sizes + 30)
    # Nanoseconds, roughly: for each row, for each chunk's sums, and for taking them to the design's columns.
    dense_cost = length * (0.03 * dense.width**2 + 6 * dense.width)
    local_cost = length * (0.3 * sparse.width**2 + 4 * sparse.width + 2 * packed / sparse.chunk_size)
    return sparse if local_cost + 0.04 * packed * dense.width < dense_cost else dense
