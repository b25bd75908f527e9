"""Design rows in the local functions, whose cost does not grow with the ranks."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ssanova.basis.tensor import Tensor
from ssanova.passes.functions import local_functions, loops
from ssanova.passes.packing import BAND, RUN, LocalFactor, is_narrow, packing_of
from ssanova.passes.transform import CrossedTransform, Transform
from ssanova.solver.sample import Values
from ssanova.support.arrays import Array
from ssanova.support.threads import parallel_map

_SHORTEST_CHUNK, _USUAL_CHUNK = 10_000, 25_000
_SUMS_FOR_THREADS = 100_000
_BULKY_SUMS = 2_000_000


@dataclass(frozen=True, eq=False)
class LocalMatrix:
    """Rows in the form that `compiled` describes. They are held in `order`, which callers never see."""

    arrays: tuple[Array, Array, Array]
    order: Array | slice
    size: int
    __array_ufunc__ = None  # So that `array @ self` comes here.

    def __matmul__(self, vector: Array) -> Array:
        return self.unsorted(loops().times_vector(*self.arrays, np.append(vector, np.zeros(RUN))))

    def __rmatmul__(self, vector: Array) -> Array:
        padded = np.zeros(self.size + RUN)
        loops().vector_times(*self.arrays, vector[self.order], padded)
        return padded[: self.size]

    def unsorted(self, held: Array) -> Array:
        result = np.empty_like(held)
        result[self.order] = held
        return result


class LocalRows:
    """Builds a `LocalMatrix`, and takes sums over its rows to the design's columns."""

    local = True

    def __init__(self, tensors: Sequence[Tensor], length: int) -> None:
        ends = itertools.accumulate(tensor.size for tensor in tensors)
        columns = [slice(end - tensor.size, end) for tensor, end in zip(tensors, ends, strict=True)]
        # A narrow run's products with earlier runs take a quarter of the work.
        order = sorted(range(len(tensors)), key=lambda k: is_narrow(tensors[k].marginals))
        self.tensors, self._columns = [tensors[k] for k in order], [columns[k] for k in order]
        self.key: Hashable = tuple(tuple(tensor.local_factors) for tensor in self.tensors)
        self._size = columns[-1].stop
        pairs = dict.fromkeys(pair for tensor in self.tensors for pair in tensor.local_factors)
        self._numbers = {pair: number for number, pair in enumerate(pairs, 1)}
        self.width = 5 * (1 + len(pairs))
        self._packing = packing_of(
            tuple(
                tuple(
                    LocalFactor(self._numbers[key, m], len(m.transform), m.width)
                    for key, m in tensor.local_factors
                )
                for tensor in self.tensors
            )
        )
        # Each chunk has its own sums to clear and add up, so large sums need long chunks.
        usual = min(max(-(-length // 2), _SHORTEST_CHUNK), _USUAL_CHUNK)
        self.chunk_size = max(usual, self._packing.length // 50)
        self.bulky = self._packing.length > _BULKY_SUMS

    def cost(self, length: int) -> float:
        """Nanoseconds, roughly: for each row, for each chunk's sums, and for taking them to the design's."""
        runs, packed = len(self._packing.runs), self._packing.length
        return length * (runs**2 + 5 * runs + packed / self.chunk_size) + 0.02 * packed * self._size

    def rows(self, values: Values, length: int) -> LocalMatrix:
        # Rows in the order of the largest interaction's cells keep its sums in the cache.
        largest = max(self.tensors, key=lambda tensor: tensor.local_size).local_factors
        sorted_by = largest if len(largest) > 1 else []
        first, local, order = local_functions(list(self._numbers), values, length, sorted_by)
        return LocalMatrix((first, local, self._packing.runs), order, self._packing.starts[-1])

    def gram(self, rows: LocalMatrix, weights: Array) -> Array:
        packing, packed = self._packing, np.zeros(self._packing.length)
        loops().packed_gram(*rows.arrays, packing.places, packing.slots, packed, weights[rows.order])
        return packed

    @cached_property
    def _transforms(self) -> list[Transform]:
        return [(CrossedTransform if len(t.marginals) > 1 else Transform)(t) for t in self.tensors]

    def reduce_gram(self, packed: Array) -> Array:
        result, transforms = np.zeros((self._size, self._size)), self._transforms

        def with_earlier(k: int, block: Array) -> None:
            strips = [
                transforms[k].reduce(block[:, strip]).T for strip in transforms[k].strips(block.shape[1])
            ]
            self._reduce_into(result[:, self._columns[k]], np.concatenate(strips), k)

        def with_itself(k: int, bands: Array) -> None:
            transform, own, bands = transforms[k], result[self._columns[k], self._columns[k]], bands.copy()
            bands[:, :BAND] /= 2  # A run's products with itself fill both triangles.
            for strip in transform.strips(len(own)):
                banded = loops().banded_product(bands, self._packing.diagonals[k], transform.columns(strip))
                own[:, strip] = transform.reduce(banded)

        self._visit(packed, with_earlier, with_itself)
        return result + result.T

    def quadratic(self, matrix: Array) -> Callable[[LocalMatrix], Array]:
        packed, transforms = np.zeros(self._packing.length), self._transforms

        def with_earlier(k: int, block: Array) -> None:
            expanded = self.expand(matrix[:, self._columns[k]], k)
            for strip in transforms[k].strips(len(expanded)):
                block[:, strip] = transforms[k].expand(expanded[strip].T)

        def with_itself(k: int, bands: Array) -> None:
            transform, own = transforms[k], matrix[self._columns[k], self._columns[k]]
            for strip in transform.strips(len(own)):
                factors = transform.expand(own[:, strip]), transform.columns(strip)
                loops().product_bands(bands, self._packing.diagonals[k], *factors)

        self._visit(packed, with_earlier, with_itself)
        tables = self._packing.places, self._packing.slots, packed
        return lambda rows: rows.unsorted(loops().quadratic_forms(*rows.arrays, *tables))

    def _visit(self, packed: Array, *functions: Callable[[int, Array], None]) -> None:
        """Call one function on each tensor's first block, and the other on each one's second."""
        blocks = list(self._packing.blocks(packed))

        def visit(side: int) -> None:
            for k in reversed(range(1 - side, len(blocks))):
                functions[side](k, blocks[k][side])

        list((parallel_map if len(packed) > _SUMS_FOR_THREADS else map)(visit, (0, 1)))

    def expand(self, matrix: Array, count: int | None = None) -> Array:
        """T·matrix, for the first `count` tensors' local functions."""
        pairs = zip(self._transforms[:count], self._columns, strict=False)
        return np.concatenate([transform.expand(matrix[own]) for transform, own in pairs])

    def reduce(self, vector: Array) -> Array:
        """T′·vector."""
        result = np.empty(self._size)
        self._reduce_into(result, vector, None)
        return result

    def _reduce_into(self, result: Array, matrix: Array, count: int | None) -> None:
        for transform, own, start in zip(
            self._transforms[:count], self._columns, self._packing.starts, strict=False
        ):
            result[own] = transform.reduce(matrix[start : start + transform.local_size])
