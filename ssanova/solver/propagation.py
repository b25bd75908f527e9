"""Expectation propagation, the fit for discrete responses with random terms.

With few such responses for each random effect, the posterior is far from normal about its mode, and Laplace's
approximation makes the variance, and with it every other effect, too small. Here each row's likelihood is
replaced by a Gaussian site, exp(ν·η − τ·η²/2), chosen so that the posterior has the right mean and
variance. The sites are working data for the usual system, and at their fixed point its REML gradient is
exact.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from ssanova.solver.approximations import Approximation
from ssanova.solver.criteria import REML, Score
from ssanova.solver.likelihood import Derivatives, Likelihood
from ssanova.solver.matching import Batch, Nodes, batches_of, matched
from ssanova.solver.posterior import Posterior, form_function, leverage_function
from ssanova.solver.problem import Predictor, Problem
from ssanova.solver.reweighting import MOST_STEPS, ROUNDING
from ssanova.solver.search import ACCEPTABLE, FINE, NEAR
from ssanova.solver.system import System
from ssanova.support.arrays import Array
from ssanova.support.hyperparameters import Hyperparameter
from ssanova.support.threads import parallel_map

ROW = "(row)"  # The key of each row's number among its values. Propagation needs it to find the row's site.
LARGEST_VARIANCE = 100.0  # On the logit scale: a heritability of 0.97. The grid resolves no more.
_MOST_LOST = 0.95
_FLAT_PRIOR = 2.0  # In variances of one trial.
_UNDAMPED_SWEEPS, _DAMPING, _SUSPECT_SWEEPS = 8, 0.6, 20


@dataclass(frozen=True, eq=False)
class Sites(Likelihood):
    """`table` has each row's τ and ν, and the constant that makes its site integrate as it should.

    A subject with missing covariates has one site, for the average over its nodes. Its `tilts` are the rest
    of the gradient at each node.
    """

    source: Likelihood
    table: Array
    batches: list[Batch]
    tilts: Array | None
    contraction: float  # The most by which one of the latest sweeps multiplied the mismatch.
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

    def averaging(self, chunk: Any) -> csr_array | None:
        return self.source.averaging(chunk)

    def derivatives(self, chunk: Any, eta: Array) -> Derivatives:
        (precision, shift, constant), mixing = self.table[:, chunk.units().values[ROW]], self.averaging(chunk)
        own = eta if mixing is None else mixing @ eta
        deviance, gradient = constant.sum() + (precision * own - 2 * shift) @ own, shift - precision * own
        if self.tilts is not None:
            tilts = self.tilts[chunk.nodes]
            deviance, gradient = deviance - 2 * tilts @ eta, gradient @ mixing + tilts
        return Derivatives(deviance, deviance, gradient, precision, own, gradient * (mixing is None), mixing)


class Propagation(Approximation):
    """It starts from the sites or the working data of the system that it is given. The scale must be held."""

    name = "expectation propagation"
    exact_hessian = False

    def evaluate(self, problem: Problem, reml: REML, system: System) -> Score:
        score = _settled(problem, reml, system)
        system, family = score.system, system.equations.likelihood.family
        noise = family.link.latent_variance
        if noise is None:
            return score
        sizes = problem.basis.component_sizes
        if family.distribution.binary:
            # One trial's spread says nothing of a variance, whatever its site suggests. So the curvature is
            # that of a model whose scale is free.
            slope = system.penalties * (sizes > 0)
            spread = np.outer(slope, slope) / reml.freedom(system)
            share = min(
                1,
                _MOST_LOST
                / max(slope @ np.linalg.pinv(score.hessian) @ slope / reml.freedom(system), ROUNDING),
            )
            score = score._replace(hessian=score.hessian - share * spread)
        # Every effect on the link scale grows with the latent spread. A flat prior on the unpenalised ones
        # would reward that without end, so it is flat in units of that spread. The variance's own prior is
        # flat while the data can tell its size, and then falls as its inverse.
        variances = sizes * np.exp(-system.rho)
        total, count = variances.sum(), system.prior.free_count
        latent, own = noise + total, (_FLAT_PRIOR * noise) ** 2 + total**2
        value = score.value + count * np.log(latent) + np.log(own)
        return score._replace(
            value=value, gradient=score.gradient - variances * (count / latent + 2 * total / own)
        )


def _settled(problem: Problem, reml: REML, system: System) -> Score:
    """Sweep until the next sweep is expected to change neither the criterion nor its gradient."""
    scale, likelihood, score, last = reml.scale(system), system.equations.likelihood, reml(system), 0.0
    batches = likelihood.batches if isinstance(likelihood, Sites) else _batches(problem, system)
    contraction = likelihood.contraction if isinstance(likelihood, Sites) else 1.0
    for sweep in range(MOST_STEPS):
        step = 1.0 if sweep < _UNDAMPED_SWEEPS else _DAMPING
        if sweep == _SUSPECT_SWEEPS:  # The dense terms may have grown rough since the rows were tied.
            batches = _batches(problem, system)
        table, tilts, mismatch = _swept(problem, system, batches, scale, step)
        if sweep:
            contraction = min(max(mismatch / (last + FINE**2), contraction * (sweep > 1)), 1)
        last = mismatch
        sites = Sites(likelihood.family, likelihood.exact, table, batches, tilts, contraction)
        equations = problem.equations(sites, Predictor(problem, system.coefficients))
        system = equations.solved(system.prior, system.rho)
        before, score = score.gradient, reml(system)
        allowed = NEAR * (np.sqrt(np.abs(score.hessian.diagonal()) + ACCEPTABLE) / 2 + np.abs(score.gradient))
        steady = (np.sqrt(contraction) * np.abs(score.gradient - before) < allowed).all()
        if contraction * mismatch < ACCEPTABLE / 2 and (steady or mismatch < FINE**2):
            break
    return score


def _swept(
    problem: Problem, system: System, batches: list[Batch], scale: float, step: float
) -> tuple[Array, Array | None, float]:
    """A table and tilts that have moved toward the likelihood, and how far the posterior was from it."""
    likelihood, variances = system.equations.likelihood, leverage_function(problem, system)
    predictor = Predictor(problem, system.coefficients)

    def described(chunk: Any, eta: Array) -> tuple[Array, Any, Array]:
        found, averaging = likelihood.derivatives(chunk, eta), likelihood.averaging(chunk)
        gradient, mean = found.gradient, eta
        if averaging is not None:
            gradient, mean = np.add.reduceat(gradient, averaging.indptr[:-1]), averaging @ eta
        variance = variances(problem.rows(chunk).mixed(averaging))
        own = chunk.response, chunk.precisions, chunk.counts, found.weights, gradient, mean, variance
        return np.array(own), averaging, eta

    tables, averagings, etas = zip(*predictor.each(described), strict=True)
    rows, nodes, tilts = np.hstack(tables), None, None
    if averagings[0] is not None:
        nodes = Nodes(csr_array(scipy.sparse.block_diag(averagings, "csr")), np.concatenate(etas))
        tilts = np.zeros(len(nodes.eta))
    table, mismatch = np.empty((3, rows.shape[1])), 0.0
    found = parallel_map(lambda batch: matched(likelihood.family, rows, nodes, batch, scale, step), batches)
    for batch, own in zip(batches, found, strict=True):
        table[:, batch.rows], mismatch = own.table, mismatch + own.mismatch
        if tilts is not None and own.tilts is not None:
            tilts[own.tilts[0]] = own.tilts[1]
    return table, tilts, mismatch


def _batches(problem: Problem, system: System) -> list[Batch]:
    """Equal random columns have equal products with any vector. A kernel's effect may differ within a tie."""
    basis, likelihood, posterior = problem.basis, system.equations.likelihood, Posterior.of(system)
    if basis.layout is None or basis.component_sizes[~basis.prior.random].any():
        return batches_of(*np.zeros((2, sum(problem.sample.each(lambda chunk: len(chunk.response))))))
    probe = np.random.default_rng(0).random(basis.layout.pattern.size)
    forms = form_function(problem, posterior, posterior.covariance)

    def described(chunk: Any, eta: Array) -> Array:
        rows, averaging = problem.rows(chunk), likelihood.averaging(chunk)
        keys = (rows.random @ probe)[slice(None) if averaging is None else averaging.indptr[:-1]]
        return np.array([keys, forms(rows.mixed(averaging)) * likelihood.derivatives(chunk, eta).weights])

    return batches_of(*np.hstack(Predictor(problem, system.coefficients).each(described)))
