"""Marginals from a kernel function, by Nyström's method on space-filling landmarks."""

from collections.abc import Callable
from functools import cached_property, reduce
from operator import iadd

import numpy as np
from scipy.linalg import eigh, qr
from scipy.linalg.lapack import dpstrf, dtrtri

from ssanova.basis.cells import Cells
from ssanova.basis.kernels.kernel import Cloud, Kernel, Tabulated
from ssanova.basis.marginal import Marginal, round_up
from ssanova.solver.products import gram
from ssanova.solver.sample import even_chunks
from ssanova.support.arrays import Array, chunks
from ssanova.support.threads import parallel_map

MAX_LANDMARKS = 2_048
_FEWEST_LANDMARKS = 256
_CELLS = 256  # Along each coordinate.
_MOST_QUADRATURE_POINTS = 8_192
_CACHED_ENTRIES = 32_000  # A kernel takes several steps, which are fast while their arrays stay in the cache.


class KernelDomain:
    """The domain of a kernel. `centred` is false if the kernel already meets the side condition."""

    def __init__(self, kernel: Kernel, data: Cloud, centred: bool = True) -> None:
        self.kernel, self.data, self.centred = kernel, data, centred
        self.has_free = kernel.polynomial
        self._tabulated = isinstance(kernel, Tabulated)
        self._most = len(data.points) if self._tabulated else min(len(data.points), MAX_LANDMARKS)
        self.largest_rank = max(0, self._most - centred - kernel.polynomial * data.points.shape[1])
        self._marginals: dict[int, KernelMarginal] = {}

    def marginal(self, rank: int, crossed: bool) -> Marginal:
        count = round_up(max(2 * rank, _FEWEST_LANDMARKS), (4, 6, 8))
        count = self._most if self._tabulated or 1.3 * count > self._most else count
        if count not in self._marginals:
            self._marginals[count] = KernelMarginal(self, self.data.landmarks(count))
        return self._marginals[count]

    @property
    def cells(self) -> Cells | None:
        points = self.data.points
        if self._tabulated or points.shape[1] > 3:
            return None
        lowest, width = points.min(axis=0), np.ptp(points, axis=0) / _CELLS

        def locate(values: Array) -> Array:
            places = (values.reshape(len(values), -1) - lowest) / np.where(width > 0, width, 1)
            return places.clip(0, _CELLS - 1).astype(np.intp).T

        return Cells((_CELLS,) * points.shape[1], locate)

    def is_finest(self, landmarks: int) -> bool:
        return landmarks >= self._most


class KernelMarginal(Marginal):
    """Its local functions are the kernel at each landmark, then the constant and any linear functions."""

    def __init__(self, domain: KernelDomain, landmarks: Array) -> None:
        self.kernel, self.landmarks, data = domain.kernel, landmarks, domain.data
        self.centre, self.radius = data.centre, data.radius
        self.free = landmarks.shape[1] if self.kernel.polynomial else 0
        count, self.width = len(landmarks), len(landmarks) + 1 + self.free
        at_landmarks = self.local(landmarks)[1]
        matrix, polynomials = at_landmarks[:count], at_landmarks[count:]
        kernel_root = _kernel_root(matrix, polynomials if self.kernel.polynomial else None)
        root = np.vstack([kernel_root, np.zeros((1 + self.free, kernel_root.shape[1]))])
        moments = self._mean(
            lambda local, shares: local @ (local[count:] * shares).T, data.points, data.shares
        )
        orthonormal = np.zeros((self.width, 1 + self.free))
        orthonormal[count:] = np.linalg.inv(np.linalg.cholesky(moments[count:])).T
        if domain.centred:
            root[count:] = -np.linalg.solve(moments[count:], moments.T @ root)
        # What centring takes from a function, in terms of its values at the landmarks.
        self._removed = -root[count:] @ kernel_root.T
        if self.kernel.polynomial:
            least_squares = np.linalg.pinv(polynomials.T)
            self._removed += least_squares - least_squares @ matrix @ kernel_root @ kernel_root.T
        self._removed_covariance = self._removed @ matrix @ self._removed.T
        stride = -(-len(data.points) // _MOST_QUADRATURE_POINTS)
        shares = data.shares[::stride] / data.shares[::stride].sum()
        products = self._mean(
            lambda local, shares: gram((root.T @ local).T, shares), data.points[::stride], shares
        )
        values, vectors = eigh(products, driver="evd") if len(products) else (np.zeros(0), np.eye(0))
        kept = np.flatnonzero(values > 1e-13 * values.max(initial=0))[::-1][: domain.largest_rank]
        self.variances = values[kept]
        self.transform = np.hstack([orthonormal[:, 1:], root @ (vectors[:, kept] / np.sqrt(values[kept]))])
        self._largest_rank = len(kept) if domain.is_finest(count) else domain.largest_rank

    @cached_property
    def spectrum(self) -> Array:
        """Past half the landmarks the variances are too small, so they are continued as a power."""
        trusted = len(self.landmarks) // 2
        if not trusted <= len(self.variances) < self._largest_rank:
            return self.variances
        power = np.log2(self.variances[trusted - 1] / self.variances[trusted // 2 - 1])
        later = np.arange(trusted + 1, min(16 * trusted, self._largest_rank) + 1)
        return np.append(self.variances[:trusted], self.variances[trusted - 1] * (later / trusted) ** power)

    def _mean(self, function: Callable[[Array, Array], Array], points: Array, shares: Array) -> Array:
        """The sum over chunks of the points of a function of their local functions and their shares."""
        pieces = even_chunks(len(points), min(2_048, max(400, -(-len(points) // 2))))
        return reduce(
            iadd, parallel_map(lambda rows: function(self.local(points[rows])[1], shares[rows]), pieces)
        )

    def local(self, values: Array) -> tuple[Array, Array]:
        points = values.reshape(len(values), -1)
        local, count = np.empty((self.width, len(points))), len(self.landmarks)
        for some in chunks(len(points), max(_CACHED_ENTRIES // count, 1)):
            local[:count, some] = self.kernel(self.landmarks, points[some])
        local[count] = 1
        if self.free:
            local[count + 1 :] = ((points - self.centre) / self.radius).T
        return np.zeros(len(points), np.intp), local

    def unexplained(self, values: Array, rank: int) -> Array | None:
        local, count = self.local(values)[1], len(self.landmarks)
        change = local[count:] * (
            self._removed_covariance @ local[count:] - 2 * self._removed @ local[:count]
        )
        prior = self.kernel.diagonal(values.reshape(len(values), -1)) + change.sum(axis=0)
        eigenfunctions = self.transform[:, self.free : self.free + rank].T @ local
        return np.maximum(prior - self.variances[:rank] @ eigenfunctions**2, 0)


def _kernel_root(matrix: Array, polynomials: Array | None) -> Array:
    """Combinations of the landmarks' kernel functions that are orthonormal under the penalty."""
    if polynomials is not None:
        basis = qr(polynomials.T, mode="economic")[0]

        def allowed(columns: Array) -> Array:
            return columns - basis @ (basis.T @ columns)

        return allowed(_kernel_root(allowed(allowed(matrix).T), None)[:, : len(matrix) - len(polynomials)])
    largest = matrix.diagonal().max(initial=0)
    if largest == 0:
        return np.zeros((len(matrix), 0))
    factor, pivots, rank, _ = dpstrf(matrix, tol=1e-11 * largest)
    root = np.zeros((len(matrix), rank))
    root[pivots[:rank] - 1] = dtrtri(np.triu(factor[:rank, :rank]))[0]
    return root
