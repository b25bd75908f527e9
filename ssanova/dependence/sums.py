"""Sums over all pairs of rows of one space's distances times another's, for each order of the other's rows.

In the notation of `covariance`, these are S(π).
"""

from collections.abc import Callable

import numpy as np

from ssanova.dependence.progress import Advance
from ssanova.dependence.spaces import Coordinates, Dense, Geometry, Pedigree, is_scalar
from ssanova.dependence.tiles import Tile, sum_over_tiles
from ssanova.support.arrays import Array, chunks
from ssanova.support.compilation import can_compile
from ssanova.support.threads import parallel_map

_PIECE_ENTRIES = 2**18


def tiled_sums(fixed: Dense, moving: Dense, orders: Array, advance: Advance) -> Array:
    """For any two dense spaces, in O(n²) an order."""

    def add(tile: Tile, totals: Array) -> None:
        weights = fixed.tile(tile.rows, tile.columns).ravel()
        sums = [weights @ moving.tile(order[tile.rows], order[tile.columns]).ravel() for order in orders]
        totals += np.multiply(tile.copies, sums)

    return sum_over_tiles(add, fixed.size, len(orders), moving.tile_shape, advance)


def small_sums(fixed: Dense, moving: Dense, orders: Array, advance: Advance) -> Array:
    """For few rows, where numpy does best on one row of many orders at once."""
    weights = fixed.tile(slice(None), slice(None))

    def sums(some: Array) -> Array:
        rows = np.ascontiguousarray(some.T)
        if is_scalar(moving):
            moved = moving.coordinates[0][rows]
            earlier = (np.abs(moved[:i] - moved[i]) for i in range(fixed.size))
        else:
            stored = moving.stored.distances
            earlier = (stored.take(rows[:i] + rows[i] * fixed.size) for i in range(fixed.size))
        return 2 * np.sum([weights[i, :i] @ distances for i, distances in enumerate(earlier)], axis=0)

    return _by_piece(sums, orders, 4 * fixed.size, advance, map)


def sorted_sums(fixed: Coordinates, moving: Coordinates, orders: Array, advance: Advance) -> Array:
    """For two scalars, in O(n log n) an order.

    With x ascending, Σ_{i<j} (x_j − x_i)·b_ij = Σ_j x_j·(2·Σ_{i<j} b_ij − Σ_i b_ij).
    """
    if can_compile():
        from ssanova.dependence.compiled import distances_to_earlier
    else:
        distances_to_earlier = _distances_to_earlier

    ascending = fixed.coordinates[0][fixed.ascending]
    ranks, row_sums = inverse(moving.ascending), moving.size * moving.means

    def one_sum(order: Array) -> float:
        rows = order[fixed.ascending]
        earlier = distances_to_earlier(moving.coordinates[0][rows], ranks[rows])
        return 2 * np.sum(ascending * (2 * earlier - row_sums[rows]))

    return _by_piece(lambda some: np.array([one_sum(order) for order in some]), orders, fixed.size, advance)


def _distances_to_earlier(values: Array, ranks: Array) -> Array:
    """Σ_{i<j} |values_j − values_i| for each j, in numpy alone.

    Each pair is counted at the highest bit in which its ranks differ.
    """
    terms = np.column_stack([np.ones(len(values)), values])
    below = np.zeros_like(terms)  # The count and the sum of the earlier, smaller values.
    for bit in range(len(values).bit_length()):
        order = np.argsort(ranks >> (bit + 1), kind="stable")
        upper = (ranks[order, None] >> bit) & 1
        lower_terms = terms[order] * (1 - upper)
        running = np.cumsum(lower_terms, axis=0) - lower_terms
        # The ranks are 0, 1, ..., so those that share their higher bits start at a round position.
        starts = ranks[order] >> (bit + 1) << (bit + 1)
        below[order] += upper * (running - running[starts])
    return (2 * below[:, 0] - np.arange(len(values))) * values + np.cumsum(values) - values - 2 * below[:, 1]


def pedigree_sums(
    fixed: Pedigree, moving: Geometry, orders: Array, compiled: bool, advance: Advance
) -> Array:
    """Against a pedigree, in O(related pairs) an order."""

    def sums(some: Array) -> Array:
        if compiled and isinstance(moving, Coordinates):
            from ssanova.dependence.compiled import related_sums

            points = np.ascontiguousarray(moving.coordinates.T)
            return related_sums(points, some, fixed.first, fixed.second, fixed.related)
        return moving.between(some.take(fixed.first, axis=1), some.take(fixed.second, axis=1)) @ fixed.related

    # A pedigree's diagonal is −1, and that of any other space is 0.
    diagonal = fixed.size if isinstance(moving, Pedigree) else 0
    return diagonal + 2 * _by_piece(sums, orders, len(fixed.related), advance)


def inverse(order: Array) -> Array:
    """The order that undoes `order`."""
    result = np.empty_like(order)
    result[order] = np.arange(len(order))
    return result


def _by_piece(
    sums: Callable[[Array], Array],
    orders: Array,
    entries: int,
    advance: Advance,
    each: Callable = parallel_map,
) -> Array:
    """`sums` of a few orders at a time, by default on all cores. An order takes `entries` of memory."""
    results = []
    pieces = [orders[part] for part in chunks(len(orders), max(1, _PIECE_ENTRIES // max(entries, 1)))]
    for result in each(sums, pieces):
        results.append(result)
        advance(len(result) / len(orders))
    return np.concatenate(results)
