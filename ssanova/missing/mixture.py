"""The likelihood of subjects whose covariates are a mixture over nodes.

Subject i has nodes j with prior weights π_ij, and likelihood Σ_j π_ij·p(y_i | η_ij). The posterior weights
are w_ij ∝ π_ij·p(y_i | η_ij). The unit, for tuning and for the information, is the subject.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from ssanova.families.links import TINY
from ssanova.missing.covariates import CovariateModel
from ssanova.solver.likelihood import Derivatives, EachChunk, Likelihood
from ssanova.solver.sample import Observations, even_chunks, take_values
from ssanova.support.arrays import Array

_LEAST_INFORMATION = 0.01


@dataclass(frozen=True, eq=False)
class NodeObservations(Observations):
    """`values` and `offset` have a row for each node, the rest for each subject.

    `bounds` gives each subject's first node, and the end of the last, among all the nodes of the fit.
    """

    bounds: Array

    @property
    def nodes(self) -> slice:
        return slice(self.bounds[0], self.bounds[-1])

    def split(self, size: int) -> list[Self]:
        pieces = []
        for subjects in even_chunks(
            len(self.response), max(1, size * len(self.response) // len(self.offset))
        ):
            bounds = self.bounds[subjects.start : subjects.stop + 1]
            nodes = slice(bounds[0] - self.bounds[0], bounds[-1] - self.bounds[0])
            own = self.response[subjects], self.weights[subjects], self.counts[subjects]
            pieces.append(type(self)(take_values(self.values, nodes), *own, self.offset[nodes], bounds))
        return pieces

    def for_values(self, array: Array) -> Array:
        return Segments(self.bounds).spread(array)

    def units(self) -> Observations:
        first = self.bounds[:-1] - self.bounds[0]
        values, offset = take_values(self.values, first), self.offset[first]
        return Observations(values, self.response, self.weights, self.counts, offset)


class Segments:
    """Operations on the nodes of each subject."""

    def __init__(self, bounds: Array) -> None:
        self.bounds, self.sizes = bounds - bounds[0], np.diff(bounds)

    def sum(self, values: Array) -> Array:
        return np.add.reduceat(values, self.bounds[:-1])

    def spread(self, values: Array) -> Array:
        return np.repeat(values, self.sizes)

    def where_complete(self, values: Array) -> Array:
        """The values of subjects with one node, and zero for the rest."""
        return values * self.spread(self.sizes == 1)

    def normalised(self, logs: Array) -> tuple[Array, Array]:
        """Weights in proportion to exp(logs), and the log of each subject's sum."""
        top = np.maximum.reduceat(logs, self.bounds[:-1])
        weights = np.exp(logs - self.spread(top))
        totals = self.sum(weights)
        return weights / self.spread(totals), top + np.log(totals)

    def matrix(self, values: Array) -> csr_array:
        """The (subjects, nodes) matrix that sums with these weights."""
        return csr_array((values, np.arange(len(values)), self.bounds), shape=(len(self.sizes), len(values)))


@dataclass(frozen=True, eq=False)
class NodePrior:
    """A covariate model at the nodes. Its variables from `first` on are incomplete."""

    model: CovariateModel
    first: int
    regressors: Array
    log_volume: Array
    segments: Segments
    counts: Array

    @cached_property
    def weights(self) -> Array:
        density = self.model.log_density(self.regressors, self.first)
        return self.segments.normalised(self.log_volume + density)[0]

    def refitted(self, posterior: Array) -> "NodePrior":
        """One step of EM."""
        weights, chosen = (
            posterior * self.segments.spread(self.counts),
            range(self.first, len(self.model.variables)),
        )
        return replace(self, model=self.model.improved(self.regressors, weights, chosen))


@dataclass(frozen=True, eq=False)
class Mixture(Likelihood):
    prior: NodePrior
    independent = False

    @property
    def quadratic(self) -> bool:
        return False

    def start(self, chunk: Any, average: float, constant: Array) -> Array:
        return constant

    def averaging(self, chunk: NodeObservations) -> csr_array:
        return Segments(chunk.bounds).matrix(self.prior.weights[chunk.nodes])

    def posterior(self, chunk: NodeObservations, eta: Array) -> tuple[Array, Array]:
        """The nodes' weights, and each subject's log-likelihood from that of a perfect fit."""
        segments = Segments(chunk.bounds)
        deviance = self.family.derivatives(segments.spread(chunk.response), eta)[0]
        deviance *= segments.spread(chunk.precisions) / (self.held_scale or 1)
        return segments.normalised(np.log(np.maximum(self.prior.weights[chunk.nodes], TINY)) - deviance / 2)

    def adapted(self, each: EachChunk, edf: float) -> Self:
        posterior = np.concatenate(each(lambda chunk, eta: self.posterior(chunk, eta)[0]))
        return replace(self, prior=self.prior.refitted(posterior))

    def for_errors(self, random: bool) -> Likelihood:
        return self if random else _Observed(self.family, self)  # One subject's information may be negative.


