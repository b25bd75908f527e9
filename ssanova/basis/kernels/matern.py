"""Matérn's kernels of half-integer order."""

import numpy as np

from ssanova.basis.kernels.kernel import Kernel, distances
from ssanova.support.arrays import Array


class Matern(Kernel):
    name, title = "matern", "Matérn"
    has_length, orders = True, (2.5, 1.5, 0.5)

    def __call__(self, first: Array, second: Array) -> Array:
        return self.at(distances(first, second))

    def at(self, distance: Array) -> Array:
        nu, length = self.shape
        scaled = distance * (-np.sqrt(2 * nu) / length)
        decay = np.exp(scaled)
        if nu > 0.5:
            decay *= 1 - scaled if nu == 1.5 else 1 + scaled * (scaled * (1 / 3) - 1)
        return decay
