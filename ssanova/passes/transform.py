"""The matrix T that gives a tensor's columns as combinations of the products of its local functions."""

from collections.abc import Iterator
from functools import reduce
from math import prod

import numpy as np

from ssanova.basis.tensor import Tensor
from ssanova.support.arrays import Array, chunks

_STRIP_ENTRIES = 1_000_000


class Transform:
    """T for one factor, or for the constant."""

    def __init__(self, tensor: Tensor) -> None:
        self.local_size = tensor.local_size
        # Each factor's share of each column.
        self._factors = [
            tensor.marginals[f].transform.take(tensor.index[f], axis=1) for f in tensor.local_order
        ]
        self._factors = self._factors or [np.ones((1, 1))]

    def strips(self, count: int) -> Iterator[slice]:
        """Slices of `count` columns, narrow enough that a row for each local function takes little memory."""
        return chunks(count, _STRIP_ENTRIES // self.local_size)

    def columns(self, strip: slice) -> Array:
        """T[:, strip]."""
        chosen = (np.ascontiguousarray(factor[:, strip]) for factor in self._factors)
        return reduce(lambda a, b: (a[:, None] * b).reshape(-1, b.shape[1]), chosen)

    def reduce(self, matrix: Array) -> Array:
        """T′·matrix."""
        return self._factors[0].T @ matrix

    def expand(self, matrix: Array) -> Array:
        """T·matrix."""
        return self._factors[0] @ matrix


class CrossedTransform(Transform):
    """Taking the factors one at a time is several times less work, and T is never held whole."""

    def __init__(self, tensor: Tensor) -> None:
        super().__init__(tensor)
        index = tensor.index[tensor.local_order]
        counts = (index.max(axis=1) + 1).tolist()
        self._used = [
            m.transform[:, :count] for (_, m), count in zip(tensor.local_factors, counts, strict=True)
        ]
        self._places = np.ravel_multi_index(index, counts)  # Among all products of the functions used.

    def reduce(self, matrix: Array) -> Array:
        return _kronecker([used.T for used in self._used], matrix)[self._places]

    def expand(self, matrix: Array) -> Array:
        spread = np.zeros((prod(used.shape[1] for used in self._used), *matrix.shape[1:]))
        spread[self._places] = matrix
        return _kronecker(self._used, spread)


def _kronecker(factors: list[Array], matrix: Array) -> Array:
    """The Kronecker product of `factors`, times a matrix or a vector."""
    done, tail = 1, matrix.shape[1:]
    for factor in factors:
        matrix = factor @ matrix.reshape(done, factor.shape[1], -1)
        done *= len(factor)
    return matrix.reshape(done, *tail)
