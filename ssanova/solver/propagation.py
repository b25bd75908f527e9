"""The marginal likelihood by expectation propagation, for the variance of a binary family effect.

With one binary response for each random effect, Laplace's approximation makes that variance several times too
small. Here each row's likelihood is replaced by a Gaussian site, exp(ν·η − τ·η²/2), chosen so that the row's
posterior has the right mean and variance. The sites are working data for the usual system, and at their fixed
point its REML gradient is exact.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ssanova.families import Family
from ssanova.solver.approximations import Approximation
from ssanova.solver.criteria import REML, Score
from ssanova.solver.likelihood import Derivatives, Likelihood
from ssanova.solver.posterior import leverage_function
from ssanova.solver.problem import Predictor, Problem
from ssanova.solver.reweighting import MOST_STEPS
from ssanova.solver.search import ACCEPTABLE, FINE
from ssanova.solver.system import System
from ssanova.support.arrays import Array

LARGEST_VARIANCE = 100.0  # On the logit scale: a heritability of 0.97. The grid resolves no more.
_GRID = np.linspace(-5, 5, 41)
_GRID_WEIGHTS = np.exp(-(_GRID**2) / 2) / np.exp(-(_GRID**2) / 2).sum()
_DAMPING = 0.85


class _Sites(NamedTuple):
    """A chunk's τ and ν, and the constant that makes them integrate as the likelihood does.

    A subject with missing covariates stays linearised: its η is `offset` plus `mixing` times its rows'.
    """

    precision: Array
    shift: Array
    constant: float
    mixing: csr_array | None
    offset: Array


@dataclass(frozen=True, eq=False)
class _SiteLikelihood(Likelihood):
    sites: Mapping[Any, _Sites]
    independent = False

    @property
    def quadratic(self) -> bool:
        return True

    def start(self, chunk: Any, average: float, constant: Array) -> Array:
        return constant

    def derivatives(self, chunk: Any, eta: Array) -> Derivatives:
        precision, shift, constant, mixing, offset = self.sites[chunk]
        eta = offset + (eta if mixing is None else mixing @ eta)
        deviance, gradient = constant + (precision * eta - 2 * shift) @ eta, shift - precision * eta
        gradient = gradient if mixing is None else gradient @ mixing
        return Derivatives(deviance, deviance, gradient, precision, eta, gradient, mixing)


class Propagation(Approximation):
    """It starts from the working data of another approximation's fit."""

    name = "expectation propagation"
    exact_hessian = False

    def evaluate(self, problem: Problem, reml: REML, system: System) -> Score:
        for _ in range(MOST_STEPS):
            likelihood, mismatch = _swept(problem, system)
            system = problem.equations(likelihood, None).solved(system.prior, system.rho)
            if mismatch < ACCEPTABLE / 5:
                break
        # Every effect on the link scale grows with the latent spread. A flat prior on the unpenalised ones
        # would reward that without end, so it is flat on effects in units of that spread.
        totals = np.array([subspace.variances.sum() for subspace in problem.basis.subspaces])
        variances = totals * system.prior.random * np.exp(-system.rho)
        latent = (likelihood.family.link.latent_variance or 0) + variances.sum()
        score, free = reml(system), system.prior.free_count
        value, gradient = score.value + free * np.log(latent), score.gradient - free * variances / latent
        return score._replace(value=value, gradient=gradient)


def _swept(problem: Problem, system: System) -> tuple[_SiteLikelihood, float]:
    """Sites that have moved toward the likelihood's moments, and how far the posterior was from those."""
    likelihood, variances = system.equations.likelihood, leverage_function(problem, system)

    def matched(chunk: Any, eta: Array) -> tuple[Any, _Sites, float]:
        found = likelihood.derivatives(chunk, eta)
        if isinstance(likelihood, _SiteLikelihood):
            sites = likelihood.sites[chunk]
        else:
            gradient = chunk.weights * likelihood.family.derivatives(chunk.response, found.eta)[1]
            offset = found.eta - (eta if found.mixing is None else found.mixing @ eta)
            sites = _Sites(found.weights, gradient + found.weights * found.eta, 0.0, found.mixing, offset)
        variance = variances(problem.rows(chunk).mixed(found.mixing))
        return chunk, *_matched(likelihood.family, chunk, sites, found.eta, variance)

    chunks, sites, mismatches = zip(*Predictor(problem, system.coefficients).each(matched), strict=True)
    return _SiteLikelihood(likelihood.family, dict(zip(chunks, sites, strict=True))), sum(mismatches)


def _matched(family: Family, chunk: Any, sites: _Sites, mean: Array, variance: Array) -> tuple[_Sites, float]:
    precision, shift = sites[:2]
    others = 1 / np.maximum(1 / variance - precision, 1 / (10 * LARGEST_VARIANCE))
    centre = others * (mean / variance - shift)
    deviance = family.derivatives(chunk.response, centre + _GRID[:, None] * np.sqrt(others))[0]
    least = deviance.min(axis=0)
    tilted = np.exp(chunk.weights * (least - deviance) / 2)
    mass, first, second = (_GRID_WEIGHTS * _GRID ** np.arange(3)[:, None]) @ tilted
    wanted_mean = centre + np.sqrt(others) * first / mass
    wanted_variance = others * np.clip(second / mass - (first / mass) ** 2, 10 * FINE, 1)
    precision = precision + _DAMPING * (1 / wanted_variance - 1 / others - precision)
    shift = shift + _DAMPING * (wanted_mean / wanted_variance - centre / others - shift)
    stretch = 1 + precision * others
    own = (others * shift**2 + 2 * centre * shift - precision * centre**2) / stretch - np.log(stretch)
    constant = float((chunk.weights * least - 2 * np.log(mass) + own).sum())
    mismatch = (
        np.square(wanted_mean - mean) @ (1 / variance) + np.square(wanted_variance / variance - 1).sum() / 2
    )
    return sites._replace(precision=precision, shift=shift, constant=constant), float(mismatch)
