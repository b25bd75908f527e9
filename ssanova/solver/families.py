"""Response distributions, as functions of the linear predictor η.

Everything is computed on the link scale, so nothing saturates where the mean rounds to 0 or 1. The methods
work row by row, for a unit weight and a unit scale.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, gammaln, logit, xlogy

from ssanova.support.arrays import Array

_LARGEST_EXPONENT = 300.0
_TRIALS_PER_EVENT = 1e6  # Counts are the binomial's limit, where GACV's N/(N − edf) is 1.


class Family(ABC):
    """A distribution with its link."""

    name: ClassVar[str]
    link_name: ClassVar[str]
    support: ClassVar[str]
    has_scale: ClassVar[bool] = False

    @abstractmethod
    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        """The deviance, the log-likelihood's derivative, and minus its second derivative."""

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """The inverse link."""

    @abstractmethod
    def mean_slope(self, eta: Array) -> Array:
        """The derivative of the mean."""

    @abstractmethod
    def link(self, mean: Array) -> Array:
        """η for a given mean."""

    @abstractmethod
    def variance(self, eta: Array) -> Array:
        """The variance of the response."""

    @abstractmethod
    def allows(self, y: Array) -> Array:
        """Whether each response is possible."""

    @abstractmethod
    def saturated(self, y: Array, weights: Array, scale: float) -> Array:
        """The log-likelihood of a perfect fit."""

    @abstractmethod
    def start(self, y: Array, average: float, offset: Array) -> Array:
        """The η to expand about before anything is fitted. `offset` includes the starting intercept."""

    def information(self, eta: Array) -> Array:
        """The expected curvature."""
        slope = self.mean_slope(eta)
        return slope * (slope / self.variance(eta))

    def covariation(self, y: Array, eta: Array, weights: Array) -> Array:
        """GACV's estimate of the covariance of the response with the score."""
        natural_slope = self.mean_slope(eta) / self.variance(eta)
        return weights**2 * y * natural_slope * self.derivatives(y, eta)[1]

    def replicates(self, y: Array, weights: Array) -> Array:
        """How many observations each row stands for when one is left out."""
        return np.ones_like(weights)


@dataclass(frozen=True)
class Gaussian(Family):
    name = "gaussian"
    link_name = "identity"
    support = "finite numbers"
    has_scale = True

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        residual = y - eta
        return residual**2, residual, np.ones_like(residual)

    def mean(self, eta: Array) -> Array:
        return eta

    def mean_slope(self, eta: Array) -> Array:
        return np.ones_like(eta)

    variance = mean_slope

    def link(self, mean: Array) -> Array:
        return mean

    def allows(self, y: Array) -> Array:
        return np.isfinite(y)

    def saturated(self, y: Array, weights: Array, scale: float) -> Array:
        return -np.log(2 * np.pi * scale / weights) / 2

    def start(self, y: Array, average: float, offset: Array) -> Array:
        return offset


@dataclass(frozen=True)
class Bernoulli(Family):
    name = "bernoulli"
    link_name = "logit"
    support = "0 and 1, booleans or two labels"

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        odds = np.exp(-np.abs(eta))  # Of the less likely outcome.
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        surprise = y - (eta > 0)
        gradient = surprise + np.where(eta > 0, rarer, -rarer)
        return 2 * (np.log1p(odds) - surprise * eta), gradient, rarer * likelier

    def mean(self, eta: Array) -> Array:
        return expit(eta)

    def mean_slope(self, eta: Array) -> Array:
        return np.maximum(expit(eta) * expit(-eta), np.exp(-_LARGEST_EXPONENT))

    variance = mean_slope

    def link(self, mean: Array) -> Array:
        return logit(mean)

    def allows(self, y: Array) -> Array:
        return (y == 0) | (y == 1)

    def saturated(self, y: Array, weights: Array, scale: float) -> Array:
        return np.zeros_like(y)

    def start(self, y: Array, average: float, offset: Array) -> Array:
        return np.full_like(y, logit(average))

    def covariation(self, y: Array, eta: Array, weights: Array) -> Array:
        return weights * y * expit(-eta)

    def replicates(self, y: Array, weights: Array) -> Array:
        return weights


@dataclass(frozen=True)
class Binomial(Bernoulli):
    name = "binomial"
    support = "proportions from 0 to 1, with the trials as weights="

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        loss, gradient, curvature = super().derivatives(y, eta)
        return loss - 2 * _entropy(y), gradient, curvature

    def allows(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def saturated(self, y: Array, weights: Array, scale: float) -> Array:
        orderings = gammaln(weights + 1) - gammaln(weights * y + 1) - gammaln(weights * (1 - y) + 1)
        return orderings - weights * _entropy(y)


class _LogLinked(Family):
    link_name = "log"
    support = "counts of 0 or more"

    def mean(self, eta: Array) -> Array:
        return np.exp(np.clip(eta, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))

    mean_slope = mean

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def allows(self, y: Array) -> Array:
        return y >= 0

    def start(self, y: Array, average: float, offset: Array) -> Array:
        return np.log(0.75 * y + 0.25 * min(average, 1))


@dataclass(frozen=True)
class Poisson(_LogLinked):
    name = "poisson"

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        mean = self.mean(eta)
        return 2 * (xlogy(y, y / mean) - (y - mean)), y - mean, mean

    def variance(self, eta: Array) -> Array:
        return self.mean(eta)

    def saturated(self, y: Array, weights: Array, scale: float) -> Array:
        return weights * (xlogy(y, y) - y - gammaln(y + 1))

    def covariation(self, y: Array, eta: Array, weights: Array) -> Array:
        return weights * y

    def replicates(self, y: Array, weights: Array) -> Array:
        """Events are left out, not rows: an average over rows oversmooths where the means differ widely."""
        return weights * y * _TRIALS_PER_EVENT


@dataclass(frozen=True)
class Gamma(_LogLinked):
    name = "gamma"
    support = "positive numbers"
    has_scale = True

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        ratio = y / self.mean(eta)
        return 2 * (ratio - 1 - np.log(ratio)), ratio - 1, ratio

    def variance(self, eta: Array) -> Array:
        return self.mean(eta) ** 2

    def allows(self, y: Array) -> Array:
        return y > 0

    def saturated(self, y: Array, weights: Array, scale: float) -> Array:
        shape = weights / scale
        return shape * (np.log(shape) - 1) - gammaln(shape) - np.log(y)

    def start(self, y: Array, average: float, offset: Array) -> Array:
        return np.log(0.75 * y + 0.25 * self.mean(offset))


@dataclass(frozen=True)
class NegativeBinomial(_LogLinked):
    """Counts with variance μ + dispersion·μ²."""

    name = "negative_binomial"
    dispersion: float = 1.0

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        mean, size = self.mean(eta), 1 / self.dispersion
        share = size / (size + mean)
        deviance = 2 * (xlogy(y, y / mean) - (y + size) * (np.log1p(y / size) - np.log1p(mean / size)))
        return deviance, (y - mean) * share, (y + size) * share * mean / (size + mean)

    def variance(self, eta: Array) -> Array:
        mean = self.mean(eta)
        return mean * (1 + self.dispersion * mean)

    def saturated(self, y: Array, weights: Array, scale: float) -> Array:
        size = 1 / self.dispersion
        orderings = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
        return weights * (orderings + xlogy(y, y / (y + size)) - size * np.log1p(y / size))


FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (Gaussian(), Bernoulli(), Binomial(), Poisson(), Gamma(), NegativeBinomial())
}


def _entropy(y: Array) -> Array:
    return -xlogy(y, y) - xlogy(1 - y, 1 - y)
