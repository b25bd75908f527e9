"""Ways to score smoothing parameters, given that the likelihood may not be quadratic.

Two of them follow the curvature W as it moves with ρ. With h the leverages diag(X·V·X′), N observations and
C the family's `covariation` summed over the rows:

    Laplace = deviance + |b|² + log|A|
    GACV    = deviance + 2α·C·Σh/(N − edf)

Both depend on ρ directly and through the fit, whose derivative is −V·b_j. For GACV, Σh and edf are
derivatives of log|A| in W, so their gradients come from differencing the gradient of log|A| once more.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ssanova.families import Family
from ssanova.solver.criteria import GCV, REML, Score
from ssanova.solver.likelihood import Derivatives
from ssanova.solver.posterior import leverage_function
from ssanova.solver.problem import ChunkRows, Predictor, Problem
from ssanova.solver.reweighting import reweighted
from ssanova.solver.system import NUDGE, System
from ssanova.support.arrays import Array

_SETTLED = 1e-6  # The movement of the fit at which a criterion is evaluated.
_LEAST_COVARIATION = 0.7  # As a share of what REML's scale leads one to expect.


@dataclass(frozen=True)
class Approximation:
    """REML on the working data, which is exact for a quadratic likelihood. Others override the methods."""

    name: ClassVar[str] = "REML"
    exact_hessian: ClassVar[bool] = True

    def guide(self, reml: REML) -> REML:
        """A criterion on the working data whose minima lie near this one's."""
        return reml

    def evaluate(self, problem: Problem, reml: REML, system: System) -> Score:
        """The score at the system's ρ. Its own system may have newer equations. May raise LinAlgError."""
        return self.guide(reml)(system)


@dataclass(frozen=True)
class CrossValidation(Approximation):
    """GCV on the working data."""

    alpha: float
    name = "GCV"
    exact_hessian = False

    def guide(self, reml: REML) -> REML:
        return GCV(reml.noise, reml.selection, self.alpha)


class Laplace(Approximation):
    """For random terms, whose variances the working data shrink."""

    name = "Laplace"
    exact_hessian = False

    def evaluate(self, problem: Problem, reml: REML, system: System) -> Score:
        system, predictor = _fitted(problem, system, reml.scale(system))
        leverages, likelihood = leverage_function(problem, system), system.equations.likelihood

        def gradient_in_eta(chunk: Any, rows: ChunkRows, found: Derivatives) -> tuple[Array, Array]:
            rows = rows.mixed(found.mixing)
            return rows.project(_curvature_slope(likelihood.family, chunk, found) * leverages(rows))

        return _through_fit(reml(system), predictor, predictor.total(likelihood, gradient_in_eta))


@dataclass(frozen=True)
class GACV(CrossValidation):
    """Generalised approximate cross-validation, in units of `scale`."""

    scale: float
    name = "GACV"

    def evaluate(self, problem: Problem, reml: REML, system: System) -> Score:
        alpha, scale = self.alpha, self.scale
        system, predictor = _fitted(problem, system, scale)
        likelihood, leverages = system.equations.likelihood, leverage_function(problem, system)
        family, kept = likelihood.family, dict[Any, Array]()

        def replicates(chunk: Any) -> Array:
            return chunk.counts * family.distribution.replicates(chunk.response, chunk.precisions)

        def covariations(chunk: Any, eta: Array) -> Array:
            return chunk.counts * family.covariation(chunk.response, eta, chunk.precisions, scale)

        def ingredients(chunk: Any, rows: ChunkRows, found: Derivatives) -> tuple[Any, ...]:
            own = leverages(rows.mixed(found.mixing))
            if problem.sample.resident:
                kept[chunk] = own
            return replicates(chunk).sum(), replicates(chunk) @ own, covariations(chunk, found.eta).sum()

        count, leverage, covariation = predictor.total(likelihood, ingredients)
        room = count - system.edf
        if room <= 0:
            raise np.linalg.LinAlgError("Past its pole, GACV would choose interpolation.")
        per_leverage = 2 * alpha * covariation / room
        per_edf, per_covariation = per_leverage * leverage / room, 2 * alpha * leverage / room
        least = 2 * alpha * _LEAST_COVARIATION * scale * system.equations.information / count
        if not family.distribution.discrete and per_leverage < least:
            # C vanishes with the residuals, which would make interpolation the best fit of all.
            per_leverage, per_edf, per_covariation = least, 0.0, 0.0
        nudge = NUDGE / scale

        def nudged_weights(chunk: Any, found: Derivatives) -> Array:
            return found.weights * (1 + nudge * per_edf) + nudge * per_leverage * replicates(chunk)

        nudged = problem.equations(likelihood, predictor, nudged_weights).solved(system.prior, system.rho)
        nudged_leverages = leverage_function(problem, nudged)

        def gradient_in_eta(chunk: Any, rows: ChunkRows, found: Derivatives) -> tuple[Array, Array]:
            rows = rows.mixed(found.mixing)
            before = kept[chunk] if kept else leverages(rows)
            per_weight = (nudged_leverages(rows) - before) / nudge + per_edf * before
            own = per_covariation * _slope(lambda eta: covariations(chunk, eta), found.eta)
            return rows.project((_curvature_slope(family, chunk, found) * per_weight + own) / scale)

        value = system.misfit + per_leverage * leverage
        gradient = system.misfit_slopes + (nudged.shrinkage - system.shrinkage) / nudge
        score = self.guide(reml).guarded(Score(value / scale, gradient / scale, reml(system).hessian, system))
        return _through_fit(score, predictor, predictor.total(likelihood, gradient_in_eta))


def _fitted(problem: Problem, system: System, scale: float) -> tuple[System, Predictor]:
    """The fit at the system's ρ, and the predictor about which its equations expand the likelihood."""
    system = reweighted(problem, system, scale, _SETTLED)
    about = system.equations.about
    return system, Predictor(problem, system.coefficients if about is None else about)


def _through_fit(score: Score, predictor: Predictor, sums: tuple[Array, Array]) -> Score:
    """Add the effect of a term whose gradient in the coefficients is given by its row sums."""
    system, gradient = score.system, predictor.problem.join(*sums)
    # The fit has not quite converged; this removes the first-order error.
    value = score.value + gradient @ (system.coefficients - predictor.coefficients)
    return Score(value, score.gradient - gradient @ system.unwhitened(system.movement), *score[2:])


def _curvature_slope(family: Family, chunk: Any, found: Derivatives) -> Array:
    return chunk.weights * _slope(lambda eta: family.derivatives(chunk.response, eta)[2], found.eta)


def _slope(function: Callable[[Array], Array], eta: Array) -> Array:
    return (function(eta + NUDGE) - function(eta - NUDGE)) / (2 * NUDGE)
