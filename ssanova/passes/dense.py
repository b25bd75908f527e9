"""Design rows in the design's own columns."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial

import numpy as np

from ssanova.basis.marginal import Marginal
from ssanova.basis.tensor import Tensor
from ssanova.passes.functions import local_functions, loops
from ssanova.solver.products import gram, quadratic_forms
from ssanova.solver.sample import Values
from ssanova.support.arrays import Array


class DenseRows:
    """A factor that `values` lacks is averaged over its measure."""

    local = bulky = False

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self.tensors = tensors
        self.key: Hashable = type(self), *(tuple(tensor.spans) for tensor in tensors)
        self.width = sum(tensor.size for tensor in tensors)
        self.chunk_size = min(max(1_000_000 // max(self.width, 1), 2_500), 5_000)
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


class CompiledRows(DenseRows):
    """The same rows, from one loop. Threads get in each other's way in numpy's many short steps."""

    def cost(self, length: int) -> float:
        """Nanoseconds, roughly, to build so many rows and take their products."""
        return length * (0.022 * self.width**2 + 2 * self.width)

    @cached_property
    def _tables(self) -> tuple[Array, Array, Array]:
        """What `dense_columns` takes."""
        counts = [marginal.free + rank for (_, marginal), rank in self._ranks.items()]
        starts = np.cumsum([0, 1, *counts])
        transforms = np.zeros(
            (max((len(m.transform) for _, m in self._ranks), default=0) + 4, starts[-1] + 4)
        )
        transforms[0, 0] = 1
        for (_, marginal), start, count in zip(self._ranks, starts[1:], counts, strict=False):
            transforms[: len(marginal.transform), start : start + count] = marginal.transform[:, :count]
        origins, blocks = dict(zip(self._ranks, starts[1:], strict=False)), []
        depth = max(2, *(len(tensor.marginals) for tensor in self.tensors))
        for tensor in self.tensors:
            blocks.append(np.zeros((tensor.size, depth), np.intp))
            for f, pair in enumerate(zip(tensor.product.keys, tensor.marginals, strict=True)):
                blocks[-1][:, f] = origins[pair] + tensor.index[f]
        return transforms, starts, np.vstack(blocks)

    def rows(self, values: Values, length: int) -> Array:
        columns = np.empty((self.width, length))
        first, local, _ = local_functions(list(self._ranks), values, length)
        loops().dense_columns(first, local, *self._tables, columns)
        return columns.T
