"""A p-value for each term.

Unpenalised terms get Wald's test, and random terms a restricted likelihood ratio test. A smooth term, or one
that separates the responses, gets a score test: drop its columns J, refit and retune the rest K, and form the
score u = (X′Wz)_J − G_JK·b_K with its covariance S. With e_i and z_i the eigenvalues of v^½·S·v^½ and the
standardised scores, the statistic for a smoothing parameter λ is Σ z_i²·e_i/(e_i + λ), plus the linear
part's. Several λ are tried, and combined.

The functions on arrays also take stacks, with a row for each of many responses.
"""

from dataclasses import replace
from functools import cached_property
from math import comb
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc

from ssanova.inference.fitted import Fitted
from ssanova.solver.approximations import Approximation
from ssanova.solver.likelihood import Derivatives
from ssanova.solver.posterior import Posterior, form_function, system_for_errors
from ssanova.solver.problem import ChunkRows, Predictor
from ssanova.solver.reweighting import ROUNDING
from ssanova.solver.search import ACCEPTABLE, NEAR
from ssanova.solver.system import System
from ssanova.solver.tuning import State, begun, gain_from, settled
from ssanova.structure.design import Design
from ssanova.support.arrays import Array, usually

_TRIAL_EDF = (1, 3, 9, 27, 81, 243)
BEYOND_DOUBT = 1e-30  # A p-value so small on the fit's own working data is not worth more passes.


