"""Array type aliases, and indexing helpers that numpy lacks."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def chunks(length: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most `size` that cover `range(length)`."""
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def binned(places: Array, values: Array, count: int) -> Array:
    """The sums of the values at each of `count` places, along the last axis."""
    sums = [np.bincount(places, row, count) for row in values.reshape(-1, len(places))]
    return np.reshape(sums, (*values.shape[:-1], count))


def usually(flags: Array) -> Array:
    """Which of the flags along the last axis hold for most of a stack. One row is its own answer."""
    return flags if flags.ndim == 1 else flags.mean(axis=0) > 1 / 2


def members_by_size(labels: Array) -> list[Array]:
    """Positions of the members of each group, as one (groups, size) array for each size that occurs."""
    order = np.argsort(labels, kind="stable")
    _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    return [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]


@cache
def keep_freed_memory() -> None:
    """Free one large, untouched block. glibc then keeps smaller ones for reuse, which saves page faults."""
    np.empty(4_000_000)
