"""The kinship matrix of a pedigree, in sparse arithmetic and with the symbols of `descent`.

T is applied a generation at a time, never multiplied out: each entry then costs two additions, however many
ancestors a pair shares.
"""

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from ssanova.pedigree.descent import Descent
from ssanova.pedigree.generations import UNKNOWN
from ssanova.support.arrays import Array, chunks
from ssanova.support.errors import SSANOVAError

MAX_ENTRIES = 100_000_000
_ENTRIES_AT_ONCE = 10_000_000


def kinship_coefficients(descent: Descent) -> csr_array:
    """φ among the people. One that is too dense is refused before it is formed."""
    count = len(descent.genomes)
    if count == 0:
        return csr_array((0, 0))
    entries, with_ancestors = _expected_entries(descent)
    if entries > MAX_ENTRIES:
        raise SSANOVAError(
            f"The kinship matrix of these {count:,} people would have about {entries:,} non-zero entries; "
            f"the limit is {MAX_ENTRIES:,}. Take the people that you need with .loc(ids)."
        )
    step = max(1, count * _ENTRIES_AT_ONCE // with_ancestors)
    return scipy.sparse.vstack([_rows(descent, descent.genomes[some]) for some in chunks(count, step)], "csr")


def relationship_dissimilarities(phi: Array, unrelated: float) -> Array:
    """−2·log2(2φ), within [0, `unrelated`]."""
    with np.errstate(divide="ignore"):
        return np.clip(-2 * np.log2(2 * phi.clip(0)), 0, unrelated)


def _rows(descent: Descent, genomes: Array) -> csr_array:
    shares = descent.shares(genomes)
    shares.data *= descent.new_variance[shares.indices] / 2
    own, (founders, *later) = shares.T.tocsr(), descent.layers
    columns = own[founders]
    for born in later:
        inherited = descent.inheritance[born, : born.start] @ columns
        columns = scipy.sparse.vstack([columns, inherited + own[born]], format="csr")
    # φ is symmetric, and transposing is the quickest way to sort its indices.
    return columns[descent.genomes].T.tocsr()


def _expected_entries(descent: Descent) -> tuple[int, int]:
    """How many relatives the people have among themselves and all genomes: a bound, or from a sample."""
    count, size = len(descent.genomes), len(descent.parents)
    if count < 64 or count * max(count, size) <= _ENTRIES_AT_ONCE:
        return count**2, count * size
    # One person in a thousand finds any family that is large enough to matter.
    batches = min(-(-count // 64_000), 16)
    sample = np.random.default_rng(0).choice(descent.genomes, size=(batches, 64), replace=False)
    relatives = sum((_count_relatives(descent, genomes) for genomes in sample), np.zeros(size, np.int64))
    among_people, among_genomes = int(relatives[descent.genomes].sum()), int(relatives.sum())
    return count * among_people // sample.size, count * among_genomes // sample.size


def _count_relatives(descent: Descent, genomes: Array) -> Array:
    """To how many of 64 genomes each is related. Each has a bit, passed up to ancestors and then down."""
    parents, later = descent.parents, descent.layers[1:]
    bits = np.zeros(len(parents) + 1, dtype=np.uint64)
    np.bitwise_or.at(bits, genomes, np.uint64(1) << np.arange(64, dtype=np.uint64))
    for born in reversed(later):
        marked = born.start + np.flatnonzero(bits[born])
        np.bitwise_or.at(bits, parents[marked], bits[marked, None])
    bits[UNKNOWN] = 0
    for born in later:
        bits[born] |= bits[parents[born, 0]] | bits[parents[born, 1]]
    return np.bitwise_count(bits[:-1])
