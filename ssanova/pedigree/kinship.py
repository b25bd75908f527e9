"""The public `Kinship`."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ssanova.pedigree.descent import MAX_ENTRIES, kinship_coefficients
from ssanova.pedigree.table import read_pedigree
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing
from ssanova.support.matrices import (
    Square,
    check_positive_semidefinite,
    check_symmetric,
    connected_blocks,
    labelled_square,
)

MAX_DENSE_PEOPLE = 15_000
_WHAT = "the kinship matrix"


class Kinship:
    """Kinship coefficients φ: 0.5 with oneself, 0.25 with a parent or sibling, 0 with a stranger.

    Parameters
    ----------
    matrix : DataFrame, array or sparse matrix
        Symmetric, positive semi-definite φ. A DataFrame's labels are the ids, and its columns may be in any
        order. Other matrices are matched to data by position.

    Attributes
    ----------
    ids : pandas.Index
        The people, in the order of `matrix`.
    matrix : scipy.sparse.csr_array
        φ.
    labelled : bool
        False if the matrix came without ids, so that `ids` only counts its rows.

    See Also
    --------
    Kinship.from_pedigree : Compute φ from each person's parents.
    """

    ids: pd.Index
    matrix: csr_array
    labelled: bool

    def __init__(self, matrix: Any) -> None:
        if isinstance(matrix, Kinship):
            self.ids, self.matrix, self.labelled = matrix.ids, matrix.matrix, matrix.labelled
            return
        values, labels = labelled_square(matrix, _WHAT)
        self.labelled = labels is not None
        self.ids = pd.RangeIndex(values.shape[0]) if labels is None else labels
        self.matrix = _checked_coefficients(values, self.ids)

    @classmethod
    def from_pedigree(
        cls, table: Any, id: Hashable, father: Hashable, mother: Hashable, unrelated: Any = None
    ) -> Self:
        """Compute kinship from a table with a row for each person, in any order.

        Parameters
        ----------
        table : DataFrame
            A pandas, polars or Arrow table.
        id, father, mother : str
            Its columns. An unknown parent is NaN, 0 or "". A parent without a row is added as a founder.
        unrelated : sequence of ids, optional
            Those that the table lacks are added as people without relatives.

        Returns
        -------
        Kinship
            With `ids` named after the `id` column.
        """
        ids, parents = read_pedigree(table, id, father, mother, unrelated)
        return cls._trusted(kinship_coefficients(parents, ids), ids, labelled=True)

    @classmethod
    def _trusted(cls, matrix: csr_array, ids: pd.Index, labelled: bool) -> Self:
        kinship = cls.__new__(cls)
        kinship.matrix, kinship.ids, kinship.labelled = matrix, ids, labelled
        return kinship

    @cached_property
    def families(self) -> Array:
        """Each person's family, numbered from 0: those linked by a chain of non-zero coefficients."""
        return connected_blocks(self.matrix)

    def subset(self, positions: Array) -> Self:
        """The kinship among some of the people.

        Parameters
        ----------
        positions : array of int
            Their positions in `ids`, in the order wanted.

        Returns
        -------
        Kinship
            Its `families` are those that these people form without the others.
        """
        matrix = self.matrix[positions][:, positions]
        matrix.sort_indices()
        return self._trusted(matrix, self.ids[positions], self.labelled)

    def to_frame(self) -> pd.DataFrame:
        """φ as a dense table labelled by id, for at most 15,000 people."""
        return self._frame(self._dense())

    def distances(self) -> pd.DataFrame:
        """The pedigree distances 1 − 2φ as a dense table labelled by id, for at most 15,000 people.

        The diagonal is 0, also for the inbred.
        """
        distances = self._dense()
        distances *= -2
        distances += 1
        np.fill_diagonal(distances, 0)
        return self._frame(distances)

    def _dense(self) -> Array:
        if len(self) > MAX_DENSE_PEOPLE:
            raise SSANOVAError(
                f"A dense table of {len(self):,} people would take {8e-9 * len(self) ** 2:,.1f} GB; "
                f"the limit is {MAX_DENSE_PEOPLE:,} people. Use the sparse .matrix, or take a .subset()."
            )
        return self.matrix.toarray()

    def _frame(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, index=self.ids, columns=self.ids, copy=False)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        sizes = np.bincount(self.families)
        return (
            f"Kinship(people={len(self):,}, families={len(sizes):,}, "
            f"largest family={sizes.max(initial=0):,}, related pairs={(self.matrix.nnz - len(self)) // 2:,})"
        )


def _checked_coefficients(values: Square, ids: pd.Index) -> csr_array:
    _check_diagonal(values.diagonal(), ids)
    entries = values.nnz if isinstance(values, csr_array) else np.count_nonzero(values)
    if entries > MAX_ENTRIES:
        raise SSANOVAError(
            f"The kinship matrix has {entries:,} non-zero entries; the limit is {MAX_ENTRIES:,}."
        )
    matrix = csr_array(values)
    check_symmetric(matrix, ids, _WHAT)
    matrix = (matrix + matrix.T) / 2
    largest = np.bincount(connected_blocks(matrix)).max()
    if largest > MAX_DENSE_PEOPLE:
        raise SSANOVAError(
            f"The kinship matrix links {largest:,} people into one family; the limit is "
            f"{MAX_DENSE_PEOPLE:,}. Use Kinship.from_pedigree, or set distant relatives' entries to zero."
        )
    check_positive_semidefinite(matrix, _WHAT)
    return matrix


def _check_diagonal(diagonal: Array, ids: pd.Index) -> None:
    # Estimates of 2φ from markers scatter around 1, so the median decides, not the minimum.
    if np.median(diagonal) >= 0.95:
        raise SSANOVAError(
            "The diagonal of the kinship matrix is about 1 or more, so it holds 2φ (the relationship "
            "matrix), not φ, which is 0.5 with oneself. Halve it: Kinship(matrix / 2)."
        )
    if (diagonal <= 0).any():
        raise SSANOVAError(
            f"A person's kinship with themselves is 0.5 or more, but the diagonal is not positive for "
            f"{listing(ids[diagonal <= 0])}. If the matrix holds distances, pass (1 - matrix) / 2."
        )
