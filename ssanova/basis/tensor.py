"""Products of marginals: the columns of one term."""

from collections.abc import Callable, Hashable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, reduce
from math import prod
from operator import getitem
from typing import Any

import numpy as np

from ssanova.basis.groupings import Grouping
from ssanova.basis.marginal import Domain, Marginal
from ssanova.solver.sample import Values
from ssanova.support.arrays import Array, chunks


@dataclass(frozen=True)
class Part:
    """A subspace: from each factor, its penalised functions where `smooth`, else its unpenalised ones.

    `subspace` numbers its smoothing parameter. Without one (-1), its coefficients have prior `variance`. It
    may `skip` its first functions, which other parts hold, and keep only the next, `lone` one.
    """

    smooth: tuple[bool, ...]
    subspace: int
    variance: float = np.inf
    skip: int = 0
    lone: bool = False


@dataclass(frozen=True, eq=False)
class Product:
    """Crossed factors of one term, or of the constant (-1). A random term repeats for each holder.

    An unpenalised product may keep only some `combinations` of its columns. Unless it is `centred`, a product
    keeps its mean, and gives none to the constant.
    """

    term: int
    keys: tuple[Hashable, ...]
    domains: tuple[Domain, ...]
    parts: tuple[Part, ...]
    grouping: Grouping | None = None
    combinations: Array | None = None
    centred: bool = True
    component: bool = False  # Whether it is a variance component.
    _spans: dict[Hashable, "Span"] = field(default_factory=dict)

    def span(self, part: Part, marginals: Sequence[Marginal], rank: int) -> "Span":
        """Remembered, as most stay the same while a few ranks grow."""
        key = (part, rank, *marginals)
        if key not in self._spans:
            self._spans[key] = Span(self, part, marginals, rank)
        return self._spans[key]


