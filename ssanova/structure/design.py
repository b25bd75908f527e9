"""A model's columns at given ranks."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from ssanova.basis.groupings import Grouping
from ssanova.basis.tensor import Product, Span, Tensor
from ssanova.passes.choice import row_builder
from ssanova.passes.dense import DenseRows
from ssanova.passes.local import LocalRows
from ssanova.solver.layout import Effects, Layout
from ssanova.solver.sample import Values
from ssanova.solver.system import Prior, System
from ssanova.structure.random_terms import effects_of
from ssanova.support.arrays import Array

RESIDUAL = -2  # In place of a term, for the effects that stand for the rows' overdispersion.


@dataclass(frozen=True, eq=False)
class Space:
    """A model's structure, whatever the ranks. `links` says which holders of the groupings share a row."""

    products: tuple[Product, ...]
    groupings: tuple[Grouping, ...]
    links: csr_array | None
    layouts: dict[Hashable, Layout] = field(default_factory=dict, init=False)  # The latest, by `random_key`.


class Design:
    """The dense columns, then the random ones: a copy of a grouping's tensors for each of its holders."""

    def __init__(self, space: Space, ranks: Array) -> None:
        self.space = space
        tensors = [Tensor(product, ranks) for product in space.products]
        self.take_columns(tensors)
        owners = {span.part.subspace: (span, tensor) for tensor in tensors for span in tensor.spans}
        self.subspaces: list[Span] = [owners[j][0] for j in range(len(ranks))]
        self.owners: list[Tensor] = [owners[j][1] for j in range(len(ranks))]
        self.ranks = np.array([span.rank for span in self.subspaces], int)
        self.dense_prior = Prior(
            _joined([tensor.subspace for tensor in self.tensors], np.intp),
            _joined([tensor.variance for tensor in self.tensors], float),
            np.array([tensor.product.grouping is not None for tensor in self.owners], bool),
        )
        self.random_key: Hashable = tuple((tensor.product, *tensor.spans) for tensor in self.random_tensors)

    def take_columns(self, tensors: Sequence[Tensor]) -> None:
        """Set what prediction needs."""
        self.tensors = [tensor for tensor in tensors if tensor.product.grouping is None]
        self.random_tensors = [tensor for tensor in tensors if tensor.product.grouping is not None]
        self.terms = _joined([np.full(tensor.size, tensor.product.term) for tensor in self.tensors], np.intp)
        self.means = _joined([tensor.means for tensor in self.tensors], float)
        self.dense_count = len(self.terms)

    def tensors_of(self, grouping: Grouping) -> list[Tensor]:
        return [tensor for tensor in self.random_tensors if tensor.product.grouping is grouping]

    @cached_property
    def effects(self) -> list[Effects]:
        effects, count = [], len(self.ranks)
        for grouping in self.space.groupings:
            effects.append(effects_of(grouping, self.tensors_of(grouping), count))
            count += len(effects[-1].angles)
        return effects

    @cached_property
    def layout(self) -> Layout | None:
        """The same while only dense ranks grow, as ordering a large pedigree takes as long as a pass."""
        if self.space.links is not None and self.random_key not in (known := self.space.layouts):
            known.clear()
            known[self.random_key] = Layout(self.effects, self.space.links)
        return self.space.layouts.get(self.random_key)

    @cached_property
    def prior(self) -> Prior:
        angles = sum(len(own.angles) for own in self.effects)
        return replace(
            self.dense_prior, random=np.append(self.dense_prior.random, np.ones(angles, bool)), angles=angles
        )

    @cached_property
    def component_sizes(self) -> Array:
        """For each parameter of a variance component, its variance over the rows at λ = 1; otherwise 0."""
        return self.padded(np.array([span.component_size for span in self.subspaces]), 0)

    def of_draws(self, propagated: bool) -> Array:
        """Whether each parameter is a random term's or, under expectation propagation, a kernel's."""
        return self.prior.random | (propagated & (self.component_sizes > 0))

    def padded(self, values: Array, fill: Any) -> Array:
        """From a value for each subspace to one for each parameter."""
        return np.append(values, np.full(self.prior.angles, fill))

    def subspaces_of(self, term: int) -> Array:
        """Whether each parameter is that of one of a term's subspaces."""
        return self.padded(np.array([tensor.product.term == term for tensor in self.owners], bool), False)

    def term_edf(self, system: System, term: int) -> float:
        dense = system.column_edf[self.terms == term].sum()
        return max(float(dense + system.subspace_edf @ (self.subspaces_of(term) & system.prior.random)), 0)

    def builder(self, length: int, compiled: bool) -> DenseRows | LocalRows:
        return row_builder(self.tensors, length, compiled)

    def _functions(self, grouping: Grouping, values: Values, length: int, chosen: Sequence[Tensor]) -> Array:
        """A grouping's functions at some rows, with zeros for the tensors that are not `chosen`."""
        tensors = self.tensors_of(grouping)
        return np.hstack(
            [
                DenseRows([t]).rows(values, length) if t in chosen else np.zeros((length, t.size))
                for t in tensors
            ]
        )

    def _used(self, chosen: Sequence[Tensor]) -> Iterator[tuple[Grouping, Effects, bool]]:
        for grouping, effects in zip(self.space.groupings, self.effects, strict=True):
            yield grouping, effects, any(tensor.product.grouping is grouping for tensor in chosen)

    def random_rows(self, values: Values, length: int, chosen: Sequence[Tensor] | None = None) -> csr_array:
        """The random columns, with zeros for the tensors that are not `chosen`."""
        chosen, blocks = self.random_tensors if chosen is None else chosen, []
        for grouping, effects, used in self._used(chosen):
            incidence = grouping.incidence(values) if used else csr_array((length, effects.shape[0]))
            blocks.append(_crossed(incidence, self._functions(grouping, values, length, chosen)))
        return blocks[0] if len(blocks) == 1 else scipy.sparse.hstack(blocks, format="csr")

    def prior_variances(self, values: Values, length: int, chosen: Sequence[Tensor], rho: Array) -> Array:
        """The variance of some random tensors at some rows, for a typical holder with no data."""
        total = np.zeros(length)
        for grouping, effects, used in self._used(chosen):
            if used:
                rows = self._functions(grouping, values, length, chosen) @ effects.loading(rho)
                total += grouping.own_variance * np.square(rows).sum(axis=1)
        return total

    def strangers(
        self, values: Values, length: int, chosen: Sequence[Tensor], rho: Array
    ) -> Iterator[tuple[Grouping, Array]]:
        """For each grouping, how the rows depend on the standard normals that the data say nothing about."""
        for grouping, effects, used in self._used(chosen):
            if used and (unknown := grouping.unexplained(values)).any():
                functions = self._functions(grouping, values, length, chosen)
                yield grouping, np.sqrt(unknown)[:, None] * functions @ effects.loading(rho)

    def strangers_root(self, values: Values, length: int, chosen: Sequence[Tensor], rho: Array) -> csr_array:
        """A root of the covariance of `strangers`, in which the rows of one new subject move together."""
        blocks = [csr_array((length, 0))]
        for grouping, rows in self.strangers(values, length, chosen, rho):
            places = np.unique(grouping.identities(values), return_inverse=True)[1]
            blocks.append(_crossed(csr_array((np.ones(length), (np.arange(length), places))), rows))
        return scipy.sparse.hstack(blocks, format="csr")


def _crossed(incidence: csr_array, functions: Array) -> csr_array:
    """Each row's functions, in the columns of each of its holders."""
    size = functions.shape[1]
    entries = np.repeat(functions, np.diff(incidence.indptr), axis=0) * incidence.data[:, None]
    columns = incidence.indices[:, None] * size + np.arange(size)
    return csr_array(
        (entries.ravel(), columns.ravel(), incidence.indptr * size),
        (len(functions), incidence.shape[1] * size),
    )


def _joined(arrays: list[Array], dtype: type) -> Array:
    return np.concatenate([np.zeros(0, dtype), *arrays])
