"""Expectation propagation, the fit for discrete responses with random terms.

With few such responses for each random effect, the posterior is far from normal about its mode, and Laplace's
approximation makes the variance, and with it every other effect, too small. Here each row's likelihood is
replaced by a Gaussian site, exp(ν·η − τ·η²/2), chosen so that the row's posterior has the right mean and
variance. The sites are working data for the usual system, and at their fixed point its REML gradient is
exact.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ssanova.solver.approximations import Approximation
from ssanova.solver.criteria import REML, Score
from ssanova.solver.likelihood import Derivatives, Likelihood
from ssanova.solver.posterior import leverage_function
from ssanova.solver.problem import ChunkRows, Predictor, Problem
from ssanova.solver.reweighting import MOST_STEPS, ROUNDING
from ssanova.solver.search import ACCEPTABLE
from ssanova.solver.system import System
from ssanova.support.arrays import Array
from ssanova.support.hyperparameters import Hyperparameter

ROW = "(row)"  # The key of each row's number among its values. Propagation needs it to find the row's site.
LARGEST_VARIANCE = 100.0  # On the logit scale: a heritability of 0.97. The grid resolves no more.
_GRID = np.linspace(-6, 6, 25)  # In standard deviations of a row's current posterior.
_MOMENTS = _GRID ** np.arange(3)[:, None] / np.exp(-(_GRID**2) / 2).sum()
_MOST_LOST = 0.95
_UNDAMPED_SWEEPS, _DAMPING = 8, 0.6


@dataclass(frozen=True, eq=False)
class Sites(Likelihood):
    """`table` has each row's τ and ν, and the constant that makes its site integrate as it should."""

    source: Likelihood
    table: Array
    independent = False

    @property
    def exact(self) -> Likelihood:
        return self.source

    @property
    def quadratic(self) -> bool:
        return True

    @property
    def hyperparameters(self) -> Mapping[str, Hyperparameter]:
        return self.source.hyperparameters

    def changed(self, name: str, value: float) -> Self:
        source = self.source.changed(name, value)
        return replace(self, family=source.family, source=source)

    def start(self, chunk: Any, average: float, constant: Array) -> Array:
        return constant

    def derivatives(self, chunk: Any, eta: Array) -> Derivatives:
        (precision, shift, constant), mixing = self.table[:, chunk.units().values[ROW]], None
        if not self.source.independent:  # A subject with missing covariates has one site, for its average.
            found = self.source.derivatives(chunk, eta)
            eta, mixing = found.eta, found.mixing
        deviance, gradient = constant.sum() + (precision * eta - 2 * shift) @ eta, shift - precision * eta
        gradient = gradient if mixing is None else gradient @ mixing
        return Derivatives(deviance, deviance, gradient, precision, eta, gradient * (mixing is None), mixing)


class Propagation(Approximation):
    """It starts from the sites or the working data of the system that it is given. The scale must be held."""

    name = "expectation propagation"
    exact_hessian = False

    def evaluate(self, problem: Problem, reml: REML, system: System) -> Score:
        scale = reml.scale(system)
        for sweep in range(MOST_STEPS):
            sites, mismatch = _swept(problem, system, scale, 1.0 if sweep < _UNDAMPED_SWEEPS else _DAMPING)
            system = problem.equations(sites, Predictor(problem, system.coefficients)).solved(
                system.prior, system.rho
            )
            if mismatch < 3 * ACCEPTABLE:
                break
        score, noise = reml(system), sites.family.link.latent_variance
        if noise is None:
            return score
        if sites.family.distribution.binary:
            # One trial's spread says nothing of a variance, whatever its site suggests. So the curvature is
            # that of a model whose scale is free.
            slope = system.penalties * system.prior.random
            spread = np.outer(slope, slope) / reml.freedom(system)
            share = min(
                1,
                _MOST_LOST
                / max(slope @ np.linalg.pinv(score.hessian) @ slope / reml.freedom(system), ROUNDING),
            )
            score = score._replace(hessian=score.hessian - share * spread)
        # Every effect on the link scale grows with the latent spread. A flat prior on the unpenalised ones
        # would reward that without end, so it is flat in units of that spread. The 2 is the variance's own.
        variances = np.zeros(len(system.rho))
        for j, subspace in enumerate(problem.basis.subspaces):
            variances[j] = subspace.variances.sum() * system.prior.random[j] * np.exp(-system.rho[j])
        latent, power = noise + variances.sum(), system.prior.free_count + 2
        value, gradient = score.value + power * np.log(latent), score.gradient - power * variances / latent
        return score._replace(value=value, gradient=gradient)


def _swept(problem: Problem, system: System, scale: float, step: float) -> tuple[Sites, float]:
    """Sites that have moved toward the likelihood's moments, and how far the posterior was from those."""
    likelihood, variances = system.equations.likelihood, leverage_function(problem, system)
    family = likelihood.family

    def matched(chunk: Any, rows: ChunkRows, found: Derivatives) -> tuple[list[Array], float]:
        mean, precision, variance = found.eta, found.weights, variances(rows.mixed(found.mixing))
        if likelihood.exact is likelihood:
            gradient = chunk.weights * family.derivatives(chunk.response, mean)[1]
        else:
            gradient = likelihood.table[1, chunk.units().values[ROW]] - precision * mean  # type: ignore[attr-defined]
        spread = np.sqrt(scale * variance)
        gaps = _GRID[:, None] * spread
        # The deviance beyond the site's, which is zero at the mean.
        excess = chunk.weights * family.deviance(chunk.response, mean + gaps) - gaps * (
            precision * gaps - 2 * gradient
        )
        logs = excess / (-2 * scale) - _GRID[:, None] ** 2 / 2
        top = logs.max(axis=0)
        mass, first, second = _MOMENTS @ np.exp(logs - top)
        move, ratio = first / mass, np.maximum(second / mass - (first / mass) ** 2, ACCEPTABLE * 10)
        change = np.maximum(step * (1 / ratio - 1) / variance, (ROUNDING - 1) * precision)
        pull = step * move * spread / (variance * ratio)
        # The constant belongs to the new site, and to the same cavity.
        stretch = 1 + change * variance
        constant = pull**2 * variance / stretch - scale * (2 * (np.log(mass) + top) + np.log(stretch))
        precision, gradient = precision + change, gradient + pull
        table = np.array(
            [precision, gradient + precision * mean, constant + (precision * mean + 2 * gradient) * mean]
        )
        return [table], float(move @ move + np.square(step * (ratio - 1))[change + precision > 0].sum() / 2)

    tables, mismatch = Predictor(problem, system.coefficients).total(likelihood, matched)
    return Sites(family, likelihood.exact, np.hstack(tables)), mismatch
