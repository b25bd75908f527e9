"""The whole search: outer parameters around ranks around smoothing parameters."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.linalg.lapack import dpstrf

from ssanova.basis.design import Design, Space
from ssanova.fitting.domains import Shape
from ssanova.fitting.outer import (
    Criterion,
    Search,
    Settings,
    correlation_search,
    dispersion_search,
    shape_search,
)
from ssanova.fitting.ranks import Growth, examine_residuals, first_ranks, needed_ranks, reaching
from ssanova.fitting.smoothing import given_shape, read_table, tuned_parts
from ssanova.fitting.structure import Remedies, Structure
from ssanova.formula.rows import RowCounts
from ssanova.formula.terms import Factor
from ssanova.solver.criteria import floored
from ssanova.solver.families import NegativeBinomial
from ssanova.solver.layout import MAX_DENSE
from ssanova.solver.likelihood import Autoregressive
from ssanova.solver.problem import Problem, Task
from ssanova.solver.reweighting import Divergence
from ssanova.solver.system import Equations
from ssanova.solver.tuning import Rules, Tuner
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, warn

_MOST_GROWTHS = 12
_SEARCH_SLACK = 3.0  # Ranks may be this much rougher while shapes are compared.
_HOPELESS = 20.0  # How far above the best a shape may score with few columns, and still get more.
_NO_CEILING = np.array(np.inf)
_DEEPEST_UNDER_SEPARATION = 4.0


@dataclass(frozen=True, eq=False)
class Options:
    method: str
    alpha: float
    select: bool
    smoothing: pd.DataFrame | None


@dataclass(frozen=True, eq=False)
class Estimate:
    """A finished search. `separated` names the terms, if any, that separate the responses."""

    design: Design
    tuner: Tuner
    settings: Settings
    scale: float
    separated: tuple[str, ...]


class _Aliased(Exception):
    """The linear parts of these smooth terms need a penalty, as when the data do not identify them."""

    def __init__(self, terms: set[int]) -> None:
        self.terms = terms


class Estimator:
    """Runs the search for one model and one set of options. `advance` is called after each piece of work."""

    def __init__(
        self,
        structure: Structure,
        task: Task,
        counts: RowCounts,
        options: Options,
        advance: Callable[[], object],
    ) -> None:
        self.structure, self.task, self.counts, self.options = structure, task, counts, options
        self.advance, self.terms = advance, structure.formula.terms
        smooth = [position for position, term in enumerate(self.terms) if term.smooth]
        self.remedies = Remedies(frozenset(smooth if options.select else ()))
        self.design: Design
        self.latest: Tuner | None = None
        self.shapes: Mapping[Factor, Shape] = {}  # The latest fit's.
        self.optimum: Array | None = None  # The last search's ρ.

    def run(self) -> Estimate:
        separated: tuple[str, ...] = ()
        while True:
            self.latest = self.optimum = None
            try:
                settings = self._outer_search()
                self.optimum = None
                design, tuner, squares = self._fit(settings, self.options.method, Growth(1.0, _NO_CEILING))
                break
            except _Aliased as aliased:
                self.remedies = replace(self.remedies, shrunk=self.remedies.shrunk | aliased.terms)
            except Divergence as divergence:
                separated = self._terms_of(divergence.columns)
                self.remedies = replace(self.remedies, separate=True)
            except np.linalg.LinAlgError as error:
                raise SSANOVAError(
                    f"The data cannot support this model. {error} Check the response and weights for "
                    "extreme values, or use fewer terms."
                ) from None
        if separated:
            warn(
                f"Separation: {', '.join(separated)} predicts some responses perfectly, so the likelihood "
                "has no maximum. A weak prior keeps the estimates finite; do not trust their size."
            )
        if not tuner.converged:
            warn("The fit did not converge. Simplify the model, or check the data for extreme values.")
        scale = 1.0
        if tuner.reml.has_scale:
            squares = max(squares, 1e-15 * floored(0, tuner.system))
            scale = squares / max(self.task.count - tuner.system.column_edf.sum(), 1e-3)
        tuner.problem.release()
        return Estimate(design, tuner, settings, scale, separated)

    def _outer_search(self) -> Settings:
        domains, likelihood = self.structure.domains, self.task.likelihood
        # A criterion for prediction cannot compare two distributions of the errors, so REML does.
        searches: list[tuple[Search, str]] = []
        settings = Settings()
        if isinstance(likelihood, Autoregressive):
            settings = replace(settings, correlation=0.0)
            searches.append((correlation_search(likelihood.whole_gaps), "reml"))
        if isinstance(likelihood.family, NegativeBinomial):
            settings = replace(settings, dispersion=1.0)
            searches.append((dispersion_search, "reml"))
        for factor in (factor for factor, kind in domains.kinds.items() if kind.endswith("matern")):
            stated, unit = domains.options[factor], domains.typical_distance(factor)
            if self.options.smoothing is not None:
                stated = given_shape(self.options.smoothing, factor) | stated
            first = Shape(stated.get("nu", 1.5), stated.get("length", unit))
            settings = replace(settings, shapes={**settings.shapes, factor: first})
            if not {"nu", "length"} <= stated.keys():
                searches.append((shape_search(factor, stated, unit), self.options.method))
        for search, method in searches + searches[:-1]:
            settings = search(settings, self._criterion(method))
        return settings

    def _criterion(self, method: str) -> Criterion:
        """The criterion for one search. Poor Matérn shapes need the most columns, so they get fewer."""
        lowest, ceiling = np.inf, _NO_CEILING

        def criterion(settings: Settings) -> float:
            nonlocal lowest, ceiling
            value = self._trial(settings, method, ceiling)
            if value < lowest + _HOPELESS and (self.design.ranks >= ceiling).any():
                value = self._trial(settings, method, _NO_CEILING)
            if value < lowest and settings.shapes:
                lowest, ceiling = value, 2 * self.design.ranks + 16
            return value

        return criterion

    def _trial(self, settings: Settings, method: str, ceiling: Array) -> float:
        _, tuner, _ = self._fit(settings, method, Growth(_SEARCH_SLACK if settings.shapes else 1.0, ceiling))
        if method != "reml":
            return tuner.score.value
        problem = tuner.problem
        saturated = problem.sample.total(lambda chunk: (problem.task.likelihood.saturated(chunk, 1.0),))[0]
        return tuner.score.value - 2 * saturated

    def _fit(self, settings: Settings, method: str, growth: Growth) -> tuple[Design, Tuner, float]:
        """The fit at these settings, and its sum of squared Pearson residuals."""
        similar = self.latest is not None and settings.shapes == self.shapes
        space = self.design.space if similar else self.structure.space(settings.shapes, self.remedies)
        task, self.shapes = self._task(settings), settings.shapes
        parts = tuned_parts(space)
        ranks, fixed = first_ranks(space, task.count), np.full(len(parts), np.nan)
        if self.latest is not None and similar:
            # The last trial foretells the ranks. Keeping its own, if near, keeps the criterion smooth.
            ranks = needed_ranks(Design(space, ranks), self.latest, growth.slack)
            ranks = self.design.ranks if ranks.sum() > 0.8 * self.design.ranks.sum() else ranks
        if self.options.smoothing is not None:
            self._match_linear_parts(self.options.smoothing, space)
            fixed, columns = read_table(self.options.smoothing, space, self.structure.formula)
            multiplicities = [span.multiplicity for span in Design(space, np.ones_like(ranks)).subspaces]
            ranks = np.maximum(ranks, columns // np.array(multiplicities, int))
        selected = np.array([self.options.select and product.grouping is None for product, _ in parts], bool)
        deepest = _DEEPEST_UNDER_SEPARATION if self.remedies.separate else np.inf
        rules = Rules(method, self.options.alpha, fixed, selected, deepest)
        design, tuner = self._adapt(space, ranks, task, rules, growth)
        residuals = examine_residuals(design, tuner)
        while residuals.missed and ((ranks := reaching(design, residuals.missed)) > design.ranks).any():
            wider, rival = self._adapt(space, ranks, task, rules, growth, restart=ranks > design.ranks)
            if rival.score.value > tuner.score.value - 1:
                break
            design, tuner, residuals = wider, rival, examine_residuals(wider, rival)
        self.design, self.latest = design, tuner
        return design, tuner, residuals.squares

    def _match_linear_parts(self, table: pd.DataFrame, space: Space) -> None:
        """Penalise the linear parts that a user's table has a row for."""
        rows, own = Counter(table["term"]), Counter(product.term for product, _ in tuned_parts(space))
        extra = {t for t, term in enumerate(self.terms) if term.smooth and rows[term.label] > own[t]}
        if extra - self.remedies.shrunk:
            raise _Aliased(extra)

    def _task(self, settings: Settings) -> Task:
        likelihood = self.task.likelihood
        if isinstance(likelihood, Autoregressive) and settings.correlation is not None:
            likelihood = replace(likelihood, correlation=settings.correlation)
        if settings.dispersion is not None:
            likelihood = replace(likelihood, family=NegativeBinomial(settings.dispersion))
        return replace(self.task, likelihood=likelihood)

    def _adapt(
        self,
        space: Space,
        ranks: Array,
        task: Task,
        rules: Rules,
        growth: Growth,
        restart: Array | None = None,
    ) -> tuple[Design, Tuner]:
        """Tune, and grow the ranks until the smoothing parameters need no more."""
        for growths in range(_MOST_GROWTHS + 1):
            design = Design(space, ranks)
            tuner = self._settled(design, task, rules, None if growths else restart)
            ranks = growth.ranks(design, tuner, growths > 0)
            if (ranks == design.ranks).all() or growths == _MOST_GROWTHS:
                tuner.finish(self.optimum if restart is None else None, rough=growth.slack > 1)
                self.optimum = tuner.system.rho
                ranks = growth.ranks(design, tuner, growths > 0)
                if (ranks == design.ranks).all():
                    break
        return design, tuner

    def _settled(self, design: Design, task: Task, rules: Rules, restart: Array | None) -> Tuner:
        self.design, previous = design, self.latest
        if previous is None:
            free = int((design.prior.subspace < 0).sum())
            self.counts.require(free + task.likelihood.family.has_scale, f"for {free:,} unpenalised columns")
            if len(design.terms) > MAX_DENSE:
                raise SSANOVAError(
                    f"The model needs {len(design.terms):,} columns; the limit is {MAX_DENSE:,}."
                )
        problem = Problem(design, task, self.advance)
        equations = problem.first_equations(None if previous is None else previous.predictor)
        start = np.full(len(design.ranks), np.nan) if previous is None else previous.system.rho.copy()
        if previous is None:
            self._refuse_collinear(design, equations)
        if restart is not None:
            last = np.array([span.variances[-1] for span in design.subspaces])
            start[restart] = np.log(equations.information * last[restart])
        self.latest = tuner = Tuner(problem, equations, rules, start)
        tuner.approach()
        return tuner

    def _refuse_collinear(self, design: Design, equations: Equations) -> None:
        free = np.flatnonzero(design.prior.subspace < 0)
        products = equations.dense[np.ix_(free, free)]
        if dpstrf(products, tol=1e-10 * equations.information)[2] == len(free):
            return
        values, vectors = np.linalg.eigh(products)
        null = vectors[:, : max(1, (values < 1e-10 * equations.information).sum())]
        involved = free[np.abs(null).max(axis=1) > 1e-4]
        terms = set(design.terms[involved].tolist()) - {-1}
        if crossed := {t for t in terms if self.terms[t].smooth and len(self.terms[t].factors) > 1}:
            raise _Aliased(crossed)
        names = self._terms_of(involved)
        cause = "is constant, or has an empty combination of levels" if len(names) == 1 else "overlap"
        note = " Note that s(x) already holds the linear x." * any(self.terms[t].smooth for t in terms)
        raise SSANOVAError(f"Collinear unpenalised terms: {' and '.join(names)} {cause}. Remove one.{note}")

    def _terms_of(self, columns: Array) -> tuple[str, ...]:
        terms = self.design.terms[columns[columns < len(self.design.terms)]]
        return tuple(self.terms[t].label for t in np.unique(terms[terms >= 0])) or ("the model",)
