"""Tests of a fit against a model nested in it: a smaller formula, or the same one with a term made linear."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import chdtrc

from ssanova.basis.levelled import LevelledDomain
from ssanova.formula.terms import Factor, Formula, Term
from ssanova.inference.fitted import Fitted
from ssanova.inference.significance import TermTests
from ssanova.structure.design import RESIDUAL
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing


@dataclass(frozen=True)
class NestedTest:
    """The test of all that a fit has beyond a smaller formula.

    Attributes
    ----------
    pvalue : float
        Small if the smaller formula does not suffice.
    terms : list of str
        What was tested: whole terms, and the rest of those that the smaller formula keeps a part of.
    """

    pvalue: float
    terms: list[str]

    def __repr__(self) -> str:
        return f"NestedTest(pvalue={self.pvalue:.3g}, terms={self.terms})"


def nonlinear_pvalues(fitted: Fitted) -> list[float]:
    """For each term, the test of its curved parts. NaN unless it has both those and a linear one."""
    design, tests, pvalues = fitted.design, TermTests(fitted), [np.nan] * len(fitted.formula.terms)
    curved = np.array([any(span.part.smooth) for span in design.subspaces] + [False])
    for product in (tensor.product for tensor in design.tensors):
        columns = np.flatnonzero((design.terms == product.term) & curved[design.dense_prior.subspace])
        if len(columns) and all(_has_line(fitted, key) for key in product.keys):
            pvalues[product.term] = tests.of_columns(columns)
    return pvalues


def _has_line(fitted: Fitted, factor: Any) -> bool:
    kind = fitted.structure.domains.kinds[factor]
    return not factor.smooth or (kind in ("cubic", "thin_plate") and factor.period is None)


def refuse_other_fit(fitted: Fitted, other: Fitted, counts: tuple[float, float]) -> None:
    """A fit stands for its formula only if it has the same offsets and rows. `counts` are their `nobs`."""
    if {f.label for f in other.formula.offsets} != {f.label for f in fitted.formula.offsets}:
        raise _other_offsets(fitted.formula)
    is_same = counts[0] == counts[1]
    if is_same and fitted.has_all_rows and other.has_all_rows:
        first, second = (np.sort(own.reader.response.encode(own.extent)) for own in (fitted, other))
        is_same = first.shape == second.shape and np.allclose(first, second, rtol=1e-6, atol=0)
    if not is_same:
        raise SSANOVAError(
            f"The two fits are not to the same rows: they have {counts[0]:,.0f} and {counts[1]:,.0f}"
            f"{', with other responses' * (counts[0] == counts[1])}. To test on this fit's rows, pass the "
            f"formula {other.formula.text!r}."
        )


def _other_offsets(full: Formula) -> SSANOVAError:
    offsets = listing([offset.label for offset in full.offsets]) or "none"
    return SSANOVAError(f"A nested model has the fit's own offsets: {offsets}.")


def nested_test(fitted: Fitted, text: Any) -> NestedTest:
    """Population terms and random ones have their own tests, which Fisher's method combines."""
    columns, subspaces, tested = beyond(fitted, text)
    tests = TermTests(fitted)
    pvalues = [tests.of_columns(np.flatnonzero(columns))] if columns.any() else []
    pvalues += [tests.of_variances(subspaces)] if subspaces.any() else []
    return NestedTest(float(chdtrc(2 * len(pvalues), -2 * np.log(np.maximum(pvalues, 1e-300)).sum())), tested)


