"""ADMM on the n × n matrix D of squared distances: an eigendecomposition a step, but any rank suits it.

With J the centring matrix, R = −JDJ/2 and tr R = Σ_{i<j} D_ij / n. So the objective is a sum over the entries
of D, whose diagonal is 0, and the constraint is JDJ ≤ 0. Both have closed-form proximal maps. The iterate is
D minus the step t times the objective's negative subgradient.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from ssanova.embedding.certificate import Certificate
from ssanova.embedding.pairs import Pairs, double_centred
from ssanova.support.arrays import Array

_FIRST_STEP = 0.1
_RELAXATION = 1.5
_ROUND = 10
_REBALANCE_EVERY = 30
_MEMORY = 10


def full_rank_rounds(certificate: Certificate, factor: Array, dual: Array) -> Iterator[int]:
    """Tighten `certificate` without end, from `factor` and `dual`. Yields the rank after each round."""
    pairs = certificate.pairs
    splitting, anderson = _Splitting(pairs, certificate.lam), _Anderson(pairs.size)
    gram = factor @ factor.T
    distances = gram.diagonal() + gram.diagonal()[:, None] - 2 * gram
    iterate = distances - splitting.step * splitting.push(dual)
    for iteration in count(1):
        distances, dual = splitting.fit_entries(iterate)
        factor, removed = _project(2 * distances - iterate)
        if iteration % _ROUND == 0:
            certificate.offer_factor(factor)
            certificate.offer_dual(dual)
            yield factor.shape[1]
        if iteration % _REBALANCE_EVERY == 0:
            push = (distances - iterate) / splitting.step
            if splitting.rebalance(distances, push):
                iterate = distances - splitting.step * push
                anderson.forget()
                continue
        iterate = anderson.advance(iterate, _RELAXATION * (distances - iterate - removed))


def _project(matrix: Array) -> tuple[Array, Array]:
    """The factor of the nearest matrix with JDJ ≤ 0, and what must be removed from `matrix` to reach it."""
    centred = double_centred(matrix)
    eigenvalues, vectors = np.linalg.eigh(centred)
    factor = vectors[:, eigenvalues < 0] * np.sqrt(-eigenvalues[eigenvalues < 0] / 2)
    return factor, centred + 2 * (factor @ factor.T)


class _Splitting:
    """The objective's proximal map, and its step t."""

    def __init__(self, pairs: Pairs, lam: float) -> None:
        self.pairs, self.shrinkage, self.step = pairs, lam / pairs.size, _FIRST_STEP
        self.anchor: tuple[Array, Array] | None = None
        # Where D meets one observation of a repeated pair, its larger ones pull by +1 and its smaller by −1.
        position = np.arange(len(pairs))
        larger = np.searchsorted(pairs.cells, pairs.cells, side="right") - 1 - position
        smaller = position - np.searchsorted(pairs.cells, pairs.cells, side="left")
        self.offset = self.shrinkage - (larger - smaller)

    def push(self, dual: Array) -> Array:
        """The negative subgradient that `dual` stands for, with the diagonal that makes its rows sum to 0."""
        return -self.pairs.laplacian(dual) - self.shrinkage * (1 - self.pairs.size * np.eye(self.pairs.size))

    def fit_entries(self, iterate: Array) -> tuple[Array, Array]:
        """The proximal point D, and its dual y."""
        dual = ((self.pairs.values - iterate.take(self.pairs.cells)) / self.step + self.offset).clip(-1, 1)
        distances = iterate + self.step * (self.pairs.adjacency(dual) - self.shrinkage)
        np.fill_diagonal(distances, 0)
        return distances, dual

    def rebalance(self, distances: Array, push: Array) -> bool:
        """Move t towards the ratio of the primal's and the dual's recent travel. Says whether it moved."""
        anchor, self.anchor = self.anchor, (distances, push)
        if anchor is None:
            return False
        primal, dual = np.linalg.norm(distances - anchor[0]), np.linalg.norm(push - anchor[1])
        change = float(np.sqrt(np.clip(primal / (self.step * dual + 1e-300), 1 / 25, 25)))
        if 0.7 < change < 1.4 or not 1e-6 < self.step * change < 1e6:
            return False
        self.step *= change
        return True


class _Anderson:
    """Anderson's acceleration of a fixed-point iteration, undone whenever it doubles the residual."""

    def __init__(self, size: int) -> None:
        self.residual_changes = np.empty((_MEMORY, size * size))
        self.image_changes = np.empty((_MEMORY, size * size))
        self.products = np.empty((_MEMORY, _MEMORY))
        self.forget()

    def forget(self) -> None:
        """Start again with no history."""
        self.stored = 0
        self.previous: tuple[Array, Array, float] | None = None

    def advance(self, iterate: Array, residual: Array) -> Array:
        """The next iterate, where the plain iteration would give `iterate + residual`."""
        image, residual = iterate + residual, residual.ravel()
        error = float(residual @ residual)
        previous, self.previous = self.previous, (residual, image, error)
        if previous is None:
            return image
        last_residual, last_image, last_error = previous
        if self.stored and error > 4 * last_error:
            self.forget()
            return last_image
        slot, used = self.stored % _MEMORY, min(self.stored + 1, _MEMORY)
        self.stored += 1
        self.residual_changes[slot] = residual - last_residual
        self.image_changes[slot] = (image - last_image).ravel()
        changes = self.residual_changes[:used]
        self.products[slot, :used] = self.products[:used, slot] = changes @ changes[slot]
        products = self.products[:used, :used]
        ridge = 1e-8 * products.trace() + 1e-6 * error + 1e-300
        weights = np.linalg.solve(products + ridge * np.eye(used), changes @ residual)
        return image - (weights @ self.image_changes[:used]).reshape(image.shape)
