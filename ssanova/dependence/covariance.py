"""The distance covariance of two spaces, for many orders π of the rows of one.

With a and b the distances, A and B their doubly centred forms, and ā_i the mean of row i of a,

    T(π) = Σ A_ij·B_π(i)π(j) = Σ A_ij·b_π(i)π(j) = S(π) − 2n·Σ ā_i·b̄_π(i) + n²·ā·b̄

where S(π) = Σ a_ij·b_π(i)π(j). The distance correlation is R = √(T / (‖A‖·‖B‖)).
"""

import numpy as np

from ssanova.dependence.progress import Advance, part_of, progress
from ssanova.dependence.rough import rough_covariances
from ssanova.dependence.spaces import FEW_ROWS, Coordinates, Dense, Geometry, Matrix, Pedigree, is_scalar
from ssanova.dependence.sums import inverse, pedigree_sums, small_sums, sorted_sums, tiled_sums
from ssanova.support.arrays import Array
from ssanova.support.compilation import can_compile
from ssanova.support.errors import SSANOVAError
from ssanova.support.threads import single_threaded_blas

MAX_QUADRATIC_ROWS = 200_000
# What numpy does in less time than compiled code takes to load: pairs of rows, times permutations.
FEW_DENSE_PAIRS, FEW_RELATED_PAIRS = 300_000_000, 20_000_000
# Fetching a stored distance takes about as long as computing one in this many dimensions.
_COST_OF_FETCHING = 16
_MOST_STORED_ROWS = 6000
# Rounding errors as shares of ‖a‖·‖b‖: in the observed T, and between two orders that tie.
_ROUNDING, _TIE = 2e-15, 1e-12
# The rounding error of T in float32, as a share of ‖A‖·‖b‖.
_FLOAT32_ROUNDING = 3e-7


class Pair:
    """Two spaces on the same rows, and the fastest way to T for a test of `permutations` orders."""

    @single_threaded_blas()
    def __init__(self, x: Geometry, y: Geometry, permutations: int = 0) -> None:
        _check_size(x, y)
        # Moving x by the inverse order gives the same T as moving y, so the cheaper side may move.
        self._swapped = _cost_of_moving(x) < _cost_of_moving(y)
        self._fixed, self._moving = (y, x) if self._swapped else (x, y)
        self._large = self._is_large(permutations)
        self._bound = x.norm * y.norm
        self._scale = _centred_norm(x) * _centred_norm(y)
        with progress("Distance covariance", x.size, "row") as advance:
            # The path depends on the rows alone, so that a test reports the very number that `dcor` does.
            unmoved = np.arange(x.size)[None]
            self._observed = self._exact(unmoved, self._is_large(1), advance)[0]
        self.statistic = float(self.correlations(np.array(self._observed)))

    def correlations(self, covariances: Array) -> Array:
        """R for each T. It is 0 if a side is constant, or if T is no more than rounding."""
        if self._scale == 0:
            return np.zeros_like(covariances)
        positive = np.where(covariances > _ROUNDING * self._bound, covariances, 0)
        return np.sqrt(np.minimum(positive / self._scale, 1))

    def reaches_observed(self, covariances: Array) -> Array:
        """Whether each T is at least the observed one."""
        return covariances >= self._observed - _TIE * self._bound

    def covariances(self, orders: Array, advance: Advance) -> Array:
        """T with y's rows in each order, in enough digits to compare it with the observed T."""
        fixed, moving = self._fixed, self._moving
        if self._swapped:
            orders = np.stack([inverse(order) for order in orders])
        if isinstance(fixed, Dense) and isinstance(moving, Dense):
            if not self._large:
                return self._centred(small_sums(fixed, moving, orders, advance), orders)
            if can_compile() and not (is_scalar(fixed) and is_scalar(moving)):
                return self._in_float32(fixed, moving, orders, advance)
        return self._exact(orders, self._large, advance)

    def _is_large(self, permutations: int) -> bool:
        """Whether the work repays loading compiled code."""
        fixed = self._fixed
        if isinstance(fixed, Pedigree):
            return len(fixed.related) * permutations > FEW_RELATED_PAIRS
        return fixed.size > FEW_ROWS or fixed.size**2 * permutations > FEW_DENSE_PAIRS

    def _in_float32(self, fixed: Dense, moving: Dense, orders: Array, advance: Advance) -> Array:
        worth_storing = _cost_of_moving(moving) >= _COST_OF_FETCHING and moving.size <= _MOST_STORED_ROWS
        covariances = rough_covariances(fixed, moving.stored if worth_storing else moving, orders, advance)
        margin = _FLOAT32_ROUNDING * _centred_norm(fixed) * moving.norm + _TIE * self._bound
        doubtful = np.abs(covariances - self._observed) < margin
        if doubtful.any():
            covariances[doubtful] = self._exact(orders[doubtful], True, part_of(advance, 0))
        return covariances

    def _exact(self, orders: Array, large: bool, advance: Advance) -> Array:
        fixed, moving = self._fixed, self._moving
        if isinstance(fixed, Pedigree):
            sums = pedigree_sums(fixed, moving, orders, large and can_compile(), advance)
        elif large and is_scalar(fixed) and is_scalar(moving):
            sums = sorted_sums(fixed, moving, orders, advance)
        else:
            assert isinstance(fixed, Dense) and isinstance(moving, Dense)
            sums = tiled_sums(fixed, moving, orders, advance)
        return self._centred(sums, orders)

    def _centred(self, sums: Array, orders: Array) -> Array:
        """T from S."""
        fixed, means = self._fixed, self._moving.means
        return sums - 2 * fixed.size * (means[orders] @ fixed.means) + fixed.means.sum() * means.sum()


def _cost_of_moving(space: Geometry) -> float:
    if isinstance(space, Coordinates):
        return space.width
    return _COST_OF_FETCHING if isinstance(space, Matrix) else np.inf


def _check_size(x: Geometry, y: Geometry) -> None:
    widths = [space.width for space in (x, y) if isinstance(space, Coordinates)]
    if x.size > MAX_QUADRATIC_ROWS and max(widths, default=1) > 1:
        raise SSANOVAError(
            f"A block of several columns takes time in proportion to the square of its {x.size:,} rows; "
            f"the limit is {MAX_QUADRATIC_ROWS:,}. Use a sample of the rows, or single columns."
        )


def _centred_norm(space: Geometry) -> float:
    """‖A‖."""
    means = space.means
    return float(np.sqrt(max(space.norm**2 - 2 * space.size * (means @ means) + means.sum() ** 2, 0)))