def beyond(fitted: Fitted, text: Any) -> tuple[Array, Array, list[str]]:
    """Whether each dense column and each random parameter is beyond a smaller formula, and their terms."""
    design, reduced = fitted.estimate.design, fitted.formula.reduced(text)
    _refuse_other_setting(fitted.formula, reduced)
    columns, subspaces = design.terms >= 0, design.padded(design.dense_prior.random, False)
    subspaces &= ~design.subspaces_of(RESIDUAL)
    for term in reduced.terms:
        own_columns, own_subspaces = _share_of(fitted, term)
        columns, subspaces = columns & ~own_columns, subspaces & ~own_subspaces
        _refuse_lost_margin(fitted, reduced, term)
    tested = []
    for position, term in enumerate(fitted.formula.terms):
        dropped = (
            subspaces[design.subspaces_of(position)] if term.random else columns[design.terms == position]
        )
        if dropped.any():
            tested.append(term.label if dropped.all() else f"the rest of {term.label}")
    if not tested:
        raise SSANOVAError(f"The fit has nothing beyond {reduced.text!r}, so there is nothing to test.")
    return columns, subspaces, tested


def _refuse_other_setting(full: Formula, reduced: Formula) -> None:
    if reduced.response != full.response:
        raise SSANOVAError(f"The fit's response is {full.response.label}, not {reduced.response.label}.")
    if not set(reduced.offsets) <= set(full.offsets):
        raise _other_offsets(full)
    if reduced.intercept != full.intercept:
        raise SSANOVAError("A nested formula has an intercept if the fit does, and only then.")


def _refuse_lost_margin(fitted: Fitted, reduced: Formula, term: Term) -> None:
    """An interaction without a lower-order term spans other columns than it does beside that term."""
    multipliers = {(own.multiplier,) for own in fitted.formula.terms}
    for size in range(1, 0 if term.multiplier else len(term.factors)):
        for lower in combinations(term.factors, size):
            is_fitted = fitted.formula.has_term(lower) or lower in multipliers
            if is_fitted and not (term.random or reduced.has_term(lower)):
                raise SSANOVAError(
                    f"The smaller formula keeps {term.label}, so it must keep {Term(lower).label} too."
                )


def _share_of(fitted: Fitted, wanted: Term) -> tuple[Array, Array]:
    """Whether each dense column, and each parameter, belongs to a term of the smaller formula."""
    design, terms = fitted.design, fitted.formula.terms
    columns, subspaces = np.zeros(design.dense_count, bool), design.subspaces_of(len(terms))
    matches = sorted(_matches(fitted, wanted), key=lambda match: len(match[1]))
    if not matches:
        raise SSANOVAError(
            f"{wanted.label} is not part of the fit, whose terms are {listing([t.label for t in terms])}. "
            "A nested formula may drop terms, or write x for a cubic s(x). To compare others, use compare()."
        )
    position, bounds = matches[0]
    if terms[position].unpenalised:
        return design.terms == position, subspaces
    (tensor,) = (own for own in design.tensors + design.random_tensors if own.product.term == position)
    kept = np.ones(tensor.size, bool)
    for key, index, domain in zip(tensor.product.keys, tensor.index, tensor.product.domains, strict=True):
        kept &= index < bounds.get(key, np.inf) + isinstance(domain, LevelledDomain)
    if terms[position].random:
        subspaces[tensor.subspace[kept]] = True
    else:
        columns[design.terms == position] = kept
    return columns, subspaces


def _matches(fitted: Fitted, wanted: Term) -> Iterator[tuple[int, Mapping[Any, int]]]:
    """The terms that hold another, each with how many functions it needs of the splines that it cuts down."""
    for position, term in enumerate(fitted.formula.terms):
        curves = [own for own in term.factors if not any(_same(asked, own) for asked in wanted.factors)]
        lines = {Factor("", own.arguments, {}, "") for own in curves if _has_line(fitted, own) and own.smooth}
        rest = set(wanted.factors) - (set(term.factors) - set(curves))
        if rest == lines and len(lines) == len(curves):
            yield position, dict.fromkeys(curves, 1)
        elif wanted.factors == (term.multiplier,):
            yield position, dict.fromkeys(term.factors[:1], 0) | {None: 0}


def _same(asked: Factor, own: Factor) -> bool:
    return (
        asked == own and asked.options.items() <= own.options.items() and asked.correlated == own.correlated
    )
