"""The usual course of `fitting.estimation`. Responses that would have left it are dropped on the way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ssanova.families.distribution import ScaleRule
from ssanova.fitting.earned import left_out, may_stiffen
from ssanova.fitting.noise import NoiseModel
from ssanova.fitting.omitted import ResidualGrids
from ssanova.fitting.ranks import first_ranks, ranks_for, within_limits
from ssanova.fitting.residuals import NoiseProfiles
from ssanova.inference.fitted import Fitted
from ssanova.many.stacked.learning import Learner
from ssanova.many.stacked.passes import Passes, Responses
from ssanova.many.stacked.systems import Record
from ssanova.many.stacked.tuning import Fits, Tuner
from ssanova.solver.likelihood import Likelihood
from ssanova.solver.sample import InMemory, Observations
from ssanova.structure.design import Design
from ssanova.structure.products import Remedies
from ssanova.structure.smoothness import plain_strength
from ssanova.support.arrays import Array, chunks

_MOST_PRODUCTS = 8_000_000  # Rows times columns squared, which bounds the memory of a design.
_LARGEST_STACK, _ENTRIES = 512, 1_200_000  # In responses, and in the numbers of one of their arrays.
_NEARLY_NOISE_FREE = 1e-5
_SATURATED = 15  # The length of a binary fit's coefficients past which it may be separated.
_FEWEST_EVENTS = 10  # With fewer, a dispersion is so vague that it depends on the path of the search.


class Finished(NamedTuple):
    """Fits on one design that are vouched for, and their `places` among the responses."""

    passes: Passes
    fits: Fits
    places: Array
    scale: Array
    error_freedom: Array


@dataclass(eq=False)
class _Course(Record):
    """Fits in progress, each with its `NoiseModel` and the `Choices` that it has made so far."""

    fits: Fits
    places: Array
    noises: Array
    choices: Array


def stacked_search(trial: Fitted) -> "Search | None":
    """The search for a trial fit's model, if that has independent rows, plain REML and no remedy."""
    options, design, family, structure = trial.options, trial.design, trial.reader.family, trial.structure
    (chunk,) = trial.dataset.sample.each(lambda rows: rows)
    if design.layout is not None or trial.estimate.shapes or type(chunk) is not Observations:
        return None
    space = structure.space(
        {}, Remedies(), structure.domains.learners(options.smoothness), trial.dataset.sample
    )
    applies = (
        (options.method, options.select, trial.sandwich, trial.covariates) == ("reml", False, None, None)
        and options.smoothing is None
        and [own.parts for own in space.products] == [own.parts for own in design.space.products]
        and not any(term.component for term in trial.formula.terms)
        and not structure.domains.degrees_of_freedom
        and structure.has_constant
        and family.has_own_link
        and len(family.hyperparameters) <= (chunk.weights == 1).all()
        and (chunk.counts == 1).all()
    )
    first = Design(space, first_ranks(space, len(chunk.offset)))
    return Search.of(trial, chunk, first, {}) if applies else None


