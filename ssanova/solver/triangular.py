"""Inverses of Cholesky factors."""

import numpy as np
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dlauum, dpotrf, dtrtri

from ssanova.support.arrays import Array


def lower_inverse(factor: Array) -> Array:
    """By halves, which at a few hundred columns is far faster than OpenBLAS's own."""
    size = len(factor)
    if size <= 100:
        return dtrtri(factor, lower=1)[0]
    half, result = size // 2, np.zeros_like(factor, order="F")
    result[:half, :half] = first = lower_inverse(factor[:half, :half])
    result[half:, half:] = second = lower_inverse(factor[half:, half:])
    corner = dtrmm(1, first, factor[half:, :half], side=1, lower=1)
    result[half:, :half] = dtrmm(-1, second, corner, lower=1, overwrite_b=1)
    return result


def lower_inverses(factors: Array) -> Array:
    """Those of a stack, also by halves, as numpy only has a general inverse."""
    size = factors.shape[-1]
    if size == 1:
        return 1 / factors
    if len(factors) < size:
        return np.array([lower_inverse(factor) for factor in factors])
    half, result = size // 2, np.zeros_like(factors)
    result[:, :half, :half] = first = lower_inverses(factors[:, :half, :half])
    result[:, half:, half:] = second = lower_inverses(factors[:, half:, half:])
    result[:, half:, :half] = -second @ factors[:, half:, :half] @ first
    return result


def inverse_factors(matrices: Array) -> Array:
    """The inverse Cholesky factor of a small matrix, or of each in a stack. It is NaN if there is none."""
    result = np.array(matrices, order="C")
    for matrix in result.reshape(-1, *result.shape[-2:]).mT:
        if dpotrf(matrix, 1, 1, 1)[1] or dtrtri(matrix, 1, 0, 1)[1]:  # Lower, and in place.
            matrix[:] = np.nan
    return result.mT


def lower_gram(lower: Array) -> Array:
    """lower′·lower, without multiplying the zeros."""
    triangle = dlauum(lower, lower=1)[0].T
    result = np.add(triangle, triangle.T, order="C")
    result.ravel()[:: len(result) + 1] /= 2
    return result
