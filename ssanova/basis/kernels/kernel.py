"""What a kernel must provide, and the points that it is evaluated on."""

from abc import ABC, abstractmethod
from collections.abc import Container
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ssanova.support.arrays import Array
from ssanova.support.matrices import Border


class Shape(NamedTuple):
    """A kernel's order, which is NaN if it has none, and its length."""

    nu: float
    length: float


@dataclass(frozen=True)
class Kernel(ABC):
    """A kernel on points, which are the rows of an array.

    If it `has_length`, the fit tunes the `shape`: its length, and its order if there are `orders` to choose
    from. Otherwise the length is the data's typical distance from their centre.
    """

    name: ClassVar[str]  # As in s(x, z, kind=name).
    title: ClassVar[str]
    dimensions: ClassVar[Container[int]] = range(1, 10**6)
    has_length: ClassVar[bool] = False
    orders: ClassVar[tuple[float, ...]] = ()  # Smoothest first.
    polynomial: ClassVar[bool] = False  # Whether it leaves the linear functions unpenalised.
    closed: ClassVar[bool] = False  # Whether its domain has no outside, and it averages to zero over it.
    shape: Shape

    @abstractmethod
    def __call__(self, first: Array, second: Array) -> Array:
        """A row for each of the first points, and a column for each of the second."""

    def diagonal(self, points: Array) -> Array:
        return np.full(len(points), self(points[:1], points[:1])[0, 0])


@dataclass(frozen=True, eq=False)
class Tabulated(Kernel):
    """A matrix, whose points are its row numbers. An object that it lacks is a `Border` in their place."""

    matrix: Array

    def __call__(self, first: Array, second: Array) -> Array:
        if second.dtype != object:
            return self.matrix[first, second[:, 0]]
        rows = [point.row if isinstance(point, Border) else self.matrix[point] for point in second[:, 0]]
        return np.array(rows).T[first[:, 0]]

    def diagonal(self, points: Array) -> Array:
        own = self.matrix.diagonal()
        if points.dtype != object:
            return own[points[:, 0]]
        return np.array([point.corner if isinstance(point, Border) else own[point] for point in points[:, 0]])


class Cloud:
    """The distinct points of the data, in an order that does not depend on that of the rows."""

    def __init__(self, values: Array, counts: Array | None = None) -> None:
        self.points, places = np.unique(values.reshape(len(values), -1), axis=0, return_inverse=True)
        totals = np.bincount(places.ravel(), counts)
        self.shares = totals / totals.sum()
        self.centre = self.shares @ self.points
        self._gaps = np.square(self.points - self.centre).sum(axis=1)
        self.radius = float(np.sqrt(self.shares @ self._gaps))
        self._order: list[int] = []

    def landmarks(self, count: int) -> Array:
        """Points that each lie farthest from those before."""
        if count >= len(self.points):
            return self.points
        while len(self._order) < count:
            self._order.append(int(self._gaps.argmax()))
            gaps = distances(self.points[self._order[-1], None], self.points)[0]
            self._gaps = gaps if len(self._order) == 1 else np.minimum(self._gaps, gaps)
        return self.points[self._order[:count]]


def distances(first: Array, second: Array, metric: str = "euclidean") -> Array:
    from scipy.spatial.distance import cdist

    return cdist(first, second, metric)
