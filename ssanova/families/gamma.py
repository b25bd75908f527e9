"""The gamma distribution, whose scale is its squared coefficient of variation."""

import numpy as np
from scipy.special import gammainc, gammaln, polygamma

from ssanova.families.distribution import Distribution
from ssanova.families.links import POSITIVE, Log
from ssanova.support.arrays import Array


class Gamma(Distribution):
    name = "gamma"
    support = "positive numbers"
    means, link = POSITIVE, Log()

    def derivatives(self, y: Array, theta: Array) -> tuple[Array, Array, Array]:
        ratio = y / self.link.mean(theta)
        return 2 * (ratio - 1 - np.log(ratio)), ratio - 1, ratio

    def variance(self, theta: Array) -> Array:
        return self.link.mean(theta) ** 2

    def allows(self, y: Array) -> Array:
        return y > 0

    def saturated(self, y: Array, weights: Array, scale: float) -> Array:
        shape = weights / scale
        return shape * (np.log(shape) - 1) - gammaln(shape) - np.log(y)

    def cumulative(self, y: Array, mean: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        below = gammainc(weights / scale, weights / scale * y / mean)
        return below, below

    def start(self, y: Array, average: float, constant: Array) -> Array:
        return np.log(0.75 * y + 0.25 * self.link.mean(constant))

    def residual_variance(self, theta: Array, scale: Array) -> Array:
        return polygamma(1, 1 / scale)
