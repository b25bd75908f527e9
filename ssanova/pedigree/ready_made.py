"""Kinship and relationship matrices that another program made."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ssanova.pedigree.coefficients import MAX_ENTRIES
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing, warn
from ssanova.support.matrices import (
    Square,
    check_positive_semidefinite,
    check_symmetric,
    connected_blocks,
    indefinite_blocks,
    labelled_square,
)

MAX_DENSE_PEOPLE = 15_000
MAX_REPAIRED_PEOPLE = 6_000
MAX_REPAIR = 0.1  # Of a family's trace. The repair adds that much variance that the markers did not show.


class Coefficients(NamedTuple):
    """φ, and whom it is for."""

    matrix: csr_array
    ids: pd.Index
    labelled: bool


def read_kinship(matrix: Any, inbred: bool) -> Coefficients:
    """From φ."""
    what = "the kinship matrix"
    found = _read(matrix, what, "(1 - matrix) / 2")
    # Estimates from markers scatter, so the median decides, not the minimum.
    typical = np.median(found.matrix.diagonal())
    if typical >= 1.5:
        raise SSANOVAError(
            f"The diagonal of the kinship matrix is about {typical:.2g}, but φ is at most 1, even for inbred "
            "lines. For the relationship matrix 2φ, use Kinship.from_relationship(matrix)."
        )
    if typical >= 0.95 and not inbred:
        raise SSANOVAError(
            "The diagonal of the kinship matrix is about 1, which has two readings. If it is the "
            "relationship matrix 2φ, use Kinship.from_relationship(matrix), which halves it. If it is φ of "
            "fully inbred lines, use Kinship(matrix, inbred=True)."
        )
    check_positive_semidefinite(found.matrix, what, "let Kinship.from_relationship(2 * matrix) repair it")
    return found


def read_relationship(matrix: Any) -> tuple[Coefficients, str | None]:
    """From 2φ, with a sentence on any repair."""
    what = "the relationship matrix"
    found = _read(matrix, what, "1 - matrix")
    if abs(np.median(found.matrix.diagonal()) - 0.5) < 0.02:
        warn("The relationship matrix has a diagonal near 0.5. If it holds φ, not 2φ, use Kinship(matrix).")
    relationship, lowest, largest_change = found.matrix, 0.0, 0.0
    for members, blocks, eigenvalue in indefinite_blocks(found.matrix, what):
        change = _negative_parts(blocks, eigenvalue)
        size = members.shape[1]
        rows, columns = np.repeat(members, size, axis=1).ravel(), np.tile(members, size).ravel()
        relationship = relationship + csr_array((change.ravel(), (rows, columns)), shape=relationship.shape)
        lowest, largest_change = min(lowest, eigenvalue), max(largest_change, np.abs(change).max())
    repair = (
        f"The relationship matrix had negative eigenvalues, down to {lowest:.2g}. They were set to zero, "
        f"which moved no entry by more than {largest_change:.2g}."
    )
    return found._replace(matrix=relationship / 2), repair if lowest else None


def _read(matrix: Any, what: str, from_distances: str) -> Coefficients:
    values, labels = labelled_square(matrix, what)
    ids = pd.RangeIndex(values.shape[0]) if labels is None else labels
    if (wrong := values.diagonal() <= 0).any():
        raise SSANOVAError(
            f"Everybody is related to themselves, but the diagonal of {what} is not positive for "
            f"{listing(ids[wrong])}. If the matrix holds distances, pass {from_distances}."
        )
    entries = values.nnz if isinstance(values, csr_array) else np.count_nonzero(values)
    if entries > MAX_ENTRIES:
        raise SSANOVAError(f"There are {entries:,} non-zero entries in {what}; the limit is {MAX_ENTRIES:,}.")
    sparse = csr_array(values)
    check_symmetric(sparse, ids, what)
    sparse = (sparse + sparse.T) / 2
    largest = np.bincount(connected_blocks(sparse)).max()
    if largest > MAX_DENSE_PEOPLE:
        raise SSANOVAError(
            f"{what.capitalize()} links {largest:,} people into one family; the limit is "
            f"{MAX_DENSE_PEOPLE:,}. Use Kinship.from_pedigree, or set distant relatives' entries to zero."
        )
    return Coefficients(sparse, ids, labels is not None)


def _negative_parts(blocks: Square, lowest: float) -> Array:
    """What each block must gain to become the nearest positive semi-definite matrix."""
    opening = f"The relationship matrix is not positive semi-definite: it has the eigenvalue {lowest:.3g}"
    if blocks.shape[-1] > MAX_REPAIRED_PEOPLE:
        raise SSANOVAError(
            f"{opening} in a family of {blocks.shape[-1]:,}, and the limit for a repair is "
            f"{MAX_REPAIRED_PEOPLE:,}. Keep only the data's people, or add {-lowest:.3g} to the diagonal."
        )
    values, vectors = np.linalg.eigh(blocks if isinstance(blocks, np.ndarray) else blocks.toarray()[None])
    deficits = np.maximum(-values, 0)
    if (share := (deficits.sum(axis=1) / values.sum(axis=1)).max()) > MAX_REPAIR:
        raise SSANOVAError(
            f"{opening}. A repair would add {share:.0%} to a family's diagonal; the limit is "
            f"{MAX_REPAIR:.0%}. Check that it holds relationships, or impute the missing genotypes."
        )
    count = (deficits > 0).sum(axis=1).max()
    roots = vectors[:, :, :count] * np.sqrt(deficits[:, None, :count])
    change = roots @ roots.mT
    return (change + change.mT) / 2
