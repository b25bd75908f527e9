"""Roughness must be earned: where rows that are left out expose a fit, a stiffer one takes its place.

REML trusts the likelihood. If the noise is far from what that says, as with one wild count or a spread that
varies a hundredfold, it bends the curves to reach single rows, and predicts their neighbours badly.
"""

from typing import Any, NamedTuple

import numpy as np

from ssanova.families.links import TINY
from ssanova.solver.likelihood import Derivatives
from ssanova.solver.posterior import leverage_function
from ssanova.solver.problem import ChunkRows, Predictor, Problem
from ssanova.solver.reweighting import ROUNDING
from ssanova.solver.search import NEAR
from ssanova.solver.tuning import State, ruled, settled

_STIFFENINGS = (2, 4, 8, 12, 16, 24)  # Added to every smooth subspace's ρ.
_MARGIN = 1.1  # One error must be this many times another to count as larger.
_WILD = 25.0
_FEW, _BULK_MARGIN = 0.01, 1.25
_ROWS_PER_EDF = 200  # With more, too few rows are reached to be worth a pass.


class _Errors(NamedTuple):
    """The deviances of the row that is worst missed when left out, of all the others, and of the fit."""

    worst: float
    others: float
    bulk: float  # Of all but the few that are worst missed.
    fitted: float
    surprise: float  # The worst row's squared standardised residual.


def stiffened(problem: Problem, state: State) -> State:
    """The fit that predicts left-out rows best, if that is clearly not the one given."""
    system, count = state.system, state.rules.noise.count
    smooth = ~system.prior.random & (state.limits.lower < state.limits.upper)
    if not state.likelihood.independent or _ROWS_PER_EDF * system.subspace_edf[smooth].sum() < count:
        return state
    first = _errors(problem, state)
    # Any fit may miss a point that lies far from the rest, and then says so itself. That row does not count.
    # A wild one does. It hides how the fits differ on the others, so they must also pay for their edf.
    wild = first.surprise > _WILD and first.worst > first.fitted / 3
    if (first.others + wild * first.worst) * max(1 - system.edf / count, 0) ** 2 <= _MARGIN * first.fitted:
        return state  # The error is no more than even leverages would give.

    power = min(first.worst / first.fitted, 1) / 4

    def cost(errors: _Errors, found: State) -> float:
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


def _errors(problem: Problem, state: State) -> _Errors:
    """Each row is left out by one Newton step."""
    variances, family = leverage_function(problem, state.system), state.likelihood.family
    few = 1 + int(_FEW * state.rules.noise.count)

    def sums(chunk: Any, rows: ChunkRows, found: Derivatives) -> tuple[Any, ...]:
        copies = np.maximum(chunk.counts, 1)
        variance = variances(rows) / copies
        kept = np.maximum(1 - variance * found.weights, ROUNDING)
        errors = (
            chunk.weights
            * family.derivatives(chunk.response, found.eta - variance * found.gradient / kept)[0]
        )
        k = (errors / copies).argmax()
        worst, surprise = (
            errors[k] / copies[k],
            found.gradient[k] ** 2 / (copies[k] * found.weights[k] * kept[k] + TINY),
        )
        errors[k] -= worst
        return [(worst, surprise)], np.sort(errors / copies)[-few:].tolist(), errors.sum(), found.deviance

    peaks, large, others, fitted = Predictor(problem, state.system.coefficients).total(state.likelihood, sums)
    *lesser, (worst, surprise) = sorted(peaks)
    missed = [error for error, _ in lesser]
    others += sum(missed)
    return _Errors(worst, others, others - sum(sorted(large + missed)[-few:]), fitted, surprise / state.scale)