class Search:
    """At one set of ranks. `others` holds the searches at those that some response has grown to."""

    def __init__(self, trial: Fitted, passes: Passes, others: dict[tuple[int, ...], "Search | None"]) -> None:
        self._trial, self._passes, self._design, self._others = trial, passes, passes.design, others
        self._tuner, self._learner = Tuner(passes), Learner(passes)
        self.capacity = min(_LARGEST_STACK, _ENTRIES // (self._design.dense_count**2 + 5 * passes.count) + 1)

    @classmethod
    def of(cls, trial: Fitted, chunk: Observations, design: Design, others: Any) -> "Search | None":
        is_small = len(chunk.offset) * design.dense_count**2 <= _MOST_PRODUCTS
        return cls(trial, Passes(design, chunk, trial.reader.family), others) if is_small else None

    def run(self, values: Array, fewest: int) -> Iterator[Finished]:
        """For complete and possible responses, a row for each. It takes `fewest` to move to new ranks."""
        for first, near in self._grown(self._first(values), Tuner.approached, fewest):
            for second, pilots in first._grown(near, Tuner.tuned, fewest):
                if len((pilots := pilots[second._omits_nothing(pilots)]).places):
                    for last, course in second._grown(second._learnt(pilots), Tuner.tuned, fewest):
                        yield from last._finished(course)
        self._others.clear()  # They may be many, and each holds its rows.

    def _first(self, values: Array) -> _Course:
        passes, trial, space = self._passes, self._trial, self._design.space
        chunk, family, count = passes.chunk, passes.family, len(values)
        averages, starts = values @ chunk.weights / chunk.weights.sum(), np.empty_like(values)
        shift, noises = family.link.linear(averages) - chunk.offset.mean(), np.empty(count, object)
        for k, (response, average) in enumerate(zip(values, averages, strict=True)):
            task = replace(trial.task, sample=InMemory([replace(chunk, response=response)]), average=average)
            noises[k] = NoiseModel.of(trial.structure, space, trial.dataset, task, trial.options.scale)
            starts[k] = family.start(response, average, chunk.offset + shift[k])
        tuning = np.array([[*vars(noise.for_tuning).values()] for noise in noises]).T
        hyperparameter = np.full(count, next(iter(family.hyperparameters.values()), np.nan))
        responses, choices = Responses(values, shift, hyperparameter, *tuning), np.full(count, {})
        expansions = passes.expanded(responses, starts)
        start = self._tuner.limits(expansions).start
        fits = self._tuner.begun(responses, expansions, self._learner.roots(choices), start)
        if passes.searched:
            fits.systems.value[np.count_nonzero(values, axis=1) < _FEWEST_EVENTS] = np.nan
        return _Course(fits, np.arange(count), noises, choices)

    def _grown(
        self, course: _Course, improve: Callable[[Tuner, Fits], Fits], fewest: int
    ) -> Iterator[tuple["Search", _Course]]:
        """The improved fits, in groups, each with the search whose ranks suffice for it."""
        course = course[self._is_usual(improve(self._tuner, course.fits))]
        wanted = self._wanted_ranks(course)
        for ranks in {tuple(own): own for own in wanted}.values():
            group = np.flatnonzero((wanted == ranks).all(axis=1))
            if (ranks == self._design.ranks).all():
                yield self, course[group]
            elif len(group) >= fewest and (wider := self._at(ranks)):
                for own in (course[group[some]] for some in chunks(len(group), wider.capacity)):
                    yield from wider._grown(wider._moved(own, self._eta(own.fits)), improve, fewest)

    def _moved(self, course: _Course, eta: Array) -> _Course:
        """Fits from other columns, whose linear predictors are `eta`, on these."""
        responses, root = course.fits.responses, self._learner.roots(course.choices)
        fits = self._tuner.begun(
            responses, self._passes.expanded(responses, eta), root, course.fits.systems.rho
        )
        return replace(course, fits=fits)

    def _at(self, ranks: Array) -> "Search | None":
        """None where the ranks reach a cap, of which a single fit warns."""
        if (key := tuple(ranks.tolist())) not in self._others:
            design = Design(self._design.space, within_limits(self._design, ranks))
            found = Search.of(self._trial, self._passes.chunk, design, self._others)
            self._others[key] = found if (design.ranks == ranks).all() else None
        return self._others[key]

    def _learnt(self, pilots: _Course) -> _Course:
        passes, fits, profiles = self._passes, pilots.fits, NoiseProfiles(self._design)
        if not self._learner.subspaces:
            return pilots
        sums = profiles.sums(passes.chunk, passes.derivatives(fits.responses, self._eta(fits)))
        ratios = profiles.ratios(sums, passes.count, passes.family.distribution.discrete)
        scale = np.where(np.isnan(self._scales(pilots)), fits.responses.least, fits.systems.scale)
        choices, start = self._learner.learnt(fits, ratios, scale)
        fits = self._tuner.begun(fits.responses, fits.expansions, self._learner.roots(choices), start)
        return replace(pilots, fits=fits, choices=choices)

    def _finished(self, course: _Course) -> Iterator[Finished]:
        fits, scale, kept = course.fits, self._scales(course), self._is_earned(course.fits)
        # Counts that prove not to be overdispersed are tuned again, with their scale held.
        if (again := np.isnan(scale) & (fits.systems.scale > fits.responses.least)).any():
            own = fits[again]
            own.responses.most[:] = own.expansions.scales.most[:] = own.responses.least
            own.expansions.scales.surplus[:] = 0
            fits[again] = self._tuner.tuned(
                self._tuner.begun(own.responses, own.expansions, own.root, own.systems.rho)
            )
            kept &= self._is_usual(fits) & (self._wanted_ranks(course) == self._design.ranks).all(axis=1)
        is_known = np.isnan(scale) & (not self._passes.family.distribution.hyperparameters)
        freedom = np.where(is_known, np.inf, np.maximum(self._passes.count - fits.systems.edf, 1))
        scale[np.isnan(scale)] = self._trial.options.scale or 1.0
        if kept.any():
            yield Finished(self._passes, fits[kept], course.places[kept], scale[kept], freedom[kept])

    def _eta(self, fits: Fits) -> Array:
        return self._passes.eta(fits.responses, fits.coefficients)

    def _scales(self, course: _Course) -> Array:
        """Pearson's estimates. They are NaN where the scale is known, or the counts are not overdispersed."""
        passes, fits, scales = self._passes, course.fits, np.full(len(course.places), np.nan)
        eta, likelihood = self._eta(fits), Likelihood(passes.family)
        sums, edf = np.zeros((len(eta), 3)), fits.systems.edf
        sums[:, 0] = passes.pearson_squares(fits.responses, eta).sum(axis=1)
        for k in np.flatnonzero(fits.responses.least < fits.responses.most):
            if (noise := course.noises[k]).rule is ScaleRule.TESTED:
                chunk = replace(passes.chunk, response=fits.responses.values[k])
                sums[k] = noise.sums(likelihood, chunk, likelihood.derivatives(chunk, eta[k]))
            scales[k] = noise.scale_at(edf[k], sums[k]) or np.nan
        return scales

    def _wanted_ranks(self, course: _Course) -> Array:
        fits, design = course.fits, self._design
        strengths = fits.expansions.information[:, None] * np.exp(-fits.systems.rho)
        edf = fits.systems.column_edf @ design.prior.membership.T
        for j in next(iter(course.choices), {}):
            strengths[:, j] = plain_strength(design, j, edf[:, j])
        return ranks_for(design, strengths, fits.responses.count[:, None])

    def _is_usual(self, fits: Fits) -> Array:
        """Whether each fit has converged, and is neither all but exact nor saturated."""
        usual = self._tuner.vouches(fits)
        if self._passes.family.distribution.binary:
            usual &= np.linalg.norm(fits.coefficients, axis=1) <= _SATURATED
        return usual & (fits.systems.minimum > _NEARLY_NOISE_FREE * fits.expansions.dense[:, -1, -1])

    def _omits_nothing(self, course: _Course) -> Array:
        """Whether the residuals are free of a signal that is too fast for the ranks."""
        passes, ranks = self._passes, np.tile(self._design.ranks, (len(course.places), 1))
        grids = ResidualGrids(self._design, np.arange(ranks.shape[1]), passes.count)
        sums = grids.sums(passes.chunk, passes.derivatives(course.fits.responses, self._eta(course.fits)))
        inflation = np.array([[noise.copies.inflation] for noise in course.noises])
        return np.all(grids.reaching_ranks(sums, ranks, inflation) == ranks, axis=1)

    def _is_earned(self, fits: Fits) -> Array:
        """Whether left-out rows give no cause to try a stiffer fit."""
        passes, responses, edf = self._passes, fits.responses, fits.systems.edf
        family = passes.family_of(responses.hyperparameter)
        chunk = replace(passes.chunk, response=responses.values)
        found, variances = passes.derivatives(responses, self._eta(fits)), passes.variances(fits.covariance)
        errors = left_out(family, chunk, found, variances)[0]
        errors = errors._replace(surprise=errors.surprise / fits.systems.scale)
        is_curved = may_stiffen(edf - self._design.prior.free_count, responses.count)
        return ~is_curved | errors.are_usual(edf, responses.count)
