"""Means and variances of linear functions of the coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ssanova.solver.problem import Problem
from ssanova.solver.products import quadratic_forms
from ssanova.solver.system import System
from ssanova.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Posterior:
    """The coefficients' distribution at unit scale, in the order that design rows use.

    The solver's dense coefficients (the design's, then any kept random ones) have `covariance`. Given them,
    the random coefficients move by `lift` and vary independently by `conditional_root`.
    """

    system: System
    covariance: Array

    @classmethod
    def of(cls, system: System, inverse: Array | None = None) -> "Posterior":
        """The posterior at the system's smoothing parameters, or with `inverse` in place of its V."""
        deviations = system.deviations[: system.dense_count]
        return cls(
            system, (system.inverse if inverse is None else inverse) * deviations * deviations[:, None]
        )

    @cached_property
    def lift(self) -> Array:
        system, layout = self.system, self.system.equations.layout
        assert layout is not None
        count = system.dense_count
        eliminated = system.elimination * system.deviations[count:, None] / system.deviations[:count]
        return layout.loading @ np.vstack([np.eye(count)[count - len(layout.kept) :], -eliminated])

    @cached_property
    def conditional_root(self) -> csr_array:
        system, layout = self.system, self.system.equations.layout
        assert layout is not None
        deviations = layout.batches.split(system.deviations[system.dense_count :])
        pairs = zip(deviations, system.block_roots, strict=True)
        return layout.correlated([part[..., None] * root for part, root in pairs])

    def through_dense(self, rows: Array, random_rows: csr_array) -> Array:
        """How design rows with a random part depend on the solver's dense coefficients."""
        combined = random_rows @ self.lift
        combined[:, : rows.shape[1]] += rows
        return combined

    def variances(self, rows: Array, random_rows: csr_array) -> Array:
        """The variance of each row's linear function."""
        own = (random_rows @ self.conditional_root).power(2).sum(axis=1)
        return own + quadratic_forms(self.through_dense(rows, random_rows), self.covariance)


def system_for_errors(problem: Problem, system: System) -> System:
    """The system with the curvature that standard errors use, where the search used another.

    The search's is kept if that one all but vanishes.
    """
    likelihood = problem.task.likelihood.for_errors(random=problem.layout is not None)
    if likelihood is None:
        return system
    other = Problem(problem.basis, replace(problem.task, likelihood=likelihood))
    try:
        found = System(other.equations(other.predictor(system.coefficients)), system.prior, system.rho)
    except np.linalg.LinAlgError:
        return system
    return found if (found.inverse.diagonal() < 10 * system.inverse.diagonal()).all() else system
