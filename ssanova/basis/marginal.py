"""The functions of one factor, and the simplest kinds of factor."""

from abc import ABC, abstractmethod
from math import log2
from typing import TYPE_CHECKING, Protocol

import numpy as np
from scipy.linalg import helmert

from ssanova.basis.cells import Cells
from ssanova.solver.products import fixed_width
from ssanova.support.arrays import Array

if TYPE_CHECKING:
    from ssanova.basis.smoothness import FlexibleMarginal


class Marginal(ABC):
    """`free` unpenalised functions, then the eigenfunctions of a kernel, whose eigenvalues are `variances`.

    All have mean zero under the measure, unless `means` says otherwise, and mean square one over the data.
    Each is a combination, a column of `transform`, of local functions of which `width` adjacent ones are not
    zero at a point.
    """

    free: int
    variances: Array
    transform: Array
    width: int
    complete = False  # Whether the variances are all equal, so that none can be left out.
    means: Array | None = None
    flexible: "FlexibleMarginal | None" = None  # What gives the eigenfunctions other priors, if any does.

    @property
    def spectrum(self) -> Array:
        """`variances`, continued with estimates of those that a finer resolution would add."""
        return self.variances

    @abstractmethod
    def local(self, values: Array) -> tuple[Array, Array]:
        """Each point's first local function, and their (width, points) values."""

    def features(self, values: Array, rank: int) -> Array:
        """The (free + rank, points) values of the unpenalised functions and the first eigenfunctions."""
        first, local = self.local(values)
        transform = self.transform[:, : self.free + rank]
        if self.width == len(transform):
            return transform.T @ local
        if len(transform) <= 12 * self.width:
            # Multiplying the zeros too is faster here than a sparse product and its transposition.
            spread = np.zeros((len(transform), len(first)))
            places = first * len(first) + np.arange(len(first))
            for offset, row in enumerate(local):
                spread.ravel()[offset * len(first) :][places] = row
            return transform.T @ spread
        return (fixed_width(first[:, None] + np.arange(self.width), local.T, len(transform)) @ transform).T

    def is_damped(self, values: Array) -> Array | bool:
        """Whether each point lies so far out that the functions do not keep their last slopes."""
        return False

    def undamped(self) -> "Marginal":
        """The same functions, keeping their last slopes past the data."""
        return self

    def unexplained(self, values: Array, rank: int) -> Array | None:
        """The prior variance that the first `rank` eigenfunctions do not carry, where it matters."""
        return None


class Domain(Protocol):
    """A factor's marginals, at any resolution."""

    @property
    def has_free(self) -> bool: ...

    @property
    def largest_rank(self) -> int: ...

    @property
    def cells(self) -> Cells | None: ...

    def marginal(self, rank: int, crossed: bool) -> Marginal:
        """One whose first `rank` eigenfunctions are accurate. `crossed` is true in an interaction."""


class Exact(Marginal):
    """A marginal that is its own domain, as it has only one resolution."""

    @property
    def has_free(self) -> bool:
        return self.free > 0

    @property
    def largest_rank(self) -> int:
        return len(self.variances)

    @property
    def cells(self) -> Cells | None:
        return None

    def marginal(self, rank: int, crossed: bool) -> Marginal:
        return self


class Numbers(Exact):
    """Unpenalised numeric columns, measured from `origin` in units of `spread`."""

    def __init__(self, origin: Array, spread: Array, mean: Array) -> None:
        self.origin, self.spread, self.means = origin, spread, (mean - origin) / spread
        self.free = self.width = len(origin)
        self.variances, self.transform = np.zeros(0), np.eye(self.free)

    @property
    def cells(self) -> Cells:
        """Below and above the mean of the first column."""
        mean = (self.origin + self.spread * self.means)[0]
        return Cells((2,), lambda values: [(values.reshape(len(values), -1)[:, 0] > mean).astype(np.intp)])

    def local(self, values: Array) -> tuple[Array, Array]:
        return np.zeros(len(values), np.intp), (
            (values.reshape(len(values), -1) - self.origin) / self.spread
        ).T


class Levels(Exact):
    """Functions of a factor's level that sum to zero over the levels."""

    width = 1

    def __init__(self, transform: Array, variances: Array) -> None:
        self.transform, self.variances = transform * np.sqrt(len(transform)), variances / len(transform)
        self.free = transform.shape[1] - len(variances)
        self.complete = bool((variances == 1).all())

    @classmethod
    def unpenalised(cls, count: int) -> "Levels":
        return cls(helmert(count).T, np.zeros(0))

    @classmethod
    def nominal(cls, count: int) -> "Levels":
        """The penalty is the sum of squares about the mean."""
        return cls(helmert(count).T, np.ones(count - 1))

    @classmethod
    def ordinal(cls, count: int) -> "Levels":
        """The penalty is the sum of squared steps between neighbours, whose eigenvectors are cosines."""
        angles = np.pi * np.arange(1, count) / count
        cosines = np.cos(np.outer(np.arange(count) + 0.5, angles)) * np.sqrt(2 / count)
        return cls(cosines, 1 / (2 - 2 * np.cos(angles)))

    @property
    def cells(self) -> Cells:
        return Cells((len(self.transform),), lambda values: [values], levels=True)

    def local(self, values: Array) -> tuple[Array, Array]:
        return values, np.ones((1, len(values)))


def round_up(size: float, steps: tuple[int, ...] = (4, 5, 6, 7, 8)) -> int:
    """The next of `steps` times a power of two. Coarse sizes keep similar data on the same basis."""
    power = 2 ** max(0, int(log2(max(size, 1) / steps[0])))
    return next(step * power for step in steps if step * power >= size)
