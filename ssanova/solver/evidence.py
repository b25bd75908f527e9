"""What the data say about one subspace's coefficients, once the other terms have had their share.

Eliminating the others leaves an information H and a score g. Whitened, that is one observation z of T·b with
unit noise, so a prior covariance a·C has the criterion

    log|I + a·T·C·T′| + z′·(I + a·T·C·T′)⁻¹·z

After one reduction of T·C·T′ to tridiagonal form, a recurrence gives it for every amplitude a = 1/λ.
"""

from typing import Any

import numpy as np
from scipy.linalg.lapack import dsyevd, dsytrd

from ssanova.solver.system import System
from ssanova.solver.triangular import inverse_factors
from ssanova.support.arrays import Array, chunks, usually

_STEP = 0.75
_SIGNALS = np.exp(np.arange(-3, 28, _STEP))  # Values of a·tr(T·C·T′). Past the last, rounding would rule.
_PIVOTS_PER_LOG = 16  # The product of more could overflow.
_UNSEEN = 1e-9  # Other terms have taken a direction that keeps less of its information.


class Observation:
    """T and z, the information of all the rows, and the fitted curve's mean square in units of the scale.

    In a stack of them, each goes with one prior.
    """

    def __init__(self, whitening: Array, effects: Array, information: Any, mean_square: Any) -> None:
        self._mean_square = mean_square
        self._whitening, self._effects, self._information = whitening, effects, information

    def __len__(self) -> int:
        return self._effects.shape[-1]

    def criteria(self, covariances: Array) -> tuple[Array, Array]:
        """For each prior covariance, the least criterion and the ρ at which it lies."""
        signals = self._whitening @ covariances @ self._whitening.mT
        totals = np.linalg.trace(signals)
        signals /= totals[:, None, None]
        values = np.add(*along_amplitudes(signals, self._effects, _SIGNALS, 1.0))
        least, place = _minima(values)
        return least, np.log(totals / _SIGNALS[0]) - _STEP * place

    def looseness(self, covariances: Array, rho: Array) -> Array:
        """The posterior variance summed over the rows, as a multiple of what evenly informative ones give."""
        covariances = covariances * np.exp(-rho)[:, None, None]
        seen = self._whitening @ covariances
        root = inverse_factors(seen @ self._whitening.mT + np.eye(len(self)))
        variance = np.linalg.trace(covariances) - np.square(root @ seen).sum(axis=(1, 2))
        edf = len(self) - np.square(root).sum(axis=(1, 2))
        return (1 + self._information * np.maximum(variance, 0)) / (1 + edf)

    def extravagance(self, covariances: Array, rho: Array) -> Array:
        """The prior variance, as a multiple of the fitted curve's mean square."""
        return np.linalg.trace(covariances) * np.exp(-rho) / (self._mean_square + 1 / self._information)


class Evidence(Observation):
    """`noise` is the score's variance as a multiple of H, where the noise is uneven."""

    def __init__(self, system: System, columns: slice, scale: float, noise: Array | None = None) -> None:
        products, inverse, prior = system.reduced, system.inverse, system.prior
        coupling = prior.whitened(products[:-1, columns], system.rho)
        coupling[columns] = 0
        moves = inverse @ coupling
        moves -= inverse[:, columns] @ np.linalg.solve(inverse[columns, columns], moves[columns])
        moves[columns] = 0
        # How all coefficients follow a change of the subspace's own.
        self._response = -prior.unwhitened(moves, system.rho)
        self._response[columns] = np.eye(moves.shape[1])
        information, score = products[columns, :-1] @ self._response, products[-1, :-1] @ self._response
        found = whitened(information, score / np.sqrt(scale), products.diagonal()[columns], noise)
        mean_square = np.square(system.coefficients[columns]).sum() / scale
        super().__init__(*found, system.equations.information, mean_square)

    def widening(self, covariances: Array, rho: Array, weights: Array) -> Array:
        """What an average over priors adds to the covariance under the first. It never narrows it."""
        covariances = covariances * np.exp(-rho)[:, None, None]
        # Past the first factor, these are shrinkages between 0 and 1, which keep their precision.
        signals = self._whitening @ covariances @ self._whitening.T
        kept = np.linalg.inv(signals + np.eye(len(self)))
        moves = (kept - kept[0]) @ self._effects
        values, vectors, _ = dsyevd(kept[0] - np.tensordot(weights, kept, 1))
        root = np.hstack([vectors * np.sqrt(np.maximum(values, 0)), moves.T * np.sqrt(weights)])
        # Directions that the data cannot see move as the average prior leads one to expect.
        average = np.tensordot(weights, covariances, 1) @ self._whitening.T
        spread = self._response @ average @ np.linalg.lstsq(self._whitening @ average, root, _UNSEEN**1.5)[0]
        return spread @ spread.T


def along_amplitudes(matrices: Array, vectors: Array, amplitudes: Array, least: Any) -> tuple[Array, Array]:
    """log|I + a·M| and z′·(I + a·M)⁻¹·z, with a row for each M and a column for each a.

    No eigenvalue of I + a·M is below `least`, so only rounding could take a pivot lower.
    """
    count, size = matrices.shape[:2]
    # With z as a border, the reduction turns it into the first coordinate.
    bordered = np.zeros((count, size + 1, size + 1))
    bordered[:, 1:, 1:], bordered[:, 0, 1:] = matrices, vectors
    for matrix in bordered.mT:
        dsytrd(matrix, 1, 32 * size, 1)  # Lower, and in place.
    diagonals, beside = (np.linalg.diagonal(bordered, offset=k).T[1:, :, None] for k in (0, 1))
    pivots, squares = diagonals + 1 / amplitudes, beside**2
    for k in reversed(range(size - 1)):
        pivots[k] -= squares[k] / pivots[k + 1]
    pivots *= amplitudes
    np.maximum(pivots, least, out=pivots)
    logs = sum(np.log(pivots[some].prod(axis=0)) for some in chunks(size, _PIVOTS_PER_LOG))
    return np.asarray(logs), np.vecdot(vectors, vectors)[..., None] / pivots[0]


def whitened(information: Array, score: Array, reference: Array, noise: Array | None) -> tuple[Array, Array]:
    """T and z from H and g, or from stacks of them. `reference` is the diagonal before any elimination."""
    values, vectors = np.linalg.eigh(information)
    seen = usually(values > _UNSEEN * reference.max(axis=-1, keepdims=True))
    roots, vectors = np.sqrt(values[..., seen]), vectors[..., seen]
    whitening, effects = vectors.mT * roots[..., None], np.vecdot(vectors.mT, score[..., None, :]) / roots
    if noise is None or not seen.any():
        return whitening, effects
    even = inverse_factors(vectors.mT @ noise @ vectors)
    return even @ whitening, np.vecdot(even, effects[..., None, :])


def _minima(values: Array) -> tuple[Array, Array]:
    """Each row's least value and its place, by a parabola through the lowest three."""
    middle = values.argmin(axis=1).clip(1, values.shape[1] - 2)
    before, here, after = np.take_along_axis(values, middle[:, None] + [-1, 0, 1], axis=1).T
    slope, bend = (after - before) / 2, before + after - 2 * here
    move = (-slope / np.maximum(bend, np.abs(slope) + np.finfo(float).tiny)).clip(-1, 1)
    return here + move * (slope + move * bend / 2), middle + move
