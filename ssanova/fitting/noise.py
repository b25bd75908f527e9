"""How much noise there is: the rule for the scale, what tuning is told of it, and its final estimate.

A basis that grows at will fits whatever the likelihood leaves out. So tuning allows for more noise than the
family states, and for fewer independent rows than the data hold.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from ssanova.families import Family
from ssanova.families.distribution import ScaleRule
from ssanova.fitting.copies import Copies, find_copies
from ssanova.fitting.dataset import Dataset
from ssanova.fitting.row_effects import hides_overdispersion
from ssanova.solver.criteria import REML, Noise, floored
from ssanova.solver.likelihood import Derivatives, Likelihood
from ssanova.solver.problem import Task
from ssanova.solver.reweighting import ROUNDING
from ssanova.solver.search import ACCEPTABLE
from ssanova.solver.tuning import State
from ssanova.structure.design import Space
from ssanova.structure.products import Structure
from ssanova.support.arrays import Array

_OVERDISPERSION_LEVEL = 0.05


@dataclass(frozen=True)
class NoiseModel:
    """`count` is the number of observations, and `for_tuning` what the criteria are told."""

    rule: ScaleRule
    count: float
    copies: Copies
    for_tuning: Noise
    uses_pearson: bool  # A quasi-likelihood's deviance is a poor measure of its scale where counts are small.
    row_effects: bool  # Whether those take the place of a scale.

    @classmethod
    def of(
        cls, structure: Structure, space: Space, dataset: Dataset, task: Task, scale: float | None
    ) -> "NoiseModel":
        """`scale` is the user's, if any."""
        distribution, weighting, rule = dataset.reader.family.distribution, dataset.weighting, ScaleRule.KNOWN
        sample = task.sample
        if scale is None:
            rule = max(sample.each(lambda rows: distribution.scale_rule(rows.response, rows.precisions)))
        by_row = any(own.unrelated and structure.is_by_row(own) for own in space.groupings)
        row_effects = rule is ScaleRule.TESTED and not by_row and hides_overdispersion(space, task)
        if row_effects or (rule is ScaleRule.TESTED and by_row):
            rule = ScaleRule.KNOWN  # A random effect for each row is the model's own overdispersion.
        tied = all(data.tied for found in structure.domains.distributions.values() for data in found)
        smooth = any(term.smooth for term in structure.formula.terms)
        copies = find_copies(sample, weighting.sampled) if tied and smooth else Copies()
        least = (scale or 1.0) * copies.inflation
        if rule is ScaleRule.ESTIMATED:
            least = ROUNDING * _unit_scale(dataset.reader.family, task.average) * weighting.mean_precision
        tuning = Noise(weighting.count * copies.distinct, least, least if rule is ScaleRule.KNOWN else np.inf)
        uses_pearson = distribution.discrete and rule is not ScaleRule.KNOWN
        return cls(rule, weighting.count, copies, tuning, uses_pearson, row_effects)

    def sums(self, likelihood: Likelihood, chunk: Any, found: Derivatives) -> Array:
        """Pearson's statistic, then any evidence of overdispersion and half its variance."""
        sums, family = np.zeros(3), likelihood.family
        if self.rule is not ScaleRule.KNOWN:
            sums[0] = likelihood.pearson(chunk, found)
        if self.rule is ScaleRule.TESTED:
            spread = family.distribution.excess_spread(
                chunk.response, family.theta(found.eta), chunk.precisions
            )
            sums[1:] = np.array(spread) @ chunk.counts
        return sums

    def estimated_scale(self, state: State, sums: Array) -> float | None:
        """Pearson's estimate, unless the scale is known or the data are not overdispersed."""
        return self.scale_at(state.system.edf, sums, ROUNDING * floored(0, state.system))

    def scale_at(self, edf: float, sums: Array, least_squares: float = 0.0) -> float | None:
        """The same, for a fit with this edf."""
        pearson, excess, half_variance = sums
        freedom = max(self.count - edf, ACCEPTABLE)
        scale, left = max(pearson, least_squares) / freedom, freedom / self.count
        bound = -ndtri(_OVERDISPERSION_LEVEL) * np.sqrt(2 * half_variance * left)
        overdispersed = (
            self.rule is ScaleRule.TESTED and scale > 1 and excess + (1 - left) * half_variance > bound
        )
        return float(scale) if overdispersed or self.rule is ScaleRule.ESTIMATED else None

    def evidence(self, state: State) -> float:
        """That of REML on the working data, whatever criterion or held scale the state was tuned by."""
        reml = REML(self.for_tuning, state.reml.selection)
        return replace(state, reml=reml, value=reml.value(state.system)).evidence


def _unit_scale(family: Family, mean: float) -> float:
    """The scale at which a response varies by as much as its mean, if rounding is relative to that."""
    return 0.0 if family.quadratic else float(mean**2 / family.variance(family.link.linear(np.array(mean))))