class Span:
    """A part's columns at one rank: the products of eigenfunctions with the largest products of eigenvalues.

    Each is crossed with `multiplicity` combinations of the functions that cannot be truncated.
    """

    def __init__(self, product: Product, part: Part, marginals: Sequence[Marginal], rank: int) -> None:
        self.part = part
        self.copies = 1 if product.grouping is None else product.grouping.observed_count
        self.ranked = [f for f, m in enumerate(marginals) if part.smooth[f] and not m.complete]
        spectra = [
            marginals[f].spectrum if len(self.ranked) == 1 else marginals[f].variances for f in self.ranked
        ]
        self.spectrum, positions = _largest_products(spectra, 12 * rank + 64)
        kept = slice(part.skip, part.skip + 1 if part.lone else None)
        if self.ranked:
            self.spectrum, positions = self.spectrum[kept], positions[:, kept]
        self.rank = min(rank, len(self.spectrum))
        index = dict(zip(self.ranked, positions[:, : self.rank], strict=True))
        whole = {
            f: len(m.variances) if part.smooth[f] else m.free
            for f, m in enumerate(marginals)
            if f not in index
        }
        self.multiplicity = prod(whole.values())
        self.spectrum = self.spectrum * prod(marginals[f].variances[0] for f in whole if part.smooth[f])
        places = np.empty((len(marginals), self.rank, *whole.values()), np.intp)
        for axis, (f, count) in enumerate(whole.items(), 1):
            places[f] = np.arange(count).reshape(-1, *[1] * (len(whole) - axis))
        for f, chosen in index.items():
            places[f].T[...] = chosen
        self.index: Array = places.reshape(len(marginals), self.rank * self.multiplicity)
        if part.lone and not self.ranked:
            self.index, self.multiplicity = self.index[:, kept], 1
        self.used = self.needs = _counts(self.index, part.smooth)
        if len(self.ranked) > 1:  # The later half of such products add too little to need fine knots.
            self.needs = _counts(self.index[:, : 1 + self.index.shape[1] // 2], part.smooth)
        for f, marginal in enumerate(marginals):
            self.index[f] += marginal.free * part.smooth[f]
        self.variances = self.spectrum[: self.rank].repeat(self.multiplicity)
        own_variance = 1 if product.grouping is None else product.grouping.own_variance
        whole_variance = self.variances.sum() if product.grouping else self.spectrum.sum() * self.multiplicity
        self.component_size = float(product.component * own_variance * whole_variance)
        self.expected_edf = self.multiplicity * (4 if len(marginals) == 1 else 1)


class Tensor:
    """A product's columns at given ranks, on marginals that are fine enough for them."""

    def __init__(self, product: Product, ranks: Array) -> None:
        self.product = product
        wanted = [1 if part.subspace < 0 else int(ranks[part.subspace]) for part in product.parts]
        self.needs = [0] * len(product.keys)
        for part, rank in zip(product.parts, wanted, strict=True):
            if sum(part.smooth) == 1:
                self.needs[part.smooth.index(True)] = part.skip + (1 if part.lone else rank)
        while True:
            self.marginals = self._marginals()
            pairs = zip(product.parts, wanted, strict=True)
            self.spans = [product.span(part, self.marginals, rank) for part, rank in pairs]
            self.needs = list(map(max, self.needs, *(span.needs for span in self.spans)))
            if self._marginals() == self.marginals:
                break
        self.used = [max(used) for used in zip(*(span.used for span in self.spans), strict=True)]
        self.index = np.concatenate([span.index for span in self.spans], axis=1)
        self.size = self.index.shape[1]
        self.subspace = np.concatenate([np.full(len(s.variances), s.part.subspace) for s in self.spans])
        self.variance = np.concatenate(
            [s.variances * (s.part.variance if s.part.subspace < 0 else 1) for s in self.spans]
        )
        if product.combinations is not None:
            self.size = product.combinations.shape[1]
            self.subspace, self.variance = self.subspace[: self.size], self.variance[: self.size]

    def _marginals(self) -> list[Marginal]:
        crossed = len(self.needs) > 1
        return [
            domain.marginal(need, crossed)
            for domain, need in zip(self.product.domains, self.needs, strict=True)
        ]

    def fill(self, out: Array, features: Callable[[Hashable, Marginal], Array]) -> None:
        """Write the (columns, points) values of the products."""
        if self.product.combinations is not None:
            tables = map(features, self.product.keys, self.marginals)
            out[:] = self.product.combinations.T @ prod(map(getitem, tables, self.index))
            return
        if not self.marginals:
            out[:] = 1
        for f, (key, marginal) in enumerate(zip(self.product.keys, self.marginals, strict=True)):
            table = features(key, marginal)
            if f == 0:
                table.take(self.index[0], axis=0, out=out, mode="clip")
                continue
            for some in chunks(self.size, 16):  # Small enough for the cache.
                out[some] *= table[self.index[f, some]]

    @cached_property
    def local_size(self) -> int:
        return prod(len(marginal.transform) for marginal in self.marginals)

    @cached_property
    def local_order(self) -> list[int]:
        """The widest factor comes last, so that the products that are not zero lie in long runs."""
        return sorted(range(len(self.marginals)), key=lambda f: self.marginals[f].width)

    @property
    def local_factors(self) -> list[tuple[Hashable, Marginal]]:
        return [(self.product.keys[f], self.marginals[f]) for f in self.local_order]

    @cached_property
    def means(self) -> Array:
        """Each column's mean under the product of the factors' measures."""
        means = np.full(self.index.shape[1], float(self.product.centred))
        for marginal, index in zip(self.marginals, self.index, strict=True):
            means *= 0 if marginal.means is None else marginal.means[index]
        return means if self.product.combinations is None else means @ self.product.combinations

    def undamped(self) -> "Tensor":
        own = copy(self)
        own.marginals = [marginal.undamped() for marginal in self.marginals]
        return own

    def unexplained(self, values: Values, prior_scales: Array) -> Array | float:
        """The prior variance that no column carries. `prior_scales` holds each subspace's 1/λ."""
        if any(key not in values for key in self.product.keys):
            return 0.0
        factors = list(
            zip(self.marginals, [values[key] for key in self.product.keys], self.used, strict=True)
        )
        rests = [marginal.unexplained(column, used) if used else None for marginal, column, used in factors]
        if all(rest is None for rest in rests):
            return 0.0
        rows = np.flatnonzero(sum(rest for rest in rests if rest is not None))
        free, carried, whole = list[Any](), list[Any](), list[Any]()
        for (marginal, column, used), rest in zip(factors, rests, strict=True):
            # What a lone factor's columns carry cancels out.
            squares = marginal.features(column[rows], used) ** 2 if len(factors) > 1 and len(rows) else None
            free.append(0.0 if squares is None else squares[: marginal.free].sum(axis=0))
            carried.append(0.0 if squares is None else marginal.variances[:used] @ squares[marginal.free :])
            whole.append(carried[-1] + (0.0 if rest is None else rest[rows]))

        def variance(part: Part, smooth_variances: list[Any]) -> Array:
            return reduce(
                np.multiply, (smooth_variances[f] if on else free[f] for f, on in enumerate(part.smooth))
            )

        tuned = (part for part in self.product.parts if part.subspace >= 0 and not part.lone)
        total = np.zeros(len(factors[0][1]))
        total[rows] = sum(
            prior_scales[p.subspace] * (variance(p, whole) - variance(p, carried)) for p in tuned
        )
        return total


def _counts(index: Array, smooth: Sequence[bool]) -> list[int]:
    """How many of each factor's eigenfunctions an index reaches."""
    return [(last + 1) * on for last, on in zip(index.max(axis=1, initial=0).tolist(), smooth, strict=True)]


def _largest_products(spectra: list[Array], count: int) -> tuple[Array, Array]:
    """The `count` largest products of one value from each descending array, and their positions in those."""
    if len(spectra) < 2:
        products = spectra[0] if spectra else np.ones(1)
        return products, np.arange(len(products))[None][: len(spectra)]
    earlier, positions = _largest_products(spectra[:-1], count)
    # A product can be among the first N only if the product of its two ranks is at most N.
    lengths = np.minimum(count // np.arange(1, len(earlier) + 1), len(spectra[-1]))
    first = np.repeat(np.arange(len(earlier)), lengths)
    second = np.arange(len(first)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    products = earlier[first] * spectra[-1][second]
    order = np.argsort(-products, kind="stable")[:count]
    return products[order], np.vstack([positions[:, first[order]], second[order]])
