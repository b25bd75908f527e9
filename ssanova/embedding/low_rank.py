"""An augmented Lagrangian on a thin factor, R = ZZ′: fast while the rank is well below n.

With dual y and smoothing σ, each round lowers

    f(Z) = Σ q·(r − σ·q/2) + λ‖Z‖²,    r = d + σ·y − A(ZZ′),    q = clip(r/σ, −1, 1),

whose gradient is 2·(λZ − Lap(q)·Z), and then sets y to q. The dissimilarities d are scaled to about 1.
"""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
import scipy.linalg

from ssanova.embedding.certificate import Certificate
from ssanova.embedding.descent import descend
from ssanova.embedding.pairs import Pairs, double_centred, principal_axes
from ssanova.support.arrays import Array

_FIRST_STEPS = 15
_EXTRA_STEPS = 5  # In each later round, as the dual needs more digits.
_MAX_STEPS = 200
_SINGLE_ROUNDS = 30
_SINGLE_RANGE = 1e4
_FIRST_COLUMNS = 10
_FIRST_SMOOTHING = 0.2
_DECAY = 0.6
_BALANCE = 8


def low_rank_rounds(certificate: Certificate, factor: Array, dual: Array) -> Iterator[int]:
    """Tighten `certificate` without end, from `factor` and `dual`. Yields the rank after each round."""
    pairs, lam = certificate.pairs, certificate.lam
    smoothing = _FIRST_SMOOTHING
    for number in count():
        subproblem = _Subproblem(pairs, lam, smoothing, dual)
        factor = principal_axes(factor, negligible=1e-9)
        # Single precision is twice as fast, and enough until rounding shows in q or the problem proves hard.
        single = number < _SINGLE_ROUNDS and np.square(factor).sum(axis=1).max() < _SINGLE_RANGE * smoothing
        steps = min(_MAX_STEPS, _FIRST_STEPS + _EXTRA_STEPS * number)
        factor = principal_axes(subproblem.lower(factor, steps, np.float32 if single else np.float64))
        dual = subproblem.dual(factor)
        eigenvalues, vectors = scipy.linalg.eigh(
            pairs.laplacian(dual), subset_by_value=(lam, np.inf), overwrite_a=True, check_finite=False
        )
        certificate.offer_factor(factor)
        infeasibility = certificate.offer_dual(dual, eigenvalues.max(initial=lam))
        residuals = pairs.values - pairs.squared_distances(factor)
        slackness = np.abs(residuals).sum() - dual @ residuals
        factor = np.hstack([factor, subproblem.new_columns(factor, eigenvalues, vectors)])
        # Less smoothing closes the primal's share of the gap; more makes f easier, which closes the dual's.
        change = _DECAY if infeasibility < _BALANCE * slackness else _DECAY**-0.5
        smoothing = min(max(change * smoothing, 1e-6), 10.0)
        yield factor.shape[1]


def classical_start(pairs: Pairs) -> Array:
    """The leading columns of classical scaling, with large values capped and unobserved pairs at the mean."""
    size = pairs.size
    capped = np.minimum(pairs.values, 5.0)
    gram = double_centred(pairs.adjacency(capped - capped.mean())) * (-size / pairs.mean_degree / 2)
    eigenvalues, vectors = scipy.linalg.eigh(gram, subset_by_index=(max(0, size - _FIRST_COLUMNS), size - 1))
    return vectors * np.sqrt(np.maximum(eigenvalues + capped.mean() / 2, 1e-3))


