"""A numeric variable's distribution, in a few thousand numbers however many rows there are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ssanova.support.arrays import Array

_CELLS = 1024
_HEAPED_SHARE = 0.1  # Heaps that hold less of the data do not count.
# Cells hold ever less of the data toward the ends, where skewed data spread out.
_SHARES = (1 - np.cos(np.linspace(0, np.pi, _CELLS + 1))) / 2
_EVEN = np.linspace(0, 1, _CELLS // 8, endpoint=False)


@dataclass(frozen=True, eq=False)
class Empirical:
    """Ascending `points` with their `counts`, and `edges`, which are observed values.

    Sums over the points equal those over the data for any function that is cubic between the edges.
    """

    points: Array
    counts: Array
    edges: Array
    heaps: Array  # Values that are far more common than their neighbours, as round numbers often are.
    tied: bool  # Whether any value occurs more than once.

    @classmethod
    def of(cls, values: Array, counts: Array | None = None) -> "Empirical":
        if counts is not None:
            points, places = np.unique(values, return_inverse=True)
            return cls._of_distinct(points, np.bincount(places, counts), True)
        ordered = np.sort(values)
        steps = ordered[1:] != ordered[:-1]
        distinct = int(np.count_nonzero(steps)) + 1
        if distinct <= max(_CELLS, (1 - _HEAPED_SHARE) * len(values)):
            starts = np.flatnonzero(np.append(True, steps))
            counts = np.diff(starts, append=len(values)).astype(float)
            return cls._of_distinct(ordered[starts], counts, distinct < len(values))
        return cls(*_compressed(ordered, None), np.zeros(0), distinct < len(values))

    @classmethod
    def _of_distinct(
        cls, points: Array, counts: Array, tied: bool, heaps: Array | None = None
    ) -> "Empirical":
        heaps = _heaps(points, counts) if heaps is None else heaps
        if len(points) <= _CELLS:
            return cls(points, counts, points, heaps, tied)
        return cls(*_compressed(points, counts), heaps, tied)

    @classmethod
    def merged(cls, parts: Sequence["Empirical"]) -> "Empirical":
        """The distribution of several partitions together."""
        if len(parts) == 1:
            return parts[0]
        ends = [min(part.edges[0] for part in parts), max(part.edges[-1] for part in parts)]
        points, inverse = np.unique(
            np.concatenate([ends] + [part.points for part in parts]), return_inverse=True
        )
        counts = np.bincount(inverse, np.concatenate([[0, 0]] + [part.counts for part in parts]))
        heaps = np.unique(np.concatenate([part.heaps for part in parts])) if len(points) > _CELLS else None
        return cls._of_distinct(points, counts, any(part.tied for part in parts), heaps)

    @property
    def mean(self) -> float:
        return float(self.edges[0] + self.counts @ (self.points - self.edges[0]) / self.counts.sum())

    def root_mean_square(self, origin: float) -> float:
        return float(np.sqrt(self.counts @ (self.points - origin) ** 2 / self.counts.sum()))

    def quantiles(self, shares: Sequence[float] | Array) -> Array:
        return np.interp(shares, self.midranks, self.points)

    @cached_property
    def midranks(self) -> Array:
        """The share of the data below each point, with half of its own."""
        return (self.counts.cumsum() - self.counts / 2) / self.counts.sum()


def _compressed(ordered: Array, counts: Array | None) -> tuple[Array, Array, Array]:
    """Cells are counted from the denser end, so that x and −x mirror each other. Overwrites `ordered`."""
    middle = len(ordered) // 2
    if ordered[middle] + ordered[-1 - middle] <= ordered[0] + ordered[-1]:
        return _gauss_rules(ordered, counts)
    points, weights, edges = _gauss_rules(-ordered[::-1], None if counts is None else counts[::-1])
    return -points[::-1], weights[::-1].copy(), -edges[::-1]


def _gauss_rules(ordered: Array, counts: Array | None) -> tuple[Array, Array, Array]:
    """Replace the data in each cell by its two-point Gauss rule."""
    if counts is None:
        positions = (_SHARES * (len(ordered) - 1)).round().astype(np.intp)
    else:
        positions = np.searchsorted(counts.cumsum(), (_SHARES[:-1] * (counts.sum() - 1)).round(), "right")
        positions, counts = np.append(positions, [0, len(ordered) - 1]), counts + 1e-12
    even = np.searchsorted(ordered, ordered[0] + (ordered[-1] - ordered[0]) * _EVEN)
    edges = np.unique(ordered[np.concatenate([positions, even, np.maximum(even - 1, 0)])])
    starts = np.searchsorted(ordered, edges)
    sizes = np.diff(starts, append=len(ordered))
    offsets = np.subtract(ordered, np.repeat(edges, sizes), out=ordered)
    mass = sizes if counts is None else np.add.reduceat(counts, starts)
    power, moments = offsets.copy() if counts is None else offsets * counts, []
    for _ in range(3):
        moments.append(np.add.reduceat(power, starts) / mass)
        power *= offsets
    mean, second, third = moments
    variance = np.maximum(second - mean * mean, 0)
    spread = variance > 1e-12 * second
    lean = np.where(spread, (third - mean * (3 * variance + mean * mean)), 0) / np.where(
        spread, 2 * variance, 1
    )
    reach = np.sqrt(lean * lean + variance)
    upper_share = (1 - lean / np.where(spread, reach, 1)) / 2
    points = np.column_stack([lean - reach, lean + reach]) + (edges + mean)[:, None]
    weights = np.column_stack([1 - upper_share, upper_share]) * mass[:, None]
    distinct, places = np.unique(points.ravel().clip(edges[0], edges[-1]), return_inverse=True)
    return distinct, np.bincount(places, weights.ravel()), edges


def _heaps(points: Array, counts: Array) -> Array:
    around = np.pad(counts, 1)
    neighbours = np.maximum(around[:-2], around[2:])
    heaped = counts - neighbours > 2 * np.sqrt(counts + neighbours)
    return points[heaped & (counts[heaped].sum() >= _HEAPED_SHARE * counts.sum())]


class Intervals:
    """Finds each number's interval among ascending edges from 0 to 1, several times faster than bisection."""

    def __init__(self, edges: Array) -> None:
        self.inner = edges[1:-1]
        self.upper = np.append(self.inner, 2.0)  # Finite, as the compiled loops assume of every number.
        self.slots = 2 ** int(np.log2(16 * len(edges)))
        counts = np.bincount((self.inner * self.slots).astype(np.intp), minlength=self.slots + 1)
        self.first = np.cumsum(counts) - counts
        self.crowded = counts > 1 if counts.max() > 1 else None

    def __call__(self, unit: Array) -> Array:
        slot = (unit * self.slots).astype(np.intp)
        found = self.first.take(slot)
        found += unit >= self.upper.take(found)
        if self.crowded is not None:
            unsure = np.flatnonzero(self.crowded.take(slot))
            found[unsure] = np.searchsorted(self.inner, unit[unsure], side="right")
        return found
