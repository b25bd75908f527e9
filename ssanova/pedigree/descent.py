"""Kinship coefficients from parents' positions, in sparse arithmetic.

With φ the kinship matrix, A = 2φ = T·D·T′. P has ½ at (child, parent), and T = (I − P)⁻¹, so that T_ik is the
share of person i's genes that came through ancestor k. The diagonal D holds the variance that is new in each
person: D_i = 1 − (A_ff + A_mm)/4, where an unknown father f or mother m counts 0.

T is applied a generation at a time, never multiplied out: each entry then costs two additions, however many
ancestors a pair shares.
"""

from itertools import pairwise

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.sparse import csr_array

from ssanova.pedigree.table import UNKNOWN
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing

MAX_ENTRIES = 100_000_000
MAX_GENERATIONS = 1_000


def kinship_coefficients(parents: Array, ids: pd.Index) -> csr_array:
    """φ for people whose parents are at the positions in the (n, 2) array `parents`."""
    generations = _generations(parents, ids)
    _check_size(parents, generations)
    order = np.concatenate(generations)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    ranked_parents = np.append(rank, UNKNOWN)[parents[order]]
    starts = np.cumsum([0, *map(len, generations)])
    inheritance = [_inheritance(ranked_parents[start:stop], start) for start, stop in pairwise(starts)]

    shares = _descend(inheritance, scipy.sparse.eye_array(len(order), format="csr"))
    shares.data *= _new_variance(inheritance, shares)[shares.indices] / 2
    coefficients = _descend(inheritance, shares[rank].T.tocsr())[rank]
    # φ is symmetric, and transposing is the quickest way to sort its indices.
    return coefficients.T.tocsr()


def _inheritance(parents: Array, elders: int) -> csr_array:
    """One generation's rows of P, with a column for each person of the generations before."""
    known = parents != UNKNOWN
    starts = np.append(0, np.cumsum(known[:, 0].astype(np.int32) + known[:, 1])).astype(np.int32)
    halves = np.full(starts[-1], 0.5)
    return csr_array((halves, parents[known].astype(np.int32), starts), shape=(len(parents), elders))


def _descend(inheritance: list[csr_array], own: csr_array) -> csr_array:
    """T·own: each row is the person's own plus half of each parent's."""
    rows = own[: inheritance[0].shape[0]]
    for generation in inheritance[1:]:
        size, start = generation.shape
        rows = scipy.sparse.vstack([rows, generation @ rows + own[start : start + size]], format="csr")
    return rows


def _new_variance(inheritance: list[csr_array], shares: csr_array) -> Array:
    """The diagonal of D."""
    squares = csr_array((shares.data**2, shares.indices, shares.indptr), shares.shape)
    new_variance, own_variance = np.ones((2, shares.shape[0]))
    for generation in inheritance[1:]:
        size, start = generation.shape
        born = slice(start, start + size)
        new_variance[born] = 1 - generation @ own_variance[:start] / 2
        own_variance[born] = squares[born] @ new_variance
    return new_variance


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


def _check_size(parents: Array, generations: list[Array]) -> None:
    """Refuse a kinship that is too dense before forming it, from the relatives of a sample of people."""
    count = len(parents)
    if count**2 <= MAX_ENTRIES:
        return
    # One person in a thousand finds any family that is large enough to matter.
    batches = min(-(-count // 64_000), 16)
    sample = np.random.default_rng(0).choice(count, size=(batches, 64), replace=False)
    entries = count * sum(_count_relatives(people, parents, generations) for people in sample) // sample.size
    if entries > MAX_ENTRIES:
        raise SSANOVAError(
            f"The kinship of these {count:,} people would have about {entries:,} non-zero entries; "
            f"the limit is {MAX_ENTRIES:,}. Keep only the people in the data and their nearer ancestors."
        )


def _count_relatives(people: Array, parents: Array, generations: list[Array]) -> int:
    """The total for 64 people. Each has a bit, passed up to ancestors and then down to their descendants."""
    bits = np.zeros(len(parents) + 1, dtype=np.uint64)
    bits[people] = np.uint64(1) << np.arange(64, dtype=np.uint64)
    for members in reversed(generations[1:]):
        marked = members[bits[members] != 0]
        np.bitwise_or.at(bits, parents[marked], bits[marked, None])
    bits[UNKNOWN] = 0
    for members in generations[1:]:
        bits[members] |= bits[parents[members, 0]] | bits[parents[members, 1]]
    return int(np.bitwise_count(bits).sum())
