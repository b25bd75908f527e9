"""A pedigree as the factors of its relationship matrix, which stay sparse however many people are related.

With φ the kinship matrix, A = 2φ = T·D·T′ and A⁻¹ = (I − P)′·D⁻¹·(I − P). P has ½ at (child, parent), and
T = (I − P)⁻¹, so that T_ik is the share of i's genes that came through ancestor k. The diagonal D holds the
variance that is new in each: D_i = 1 − (A_ff + A_mm)/4, where an unknown father f or mother m counts 0.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.sparse import csr_array

from ssanova.pedigree.generations import UNKNOWN, parents_among, with_ancestors
from ssanova.support.arrays import Array
from ssanova.support.matrices import connected_blocks

_SIRES_AT_ONCE = 16  # More share the overhead of a solve, but each then pays for the others' ancestors.


@dataclass(frozen=True, eq=False)
class Descent:
    """Who descends from whom, over genomes: identical twins share one, and ancestors have theirs.

    Genomes are sorted by generation, so parents precede their children and P is strictly lower triangular.
    """

    genomes: Array  # Each person's.
    parents: Array  # Each genome's father and mother, or UNKNOWN.
    generations: Array  # Each genome's, from 0 for founders.

    @classmethod
    def of(cls, parents: Array, generations: Array, first_twin: Array) -> Self:
        """From arrays over people. `first_twin` is a person's own position, or that of an identical twin."""
        distinct = np.flatnonzero(first_twin == np.arange(len(parents)))
        distinct = distinct[np.argsort(generations[distinct], kind="stable")]
        genomes = np.empty(len(parents), np.intp)
        genomes[distinct] = np.arange(len(distinct))
        genomes = genomes[first_twin]
        return cls(genomes, np.append(genomes, UNKNOWN)[parents[distinct]], generations[distinct])

    def subset(self, positions: Array) -> Self:
        """The descent of the people at these positions, with only their own ancestors."""
        genomes = self.genomes[positions]
        kept = self.ancestry(genomes)
        return type(self)(
            np.searchsorted(kept, genomes), parents_among(self.parents, kept), self.generations[kept]
        )

    @cached_property
    def inheritance(self) -> csr_array:
        """P. A parent who is both father and mother has 1."""
        return _inheritance(self.parents)

    @cached_property
    def new_variance(self) -> Array:
        """The diagonal of D."""
        return _new_variance(self.own_variance, self.parents)

    @cached_property
    def own_variance(self) -> Array:
        """The diagonal of A: 1 plus the coefficient of inbreeding, half the parents' relationship."""
        own = np.ones(len(self.parents))
        for born in self.layers[1:]:
            children = born.start + np.flatnonzero((self.parents[born] != UNKNOWN).all(axis=1))
            couples = self.parents[children]
            if len(pd.unique(couples[:, 0])) > len(pd.unique(couples[:, 1])):
                couples = couples[:, ::-1]  # The cost follows the number of sires.
            batches, columns = np.divmod(self._ranks_in_family(couples[:, 0]), _SIRES_AT_ONCE)
            for batch in pd.Series(batches).groupby(batches).indices.values():
                sires, dams = couples[batch].T
                own[children[batch]] += self._relationships(sires, dams, columns[batch], own) / 2
        return own

    @cached_property
    def families(self) -> Array:
        """A number for each genome, shared by those that a chain of parents and children links."""
        return connected_blocks(self.inheritance)

    @property
    def layers(self) -> list[slice]:
        """The genomes of each generation."""
        starts = np.cumsum([0, *np.bincount(self.generations)]).tolist()
        return [slice(start, stop) for start, stop in pairwise(starts)]

    def ancestry(self, genomes: Array) -> Array:
        """The genomes that are these or their ancestors, sorted."""
        return with_ancestors(self.parents, np.asarray(genomes, np.intp))

    def shares(self, genomes: Array) -> csr_array:
        """These rows of T."""
        count, size = len(genomes), len(self.parents)
        pending = csr_array((np.ones(count), genomes, np.arange(count + 1)), shape=(count, size))
        blocks = []
        # A generation's shares are final once all later ones have passed theirs up.
        for born in reversed(self.layers):
            blocks.append(pending[:, born])
            pending = pending[:, : born.start] + blocks[-1] @ self.inheritance[born, : born.start]
        return scipy.sparse.hstack(blocks[::-1] or [pending], format="csr")

    def _ranks_in_family(self, sires: Array) -> Array:
        """Sires of different families have no relative in common, so those of one rank can share a column."""
        codes, distinct = pd.factorize(sires)
        return pd.Series(distinct).groupby(self.families[distinct]).cumcount().to_numpy()[codes]

    def _relationships(self, sires: Array, dams: Array, columns: Array, own: Array) -> Array:
        """A between each sire and dam: the sires' columns of T·D·T′, solved among their ancestors only."""
        above, below = self.ancestry(sires), self.ancestry(dams)
        shares = np.zeros((len(above), columns.max() + 1), order="F")
        shares[np.searchsorted(above, sires), columns] = 1
        shares = self._solve(above, shares, upward=True)
        _, in_above, in_below = np.intersect1d(above, below, assume_unique=True, return_indices=True)
        if not len(in_above):
            return np.zeros(len(sires))
        common = np.zeros((len(below), shares.shape[1]), order="F")
        common[in_below] = shares[in_above] * _new_variance(own, self.parents[above[in_above]])[:, None]
        return self._solve(below, common, upward=False)[np.searchsorted(below, dams), columns]

    def _solve(self, kept: Array, values: Array, upward: bool) -> Array:
        """T′·values or T·values, over `kept` genomes that include their own ancestors."""
        from scipy.sparse.linalg import spsolve_triangular

        steps = scipy.sparse.eye_array(len(kept), format="csr") - _inheritance(
            parents_among(self.parents, kept)
        )
        return spsolve_triangular(
            steps.T if upward else steps, values, lower=not upward, overwrite_b=True, unit_diagonal=True
        )


def _inheritance(parents: Array) -> csr_array:
    known = parents != UNKNOWN
    starts = np.append(0, np.cumsum(known[:, 0].astype(np.int32) + known[:, 1])).astype(np.int32)
    halves = np.full(starts[-1], 0.5)
    matrix = csr_array((halves, parents[known].astype(np.int32), starts), shape=(len(parents), len(parents)))
    matrix.sum_duplicates()
    return matrix


def _new_variance(own: Array, parents: Array) -> Array:
    inherited = np.where(parents == UNKNOWN, 0, own[parents]).sum(axis=1) / 4
    # Fifty generations of selfing would round it to 0, which has no inverse.
    return np.maximum(1 - inherited, np.finfo(float).eps)
