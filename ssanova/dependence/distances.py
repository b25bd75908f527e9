"""The public `Distances`."""

import copy
from typing import Any, Self

import numpy as np
import pandas as pd

from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing
from ssanova.support.matrices import ROUNDING, check_symmetric, labelled_square

_WHAT = "the distance matrix"


class Distances:
    """Marks a square matrix as ready-made distances, not as rows of coordinates.

    Parameters
    ----------
    matrix : DataFrame or array
        Symmetric, finite and non-negative, with a zero diagonal. A DataFrame is matched to data by its
        labels, and its columns may be in any order. An array is matched by position.

    Attributes
    ----------
    ids : pandas.Index
        The objects, in the order of `matrix`.
    matrix : ndarray
        A copy of the distances.
    labelled : bool
        False if the matrix came without labels, so that `ids` only counts its rows.
    """

    def __init__(self, matrix: Any) -> None:
        values, labels = labelled_square(matrix, _WHAT)
        if not isinstance(values, np.ndarray):
            raise SSANOVAError(
                "Distances needs a dense matrix, as the gaps in a sparse one would count as zero distances. "
                "If they are zero, pass matrix.toarray()."
            )
        self.labelled = labels is not None
        self.ids = pd.RangeIndex(len(values)) if labels is None else labels
        _check_entries(values, self.ids)
        check_symmetric(values, labels, _WHAT)
        self.matrix: Array = np.add(values, values.T, order="C")
        self.matrix /= 2
        np.fill_diagonal(self.matrix, 0)

    def subset(self, positions: Array) -> Self:
        """The distances among some of the objects.

        Parameters
        ----------
        positions : array of int
            Their positions in `ids`, in the order wanted.

        Returns
        -------
        Distances
        """
        part = copy.copy(self)
        part.ids, part.matrix = self.ids[positions], self.matrix[np.ix_(positions, positions)]
        return part

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Distances(objects={len(self):,})"


def _check_entries(values: Array, ids: pd.Index) -> None:
    def refuse(wrong: Array, rule: str) -> None:
        if wrong.any():
            row, column = np.unravel_index(wrong.argmax(), wrong.shape)
            entry = listing([ids[row], ids[column]])
            raise SSANOVAError(f"Entry ({entry}) of {_WHAT} is {values[row, column]:.6g}. {rule}")

    refuse(~np.isfinite(values), "Every pair needs a finite distance.")
    rounding = ROUNDING * values.max()
    refuse(values < -rounding, "Distances cannot be negative.")
    refuse(
        np.diag(values.diagonal() > rounding),
        "The diagonal must be 0. If these are similarities, turn them into distances first.",
    )
