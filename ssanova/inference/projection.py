"""Gu's Kullback-Leibler projection of a fit on a model with fewer terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ssanova.basis.dense import DenseRows
from ssanova.basis.local import LocalRows
from ssanova.basis.rows import row_builder
from ssanova.formula.reader import weights_of
from ssanova.inference.fitted import CONSTANT, Fitted
from ssanova.inference.functional import Functional, Points
from ssanova.inference.locations import Locations
from ssanova.solver.families import Binomial
from ssanova.solver.likelihood import Likelihood
from ssanova.solver.problem import Problem, Task
from ssanova.solver.sample import InMemory, Observations
from ssanova.solver.system import Prior
from ssanova.solver.tuning import Rules, Tuner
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

    subspaces, random = (), None

    def __init__(self, fitted: Fitted, terms: Sequence[int]) -> None:
        design = fitted.design
        self.tensors = [tensor for tensor in design.tensors if tensor.product.term in (CONSTANT, *terms)]
        variance = design.prior.variance * np.append(np.exp(-fitted.system.rho), 1)[design.prior.subspace]
        variance = variance[np.isin(design.terms, (CONSTANT, *terms))] / _PENALTY_KEPT
        self.prior = Prior(np.full(len(variance), -1), variance, np.zeros(0, bool))

    def builder(self, length: int, compiled: bool) -> DenseRows | LocalRows:
        return row_builder(self.tensors, length, compiled)

    def random_rows(self, values: Any, length: int) -> Any:
        raise NotImplementedError("Random effects are held as an offset.")


def project(fitted: Fitted, terms: Any) -> Projection:
    """Random effects and offsets stay as they were fitted, in the projection and in the constant model."""
    kept = fitted.find([] if terms is None else terms)
    family = Binomial() if fitted.family.link_name == "logit" else fitted.family
    rows, full = _fitted_rows(fitted)
    sample = InMemory([Observations(rows.values, family.mean(full), rows.weights, rows.offset)])
    original = fitted.estimate.tuner.problem.task
    task = Task(sample, Likelihood(family), len(full), len(full), original.average, original.shift)

    def projected(chosen: Sequence[int]) -> Array:
        problem, nothing = Problem(_Reduced(fitted, chosen), task), np.zeros(0)
        tuner = Tuner(
            problem, problem.equations(None), Rules("reml", 1, nothing, nothing > 0, np.inf), nothing
        )
        tuner.updates = False
        tuner.settle(1e-6)
        return np.concatenate(problem.sample.each(tuner.predictor.eta))

    def divergence(first: Array, second: Array) -> float:
        return float(rows.weights @ family.derivatives(family.mean(first), second)[0])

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
    return Observations(joined, full, shares * np.repeat(weights_of(frame), nodes), offset), full
