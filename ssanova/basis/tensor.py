"""Products of marginals: the columns of one term."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod

import numpy as np

from ssanova.basis.groupings import Grouping
from ssanova.basis.marginal import Domain, Marginal
from ssanova.solver.sample import Values
from ssanova.support.arrays import Array


@dataclass(frozen=True)
class Part:
    """A subspace: from each factor, its penalised functions where `smooth`, else its unpenalised ones.

    `subspace` numbers its smoothing parameter. Without one (-1), its coefficients have prior `variance`.
    """

    smooth: tuple[bool, ...]
    subspace: int
    variance: float = np.inf


@dataclass(frozen=True, eq=False)
class Product:
    """Crossed factors that belong to one term, or to the constant (-1). A random term repeats for each holder."""

    term: int
    keys: tuple[Hashable, ...]
    domains: tuple[Domain, ...]
    parts: tuple[Part, ...]
    grouping: Grouping | None = None


class Span:
    """A part's columns at one rank: the products of eigenfunctions with the largest products of eigenvalues.

    Each is crossed with `multiplicity` combinations of the functions that cannot be truncated.
    """

    def __init__(self, product: Product, part: Part, marginals: Sequence[Marginal], rank: int) -> None:
        self.part = part
        self.copies = 1 if product.grouping is None else len(product.grouping.groups)
        self.ranked = [f for f, m in enumerate(marginals) if part.smooth[f] and not m.complete]
        self.spectrum, positions = _largest_products([marginals[f].spectrum for f in self.ranked], 12 * rank + 64)
        self.rank = min(rank, len(self.spectrum))
        index = dict(zip(self.ranked, positions[:, : self.rank], strict=True))
        whole = {
            f: len(m.variances) if part.smooth[f] else m.free
            for f, m in enumerate(marginals)
            if f not in index
        }
        self.multiplicity = prod(whole.values())
        self.spectrum = self.spectrum * prod(marginals[f].variances[0] for f in whole if part.smooth[f])
        self.index = np.empty((len(marginals), self.rank, self.multiplicity), np.intp)
        for f, combinations in zip(whole, np.indices(list(whole.values())), strict=True):
            self.index[f] = combinations.ravel()
        for f, chosen in index.items():
            self.index[f] = chosen[:, None]
        self.index = self.index.reshape(len(marginals), self.rank * self.multiplicity)
        self.needs = [int(self.index[f].max()) + 1 if smooth else 0 for f, smooth in enumerate(part.smooth)]
        self.index += np.array(
            [m.free * smooth for m, smooth in zip(marginals, part.smooth, strict=True)], int
        )[:, None]
        self.variances = np.repeat(self.spectrum[: self.rank], self.multiplicity)
        self.expected_edf = self.multiplicity * (4 if len(marginals) == 1 else 1)


class Tensor:
    """A product's columns at given ranks, on marginals that are fine enough for them."""

    def __init__(self, product: Product, ranks: Array) -> None:
        self.product = product
        wanted = [1 if part.subspace < 0 else int(ranks[part.subspace]) for part in product.parts]
        self.needs = [0] * len(product.keys)
        for part, rank in zip(product.parts, wanted, strict=True):
            if sum(part.smooth) == 1:
                self.needs[part.smooth.index(True)] = rank
        while True:
            self.marginals = self._marginals()
            pairs = zip(product.parts, wanted, strict=True)
            self.spans = [Span(product, part, self.marginals, rank) for part, rank in pairs]
            self.used = [max(needs) for needs in zip(*(span.needs for span in self.spans), strict=True)]
            self.needs = [max(pair) for pair in zip(self.needs, self.used, strict=True)]
            if self._marginals() == self.marginals:
                break
        self.index = np.hstack([span.index for span in self.spans])
        self.size = self.index.shape[1]
        self.subspace = np.concatenate([np.full(len(s.variances), s.part.subspace) for s in self.spans])
        self.variance = np.concatenate(
            [s.variances * (s.part.variance if s.part.subspace < 0 else 1) for s in self.spans]
        )

    def _marginals(self) -> list[Marginal]:
        crossed = len(self.needs) > 1
        return [
            domain.marginal(need, crossed)
            for domain, need in zip(self.product.domains, self.needs, strict=True)
        ]

    def fill(self, out: Array, features: Callable[[Hashable, Marginal], Array]) -> None:
        """Write the (columns, points) values of the products."""
        if not self.marginals:
            out[:] = 1
        for f, (key, marginal) in enumerate(zip(self.product.keys, self.marginals, strict=True)):
            if f == 0:
                features(key, marginal).take(self.index[0], axis=0, out=out, mode="clip")
            else:
                out *= features(key, marginal)[self.index[f]]

    @cached_property
    def transform(self) -> Array:
        """The columns as combinations of the products of local functions."""
        factors = (m.transform.take(index, axis=1) for m, index in zip(self.marginals, self.index, strict=True))
        return reduce(lambda a, b: (a[:, None] * b).reshape(-1, self.size), factors, np.ones((1, self.size)))

    @property
    def local_size(self) -> int:
        return prod(len(marginal.transform) for marginal in self.marginals)

    @property
    def local_width(self) -> int:
        return prod(marginal.width for marginal in self.marginals)

    @cached_property
    def means(self) -> Array:
        """Each column's mean under the product of the factors' measures."""
        means = np.ones(self.size)
        for marginal, index in zip(self.marginals, self.index, strict=True):
            means *= 0 if marginal.means is None else marginal.means[index]
        return means

    def unexplained(self, values: Values, prior_scales: Array) -> Array | float:
        """The prior variance that no column carries. `prior_scales` holds each subspace's 1/λ."""
        factors = list(
            zip(self.marginals, [values.get(key) for key in self.product.keys], self.used, strict=True)
        )
        if any(column is None for _, column, _ in factors):
            return 0.0
        rests = [marginal.unexplained(column, used) if used else None for marginal, column, used in factors]
        if all(rest is None for rest in rests):
            return 0.0
        free = [np.square(marginal.features(column, 0)).sum(axis=0) for marginal, column, _ in factors]
        carried = [marginal.explained(column, used) for marginal, column, used in factors]
        whole = [some if rest is None else some + rest for some, rest in zip(carried, rests, strict=True)]

        def variance(part: Part, smooth_variances: list[Array]) -> Array:
            return reduce(
                np.multiply, (smooth_variances[f] if on else free[f] for f, on in enumerate(part.smooth))
            )

        tuned = (part for part in self.product.parts if part.subspace >= 0)
        return sum(prior_scales[p.subspace] * (variance(p, whole) - variance(p, carried)) for p in tuned)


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
