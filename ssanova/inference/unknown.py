"""What is unknown of the variance components at some rows. Under a curved link, a mean averages over it.

Of a component that a prediction includes, the data leave a posterior variance. One that it leaves out has its
whole variance, so that the mean is the population's and not that of a subject whose effect is 0.
"""

from collections.abc import Sequence

import numpy as np

from ssanova.families import Family
from ssanova.families.links import Identity
from ssanova.inference.fitted import CONSTANT
from ssanova.inference.functional import Functional, Points
from ssanova.inference.locations import Locations
from ssanova.solver.problem import ChunkRows
from ssanova.support.arrays import Array


class Unknown:
    """For a prediction of some components on the scale of `family`."""

    def __init__(self, locations: Locations, components: Sequence[int], family: Family) -> None:
        self.fitted, self.family, self.over_nodes = (fitted := locations.fitted), family, locations.averages
        terms = fitted.formula.terms
        counted = [] if isinstance(family.link, Identity) else fitted.random_terms
        # A grid leaves out a kernel's term by having no objects.
        kernels = [t for t in counted if t in components and not terms[t].random]
        kernels = [
            t for t in kernels if all(f in locations.factors for f in terms[t].factors if f.call == "kernel")
        ]
        included = [t for t in counted if t in kernels or (t in components and terms[t].random)]
        self.omitted = [t for t in counted if t not in included and CONSTANT in components]
        self.is_individual, self.matters = bool(included), bool(included or self.omitted)
        self._kernels = Functional(fitted, kernels, fitted.posterior, 0, sparse=False) if kernels else None

    def averaged(
        self, functional: Functional, points: Points, rows: ChunkRows, linear: Array, combined: Array
    ) -> tuple[Array, Array]:
        """Each result's mean, and the variance of what it leaves out. `combined` is its linear predictor."""
        outer = self.omitted_variance(points, self.fitted.system.rho)
        if not (self.is_individual or self.over_nodes):
            return self.family.averaged_mean(combined, _mixed(points, outer)), _mixed(points, outer)
        inner = self.included_variance(functional, points, rows)
        return _mixed(points, self.family.averaged_mean(linear, inner + outer)), _mixed(points, outer)

    def included_variance(self, functional: Functional, points: Points, rows: ChunkRows) -> Array | float:
        """At each point."""
        single = points._replace(mixing=None)
        inner = 0.0 if rows.random is None else functional.unknown_effects(points, rows)
        if self._kernels is not None:
            inner += self._kernels.variance(single, self._kernels.rows(single))
        return inner

    def with_own_doubt(
        self, functional: Functional, points: Points, rows: ChunkRows, linear: Array, variance: Array
    ) -> Array:
        """The variance of η, for a mean that also moves with the variance that it averages over."""
        posterior, family = functional.posterior, self.family
        if self.is_individual or posterior is None or not posterior.steps:
            return variance
        dense = functional.full_width(rows.mixed(points.mixing))
        shifts = np.sqrt(self.fitted.scale) * dense @ posterior.shifts[: dense.shape[1]]
        outer = _mixed(points, self.omitted_variance(points, self.fitted.system.rho))
        here = family.link.linear(family.averaged_mean(linear, outer))
        slope = family.averaged_slope(linear, outer) / family.link.slope(here)
        for shift, (share, rho) in zip(shifts.T, posterior.steps, strict=True):
            there = family.averaged_mean(
                linear + shift / share, _mixed(points, self.omitted_variance(points, rho))
            )
            move = np.nan_to_num(share * (family.link.linear(there) - here) / slope, posinf=0, neginf=0)
            variance = variance + move**2 - shift**2
        return np.maximum(variance, 0)

    def omitted_variance(self, points: Points, rho: Array) -> Array:
        """At each point, or on average over the data if the points lack a variable that it depends on."""
        fitted, design, length = self.fitted, self.fitted.design, len(points.offset)
        chosen = [tensor for tensor in design.random_tensors if tensor.product.term in self.omitted]
        chosen = [tensor for tensor in chosen if all(key in points.values for key in tensor.product.keys)]
        others = set(self.omitted) - {tensor.product.term for tensor in chosen}
        weights = sum((fitted.variance_weights[term] for term in others), fitted.row_weights)
        own = design.prior_variances(points.values, length, chosen, rho)
        return fitted.prior_scale * (own + weights[:-1] @ np.exp(-rho))


def _mixed(points: Points, values: Array) -> Array:
    return values if points.mixing is None else points.mixing @ values / points.mixing.sum(axis=1)
