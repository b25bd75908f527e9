"""A model's columns at given ranks."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from ssanova.basis.groupings import Grouping
from ssanova.basis.tensor import Product, Span, Tensor
from ssanova.passes.choice import row_builder
from ssanova.passes.dense import DenseRows
from ssanova.passes.local import LocalRows
from ssanova.solver.layout import Layout, RandomCoefficients
from ssanova.solver.sample import Values
from ssanova.solver.system import Prior, System
from ssanova.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Space:
    """A model's structure, whatever the ranks. `links` says which groups of the groupings share a row."""

    products: tuple[Product, ...]
    groupings: tuple[Grouping, ...]
    links: csr_array | None


class Design:
    """The dense columns, then the random ones: a copy of a random tensor's columns for each holder."""

    def __init__(self, space: Space, ranks: Array) -> None:
        self.space = space
        tensors = [Tensor(product, ranks) for product in space.products]
        self.tensors = [tensor for tensor in tensors if tensor.product.grouping is None]
        self.random_tensors = [tensor for tensor in tensors if tensor.product.grouping is not None]
        owners = {span.part.subspace: (span, tensor) for tensor in tensors for span in tensor.spans}
        self.subspaces: list[Span] = [owners[j][0] for j in range(len(ranks))]
        self.owners: list[Tensor] = [owners[j][1] for j in range(len(ranks))]
        self.ranks = np.array([span.rank for span in self.subspaces], int)
        self.dense_prior = Prior(
            _joined([tensor.subspace for tensor in self.tensors], np.intp),
            _joined([tensor.variance for tensor in self.tensors], float),
            np.array([tensor.product.grouping is not None for tensor in self.owners], bool),
        )
        self.terms = _joined([np.full(tensor.size, tensor.product.term) for tensor in self.tensors], np.intp)
        self.means = _joined([tensor.means for tensor in self.tensors], float)
        self.dense_count = len(self.terms)
        self.random_key: Hashable = tuple((tensor.product, *tensor.spans) for tensor in self.random_tensors)

    @cached_property
    def layout(self) -> Layout | None:
        return None if self.space.links is None else Layout(self._random(self.space.links), self.dense_count)

    @cached_property
    def prior(self) -> Prior:
        dense, layout = self.dense_prior, self.layout
        if layout is None:
            return dense
        subspace, variance = (
            np.append(dense.subspace, layout.subspace),
            np.append(dense.variance, layout.variance),
        )
        return Prior(subspace, variance, dense.random)

    def subspaces_of(self, term: int) -> Array:
        """Whether each subspace belongs to a term."""
        return np.array([tensor.product.term == term for tensor in self.owners], bool)

    def term_edf(self, system: System, term: int) -> float:
        dense = system.column_edf[: self.dense_count][self.terms == term].sum()
        return max(float(dense + system.subspace_edf @ (self.subspaces_of(term) & system.prior.random)), 0)

    def builder(self, length: int, compiled: bool) -> DenseRows | LocalRows:
        return row_builder(self.tensors, length, compiled)

    def _random(self, links: csr_array) -> RandomCoefficients:
        counts = [grouping.groups.max() + 1 for grouping in self.space.groupings]
        starts = dict(zip(self.space.groupings, np.cumsum([0, *counts]), strict=False))
        pairs = [(tensor, _grouping(tensor)) for tensor in self.random_tensors]
        correlation = None
        if any(grouping.correlation is not None for grouping in self.space.groupings):
            blocks = [
                scipy.sparse.eye_array(len(g.groups) * tensor.size)
                if g.correlation is None
                else g.correlation
                for tensor, g in pairs
            ]
            correlation = csr_array(blocks[0] if len(blocks) == 1 else scipy.sparse.block_diag(blocks))
        return RandomCoefficients(
            subspace=np.concatenate([np.tile(tensor.subspace, len(g.groups)) for tensor, g in pairs]),
            variance=np.concatenate([np.tile(tensor.variance, len(g.groups)) for tensor, g in pairs]),
            group=np.concatenate([np.repeat(g.groups + starts[g], tensor.size) for tensor, g in pairs]),
            grouping=np.repeat(np.arange(len(counts)), counts),
            links=links,
            correlation=correlation,
        )

    def random_rows(self, values: Values, length: int, chosen: Sequence[Tensor] | None = None) -> csr_array:
        """The random columns, with zeros for the tensors that are not `chosen`."""
        blocks = []
        for tensor in self.random_tensors:
            grouping, size = _grouping(tensor), tensor.size
            shape = (length, len(grouping.groups) * size)
            if chosen is not None and tensor not in chosen:
                blocks.append(csr_array(shape))
                continue
            incidence = grouping.incidence(values)
            features = np.repeat(DenseRows([tensor]).rows(values, length), np.diff(incidence.indptr), axis=0)
            entries, columns = (
                features * incidence.data[:, None],
                incidence.indices[:, None] * size + np.arange(size),
            )
            blocks.append(csr_array((entries.ravel(), columns.ravel(), incidence.indptr * size), shape=shape))
        return blocks[0] if len(blocks) == 1 else scipy.sparse.hstack(blocks, format="csr")

    def unexplained(self, values: Values, length: int, chosen: Sequence[Tensor], rho: Array) -> Array:
        """The prior variance, at unit scale, of what the data say nothing about, such as a new subject."""
        total, prior_scales = np.zeros(length), np.exp(-rho)
        for tensor in chosen:
            total += tensor.unexplained(values, prior_scales)
            grouping = tensor.product.grouping
            if grouping is not None and (unknown := grouping.unexplained(values)).any():
                squares = DenseRows([tensor]).rows(values, length) ** 2
                total += unknown * (squares @ (tensor.variance * prior_scales[tensor.subspace]))
        return total


def _grouping(tensor: Tensor) -> Grouping:
    assert tensor.product.grouping is not None
    return tensor.product.grouping


def _joined(arrays: list[Array], dtype: type) -> Array:
    return np.concatenate([np.zeros(0, dtype), *arrays])
