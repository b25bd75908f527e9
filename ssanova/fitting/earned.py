"""Roughness must be earned: where rows that are left out expose a fit, a stiffer one takes its place.

REML trusts the likelihood. If the noise is far from what that says, as with one wild count or a spread that
varies a hundredfold, it bends the curves to reach single rows, and predicts their neighbours badly.
"""

from typing import Any, NamedTuple

import numpy as np

from ssanova.families import Family
from ssanova.families.links import TINY
from ssanova.solver.likelihood import Derivatives
from ssanova.solver.posterior import leverage_function
from ssanova.solver.problem import ChunkRows, Predictor, Problem
from ssanova.solver.reweighting import ROUNDING
from ssanova.solver.search import NEAR
from ssanova.solver.tuning import State, ruled, settled
from ssanova.support.arrays import Array

_STIFFENINGS = (2, 4, 8, 12, 16, 24)  # Added to every smooth subspace's ρ.
_MARGIN = 1.1  # One error must be this many times another to count as larger.
_WILD = 25.0
_FEW, _BULK_MARGIN = 0.01, 1.25
_ROWS_PER_EDF = 200  # With more, too few rows are reached to be worth a pass.


class Errors(NamedTuple):
    """The deviances of the row that is worst missed when left out, of all the others, and of the fit."""

    worst: Any
    others: Any
    fitted: Any
    surprise: Any  # The worst row's squared standardised residual.
    bulk: float = np.nan  # Of all but the few that are worst missed.

    @property
    def wild(self) -> Any:
        return (self.surprise > _WILD) & (self.worst > self.fitted / 3)

    def are_usual(self, edf: Any, count: Any) -> Any:
        """Whether they are no more than even leverages would give."""
        missed = self.others + self.wild * self.worst
        return missed * np.maximum(1 - edf / count, 0) ** 2 <= _MARGIN * self.fitted


def may_stiffen(smooth_edf: Any, count: Any) -> Any:
    return _ROWS_PER_EDF * smooth_edf >= count


def stiffened(problem: Problem, state: State) -> State:
    """The fit that predicts left-out rows best, if that is clearly not the one given."""
    system, count = state.system, state.rules.noise.count
    smooth = ~system.prior.random & (state.limits.lower < state.limits.upper)
    if not state.likelihood.independent or not may_stiffen(system.subspace_edf[smooth].sum(), count):
        return state
    first = _errors(problem, state)
    # Any fit may miss a point that lies far from the rest, and then says so itself. That row does not count.
    # A wild one does. It hides how the fits differ on the others, so they must also pay for their edf.
    wild = first.wild
    if first.are_usual(system.edf, count):
        return state

    power = min(first.worst / first.fitted, 1) / 4

    def cost(errors: Errors, found: State) -> float:
        return (errors.others + errors.worst) * found.system.edf**power if wild else errors.others

    best, least, trial = state, cost(first, state) / _MARGIN, state
    for stiffening in _STIFFENINGS:
        lowest = np.where(smooth, np.minimum(system.rho + stiffening, state.limits.upper), state.rules.lowest)
        trial = settled(problem, ruled(problem, trial, lowest=lowest), NEAR, trial=True)
        errors = _errors(problem, trial)
        # A few far points, which a curve may rightly reach, must not flatten it for all the other rows.
        if (own := cost(errors, trial)) < least and (wild or errors.bulk < _BULK_MARGIN * first.bulk):
            best, least = trial, own
    return best


def left_out(family: Family, chunk: Any, found: Derivatives, variances: Array) -> tuple[Errors, Array]:
    """Each row is left out by one Newton step, at unit scale. The array has what it adds to `others`."""
    copies = np.maximum(chunk.counts, 1)
    variance = variances / copies
    kept = np.maximum(1 - variance * found.weights, ROUNDING)
    errors = chunk.weights * family.deviance(chunk.response, found.eta - variance * found.gradient / kept)
    each, surprises = errors / copies, found.gradient**2 / (copies * found.weights * kept + TINY)
    k = each.argmax(axis=-1, keepdims=True)
    worst, surprise = (np.take_along_axis(own, k, -1) for own in (each, surprises))
    np.put_along_axis(errors, k, np.take_along_axis(errors, k, -1) - worst, -1)
    summed = Errors(worst.sum(axis=-1), errors.sum(axis=-1), found.deviance, surprise.sum(axis=-1))
    return summed, errors / copies


def _errors(problem: Problem, state: State) -> Errors:
    variances, family = leverage_function(problem, state.system), state.likelihood.family
    few = 1 + int(_FEW * state.rules.noise.count)

    def sums(chunk: Any, rows: ChunkRows, found: Derivatives) -> tuple[Any, ...]:
        own, each = left_out(family, chunk, found, variances(rows))
        return [(own.worst, own.surprise)], np.sort(each)[-few:].tolist(), own.others, own.fitted

    peaks, large, others, fitted = Predictor(problem, state.system.coefficients).total(state.likelihood, sums)
    *lesser, (worst, surprise) = sorted(peaks)
    missed = [error for error, _ in lesser]
    others += sum(missed)
    return Errors(worst, others, fitted, surprise / state.scale, others - sum(sorted(large + missed)[-few:]))
