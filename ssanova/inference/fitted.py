"""Everything that a finished fit knows."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ssanova.families import Family
from ssanova.families.distribution import is_whole
from ssanova.fitting.dataset import Dataset
from ssanova.fitting.estimation import Estimate
from ssanova.fitting.learning import doubt_of_smoothness
from ssanova.fitting.options import Options
from ssanova.fitting.robust import Sandwich
from ssanova.formula.reader import Reader
from ssanova.formula.terms import Factor, Formula
from ssanova.formula.weights import Weighting, precisions_of
from ssanova.inference.uncertainty import Doubt, is_weak, over_variances
from ssanova.missing.expansion import Covariates
from ssanova.solver.averaging import widening
from ssanova.solver.ends import has_free_scale
from ssanova.solver.identifiability import confounded
from ssanova.solver.posterior import Posterior, system_for_errors
from ssanova.solver.problem import Predictor, Problem, Task
from ssanova.solver.propagation import Sites
from ssanova.solver.system import System
from ssanova.solver.tuning import State, by_reml
from ssanova.structure.design import RESIDUAL, Design
from ssanova.structure.products import Structure
from ssanova.support.arrays import Array

CONSTANT = -1


@dataclass(frozen=True, eq=False)
class Fitted:
    """A value. The fitted rows are in `dataset` and `task`, and prediction needs neither.

    Components are numbered: the constant is -1, then come the terms, then the offsets. `coefficients` are
    those of the dense and of the random columns, and `posterior` is given the smoothing parameters.
    """

    structure: Structure
    options: Options
    estimate: Estimate
    coefficients: tuple[Array, Array]
    posterior: Posterior
    sandwich: Sandwich | None
    weighting: Weighting
    covariates: Covariates | None
    column_kinds: pd.DataFrame  # A row of the model's frame, which shows how each column is held.
    dataset: Dataset
    task: Task

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        structure: Structure,
        options: Options,
        problem: Problem,
        estimate: Estimate,
        sandwich: Sandwich | None,
        covariates: Covariates | None,
    ) -> "Fitted":
        design, state, task = estimate.design, estimate.state, problem.task
        dense, random = np.split(state.system.coefficients, [design.dense_count])
        posterior = Posterior.of(system_for_errors(problem, state.system))
        coefficients = dense + task.shift * (design.terms == CONSTANT), random
        covariates = None if covariates is None else covariates.fitted(state.likelihood)
        known = sandwich, dataset.weighting, covariates, dataset.frame.iloc[:1].copy()
        fitted = cls(structure, options, estimate, coefficients, posterior, *known, dataset, task)
        if sandwich is None:
            return fitted
        predictor = Predictor(fitted.problem(), state.system.coefficients)
        excess, bread = sandwich.excess(predictor, posterior.system, estimate.scale), posterior.covariance
        return replace(fitted, posterior=posterior.widened(bread @ excess @ bread))

    def problem(self) -> Problem:
        """For more passes over the rows. Clusters need them dense."""
        clustered = self.sandwich is not None and self.sandwich.clusters
        return Problem.of(self.design, replace(self.task, compiled=False) if clustered else self.task)

    @cached_property
    def reader(self) -> Reader:
        return self.structure.domains.reader

    @property
    def formula(self) -> Formula:
        return self.reader.formula

    @cached_property
    def extent(self) -> pd.DataFrame:
        """Rows that show where the data lie, for grids and axes. In a loaded fit they are only a sketch."""
        return self.dataset.frame

    @cached_property
    def grids(self) -> Mapping[int, pd.DataFrame]:
        """Those that a loaded fit's components had when it was saved."""
        return {}

    @property
    def has_all_rows(self) -> bool:
        """Whether `extent` is the fitted rows, and not a sample of them."""
        return len(self.extent) == self.dataset.counts.used

    @property
    def may_compile(self) -> bool:
        """Whether predictions may use the compiled loops."""
        return self.design.layout is None and not self.propagated

    @cached_property
    def design(self) -> Design:
        return self.estimate.design

    @cached_property
    def system(self) -> System:
        return self.estimate.state.system

    @cached_property
    def family(self) -> Family:
        return self.estimate.state.likelihood.family

    @cached_property
    def propagated(self) -> bool:
        """Whether the fit is by expectation propagation."""
        return isinstance(self.estimate.state.likelihood, Sites)

    @property
    def random_terms(self) -> list[int]:
        """Those whose effects are draws and not functions. Under propagation, a kernel's are draws too."""
        return [t for t in self.variance_weights if self.formula.terms[t].random or self.propagated]

    @cached_property
    def scale(self) -> float:
        return self.estimate.scale

    @cached_property
    def prior_scale(self) -> float:
        """What λ is relative to. Except for normal noise, tuning has its own estimate of the scale."""
        return self.scale if self.family.quadratic else self.estimate.state.scale

    @cached_property
    def edf(self) -> float:
        return self.system.edf

    @property
    def df_resid(self) -> float:
        return self.weighting.count - self.edf

    @cached_property
    def error_freedom(self) -> float:
        """The degrees of freedom of the standard errors: infinite if nothing about the noise is estimated."""
        if self.sandwich is not None and self.sandwich.clusters:
            return self.sandwich.clusters - 1
        is_estimated = self.estimate.scale_is_estimated or self.family.distribution.hyperparameters
        return max(self.df_resid, 1) if is_estimated or self.sandwich else np.inf

    @cached_property
    def has_distribution(self) -> bool:
        """Whether the family describes more than the mean and variance. For counts, they must be whole."""
        frame, discrete = self.dataset.frame, self.family.distribution.discrete
        return not discrete or is_whole(self.reader.response.encode(frame) * precisions_of(frame))

    @property
    def response_is_logged(self) -> bool:
        """Whether the formula takes the response's natural logarithm, so that effects are logs of ratios."""
        return self.family.quadratic and bool(re.fullmatch(r"(np\.)?log\(.*\)", self.reader.response.name))

    @property
    def effect_name(self) -> str:
        """What the linear predictor measures."""
        return self.family.link.quantity.format(self.reader.response.name)

    @cached_property
    def variance_weights(self) -> dict[int, Array]:
        """For each term that is a variance component, its variance over the data for each 1/λ, and a zero."""
        design = self.design
        return {
            position: np.append(design.component_sizes * design.subspaces_of(position), 0)
            for position, term in enumerate(self.formula.terms)
            if term.component
        }

    @cached_property
    def row_weights(self) -> Array:
        """The same for the effects that stand for the rows' overdispersion; all zero without those."""
        return np.append(self.design.subspaces_of(RESIDUAL), 0.0)

    @property
    def row_variance(self) -> float:
        return float(self.prior_scale * self.row_weights[:-1] @ np.exp(-self.system.rho))

    @cached_property
    def reml_state(self) -> State:
        """REML's nearest minimum, from which tests and the intervals of variances start."""
        state = self.estimate.state
        return by_reml(self.problem(), state, *self.estimate.bounds, chosen=self.options.method == "reml")

    @cached_property
    def unidentified(self) -> list[int]:
        """The components among which the design cannot split the variance. The residual is RESIDUAL."""
        state, design = self.estimate.state, self.design
        if not self.variance_weights:
            return []
        chosen = ((design.component_sizes > 0) | design.prior.angular) & (self.estimate.bounds[0] < np.inf)
        # One trial has no scale of its own, but its latent noise sets the unit of every variance.
        residual = (has_free_scale(state) and self.df_resid > 1) or self.family.distribution.binary
        found = confounded(self.problem(), state, chosen, residual)
        terms = [term for term, own in self.variance_weights.items() if own @ found]
        terms += [RESIDUAL] * bool(found[-1] or self.row_weights @ found)
        # A split among one term's own shapes is never shown.
        return terms if len(terms) != 1 or found[:-1][design.subspaces_of(terms[0])].all() else []

    @cached_property
    def doubt(self) -> Doubt | None:
        """The errors of the random terms' variances, if there are any."""
        if self.design.layout is None and not self.propagated:
            return None
        chosen = self.design.of_draws(self.propagated)
        return Doubt.of(self.estimate.state, self.posterior.system, chosen, self.error_freedom)

    def freedom(self, rows: Array, added: Callable[[Array], Array] | None = None) -> Array:
        """The degrees of freedom of linear functions of the dense coefficients."""
        if self.doubt is None:
            return np.full(len(rows), self.error_freedom)
        return self.doubt.freedom(rows, self.given_variances, added)

    @cached_property
    def given_variances(self) -> Array:
        return Posterior.of(self.posterior.system).covariance

    @cached_property
    def _over_variances(self) -> Posterior:
        if self.doubt is None:
            return self.posterior
        terms = self.random_terms
        # A term that only repeats the residual or the unpenalised terms has an arbitrary variance.
        if any(is_weak(self.variance_weights[term], self.system, self.doubt) for term in terms):
            lone = set(self.unidentified) - {RESIDUAL} if self.propagated else set(self.unidentified)
            terms = [term for term in terms if {term} != lone]
        weights = [self.variance_weights[term] for term in terms]
        return over_variances(self.problem(), self.reml_state, self.posterior, self.doubt, weights)

    @property
    def parameter_covariance(self) -> Array:
        """That of the dense coefficients. Under propagation they share the error of the variances.

        Where subjects' shapes are correlated with their levels, they share that of the smoothness too.
        """
        if any(span.part.lone and any(span.part.smooth) for span in self.design.subspaces):
            return self.scale * self.averaged_posterior.dense_covariance
        return self.scale * (self._over_variances if self.propagated else self.posterior).dense_covariance

    @cached_property
    def averaged_posterior(self) -> Posterior:
        """Allowing for the uncertainty of the smoothing parameters, and of any learnt smoothness."""
        state, (lowest, highest) = self.estimate.state, self.estimate.bounds
        added = widening(state, lowest, highest)
        added += doubt_of_smoothness(
            self.design, state, self.estimate.noise_ratios, self.estimate.choices, lowest
        )
        averaged = self._over_variances.widened(added)
        if not self.widens_for_scale:
            return averaged
        # The scale is as uncertain as they are, which gives a t distribution's variance.
        return averaged.widened(averaged.covariance * 2 / (max(self.error_freedom, 3) - 2))

    @cached_property
    def widens_for_scale(self) -> bool:
        """Whether `averaged_posterior` allows for the error of the scale, so that Student's t need not."""
        return self.doubt is None and bool(len(self.system.rho) or self.sandwich)

    @property
    def labels(self) -> dict[int, str]:
        """Every component's label, by its number."""
        named: list[Any] = [*self.formula.terms, *self.formula.offsets]
        return {CONSTANT: "1"} | {position: item.label for position, item in enumerate(named)}

    def find(self, terms: Any) -> list[int]:
        """The components with these labels; all of them for None."""
        if terms is None:
            return list(self.labels)
        labels = terms if isinstance(terms, Iterable) and not isinstance(terms, str) else [terms]
        return list(dict.fromkeys(self.formula.find(label) for label in labels))

    def factors(self, components: Iterable[int]) -> list[Factor]:
        """The factors of the terms among these components."""
        terms = [self.formula.terms[c] for c in components if 0 <= c < len(self.formula.terms)]
        return list(dict.fromkeys(factor for term in terms for factor in term.factors))

    def columns(self, components: Collection[int]) -> list[str]:
        """The columns that these components need."""
        return self.reader.columns(self.factors(components) + self.offsets(components))

    def offsets(self, components: Iterable[int]) -> list[Factor]:
        """The offsets among these components."""
        count = len(self.formula.terms)
        return [self.formula.offsets[c - count] for c in components if c >= count]