class TermTests:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.problem = fitted, fitted.problem()

    @cached_property
    def _state(self) -> State:
        return self.fitted.reml_state

    @cached_property
    def _kurtosis(self) -> float:
        """That of the Pearson residuals, less the normal's."""
        state = self._state
        if not state.likelihood.independent:
            return 0.0
        count, squares, fourths = Predictor(self.problem, state.system.coefficients).total(
            state.likelihood, lambda chunk, _, found: state.likelihood.residual_moments(chunk, found)
        )
        return count * (fourths / squares) / squares - 3 if squares else 0.0

    def pvalue(self, position: int) -> float:
        fitted, term = self.fitted, self.fitted.formula.terms[position]
        if term.random:
            return self.of_variances(fitted.design.subspaces_of(position))
        columns = np.flatnonzero(fitted.design.terms == position)
        return self.of_columns(columns) if len(columns) else np.nan

    def of_columns(self, columns: Array) -> float:
        """The p-value for dropping some dense columns, among which is all of a subspace or none of it."""
        fitted = self.fitted
        terms = [fitted.formula.terms[position] for position in np.unique(fitted.design.terms[columns])]
        if any(term.smooth or term.label in fitted.estimate.separated for term in terms):
            return self._score_test(columns)
        estimate = fitted.coefficients[0][columns]
        covariance = fitted.parameter_covariance[np.ix_(columns, columns)]
        statistic = float(estimate @ np.linalg.lstsq(covariance, estimate, ROUNDING**2)[0])
        freedom = _joint_freedom(fitted, columns)
        if (
            fitted.sandwich is not None and fitted.sandwich.clusters
        ):  # Hotelling's T², as each variance is noisy.
            statistic, freedom = (
                statistic * (freedom - len(columns) + 1) / freedom,
                freedom - len(columns) + 1,
            )
        return float(tail(statistic, np.ones(len(columns)), 0.0, freedom)) if freedom > 0 else np.nan

    def of_variances(self, own: Array) -> float:
        """The p-value for dropping the random subspaces that are marked."""
        ratio = gain_from(self.problem, self._state, own)
        if ratio < ACCEPTABLE / 10:
            return 1.0
        # Each variance is estimated as zero half of the time under the null hypothesis.
        count, angles = (
            int(own.sum()),
            sum(own[e.pairs].any(axis=1).sum() for e in self.fitted.design.effects),
        )
        return float(
            sum(comb(count, k) * chdtrc(k + angles, ratio) for k in range(not angles, count + 1)) / 2**count
        )

    def _score_test(self, columns: Array) -> float:
        state, system = self._state, self._state.system
        # A subspace that had vanished may be needed now, so it starts where the search can find it.
        negligible = np.square(system.solution[columns]) @ system.prior.penalised[columns] < state.scale
        start = system.rho if negligible else np.minimum(system.rho, state.limits.vanishing + 2)
        rules, equations = (
            replace(state.rules, approximation=Approximation()),
            replace(system.equations, about=None),
        )
        if system.prior.angles:
            # Correlated slopes and shapes could take up the whole term, as a direction that all share.
            held = np.where(system.prior.random, system.rho, [rules.lowest, rules.highest])
            rules = replace(rules, lowest=held[0], highest=held[1])
        null = begun(
            self.problem, equations, rules, start, system.prior.without(columns), tolerance=ACCEPTABLE
        )
        if not self.fitted.sandwich:
            rough = self._scored(null.system, columns, rough=True)
            if rough < BEYOND_DOUBT or (state.likelihood.quadratic and self._kurtosis <= 1):
                return rough
        # The weights at the fit follow the term's own noise, which would then seem significant.
        null = settled(self.problem, null, NEAR, trial=True)
        expected = (
            system_for_errors(self.problem, null.system) if state.likelihood.independent else null.system
        )
        return self._scored(expected, columns)

    def _scored(self, null: System, columns: Array, rough: bool = False) -> float:
        fitted, count = self.fitted, null.dense_count
        products, root = null.reduced[columns], null.prior.unwhitened(null.root, null.rho)
        explained = products[:, :-1] @ root
        score = products[:, -1] - products[:, :-1] @ null.coefficients[:count]
        whitening, values = directions(fitted.design, columns, products[:, columns], explained)
        if not whitening.size:
            return 1.0
        squares = (score @ whitening) ** 2 / fitted.scale
        term = fitted.formula.terms[fitted.design.terms[columns[0]]]
        stated = (
            fitted.structure.domains.degrees_of_freedom.get(term.written[0])
            if len(term.written) == 1 and np.ptp(fitted.design.terms[columns]) == 0
            else None
        )
        most = np.inf if stated is None else stated[0] - (len(squares) - len(values))
        trials = trial_weights(values, len(squares), most)
        contrasts = (np.eye(count)[:, columns] - root @ explained.T) @ whitening
        predictor, spectra, freedom = Predictor(self.problem, null.coefficients), trials, fitted.error_freedom
        if null.prior.angles:
            freedom = fitted.freedom(np.eye(count)[columns]).min()
        excesses = np.zeros(len(trials))
        if fitted.sandwich is not None:
            correlation = contrasts.T @ fitted.sandwich.excess(predictor, null, fitted.scale) @ contrasts
            correlation += np.eye(len(squares))
            spectra = [np.linalg.eigvalsh(correlation * np.sqrt(np.outer(w, w))) for w in trials]
            freedom = np.inf  # The null fit's residuals hold any signal too, which lightens the tails.
        elif not rough and self._kurtosis > 1:
            forms = [(contrasts * weights) @ contrasts.T for weights in trials]
            excesses = self._kurtosis * _squared_diagonals(predictor, null, forms)
        return float(combined_pvalue(squares, trials, spectra, excesses, freedom))


def directions(design: Design, columns: Array, products: Array, explained: Array) -> tuple[Array, Array]:
    """The matrix that standardises the scores, linear ones first, and the eigenvalues e of the others."""
    covariance, own = products - explained @ explained.mT, np.linalg.diagonal(products)
    subspace, identity = design.dense_prior.subspace[columns], np.eye(len(columns))
    linear = np.array([not any(span.part.smooth) for span in design.subspaces] + [True])[subspace]
    values, vectors = _spectrum(covariance[..., linear, :][..., linear], own[..., linear])
    first = identity[:, linear] @ vectors / np.sqrt(values[..., None, :])
    # The prior variances, scaled so that a term's subspaces lead with equal weight.
    leading = np.array([span.variances[0] for span in design.subspaces] + [1.0])
    variances = (design.dense_prior.variance[columns] / leading[subspace])[~linear]
    rest = (identity - first @ (first.mT @ covariance))[..., ~linear] * np.sqrt(variances)
    values, vectors = _spectrum(rest.mT @ covariance @ rest, own[..., ~linear] * variances)
    return np.concatenate([first, rest @ vectors / np.sqrt(values[..., None, :])], axis=-1), values


