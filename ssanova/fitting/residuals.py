"""One pass over a fit's residuals, and all that the search reads from them."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ssanova.basis.smoothness import FlexibleSpline
from ssanova.families.distribution import ScaleRule
from ssanova.fitting.noise import NoiseModel
from ssanova.fitting.omitted import ResidualGrids
from ssanova.solver.likelihood import Derivatives, Likelihood
from ssanova.solver.problem import Predictor
from ssanova.solver.tuning import State
from ssanova.structure.design import Design
from ssanova.structure.smoothness import flexible_subspaces
from ssanova.support.arrays import Array

# A cell's noise counts as if it had more rows of average noise, unless its squares are beyond chance.
# Working data overstate what one discrete response says, so it has less benefit of the doubt.
_ROWS_OF_TRUST, _BY_CHANCE, _LEAST_NOISE = 6, {False: 9, True: 2}, 0.05
_BARELY = 0.002  # Of the rows for the edf, and of the misfit for its change.
_ABSORBED = 0.75  # Of the square of a lone row at an end, by the fit itself.


class Residuals(NamedTuple):
    spread: Array  # See `NoiseModel.sums`.
    ratios: dict[Hashable, Array]  # For each flexible factor, its cells' noise over the average.
    binned: list[Array]  # See `ResidualGrids.sums`.


def residuals_of(
    design: Design,
    predictor: Predictor,
    likelihood: Likelihood,
    noise: NoiseModel,
    grids: ResidualGrids | None = None,
) -> Residuals:
    profiles = NoiseProfiles(design)

    def sums(chunk: Any, _: Any, found: Derivatives) -> tuple[Array, ...]:
        binned = grids.sums(chunk, found) if grids else []
        return noise.sums(likelihood, chunk, found), *profiles.sums(chunk, found), *binned

    spread, *others = predictor.total(likelihood, sums)
    ratios = profiles.ratios(others[: len(profiles)], noise.count, likelihood.family.distribution.discrete)
    return Residuals(spread, ratios, others[len(profiles) :])


def carried(residuals: Residuals, before: State, after: State, noise: NoiseModel) -> Residuals | None:
    """Those of a fit that has barely moved, where they need no pass."""
    if before.system.edf > _BARELY * noise.count:
        return None
    if not (after.likelihood.quadratic or noise.rule is ScaleRule.KNOWN):
        return None
    change = after.system.misfit - before.system.misfit
    if abs(change) > _BARELY * before.system.misfit:
        return None
    return residuals._replace(spread=residuals.spread + np.array([change, 0, 0]))


class NoiseProfiles:
    """How the noise varies along each flexible factor. A prior that bent toward noise would seem to fit."""

    def __init__(self, design: Design) -> None:
        self._domains: dict[Hashable, FlexibleSpline] = {
            key: marginal.domain
            for subspace in flexible_subspaces(design)
            for key, marginal in zip(subspace.keys, subspace.marginals, strict=True)
        }

    def __len__(self) -> int:
        return len(self._domains)

    def sums(self, chunk: Any, found: Derivatives) -> list[Array]:
        """For each factor, the squared residuals in each cell, and what the likelihood expects of them."""
        if not self._domains:
            return []
        counts = chunk.for_values(chunk.counts)
        expected = found.weights if found.mixing is None else counts * (found.noise != 0)
        terms = found.noise**2 / counts, expected
        return [domain.sums_by_cell(chunk.values[key], terms) for key, domain in self._domains.items()]

    def ratios(self, sums: Iterable[Array], count: float, discrete: bool) -> dict[Hashable, Array]:
        """Each cell's noise as a multiple of the average."""
        ratios = {}
        for (key, domain), own in zip(self._domains.items(), sums, strict=True):
            own = np.maximum(own, np.finfo(float).tiny)
            seen, expected = count * own / own.sum(axis=-1, keepdims=True)
            trusting = (seen + _ROWS_OF_TRUST) / (expected + _ROWS_OF_TRUST)
            rows = np.maximum(np.bincount(domain.cells_of_points, domain.data.counts, own.shape[-1]), 1)
            each = np.maximum(expected / rows, _LEAST_NOISE)
            plain = (seen / each - _BY_CHANCE[discrete]) / (rows - _ABSORBED)
            ratios[key] = np.maximum(trusting, plain)
        return ratios
