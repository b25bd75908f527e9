"""The likelihood of subjects whose covariates are a mixture over nodes.

Subject i has nodes j with prior weights π_ij, and likelihood Σ_j π_ij·p(y_i | η_ij). The posterior weights
are w_ij ∝ π_ij·p(y_i | η_ij). The unit, for tuning and for the information, is the subject.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array
from scipy.special import expit

from ssanova.solver.families import Family, Gaussian
from ssanova.solver.likelihood import Derivatives, Likelihood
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
            values, weights = take_values(self.values, nodes), self.weights[subjects]
            pieces.append(type(self)(values, self.response[subjects], weights, self.offset[nodes], bounds))
        return pieces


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


class Mixture(Likelihood):
    """`reweigh` is the covariate model's EM step: it takes posterior weights and returns prior ones."""

    independent = False

    def __init__(self, family: Family, prior: Array, reweigh: Callable[[Array], Array]) -> None:
        self.family, self.prior, self.reweigh = family, prior, reweigh
        self.posterior = prior.copy()

    @property
    def quadratic(self) -> bool:
        return False

    def start(self, chunk: Any, average: float, offset: Array) -> Array:
        return self.family.start(np.zeros(len(offset)), average, offset)

    def update(self, edf: float) -> bool:
        self.prior = self.reweigh(self.posterior)
        return True

    def for_errors(self, random: bool) -> Likelihood | None:
        return None if random else _Observed(self)  # One subject's information may be negative.


class _Observed(Likelihood):
    """A mixture with its observed information: that of complete data, less the variance of the score.

    It may be indefinite away from the maximum, so it serves for the final standard errors only.
    """

    independent = False

    def __init__(self, mixture: Mixture) -> None:
        self.family, self.mixture = mixture.family, mixture

    @property
    def held_scale(self) -> float | None:
        return self.mixture.held_scale

    def derivatives(self, chunk: NodeObservations, eta: Array) -> Derivatives:
        found, segments = self.mixture.derivatives(chunk, eta), Segments(chunk.bounds)
        _, score, curvature = self.family.derivatives(segments.spread(chunk.response), eta)
        weights, lost = segments.spread(chunk.weights), (segments.sizes > 1) / (self.held_scale or 1)
        # A Gaussian weight is a precision. A Bernoulli one counts copies of the subject.
        lost = lost if self.family.has_scale else lost / chunk.weights
        own = (
            self.mixture.posterior[chunk.nodes]
            * weights
            * (curvature - segments.spread(lost) * weights * score**2)
        )
        mixing = scipy.sparse.vstack(
            [scipy.sparse.eye_array(len(eta)), segments.matrix(found.gradient)], "csr"
        )
        return found._replace(weights=np.append(own, lost), mixing=mixing)


class BernoulliMixture(Mixture):
    """A subject is one Bernoulli trial, whose chance is the average over its nodes.

    Its unit's linear predictor is the logit of that chance, so the curvature is Fisher's information.
    """

    def derivatives(self, chunk: NodeObservations, eta: Array) -> Derivatives:
        segments, prior = Segments(chunk.bounds), self.prior[chunk.nodes]
        eta = np.clip(eta, -200, 200)
        failing = expit(-eta)
        successes, failures = prior * expit(eta), prior * failing
        success, failure = segments.sum(successes), segments.sum(failures)
        observed = np.where(segments.spread(chunk.response) > 0, successes, failures)
        self.posterior[chunk.nodes] = observed / segments.spread(
            np.where(chunk.response > 0, success, failure)
        )
        slopes = successes * failing / segments.spread(success * failure)
        units = super().derivatives(chunk, np.log(success / failure))
        gradient = slopes * segments.spread(units.gradient)
        return units._replace(
            gradient=gradient, noise=segments.where_complete(gradient), mixing=segments.matrix(slopes)
        )


class GaussianMixture(Mixture):
    """A subject's score is g·z̄ + t: z̄ is its posterior mean row, g its posterior mean residual, and t their
    covariance. With c its observed information about its own level, c·z̄·z̄′ + t·t′ has the expectation of
    the observed information, but is never indefinite. So a subject is two units, z̄ and t.
    """

    def __init__(self, prior: Array, reweigh: Callable[[Array], Array], rows: NodeObservations) -> None:
        super().__init__(Gaussian(), prior, reweigh)
        self.count, self.squares = len(rows.response), np.zeros(len(prior))
        spread = rows.weights @ (rows.response - np.average(rows.response, weights=rows.weights)) ** 2
        self.scale = float(spread / self.count) or 1.0
        self.least_scale = 1e-6 * self.scale  # The nodes cannot resolve less noise.

    @property
    def held_scale(self) -> float:
        return self.scale

    def update(self, edf: float) -> bool:
        self.scale = max(self.squares.sum() / max(self.count - edf, 1), self.least_scale)
        return super().update(edf)

    def derivatives(self, chunk: NodeObservations, eta: Array) -> Derivatives:
        segments = Segments(chunk.bounds)
        residual = segments.spread(chunk.response) - eta
        score = segments.spread(chunk.weights) * residual
        logs = np.log(np.maximum(self.prior[chunk.nodes], 1e-300)) - score * residual / (2 * self.scale)
        posterior, log_likelihood = segments.normalised(logs)
        self.posterior[chunk.nodes], gradient = posterior, posterior * score
        self.squares[chunk.nodes] = squares = gradient * residual
        covariance = gradient - posterior * segments.spread(segments.sum(gradient))
        level = chunk.weights - segments.sum(covariance * score) / self.scale
        incomplete = segments.sizes > 1
        weights = np.append(
            np.maximum(level, _LEAST_INFORMATION * chunk.weights), np.full(incomplete.sum(), 1 / self.scale)
        )
        mixing = scipy.sparse.vstack(
            [segments.matrix(posterior), segments.matrix(covariance)[incomplete]], "csr"
        )
        deviance, noise = -2 * self.scale * log_likelihood.sum(), segments.where_complete(gradient)
        return Derivatives(deviance, squares.sum(), gradient, weights, eta, noise, mixing)
