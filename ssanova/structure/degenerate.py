"""Refusing factors that the data leave with no effect, or with the same effect as another."""

from itertools import combinations

import numpy as np

from ssanova.formula.coders import LevelCoder, NumberCoder
from ssanova.formula.objects import EmbeddingCoder, ObjectCoder
from ssanova.formula.terms import Factor, Term
from ssanova.structure.domains import Domains
from ssanova.support.errors import SSANOVAError, listing

_LONGEST = 1e4  # Past this many typical distances, a Matérn kernel varies only by rounding.


def refuse_degenerate(domains: Domains) -> None:
    for term in domains.reader.formula.terms:
        _check_multiplier(domains, term)
    for pair in combinations([factor for factor in domains.distributions if factor.smooth], 2):
        _refuse_overlap(domains, *pair)
    for factor in domains.kinds:
        _refuse_constant(domains, factor)
        length = domains.options[factor].get("length")
        if length and length > _LONGEST * (typical := domains.typical_distance(factor)):
            raise SSANOVAError(
                f"length= in {factor.label} makes the kernel constant, as the data's distances are "
                f"about {typical:.3g}."
            )


def _check_multiplier(domains: Domains, term: Term) -> None:
    if term.multiplier is None:
        return
    coder, name = domains.reader.coders[term.multiplier], term.multiplier.label
    if not isinstance(coder, NumberCoder):
        raise SSANOVAError(
            f"by= in {term.label} takes numbers, but {name!r} is a factor. For a curve at each of its "
            f"levels, write {domains.reader.formula.without_multiplier(term)}*{name}."
        )
    if coder.meanings not in (["numbers"], ["durations"]):
        found = f"has {len(coder.names)} columns" if len(coder.names) > 1 else f"holds {coder.meanings[0]}"
        raise SSANOVAError(f"by= in {term.label} takes one column of numbers, but {name!r} {found}.")
    if len(edges := domains.distributions[term.multiplier][0].edges) == 1:
        raise SSANOVAError(
            f"{name!r} is {edges[0]:g} in every row, so by= in {term.label} has nothing to vary."
            + _losses(domains, term.multiplier)
        )


def _refuse_overlap(domains: Domains, first: Factor, second: Factor) -> None:
    """Two splines of one variable need different periods, and a trend needs more than one cycle."""
    if (first.arguments, first.by) != (second.arguments, second.by):
        return
    periods = {factor: domains.options[factor].get("period", np.inf) for factor in (first, second)}
    shorter, longer = sorted(periods, key=periods.__getitem__)
    opening = f"{first.label} and {second.label} smooth one variable in two ways"
    if np.isclose(periods[shorter], periods[longer], rtol=1e-9, atol=0):
        raise SSANOVAError(f"{opening}, with the same period. Write it the same way everywhere.")
    if longer.period is None and np.ptp(domains.distributions[longer][0].edges) <= periods[shorter]:
        raise SSANOVAError(f"{opening}, which overlap, as the data span only one cycle. Remove one.")


def _losses(domains: Domains, factor: Factor) -> str:
    return "".join(expression.loss.explanation for expression in domains.reader.expressions[factor])


def _refuse_constant(domains: Domains, factor: Factor) -> None:
    coder = domains.reader.coders[factor]
    if isinstance(coder, LevelCoder) and len(coder.levels) < 2:
        raise SSANOVAError(
            f"{factor.label} has the one level {listing(coder.levels)}, so it has no effect."
            + _losses(domains, factor)
        )
    if isinstance(coder, ObjectCoder) and factor.smooth and _all_alike(domains, factor, coder):
        raise SSANOVAError(f"{factor.label} cannot tell the data's objects apart, so it has no effect.")
    if isinstance(coder, NumberCoder) and (
        factor.smooth or (len(coder.names) == 1 and _losses(domains, factor))
    ):
        period = domains.options[factor].get("period")
        for name, data in zip(coder.names, domains.distributions[factor], strict=True):
            if period and np.diff(data.edges, append=data.edges[0] + period).max() > period * (1 - 1e-6):
                raise SSANOVAError(
                    f"{name!r} is at one point of the cycle in every row, so {factor.label} is "
                    "undefined. Check the period's unit."
                )
            if len(data.edges) == 1:
                raise SSANOVAError(
                    f"{name!r} is {data.edges[0]:g} in every row, so {factor.label} is undefined."
                    + _losses(domains, factor)
                )


def _all_alike(domains: Domains, factor: Factor, coder: ObjectCoder) -> bool:
    points = domains.clouds[factor].points
    if isinstance(coder, EmbeddingCoder):
        return len(points) == 1
    objects = points[:, 0]
    own, with_first = coder.source[objects, objects], coder.source[objects[0], objects]
    return bool((own + own[0] - 2 * with_first <= 1e-10 * own.max()).all())
