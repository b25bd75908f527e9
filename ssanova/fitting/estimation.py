"""The whole search: kernel shapes around ranks around smoothing parameters and the likelihood's own."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from ssanova.families.distribution import ScaleRule
from ssanova.fitting.copies import Copies
from ssanova.fitting.dataset import Dataset
from ssanova.fitting.degrees import DegreeBounds
from ssanova.fitting.earned import stiffened
from ssanova.fitting.identification import Aliased, labels_of, refuse_collinear
from ssanova.fitting.learning import NoiseRatios, learnt
from ssanova.fitting.noise import NoiseModel
from ssanova.fitting.omitted import ResidualGrids
from ssanova.fitting.options import Options
from ssanova.fitting.random_shapes import without_idle_correlations
from ssanova.fitting.ranks import first_ranks, is_noise_free, wanted_ranks, within_limits
from ssanova.fitting.residuals import Residuals, carried, residuals_of
from ssanova.fitting.row_effects import with_row_effects, without_idle_row_effects
from ssanova.fitting.shapes import Shapes, ShapeSearch
from ssanova.fitting.smoothing import given_choices, is_learnt, read_table, subspace_table, tuned_parts
from ssanova.solver.approximations import GACV, Approximation, CrossValidation
from ssanova.solver.criteria import Noise
from ssanova.solver.layout import MAX_DENSE
from ssanova.solver.likelihood import Likelihood
from ssanova.solver.problem import Predictor, Problem, Task
from ssanova.solver.propagation import LARGEST_VARIANCE
from ssanova.solver.search import FINE, LONGEST_STEP, NEAR
from ssanova.solver.tuning import (
    MOST_ROUNDS,
    Divergence,
    Rules,
    State,
    approach_tolerance,
    begun,
    marginal_likelihood,
    refitted,
    ruled,
    settled,
    tuned,
    with_best_hyperparameters,
    without_unseen_variances,
)
from ssanova.structure.design import Design, Space
from ssanova.structure.products import Remedies, Structure
from ssanova.structure.smoothness import Choices, flexible_subspaces, prior_under
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError

_LEARNT = "learnt the smoothness"
_STIFFENED = "stiffened, as left-out rows were missed"


class Step(NamedTuple):
    """A line in the record of the search."""

    step: str
    columns: int
    edf: float
    scale: float
    criterion: str
    value: float


@dataclass(frozen=True, eq=False)
class Estimate:
    """A finished search.

    `separated` names the terms that separate the responses, and `capped` the subspaces that wanted more
    columns.
    """

    design: Design
    state: State
    shapes: Shapes
    choices: Choices
    noise_ratios: NoiseRatios
    scale: float
    scale_is_estimated: bool
    scale_rule: ScaleRule
    copies: Copies
    separated: tuple[str, ...]
    capped: tuple[str, ...]
    bounds: tuple[Array, Array]  # On each ρ, where the data were not free to choose it.
    steps: tuple[Step, ...]

    @property
    def stiffened(self) -> bool:
        return any(step.step == _STIFFENED for step in self.steps)


class _Fit(NamedTuple):
    """A fit in progress, with the record of how it was reached."""

    design: Design
    problem: Problem
    state: State
    steps: tuple[Step, ...] = ()
    choices: Choices = MappingProxyType({})

    def noted(self, step: str) -> "_Fit":
        state = self.state
        found = len(state.system.solution), state.system.edf, state.scale, state.rules.approximation.name
        return self._replace(steps=(*self.steps, Step(step, *found, state.value)))

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.problem, self.state.system.coefficients)


def estimate(
    structure: Structure,
    dataset: Dataset,
    task: Task,
    likelihood: Likelihood,
    options: Options,
    on_pass: Callable[[], object],
) -> tuple[Estimate, Problem]:
    """Search, and start again with a remedy whenever the data turn out to need one."""
    smooth = frozenset(t for t, term in enumerate(structure.formula.terms) if term.smooth and options.select)
    remedies, separated = Remedies(smooth), tuple[str, ...]()
    while True:
        try:
            found, problem = _Search(structure, dataset, task, likelihood, options, remedies, on_pass).run()
            return replace(found, separated=separated), problem
        except Aliased as aliased:
            remedies = replace(remedies, shrunk=remedies.shrunk | aliased.terms)
        except Divergence as divergence:
            separated = labels_of(structure.formula, divergence.basis, divergence.columns)
            remedies = replace(remedies, separate=True)
        except np.linalg.LinAlgError as error:
            raise SSANOVAError(
                f"The data cannot support this model. {error} Check the response and weights for extreme "
                "values, or use fewer terms."
            ) from None


def _stiffened(fit: _Fit, pilot: _Fit) -> State:
    """A learnt curve may miss far points by more than its rougher pilot, and still fit the rest better."""
    is_smoother = fit.state.system.edf < pilot.state.system.edf
    if is_smoother and stiffened(pilot.problem, pilot.state) is pilot.state:
        return fit.state
    return stiffened(fit.problem, fit.state)


class _Search:
    """One search under one set of remedies. Nothing in it changes: each method returns a better fit."""

    def __init__(
        self,
        structure: Structure,
        dataset: Dataset,
        task: Task,
        likelihood: Likelihood,
        options: Options,
        remedies: Remedies,
        on_pass: Callable[[], object],
    ) -> None:
        self.structure, self.dataset, self.options = structure, dataset, options
        self.formula, self.remedies, self.on_pass = structure.formula, remedies, on_pass
        self.shapes = ShapeSearch(structure.domains, options.smoothing)
        stated = structure.domains.degrees_of_freedom if options.smoothing is None else {}
        self.degrees = DegreeBounds(self.formula, stated)
        self.learners = structure.domains.learners(options.smoothness)
        options.check_learners(self.learners)
        if (table := options.smoothing) is not None:
            self.learners = frozenset(f for f in self.learners if is_learnt(table, f, self.formula))
        space = structure.space(self.shapes.first, remedies, self.learners, dataset.sample)
        self.noise = NoiseModel.of(structure, space, dataset, task, options.scale)
        self.task = replace(task, pearson=self.noise.uses_pearson)
        self.space = self._with_noise(space)
        self.likelihood = likelihood

    def run(self) -> tuple[Estimate, Problem]:
        shapes, fit = self.shapes.first, self._grown(self._first_fit(self.likelihood), self._approached)
        if self.shapes.free:
            fit = self._held(self._grown(fit, self._finished))
            _, (shapes, fit) = self.shapes.best(self._reshaped, (fit.state.value, fit))
        fit, residuals = self._with_omitted_signal(self._completed(fit))
        pilot = fit
        if self.options.smoothing is None and flexible_subspaces(fit.design):
            fit = self._with_learnt_smoothness(fit, residuals)
        if self.options.method == "reml" and (stiffer := _stiffened(fit, pilot)) is not fit.state:
            fit = self._finished(fit._replace(state=stiffer).noted(_STIFFENED))
        if (plainer := without_idle_correlations(fit.problem, fit.design, fit.state)) is not fit.state:
            fit = self._finished(fit._replace(state=plainer).noted("uncorrelated the shapes"))
        if fit is not pilot:
            residuals = carried(residuals, pilot.state, fit.state, self.noise) or self._residuals(fit)
        fit = fit._replace(state=without_idle_row_effects(fit.problem, fit.design, fit.state))
        scale = self.noise.estimated_scale(fit.state, residuals.spread)
        if scale is None and fit.state.scale > self.noise.for_tuning.least:
            fit = self._grown(fit, lambda fit: self._finished(fit, overdispersed=False))
        if self.options.smoothing is None:
            self.degrees.check(fit.design, fit.state)
            bounds = fit.state.rules.lowest, fit.state.rules.highest
        else:
            bounds = DegreeBounds(self.formula, self.structure.domains.degrees_of_freedom).met(
                fit.design, fit.state
            )
        design, state, system = fit.design, fit.state, fit.state.system
        wanting = wanted_ranks(design, state) > design.ranks
        capped = tuple(subspace_table(design.space, self.formula).index[wanting]) if wanting.any() else ()
        if system.equations.local_sums is not None:  # They may be large, and no rank will grow now.
            state = replace(
                state, system=replace(system.equations, local_sums=None).solved(system.prior, system.rho)
            )
        found = Estimate(
            design,
            state,
            shapes,
            choices=dict(fit.choices),
            noise_ratios=residuals.ratios,
            scale=scale or self.options.scale or 1.0,
            scale_is_estimated=scale is not None,
            scale_rule=self.noise.rule,
            copies=self.noise.copies,
            separated=(),
            capped=capped,
            bounds=bounds,
            steps=fit.steps,
        )
        return found, fit.problem

    def _space(self, shapes: Shapes) -> Space:
        return self._with_noise(
            self.structure.space(shapes, self.remedies, self.learners, self.dataset.sample)
        )

    def _with_noise(self, space: Space) -> Space:
        return with_row_effects(space, self.task) if self.noise.row_effects else space

    def _first_fit(self, likelihood: Likelihood) -> _Fit:
        design, rules, given = self._first_design()
        free = int((design.dense_prior.subspace < 0).sum())
        needed = (
            free
            + (self.noise.rule is ScaleRule.ESTIMATED)
            - int(max(self.dataset.weighting.count - self.dataset.counts.used, 0))
        )
        self.dataset.counts.require(max(needed, free), f"for {free:,} unpenalised columns")
        if design.dense_count > MAX_DENSE:
            raise SSANOVAError(f"The model needs {design.dense_count:,} columns; the limit is {MAX_DENSE:,}.")
        problem = Problem.of(design, self.task, self.on_pass)
        equations = problem.equations(likelihood, None)
        refuse_collinear(self.formula, design, equations)
        state = begun(problem, equations, rules, np.nan * rules.lowest, prior_under(design, given))
        fit = self._approached(_Fit(design, problem, state, choices=given))
        fit = fit._replace(state=without_unseen_variances(problem, fit.state))
        # A wrong dispersion or correlation would make the ranks grow to fit the noise.
        return fit._replace(state=with_best_hyperparameters(problem, fit.state, 1.0)[0])

    def _first_design(self) -> tuple[Design, Rules, Choices]:
        space, table = self.space, self.options.smoothing
        given: Choices = {}
        parts = tuned_parts(space)
        design = Design(space, first_ranks(space, self.dataset.weighting.count))
        ranks, rules = (
            self.degrees.least_ranks(design),
            Rules.plain(self.noise.for_tuning, len(design.prior.random)),
        )
        if table is not None:
            # The table has a row for each linear part that its own fit penalised.
            rows, own = Counter(table["term"]), Counter(product.term for product, _ in parts)
            extra = {
                t for t, term in enumerate(self.formula.terms) if term.smooth and rows[term.label] > own[t]
            }
            if extra - self.remedies.shrunk:
                raise Aliased(extra)
            rho, columns, ordered = read_table(table, space, self.formula)
            given = given_choices(design, ordered)
            ranks = np.maximum(
                ranks, columns // np.array([span.multiplicity for span in design.subspaces], int)
            )
            rules = replace(rules, lowest=design.padded(rho, -np.inf), highest=design.padded(rho, np.inf))
        selected = np.array([self.options.select and product.grouping is None for product, _ in parts], bool)
        rules = replace(
            rules,
            selected=design.padded(selected, False),
            deepest=LONGEST_STEP if self.remedies.separate else np.inf,
        )
        return design if (ranks == design.ranks).all() else Design(space, ranks), rules, given

    def _move(
        self, fit: _Fit, design: Design, start: Array, rules: Rules | None = None
    ) -> Callable[[], _Fit]:
        """The search on other columns for the minimum nearest to `start`. It does not hold the old fit."""
        problem = Problem.of(design, self.task, self.on_pass, fit.problem.cache)
        equations = problem.carried_over(fit.predictor, fit.state.system.equations)
        own, prior, record = rules or fit.state.rules, prior_under(design, fit.choices), fit[3:]
        return lambda: _Fit(design, problem, begun(problem, equations, own, start, prior), *record)

    def _grown(self, fit: _Fit, improve: Callable[[_Fit], _Fit]) -> _Fit:
        """Improve the fit, and grow the ranks, until its smoothing parameters need no more."""
        for _ in range(MOST_ROUNDS):
            fit = improve(fit)
            ranks = within_limits(fit.design, wanted_ranks(fit.design, fit.state))
            if (ranks == fit.design.ranks).all():
                return fit
            move = self._move(fit, Design(fit.design.space, ranks), fit.state.system.rho)
            del fit  # With a large pedigree, it takes a third of the memory.
            fit = move().noted("grew the ranks")
        return improve(fit)

    def _completed(self, fit: _Fit) -> _Fit:
        return self._grown(self._grown(fit, self._approached), self._finished)

    def _approached(self, fit: _Fit) -> _Fit:
        """Near enough to the minimum to tell whether the ranks suffice."""
        state = settled(fit.problem, fit.state, approach_tolerance(self.noise.for_tuning.count))
        return fit._replace(state=self.degrees.imposed(fit.problem, fit.design, state))

    def _finished(self, fit: _Fit, overdispersed: bool = True) -> _Fit:
        """The minimum of the criterion that the options ask for, at these ranks."""
        problem, state, noise = fit.problem, fit.state, self.noise.for_tuning
        noise = noise if overdispersed else noise.held(noise.least)
        marginal = marginal_likelihood(problem, state)
        if state.likelihood.exact is state.likelihood:
            fit = fit._replace(
                state=tuned(problem, ruled(problem, state, approximation=Approximation(), noise=noise))
            )
        elif not overdispersed:
            fit = fit._replace(state=ruled(problem, state, approximation=marginal, noise=noise))
        is_free = (fit.state.limits.lower < fit.state.limits.upper).any()
        if problem.task.propagated or (is_free and marginal != Approximation()):
            held = (
                fit.state.rules.noise.held(fit.state.scale)
                if self.noise.uses_pearson
                else fit.state.rules.noise
            )
            state = ruled(problem, fit.state, approximation=marginal, noise=held, lowest=self._lowest(fit))
            fit = fit._replace(state=tuned(problem, state))
        fit = self._with_hyperparameters(fit)
        if is_free and self.options.method != "reml":
            fit = self._cross_validated(self._held(fit))
        return fit._replace(state=self.degrees.imposed(problem, fit.design, fit.state)).noted("tuned")

    def _lowest(self, fit: _Fit) -> Array:
        """The bounds on ρ, with one for each variance on a latent scale."""
        rules, design = fit.state.rules, fit.design
        if not self.task.propagated or fit.state.likelihood.family.link.latent_variance is None:
            return rules.lowest
        with np.errstate(divide="ignore"):
            least = np.log(design.component_sizes / LARGEST_VARIANCE)
        return np.minimum(np.maximum(rules.lowest, least), rules.highest)

    def _held(self, fit: _Fit) -> _Fit:
        """With a quasi-likelihood's scale held, as only then can fits to other working data be compared."""
        if not self.noise.uses_pearson:
            return fit
        return self._under(fit, fit.state.rules.noise.held(fit.state.scale))

    def _under(self, fit: _Fit, noise: Noise) -> _Fit:
        return fit._replace(state=ruled(fit.problem, fit.state, noise=noise))

    def _with_hyperparameters(self, fit: _Fit) -> _Fit:
        """They are chosen by REML, since a criterion for prediction cannot compare distributions."""
        for _ in range(MOST_ROUNDS if fit.state.likelihood.hyperparameters else 0):
            found, gain = with_best_hyperparameters(fit.problem, fit.state, FINE)
            fit = fit._replace(state=tuned(fit.problem, found)).noted(
                f"chose the {', '.join(found.likelihood.values)}"
            )
            if gain + abs(found.value - fit.state.value) < 1:
                break
        return fit

    def _cross_validated(self, fit: _Fit) -> _Fit:
        """From the REML fit, by way of the minimum on the working data, which takes no pass.

        A criterion for prediction shrinks variances, and every standard error with them. So they are held
        while it chooses the smoothness, and then REML chooses them again.
        """
        problem, alpha, start = fit.problem, self.options.alpha, fit.state
        rules, rho = start.rules, start.system.rho
        held = fit.design.of_draws(problem.task.propagated)
        lowest, highest = np.where(held, rho, [rules.lowest, rules.highest])
        rules = replace(rules, approximation=CrossValidation(alpha), lowest=lowest, highest=highest)
        equations = start.system.marginal if start.likelihood.quadratic else start.system.equations
        state = begun(problem, equations, rules, rho, start.system.prior)
        if self.options.method == "gacv" and not problem.task.propagated:
            state = ruled(problem, state, approximation=GACV(alpha, start.scale))
        state = tuned(problem, state)
        return fit._replace(state=refitted(problem, start, state.system.rho, held) if held.any() else state)

    def _with_learnt_smoothness(self, fit: _Fit, residuals: Residuals) -> _Fit:
        state, noise = fit.state, self.noise
        is_dispersed = noise.estimated_scale(state, residuals.spread) is not None
        scale = state.scale if is_dispersed else noise.for_tuning.least
        choices, start = learnt(fit.design, state, residuals.ratios, scale)
        # A bound from max_df= belongs to the pilot's prior, and is imposed afresh.
        lowest = state.rules.lowest.copy()
        lowest[list(choices)] = -np.inf
        rules, prior = replace(state.rules, lowest=lowest), prior_under(fit.design, choices)
        state = begun(fit.problem, state.system.equations, rules, start, prior)
        return self._grown(fit._replace(state=state, choices=choices).noted(_LEARNT), self._finished)

    def _reshaped(self, shapes: Shapes, near: _Fit) -> tuple[float, _Fit]:
        design, system = Design(self._space(shapes), near.design.ranks), near.state.system
        # A kernel's variances change with its shape. ρ moves with them, so that the edf stays about the same.
        start = system.rho.copy()
        for j, spans in enumerate(zip(near.design.subspaces, design.subspaces, strict=True)):
            k = min(
                int(system.subspace_edf[j] / spans[0].copies), *(len(span.variances) - 1 for span in spans)
            )
            start[j] += np.log(spans[1].variances[k] / spans[0].variances[k])

        def followed(fit: _Fit) -> _Fit:
            return fit._replace(
                state=self.degrees.imposed(
                    fit.problem, fit.design, settled(fit.problem, fit.state, NEAR, trial=True)
                )
            )

        fit = self._grown(self._move(near, design, start)(), followed)
        described = "; ".join(f"nu {shape.nu:g}, length {shape.length:.3g}" for shape in shapes.values())
        return fit.state.value, fit.noted(f"moved to {described}")

    def _residuals(self, fit: _Fit, grids: ResidualGrids | None = None) -> Residuals:
        return residuals_of(fit.design, fit.predictor, fit.state.likelihood, self.noise, grids)

    def _with_omitted_signal(self, fit: _Fit) -> tuple[_Fit, Residuals]:
        """The fit with any signal that its residuals reveal."""
        while True:
            design, state, noise = fit.design, fit.state, self.noise
            grids = ResidualGrids(design, self.degrees.free_subspaces(design), noise.for_tuning.count)
            residuals = self._residuals(fit, grids)
            reaching = grids.reaching_ranks(residuals.binned, design.ranks, noise.copies.inflation)
            ranks = within_limits(design, reaching)
            if (ranks == design.ranks).all() or is_noise_free(design, state):
                return fit, residuals
            wider = Design(design.space, ranks)
            last = np.array([span.variances[-1] for span in wider.subspaces])
            start, grown = state.system.rho.copy(), np.flatnonzero(ranks > design.ranks)
            start[grown] = np.log(state.system.equations.information * last[grown])
            rules = replace(state.rules, approximation=Approximation(), noise=noise.for_tuning)
            rival = self._completed(
                self._move(fit, wider, start, rules)().noted("reached for a signal in the residuals")
            )
            if noise.evidence(rival.state) > noise.evidence(state) - 1:
                return fit, residuals
            fit = rival
