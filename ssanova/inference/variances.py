"""Variance components, with profile-likelihood intervals."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri

from ssanova.basis.marginal import Numbers
from ssanova.inference.bands import pointwise_critical
from ssanova.inference.fitted import Fitted
from ssanova.solver.averaging import rho_deviation
from ssanova.solver.problem import Problem
from ssanova.solver.propagation import LARGEST_VARIANCE, Propagation
from ssanova.solver.tuning import State, by_reml, refitted, ruled
from ssanova.support.arrays import Array

_LEAST_FREEDOM = 0.1  # With less, the lower quantiles of χ² round to zero.


def variance_table(fitted: Fitted, alpha: float) -> pd.DataFrame:
    """A row for each random term, then the residual. Shares are of the variance of one typical row."""
    critical, rows, typical = pointwise_critical(alpha), {}, []
    problem = fitted.problem()
    state = reml = by_reml(problem, fitted.estimate.state, *fitted.estimate.bounds)
    rho = fitted.system.rho
    if is_propagated(fitted):
        state = _propagated(fitted, problem, reml)
        rho = state.system.rho
    for position, term in enumerate(fitted.formula.terms):
        if term.random:
            own = fitted.design.subspaces_of(position)
            typical.append(fitted.prior_scale * _relative_variance(fitted, own, rho))
            lower, upper = _profile_interval(fitted, problem, state, own, critical)
            estimates = np.array([typical[-1], min(lower, typical[-1]), max(upper, typical[-1])])
            rows[term.label] = estimates / _squared_unit(fitted, own)
    rows["residual"] = _residual(fitted, reml, alpha)
    typical.append(
        rows["residual"][0] / (1 if fitted.family.distribution.discrete else fitted.weighting.mean_precision)
    )
    table = pd.DataFrame(rows, ["variance", "lower", "upper"]).T.rename_axis("term")
    return table.assign(share=np.array(typical) / sum(typical))


def is_propagated(fitted: Fitted) -> bool:
    """Whether the variances come from expectation propagation: for `ped` on binary responses."""
    has_ped = any(factor.call == "ped" for factor in fitted.formula.factors)
    return has_ped and fitted.family.link.latent_variance is not None and fitted.options.smoothing is None


def _propagated(fitted: Fitted, problem: Problem, state: State) -> State:
    rho, random = state.system.rho, state.system.prior.random
    least = np.log([span.variances.sum() / LARGEST_VARIANCE for span in fitted.design.subspaces])
    bounds = {"lowest": np.where(random, least, rho), "highest": np.where(random, np.inf, rho)}
    return ruled(problem, state, approximation=Propagation(), **bounds)


def _relative_variance(fitted: Fitted, own: Array, rho: Array) -> float:
    """A term's mean prior variance over the data, at unit scale."""
    return float(
        (np.array([span.variances.sum() for span in fitted.design.subspaces]) * np.exp(-rho))[own].sum()
    )


def _squared_unit(fitted: Fitted, own: Array) -> float:
    """A random slope's variance is for one unit of its variable."""
    marginals: list[Any] = fitted.design.owners[own.argmax()].marginals
    if all(isinstance(marginal, Numbers) and marginal.free == 1 for marginal in marginals):
        return float(np.prod([marginal.spread[0] ** 2 for marginal in marginals]))
    return 1.0


def _profile_interval(
    fitted: Fitted, problem: Problem, state: State, own: Array, critical: float
) -> tuple[float, float]:
    """Scale all of a term's variances together until REML has risen by critical²."""
    from scipy.optimize import brentq

    rho, limits = state.system.rho, state.limits

    @cache
    def refit(shift: float) -> State:
        return refitted(problem, state, rho + shift * own, state.system.prior.random & ~own)

    def excess(shift: float) -> float:
        return np.sqrt(max(refit(shift).value - state.value, 0)) - critical

    step = critical * min(*(rho_deviation(state, j) for j in np.flatnonzero(own).tolist()), 1)
    furthest = (
        (limits.upper - rho)[own].max(),
        (rho - np.maximum(limits.saturated - 8, limits.lower))[own].min(),
    )

    def variance(found: State) -> float:
        return found.scale * _relative_variance(fitted, own, found.system.rho)

    # The profile is of the ratio to the scale, whose own error is independent and adds in quadrature.
    of_scale = critical * np.sqrt(2 / _freedom(fitted)) * fitted.estimate.scale_is_estimated
    estimate, ends = variance(state), []
    for direction, distance in zip((1, -1), furthest, strict=True):
        inside, outside = 0.0, min(step, distance)
        while excess(direction * outside) < 0 and outside < distance:
            inside, outside = outside, min(outside + max(outside, step) / 2, distance)
        if distance <= 0 or excess(direction * outside) < 0:
            ends.append(0.0 if direction > 0 else np.inf)
            continue
        found = refit(brentq(excess, direction * inside, direction * outside, xtol=0.02 * step))
        ends.append(estimate * np.exp(-direction * np.hypot(np.log(variance(found) / estimate), of_scale)))
    return ends[0], ends[1]


def _freedom(fitted: Fitted) -> float:
    return max(fitted.weighting.count - fitted.system.prior.free_count, 1)


def _residual(fitted: Fitted, state: State, alpha: float) -> Array:
    """On the link scale. Unless the scale is estimated, it has no interval."""
    scales = np.full(3, fitted.scale)
    if fitted.estimate.scale_is_estimated:
        # The degrees of freedom fall with what the other variances leave unknown (Satterthwaite).
        hessian, freedom = state.reml(state.system).hessian, _freedom(fitted)
        slope = state.system.traces.penalty / (freedom * state.scale)
        inflation = slope @ np.linalg.pinv(hessian + 1e-6 * np.eye(len(slope)), hermitian=True) @ slope
        freedom = max(1 / (1 / freedom + max(float(inflation), 0.0)), _LEAST_FREEDOM)
        scales[1:] *= freedom / chdtri(freedom, [alpha / 2, 1 - alpha / 2])
    return fitted.family.residual_variance(fitted.task.average, scales)
