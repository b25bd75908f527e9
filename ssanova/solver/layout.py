"""The random coefficients: grouping by grouping, and within one holder by holder.

Each holder of a grouping has a coefficient for each of k functions. Their covariance is K ⊗ S·R·R′·S, where K
relates the holders, the diagonal S follows the smoothing parameters, and R is a root of their correlations.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from ssanova.solver.correlations import correlation_root, root_slopes
from ssanova.solver.pattern import Pattern
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError

MAX_DENSE = 6_000
MAX_ENTRIES = 100_000_000


@dataclass(frozen=True, eq=False)
class Effects:
    """One grouping's functions, each with its `subspace` and prior `variance`.

    `precision` is the inverse of K, and `log_determinant` that of K. The `correlated` functions have their
    `angles` at those places among all the parameters.
    """

    subspace: Array
    variance: Array
    precision: csr_array
    log_determinant: float
    correlated: Array
    angles: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.precision.shape[0], len(self.subspace)

    @cached_property
    def parameters(self) -> Array:
        return np.append(np.unique(self.subspace), self.angles)

    @property
    def pairs(self) -> Array:
        """For each angle, the two subspaces that it correlates."""
        return self.subspace[self.correlated[np.transpose(np.tril_indices(len(self.correlated), -1))]]

    def root(self, rho: Array) -> Array:
        """R."""
        root = np.eye(len(self.subspace))
        if len(self.angles):
            root[np.ix_(self.correlated, self.correlated)] = correlation_root(
                rho[self.angles], len(self.correlated)
            )
        return root

    def loading(self, rho: Array) -> Array:
        """S·R."""
        return (np.sqrt(self.variance) * np.exp(-rho[self.subspace] / 2))[:, None] * self.root(rho)

    def stretches(self, rho: Array) -> Array:
        """For each of the `parameters`, the E for which the derivative of S·R is −S·R·E."""
        root, size = self.root(rho), len(self.subspace)
        scalings = (self.subspace == np.unique(self.subspace)[:, None])[..., None] * root / 2
        if not len(self.angles):
            return scalings
        turns = np.zeros((len(self.angles), size, size))
        turns[:, self.correlated[:, None], self.correlated] = -root_slopes(
            rho[self.angles], len(self.correlated)
        )
        return np.linalg.inv(root) @ np.concatenate([scalings, turns])


class Layout:
    """`links` says which holders share a row. `precision` is Q = K⁻¹ ⊗ I, on the products' `pattern`."""

    def __init__(self, effects: Sequence[Effects], links: csr_array) -> None:
        self.effects, shapes = effects, [own.shape for own in effects]
        self.angle_count = sum(len(own.angles) for own in effects)
        self.log_determinant = sum(own.log_determinant * own.shape[1] for own in effects)
        related = scipy.sparse.block_diag([own.precision for own in effects], "csr")
        sizes = np.concatenate([np.full(*shape) for shape in shapes])
        linked = csr_array(links + abs(related))
        if (entries := int(sizes @ ((linked != 0) @ sizes))) > MAX_ENTRIES:
            raise SSANOVAError(
                f"The random terms need a matrix of {entries:,} entries; the limit is {MAX_ENTRIES:,}. Each "
                "of a subject's functions is linked to each of its relatives'. Use fewer slopes or curves."
            )
        holders = np.repeat(np.arange(len(sizes)), sizes)
        self.pattern = pattern = Pattern(linked if sizes.max() == 1 else linked[holders][:, holders])
        # For each entry, the holders' precision, and its place among the k × k moments of all groupings.
        weights = pattern.values(related if sizes.max() == 1 else related[holders][:, holders])
        functions = np.concatenate([np.arange(q * k) % k for q, k in shapes])
        self._moment_ends = np.cumsum([k * k for _, k in shapes])
        row_starts = np.repeat(self._moment_ends - [k * k for _, k in shapes], [q * k for q, k in shapes])
        row_starts += functions * sizes[holders]
        self._related = np.flatnonzero(weights)
        self._moment_places = (row_starts[pattern.rows] + functions[pattern.columns])[self._related]
        self._moment_weights = weights[self._related]
        self.precision = weights * (functions[pattern.rows] == functions[pattern.columns])
        self._is_identity = related.nnz == len(sizes) and (related.data == 1).all()

    def split(self, array: Array) -> Iterator[Array]:
        """Views of an array with a row for each coefficient, as (holders, functions, columns)."""
        start = 0
        for holders, size in (own.shape for own in self.effects):
            yield array[start : (start := start + holders * size)].reshape(holders, size, -1)

    def mapped(self, matrices: Sequence[Array], array: Array) -> Array:
        """Each holder's rows of an array, times its grouping's k × k matrix."""
        if not self.angle_count:
            pairs = zip(matrices, self.effects, strict=True)
            return (np.concatenate([np.tile(m.diagonal(), own.shape[0]) for m, own in pairs]) * array.T).T
        parts = [matrix @ part for matrix, part in zip(matrices, self.split(array), strict=True)]
        return np.concatenate([part.reshape(-1, *array.shape[1:]) for part in parts])

    def repeated(self, matrices: Sequence[Array]) -> csr_array:
        """The matrix that `mapped` applies."""
        if not self.angle_count:
            return scipy.sparse.diags_array(self.mapped(matrices, np.ones(self.pattern.size)), format="csr")
        eyes = (scipy.sparse.eye_array(own.shape[0]) for own in self.effects)
        blocks = [scipy.sparse.kron(eye, csr_array(m), "coo") for eye, m in zip(eyes, matrices, strict=True)]
        return csr_array(scipy.sparse.block_diag(blocks, "csr"))

    def penalised(self, array: Array) -> Array:
        """Q·array."""
        return array if self._is_identity else self._precision_matrix @ array

    @cached_property
    def _precision_matrix(self) -> csr_array:
        matrix = self.pattern.matrix(self.precision).copy()
        matrix.eliminate_zeros()
        return matrix

    def moments(self, values: Array) -> list[Array]:
        """For a matrix M on the pattern, each grouping's k × k sums of K⁻¹ times M over pairs of holders."""
        sums = np.bincount(
            self._moment_places, values[self._related] * self._moment_weights, self._moment_ends[-1]
        )
        pieces = zip(np.split(sums, self._moment_ends[:-1]), self.effects, strict=True)
        return [piece.reshape(own.shape[1], -1) for piece, own in pieces]
