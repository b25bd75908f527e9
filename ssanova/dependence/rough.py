"""T(π) of `covariance` in float32, whose vectors are twice as long and whose square roots are far cheaper."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ssanova.dependence.progress import Advance, part_of
from ssanova.dependence.spaces import Coordinates, Dense
from ssanova.dependence.tiles import Tile, sum_over_tiles
from ssanova.support.arrays import Array, chunks

_MOVED_ENTRIES = 2**24


def rough_covariances(fixed: Dense, moving: Dense, orders: Array, advance: Advance) -> Array:
    """T for each order of the rows of `moving`."""
    if isinstance(moving, Coordinates):
        return _recomputed(fixed, moving, orders, advance)
    from ssanova.dependence.compiled import stored_sums

    # Unsigned indices spare the loop its test for negative ones.
    kernel = partial(stored_sums, moving.stored.distances.astype(np.float32), orders.astype(np.uint32))
    return _centred_pass(fixed, kernel, len(orders), moving.tile_shape, advance)


def _recomputed(fixed: Dense, moving: Coordinates, orders: Array, advance: Advance) -> Array:
    """In few dimensions, computing a distance is faster than fetching it."""
    from ssanova.dependence.compiled import scalar_sums, vector_sums

    sums, width = (scalar_sums, 1) if moving.width == 1 else (vector_sums, -(-moving.width // 4) * 4)
    coordinates = np.zeros((width, moving.size), np.float32)
    coordinates[: moving.width] = moving.coordinates
    results = []
    for part in chunks(len(orders), max(1, _MOVED_ENTRIES // coordinates.size)):
        moved = np.stack([coordinates.take(order, axis=1) for order in orders[part]])
        step = part_of(advance, len(moved) / len(orders))
        results.append(_centred_pass(fixed, partial(sums, moved), len(moved), moving.tile_shape, step))
    return np.concatenate(results)


def _centred_pass(
    fixed: Dense,
    kernel: Callable[[Array, int, int], Array],
    count: int,
    shape: tuple[int, int],
    advance: Advance,
) -> Array:
    """The total of `kernel` over the tiles of A. Centring first keeps the digits that S(π) would lose."""
    offsets = fixed.means - fixed.means.mean() / 2

    def add(tile: Tile, totals: Array) -> None:
        centred = fixed.tile(tile.rows, tile.columns) - offsets[tile.rows, None] - offsets[tile.columns]
        totals += tile.copies * kernel(
            centred.astype(np.float32, order="C"), tile.rows.start, tile.columns.start
        )

    return sum_over_tiles(add, fixed.size, count, shape, advance)
