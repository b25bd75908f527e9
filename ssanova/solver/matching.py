"""New sites for expectation propagation, from each row's posterior and its exact likelihood.

Rows are *tied* if they have the same random effects, as a subject's or identical twins' have. Their posterior
is far from normal when all their responses agree, and matching them one by one would make the variance of a
rare trait a fifth too small. So they are integrated together, over one standard normal z. Each site's
gradient is then the regression of its row's exact gradient on z, which by Stein's lemma matches the moments.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ssanova.families import Family
from ssanova.families.links import TINY
from ssanova.solver.reweighting import ROUNDING
from ssanova.support.arrays import Array

_GRID = np.linspace(-6, 6, 25)[:, None]  # In standard deviations of the current posterior.
_LOG_NORMAL = -(_GRID**2) / 2 - np.log(np.exp(-(_GRID**2) / 2).sum())
_LEAST_SPREAD = 1e-5  # A row of zeros has none.
_SINGLE_SPREAD = 0.02  # With less, single precision loses the differences along the grid.
_LEAST_STRETCH = 0.1
_DEEPEST = -30.0  # A floor on the log weights, so that far from the fit z still has a variance.
_BATCH = 1_200  # Rows whose grids stay in the cache.
_MOST_LEVERAGE = 0.3  # Rows on which the other terms have more differ too much to move as one.
_MOST_STRETCH = 30.0


class Rows(NamedTuple):
    """Each row's response, its site's curvature and gradient at its posterior mean, and that posterior."""

    response: Array
    precisions: Array
    counts: Array
    curvature: Array
    gradient: Array
    mean: Array
    variance: Array  # At unit scale.


class Batch(NamedTuple):
    """Some rows, in the order of their ties, and where each tie starts among them."""

    rows: Array
    starts: Array


class Nodes(NamedTuple):
    """Where covariates are missing: each row's weights on its nodes, and their linear predictors."""

    averaging: csr_array
    eta: Array


class Matched(NamedTuple):
    """Each row's τ, ν and constant; any further gradient at the rows' nodes; and how far the sites moved."""

    table: Array
    tilts: tuple[Array, Array] | None  # The nodes' numbers, and the gradients.
    mismatch: float


def batches_of(keys: Array, leverages: Array) -> list[Batch]:
    """Rows with equal keys are tied, unless the key is 0. The `leverages` are those of the dense columns."""
    _, ties = np.unique(keys, return_inverse=True)
    loose = (keys == 0) | (np.bincount(ties, leverages)[ties] > _MOST_LEVERAGE)
    order = np.argsort(ties, kind="stable")
    starts = np.flatnonzero((np.diff(ties[order], prepend=-1) > 0) | loose[order])
    pieces = np.split(starts, np.flatnonzero(np.diff(starts // _BATCH)) + 1)
    ends = [*(piece[0] for piece in pieces[1:]), len(keys)]
    return [Batch(order[own[0] : end], own - own[0]) for own, end in zip(pieces, ends, strict=True)]


def matched(
    family: Family, table: Array, nodes: Nodes | None, batch: Batch, scale: float, step: float
) -> Matched:
    """A batch's sites, a `step` of the way to the match. `table` holds the `Rows` of all the data."""
    rows, starts = Rows(*table[:, batch.rows]), batch.starts
    sizes = np.diff(starts, append=len(batch.rows))
    spread = np.maximum(np.sqrt(scale * rows.variance), _LEAST_SPREAD)
    members = csr_array(
        (np.ones(len(spread), np.float32), np.arange(len(spread)), np.append(starts, len(spread)))
    )

    def by_tie(values: Array) -> Array:
        if len(starts) == len(spread):
            return values
        return np.add.reduceat(values, starts) if values.ndim == 1 else (members @ values.T).T

    if nodes is None:
        deviance, gradients = _on_grid(family, rows, spread)
    else:
        own = nodes.averaging[batch.rows]
        owners = np.repeat(np.arange(len(spread)), np.diff(own.indptr))
        deviance, by_node = _mixed(family, rows, own, owners, nodes.eta[own.indices] + _GRID * spread[owners])
        gradients = np.add.reduceat(by_node, own.indptr[:-1], axis=1)
    # The deviance beyond the sites', which is zero at the mean.
    sites = _GRID * (_GRID * by_tie(rows.curvature * spread**2) - 2 * by_tie(rows.gradient * spread))
    logs = (by_tie(deviance) - sites) / (-2 * scale) + _LOG_NORMAL
    weights = np.exp(np.maximum(logs - (top := logs.max(axis=0)), _DEEPEST))
    weights /= (mass := weights.sum(axis=0))
    centred = _GRID - (move := _GRID[:, 0] @ weights)
    regression = weights * centred
    regression /= (regression * centred).sum(axis=0)
    weights, regression = (
        np.repeat(part.astype(gradients.dtype), sizes, 1) for part in (weights, regression)
    )
    move = np.repeat(move, sizes)
    expected = np.einsum("zi,zi->i", weights, gradients)
    matching = np.maximum(-np.einsum("zi,zi->i", regression, gradients) / spread, ROUNDING * rows.curvature)
    # The grid cannot resolve a posterior that is far narrower than the last, so it is approached in stages.
    steps = step / np.maximum((matching - rows.curvature) * spread**2 / (scale * _MOST_STRETCH), 1)
    change, pull = (
        steps * (matching - rows.curvature),
        steps * (expected + matching * move * spread - rows.gradient),
    )
    curvature, gradient = rows.curvature + change, rows.gradient + pull
    constant, tilts = (curvature * rows.mean + 2 * gradient) * rows.mean, None
    # A tie's constant belongs to its new sites, and to the same cavity.
    stretch = np.maximum(1 + by_tie(change * spread**2) / scale, _LEAST_STRETCH)
    moves = by_tie(pull * spread) ** 2 / scale / stretch
    constant[starts] += moves - scale * (2 * (np.log(mass) + top) + np.log(stretch))
    if nodes is not None:
        tilts = own.indices, np.einsum("zi,zi->i", weights[:, owners], by_node) - own.data * expected[owners]
        constant += 2 * np.bincount(owners, tilts[1] * nodes.eta[own.indices])
    mismatch = (moves / stretch).sum() / scale + np.square(1 / stretch - 1).sum() / 2
    return Matched(np.array([curvature, gradient + curvature * rows.mean, constant]), tilts, mismatch)


def _on_grid(family: Family, rows: Rows, spread: Array) -> tuple[Array, Array]:
    """Each row's deviance and gradient. Single precision halves the time, and serves for one trial."""
    single = family.distribution.binary and family.canonical and spread.min() > _SINGLE_SPREAD
    grid, response, mean, spread, weights = (
        array.astype(np.float32 if single else float)
        for array in (_GRID, rows.response, rows.mean, spread, rows.precisions * rows.counts)
    )
    deviance, gradients, _ = family.derivatives(response, mean + grid * spread)
    return deviance * weights, gradients * weights


def _mixed(
    family: Family, rows: Rows, averaging: csr_array, owners: Array, eta: Array
) -> tuple[Array, Array]:
    """On the grid, the deviance of each row's mixture over its nodes, and its gradient at each node."""
    deviance, gradients, _ = family.derivatives(rows.response[owners], eta)
    chances = averaging.data * np.exp(-deviance * rows.precisions[owners] / 2) + TINY
    totals = np.add.reduceat(chances, averaging.indptr[:-1], axis=1)
    weights = (rows.precisions * rows.counts / totals)[:, owners] * chances
    return -2 * rows.counts * np.log(totals), weights * gradients
