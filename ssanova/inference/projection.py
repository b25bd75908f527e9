"""Gu's Kullback-Leibler projection of a fit on a model with fewer terms."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ssanova.formula.weights import weights_of
from ssanova.inference.fitted import CONSTANT, Fitted
from ssanova.inference.functional import Functional, Points
from ssanova.inference.locations import Locations
from ssanova.passes.choice import row_builder
from ssanova.passes.dense import DenseRows
from ssanova.passes.local import LocalRows
from ssanova.solver.likelihood import Likelihood
from ssanova.solver.problem import Predictor, Problem, Task
from ssanova.solver.reweighting import reweighted
from ssanova.solver.sample import InMemory, Observations
from ssanova.solver.search import FINE
from ssanova.solver.system import Prior
from ssanova.structure.smoothness import plain_rho
from ssanova.support.arrays import Array

# The reduced model keeps this share of its penalty: all but free, yet unable to interpolate. With this
# share, the ratios for dropping an interaction are nearest to those of gss at its default number of knots.
_PENALTY_KEPT = 1e-3


@dataclass(frozen=True)
class Projection:
    """How much of a fit is lost by keeping only some terms.

    Attributes
    ----------
    ratio : float
        The divergence of the projection from the fit, as a share of that of the constant. Below about 0.02 or
        0.03, the other terms can be dropped.
    check : float
        The two parts of the divergence, summed, over the whole. It is near 1 if the ratio can be trusted.
    terms : list of str
        The terms kept.
    """

    ratio: float
    check: float
    terms: list[str]

    def __repr__(self) -> str:
        return f"Projection(ratio={self.ratio:.4f}, check={self.check:.4f}, terms={self.terms})"


class _Reduced:
    """Some terms' columns, under a fixed and weak penalty."""

    subspaces: Sequence[Any] = ()
    layout: Any = None
    random_key: Hashable = None

    def __init__(self, fitted: Fitted, terms: Sequence[int]) -> None:
        design = fitted.design
        self.tensors = [tensor for tensor in design.tensors if tensor.product.term in (CONSTANT, *terms)]
        deviations = design.prior.deviations(plain_rho(design, fitted.system))
        variance = np.where(design.prior.penalised, deviations**2, np.inf)
        variance = variance[np.isin(design.terms, (CONSTANT, *terms))] / _PENALTY_KEPT
        self.dense_count = len(variance)
        self.component_sizes = np.zeros(0)
        self.prior = Prior(np.full(len(variance), -1), variance, np.zeros(0, bool))

    def builder(self, length: int, compiled: bool) -> DenseRows | LocalRows:
        return row_builder(self.tensors, length, compiled)

    def random_rows(self, values: Any, length: int) -> Any:
        raise NotImplementedError("Random effects are held as an offset.")


def project(fitted: Fitted, terms: Any) -> Projection:
    """Random effects and offsets stay as they were fitted, in the projection and in the constant model."""
    kept = fitted.find([] if terms is None else terms)
    family, (rows, full) = fitted.family, _fitted_rows(fitted)
    task = Task(InMemory([rows]), len(full), fitted.task.average, fitted.task.shift, fitted.task.compiled)

    def projected(chosen: Sequence[int]) -> Array:
        problem = Problem.of(_Reduced(fitted, chosen), task)
        first = problem.equations(Likelihood(family), None).solved(problem.basis.prior, np.zeros(0))
        system = reweighted(problem, first, fitted.scale, FINE**1.5)
        return np.concatenate(Predictor(problem, system.coefficients).each(lambda _, eta: eta))

    def divergence(first: Array, second: Array) -> float:
        deviances = [family.derivatives(family.mean(first), eta)[0] for eta in (second, first)]
        return float(rows.weights @ np.subtract(*deviances))

    reduced, constant = projected(kept), projected([])
    whole, lost = divergence(full, constant), divergence(full, reduced)
    ratio, check = (lost / whole, (lost + divergence(reduced, constant)) / whole) if whole > 0 else (0.0, 1.0)
    return Projection(max(ratio, 0), check, [fitted.labels[component] for component in kept])


def _fitted_rows(fitted: Fitted) -> tuple[Observations, Array]:
    """The fitted rows (or their nodes), with the random effects in the offset, and their linear predictor."""
    everything, frame = list(fitted.labels), fitted.dataset.frame
    random = [position for position, term in enumerate(fitted.formula.terms) if term.random]
    whole, held = (
        Functional(fitted, chosen, None, len(frame), sparse=False) for chosen in (everything, random)
    )

    def evaluated(points: Points) -> tuple[Any, ...]:
        count = len(points.offset)
        shares = np.ones(count) if points.mixing is None else points.mixing.data
        nodes = np.ones(count, int) if points.mixing is None else np.diff(points.mixing.indptr)
        linear = [functional.mean(functional.rows(points)) + points.offset for functional in (whole, held)]
        return points.values, shares, nodes, *linear

    values, *arrays = zip(
        *Locations.of(fitted, None, everything).map(evaluated, whole.builder.chunk_size), strict=True
    )
    shares, nodes, full, offset = map(np.concatenate, arrays)
    joined = {key: np.concatenate([piece[key] for piece in values]) for key in values[0]}
    weights = shares * np.repeat(weights_of(frame), nodes)
    return Observations(joined, fitted.family.mean(full), weights, weights, offset), full
