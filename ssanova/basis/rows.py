"""Design rows for some tensors: dense, or sparse in the local functions, whichever costs less."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from math import prod

import numpy as np

from ssanova.basis.local import RUN, LocalRows, packed_size
from ssanova.basis.marginal import Marginal
from ssanova.basis.tensor import Tensor
from ssanova.solver.products import gram, quadratic_forms
from ssanova.solver.sample import Values
from ssanova.support.arrays import Array

LOCAL_FROM = 8_000  # Fewer rows do not repay loading the compiled loops.
_MOST_LOCAL_FUNCTIONS = 20_000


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

    def gram(self, rows: Array, weights: Array) -> Array:
        return gram(rows, weights)

    def quadratic(self, matrix: Array) -> Callable[[Array], Array]:
        return partial(quadratic_forms, matrix=matrix)

    def builds_like(self, other: object) -> bool:
        return other is self


def row_builder(tensors: Sequence[Tensor], length: int, local: bool) -> DenseRows | LocalRows:
    """The cheaper way to build `length` rows. `local` says whether the caller can use local ones."""
    dense = DenseRows(tensors)
    if not local or length < LOCAL_FROM or any(m.width > RUN for tensor in tensors for m in tensor.marginals):
        return dense
    if sum(tensor.local_size for tensor in tensors) > _MOST_LOCAL_FUNCTIONS:
        return dense
    sparse, packed = LocalRows(tensors), packed_size(tensors)
    runs = sum(prod(marginal.width for _, marginal in tensor.local_factors[:-1]) for tensor in tensors)
    # Nanoseconds, roughly: for each row, for each chunk's sums, and for taking them to the design's columns.
    dense_cost = length * (0.03 * dense.width**2 + 6 * dense.width)
    local_cost = length * (2 * runs**2 + 10 * runs + 2 * packed / sparse.chunk_size)
    return sparse if local_cost + 0.04 * packed * dense.width < dense_cost else dense
