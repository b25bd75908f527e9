"""The scores' own variance, in place of the one that the likelihood claims.

With M the sum of the squared scores of independent rows or clusters, the coefficients' covariance at unit
scale is V + V·Δ·V, where Δ = M/σ² − G. The prior's part of V stays, as it stands for the smoothing bias.
Each score is divided by the root of 1 − its leverage, since the fit has moved toward it.
"""

from typing import Any

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array

from ssanova.solver.likelihood import Derivatives
from ssanova.solver.posterior import Posterior, leverage_function
from ssanova.solver.problem import ChunkRows, Predictor
from ssanova.solver.products import gram
from ssanova.solver.reweighting import ROUNDING
from ssanova.solver.system import System
from ssanova.support.arrays import Array

CLUSTER = "(cluster)"  # The key of each row's cluster among its values, numbered from 0.
_MOST_LEVERAGE = 0.99


def row_excess(predictor: Predictor, system: System, scale: float, sampled: bool) -> Array:
    """Δ for independent rows. Unless they were `sampled`, each of a row's copies is independent too."""
    problem, posterior = predictor.problem, Posterior.of(system)
    variances, builder = leverage_function(problem, system), problem.builder

    def sums(chunk: Any, rows: ChunkRows, found: Derivatives) -> tuple[Array]:
        copies = 1 if sampled else chunk.counts
        leverages = np.minimum(variances(rows) * found.weights / copies, _MOST_LEVERAGE)
        excess = found.gradient**2 / (copies * scale * (1 - leverages)) - found.weights
        if rows.random is not None:
            return (gram(posterior.through_dense(rows.dense, rows.random), excess),)
        return (builder.reduce_gram(builder.gram(rows.dense, excess)),)

    return predictor.total(system.equations.likelihood, sums)[0]


def cluster_excess(predictor: Predictor, system: System, scale: float, count: int) -> Array:
    """Δ for `count` clusters, with dense rows. A cluster's leverage is that in the direction of its score."""
    likelihood = system.equations.likelihood

    def scores(chunk: Any, rows: ChunkRows, found: Derivatives) -> tuple[csr_array]:
        present, places = np.unique(chunk.values[CLUSTER], return_inverse=True)
        within = csr_array((found.gradient, (places, np.arange(len(places)))))
        spread = csr_array((np.ones(len(present)), (present, np.arange(len(present)))), (count, len(present)))
        return (spread @ csr_array(within @ rows.dense),)

    totals = predictor.total(likelihood, scores)[0].toarray()
    steps = totals @ Posterior.of(system).covariance

    def followed(chunk: Any, rows: ChunkRows, found: Derivatives) -> tuple[Array]:
        moves = np.einsum("ij,ij->i", rows.dense, steps[chunk.values[CLUSTER]])
        return (np.bincount(chunk.values[CLUSTER], found.weights * moves**2, count),)

    lengths = np.maximum(np.einsum("ij,ij->i", totals, steps), np.finfo(float).tiny)
    leverages = np.minimum(predictor.total(likelihood, followed)[0] / lengths, _MOST_LEVERAGE)
    meat, information = gram(totals, 1 / (scale * (1 - leverages))), system.equations.dense[:-1, :-1]
    # Where the fit forces every cluster's score to zero, as with a level for each, only the model can speak.
    free = np.ix_(*[np.isinf(system.prior.variance)] * 2)
    ratios, directions = eigh(meat[free], information[free])
    unseen = information[:, free[0].ravel()] @ directions[:, ratios < ROUNDING**0.5]
    return meat + unseen @ unseen.T - information