def trial_weights(values: Array, size: int, most: float = np.inf) -> list[Array]:
    """For each λ that is tried, the weights of `size` squared scores. `most` bounds the term's edf."""
    count = values.shape[-1]
    edfs = {min(edf, most) for edf in _TRIAL_EDF if edf < 0.8 * count}
    shrinkages = [_shrinkage(values, edf) * (edf > 0) for edf in sorted(edfs)] or [values > 0]
    return [np.concatenate([np.ones((*values.shape[:-1], size - count)), own], axis=-1) for own in shrinkages]


def combined_pvalue(squares: Array, trials: Any, spectra: Any, excesses: Any, freedom: Any) -> Any:
    """Cauchy's combination of the trials, which holds its level whatever their dependence."""
    pvalues = [
        tail(np.vecdot(weights, squares), spectrum, excess, freedom)
        for weights, spectrum, excess in zip(trials, spectra, excesses, strict=True)
    ]
    return np.arctan2(1, np.mean(1 / np.tan(np.pi * np.clip(pvalues, 1e-300, 0.99)), axis=0)) / np.pi


def _joint_freedom(fitted: Fitted, columns: Array) -> float:
    """The denominator of an F test, from those of independent contrasts (Fai and Cornelius, 1996)."""
    vectors = np.linalg.eigh(fitted.posterior.covariance[np.ix_(columns, columns)])[1]
    freedoms = fitted.freedom(vectors.T @ np.eye(fitted.design.dense_count)[columns])
    return float(
        freedoms.min()
        if freedoms.min() <= 2 or np.isinf(freedoms).all()
        else 2 + 1 / np.mean(1 / (freedoms - 2))
    )


def _squared_diagonals(predictor: Predictor, system: System, forms: list[Array]) -> Array:
    """For each quadratic form in the rows' residuals, the sum of the squares of its diagonal."""
    functions = [form_function(predictor.problem, Posterior.of(system), form) for form in forms]

    def sums(chunk: Any, rows: ChunkRows, found: Derivatives) -> tuple[Array]:
        return (
            np.array([(function(rows) * found.weights) ** 2 @ (1 / chunk.counts) for function in functions]),
        )

    return predictor.total(system.equations.likelihood, sums)[0]


def _spectrum(covariance: Array, reference: Array) -> tuple[Array, Array]:
    """The eigenvalues and vectors that are not rounding error beside `reference`."""
    values, vectors = np.linalg.eigh(covariance)
    kept = usually(values > ROUNDING * reference.max(axis=-1, initial=0, keepdims=True))
    return values[..., kept], vectors[..., kept]


def _shrinkage(values: Array, edf: float) -> Array:
    """e/(e + λ), for the λ that makes them sum to `edf`."""
    ends = np.log(values.max(axis=-1) * values.shape[-1]), np.log(values.min(axis=-1) / 10)
    rho = np.linspace(*ends, 60, axis=-1)
    totals = np.vecdot(1 / (values[..., None, :] + np.exp(rho)[..., None]), values[..., None, :])
    place = (totals < edf).sum(axis=-1, keepdims=True).clip(1, 59)
    low, high = (np.take_along_axis(totals, place + side, -1) for side in (-1, 0))
    place = place - ((high - edf) / (high - low)).clip(0, 1)
    return values / (values + np.exp(rho[..., :1] + place * (rho[..., 1:2] - rho[..., :1])))


def tail(statistic: Any, weights: Array, excess: Any, error_freedom: Any) -> Any:
    """The chance that Σ weights·χ²₁ exceeds the statistic, from a χ² with the same three moments.

    Heavy-tailed noise adds `excess` to the variance, and to the skewness what a gamma variable's would gain.
    """
    first, second, third = ((weights**power).sum(axis=-1) for power in (1, 2, 3))
    third, second = third * (1 + excess / (2 * second)) ** 2, second + excess / 2
    freedom = second**3 / third**2
    matched = np.maximum(freedom + (statistic - first) * second / third, 0)
    known = np.isinf(error_freedom)
    return np.where(known, chdtrc(freedom, matched), fdtrc(freedom, error_freedom, matched / freedom))
