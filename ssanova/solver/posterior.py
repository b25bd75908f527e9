"""Variances of linear functions of the coefficients."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ssanova.solver.problem import ChunkRows, Predictor, Problem
from ssanova.solver.products import quadratic_forms
from ssanova.solver.system import System
from ssanova.support.arrays import Array


class Alternative(NamedTuple):
    """The posterior at another value of a weakly determined variance."""

    ratio: float  # Its scale over the fit's.
    posterior: "Posterior"
    in_freedom: bool  # Whether Satterthwaite's degrees of freedom already allow for that variance.


@dataclass(frozen=True, eq=False)
class Posterior:
    """The coefficients' distribution at unit scale.

    The dense ones have `covariance`. Given them, the random ones move along the system's slopes, and vary as
    it says. All move together along each column of `shifts`, by an independent standard normal.
    """

    system: Any
    covariance: Array
    shifts: Array
    steps: tuple[tuple[float, Array], ...] = ()  # Each shift is this share of the move to this ρ.
    alternatives: tuple[Alternative, ...] = ()

    @classmethod
    def of(cls, system: System) -> "Posterior":
        """The posterior at the system's smoothing parameters."""
        return cls(system, system.unscaled(system.inverse), np.zeros((len(system.solution), 0)))

    def widened(self, added: Array) -> "Posterior":
        """With more covariance among the dense coefficients."""
        return replace(self, covariance=self.covariance + added)

    @property
    def dense_covariance(self) -> Array:
        shifts = self.shifts[: len(self.covariance)]
        return self.covariance + shifts @ shifts.T

    def through_dense(self, rows: Array, random_rows: csr_array) -> Array:
        """How design rows with a random part depend on the dense coefficients."""
        return rows + self.system.through_random(random_rows)

    def shifted(self, rows: Array, random_rows: csr_array) -> Array:
        return rows @ self.shifts[: rows.shape[1]] + random_rows @ self.shifts[rows.shape[1] :]

    def own_variances(self, random_rows: csr_array) -> Array:
        """What is unknown of the random effects, given the dense coefficients."""
        own = self.system.random_variances(random_rows)
        others = (ratio * other.own_variances(random_rows) for ratio, other, _ in self.alternatives)
        return own + np.maximum(sum(other - own for other in others) / 2, 0)

    def variances(self, rows: Array, random_rows: csr_array) -> Array:
        """The variance of each row's linear function."""
        variances = quadratic_forms(self.through_dense(rows, random_rows), self.covariance)
        if self.shifts.size:
            variances += np.square(self.shifted(rows, random_rows)).sum(axis=1)
        return variances + self.own_variances(random_rows)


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
