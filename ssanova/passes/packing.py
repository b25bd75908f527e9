"""Where local design rows and their cross-products lie in memory."""

import itertools
from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from ssanova.basis.marginal import Marginal
from ssanova.support.arrays import Array

RUN = 4  # The most local functions of one marginal that are not zero at a point.
BAND = 2 * RUN - 1


class LocalFactor(NamedTuple):
    """A marginal's place in a row, its number of local functions, and how many are not zero at a point."""

    number: int
    size: int
    width: int


class Packing:
    """The tables that the compiled loops take, for tensors with these factors. Marginal 0 is the constant.

    Each tensor has two blocks, with a row for each of its local functions: its products with all the earlier
    tensors' functions, and those with its own, which lie on a few `diagonals`. For each run, `places` holds
    the origin and row length of both blocks, how many runs earlier tensors have, and whether it is narrow.
    `slots` says which diagonals two runs of one tensor meet on.
    """

    def __init__(self, tensors: tuple[tuple[LocalFactor, ...], ...]) -> None:
        self.sizes = [prod(factor.size for factor in factors) for factors in tensors]
        self.starts = [0, *itertools.accumulate(self.sizes)]
        depth = max(2, *map(len, tensors))
        tables = [_runs(factors, start, depth) for factors, start in zip(tensors, self.starts, strict=False)]
        self.runs = np.array([run for table in tables for run in table], np.intp)
        self.places = np.empty((len(self.runs), 6), np.intp)
        self.slots = np.zeros((len(self.runs), len(self.runs)), np.intp)
        self.diagonals, self._origins = list[Array](), [0]
        own = slice(0)
        for factors, table, size, start in zip(tensors, tables, self.sizes, self.starts, strict=False):
            own = slice(own.stop, own.stop + len(table))
            offsets = (self.runs[own, 3::3] * self.runs[own, 4::3]).sum(axis=1)
            gaps, bands = np.unique(np.abs(np.subtract.outer(offsets, offsets)), return_inverse=True)
            self.diagonals.append(np.add.outer(gaps, RUN - 1 - np.arange(BAND)).ravel())
            self.slots[own, own] = BAND * bands.reshape(len(table), -1) + RUN - 1
            top, band, width = self._origins[-1], self._origins[-1] + size * start, BAND * len(gaps)
            self._origins += [band, band + size * width]
            # The loops count rows from the first tensor's first function, not from this one's.
            self.places[own] = (
                top - start * start,
                start,
                band - start * width,
                width,
                own.start,
                is_narrow(factors),
            )
        self.length = self._origins[-1] + RUN * int(self.places[:, [1, 3]].max())  # Short runs overshoot.

    def blocks(self, packed: Array) -> Iterator[tuple[Array, Array]]:
        """Each tensor's two blocks."""
        for k, size in enumerate(self.sizes):
            top, band, end = self._origins[2 * k : 2 * k + 3]
            yield packed[top:band].reshape(size, -1), packed[band:end].reshape(size, -1)


# A fit's ranks change and its predictions follow, but all have the same tables.
packing_of = lru_cache(maxsize=16)(Packing)


def is_narrow(factors: Iterable[LocalFactor | Marginal]) -> bool:
    """Whether each run of their product has only one value that is not zero."""
    return all(factor.width == 1 for factor in factors)


def _runs(factors: tuple[LocalFactor, ...], start: int, depth: int) -> list[tuple[int, ...]]:
    choices = [
        [(factor.number, k, prod(later.size for later in factors[f + 1 :])) for k in range(factor.width)]
        for f, factor in enumerate(factors[:-1])
    ]
    choices += [[(0, 0, 0)]] * (depth - 1 - len(choices))
    head = (start, factors[-1].number if factors else 0)
    return [sum(others, head) for others in itertools.product(*choices)]
