"""Wahba's closed-form spline of order two on the sphere, for latitudes and longitudes in degrees."""

import numpy as np

from ssanova.basis.kernels.kernel import Kernel, distances
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError


class Spherical(Kernel):
    name, title = "sphere", "Spherical"
    dimensions, closed = (2,), True

    def __call__(self, first: Array, second: Array) -> Array:
        half_chord = distances(_unit_vectors(first) / 2, _unit_vectors(second) / 2) + 1e-100
        w = half_chord * half_chord
        q = (np.log1p(1 / half_chord) * (6 * w - 2) - 6 * half_chord + 3) * w
        return (q + 1 / 6) * (1 / (4 * np.pi))


def _unit_vectors(degrees: Array) -> Array:
    latitude, longitude = np.radians(degrees).T
    if np.abs(degrees[:, 0]).max() > 90:
        worst = degrees[np.abs(degrees[:, 0]).argmax(), 0]
        raise SSANOVAError(
            f"A latitude of {worst:g} is off the sphere. Write s(latitude, longitude), in degrees."
        )
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
