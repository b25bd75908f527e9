"""A posterior as a saved fit holds it, without the equations that it came from."""

from dataclasses import dataclass
from functools import cached_property
from math import isqrt
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array

from ssanova.solver.batches import Factorisation
from ssanova.solver.pattern import Pattern
from ssanova.solver.posterior import Alternative, Posterior
from ssanova.support.arrays import Array


@dataclass(frozen=True, eq=False)
class StoredSystem:
    """The random coefficients are loading·v. Given dense b, v has a `precision`, and moves by −slopes·b."""

    rho: Array
    loading: Any = None
    precision: Any = None
    slopes: Any = None

    @classmethod
    def of(cls, system: Any, kept: int, with_slopes: bool) -> "StoredSystem":
        """For the first `kept` random coefficients. Any others are single rows', and are integrated out."""
        if not kept:
            return cls(system.rho)
        own = system.equations.eliminated(system.rho)
        matrix = system.equations.layout.pattern.matrix(own.values)
        shared = matrix[:kept, kept:]
        precision = matrix[:kept, :kept] - shared @ diags_array(1 / matrix.diagonal()[kept:]) @ shared.T
        slopes = own.solved[:kept, :-1] if with_slopes else None
        return cls(system.rho, own.loading[:kept, :kept], csr_array(precision), slopes)

    @cached_property
    def _factor(self) -> Factorisation:
        pattern = Pattern(csr_array(abs(self.precision) + abs(self.precision.T)))
        return pattern.factor(pattern.values(self.precision))

    def through_random(self, rows: csr_array) -> Array:
        return -(rows @ self.loading) @ self.slopes

    def random_variances(self, rows: csr_array) -> Array:
        return self._factor.variances(rows @ self.loading)

    def random_root(self, rows: csr_array) -> csr_array:
        return self._factor.root(rows @ self.loading)


def posterior_fields(posterior: Posterior, kept: int) -> dict[str, Any]:
    """All but its system, which the posteriors of a fit share."""
    return {
        "covariance": packed(posterior.covariance),
        "shifts": posterior.shifts[: len(posterior.covariance) + kept],
        "steps": posterior.steps,
        "alternatives": [
            (ratio, StoredSystem.of(other.system, kept, False), in_freedom)
            for ratio, other, in_freedom in posterior.alternatives
        ],
    }


def restored_posterior(system: StoredSystem, fields: dict[str, Any]) -> Posterior:
    empty = np.zeros((0, 0))
    alternatives = tuple(
        Alternative(ratio, Posterior(other, empty, empty), in_freedom)
        for ratio, other, in_freedom in fields["alternatives"]
    )
    return Posterior(system, unpacked(fields["covariance"]), fields["shifts"], fields["steps"], alternatives)


def packed(symmetric: Array) -> Array:
    """The lower triangle, row by row."""
    return symmetric[np.tril_indices(len(symmetric))]


def unpacked(triangle: Array) -> Array:
    matrix = np.zeros((size := isqrt(2 * len(triangle)), size))
    matrix[np.tril_indices(size)] = matrix.T[np.tril_indices(size)] = triangle
    return matrix
