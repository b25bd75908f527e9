"""Splitting a formula's terms into products of factors, and those into subspaces."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ssanova.basis.groupings import Grouping, Lineage, Subjects
from ssanova.basis.kernels.kernel import Shape
from ssanova.basis.levelled import LevelledDomain
from ssanova.basis.marginal import Domain
from ssanova.basis.tensor import Part, Product, Tensor
from ssanova.formula.coders import LevelCoder
from ssanova.formula.terms import Factor, Term
from ssanova.solver.layout import MAX_DENSE
from ssanova.solver.sample import Sample
from ssanova.structure.aliasing import Aliasing, Block, find_aliasing
from ssanova.structure.degenerate import refuse_degenerate
from ssanova.structure.design import Space
from ssanova.structure.domains import Domains
from ssanova.structure.random_terms import correlated_parts, links_of
from ssanova.support.errors import SSANOVAError, warn

_SEPARATION_VARIANCE = 25.0
_SMALL_FAMILY = 100  # Up to this size, inverting a family's kinship costs less than carrying its ancestors.


class Piece(NamedTuple):
    """Unpenalised columns: the product of some numbers and of the contrasts of some categorical factors."""

    numbers: frozenset[Factor]
    categories: frozenset[Factor]


@dataclass(frozen=True)
class Remedies:
    """Penalties on linear parts: of the terms in `shrunk`, and a fixed one on all if the data `separate`."""

    shrunk: frozenset[int] = frozenset()
    separate: bool = False


class Structure:
    """The products of a model. Only the Matérn shapes and the remedies vary between its spaces.

    `whole_pieces` has every column of each piece. A space has those that `aliasing` finds to be identified.
    """

    def __init__(self, domains: Domains, sample: Sample) -> None:
        refuse_degenerate(domains)
        self.domains, self.formula = domains, domains.reader.formula
        constant = Piece(frozenset(), frozenset())
        # Each piece belongs to the first term that spans it, as in R and statsmodels.
        self.pieces = {constant: -1} if self.formula.intercept else {}
        for position, term in enumerate(self.formula.terms):
            for piece in self._pieces(term) if term.unpenalised else ():
                self.pieces.setdefault(piece, position)
        self.has_constant = constant in self.pieces
        centred = any(term.smooth and not (term.random or term.multiplier) for term in self.formula.terms)
        if centred and not self.has_constant:
            raise SSANOVAError(
                "Smooth terms average to zero, so the model needs its intercept. Remove the 0 or -1."
            )
        if not self.pieces:
            raise SSANOVAError("The model needs an intercept or an unpenalised term. Remove the 0 or -1.")
        self._subjects: dict[frozenset[Factor], Grouping] = {}
        self._links: csr_array | None = None
        self._refuse_too_many_columns()
        self.whole_pieces = [Tensor(self._unpenalised(*item), np.zeros(0)) for item in self.pieces.items()]
        self.aliasing = self._aliasing(sample)

    def _pieces(self, term: Term) -> Iterator[Piece]:
        categories = [factor for factor in term.factors if self._has_contrasts(factor)]
        for subset in _subsets(categories):
            yield Piece(frozenset(term.factors) - set(categories), subset)

    def _has_contrasts(self, factor: Factor) -> bool:
        return not factor.call and self.domains.reader.coders[factor].spans_constant

    def _aliasing(self, sample: Sample) -> Aliasing:
        """Only crossings may have empty cells. QPLE fills those of a factor with missing values."""
        terms = self.formula.terms
        crossings = [set(term.factors) for term in terms if term.unpenalised and len(term.factors) > 1]
        crossings = [factors for factors in crossings if not factors & self.domains.gapped]
        blocks = [
            Block(tensor, piece.numbers, essential=term < 0 or len(terms[term].factors) == 1)
            for (piece, term), tensor in zip(self.pieces.items(), self.whole_pieces, strict=True)
            if any(piece.numbers | piece.categories <= factors for factors in crossings)
        ]
        return find_aliasing(blocks, sample) if blocks else Aliasing()

    def _refuse_too_many_columns(self) -> None:
        @cache
        def columns(factor: Factor) -> int:
            coder = self.domains.reader.coders[factor]
            if self.domains.kinds[factor] in ("cubic", "linear"):  # Any line, and one function that bends.
                return len(_choices(self.domains.domain(factor, {})))
            return len(coder.levels) - 1 if isinstance(coder, LevelCoder) and not factor.random else 1

        sizes = {term.label: prod(map(columns, term.factors)) for term in self.formula.terms}
        if sum(sizes.values()) > MAX_DENSE:
            has_levels = any(columns(factor) > 2 for factor in self.formula.factors)
            remedy = "re() takes any number of levels" if has_levels else "Cross fewer variables in a term"
            raise SSANOVAError(
                f"The model needs at least {sum(sizes.values()):,} columns, and its largest term is "
                f"{max(sizes, key=sizes.__getitem__)}; the limit is {MAX_DENSE:,}. {remedy}."
            )

    def space(
        self, shapes: Mapping[Factor, Shape], remedies: Remedies, learners: frozenset[Factor], sample: Sample
    ) -> Space:
        """The `learners` are flexible, except in random curves, which have a covariance of their own."""
        variance = _SEPARATION_VARIANCE if remedies.separate else np.inf
        products = [
            replace(product, parts=(replace(product.parts[0], variance=variance),))
            for tensor in self.whole_pieces
            for product in self.aliasing.identified(tensor)
        ]
        numbers, groupings = itertools.count(), dict[frozenset[Factor], Grouping]()
        smooths = {f: self.domains.domain(f, shapes) for f in self.formula.factors if f.smooth}
        for position, term in enumerate(self.formula.terms):
            if term.unpenalised:
                continue
            factors = tuple(factor for factor in term.factors if not factor.random)
            domains = tuple(
                self.domains.flexible(f)
                if f in learners and not term.random
                else smooths.get(f) or self.domains.domain(f, {}, self._centred(f, term))
                for f in factors
            )
            if self._holds_level(position):
                domains = (LevelledDomain(domains[0]), *domains[1:])
            holders, grouping = frozenset(term.factors) - set(factors), None
            if holders:
                if holders not in groupings:
                    groupings[holders] = self._grouping([f for f in term.factors if f.random], shapes, sample)
                grouping = groupings[holders]
            tuned = term.random or position in remedies.shrunk
            parts = tuple(Part(smooth, -1, variance) for smooth in itertools.product(*map(_choices, domains)))
            if grouping is not None and all(factor.correlated for factor in term.factors):
                parts = tuple(
                    correlated_parts(domains, parts, grouping.observed_count, int(self.domains.row_count))
                )
            parts = tuple(replace(p, subspace=next(numbers)) if tuned or any(p.smooth) else p for p in parts)
            if not parts:
                raise SSANOVAError(f"{term.label} does not vary over the rows of the data.")
            product = Product(position, factors, domains, parts, grouping, centred=not term.multiplier)
            products.append(replace(product, component=term.component))
        if groupings and self._links is None:
            self._links = links_of(list(groupings.values()), sample)
            self._warn_of_lone_rows(groupings)
        return Space(tuple(products), tuple(groupings.values()), self._links)

    def _holds_level(self, position: int) -> bool:
        """Whether a term is s(x, by=z), and no other already holds the linear z."""
        terms, multiplier = self.formula.terms, self.formula.terms[position].multiplier
        if multiplier is None or any(term.multiplier == multiplier for term in terms[:position]):
            return False
        mains = [
            term.factors[0] for term in terms if len(term.factors) == 1 and term.factors[0].period is None
        ]
        lines = [f.arguments for f in mains if self.domains.kinds[f] in ("cubic", "thin_plate")]
        in_spline = any(multiplier.arguments[0] in arguments for arguments in lines)
        return not in_spline and Piece(frozenset([multiplier]), frozenset()) not in self.pieces

    def is_by_row(self, grouping: Grouping) -> bool:
        return grouping.observed_count == self.domains.row_count

    def _warn_of_lone_rows(self, groupings: Mapping[frozenset[Factor], Grouping]) -> None:
        distribution = self.domains.reader.family.distribution
        if not (distribution.quadratic or distribution.binary):
            return  # For counts, an effect for each row is a model of overdispersion.
        for term in self.formula.terms:
            grouping = groupings.get(frozenset(term.factors))
            if grouping is not None and grouping.unrelated and self.is_by_row(grouping):
                warn(f"No two rows share a group of {term.label}, so it cannot be told from the residual.")

    def _unpenalised(self, piece: Piece, term: int) -> Product:
        centred: list[Factor] = []
        factors = tuple(f for f in self.formula.factors if f in piece.numbers or f in piece.categories)
        for factor in (f for f in factors if f in piece.numbers):
            # Centring leaves the span unchanged if the model has all that it subtracts.
            lower = (
                Piece(piece.numbers - {factor} - others, piece.categories) for others in _subsets(centred)
            )
            if all(smaller in self.pieces for smaller in lower):
                centred.append(factor)
        domains = tuple(
            self.domains.domain(factor, {}, factor in (*centred, *piece.categories)) for factor in factors
        )
        return Product(term if factors else -1, factors, domains, (Part((False,) * len(factors), -1),))

    def _centred(self, factor: Factor, term: Term) -> bool:
        if factor == term.multiplier:
            return False
        lower = Term(tuple(other for other in term.factors if other != factor))
        if self.formula.has_term(lower.factors):
            return True
        if self._has_contrasts(factor):
            raise SSANOVAError(f"{term.label} holds only contrasts. Write {factor.label}*{lower.label}.")
        return False

    def _relatives(self, factor: Factor, shapes: Mapping[Factor, Shape]) -> Grouping:
        if factor in shapes:
            return self.domains.relatives(factor, shapes)
        coder: Any = self.domains.reader.coders[factor]
        if frozenset([factor]) not in self._subjects:
            is_large = (
                coder.source.descent is not None and np.bincount(coder.source.families).max() > _SMALL_FAMILY
            )
            observed = self.domains.clouds[factor].points[:, 0]
            self._subjects[frozenset([factor])] = (
                Lineage(factor, coder.source.descent, observed)
                if is_large
                else self.domains.relatives(factor, shapes)
            )
        return self._subjects[frozenset([factor])]

    def _grouping(self, factors: list[Factor], shapes: Mapping[Factor, Shape], sample: Sample) -> Grouping:
        if factors[0].call == "ped":
            return self._relatives(factors[0], shapes)
        if frozenset(factors) not in self._subjects:
            coder: Any = self.domains.reader.coders[factors[0]]
            combinations = np.arange(len(coder.levels))[:, None]
            if len(factors) > 1:
                found = sample.each(lambda rows: np.unique([rows.values[f] for f in factors], axis=1))
                combinations = np.unique(np.hstack(found), axis=1).T
            self._subjects[frozenset(factors)] = Subjects(tuple(factors), combinations)
        return self._subjects[frozenset(factors)]


def _choices(domain: Domain) -> list[bool]:
    return [False] * domain.has_free + [True] * (domain.largest_rank > 0)


def _subsets(factors: Collection[Factor]) -> Iterator[frozenset[Factor]]:
    for size in range(len(factors) + 1):
        yield from map(frozenset, itertools.combinations(factors, size))
