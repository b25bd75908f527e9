"""A distribution with a link: the likelihood as a function of the linear predictor η."""

from dataclasses import dataclass

import numpy as np

from ssanova.families.distribution import Distribution
from ssanova.families.links import LARGEST_EXPONENT, PROBABILITY, REAL, Link
from ssanova.support.arrays import Array

# Where the observed curvature can be negative, Newton's method takes at least this share of the expected.
_LEAST_CURVATURE = 0.1
_NODES = np.linspace(-7, 7, 57)
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()


@dataclass(frozen=True)
class Family:
    """Takes η to the distribution's own θ, and its derivatives back by the chain rule."""

    distribution: Distribution
    link: Link

    @property
    def name(self) -> str:
        return self.distribution.name

    @property
    def description(self) -> str:
        return self.name if self.has_own_link else f"{self.name} with the {self.link.name} link"

    @property
    def has_own_link(self) -> bool:
        return self.link == self.distribution.link

    @property
    def canonical(self) -> bool:
        """Whether the observed curvature is the expected one."""
        return self.distribution.canonical and self.has_own_link

    @property
    def quadratic(self) -> bool:
        """Whether the response is η plus normal noise."""
        return self.distribution.quadratic and self.has_own_link

    @property
    def is_probability(self) -> bool:
        return self.distribution.means == PROBABILITY

    @property
    def hyperparameters(self) -> dict[str, float]:
        """The values of the distribution's own parameters."""
        return {name: getattr(self.distribution, name) for name in self.distribution.hyperparameters}

    def mean(self, eta: Array) -> Array:
        mean, means = self.link.mean(eta), self.distribution.means
        return mean if self.has_own_link else np.clip(mean, *means)

    def averaged_mean(self, eta: Array, variance: Array | float) -> Array:
        """The mean when the linear predictor is normal about `eta`."""
        if not np.any(variance):
            return self.mean(eta)
        spread = np.sqrt(variance) * (not self.link.has_pole)
        return _WEIGHTS @ self.mean(eta + _NODES[:, None] * spread)

    def averaged_slope(self, eta: Array, variance: Array | float) -> Array:
        """The derivative of `averaged_mean` in η."""
        if self.link.has_pole or not np.any(variance):
            return self.link.slope(eta)
        return _WEIGHTS @ self.link.slope(eta + _NODES[:, None] * np.sqrt(variance))

    def spread_over_first_order(self, eta: Array, error: Array) -> Array:
        """The standard deviation of the mean when η has this normal error, over error·|slope|."""
        if self.link.has_pole:
            return np.ones(len(eta))
        means, first_order = self.mean(eta + _NODES[:, None] * error), error * np.abs(self.link.slope(eta))
        spread = np.sqrt(_WEIGHTS @ (means - _WEIGHTS @ means) ** 2)
        return np.divide(spread, first_order, out=np.ones(len(eta)), where=first_order > 0)

    def theta(self, eta: Array) -> Array:
        return eta if self.has_own_link else self.distribution.link.converted(self.link, eta)

    def _theta_slope(self, eta: Array, theta: Array) -> Array:
        """dθ/dη. It is zero where the link has left the distribution's range of means."""
        inside = (np.abs(theta) < LARGEST_EXPONENT - 1) | (self.distribution.means == REAL)
        return inside * self.link.slope(eta) / self.distribution.link.slope(theta)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        """As those of the distribution, but in η."""
        theta = self.theta(eta)
        deviance, gradient, curvature = self.distribution.derivatives(y, theta)
        if self.has_own_link and not (curvature < 0).any():
            return deviance, gradient, curvature
        slope = self._theta_slope(eta, theta)
        bend = self.link.bend(eta) - self.distribution.link.bend(theta) * slope
        curvature = (curvature * slope - gradient * bend) * slope
        return deviance, gradient * slope, np.maximum(curvature, _LEAST_CURVATURE * self.information(eta))

    def deviance(self, y: Array, eta: Array) -> Array:
        return self.distribution.derivatives(y, self.theta(eta))[0]

    def variance(self, eta: Array) -> Array:
        return self.distribution.variance(self.theta(eta))

    def pearson(self, y: Array, eta: Array, precisions: Array) -> Array:
        """Residuals whose variance is the scale."""
        return (y - self.mean(eta)) * np.sqrt(precisions / self.variance(eta))

    def information(self, eta: Array) -> Array:
        """The expected curvature."""
        theta = self.theta(eta)
        slope = self.distribution.link.slope(theta)
        slope = slope if self.has_own_link else slope * self._theta_slope(eta, theta)
        return slope * (slope / self.distribution.variance(theta))

    def start(self, y: Array, average: float, constant: Array) -> Array:
        """The η to expand about before anything is fitted."""
        return self.distribution.start(y, average, constant) if self.has_own_link else constant

    def covariation(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        """The distribution's, for the score in η."""
        theta = self.theta(eta)
        own = self.distribution.covariation(y, theta, weights, scale)
        return own if self.has_own_link else own * self._theta_slope(eta, theta) ** 2

    def residual_variance(self, mean: float, scale: Array) -> Array:
        """The variance, on the scale of η, of a response with this mean."""
        if self.link.latent_variance is not None:
            return self.link.latent_variance * scale
        eta = self.link.linear(np.array(mean))
        theta = self.theta(eta)
        return self.distribution.residual_variance(theta, scale) / self._theta_slope(eta, theta) ** 2
