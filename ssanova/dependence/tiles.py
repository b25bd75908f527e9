"""Passes over all pairs of rows, in tiles that fit the cache, so that no n × n array is needed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ssanova.dependence.progress import Advance
from ssanova.support.arrays import Array, chunks
from ssanova.support.threads import parallel_map

TILE_SHAPE = (128, 1024)
# With fewer rows, threads spend their time waiting for the interpreter.
_FEW_FOR_THREADS = 600


@dataclass
class Tile:
    """A piece of a symmetric matrix's upper triangle. `copies` counts its mirror image too."""

    rows: slice
    columns: slice
    copies: int


def sum_over_tiles(
    add: Callable[[Tile, Array], None], size: int, length: int, shape: tuple[int, int], advance: Advance
) -> Array:
    """A vector of `length` totals, to which `add(tile, totals)` contributes for each tile, on all cores."""

    def strip_totals(rows: slice) -> Array:
        totals = np.zeros(length)
        for tile in _strip(rows, size, shape[1]):
            add(tile, totals)
        return totals

    strips = list(chunks(size, shape[0]))
    result = np.zeros(length)
    each = parallel_map if size > _FEW_FOR_THREADS else map
    for rows, totals in zip(strips, each(strip_totals, strips), strict=True):
        result += totals
        advance(((size - rows.start) ** 2 - (size - rows.stop) ** 2) / size**2)
    return result


def _strip(rows: slice, size: int, width: int) -> Iterator[Tile]:
    yield Tile(rows, rows, 1)
    for start in range(rows.stop, size, width):
        yield Tile(rows, slice(start, min(start + width, size)), 2)
