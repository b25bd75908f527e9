"""Who a random effect belongs to: subjects, or people in a pedigree."""

from collections.abc import Hashable
from typing import Protocol

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from ssanova.pedigree.descent import Descent
from ssanova.solver.pattern import Pattern
from ssanova.solver.products import fixed_width
from ssanova.solver.sample import Values
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError
from ssanova.support.matrices import connected_blocks

MAX_FAMILY = 6_000
_JITTER = 1e-6  # A matrix may be singular, as for twins, or indefinite through rounding.


class Grouping(Protocol):
    """Holders of random effects, whose covariance has the inverse `precision` and this `log_determinant`."""

    keys: tuple[Hashable, ...]
    precision: csr_array
    log_determinant: float
    observed_count: int  # Of the holders that have rows.
    own_variance: float  # Their mean variance.
    unrelated: bool

    def incidence(self, values: Values) -> csr_array:
        """Each row's expected effect, as a combination of the holders' effects."""

    def unexplained(self, values: Values) -> Array:
        """The variance of each row's effect, given those of the holders."""

    def identities(self, values: Values) -> Array:
        """Equal numbers for rows that have the same effect."""


class Subjects:
    """The combinations of levels that occur in the data. Negative levels are new subjects."""

    log_determinant, own_variance, unrelated = 0.0, 1.0, True

    def __init__(self, keys: tuple[Hashable, ...], combinations: Array) -> None:
        self.keys, self.shape = keys, tuple(combinations.max(axis=0) + 2)
        self.combinations, self.observed_count = combinations, len(combinations)
        self.known = self._flat(combinations.T)
        self.precision = scipy.sparse.eye_array(len(combinations), format="csr")

    def _flat(self, codes: Array) -> Array:
        return np.ravel_multi_index(tuple(np.maximum(codes, -1) + 1), self.shape)

    def positions(self, values: Values) -> Array:
        """Each row's subject, or a negative number."""
        if len(self.keys) == 1:
            return values[self.keys[0]]
        flat = self._flat(np.array([values[key] for key in self.keys]))
        found = np.minimum(np.searchsorted(self.known, flat), len(self.known) - 1)
        return np.where(self.known[found] == flat, found, -1)

    def incidence(self, values: Values) -> csr_array:
        return _indicator(self.positions(values), self.observed_count)

    def unexplained(self, values: Values) -> Array:
        return (self.positions(values) < 0).astype(float)

    def identities(self, values: Values) -> Array:
        return np.unique([values[key] for key in self.keys], axis=1, return_inverse=True)[1].ravel()


class Relatives:
    """The people in the data, with a covariance that is given. Others get their effects from these.

    People with equal `genomes` are identical twins, for whom the first stands.
    """

    def __init__(self, key: Hashable, covariance: csr_array, observed: Array, genomes: Array) -> None:
        self.keys: tuple[Hashable, ...] = (key,)
        _, first, places = np.unique(genomes, return_index=True, return_inverse=True)
        self._standing = first[places]
        observed = np.unique(self._standing[observed])
        self.covariance, self.observed, self.observed_count = covariance, observed, len(observed)
        self.places = np.full(covariance.shape[0], -1)
        self.places[observed] = np.arange(len(observed))
        own = covariance[observed][:, observed]
        families, self.own_variance = connected_blocks(own), float(own.diagonal().mean())
        if (largest := np.bincount(families).max()) > MAX_FAMILY:
            raise SSANOVAError(
                f"The matrix links {largest:,} of the people into one family; the limit is {MAX_FAMILY:,}. "
                "A Kinship.from_pedigree may be far larger."
            )
        self.unrelated, member = largest == 1, _indicator(families, families.max() + 1)
        pattern = Pattern(csr_array(member @ member.T))
        values, jitter = pattern.values(own), _JITTER * self.own_variance * (pattern.rows == pattern.columns)
        while True:
            try:
                factor = pattern.factor(values + jitter)
                break
            except np.linalg.LinAlgError:
                jitter *= 10
        self.precision, self.log_determinant = pattern.matrix(factor.selected), factor.log_determinant

    def _outsiders(self, people: Array) -> csr_array:
        """The covariances of people outside the data with those in it; empty rows for the rest."""
        chosen = _indicator(np.where(self.places[people] < 0, people, -1), len(self.places)).copy()
        chosen.eliminate_zeros()
        return (chosen @ self.covariance)[:, self.observed]

    def incidence(self, values: Values) -> csr_array:
        people = self.identities(values)
        own = _indicator(self.places[people], self.observed_count)
        return own if (self.places[people] >= 0).all() else own + self._outsiders(people) @ self.precision

    def unexplained(self, values: Values) -> Array:
        people = self.identities(values)
        if not (outside := self.places[people] < 0).any():
            return np.zeros(len(people))
        shared = self._outsiders(people)
        remainder = self.covariance.diagonal()[people] - (shared @ self.precision).multiply(shared).sum(
            axis=1
        )
        return np.where(outside, np.maximum(remainder, 0), 0)

    def identities(self, values: Values) -> Array:
        return self._standing[values[self.keys[0]]]


class Lineage:
    """The genomes in the data and their ancestors, whose precision is sparse (Henderson, 1976)."""

    unrelated = False

    def __init__(self, key: Hashable, descent: Descent, observed: Array) -> None:
        self.keys: tuple[Hashable, ...] = (key,)
        present = np.unique(descent.genomes[observed])
        self.descent, self.held, self.observed_count = descent, descent.ancestry(present), len(present)
        self.own_variance = float(descent.own_variance[present].mean())
        self.places = np.full(len(descent.new_variance), -1)
        self.places[self.held] = np.arange(len(self.held))
        new = np.maximum(descent.new_variance[self.held], _JITTER)
        # Each genome less the mean of its parents, which is independent of all others.
        self._novelty = scipy.sparse.eye_array(len(new)) - descent.inheritance[self.held][:, self.held]
        self.precision = csr_array(self._novelty.T @ scipy.sparse.diags_array(1 / new) @ self._novelty)
        self.log_determinant = float(np.log(new).sum())

    def identities(self, values: Values) -> Array:
        return self.descent.genomes[values[self.keys[0]]]

    def _outsiders(self, genomes: Array) -> tuple[csr_array, csr_array]:
        """Which of the distinct genomes that are not held each row has, and their shares of each ancestor."""
        outside = self.places[genomes] < 0
        distinct = np.unique(genomes[outside])
        which = _indicator(np.where(outside, np.searchsorted(distinct, genomes), -1), len(distinct))
        return which, self.descent.shares(distinct)

    def incidence(self, values: Values) -> csr_array:
        genomes = self.identities(values)
        own = _indicator(self.places[genomes], len(self.held))
        if (self.places[genomes] >= 0).all():
            return own
        which, shares = self._outsiders(genomes)
        through = shares[:, self.held] @ self._novelty
        through.data[np.abs(through.data) < np.finfo(float).eps] = 0
        return own + which @ through

    def unexplained(self, values: Values) -> Array:
        genomes = self.identities(values)
        if (self.places[genomes] >= 0).all():
            return np.zeros(len(genomes))
        which, shares = self._outsiders(genomes)
        return which @ (shares.power(2) @ (self.descent.new_variance * (self.places < 0)))


def _indicator(positions: Array, size: int) -> csr_array:
    """A row for each position, which is zero if that is negative."""
    return fixed_width(np.maximum(positions, 0)[:, None], (positions >= 0)[:, None].astype(float), size)
