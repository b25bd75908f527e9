"""The matrix T that gives a tensor's columns as combinations of the products of its local functions."""

from collections.abc import Iterator
from functools import reduce
from math import prod

import numpy as np

from ssanova.basis.tensor import Tensor
from ssanova.support.arrays import Array, chunks

_STRIP_ENTRIES = 1_000_000


class Transform:
    """T is never held whole. Taking a product's factors one at a time is several times less work."""

    def __init__(self, tensor: Tensor) -> None:
        self.shape = tensor.local_size, tensor.size
        self._index = tensor.index[tensor.local_order]
        pairs = zip(tensor.local_factors, (self._index.max(axis=1) + 1).tolist(), strict=True)
        self._factors = [marginal.transform[:, :count] for (_, marginal), count in pairs]
        # Where the columns lie among all the products of the factors' functions.
        self._places = np.zeros(tensor.size, np.intp)
        for factor, index in zip(self._factors, self._index, strict=True):
            self._places = self._places * factor.shape[1] + index

    def strips(self, count: int) -> Iterator[slice]:
        """Slices of `count` columns, narrow enough that a row for each local function takes little memory."""
        return chunks(count, _STRIP_ENTRIES // self.shape[0])

    def columns(self, strip: slice) -> Array:
        """T[:, strip]."""
        chosen = [
            factor.take(index[strip], axis=1)
            for factor, index in zip(self._factors, self._index, strict=True)
        ]
        return reduce(lambda a, b: (a[:, None] * b).reshape(-1, b.shape[1]), chosen or [np.ones((1, 1))])

    def reduce(self, matrix: Array) -> Array:
        """T′·matrix."""
        return _kronecker([factor.T for factor in self._factors], matrix)[self._places]

    def expand(self, matrix: Array) -> Array:
        """T·matrix."""
        spread = np.zeros((prod(factor.shape[1] for factor in self._factors), *matrix.shape[1:]))
        spread[self._places] = matrix
        return _kronecker(self._factors, spread)


def _kronecker(factors: list[Array], matrix: Array) -> Array:
    """The Kronecker product of `factors`, times a matrix or a vector."""
    done, tail = 1, matrix.shape[1:]
    for factor in factors:
        matrix = factor @ matrix.reshape(done, factor.shape[1], -1)
        done *= len(factor)
    return matrix.reshape(done, *tail)
