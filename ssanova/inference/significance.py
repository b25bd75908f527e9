"""A p-value for each term.

Unpenalised terms get Wald's test, and random terms a restricted likelihood ratio test. A smooth term gets a
score test: drop its columns J, retune the rest K, and form the score u = (X′Wz)_J − G_JK·b_K with its
covariance S. With e_i and z_i the eigenvalues of v^½·S·v^½ and the standardised scores, the statistic for a
smoothing parameter λ is Σ z_i²·e_i/(e_i + λ), plus the linear part's. Several λ are tried, and combined.
"""

from dataclasses import replace
from math import comb

import numpy as np
from scipy.special import chdtrc, fdtrc

from ssanova.inference.fitted import Fitted
from ssanova.solver.criteria import Score
from ssanova.solver.search import minimise
from ssanova.solver.system import System
from ssanova.support.arrays import Array

_TRIAL_EDF = (1, 3, 9, 27, 81, 243)


def term_pvalue(fitted: Fitted, position: int) -> float:
    term = fitted.formula.terms[position]
    if term.random:
        return _likelihood_ratio(fitted, position)
    columns = np.flatnonzero(fitted.design.terms == position)
    if term.smooth:
        return _score_test(fitted, columns)
    estimate = fitted.coefficients[0][columns]
    covariance = fitted.scale * fitted.posterior.covariance[np.ix_(columns, columns)]
    return _tail(fitted, float(estimate @ np.linalg.solve(covariance, estimate)), np.ones(len(columns)))


def subspaces_of(fitted: Fitted, position: int) -> Array:
    """Whether each subspace belongs to a term."""
    return np.array([tensor.product.term == position for tensor in fitted.design.owners], bool)


def _likelihood_ratio(fitted: Fitted, position: int) -> float:
    tuner, own = fitted.by_reml, subspaces_of(fitted, position)
    rho = np.where(own, tuner.limits.upper, tuner.system.rho)
    ratio = tuner.reml.value(tuner.refitted(rho, tuner.system.prior.random & ~own)) - tuner.reml.value(
        tuner.system
    )
    if ratio < 1e-3:
        return 1.0
    # Each variance is estimated as zero half of the time under the null hypothesis.
    count = int(own.sum())
    return float(sum(comb(count, k) * chdtrc(k, ratio) for k in range(1, count + 1)) / 2**count)


def _score_test(fitted: Fitted, columns: Array) -> float:
    null, design = _without(fitted, columns), fitted.design
    products = null.reduced[columns]
    explained = (products[:, :-1] * null.deviations[: null.dense_count]) @ null.root
    score = products[:, -1] - products[:, :-1] @ null.coefficients[: null.dense_count]
    covariance = products[:, columns] - explained @ explained.T
    tensor = next(t for t in design.tensors if t.product.term == design.terms[columns[0]])
    linear = np.concatenate(
        [np.full(len(span.variances), not any(span.part.smooth)) for span in tensor.spans]
    )
    values, vectors = _spectrum(covariance[np.ix_(linear, linear)], products[linear][:, columns[linear]])
    whitening = vectors / np.sqrt(values)
    linear_scores, shared = score[linear] @ whitening, covariance[~linear][:, linear] @ whitening
    root = np.sqrt(_test_variances(fitted, columns)[~linear])
    score = root * (score[~linear] - shared @ linear_scores)
    covariance = root * (covariance[np.ix_(~linear, ~linear)] - shared @ shared.T) * root[:, None]
    values, vectors = _spectrum(covariance, root * products[~linear][:, columns[~linear]] * root[:, None])
    squares = np.append(linear_scores**2, (score @ vectors) ** 2 / values) / fitted.scale
    if not len(squares):
        return 1.0
    trials = [_shrinkage(values, edf) for edf in _TRIAL_EDF if edf < 0.8 * len(values)] or [
        np.ones(len(values))
    ]
    weights = [np.append(np.ones(len(linear_scores)), shrinkage) for shrinkage in trials]
    pvalues = np.clip([_tail(fitted, w @ squares, w) for w in weights], 1e-300, 0.99)
    # Cauchy's combination holds its level whatever the dependence.
    return float(np.arctan2(1, np.mean(1 / np.tan(np.pi * pvalues))) / np.pi)


def _test_variances(fitted: Fitted, columns: Array) -> Array:
    """The prior variances, scaled so that a term's subspaces lead with equal weight."""
    prior = fitted.design.prior
    leading = np.array([span.variances[0] for span in fitted.design.subspaces] + [1.0])
    return (prior.variance / leading[prior.subspace])[columns]


def _without(fitted: Fitted, columns: Array) -> System:
    """The working model's REML fit without some columns."""
    tuner = fitted.by_reml
    subspace, variance = tuner.system.prior.subspace.copy(), tuner.system.prior.variance.copy()
    subspace[columns], variance[columns] = -1, 0
    prior = replace(tuner.system.prior, subspace=subspace, variance=variance)

    def objective(rho: Array) -> Score:
        return tuner.reml(System(tuner.equations, prior, rho))

    # A subspace that had vanished may be needed now, so it starts where the search can find it.
    negligible = (
        np.square(tuner.system.solution[columns]) @ tuner.system.prior.penalised[columns] < fitted.scale
    )
    start = tuner.system.rho if negligible else np.minimum(tuner.system.rho, tuner.limits.vanishing + 2)
    return minimise(objective, start, tuner.limits, True, 0.02).score.system


def _spectrum(covariance: Array, reference: Array) -> tuple[Array, Array]:
    """The eigenvalues and vectors that are not rounding error beside `reference`."""
    values, vectors = np.linalg.eigh(covariance)
    kept = values > 1e-13 * reference.diagonal().max(initial=0)
    return values[kept], vectors[:, kept]


def _shrinkage(values: Array, edf: float) -> Array:
    """e/(e + λ), for the λ that makes them sum to `edf`."""
    lambdas = np.geomspace(values.max() * len(values), values.min() / 10, 60)
    totals = (values / (values + lambdas[:, None])).sum(axis=1)
    return values / (values + np.exp(np.interp(edf, totals, np.log(lambdas))))


def _tail(fitted: Fitted, statistic: float, weights: Array) -> float:
    """The chance that Σ weights·χ²₁ exceeds the statistic, from a χ² with the same three moments."""
    first, second, third = (float((weights**power).sum()) for power in (1, 2, 3))
    freedom = second**3 / third**2
    matched = max(freedom + (statistic - first) * second / third, 0)
    if not fitted.family.has_scale:
        return float(chdtrc(freedom, matched))
    return float(fdtrc(freedom, max(fitted.df_resid, 1), matched / freedom))
