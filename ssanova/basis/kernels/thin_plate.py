"""The thin-plate spline, which penalises the integral of all squared second derivatives."""

import numpy as np

from ssanova.basis.kernels.kernel import Kernel, distances
from ssanova.support.arrays import Array


class ThinPlate(Kernel):
    name, title = "thin_plate", "Thin-plate"
    dimensions, polynomial = (2, 3), True

    def __call__(self, first: Array, second: Array) -> Array:
        if first.shape[1] == 3:
            return distances(first, second) * (-1 / (8 * np.pi * self.shape.length))
        squared = distances(first, second, "sqeuclidean") * self.shape.length**-2
        return np.log(squared + 1e-200) * squared * (1 / (16 * np.pi))