@dataclass(frozen=True, eq=False)
class _Observed(Likelihood):
    """A mixture with its observed information: that of complete data, less the variance of the score.

    It may be indefinite away from the maximum, so it serves for the final standard errors only.
    """

    mixture: Mixture
    independent = False

    def derivatives(self, chunk: NodeObservations, eta: Array) -> Derivatives:
        found, segments = self.mixture.derivatives(chunk, eta), Segments(chunk.bounds)
        _, score, curvature = self.family.derivatives(segments.spread(chunk.response), eta)
        weights = segments.spread(chunk.weights)
        lost = (segments.sizes > 1) / (self.mixture.held_scale or 1) / chunk.counts
        own = weights * (curvature - segments.spread(lost) * weights * score**2)
        mixing = scipy.sparse.vstack(
            [scipy.sparse.eye_array(len(eta)), segments.matrix(found.gradient)], "csr"
        )
        own *= self.mixture.posterior(chunk, eta)[0]
        return found._replace(weights=np.append(own, lost), mixing=mixing)


class BernoulliMixture(Mixture):
    """A subject is one Bernoulli trial, whose chance is the average over its nodes.

    Its unit's linear predictor is the link of that chance, so the curvature is Fisher's information.
    """

    def derivatives(self, chunk: NodeObservations, eta: Array) -> Derivatives:
        segments, prior, link = Segments(chunk.bounds), self.prior.weights[chunk.nodes], self.family.link
        averaged = link.linear(np.clip(segments.sum(prior * self.family.mean(eta)), TINY, 1 - 1e-15))
        averaged = np.where(segments.sizes == 1, eta[segments.bounds[:-1]], averaged)
        slopes = prior * link.slope(eta) / segments.spread(link.slope(averaged))
        units = super().derivatives(chunk, averaged)
        gradient = slopes * segments.spread(units.gradient)
        return units._replace(
            gradient=gradient, noise=segments.where_complete(gradient), mixing=segments.matrix(slopes)
        )


@dataclass(frozen=True, eq=False)
class GaussianMixture(Mixture):
    """A subject's score is g·z̄ + t: z̄ is its posterior mean row, g its posterior mean residual, and t their
    covariance. With c its observed information about its own level, c·z̄·z̄′ + t·t′ has the expectation of
    the observed information, but is never indefinite. So a subject is two units, z̄ and t.

    The scale is estimated by EM, between the `bounds`.
    """

    scale: float
    bounds: tuple[float, float]

    @property
    def held_scale(self) -> float:
        return self.scale

    def adapted(self, each: EachChunk, edf: float) -> Self:
        def moments(chunk: NodeObservations, eta: Array) -> tuple[Array, Any]:
            segments, posterior = Segments(chunk.bounds), self.posterior(chunk, eta)[0]
            return posterior, segments.sum(
                posterior * (segments.spread(chunk.response) - eta) ** 2
            ) @ chunk.weights

        posteriors, squares = zip(*each(moments), strict=True)
        scale = float(np.clip(sum(squares) / max(self.prior.counts.sum() - edf, 1), *self.bounds))
        return replace(self, prior=self.prior.refitted(np.concatenate(posteriors)), scale=scale)

    def derivatives(self, chunk: NodeObservations, eta: Array) -> Derivatives:
        segments, (posterior, log_likelihood) = Segments(chunk.bounds), self.posterior(chunk, eta)
        residual = segments.spread(chunk.response) - eta
        score = segments.spread(chunk.weights) * residual
        gradient, per_copy = posterior * score, 1 / (self.scale * chunk.counts)
        covariance = gradient - posterior * segments.spread(segments.sum(gradient))
        level = chunk.weights - segments.sum(covariance * score) * per_copy
        incomplete = segments.sizes > 1
        weights = np.append(np.maximum(level, _LEAST_INFORMATION * chunk.weights), per_copy[incomplete])
        mixing = scipy.sparse.vstack(
            [segments.matrix(posterior), segments.matrix(covariance)[incomplete]], "csr"
        )
        deviance, noise = -2 * self.scale * (chunk.counts @ log_likelihood), segments.where_complete(gradient)
        return Derivatives(deviance, gradient @ residual, gradient, weights, eta, noise, mixing)
