"""Passes over the rows, which all responses share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ssanova.families import Family
from ssanova.many.stacked.systems import Record, Scales
from ssanova.passes.dense import DenseRows
from ssanova.solver.likelihood import Derivatives, Likelihood
from ssanova.solver.reweighting import MOST_STEPS
from ssanova.solver.sample import Observations
from ssanova.solver.search import FINE
from ssanova.structure.design import Design
from ssanova.support.arrays import Array

_NUDGE, _LONGEST_STEP = 0.05, 2.0  # On a hyperparameter's own scale.


@dataclass(eq=False)
class Responses(Record):
    """Each with its task's shift, the value of any hyperparameter, and the fields of its `Noise`."""

    values: Array
    shift: Array
    hyperparameter: Array
    count: Array
    least: Array
    most: Array


@dataclass(eq=False)
class Expansions(Record):
    """As `Equations`."""

    dense: Array
    deviance: Array
    information: Array
    scales: Scales


class Passes:
    """A design's rows, under a family with at most one hyperparameter."""

    def __init__(self, design: Design, chunk: Observations, family: Family) -> None:
        self.design, self.chunk, self.family, self.count = design, chunk, family, len(chunk.offset)
        self.rows = np.ascontiguousarray(DenseRows(design.tensors).rows(chunk.values, self.count))
        self.searched = next(iter(family.distribution.hyperparameters.items()), None)

    def __getstate__(self) -> dict[str, Any]:
        """The pairs are quicker to make than to send to another process."""
        return {name: value for name, value in vars(self).items() if name != "_pairs"}

    @cached_property
    def _pairs(self) -> tuple[Array, Array]:
        """The products of each two columns, and the place among them of each entry of a symmetric matrix."""
        first, second = np.tril_indices(self.design.dense_count)
        places = np.empty((self.design.dense_count,) * 2, np.intp)
        places[first, second] = places[second, first] = np.arange(len(first))
        return self.rows[:, first] * self.rows[:, second], places

    def family_of(self, hyperparameter: Any) -> Family:
        if self.searched is None:
            return self.family
        return Likelihood(self.family).changed(self.searched[0], hyperparameter[..., None]).family

    def eta(self, responses: Responses, coefficients: Array) -> Array:
        return coefficients @ self.rows.T + self.chunk.offset + responses.shift[:, None]

    def deviance(self, responses: Responses, coefficients: Array) -> Array:
        family = self.family_of(responses.hyperparameter)
        return family.deviance(responses.values, self.eta(responses, coefficients)) @ self.chunk.weights

    def derivatives(self, responses: Responses, eta: Array, expected: bool = False) -> Derivatives:
        family, weights = self.family_of(responses.hyperparameter), self.chunk.weights
        deviance, gradient, curvature = family.derivatives(responses.values, eta)
        total, gradient = deviance @ weights, gradient * weights
        curvature = family.information(eta) if expected else curvature
        return Derivatives(total, total, gradient, curvature * weights, eta, gradient)  # type: ignore[arg-type]

    def pearson_squares(self, responses: Responses, eta: Array) -> Array:
        family = self.family_of(responses.hyperparameter)
        return self.chunk.weights * (responses.values - family.mean(eta)) ** 2 / family.variance(eta)

    def expanded(self, responses: Responses, eta: Array, expected: bool = False) -> Expansions:
        found, (pairs, places) = self.derivatives(responses, eta, expected), self._pairs
        fit = eta - self.chunk.offset - responses.shift[:, None]
        score = found.gradient + found.weights * fit
        dense = np.empty((len(eta), len(places) + 1, len(places) + 1))
        dense[:, :-1, :-1] = (found.weights[: 1 if self.family.quadratic else None] @ pairs).take(places, 1)
        dense[:, -1, :-1] = dense[:, :-1, -1] = score @ self.rows
        dense[:, -1, -1] = found.deviance + np.vecdot(found.gradient + score, fit)
        surplus, free = np.zeros(len(eta)), responses.least < responses.most
        if self.family.distribution.discrete and free.any():
            surplus[free] = (self.pearson_squares(responses, eta).sum(axis=1) - found.deviance)[free]
        scales = Scales(responses.count.copy(), responses.least.copy(), responses.most.copy(), surplus)
        return Expansions(dense, np.array(found.deviance), found.weights.sum(axis=1), scales)

    def variances(self, covariances: Array) -> Array:
        """Those of the linear predictor at each row."""
        first, second = np.tril_indices(self.design.dense_count)
        return covariances[:, first, second] * np.where(first == second, 1, 2) @ self._pairs[0].T

    def best_hyperparameter(self, responses: Responses, eta: Array, variances: Array) -> tuple[Array, Array]:
        """The values that minimise REML about these fits, and what they gain.

        The fits are at their own minimum, so only the likelihood moves, and log|A| through the weights.
        """
        assert self.searched is not None
        parameter, weights = self.searched[1], self.chunk.weights
        ends = parameter.to_search([parameter.lowest, parameter.highest])
        at, gains, active = (
            parameter.to_search(responses.hyperparameter),
            np.zeros(len(eta)),
            np.arange(len(eta)),
        )
        for _ in range(MOST_STEPS):
            points = at[active] + _NUDGE * np.array([[-1], [0], [1]])
            family, y = self.family_of(parameter.from_search(points)), responses.values[active]
            deviance, _, curvature = family.derivatives(y, eta[active])
            misfit = deviance @ weights - 2 * family.distribution.saturated(y, weights, 1.0).sum(axis=2)
            before, here, after = misfit / responses.least[active] + (curvature * variances[active]) @ weights
            slope, bend = (after - before) / (2 * _NUDGE), (before + after - 2 * here) / _NUDGE**2
            step = -slope / np.maximum(bend, np.abs(slope) / _LONGEST_STEP + FINE**2)
            step = np.clip(at[active] + step, *ends) - at[active]
            at[active] += step
            gains[active] -= slope * step / 2
            # A short step is exact enough. On the plateau at the lower end, only a way up is worth taking.
            active = active[(np.abs(step) > 2 * _NUDGE) & ((step > 0) | (-slope * step > FINE))]
            if not len(active):
                break
        return parameter.from_search(at), gains