class _Subproblem:
    """f(Z) for one dual and one smoothing."""

    def __init__(self, pairs: Pairs, lam: float, smoothing: float, dual: Array) -> None:
        self.pairs, self.lam, self.smoothing = pairs, lam, smoothing
        self.target = pairs.values / smoothing + dual

    def lower(self, factor: Array, steps: int, precision: type) -> Array:
        """A factor with a lower f, found in the floating-point type `precision`."""
        gradient = self._dense_gradient if self.pairs.is_dense else self._sparse_gradient
        point: Array = factor.astype(precision).ravel()
        curvature: Array = self._curvature(factor).astype(precision).ravel()
        return (
            descend(gradient(factor.shape, precision), point, curvature, steps)
            .reshape(factor.shape)
            .astype(float)
        )

    def dual(self, factor: Array) -> Array:
        """q."""
        return self._scaled_residuals(factor).clip(-1, 1)

    def new_columns(self, factor: Array, eigenvalues: Array, vectors: Array) -> Array:
        """The eigenvectors of Lap(q) above λ that lie mostly outside Z's span, at a safe length."""
        inside = np.square((factor / np.linalg.norm(factor, axis=0)).T @ vectors).sum(axis=0)
        chosen = np.flatnonzero(inside < 0.5)[-max(_FIRST_COLUMNS, factor.shape[1] // 2) :]
        vectors = vectors[:, chosen]
        # Σ (v_i − v_j)⁴ over the pairs, expanded so that no array has a row for each pair.
        degrees, sums = self.pairs.neighbour_sums(np.ones(len(self.pairs)), np.hstack([vectors, vectors**2]))
        linear, squares = np.hsplit(sums, 2)
        quartic = (vectors**2 * (degrees * vectors**2 - 4 * vectors * linear + 3 * squares)).sum(axis=0)
        stiffness = quartic.clip(1e-12) * np.sqrt(len(chosen)) / self.smoothing
        return vectors * np.sqrt((eigenvalues[chosen] - self.lam) / stiffness)

    def _scaled_residuals(self, factor: Array) -> Array:
        return self.target - self.pairs.squared_distances(factor / np.sqrt(self.smoothing))

    def _sparse_gradient(self, shape: tuple[int, ...], precision: type) -> Callable[[Array], Array]:
        """∇f, pair by pair."""
        target: Array = self.target.astype(precision)

        def gradient(point: Array) -> Array:
            factor = point.reshape(shape)
            dual = (target - self.pairs.squared_distances(factor / self.smoothing**0.5)).clip(-1, 1)
            degrees, pulls = self.pairs.neighbour_sums(dual, factor)
            return 2 * ((self.lam - degrees) * factor + pulls).ravel()

        return gradient

    def _dense_gradient(self, shape: tuple[int, ...], precision: type) -> Callable[[Array], Array]:
        """∇f on n × n arrays, in two matrix products."""
        target: Array = self.pairs.adjacency(self.target).astype(precision)
        observed: Array = self.pairs.adjacency(np.ones(len(self.pairs))).astype(precision)
        dual = np.empty_like(target)
        # (Z, 1, ‖Z‖²)·(−2Z, ‖Z‖², 1)′/σ holds all squared distances over σ.
        left: Array = np.ones((shape[0], shape[1] + 2), precision)
        right = np.full_like(left, 1 / self.smoothing)

        def gradient(point: Array) -> Array:
            left[:, :-2] = factor = point.reshape(shape)
            left[:, -1] = np.einsum("ij,ij->i", factor, factor)
            right[:, :-2], right[:, -2] = factor * (-2 / self.smoothing), left[:, -1] / self.smoothing
            np.subtract(target, np.matmul(left, right.T, out=dual), out=dual)
            sums = np.multiply(dual.clip(-1, 1, out=dual), observed, out=dual) @ left
            return 2 * ((self.lam - sums[:, -2:-1]) * factor + sums[:, :-2]).ravel()

        return gradient

    def _curvature(self, factor: Array) -> Array:
        """(4/σ)·Σ (Z_ik − Z_jk)² over the pairs in the quadratic zone, plus the typical size of the rest."""
        quadratic = (np.abs(self._scaled_residuals(factor)) < 1).astype(float)
        counts, sums = self.pairs.neighbour_sums(quadratic, np.hstack([factor, factor**2]))
        linear, squares = np.hsplit(sums, 2)
        spread = np.maximum(counts * factor**2 - 2 * factor * linear + squares, 0)
        return 4 / self.smoothing * spread + 2 * (self.lam + np.sqrt(self.pairs.mean_degree))
