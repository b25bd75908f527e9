"""Criteria for non-Gaussian families that follow the curvature W as it moves with ρ.

With h the leverages diag(X·V·X′), N observations and C the family's `covariation` summed over the rows:

    Laplace = deviance + |b|² + log|A|
    GACV    = deviance + 2α·C·Σh/(N − edf)

Both depend on ρ directly and through the fit, whose derivative is −V·b_j. For GACV, Σh and edf are
derivatives of log|A| in W, so their gradients come from differencing the gradient of log|A| once more.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ssanova.solver.criteria import REML, Score
from ssanova.solver.likelihood import Derivatives
from ssanova.solver.posterior import Posterior
from ssanova.solver.problem import ChunkRows, Predictor, Problem
from ssanova.solver.system import System
from ssanova.support.arrays import Array

_NUDGE = 1e-5
_LEAST_COVARIATION = 0.7  # As a share of what REML's scale leads one to expect.


@dataclass(frozen=True, eq=False)
class Expansion:
    """A system, and the coefficients about which its equations expand the likelihood."""

    problem: Problem
    system: System
    about: Array

    def total(self, function: Callable[[Any, ChunkRows, Derivatives], tuple[Any, ...]]) -> tuple[Any, ...]:
        """Sum a function of each chunk, its units' rows and its derivatives."""
        problem, predictor = self.problem, self.predictor

        def sums(chunk: Any) -> tuple[Any, ...]:
            rows = problem.rows(chunk)
            derivatives = problem.task.likelihood.derivatives(chunk, predictor.eta(chunk, rows))
            return function(chunk, rows.mixed(derivatives.mixing), derivatives)

        return problem.sample.total(sums)

    @property
    def predictor(self) -> Predictor:
        return self.problem.predictor(self.about)

    def curvature_slope(self, chunk: Any, derivatives: Derivatives) -> Array:
        family = self.problem.task.likelihood.family
        return chunk.weights * _slope(lambda eta: family.derivatives(chunk.response, eta)[2], derivatives.eta)

    def through_fit(self, score: Score, dense: Array, random: Array) -> Score:
        """Add the effect of a term whose gradient in the coefficients is given by its row sums."""
        system, gradient = self.system, self.problem.join(dense, random)
        # The fit has not quite converged; this removes the first-order error.
        value = score.value + gradient @ (system.coefficients - self.about)
        return Score(value, score.gradient - (gradient * system.deviations) @ system.movement, *score[2:])


def laplace(at: Expansion, criterion: REML) -> Score:
    """The Laplace approximation to the marginal likelihood."""
    leverages = leverage_function(at.problem, at.system)
    sums = at.total(
        lambda chunk, rows, found: rows.project(at.curvature_slope(chunk, found) * leverages(rows))
    )
    return at.through_fit(criterion(at.system), *sums)


def gacv(at: Expansion, criterion: REML, alpha: float, scale: float) -> Score:
    """Generalised approximate cross-validation, in units of `scale`."""
    problem, system, family = at.problem, at.system, at.problem.task.likelihood.family
    leverages, kept = leverage_function(problem, system), dict[int, Array]()

    def ingredients(chunk: Any, rows: ChunkRows, found: Derivatives) -> tuple[Any, ...]:
        replicates = family.replicates(chunk.response, chunk.weights)
        covariation = family.covariation(chunk.response, found.eta, chunk.weights)
        own = leverages(rows)
        if problem.sample.resident:
            kept[id(chunk)] = own
        return replicates.sum(), replicates @ own, covariation.sum()

    count, leverage, covariation = at.total(ingredients)
    room = count - system.column_edf.sum()
    if room <= 0:
        raise np.linalg.LinAlgError("Past its pole, GACV would choose interpolation.")
    per_leverage = 2 * alpha * covariation / room
    per_edf, per_covariation = per_leverage * leverage / room, 2 * alpha * leverage / room
    least = 2 * alpha * _LEAST_COVARIATION * scale * system.equations.information / count
    if family.name == "gamma" and per_leverage < least:
        # C vanishes with the residuals, which would make interpolation the best fit of all.
        per_leverage, per_edf, per_covariation = least, 0.0, 0.0
    nudge = _NUDGE / scale

    def nudged_weights(chunk: Any, found: Derivatives) -> Array:
        return found.weights * (1 + nudge * per_edf) + nudge * per_leverage * family.replicates(
            chunk.response, chunk.weights
        )

    nudged = System(problem.equations(at.predictor, nudged_weights), system.prior, system.rho)
    nudged_leverages = leverage_function(problem, nudged)

    def gradient_in_eta(chunk: Any, rows: ChunkRows, found: Derivatives) -> tuple[Array, Array]:
        before = kept[id(chunk)] if kept else leverages(rows)
        per_weight = (nudged_leverages(rows) - before) / nudge + per_edf * before
        own = _slope(lambda eta: family.covariation(chunk.response, eta, chunk.weights), found.eta)
        return rows.project((at.curvature_slope(chunk, found) * per_weight + per_covariation * own) / scale)

    penalty, shrinkage, _, pull = system.traces
    value = system.minimum - penalty.sum() + per_leverage * leverage
    gradient = 2 * pull.sum(axis=1) + (nudged.prior.membership @ nudged.diagonal - shrinkage) / nudge
    score = criterion.guarded(Score(value / scale, gradient / scale, criterion(system).hessian, system))
    return at.through_fit(score, *at.total(gradient_in_eta))


def leverage_function(problem: Problem, system: System) -> Callable[[ChunkRows], Array]:
    """The posterior variance of the linear predictor at some rows, at unit scale."""
    posterior = Posterior.of(system)
    if problem.layout is not None:
        return lambda rows: posterior.variances(rows.dense, rows.random)
    quadratic = problem.builder.quadratic(posterior.covariance)
    return lambda rows: quadratic(rows.dense)


def _slope(function: Callable[[Array], Array], eta: Array) -> Array:
    return (function(eta + _NUDGE) - function(eta - _NUDGE)) / (2 * _NUDGE)
