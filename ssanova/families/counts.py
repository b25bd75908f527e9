"""Counts. With weights, the response is a rate, and the weight its exposure."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import betainc, gammaincc, gammaln, xlogy

from ssanova.families.distribution import Distribution, ScaleRule, is_whole
from ssanova.families.links import POSITIVE, TINY, Log
from ssanova.support.arrays import Array
from ssanova.support.hyperparameters import Hyperparameter

_TRIALS_PER_EVENT = 1e6  # Counts are the binomial's limit, where GACV's N/(N − edf) is 1.


class Counts(Distribution):
    support = "counts of 0 or more"
    means, link = POSITIVE, Log()
    discrete = True

    def allows(self, y: Array) -> Array:
        return y >= 0

    def start(self, y: Array, average: float, constant: Array) -> Array:
        return np.log(0.75 * y + 0.25 * min(average, 1))

    @abstractmethod
    def perfect(self, count: Array, exposure: Array | float) -> Array:
        """The log-chance of a count that equals its mean."""

    def saturated(self, y: Array, weights: Array, scale: float) -> Array:
        """Whole responses are counts, whose weights multiply their log-likelihood as in other packages."""
        return weights * self.perfect(y, 1.0) if is_whole(y) else self.perfect(y * weights, weights)

    def residual_variance(self, theta: Array, scale: Array) -> Array:
        return np.log1p(super().residual_variance(theta, scale))


class Poisson(Counts):
    name = "poisson"
    canonical = True

    def derivatives(self, y: Array, theta: Array) -> tuple[Array, Array, Array]:
        mean = self.link.mean(theta)
        return 2 * (xlogy(y, y / mean) - (y - mean)), y - mean, mean

    def variance(self, theta: Array) -> Array:
        return self.link.mean(theta)

    def perfect(self, count: Array, exposure: Array | float) -> Array:
        return xlogy(count, count) - count - gammaln(count + 1)

    def cumulative(self, y: Array, mean: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        count, expected = y * weights / scale, mean * weights / scale
        return gammaincc(np.maximum(count, TINY), expected), gammaincc(count + 1, expected)

    def at_most(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        """Overdispersed counts have a long tail: that of the negative binomial with their variance."""
        if scale <= 1:
            return super().at_most(y, mean, weights, scale)
        return betainc(mean * weights / (scale - 1), y * weights + 1, 1 / scale)

    def scale_rule(self, y: Array, weights: Array) -> ScaleRule:
        return ScaleRule.TESTED if is_whole(y) or is_whole(weights * y) else ScaleRule.ESTIMATED

    def excess_spread(self, y: Array, theta: Array, weights: Array) -> tuple[Array, Array]:
        """Farrington's form, which one event where few are expected does not upset."""
        pearson, variance = super().excess_spread(y, theta, weights)
        return pearson - (y / self.link.mean(theta) - 1), variance

    def covariation(self, y: Array, theta: Array, weights: Array, scale: float) -> Array:
        return scale * weights * y

    def replicates(self, y: Array, weights: Array) -> Array:
        """Events are left out, not rows: an average over rows oversmooths where the means differ widely."""
        return weights * y * _TRIALS_PER_EVENT


class QuasiPoisson(Poisson):
    name = "quasipoisson"

    def scale_rule(self, y: Array, weights: Array) -> ScaleRule:
        return ScaleRule.ESTIMATED


@dataclass(frozen=True)
class NegativeBinomial(Counts):
    """Counts with variance μ + dispersion·μ²."""

    name = "negative_binomial"
    hyperparameters: ClassVar[Mapping[str, Hyperparameter]] = {"dispersion": Hyperparameter(1e-7, 300)}
    dispersion: float = 0.3

    def derivatives(self, y: Array, theta: Array) -> tuple[Array, Array, Array]:
        mean, size = self.link.mean(theta), 1 / self.dispersion
        share = size / (size + mean)
        deviance = 2 * (xlogy(y, y / mean) - (y + size) * (np.log1p(y / size) - np.log1p(mean / size)))
        return deviance, (y - mean) * share, (y + size) * share * mean / (size + mean)

    def variance(self, theta: Array) -> Array:
        mean = self.link.mean(theta)
        return mean * (1 + self.dispersion * mean)

    def perfect(self, count: Array, exposure: Array | float) -> Array:
        size = exposure / self.dispersion
        orderings = gammaln(count + size) - gammaln(size) - gammaln(count + 1)
        return orderings + xlogy(count, count / (count + size)) - size * np.log1p(count / size)

    def cumulative(self, y: Array, mean: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        size, count = weights / scale / self.dispersion, y * weights / scale
        chance = 1 / (1 + self.dispersion * mean)
        return betainc(size, np.maximum(count, TINY), chance), betainc(size, count + 1, chance)
