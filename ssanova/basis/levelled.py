"""A factor's functions together with the constant, as s(x, by=z) needs them."""

import numpy as np

from ssanova.basis.cells import Cells
from ssanova.basis.kernels.nystrom import KernelMarginal
from ssanova.basis.marginal import Domain, Marginal
from ssanova.support.arrays import Array


class LevelledDomain:
    """A domain whose first unpenalised function is the constant."""

    has_free = True

    def __init__(self, domain: Domain) -> None:
        self._domain, self.largest_rank = domain, domain.largest_rank
        self._marginals: dict[Marginal, Marginal] = {}

    @property
    def cells(self) -> Cells | None:
        return self._domain.cells

    def marginal(self, rank: int, crossed: bool) -> Marginal:
        centred = self._domain.marginal(rank, crossed)
        if centred not in self._marginals:
            self._marginals[centred] = LevelledMarginal(centred)
        return self._marginals[centred]


class LevelledMarginal(Marginal):
    def __init__(self, centred: Marginal) -> None:
        self.centred, self.free, self.width = centred, centred.free + 1, centred.width
        self.variances, self.complete, self.flexible = centred.variances, centred.complete, centred.flexible
        # B-splines and indicators sum to one. A kernel has the constant among its local functions.
        constant = np.ones(len(centred.transform))
        if isinstance(centred, KernelMarginal):
            constant *= np.arange(len(constant)) == len(centred.landmarks)
        self.transform = np.column_stack([constant, centred.transform])
        self.means = np.eye(1, self.transform.shape[1])[0]

    @property
    def spectrum(self) -> Array:
        return self.centred.spectrum

    def local(self, values: Array) -> tuple[Array, Array]:
        return self.centred.local(values)

    def is_damped(self, values: Array) -> Array | bool:
        return self.centred.is_damped(values)

    def undamped(self) -> Marginal:
        return LevelledMarginal(self.centred.undamped())

    def unexplained(self, values: Array, rank: int) -> Array | None:
        return self.centred.unexplained(values, rank)
