"""Critical values for intervals, pointwise and simultaneous."""

from numbers import Real

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from ssanova.inference.draws import Errors
from ssanova.support.arrays import Array, chunks
from ssanova.support.errors import SSANOVAError

MAX_SIMULTANEOUS = 50_000
_DRAWS = 10_000


def pointwise_critical(alpha: float, freedom: float = np.inf) -> float:
    if not isinstance(alpha, Real) or not 0 < alpha < 1:
        raise SSANOVAError(
            f"alpha must lie between 0 and 1, as 0.05 does for 95% intervals, but is {alpha!r}."
        )
    return float(-(ndtri(alpha / 2) if np.isinf(freedom) else stdtrit(freedom, alpha / 2)))


def student_critical(normal: float, freedom: Array) -> Array | float:
    """The values of Student's t that have the same tail as a normal one."""
    if not np.isfinite(freedom).any():
        return normal
    inverses = np.linspace(1e-3, 1, 200) ** 2
    return np.exp(np.interp(1 / freedom, inverses, np.log(-stdtrit(1 / inverses, ndtr(-normal)))))


def simultaneous_critical(joint: Errors, alpha: float, seed: int) -> float:
    """The 1 − alpha quantile of the largest standardised error, by simulation."""
    dense, sparse, own = joint.scaled_to(np.ones(len(joint.own)))
    # A smooth curve has few effective directions, and only those need simulating.
    values, vectors = np.linalg.eigh(dense.T @ dense)
    dense = (dense @ vectors[:, values > 1e-6]).astype(np.float32)
    noisy = np.flatnonzero(own > 1e-3)
    generator, largest = np.random.default_rng(seed), []
    for part in chunks(_DRAWS, max(50, 2_000_000 // len(dense))):

        def noise(rows: int, count: int = part.stop - part.start) -> Array:
            return generator.standard_normal((rows, count), np.float32)

        errors = dense @ noise(dense.shape[1])
        if sparse.nnz:
            errors += sparse @ noise(sparse.shape[1])
        errors[noisy] += np.sqrt(own[noisy, None]) * noise(len(noisy))
        largest.append(np.abs(errors).max(axis=0))
    return max(float(np.quantile(np.concatenate(largest), 1 - alpha)), pointwise_critical(alpha))
