"""The likelihood of a chunk of rows: value, gradient and curvature, summed over independent units.

A unit is usually a row. Where it draws on several rows, `mixing` R says how, and the curvature in the rows'
linear predictors is R′·diag(weights)·R.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

from scipy.sparse import csr_array

from ssanova.families import Family
from ssanova.families.links import TINY
from ssanova.support.arrays import Array
from ssanova.support.hyperparameters import Hyperparameter

# Gives a function of a chunk and its linear predictor, for each chunk of a fit.
EachChunk = Callable[[Callable[[Any, Array], Any]], list[Any]]


class Derivatives(NamedTuple):
    deviance: float  # −2·scale·log-likelihood, from a perfect fit.
    misfit: float  # The deviance, or for a mixture its posterior mean over the components.
    gradient: Array  # Of the log-likelihood, for each row.
    weights: Array  # The curvature of each unit.
    eta: Array  # The linear predictor of each unit.
    noise: Array  # For each row, a residual that is white if the model is right; zero if it has none.
    mixing: csr_array | None = None


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Independent rows from one family."""

    family: Family
    independent: ClassVar[bool] = True  # Whether each unit is one row.

    @property
    def exact(self) -> "Likelihood":
        """The likelihood that this one stands in for, if any."""
        return self

    @property
    def quadratic(self) -> bool:
        """Whether one pass over the rows describes it everywhere."""
        return self.family.quadratic

    @property
    def held_scale(self) -> float | None:
        """The scale, if the likelihood's shape depends on it, so that a criterion cannot estimate it."""
        return None

    @property
    def hyperparameters(self) -> Mapping[str, Hyperparameter]:
        return self.family.distribution.hyperparameters

    @property
    def values(self) -> dict[str, float]:
        """Those of the hyperparameters."""
        return self.family.hyperparameters

    def changed(self, name: str, value: float) -> Self:
        """With another value of a hyperparameter."""
        distribution = replace(self.family.distribution, **{name: value})
        return replace(self, family=replace(self.family, distribution=distribution))

    @property
    def prior_cost(self) -> float:
        """−2 log of the hyperparameters' prior."""
        return 0.0

    def averaging(self, chunk: Any) -> csr_array | None:
        """Where covariates are missing, each subject's prior weights on its rows."""
        return None

    def derivatives(self, chunk: Any, eta: Array) -> Derivatives:
        deviance, gradient, curvature = self.family.derivatives(chunk.response, eta)
        total = float(chunk.weights @ deviance)
        gradient = chunk.weights * gradient
        return Derivatives(total, total, gradient, chunk.weights * curvature, eta, gradient)

    def pearson(self, chunk: Any, found: Derivatives) -> float:
        """The sum of squared Pearson residuals."""
        if self.family.quadratic:
            return found.misfit
        if self.family.canonical and self.independent:
            return float(found.gradient @ (found.gradient / (found.weights + TINY)))
        return self.residual_moments(chunk, found)[1]

    def residual_moments(self, chunk: Any, found: Derivatives) -> tuple[float, float, float]:
        """The number of observations, and the sums of their Pearson residuals' second and fourth powers."""
        squares = self.family.pearson(chunk.response, found.eta, chunk.precisions) ** 2
        return chunk.counts.sum(), chunk.counts @ squares, chunk.counts @ squares**2

    def start(self, chunk: Any, average: float, constant: Array) -> Array:
        """The linear predictor to expand about first."""
        return self.family.start(chunk.response, average, constant)

    def saturated(self, chunk: Any, scale: float) -> float:
        """The log-likelihood of a perfect fit."""
        return float(
            chunk.counts @ self.family.distribution.saturated(chunk.response, chunk.precisions, scale)
        )

    def for_errors(self, random: bool) -> "Likelihood":
        """The likelihood whose curvature gives the standard errors."""
        return self if self.family.canonical or not self.independent else _Expected(self.family)

    def adapted(self, each: EachChunk, edf: float) -> Self:
        """With whatever it estimates by EM brought up to date with a fit."""
        return self


class _Expected(Likelihood):
    """With Fisher's information, as other packages report it. Newton's method does better on the observed."""

    def derivatives(self, chunk: Any, eta: Array) -> Derivatives:
        return super().derivatives(chunk, eta)._replace(weights=chunk.weights * self.family.information(eta))
