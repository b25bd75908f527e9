"""Who a random effect belongs to: subjects, or people in a pedigree."""

from collections.abc import Hashable
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from ssanova.solver.batches import Batches, semidefinite_roots
from ssanova.solver.products import fixed_width
from ssanova.solver.sample import Values
from ssanova.support.arrays import Array
from ssanova.support.matrices import connected_blocks


class Grouping(Protocol):
    """Holders of random effects. Holders in different `groups` are independent."""

    keys: tuple[Hashable, ...]
    groups: Array
    correlation: csr_array | None

    def incidence(self, values: Values) -> csr_array:
        """Each row's expected effect, as a combination of the holders' effects."""

    def unexplained(self, values: Values) -> Array:
        """The variance of each row's effect, given those of the holders."""


class Subjects:
    """The combinations of levels that occur in the data. Level -1 is a new subject."""

    correlation = None

    def __init__(self, keys: tuple[Hashable, ...], combinations: Array) -> None:
        self.keys, self.shape = keys, tuple(combinations.max(axis=0) + 2)
        self.combinations = combinations
        self.known = self._flat(combinations.T)
        self.groups = np.arange(len(combinations))

    def _flat(self, codes: Array) -> Array:
        return np.ravel_multi_index(tuple(codes + 1), self.shape)

    def positions(self, values: Values) -> Array:
        """Each row's subject, or -1."""
        if len(self.keys) == 1:
            return values[self.keys[0]]
        flat = self._flat(np.array([values[key] for key in self.keys]))
        found = np.minimum(np.searchsorted(self.known, flat), len(self.known) - 1)
        return np.where(self.known[found] == flat, found, -1)

    def incidence(self, values: Values) -> csr_array:
        positions = self.positions(values)[:, None]
        return fixed_width(np.maximum(positions, 0), (positions >= 0).astype(float), len(self.groups))

    def unexplained(self, values: Values) -> Array:
        return (self.positions(values) < 0).astype(float)


class Relatives:
    """The people in the data. Others in the pedigree get their effects from these relatives."""

    def __init__(self, key: Hashable, covariance: csr_array, observed: Array) -> None:
        self.keys: tuple[Hashable, ...] = (key,)
        self.covariance, self.observed = covariance, observed
        self.correlation: csr_array | None = covariance[observed][:, observed]
        self.groups = connected_blocks(self.correlation)
        self.places = np.full(covariance.shape[0], -1)
        self.places[observed] = np.arange(len(observed))

    @cached_property
    def _whitening(self) -> csr_array:
        """A root of the inverse of the observed people's covariance."""
        batches = Batches(self.groups)
        return batches.scatter(
            [np.linalg.inv(semidefinite_roots(b)).mT for b in batches.gather(self.correlation)]
        )

    def _outsiders(self, people: Array) -> csr_array:
        """The covariances of people outside the data with the whitened effects; empty rows for the rest."""
        outside = (self.places[people] < 0).astype(float)
        chosen = fixed_width(people[:, None], outside[:, None], len(self.places)).copy()
        chosen.eliminate_zeros()
        return (chosen @ self.covariance)[:, self.observed] @ self._whitening

    def incidence(self, values: Values) -> csr_array:
        people = values[self.keys[0]]
        places = self.places[people][:, None]
        own = fixed_width(np.maximum(places, 0), (places >= 0).astype(float), len(self.observed))
        return own if (places >= 0).all() else own + self._outsiders(people) @ self._whitening.T

    def unexplained(self, values: Values) -> Array:
        people = values[self.keys[0]]
        outside = self.places[people] < 0
        if not outside.any():
            return np.zeros(len(people))
        remainder = self.covariance.diagonal()[people] - self._outsiders(people).power(2).sum(axis=1)
        return np.where(outside, np.maximum(remainder, 0), 0)
