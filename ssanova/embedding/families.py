"""RKE of a pedigree, one family at a time.

Relatives have d = −2·log2(2φ) and strangers d = L. A block-diagonal R with R_ii = L/2 fits all pairs from
different families exactly. With C = (L − d)/2, r = R − C and ε = λ/n, the objective is then

    ε·Σ_{i<j} d_ij + Σ_{i≠j} (|r_ij| − ε·r_ij),

and the second sum, the loss, splits by family. Blocks of C, R and the dual S are held in units of L/2.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ssanova.embedding.blocks import diagonals, fit_blocks, loss
from ssanova.embedding.certificate import relative_gap
from ssanova.embedding.reading import positive_number
from ssanova.pedigree import Kinship
from ssanova.pedigree.coefficients import relationship_dissimilarities
from ssanova.support.arrays import Array, chunks, members_by_size
from ssanova.support.errors import SSANOVAError
from ssanova.support.progress import progress_bar
from ssanova.support.threads import parallel_map, single_threaded_blas

MAX_FAMILY = 2_000
UNRELATED = 20.0
SHRINKAGE = 0.1  # The default ε. Being fixed, it keeps a family's block the same in any pedigree.
_SLACK = 0.02  # The most by which a family's loss may exceed its least, for each member.
_BATCH_ENTRIES = 100_000


@single_threaded_blas()
def pedigree_kernel(kinship: Kinship, unrelated: float = UNRELATED) -> sparse.csr_array:
    """The kernel R that RKE fits to a pedigree's relationship dissimilarities.

    Parameters
    ----------
    kinship : Kinship
        Relatives have the dissimilarity −2·log2(2φ), or `unrelated` if that is less.
    unrelated : float
        The dissimilarity of strangers.

    Returns
    -------
    scipy.sparse.csr_array
        In the order of `kinship.ids`: positive semi-definite, zero between families, and exactly
        `unrelated / 2` on the diagonal.
    """
    return FamilyFit(kinship, positive_number("unrelated", unrelated), SHRINKAGE).kernel()


class FamilyFit:
    """The fitted blocks for ε = `shrinkage`. Each list has a stack for each batch of families of one size."""

    def __init__(self, kinship: Kinship, unrelated: float, shrinkage: float) -> None:
        if (largest := np.bincount(kinship.families).max()) > MAX_FAMILY:
            raise SSANOVAError(
                f"The largest family has {largest:,} people; the limit for embedding a pedigree is "
                f"{MAX_FAMILY:,}. Take a .subset() of the kinship, or use ped(kinship) without kind='matern'."
            )
        self.size, self.half, self.shrinkage = len(kinship), unrelated / 2, shrinkage
        # The slowest batches go first, so that the cores finish together.
        self.members = [
            members[part]
            for members in reversed(members_by_size(kinship.families))
            for part in chunks(len(members), max(1, _BATCH_ENTRIES // members.shape[1] ** 2))
        ]
        self.targets = [_targets(kinship.matrix, members, unrelated) for members in self.members]
        self._fit([shrinkage] * len(self.members), _SLACK)

    def kernel(self) -> sparse.csr_array:
        """R."""
        return self._assemble([self.half * blocks for blocks in self.fitted])

    def factor(self) -> sparse.csc_array:
        """Z with R = ZZ′, whose columns are orthogonal and shrink from left to right."""
        spectra = [np.linalg.eigh(self.half * blocks) for blocks in self.fitted]
        roots = [vectors * np.sqrt(values.clip(0))[:, None, :] for values, vectors in spectra]
        factor = self._assemble(roots).tocsc()
        eigenvalues = factor.power(2).sum(axis=0)
        order = np.argsort(-eigenvalues, kind="stable")
        return factor[:, order[eigenvalues[order] > 1e-10 * self.half]]

    def certify(self, tol: float) -> tuple[float, float]:
        """The objective and its gap among all kernels, block-diagonal or not. Refits to reach `tol`.

        A dual of the whole problem must have rows that sum to 0. With v = S·1, S − vv′/Σv does, and is still
        semi-definite, but may lie outside the box. So a refit moves each family's box by vv′/Σv.
        """
        fixed = self.shrinkage * (self.size**2 - sum(blocks.sum() for blocks in self.targets))
        lower, last_gap = fixed, np.inf
        while True:
            losses = (
                loss(*pair, self.shrinkage).sum() for pair in zip(self.fitted, self.targets, strict=True)
            )
            upper, lower = fixed + sum(losses), max(lower, fixed + self._least_loss())
            gap = relative_gap(upper, lower)
            if gap <= tol or gap > 0.7 * last_gap:
                return float(self.half * upper), float(gap)
            shrinkages = [self.shrinkage - shift for shift in _row_sum_terms(self.duals)[0]]
            self._fit(shrinkages, min(_SLACK, tol * upper / self.size) / 4)
            last_gap = gap

    def _fit(self, shrinkages: Sequence[Array | float], slack: float) -> None:
        self.fitted: list[Array] = []
        self.duals: list[Array] = []
        pieces = zip(self.targets, shrinkages, strict=True)
        with progress_bar("Embedding families", self.size, " people") as bar:
            for fitted, dual in parallel_map(lambda piece: fit_blocks(*piece, slack), pieces):
                self.fitted.append(fitted)
                self.duals.append(dual)
                bar.update(fitted.shape[0] * fitted.shape[1])

    def _least_loss(self) -> float:
        """The dual bound, once shrinking each family's S, and then the whole, has brought it into the box."""
        duals, excesses = self.duals, [np.ones((1, 1, 1))] * len(self.duals)
        for _ in range(3):
            duals = [dual / excess for dual, excess in zip(duals, excesses, strict=True)]
            shifts, largest_between = _row_sum_terms(duals)
            balanced = [dual - shift for dual, shift in zip(duals, shifts, strict=True)]
            excesses = [self._excess(blocks) for blocks in balanced]
        divisor = max(largest_between / (1 - self.shrinkage), *(excess.max() for excess in excesses))
        return float(-sum(np.vdot(*pair) for pair in zip(balanced, self.targets, strict=True)) / divisor)

    def _excess(self, duals: Array) -> Array:
        """For each family, the least divisor of at least 1 that brings its dual into the box."""
        ratios = np.maximum(duals / (1 - self.shrinkage), -duals / (1 + self.shrinkage))
        diagonals(ratios)[:] = 1
        return ratios.max(axis=(1, 2), keepdims=True)

    def _assemble(self, blocks: list[Array]) -> sparse.csr_array:
        rows = np.concatenate([np.repeat(each, each.shape[1], axis=1).ravel() for each in self.members])
        columns = np.concatenate([np.tile(each, each.shape[1]).ravel() for each in self.members])
        entries = np.concatenate([stack.ravel() for stack in blocks])
        return sparse.csr_array((entries, (rows, columns)), shape=(self.size, self.size))


def _targets(phi: sparse.csr_array, members: Array, unrelated: float) -> Array:
    size = members.shape[1]
    entries = phi[members.ravel()].tocoo()
    place = np.zeros(phi.shape[0], np.intp)
    place[members] = np.arange(size)
    target: Array = np.zeros((members.size, size))
    target[entries.row, place[entries.col]] = (
        1 - relationship_dissimilarities(entries.data, unrelated) / unrelated
    )
    target = target.reshape(-1, size, size)
    diagonals(target)[:] = 1
    return target


def _row_sum_terms(duals: list[Array]) -> tuple[list[Array], float]:
    """The diagonal blocks of vv′/Σv, and a bound on its other entries."""
    sums = [dual.sum(axis=2) for dual in duals]
    total = max(sum(each.sum() for each in sums), 1e-12)
    blocks = [each[:, :, None] * each[:, None, :] / total for each in sums]
    return blocks, max(np.square(each).max() for each in sums) / total
