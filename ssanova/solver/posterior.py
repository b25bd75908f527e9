"""Variances of linear functions of the coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ssanova.solver.problem import ChunkRows, Predictor, Problem
from ssanova.solver.products import quadratic_forms
from ssanova.solver.system import System
from ssanova.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Posterior:
    """The coefficients' distribution at unit scale, in the order that design rows use.

    The solver's dense coefficients (the design's, then any kept random ones) have `covariance`. Given them,
    the random coefficients move along their slopes and vary independently by `conditional_root`.
    """

    system: System
    covariance: Array

    @classmethod
    def of(cls, system: System) -> "Posterior":
        """The posterior at the system's smoothing parameters."""
        return cls(system, system.unscaled(system.inverse))

    @cached_property
    def _random_given(self) -> tuple[Array, csr_array]:
        return self.system.random_given()

    @property
    def conditional_root(self) -> csr_array:
        return self._random_given[1]

    def widened(self, added: Array) -> "Posterior":
        """With more covariance among the dense coefficients."""
        return Posterior(self.system, self.covariance + added)

    def through_dense(self, rows: Array, random_rows: csr_array) -> Array:
        """How design rows with a random part depend on the solver's dense coefficients."""
        combined = random_rows @ self._random_given[0]
        combined[:, : rows.shape[1]] += rows
        return combined

    def variances(self, rows: Array, random_rows: csr_array) -> Array:
        """The variance of each row's linear function."""
        own = (random_rows @ self.conditional_root).power(2).sum(axis=1)
        return own + quadratic_forms(self.through_dense(rows, random_rows), self.covariance)


def leverage_function(problem: Problem, system: System) -> Callable[[ChunkRows], Array]:
    """The posterior variance of the linear predictor at some rows, at unit scale."""
    posterior = Posterior.of(system)
    if problem.basis.layout is not None:
        return lambda rows: posterior.variances(rows.dense, rows.random)
    return form_function(problem, posterior, posterior.covariance)


def form_function(problem: Problem, posterior: Posterior, matrix: Array) -> Callable[[ChunkRows], Array]:
    """x′·matrix·x at some rows, where x is how a row depends on the dense coefficients."""
    if problem.basis.layout is not None:
        return lambda rows: quadratic_forms(posterior.through_dense(rows.dense, rows.random), matrix)
    quadratic = problem.builder.quadratic(matrix)
    return lambda rows: quadratic(rows.dense)


def system_for_errors(problem: Problem, system: System) -> System:
    """The system with the curvature that standard errors use, where the search used another."""
    likelihood = system.equations.likelihood.for_errors(random=problem.basis.layout is not None)
    if likelihood is system.equations.likelihood:
        return system
    equations = problem.equations(likelihood, Predictor(problem, system.coefficients))
    try:
        found = equations.solved(system.prior, system.rho)
    except np.linalg.LinAlgError:
        return system
    # A mixture's observed information can all but vanish.
    sound = likelihood.independent or (found.inverse.diagonal() < 10 * system.inverse.diagonal()).all()
    return found if sound else system
