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


def members_by_size(labels: Array) -> list[Array]:
    """Positions of the members of each group, as one (groups, size) array for each size that occurs."""
    order = np.argsort(labels, kind="stable")
    _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    return [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]


@cache
def keep_freed_memory() -> None:
    """Free one large, untouched block. glibc then keeps smaller ones for reuse, which saves page faults."""
    np.empty(4_000_000)
