"""The normal distribution."""

import numpy as np
from scipy.special import ndtr

from ssanova.families.distribution import Distribution
from ssanova.families.links import REAL, Identity
from ssanova.support.arrays import Array


class Gaussian(Distribution):
    name = "gaussian"
    support = "finite numbers"
    means, link = REAL, Identity()
    canonical = quadratic = True

    def derivatives(self, y: Array, theta: Array) -> tuple[Array, Array, Array]:
        residual = y - theta
        return residual**2, residual, np.ones_like(residual)

    def variance(self, theta: Array) -> Array:
        return np.ones_like(theta)

    def allows(self, y: Array) -> Array:
        return np.isfinite(y)

    def saturated(self, y: Array, weights: Array, scale: float) -> Array:
        return -np.log(2 * np.pi * scale / weights) / 2

    def cumulative(self, y: Array, mean: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        below = ndtr((y - mean) * np.sqrt(weights / scale))
        return below, below
