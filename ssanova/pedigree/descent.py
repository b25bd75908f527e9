"""Kinship coefficients from parents' positions, in sparse arithmetic.

With φ the kinship matrix, A = 2φ = T·D·T′. T_ik is the share of person i's genes that came through ancestor
k, and the diagonal D holds the variance that is new in each person. P has ½ at (child, parent). For each
generation g, T_g = P_g·T + I_g and D_i = 1 − (A_ff + A_mm)/4, where an unknown father f or mother m counts 0.
"""

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.sparse import csr_array

from ssanova.pedigree.table import UNKNOWN
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing

MAX_ENTRIES = 100_000_000
MAX_GENERATIONS = 1_000
_SAMPLED_ROWS = 200


def kinship_coefficients(parents: Array, ids: pd.Index) -> csr_array:
    """φ for people whose parents are at the positions in the (n, 2) array `parents`."""
    generations = _generations(parents, ids)
    order = np.concatenate(generations)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    ranked_parents = np.append(rank, UNKNOWN)[parents[order]]
    shares, new_variance = _gene_flow(ranked_parents, [len(members) for members in generations])

    shares = shares[rank]
    descendants = shares.T.tocsr()
    _check_product_size(shares, descendants)
    shares.data *= new_variance[shares.indices] / 2
    # The product is symmetric, and transposing is the quickest way to sort its indices.
    return (shares @ descendants).T.tocsr()


def _inheritance(parents: Array, columns: int) -> csr_array:
    """The rows of P for these children."""
    known = parents != UNKNOWN
    starts = np.append(0, np.cumsum(known[:, 0].astype(np.int32) + known[:, 1])).astype(np.int32)
    return csr_array(
        (np.full(starts[-1], 0.5), parents[known].astype(np.int32), starts), shape=(len(parents), columns)
    )


def _generations(parents: Array, ids: pd.Index) -> list[Array]:
    """People in layers, each after both of their parents."""
    placed = np.append(np.zeros(len(parents), dtype=bool), True)  # The last entry answers for UNKNOWN.
    waiting = np.arange(len(parents))
    generations: list[Array] = []
    while len(waiting):
        ready = placed[parents[waiting, 0]] & placed[parents[waiting, 1]]
        if not ready.any():
            cycle = ids[_cycle(parents, placed, waiting[0])]
            raise SSANOVAError(f"The pedigree has a cycle. These are their own ancestors: {listing(cycle)}.")
        if len(generations) == MAX_GENERATIONS:
            raise SSANOVAError(f"The pedigree is deeper than the limit of {MAX_GENERATIONS:,} generations.")
        generations.append(waiting[ready])
        placed[generations[-1]] = True
        waiting = waiting[~ready]
    return generations


def _cycle(parents: Array, placed: Array, person: int) -> list[int]:
    """Everybody who cannot be placed has such a parent, so walking upward must come round."""
    steps: dict[int, int] = {}
    while person not in steps:
        steps[person] = len(steps)
        father, mother = parents[person]
        person = mother if placed[father] else father
    return list(steps)[steps[person] :]


def _gene_flow(parents: Array, generation_sizes: list[int]) -> tuple[csr_array, Array]:
    """T and the diagonal of D, for people sorted by generation."""
    count, founders = len(parents), generation_sizes[0]
    shares = scipy.sparse.eye_array(founders, count, format="csr")
    new_variance, own_variance = np.ones(count), np.ones(count)
    for size in generation_sizes[1:]:
        start = shares.shape[0]
        born = slice(start, start + size)
        inheritance = _inheritance(parents[born], start)
        _check_entries(shares.nnz + np.diff(shares.indptr)[inheritance.indices].sum() // 2, count)
        rows = inheritance @ shares + scipy.sparse.eye_array(size, count, k=start, format="csr")
        new_variance[born] = 1 - inheritance @ own_variance[:start] / 2
        own_variance[born] = csr_array((rows.data**2, rows.indices, rows.indptr), rows.shape) @ new_variance
        shares = scipy.sparse.vstack([shares, rows], format="csr")
    return shares, new_variance


def _check_product_size(shares: csr_array, descendants: csr_array) -> None:
    """Refuse before forming T·D·T′. Where a quick bound does not clear it, count in a sample of rows."""
    count = shares.shape[0]
    bound = np.sum(np.diff(descendants.indptr).astype(float) ** 2)
    if min(bound, count**2) > MAX_ENTRIES:
        sample = np.random.default_rng(0).integers(count, size=_SAMPLED_ROWS)
        relatives = [(shares[[row]] @ descendants).nnz for row in sample]
        _check_entries(int(np.mean(relatives) * count), count)


def _check_entries(entries: int, count: int) -> None:
    if entries > MAX_ENTRIES:
        raise SSANOVAError(
            f"The kinship of these {count:,} people would have about {entries:,} non-zero entries or more; "
            f"the limit is {MAX_ENTRIES:,}. Keep only the people in the data and their nearer ancestors."
        )
