"""Links: how the mean μ depends on the linear predictor η."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from ssanova.support.arrays import Array

LARGEST_EXPONENT = 100.0  # The seventh power of such an exponential is still finite.
TINY = np.exp(-LARGEST_EXPONENT)


class MeanRange(NamedTuple):
    """Where a distribution's mean can lie."""

    lowest: float
    highest: float


REAL, POSITIVE, PROBABILITY = MeanRange(-np.inf, np.inf), MeanRange(0, np.inf), MeanRange(0, 1)


@dataclass(frozen=True)
class Link(ABC):
    """Its methods give finite numbers for any finite η."""

    name: ClassVar[str]
    suits: ClassVar[tuple[MeanRange, ...]]
    quantity: ClassVar[str]  # What η measures, with {} for the response.
    ratio: ClassVar[str | None] = None  # What the exponential of a difference in η is, if anything.
    # If μ is the chance that η plus some noise is positive, the variance of that noise.
    latent_variance: ClassVar[float | None] = None
    has_pole: ClassVar[bool] = False  # If so, μ has no average over a normal η.

    @abstractmethod
    def linear(self, mean: Array) -> Array:
        """η."""

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """μ."""

    @abstractmethod
    def slope(self, eta: Array) -> Array:
        """dμ/dη."""

    @abstractmethod
    def bend(self, eta: Array) -> Array:
        """The derivative of log|slope|."""

    def complement(self, eta: Array) -> Array:
        """1 − μ. A link for probabilities should compute it without rounding μ to 1 first."""
        return 1 - self.mean(eta)

    def converted(self, other: "Link", eta: Array) -> Array:
        """This link's η for the mean that `other` gives."""
        return self.linear(other.mean(eta))


class Identity(Link):
    name = "identity"
    suits = (REAL, POSITIVE, PROBABILITY)
    quantity = "{}"

    def mean(self, eta: Array) -> Array:
        return eta

    def linear(self, mean: Array) -> Array:
        return mean

    def slope(self, eta: Array) -> Array:
        return np.ones_like(eta)

    def bend(self, eta: Array) -> Array:
        return np.zeros_like(eta)


class Log(Link):
    name = "log"
    suits = (REAL, POSITIVE, PROBABILITY)
    quantity, ratio = "log mean {}", "Ratio of mean {}"

    def linear(self, mean: Array) -> Array:
        return np.log(mean)

    def mean(self, eta: Array) -> Array:
        return np.exp(np.clip(eta, -LARGEST_EXPONENT, LARGEST_EXPONENT))

    slope = mean

    def bend(self, eta: Array) -> Array:
        return np.ones_like(eta)

    def converted(self, other: Link, eta: Array) -> Array:
        return np.log(np.maximum(other.mean(eta), TINY))


class Logit(Link):
    name = "logit"
    suits = (PROBABILITY,)
    quantity, ratio = "log odds of {}", "Odds ratio of {}"
    latent_variance = np.pi**2 / 3

    def linear(self, mean: Array) -> Array:
        return logit(mean)

    def mean(self, eta: Array) -> Array:
        return expit(eta)

    def complement(self, eta: Array) -> Array:
        return expit(-eta)

    def slope(self, eta: Array) -> Array:
        return np.maximum(expit(eta) * expit(-eta), TINY)

    def bend(self, eta: Array) -> Array:
        return -np.tanh(eta / 2)

    def converted(self, other: Link, eta: Array) -> Array:
        return np.log(np.maximum(other.mean(eta), TINY)) - np.log(np.maximum(other.complement(eta), TINY))


class Probit(Link):
    name = "probit"
    suits = (PROBABILITY,)
    quantity = "probit of {}"
    latent_variance = 1.0

    def linear(self, mean: Array) -> Array:
        return ndtri(mean)

    def mean(self, eta: Array) -> Array:
        return ndtr(eta)

    def complement(self, eta: Array) -> Array:
        return ndtr(-eta)

    def slope(self, eta: Array) -> Array:
        return np.maximum(np.exp(-np.square(eta) / 2) / np.sqrt(2 * np.pi), TINY)

    def bend(self, eta: Array) -> Array:
        return -eta


class CLogLog(Link):
    name = "cloglog"
    suits = (PROBABILITY,)
    quantity, ratio = "complementary log-log of {}", "Hazard ratio of {}"
    latent_variance = np.pi**2 / 6

    def linear(self, mean: Array) -> Array:
        return np.log(-np.log1p(-mean))

    def mean(self, eta: Array) -> Array:
        return -np.expm1(-Log().mean(eta))

    def complement(self, eta: Array) -> Array:
        return np.exp(-Log().mean(eta))

    def slope(self, eta: Array) -> Array:
        return np.maximum(Log().mean(eta) * self.complement(eta), TINY)

    def bend(self, eta: Array) -> Array:
        return 1 - Log().mean(eta)


class Inverse(Link):
    """The mean is positive, and grows without bound as η falls to zero."""

    name = "inverse"
    suits = (REAL, POSITIVE)
    quantity = "inverse mean {}"
    has_pole = True

    def linear(self, mean: Array) -> Array:
        return 1 / mean

    def mean(self, eta: Array) -> Array:
        return 1 / np.maximum(eta, np.sqrt(TINY))

    def slope(self, eta: Array) -> Array:
        return -np.square(self.mean(eta))

    def bend(self, eta: Array) -> Array:
        return -2 * self.mean(eta)


class Sqrt(Link):
    """The mean is zero wherever η is negative."""

    name = "sqrt"
    suits = (REAL, POSITIVE)
    quantity = "root mean {}"

    def linear(self, mean: Array) -> Array:
        return np.sqrt(mean)

    def mean(self, eta: Array) -> Array:
        return np.square(np.maximum(eta, 0))

    def slope(self, eta: Array) -> Array:
        return 2 * np.maximum(eta, TINY)

    def bend(self, eta: Array) -> Array:
        return 2 / self.slope(eta)
