"""Variance components, with profile-likelihood intervals."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri, polygamma

from ssanova.basis.marginal import Numbers
from ssanova.inference.bands import pointwise_critical
from ssanova.inference.fitted import Fitted
from ssanova.inference.significance import subspaces_of
from ssanova.solver.averaging import rho_deviation
from ssanova.solver.propagation import Propagation
from ssanova.solver.system import System
from ssanova.support.arrays import Array

_LEAST_FREEDOM = 0.1  # With less, the lower quantiles of χ² round to zero.


def variance_table(fitted: Fitted, alpha: float) -> pd.DataFrame:
    """A row for each random term, then the residual. Shares are of the variance of one typical row."""
    critical, rows, typical = pointwise_critical(alpha), {}, []
    # λ is relative to the scale that tuned it, which for gamma data is the deviance's and not Pearson's.
    scale = fitted.estimate.tuner.reml.scale(fitted.system) if fitted.family.name == "gamma" else fitted.scale
    tuner: Any = Propagation(fitted.by_reml) if is_propagated(fitted) else fitted.by_reml
    rho = tuner.system.rho if is_propagated(fitted) else fitted.system.rho
    for position, term in enumerate(fitted.formula.terms):
        if term.random:
            own = subspaces_of(fitted, position)
            typical.append(scale * _relative_variance(fitted, own, rho))
            lower, upper = _profile_interval(fitted, tuner, own, critical)
            estimates = np.array([typical[-1], min(lower, typical[-1]), max(upper, typical[-1])])
            rows[term.label] = estimates / _squared_unit(fitted, own)
    rows["residual"] = _residual(fitted, alpha)
    typical.append(rows["residual"][0] / (fitted.dataset.mean_weight if fitted.family.has_scale else 1))
    table = pd.DataFrame(rows, ["variance", "lower", "upper"]).T.rename_axis("term")
    return table.assign(share=np.array(typical) / sum(typical))


def is_propagated(fitted: Fitted) -> bool:
    """Whether the variances come from expectation propagation: for `ped` on binary responses."""
    has_ped = any(factor.call == "ped" for factor in fitted.formula.factors)
    return has_ped and fitted.family.link_name == "logit" and fitted.options.smoothing is None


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


def _profile_interval(fitted: Fitted, tuner: Any, own: Array, critical: float) -> tuple[float, float]:
    """Scale all of a term's variances together until REML has risen by critical²."""
    from scipy.optimize import brentq

    best, limits = tuner.reml.value(tuner.system), tuner.limits

    @cache
    def refit(shift: float) -> System:
        return tuner.refitted(tuner.system.rho + shift * own, tuner.system.prior.random & ~own)

    def excess(shift: float) -> float:
        return np.sqrt(max(tuner.reml.value(refit(shift)) - best, 0)) - critical

    step = critical * min(*(rho_deviation(tuner, j) for j in np.flatnonzero(own).tolist()), 1)
    furthest = (
        (limits.upper - tuner.system.rho)[own].max(),
        (tuner.system.rho - np.maximum(limits.saturated - 8, limits.lower))[own].min(),
    )

    def variance(system: System) -> float:
        return tuner.reml.scale(system) * _relative_variance(fitted, own, system.rho)

    # The profile is of the ratio to the scale, whose own error is independent and adds in quadrature.
    of_scale = critical * np.sqrt(2 / _freedom(fitted)) * tuner.reml.has_scale
    estimate, ends = variance(tuner.system), []
    for direction, distance in zip((1, -1), furthest, strict=True):
        inside, outside = 0.0, min(step, distance)
        while excess(direction * outside) < 0 and outside < distance:
            inside, outside = outside, min(outside + max(outside, step) / 2, distance)
        if distance <= 0 or excess(direction * outside) < 0:
            ends.append(0.0 if direction > 0 else np.inf)
            continue
        system = refit(brentq(excess, direction * inside, direction * outside, xtol=0.02 * step))
        ends.append(estimate * np.exp(-direction * np.hypot(np.log(variance(system) / estimate), of_scale)))
    return ends[0], ends[1]


def _freedom(fitted: Fitted) -> float:
    return max(fitted.dataset.counts.used - fitted.system.prior.free_count, 1)


def _residual(fitted: Fitted, alpha: float) -> Array:
    """For families other than the Gaussian, the usual variance on the link scale, which has no interval."""
    family, mean = fitted.family, fitted.estimate.tuner.problem.task.average
    if not family.has_scale:
        on_link = (
            np.pi**2 / 3
            if family.link_name == "logit"
            else np.log1p(family.variance(np.log([mean]))[0] / mean**2)
        )
        return np.full(3, on_link)
    # The degrees of freedom fall with what the other variances leave unknown (Satterthwaite's approximation).
    tuner = fitted.by_reml
    score, freedom = tuner.reml(tuner.system), _freedom(fitted)
    slope = tuner.system.traces.penalty / (freedom * tuner.reml.scale(tuner.system))
    inflation = slope @ np.linalg.pinv(score.hessian + 1e-6 * np.eye(len(slope)), hermitian=True) @ slope
    freedom = max(1 / (1 / freedom + max(float(inflation), 0.0)), _LEAST_FREEDOM)
    scales = fitted.scale * np.append(1, freedom / chdtri(freedom, [alpha / 2, 1 - alpha / 2]))
    return polygamma(1, 1 / scales) if family.name == "gamma" else scales
