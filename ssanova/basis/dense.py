"""Design rows in the design's own columns."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from ssanova.basis.functions import local_functions, loops
from ssanova.basis.marginal import Marginal
from ssanova.basis.tensor import Tensor
from ssanova.solver.products import gram, quadratic_forms
from ssanova.solver.sample import Values
from ssanova.support.arrays import Array


class DenseRows:
    """A factor that `values` lacks is averaged over its measure."""

    compiled = bulky = False

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self.tensors = tensors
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

    def builds_like(self, other: object) -> bool:
        own = [tensor.spans for tensor in self.tensors]
        return type(other) is type(self) and [tensor.spans for tensor in other.tensors] == own

    def knowing(self, other: object, products: Array) -> "DenseRows | None":
        return None


class CompiledRows(DenseRows):
    """The same rows, from one loop. Threads get in each other's way in numpy's many short steps."""

    compiled = True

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

    def knowing(self, other: object, products: Array) -> "DenseRows | None":
        if not isinstance(other, CompiledRows):
            return None
        places = {column: place for place, column in enumerate(other._columns())}
        earlier = np.array([places.get(column, -1) for column in self._columns()])
        known = earlier[earlier >= 0]
        return _GrownRows(self, np.argsort(earlier < 0, kind="stable"), products[known].take(known, axis=1))

    def _columns(self) -> Iterator[Hashable]:
        """What identifies each column, whatever the ranks."""
        for tensor in self.tensors:
            factors = id(tensor.product), *map(id, tensor.marginals)
            yield from ((factors, *functions) for functions in tensor.index.T.tolist())


class _GrownRows(CompiledRows):
    """For one pass: the columns in `order`, of which the first have `known` cross-products."""

    def __init__(self, whole: CompiledRows, order: Array, known: Array) -> None:
        super().__init__(whole.tensors)
        transforms, starts, index = whole._tables
        self._tables, self._places, self._known = (transforms, starts, index[order]), np.argsort(order), known

    def gram(self, rows: Array, weights: Array) -> Array:
        old, fresh = np.hsplit(rows, [len(self._known)])
        mixed = (fresh.T * weights) @ old if np.ptp(weights) else weights[0] * (fresh.T @ old)
        return np.hstack([mixed, gram(fresh, weights)])

    def reduce(self, matrix: Array) -> Array:
        return matrix[self._places]

    def reduce_gram(self, matrix: Array) -> Array:
        upper = np.hstack([self._known, matrix[:, : len(self._known)].T])
        return np.vstack([upper, matrix])[self._places].take(self._places, axis=1)
