"""Successes among trials, as a proportion. The weights are the numbers of trials."""

import numpy as np
from scipy.special import betainc, expit, gammaln, xlogy

from ssanova.families.distribution import Distribution, ScaleRule, is_whole
from ssanova.families.links import PROBABILITY, TINY, Logit
from ssanova.support.arrays import Array


class Bernoulli(Distribution):
    name = "bernoulli"
    support = "0 and 1, booleans or two labels"
    means, link = PROBABILITY, Logit()
    discrete = binary = canonical = True

    def derivatives(self, y: Array, theta: Array) -> tuple[Array, Array, Array]:
        odds = np.exp(-np.abs(theta))  # Of the less likely outcome.
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        surprise = y - ~np.signbit(theta)
        gradient = surprise + np.copysign(rarer, theta)
        return 2 * (np.log1p(odds) - surprise * theta), gradient, rarer * likelier

    def variance(self, theta: Array) -> Array:
        return self.link.slope(theta)

    def allows(self, y: Array) -> Array:
        return (y == 0) | (y == 1)

    def saturated(self, y: Array, weights: Array, scale: float) -> Array:
        orderings = gammaln(weights + 1) - gammaln(weights * y + 1) - gammaln(weights * (1 - y) + 1)
        return orderings - weights * _entropy(y)

    def cumulative(self, y: Array, mean: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        trials = weights / scale

        def fewer_than(count: Array) -> Array:
            return betainc(np.maximum(trials - count + 1, TINY), np.maximum(count, TINY), 1 - mean)

        return fewer_than(trials * y), fewer_than(trials * y + 1)

    def covariation(self, y: Array, theta: Array, weights: Array, scale: float) -> Array:
        return scale * weights * y * expit(-theta)

    def replicates(self, y: Array, weights: Array) -> Array:
        return weights


class Binomial(Bernoulli):
    name = "binomial"
    support = "proportions from 0 to 1, with the trials as weights="
    binary = False

    def derivatives(self, y: Array, theta: Array) -> tuple[Array, Array, Array]:
        loss, gradient, curvature = super().derivatives(y, theta)
        return loss - 2 * _entropy(y), gradient, curvature

    def allows(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def scale_rule(self, y: Array, weights: Array) -> ScaleRule:
        if not is_whole(weights * y):
            return ScaleRule.ESTIMATED
        return ScaleRule.TESTED if weights.max() > 1 else ScaleRule.KNOWN

    def excess_spread(self, y: Array, theta: Array, weights: Array) -> tuple[Array, Array]:
        """Farrington's form, which one success where few are expected does not upset."""
        mean, pearson = expit(theta), super().excess_spread(y, theta, weights)[0]
        return pearson - (1 - 2 * mean) * (y - mean) / self.variance(theta), np.maximum(1 - 1 / weights, 0)


class QuasiBinomial(Binomial):
    name = "quasibinomial"

    def scale_rule(self, y: Array, weights: Array) -> ScaleRule:
        return ScaleRule.ESTIMATED


def _entropy(y: Array) -> Array:
    return -xlogy(y, y) - xlogy(1 - y, 1 - y)
