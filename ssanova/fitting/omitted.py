"""Signal that the ranks cannot see.

Ranks grow from the smoothing parameters, and a fast wave leaves those untouched. So the residuals are summed
on a grid over each subspace's variables. The grid's cosines stand in for the eigenfunctions that were left
out, and should find only noise.
"""

from collections.abc import Hashable
from functools import lru_cache, reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from ssanova.basis.cells import Cells
from ssanova.solver.likelihood import Derivatives
from ssanova.solver.search import FINE
from ssanova.structure.design import Design
from ssanova.support.arrays import Array, binned

_MOST_CELLS = 4_096  # Over the variables along which a subspace is truncated.
_MOST_IN_ALL = 100_000


class _Side(NamedTuple):
    """One factor of a grid, with the number of cells along each of its coordinates."""

    key: Hashable
    sizes: tuple[int, ...]
    skipped: int  # The highest frequency that other subspaces hold, or -1.
    truncated: bool


class ResidualGrids:
    """Grids for those of a design's `subspaces` that leave something out."""

    def __init__(self, design: Design, subspaces: Array, count: float) -> None:
        self._cells: dict[Hashable, Cells] = {}
        self._grids: dict[int, list[_Side]] = {}
        for j in subspaces.tolist():
            span, product = design.subspaces[j], design.owners[j].product
            cells = [domain.cells for domain in product.domains]
            if product.grouping is not None or span.rank == len(span.spectrum) or None in cells:
                continue
            self._cells |= zip(product.keys, cells, strict=True)
            along = min(_MOST_CELLS, 2 * count) ** (1 / sum(len(cells[f].sizes) for f in span.ranked))
            sides = [
                _Side(key, own.at_most(int(along)), int(domain.has_free), True)
                if f in span.ranked
                else _Side(key, own.coarsest, product.centred - 1, False)
                for f, (key, own, domain) in enumerate(zip(product.keys, cells, product.domains, strict=True))
            ]
            if prod(_shape(sides)) <= _MOST_IN_ALL:
                self._grids[j] = sides

    def sums(self, chunk: Any, derivatives: Derivatives) -> list[Array]:
        """For each grid, the sums of the residuals and of their squares in its cells."""
        finest = {key: cells.locate(chunk.values[key]) for key, cells in self._cells.items()}
        found, noise, squares = [], derivatives.noise, derivatives.noise**2
        for sides in self._grids.values():
            place: Any = 0
            for key, sizes, *_ in sides:
                for cell, finer, size in zip(finest[key], self._cells[key].sizes, sizes, strict=True):
                    place = place * size + (
                        cell if size == finer else (np.arange(finer) * size // finer).take(cell)
                    )
            found.append(np.array([binned(place, w, prod(_shape(sides))) for w in (noise, squares)]))
        return found

    def reaching_ranks(self, sums: list[Array], ranks: Array, inflation: Array | float) -> Array:
        """Ranks that reach any signal in the residuals, whose variance copies multiply by `inflation`.

        For many responses, the sums and `ranks` have a row for each.
        """
        from scipy.fft import dctn

        ranks = ranks.copy()
        for (j, sides), (totals, squares) in zip(self._grids.items(), sums, strict=True):
            # Each cell is measured by its own spread, so that neither a wild row nor unequal noise counts.
            filled, shape, rank = squares > 0, _shape(sides), ranks[..., j].min()
            share = np.maximum(filled.mean(axis=-1, keepdims=True), FINE)
            scores = totals / np.sqrt(np.where(filled, squares, 1) * inflation * share)
            order = _by_prior_variance(tuple(side[1:] for side in sides))
            if len(order) <= rank:
                continue
            waves = dctn(scores.reshape(-1, *shape), axes=range(-len(shape), 0), norm="ortho")
            power = np.square(waves).reshape(scores.shape)[..., order[rank:]].sum(axis=-1).cumsum(axis=-1)
            freedom = order.shape[1] * np.arange(1, power.shape[-1] + 1)
            # Each column up to a rank must pay for itself, as it would under AIC.
            profit = power - 2 * freedom - order.shape[1] * rank
            best = profit.argmax(axis=-1, keepdims=True)
            chance = chdtrc(freedom[best], np.take_along_axis(power, best, -1))[..., 0]
            found = (profit.max(axis=-1) > 0) & (chance < FINE)
            ranks[..., j] = np.where(found, np.ceil(1.2 * (rank + best[..., 0] + 1)), rank)
        return ranks


def _shape(sides: list[_Side]) -> list[int]:
    return [size for side in sides for size in side.sizes]


@lru_cache(maxsize=64)
def _by_prior_variance(sides: tuple[tuple[tuple[int, ...], int, bool], ...]) -> Array:
    """The places of a grid's cosines: a row for each rank, and a column for each crossed function."""
    roughness, kept = [], []
    for sizes, skipped, truncated in sides:
        frequency = np.linalg.norm(np.indices(sizes).reshape(len(sizes), -1), axis=0)
        roughness.append(frequency - 1 / 2 if truncated else np.ones(len(frequency)))
        kept.append(frequency > skipped)
    places = np.flatnonzero(reduce(np.multiply.outer, kept))
    multiplicity = prod(own.sum() for own, side in zip(kept, sides, strict=True) if not side[2])
    order = np.argsort(reduce(np.multiply.outer, roughness).ravel()[places], kind="stable")
    return places[order].reshape(-1, max(multiplicity, 1))
