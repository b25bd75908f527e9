"""Correlation matrices, from parameters that may each vary freely between two bounds.

Each parameter is the angle whose sine is one partial correlation, in units of `_UNIT`. They fill the strict
lower triangle row by row. A correlation of ±1 lies at a finite angle, where the criterion is still smooth.
"""

import numpy as np

from ssanova.support.arrays import Array

_UNIT = 1 / 4  # So that a step of 1 matters about as much as one in a log smoothing parameter.
LARGEST_ANGLE = (np.pi / 2 - 1e-3) / _UNIT  # The root stays invertible.


def correlation_root(angles: Array, size: int) -> Array:
    """The lower-triangular root, whose rows have length 1. Complex angles give derivatives."""
    full = np.zeros((size, size), angles.dtype)
    full[np.tril_indices(size, -1)] = angles * _UNIT
    left = np.cumprod(np.column_stack([np.ones(size), np.cos(full[:, :-1])]), axis=1)
    return (np.sin(full) + np.eye(size)) * left


def root_slopes(angles: Array, size: int) -> Array:
    """The derivative of the root in each angle, by a complex step."""
    step = np.finfo(float).eps
    slopes = [correlation_root(angles + 1j * step * unit, size).imag / step for unit in np.eye(len(angles))]
    return np.reshape(slopes, (-1, size, size))
