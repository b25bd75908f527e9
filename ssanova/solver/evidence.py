"""What the data say about one subspace's coefficients, once the other terms have had their share.

Eliminating the others leaves an information H and a score g. Whitened, that is one observation z of T·b with
unit noise, so a prior covariance a·C has the criterion

    log|I + a·T·C·T′| + z′·(I + a·T·C·T′)⁻¹·z

After one reduction of T·C·T′ to tridiagonal form, a recurrence gives it for every amplitude a = 1/λ.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dsyevd, dsytrd, dtrtri

from ssanova.solver.system import System
from ssanova.support.arrays import Array

_STEP = 0.75
_SIGNALS = np.exp(np.arange(-3, 28, _STEP))  # Values of a·tr(T·C·T′). Past the last, rounding would rule.
_UNSEEN = 1e-9  # Other terms have taken a direction that keeps less of its information.


class Evidence:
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
        values, vectors, _ = dsyevd(products[columns, :-1] @ self._response)
        seen = values > _UNSEEN * products.diagonal()[columns].max()
        roots, vectors = np.sqrt(values[seen]), vectors[:, seen]
        self._mean_square = np.square(system.coefficients[columns]).sum() / scale
        self._information, self._whitening = system.equations.information, (vectors * roots).T
        self._effects = products[-1, :-1] @ self._response @ vectors / roots / np.sqrt(scale)
        if noise is not None and seen.any():
            even = dtrtri(dpotrf(vectors.T @ noise @ vectors, lower=1)[0], lower=1)[0]
            self._whitening, self._effects = even @ self._whitening, even @ self._effects

    def __len__(self) -> int:
        return len(self._effects)

    def criteria(self, covariances: Array) -> tuple[Array, Array]:
        """For each prior covariance, the least criterion and the ρ at which it lies."""
        signals, size = self._whitening @ covariances @ self._whitening.T, len(self)
        totals = np.linalg.trace(signals)
        # With z as a border, the reduction turns it into the first coordinate.
        bordered = np.zeros((len(signals), size + 1, size + 1))
        bordered[:, 1:, 1:], bordered[:, 0, 1:] = signals / totals[:, None, None], self._effects
        reduced = [dsytrd(matrix.T, lower=1, lwork=32 * size, overwrite_a=1)[1:3] for matrix in bordered]
        diagonals, beside = (np.array(own).T[1:, :, None] for own in zip(*reduced, strict=True))
        pivots, squares = diagonals + 1 / _SIGNALS, beside**2
        for k in reversed(range(size - 1)):
            pivots[k] -= squares[k] / pivots[k + 1]
        pivots = np.maximum(pivots * _SIGNALS, 1)  # Only rounding takes one lower.
        values = np.log(pivots).sum(axis=0) + self._effects @ self._effects / pivots[0]
        least, place = _minima(values)
        return least, np.log(totals / _SIGNALS[0]) - _STEP * place

    def looseness(self, covariances: Array, rho: Array) -> Array:
        """The posterior variance summed over the rows, as a multiple of what evenly informative ones give."""
        covariances = covariances * np.exp(-rho)[:, None, None]
        seen = self._whitening @ covariances
        signals = seen @ self._whitening.T
        kept = np.linalg.inv(signals + np.eye(len(self)))
        variance = np.linalg.trace(covariances) - (kept @ seen * seen).sum(axis=(1, 2))
        edf = len(self) - np.linalg.trace(kept)
        return (1 + self._information * np.maximum(variance, 0)) / (1 + edf)

    def extravagance(self, covariances: Array, rho: Array) -> Array:
        """The prior variance, as a multiple of the fitted curve's mean square."""
        return np.linalg.trace(covariances) * np.exp(-rho) / (self._mean_square + 1 / self._information)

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


def _minima(values: Array) -> tuple[Array, Array]:
    """Each row's least value and its place, by a parabola through the lowest three."""
    middle = values.argmin(axis=1).clip(1, values.shape[1] - 2)
    before, here, after = np.take_along_axis(values, middle[:, None] + [-1, 0, 1], axis=1).T
    slope, bend = (after - before) / 2, before + after - 2 * here
    move = (-slope / np.maximum(bend, np.abs(slope) + np.finfo(float).tiny)).clip(-1, 1)
    return here + move * (slope + move * bend / 2), middle + move
