"""Which random coefficients are eliminated block by block, and which join the dense ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from ssanova.solver.batches import Batches, semidefinite_roots
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError
from ssanova.support.matrices import connected_blocks

MAX_BLOCK = 6_000
MAX_DENSE = 6_000


@dataclass(frozen=True, eq=False)
class RandomCoefficients:
    """The coefficients of all random terms.

    Each has a `subspace`, a prior `variance` and a `group`: the subject or family it belongs to. Each group
    belongs to a `grouping`, and `links` says which groups share a row. `correlation`, if any, relates
    coefficients of one group.
    """

    subspace: Array
    variance: Array
    group: Array
    grouping: Array
    links: csr_array
    correlation: csr_array | None


class Layout:
    """Random coefficients in the solver's order, kept ones first, and whitened.

    `loading` takes them back to the order and correlation that the rows use.
    """

    def __init__(self, random: RandomCoefficients, dense_count: int) -> None:
        clusters = _clusters(random, dense_count)
        self.kept = np.flatnonzero(clusters < 0)
        self.batches = Batches(clusters)
        self.roots = None
        identities = [
            np.broadcast_to(np.eye(m.shape[1]), (*m.shape, m.shape[1])) for m in self.batches.members
        ]
        if random.correlation is not None:
            self.roots = [semidefinite_roots(blocks) for blocks in self.batches.gather(random.correlation)]
        self.eliminated_loading = self.batches.scatter(self.roots or identities)
        self.eliminated_loading.eliminate_zeros()
        self.kept_loading = scipy.sparse.eye_array(len(clusters), format="csc")[:, self.kept].tocsr()
        self.loading = scipy.sparse.hstack([self.kept_loading, self.eliminated_loading], format="csr")
        order = np.concatenate([self.kept, self.batches.items])
        self.subspace = np.where(order < 0, -1, random.subspace[order])
        self.variance = np.where(order < 0, 0.0, random.variance[order])

    def whitened_blocks(self, gram: csr_array) -> list[Array]:
        """The eliminated diagonal blocks of the random rows' cross-products."""
        blocks = self.batches.gather(gram)
        if self.roots is None:
            return blocks
        return [root.mT @ block @ root for root, block in zip(self.roots, blocks, strict=True)]

    def correlated(self, blocks: Sequence[Array]) -> csr_array:
        """`eliminated_loading` times the block-diagonal matrix with these blocks."""
        if self.roots is not None:
            blocks = [root @ block for root, block in zip(self.roots, blocks, strict=True)]
        return self.batches.scatter(blocks)


def _clusters(random: RandomCoefficients, dense_count: int) -> Array:
    """Each coefficient's block, or -1 to keep it dense.

    Groupings join the blocks, largest first, where that costs less than keeping them. So nested groupings
    merge and crossed ones stay dense. Correlated coefficients are always eliminated.
    """
    group_sizes = np.bincount(random.group)
    grouping_sizes = np.bincount(random.grouping, group_sizes)

    def arranged(eliminated: list[int]) -> tuple[float, Array]:
        inside = np.isin(random.grouping, eliminated)
        labels = np.full(len(inside), -1)
        labels[inside] = connected_blocks(random.links[inside][:, inside])
        sizes = np.bincount(labels[inside], group_sizes[inside])
        dense = dense_count + float(group_sizes[~inside].sum())
        return 6 * (sizes**3).sum() + 6 * sizes.sum() * dense**2 + dense**3, labels

    chosen = [int(grouping_sizes.argmax())]
    if random.correlation is not None:
        related = np.diff(random.correlation.indptr) > 1
        related |= random.correlation.diagonal() != 1
        chosen = np.unique(random.grouping[random.group[related]]).tolist() or chosen
    cost, labels = arranged(chosen)
    for grouping in np.argsort(-grouping_sizes, kind="stable").tolist():
        if grouping not in chosen and (merged := arranged([*chosen, grouping]))[0] < cost:
            chosen.append(grouping)
            cost, labels = merged
    clusters = labels[random.group]
    largest, kept = np.bincount(clusters[clusters >= 0]).max(), np.count_nonzero(clusters < 0)
    if largest > MAX_BLOCK:
        raise SSANOVAError(
            f"One family or subject links {largest:,} random coefficients; the limit is {MAX_BLOCK:,}."
        )
    if dense_count + kept > MAX_DENSE:
        raise SSANOVAError(
            f"Crossed random terms add {kept:,} coefficients to the model's {dense_count:,}; the limit is "
            f"{MAX_DENSE:,} in all. Only the largest of crossed groupings may have more levels."
        )
    return clusters
