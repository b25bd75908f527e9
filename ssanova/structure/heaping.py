"""Covariates that are heaped on round numbers.

Where rows on a heap differ from those beside it, as when only cases have an exact age, the difference is in
how the data were recorded. A spline would follow it, so its knots are kept as far apart as the heaps.
"""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from ssanova.basis.empirical import Empirical
from ssanova.solver.sample import Observations, Sample
from ssanova.support.arrays import Array

_FEWEST_HEAPS = 4
_STANDARD_ERRORS, _STANDARD_DEVIATIONS = 3.0, 0.05  # A difference must pass both.


def heap_spacing(key: Hashable, data: Empirical, sample: Sample) -> float | None:
    """The usual distance between the heaps, if the response differs on them."""
    heaps = data.heaps
    if len(heaps) < _FEWEST_HEAPS:
        return None
    spacing = float(np.median(np.diff(heaps)))

    def sums(rows: Observations) -> tuple[Array]:
        values, known = rows.values[key], rows.known(key)
        nearest = np.searchsorted((heaps[1:] + heaps[:-1]) / 2, values)
        gap, y = (values - heaps[nearest]) / spacing, rows.response[known]
        cell, counts = 2 * nearest + (gap != 0), rows.counts[known] * (np.abs(gap) <= 1 / 2)
        columns = [*(gap**k for k in range(5)), *(y * gap**k for k in range(3)), y * y, gap < 0, gap > 0]
        return (np.array([np.bincount(cell, counts * column, 2 * len(heaps)) for column in columns]),)

    # Each heap is set against a parabola through the rows on both sides of it, which follows any real curve.
    on, beside = sample.total(sums)[0].reshape(-1, len(heaps), 2).T
    products = beside[:, np.add.outer(range(3), range(3))]
    usable = (beside[:, -2:] > 0).all(axis=1) & (np.linalg.matrix_rank(products, hermitian=True) == 3)
    if not usable.any():
        return None
    on, beside, inverse = on[usable], beside[usable], np.linalg.inv(products[usable])
    parabolas = np.einsum("hij,hj->hi", inverse, beside[:, 5:8])
    level, weights = on[:, 5] / on[:, 0], 1 / (1 / on[:, 0] + inverse[:, 0, 0])
    squares = on[:, 8] - level * on[:, 5] + beside[:, 8] - (parabolas * beside[:, 5:8]).sum(axis=1)
    variance = max(weights @ (squares / np.maximum(on[:, 0] + beside[:, 0] - 4, 1)), 0)
    difference = abs(weights @ (level - parabolas[:, 0]))
    least = np.sqrt(variance) * max(_STANDARD_ERRORS, _STANDARD_DEVIATIONS * np.sqrt(weights.sum()))
    return spacing if difference > least > 0 else None


def coarsened(data: Empirical, spacing: float) -> Empirical:
    """With edges at the heaps and the ends, and at about that spacing wherever there is no heap."""
    steps = np.floor((data.edges - data.edges[0]) / spacing)
    spaced = data.edges[np.diff(steps, prepend=-1) > 0]
    lonely = spaced[np.abs(spaced[:, None] - data.heaps).min(axis=1) > spacing]
    return replace(data, edges=np.unique(np.concatenate([data.edges[[0, -1]], data.heaps, lonely])))
