"""Design rows in the local functions, whose cost does not grow with the ranks."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from ssanova.basis.marginal import Marginal
from ssanova.basis.tensor import Tensor
from ssanova.solver.sample import Values
from ssanova.support.arrays import Array

RUN = 4  # The most local functions of one marginal that are not zero at a point.
_BAND = 2 * RUN - 1


def _loops() -> Any:
    from ssanova.basis import compiled

    return compiled


def packed_size(tensors: Sequence[Tensor]) -> int:
    """About how many sums the packed cross-products hold."""
    sizes = np.array([tensor.local_size for tensor in tensors])
    return int(sizes @ (np.cumsum(sizes) - sizes + RUN * _BAND))


@dataclass(frozen=True, eq=False)
class LocalMatrix:
    """Rows with `size` columns, in the form that `compiled` describes."""

    arrays: tuple[Array, Array, Array]
    size: int
    __array_ufunc__ = None  # So that `array @ self` comes here.

    def __matmul__(self, vector: Array) -> Array:
        return _loops().times_vector(*self.arrays, np.append(vector, np.zeros(RUN)))

    def __rmatmul__(self, vector: Array) -> Array:
        padded = np.zeros(self.size + RUN)
        _loops().vector_times(*self.arrays, vector, padded)
        return padded[: self.size]


class LocalRows:
    """Builds a `LocalMatrix`, and takes sums over its rows to the design's columns.

    Cross-products are packed: for each of a tensor's local functions, those with all the earlier tensors'
    functions, then those with its own tensor's, which lie on a few diagonals.
    """

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self.tensors = tensors
        # Each chunk has its own sums to clear and add up, so large sums need long chunks.
        self.chunk_size = max(25_000, packed_size(tensors) // 25)
        self._local_starts = np.cumsum([0] + [tensor.local_size for tensor in tensors])
        self._starts = np.cumsum([0] + [tensor.size for tensor in tensors])
        pairs = (pair for tensor in tensors for pair in tensor.local_factors)
        # Marginal 0 is the constant.
        self._numbers: dict[tuple[Hashable, Marginal], int] = {
            p: k + 1 for k, p in enumerate(dict.fromkeys(pairs))
        }
        self.width = 5 * (1 + len(self._numbers))

    def builds_like(self, other: object) -> bool:
        own = [tensor.marginals for tensor in self.tensors]
        return isinstance(other, LocalRows) and [tensor.marginals for tensor in other.tensors] == own

    @cached_property
    def _tensor_runs(self) -> list[Array]:
        depth = max(len(tensor.marginals) for tensor in self.tensors)
        tables = []
        for tensor, start in zip(self.tensors, self._local_starts, strict=False):
            factors = tensor.local_factors
            sizes = [len(marginal.transform) for _, marginal in factors]
            choices = [
                [(self._numbers[pair], position, prod(sizes[f + 1 :])) for position in range(pair[1].width)]
                for f, pair in enumerate(factors[:-1])
            ]
            choices += [[(0, 0, 0)]] * (depth - 1 - len(choices))
            head = (start, self._numbers[factors[-1]] if factors else 0)
            tables.append(np.array([sum(others, head) for others in itertools.product(*choices)], np.intp))
        return tables

    @cached_property
    def _runs(self) -> Array:
        return np.vstack(self._tensor_runs)

    @cached_property
    def _packing(self) -> tuple[Array, Array, list[Array], Array]:
        """The tables that `packed_gram` takes, each tensor's diagonals, and where each one's block ends."""
        count = len(self._runs)
        places, slots = np.empty((count, 3), np.intp), np.zeros((count, count), np.intp)
        position, ends, diagonals = 0, [0], []
        for tensor, runs in zip(self.tensors, self._tensor_runs, strict=True):
            first, offsets = runs[0, 0], (runs[:, 3::3] * runs[:, 4::3]).sum(axis=1)
            gaps, band = np.unique(np.abs(np.subtract.outer(offsets, offsets)), return_inverse=True)
            own, length = slice(position, position + len(runs)), first + _BAND * len(gaps)
            places[own] = ends[-1], length, position
            slots[own, own] = first + _BAND * band.reshape(len(runs), -1) + RUN - 1
            ends.append(ends[-1] + tensor.local_size * length)
            diagonals.append(np.add.outer(gaps, RUN - 1 - np.arange(_BAND)).ravel())
            position = own.stop
        return places, slots, diagonals, np.array(ends[1:])

    def rows(self, values: Values, length: int) -> LocalMatrix:
        first = np.zeros((length, 1 + len(self._numbers)), np.int32)
        local = np.zeros((*first.shape, RUN))
        local[:, 0, 0] = 1
        for (key, marginal), number in self._numbers.items():
            first[:, number], functions = marginal.local(values[key])
            local[:, number, : marginal.width] = functions.T
        return LocalMatrix((first, local, self._runs), int(self._local_starts[-1]))

    def _packed_zeros(self) -> Array:
        places, _, _, ends = self._packing
        return np.zeros(ends[-1] + RUN * places[:, 1].max())  # A short run reaches past its end.

    def _blocks(self, packed: Array) -> Iterator[tuple[Tensor, Array, Array, Array, slice]]:
        """Each tensor, its products with earlier tensors, its bands and their diagonals, and its columns."""
        _, _, diagonals, ends = self._packing
        for k, (tensor, block) in enumerate(zip(self.tensors, np.split(packed, ends), strict=False)):
            earlier, bands = np.hsplit(block.reshape(tensor.local_size, -1), [self._local_starts[k]])
            yield tensor, earlier, bands, diagonals[k], slice(self._starts[k], self._starts[k + 1])

    def gram(self, rows: LocalMatrix, weights: Array) -> Array:
        packed = self._packed_zeros()
        _loops().packed_gram(*rows.arrays, weights, *self._packing[:2], packed)
        return packed

    def reduce_gram(self, packed: Array) -> Array:
        result = np.zeros((self._starts[-1], self._starts[-1]))
        for tensor, earlier, bands, diagonals, own in self._blocks(packed):
            transform, bands = tensor.transform, bands.copy()
            result[: own.start, own] = self.reduce(earlier.T) @ transform
            bands[:, :_BAND] /= 2  # A run's products with itself fill both triangles.
            result[own, own] = transform.T @ _loops().banded_product(bands, diagonals, transform)
        return result + result.T

    def quadratic(self, matrix: Array) -> Callable[[LocalMatrix], Array]:
        packed = self._packed_zeros()
        for tensor, earlier, bands, diagonals, own in self._blocks(packed):
            transform = tensor.transform
            earlier[:] = transform @ self.expand(matrix[: own.start, own]).T
            left, size = transform @ matrix[own, own], len(transform)
            for band, diagonal in zip(bands.T, diagonals, strict=True):
                start = min(max(diagonal, 0), size)
                stop = max(size + min(diagonal, 0), start)
                others = transform[start - diagonal : stop - diagonal] if start < stop else transform[:0]
                band[start:stop] = np.einsum("ij,ij->i", left[start:stop], others)
        return lambda rows: _loops().quadratic_forms(*rows.arrays, *self._packing[:2], packed)

    def expand(self, matrix: Array) -> Array:
        """T·matrix, where `matrix` may stop after any tensor's columns."""
        return _by_blocks([tensor.transform for tensor in self.tensors], self._starts, matrix)

    def reduce(self, matrix: Array) -> Array:
        """T′·matrix, where `matrix` may stop after any tensor's local functions."""
        return _by_blocks([tensor.transform.T for tensor in self.tensors], self._local_starts, matrix)


def _by_blocks(blocks: list[Array], starts: Array, matrix: Array) -> Array:
    pairs = zip(blocks, starts, strict=False)
    pieces = [block @ matrix[start : start + block.shape[1]] for block, start in pairs if start < len(matrix)]
    return np.concatenate(pieces) if pieces else matrix
