"""Everything that a finished fit knows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ssanova.basis.design import Design
from ssanova.fitting.dataset import Dataset
from ssanova.fitting.estimation import Estimate, Options
from ssanova.fitting.structure import Structure
from ssanova.formula.reader import Reader
from ssanova.formula.terms import Factor, Formula
from ssanova.missing.expansion import Covariates
from ssanova.solver.averaging import widening
from ssanova.solver.families import Family
from ssanova.solver.posterior import Posterior, system_for_errors
from ssanova.solver.system import System
from ssanova.solver.tuning import Tuner
from ssanova.support.arrays import Array

CONSTANT = -1


@dataclass(frozen=True, eq=False)
class Fitted:
    """Components are numbered: the constant is -1, then come the terms, then the offsets."""

    dataset: Dataset
    structure: Structure
    options: Options
    estimate: Estimate
    covariates: Covariates | None

    @property
    def reader(self) -> Reader:
        return self.dataset.reader

    @property
    def formula(self) -> Formula:
        return self.reader.formula

    @property
    def design(self) -> Design:
        return self.estimate.design

    @property
    def system(self) -> System:
        return self.estimate.tuner.system

    @property
    def family(self) -> Family:
        return self.estimate.tuner.problem.task.likelihood.family

    @property
    def scale(self) -> float:
        return self.estimate.scale

    @property
    def edf(self) -> float:
        return float(self.system.column_edf.sum())

    @property
    def df_resid(self) -> float:
        return self.dataset.counts.used - self.edf

    @property
    def effect_name(self) -> str:
        """What the linear predictor measures."""
        name = self.reader.response.name
        return {"identity": name, "logit": f"log odds of {name}", "log": f"log mean {name}"}[
            self.family.link_name
        ]

    @cached_property
    def coefficients(self) -> tuple[Array, Array]:
        """Those of the dense and of the random columns."""
        problem = self.estimate.tuner.problem
        dense, random = problem.separate(self.system.coefficients)
        constant = self.design.terms == CONSTANT
        return dense + problem.task.shift * constant, random

    @cached_property
    def _for_errors(self) -> System:
        return system_for_errors(self.estimate.tuner.problem, self.system)

    @cached_property
    def posterior(self) -> Posterior:
        """Given the smoothing parameters."""
        return Posterior.of(self._for_errors)

    @cached_property
    def averaged_posterior(self) -> Posterior:
        """Allowing for the uncertainty of the smoothing parameters."""
        tuner = self.estimate.tuner
        inverse = self._for_errors.inverse + widening(tuner, tuner.reml.scale(self.system))
        # The scale is as uncertain as they are, which gives a t distribution's variance.
        freedom = max(self.df_resid, 3)
        heavier = freedom / (freedom - 2) if self.family.has_scale and len(self.system.rho) else 1
        return Posterior.of(self._for_errors, inverse * heavier)

    @cached_property
    def by_reml(self) -> Tuner:
        """The REML fit, which tests and variance intervals refer to."""
        return self.estimate.tuner.by_reml()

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

    def offsets(self, components: Iterable[int]) -> list[Factor]:
        """The offsets among these components."""
        count = len(self.formula.terms)
        return [self.formula.offsets[c - count] for c in components if c >= count]
