"""Unpenalised crossings with empty cells: what the data identify, and where they predict.

Taken in order, each block of columns loses the combinations that the earlier blocks already span over the
data, and keeps their orthogonal complement. So an interaction is zero in an empty cell and sums to zero over
the others, whatever the order of the levels.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.lapack import dpstrf

from ssanova.basis.tensor import Product, Tensor
from ssanova.passes.dense import DenseRows
from ssanova.solver.products import gram
from ssanova.solver.sample import Observations, Sample, Values, take_values
from ssanova.support.arrays import Array, chunks

# Columns have mean square one. These are the rounding in a mean square, for each column, and in a value.
_SQUARE_ROUNDING, _VALUE_ROUNDING = 1e-13, 1e-4
_CHUNK = 2_500
_TRIAL_ROWS_PER_COLUMN = 50  # So many rows fill every cell of most crossings, which spares a whole pass.


class Block(NamedTuple):
    """Unpenalised columns. Unless they are `essential`, the data may identify none of them."""

    tensor: Tensor
    numbers: frozenset[Hashable]
    essential: bool


@dataclass(frozen=True, eq=False)
class Gap:
    """Combinations of some tensors' columns that are zero in every fitted row. The last tensor lost them."""

    tensors: list[Tensor]
    combinations: Array

    @property
    def keys(self) -> list[Hashable]:
        return list(dict.fromkeys(key for tensor in self.tensors for key in tensor.product.keys))

    def holds(self, values: Values, length: int) -> Array:
        """Whether each row lies in the gap, so that the data do not determine its prediction."""
        inside, builder = np.zeros(length, bool), DenseRows(self.tensors)
        for some in chunks(length, _CHUNK) if all(key in values for key in self.keys) else ():
            rows = builder.rows(take_values(values, some), len(inside[some]))
            inside[some] = np.abs(rows @ self.combinations).max(axis=1) > _VALUE_ROUNDING * np.abs(rows).max(
                1
            )
        return inside


@dataclass(frozen=True, eq=False)
class Aliasing:
    """`kept` has the identified combinations of each tensor that lost some."""

    kept: dict[Tensor, Array] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)

    def identified(self, tensor: Tensor) -> list[Product]:
        """The tensor's product with only what the data identify, if that is anything."""
        if tensor not in self.kept:
            return [tensor.product]
        product = replace(tensor.product, combinations=self.kept[tensor])
        return [product] if self.kept[tensor].size else []

    def coordinates(self, tensors: Sequence[Tensor], functions: Array) -> Array:
        """Functions of all the tensors' columns, in the identified columns that equal them over the data."""
        ends = np.cumsum([tensor.size for tensor in tensors])
        places = {t: np.arange(end - t.size, end) for t, end in zip(tensors, ends, strict=True)}
        bases = [block_diag(*(self.kept.get(tensor, np.eye(tensor.size)) for tensor in tensors))]
        for gap in self.gaps:
            bases.append(np.zeros((ends[-1], gap.combinations.shape[1])))
            bases[-1][np.concatenate([places[tensor] for tensor in gap.tensors])] = gap.combinations
        return np.linalg.solve(np.hstack(bases), functions)[: bases[0].shape[1]]


def find_aliasing(blocks: Sequence[Block], sample: Sample) -> Aliasing:
    """A block gives way only to earlier ones that have no other numbers. Any other overlap is an error."""
    tensors = [block.tensor for block in blocks]
    owners = np.repeat(np.arange(len(blocks)), [tensor.size for tensor in tensors])
    rounding, aliasing = _SQUARE_ROUNDING * len(owners), Aliasing()
    for most_rows in (_TRIAL_ROWS_PER_COLUMN * len(owners), np.inf):
        products = _mean_products(tensors, sample, most_rows)
        if dpstrf(products, tol=1e3 * rounding)[2] == len(owners):
            return aliasing
    for position, block in enumerate(blocks):
        before = [k for k in range(position) if blocks[k].numbers <= block.numbers]
        earlier, own = np.flatnonzero(np.isin(owners, before)), np.flatnonzero(owners == position)
        values, vectors = np.linalg.eigh(products[np.ix_(earlier, earlier)])
        whitening = vectors[:, values > rounding] / np.sqrt(values[values > rounding])
        explained = whitening.T @ products[np.ix_(earlier, own)]
        values, vectors = np.linalg.eigh(products[np.ix_(own, own)] - explained.T @ explained)
        lost = values <= rounding
        if not lost.any() or (block.essential and (lost.all() or block.numbers)):
            continue
        aliasing.kept[block.tensor] = vectors[:, ~lost]
        zeros = np.vstack([-whitening @ explained @ vectors[:, lost], vectors[:, lost]])
        sources = owners[np.append(earlier, own)]
        involved = np.unique(sources[np.abs(zeros).max(axis=1) > 1e-7])
        aliasing.gaps.append(Gap([tensors[k] for k in involved], zeros[np.isin(sources, involved)]))
    return aliasing


def _mean_products(tensors: Sequence[Tensor], sample: Sample, most_rows: float) -> Array:
    """The columns' mean cross-products, over evenly spaced rows of each part of the sample."""
    builder = DenseRows(tensors)
    keys = {key for tensor in tensors for key in tensor.product.keys}

    def sums(rows: Observations) -> tuple[Array, int]:
        chosen = np.arange(0, len(rows.response), 1 + int(len(rows.response) / most_rows))
        values, total = {key: rows.values[key] for key in keys}, np.zeros((builder.width, builder.width))
        for some in (chosen[chunk] for chunk in chunks(len(chosen), _CHUNK)):
            total += gram(builder.rows(take_values(values, some), len(some)), np.ones(len(some)))
        return total, len(chosen)

    total, count = sample.total(sums)
    return total / count
