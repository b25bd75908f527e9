"""What the solver and the reports need to know of a response's distribution.

A distribution is written in θ, the linear predictor under its own default link, so that nothing saturates
where the mean rounds to 0 or 1. The methods work row by row. Unless they take them, the weight and the
scale are 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

import numpy as np

from ssanova.families.links import Link, MeanRange
from ssanova.support.arrays import Array
from ssanova.support.hyperparameters import Hyperparameter


class ScaleRule(IntEnum):
    """Where the scale comes from. Of the rules that parts of the data call for, the greatest holds."""

    KNOWN = 0  # It is 1.
    TESTED = 1  # It is 1, unless the data are overdispersed.
    ESTIMATED = 2


@dataclass(frozen=True)
class Distribution(ABC):
    """Its variance is scale·`variance`/weight. Its fields, if any, are named in `hyperparameters`."""

    name: ClassVar[str]
    support: ClassVar[str]  # The possible responses, in words.
    means: ClassVar[MeanRange]
    link: ClassVar[Link]
    hyperparameters: ClassVar[Mapping[str, Hyperparameter]] = {}
    # If so, a response can lie at an end of `means`, and a scale makes it only a quasi-likelihood.
    discrete: ClassVar[bool] = False
    binary: ClassVar[bool] = False  # Whether a row is one trial, so that a weight cannot be a precision.
    canonical: ClassVar[bool] = False  # Whether the curvature in θ does not depend on the response.
    quadratic: ClassVar[bool] = False  # Whether it does not depend on θ either.

    @abstractmethod
    def derivatives(self, y: Array, theta: Array) -> tuple[Array, Array, Array]:
        """The deviance, the log-likelihood's derivative, and minus its second derivative."""

    @abstractmethod
    def variance(self, theta: Array) -> Array:
        """The variance of the response."""

    @abstractmethod
    def allows(self, y: Array) -> Array:
        """Whether each response is possible."""

    @abstractmethod
    def saturated(self, y: Array, weights: Array, scale: float) -> Array:
        """The log-likelihood of a perfect fit."""

    @abstractmethod
    def cumulative(self, y: Array, mean: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        """The chances of a response below `y`, and of one that is at most `y`."""

    def at_most(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        """The chance of a response that is at most `y`, where counts stay whole whatever the scale."""
        # A scale makes the steps of `cumulative` that much longer. The shift keeps their middles in place.
        return self.cumulative(y + self.discrete * (1 - scale) / (2 * weights), mean, weights, scale)[1]

    def start(self, y: Array, average: float, constant: Array) -> Array:
        """The θ to expand about before anything is fitted. `constant` is that of the average response."""
        return constant

    def scale_rule(self, y: Array, weights: Array) -> ScaleRule:
        return ScaleRule.KNOWN if self.discrete else ScaleRule.ESTIMATED

    def excess_spread(self, y: Array, theta: Array, weights: Array) -> tuple[Array, Array]:
        """For a scale that is `TESTED`: evidence against 1, whose mean is then 0, and half its variance."""
        return weights * (y - self.link.mean(theta)) ** 2 / self.variance(theta) - 1, np.ones(len(y))

    def residual_variance(self, theta: Array, scale: Array) -> Array:
        """The response's variance on the scale of θ, to set beside those of random effects."""
        return scale * self.variance(theta) / self.link.slope(theta) ** 2

    def covariation(self, y: Array, theta: Array, weights: Array, scale: float) -> Array:
        """GACV's estimate of the covariance of the response with the score."""
        natural_slope = self.link.slope(theta) / self.variance(theta)
        return weights**2 * y * natural_slope * self.derivatives(y, theta)[1]

    def replicates(self, y: Array, weights: Array) -> Array:
        """How many observations each row stands for when GACV leaves one out."""
        return np.ones_like(weights)


def is_whole(values: Array) -> bool:
    """Whether all are whole numbers, as nearly as single precision can say."""
    return bool(np.allclose(values, np.round(values), rtol=1e-6, atol=1e-6))
