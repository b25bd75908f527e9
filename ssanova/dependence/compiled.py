"""The inner loops, for large inputs. Coordinates have a row for each dimension."""

import numpy as np

from ssanova.support.arrays import Array
from ssanova.support.compilation import compiler

# Sums may be reordered, which lets them use vector instructions.
_vectorised = compiler(fastmath=True, error_model="numpy")


@_vectorised
def distance_tile(first: Array, second: Array) -> Array:
    """The Euclidean distance of each point in `first` from each in `second`."""
    distances = np.empty((first.shape[1], second.shape[1]))
    for i in range(first.shape[1]):
        row = distances[i]
        row[:] = 0
        for k in range(len(first)):
            own, others = first[k, i], second[k]
            for j in range(len(row)):
                row[j] += (others[j] - own) ** 2
        for j in range(len(row)):
            row[j] = np.sqrt(row[j])
    return distances


@_vectorised
def scalar_sums(moved: Array, weights: Array, top: int, left: int) -> Array:
    """Σ weights_ij·|x_(top+i) − x_(left+j)| for each x in `moved`, of shape (count, 1, size)."""
    height, width = weights.shape
    sums = np.zeros(len(moved))
    for p in range(len(moved)):
        others = moved[p, 0, left : left + width]
        for i in range(height):
            own, row, total = moved[p, 0, top + i], weights[i], np.float32(0)
            for j in range(width):
                total += row[j] * abs(others[j] - own)
            sums[p] += total
    return sums


@_vectorised
def vector_sums(moved: Array, weights: Array, top: int, left: int) -> Array:
    """As `scalar_sums`, for points whose dimension is a multiple of four."""
    height, width = weights.shape
    sums = np.zeros(len(moved))
    squares = np.zeros(width, np.float32)
    last = moved.shape[1] - 4
    for p in range(len(moved)):
        for i in range(height):
            row, total = weights[i], np.float32(0)
            if last:
                squares[:] = 0
            for k in range(0, last + 1, 4):
                a, b = moved[p, k, left : left + width], moved[p, k + 1, left : left + width]
                c, d = moved[p, k + 2, left : left + width], moved[p, k + 3, left : left + width]
                own = (moved[p, k, top + i], moved[p, k + 1, top + i])
                more = (moved[p, k + 2, top + i], moved[p, k + 3, top + i])
                if k < last:
                    for j in range(width):
                        squares[j] += _square(a[j] - own[0], b[j] - own[1], c[j] - more[0], d[j] - more[1])
                else:
                    for j in range(width):
                        rest = _square(a[j] - own[0], b[j] - own[1], c[j] - more[0], d[j] - more[1])
                        total += row[j] * np.sqrt(squares[j] + rest)
            sums[p] += total
    return sums


@_vectorised
def _square(a: float, b: float, c: float, d: float) -> float:
    return a * a + b * b + c * c + d * d


@_vectorised
def stored_sums(distances: Array, orders: Array, weights: Array, top: int, left: int) -> Array:
    """Σ weights_ij·distances[order_(top+i), order_(left+j)] for each order."""
    height, width = weights.shape
    sums = np.zeros(len(orders))
    for p in range(len(orders)):
        for i in range(height):
            own = distances[orders[p, top + i]]
            # Long runs in float32 would lose digits.
            for start in range(0, width, 1024):
                row, others, total = (
                    weights[i, start : start + 1024],
                    orders[p, left + start :],
                    np.float32(0),
                )
                for j in range(len(row)):
                    total += row[j] * own[others[j]]
                sums[p] += total
    return sums


@_vectorised
def related_sums(points: Array, orders: Array, first: Array, second: Array, weights: Array) -> Array:
    """Σ weights·(distance from order[first] to order[second]) for each order. `points` is (size, width)."""
    sums = np.zeros(len(orders))
    for p in range(len(orders)):
        order, total = orders[p], 0.0
        for pair in range(len(weights)):
            i, j, square = order[first[pair]], order[second[pair]], 0.0
            for k in range(points.shape[1]):
                square += (points[i, k] - points[j, k]) ** 2
            total += weights[pair] * np.sqrt(square)
        sums[p] = total
    return sums


@compiler()
def distances_to_earlier(values: Array, ranks: Array) -> Array:
    """Σ_{i<j} |values_j − values_i| for each j, by a Fenwick tree of counts and sums over the ranks."""
    size = len(values)
    tree = np.zeros((size + 1, 2))
    result = np.empty(size)
    total = 0.0
    for j in range(size):
        value, count_below, sum_below = values[j], 0.0, 0.0
        node = ranks[j]
        while node > 0:
            count_below += tree[node, 0]
            sum_below += tree[node, 1]
            node &= node - 1
        result[j] = (2 * count_below - j) * value + total - 2 * sum_below
        total += value
        node = ranks[j] + 1
        while node <= size:
            tree[node, 0] += 1
            tree[node, 1] += value
            node += node & -node
    return result
