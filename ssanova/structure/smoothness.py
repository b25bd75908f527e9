"""The prior of a design whose subspaces have a learnt smoothness."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg.lapack import dsyevd

from ssanova.basis.smoothness import FlexibleMarginal, Smoothness
from ssanova.solver.profiles import STEP, rho_for
from ssanova.solver.system import Prior, System
from ssanova.structure.design import Design
from ssanova.support.arrays import Array

Choice = tuple[Smoothness, ...]  # One for each of a subspace's flexible factors.
Choices = Mapping[int, Choice]  # By subspace.

_LEAST_VARIANCE = 1e-14  # Beside the largest. Smaller eigenvalues are rounding error.


class FlexibleSubspace:
    """A subspace that is smooth in at least one factor whose smoothness is learnt."""

    def __init__(self, design: Design, number: int) -> None:
        self.number, self._design = number, design
        self._span, tensor = design.subspaces[number], design.owners[number]
        self._marginals = tensor.marginals
        self._own = {
            f: marginal.flexible
            for f, marginal in enumerate(tensor.marginals)
            if marginal.flexible is not None and self._span.part.smooth[f]
        }
        self.keys: list[Hashable] = [tensor.product.keys[f] for f in self._own]
        self.marginals: list[FlexibleMarginal] = list(self._own.values())

    @cached_property
    def columns(self) -> slice:
        places = np.flatnonzero(self._design.dense_prior.subspace == self.number)
        return slice(places[0], places[-1] + 1)

    def covariances(self, choices: Sequence[Choice]) -> Array:
        """Those of its coefficients, one for each choice."""
        matrices = [
            marginal.covariances(priors, self._span.used[f]) / np.outer(roots, roots)
            for (f, marginal), priors in zip(self._own.items(), zip(*choices, strict=True), strict=True)
            for roots in [np.sqrt(marginal.variances[: self._span.used[f]])]
        ]
        deviations = np.sqrt(self._span.variances)
        return self._crossed(matrices) * np.outer(deviations, deviations)

    def noise(self, ratios: Mapping[Hashable, Array]) -> Array:
        """The mean products of its columns, weighted by each factor's ratios of noise."""
        pairs = zip(self._own.items(), self.keys, strict=True)
        return self._crossed([m.noise_products(ratios[key], self._span.used[f]) for (f, m), key in pairs])

    def _crossed(self, matrices: list[Array]) -> Array:
        """The Kronecker product, at the subspace's columns, of these and of an identity for other factors."""
        if len(self._marginals) == 1:
            return matrices[0]
        own, product = dict(zip(self._own, matrices, strict=True)), np.ones(())
        for f, index in enumerate(self._span.index):
            places = index - self._marginals[f].free
            product = product * (
                own[f][..., places[:, None], places] if f in own else index[:, None] == index
            )
        return product


def flexible_subspaces(design: Design) -> list[FlexibleSubspace]:
    """Main effects come before their interactions."""
    subspaces = [FlexibleSubspace(design, j) for j in range(len(design.ranks))]
    chosen = [subspace for subspace in subspaces if subspace.keys]
    return sorted(chosen, key=lambda subspace: len(design.owners[subspace.number].marginals))


def prior_under(design: Design, choices: Choices) -> Prior:
    variance, rotations = design.prior.variance.copy(), []
    for number, choice in choices.items():
        subspace = FlexibleSubspace(design, number)
        values, vectors, _ = dsyevd(subspace.covariances([choice])[0])
        variance[subspace.columns] = np.maximum(values[::-1], _LEAST_VARIANCE * values[-1])
        rotations.append((subspace.columns, vectors[:, ::-1].copy()))
    return replace(design.prior, variance=variance, rotations=tuple(rotations)) if choices else design.prior


def plain_rho(design: Design, system: System) -> Array:
    """The ρ at which the design's own prior would give each subspace about the edf that it has."""
    rho = system.rho.copy()
    for columns, _ in system.prior.rotations:
        j = system.prior.subspace[columns.start]
        rho[j] = np.log(system.equations.information / plain_strength(design, j, system.subspace_edf[j]))
    return rho


def plain_strength(design: Design, subspace: int, edf: Any) -> Any:
    """The information over λ at which the design's own prior gives a subspace about this edf."""
    variances = design.prior.variance[design.prior.subspace == subspace]
    return np.exp(-rho_for(variances / variances[0], edf, STEP)) / variances[0]
