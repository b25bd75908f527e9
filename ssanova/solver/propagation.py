"""The marginal likelihood by expectation propagation, for the variance of a binary family effect.

With one binary response for each random effect, Laplace's approximation makes that variance several times too
small. Here each row's likelihood is replaced by a Gaussian site, exp(ν·η − τ·η²/2), chosen so that the row's
posterior has the right mean and variance. The sites are working data for the usual system, and at their fixed
point its REML gradient is exact.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ssanova.solver.criteria import Score
from ssanova.solver.exact import leverage_function
from ssanova.solver.families import Family
from ssanova.solver.likelihood import Derivatives, Likelihood
from ssanova.solver.problem import Problem
from ssanova.solver.search import minimise
from ssanova.solver.system import System
from ssanova.solver.tuning import Tuner
from ssanova.support.arrays import Array

_LARGEST_VARIANCE = 100.0  # On the logit scale: a heritability of 0.97. The grid resolves no more.
_GRID = np.linspace(-5, 5, 41)
_GRID_WEIGHTS = np.exp(-(_GRID**2) / 2) / np.exp(-(_GRID**2) / 2).sum()
_MOST_SWEEPS, _DAMPING, _TOLERANCE = 60, 0.85, 2e-3


class _Sites(Likelihood):
    """For each chunk: τ, ν, and the constant that makes the sites integrate as the likelihood does."""

    independent = False

    def __init__(self, family: Family) -> None:
        self.family = family
        self.sites: dict[int, tuple[Array, Array, float]] = {}
        self.units: dict[int, tuple[csr_array | None, Array]] = {}

    def start_from(self, chunk: Any, eta: Array, found: Derivatives) -> None:
        """Take Laplace's sites. A subject with missing covariates stays linearised as it is there."""
        gradient = chunk.weights * self.family.derivatives(chunk.response, found.eta)[1]
        self.sites[id(chunk)] = found.weights, gradient + found.weights * found.eta, 0.0
        self.units[id(chunk)] = (
            found.mixing,
            found.eta - (eta if found.mixing is None else found.mixing @ eta),
        )

    def start(self, chunk: Any, average: float, offset: Array) -> Array:
        return offset

    def derivatives(self, chunk: Any, eta: Array) -> Derivatives:
        precision, shift, constant = self.sites[id(chunk)]
        mixing, offset = self.units[id(chunk)]
        eta = offset + (eta if mixing is None else mixing @ eta)
        deviance, gradient = constant + (precision * eta - 2 * shift) @ eta, shift - precision * eta
        gradient = gradient if mixing is None else gradient @ mixing
        return Derivatives(deviance, deviance, gradient, precision, eta, gradient, mixing)

    def match(self, chunk: Any, mean: Array, variance: Array) -> float:
        """Move the sites toward the likelihood's moments, and return how far the posterior was from them."""
        precision, shift, _ = self.sites[id(chunk)]
        others = 1 / np.maximum(1 / variance - precision, 1 / (10 * _LARGEST_VARIANCE))
        centre = others * (mean / variance - shift)
        deviance = self.family.derivatives(chunk.response, centre + _GRID[:, None] * np.sqrt(others))[0]
        least = deviance.min(axis=0)
        tilted = np.exp(chunk.weights * (least - deviance) / 2)
        mass, first, second = (_GRID_WEIGHTS * _GRID ** np.arange(3)[:, None]) @ tilted
        wanted_mean = centre + np.sqrt(others) * first / mass
        wanted_variance = others * np.clip(second / mass - (first / mass) ** 2, 1e-3, 1)
        precision = precision + _DAMPING * (1 / wanted_variance - 1 / others - precision)
        shift = shift + _DAMPING * (wanted_mean / wanted_variance - centre / others - shift)
        stretch = 1 + precision * others
        own = (others * shift**2 + 2 * centre * shift - precision * centre**2) / stretch - np.log(stretch)
        self.sites[id(chunk)] = (
            precision,
            shift,
            float((chunk.weights * least - 2 * np.log(mass) + own).sum()),
        )
        return float(
            np.square(wanted_mean - mean) @ (1 / variance)
            + np.square(wanted_variance / variance - 1).sum() / 2
        )


class Propagation:
    """Retunes a Laplace fit. It offers what variance components need of a `Tuner`."""

    def __init__(self, tuner: Tuner) -> None:
        task, self.reml = tuner.problem.task, tuner.reml
        self._likelihood = _Sites(task.likelihood.family)
        self._problem = Problem(tuner.problem.basis, replace(task, likelihood=self._likelihood))
        for chunk in self._problem.sample.each(lambda chunk: chunk):
            eta = tuner.predictor.eta(chunk)
            self._likelihood.start_from(chunk, eta, task.likelihood.derivatives(chunk, eta))
        totals = np.array([subspace.variances.sum() for subspace in self._problem.basis.subspaces])
        self._prior_variances = totals * tuner.system.prior.random
        lower = np.where(tuner.system.prior.random, -np.log(_LARGEST_VARIANCE), tuner.limits.lower)
        self.limits = replace(tuner.limits, lower=lower)
        start = np.where(tuner.system.prior.random, np.minimum(tuner.system.rho, 0), tuner.system.rho)
        self.system = self.refitted(start, np.ones(len(start), bool))

    def refitted(self, rho: Array, free: Array) -> System:
        """The fit at `rho`, after those that are `free` have moved."""
        return minimise(
            self._score, rho, self.limits.pinned(np.where(free, np.nan, rho)), False, _TOLERANCE
        ).score.system

    def _score(self, rho: Array) -> Score:
        problem = self._problem
        system = System(problem.equations(None), problem.prior, rho)
        for _ in range(_MOST_SWEEPS):
            mismatch = self._sweep(system)
            system = System(problem.equations(None), problem.prior, rho)
            if mismatch < _TOLERANCE:
                break
        # Every effect on the logit scale grows with the latent spread. A flat prior on the unpenalised ones
        # would reward that without end, so it is flat on effects in units of that spread.
        variances = self._prior_variances * np.exp(-rho)
        latent, free = np.pi**2 / 3 + variances.sum(), problem.prior.free_count
        dense = system.equations.dense.copy()
        dense[-1, -1] += free * np.log(latent)
        score = self.reml(System(replace(system.equations, dense=dense), problem.prior, rho))
        return score._replace(gradient=score.gradient - free * variances / latent)

    def _sweep(self, system: System) -> float:
        problem = self._problem
        predictor, variances = problem.predictor(system.coefficients), leverage_function(problem, system)

        def matched(chunk: Any) -> tuple[float]:
            rows = problem.rows(chunk)
            units = self._likelihood.derivatives(chunk, predictor.eta(chunk, rows))
            return (self._likelihood.match(chunk, units.eta, variances(rows.mixed(units.mixing))),)

        return problem.sample.total(matched)[0]
