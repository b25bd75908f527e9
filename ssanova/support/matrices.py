"""The door for a user's square matrix, and checks that allow for the rounding of stored numbers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse

from ssanova.support.arrays import Array, chunks, members_by_size
from ssanova.support.errors import SSANOVAError, listing
from ssanova.support.frames import as_pandas
from ssanova.support.ids import distinct_ids

Square: TypeAlias = Array | scipy.sparse.csr_array

# How far rounding may have moved an entry, relative to the largest: four decimals on entries up to 0.5.
ROUNDING = 1e-4
_CHUNK_ENTRIES = 4_000_000
# A block beyond one chunk stays sparse if less than this share of it is filled.
_THIN = 0.1


@dataclass(frozen=True, eq=False)
class Border:
    """What one more object would add to a symmetric matrix: its `row`, and the `corner` on the diagonal."""

    row: Array
    corner: float


def labelled_square(matrix: Any, what: str) -> tuple[Square, pd.Index | None]:
    """A square matrix as floats, with its columns in the order of its rows, and its labels if it has any.

    A dense result may share the user's memory: do not write to it. `what` names the matrix in errors.
    """
    if not isinstance(matrix, pd.DataFrame) and hasattr(matrix, "columns"):
        matrix = as_pandas(matrix, what)
        _check_square(matrix.shape, what)
        matrix = matrix.set_axis(matrix.columns)  # These tables have no row labels.
    if isinstance(matrix, pd.DataFrame):
        _check_square(matrix.shape, what)
        order = _column_order(matrix, what)
        values = _floats(matrix, what)
        return (values if (np.diff(order) > 0).all() else values[:, order]), matrix.index
    if scipy.sparse.issparse(matrix):
        _check_square(matrix.shape, what)
        sparse = scipy.sparse.csr_array(matrix, copy=True)
        sparse.data = _floats(sparse.data, what)
        sparse.sum_duplicates()
        return sparse, None
    values = _floats(matrix, what)
    _check_square(values.shape, what)
    return values, None


def check_symmetric(values: Square, labels: pd.Index | None, what: str) -> None:
    """Refuse a matrix that differs from its transpose by more than rounding. Pairs with a NaN pass."""
    entries = values.data if isinstance(values, scipy.sparse.csr_array) else values
    allowed = 2.01 * ROUNDING * np.abs(entries).max(where=np.isfinite(entries), initial=0)
    size = values.shape[0]
    step = size if scipy.sparse.issparse(values) else max(1, _CHUNK_ENTRIES // size)
    for part in chunks(size, step):
        with np.errstate(invalid="ignore"):
            rows, columns = (abs(values[part] - values[:, part].T) > allowed).nonzero()
        if len(rows):
            row, column = part.start + rows[0], columns[0]
            pair = [row, column] if labels is None else [labels[row], labels[column]]
            raise SSANOVAError(
                f"Expected {what} to be symmetric, but entry ({listing(pair)}) is {values[row, column]:.6g} "
                f"and its mirror image is {values[column, row]:.6g}. Fill both triangles alike."
            )


def check_positive_semidefinite(
    values: Square, what: str, remedy: str = "set its negative eigenvalues to zero"
) -> None:
    """Refuse a symmetric matrix with an eigenvalue further below zero than rounding explains."""
    for _, _, lowest in indefinite_blocks(values, what):
        raise SSANOVAError(
            f"Expected {what} to be positive semi-definite, but it has the eigenvalue {lowest:.3g}. "
            f"Check that it holds similarities, not distances, or {remedy}."
        )


def indefinite_blocks(values: Square, what: str) -> Iterator[tuple[Array, Square, float]]:
    """Those of `_diagonal_blocks` whose lowest eigenvalue, which comes third, rounding does not explain."""
    entries = values.data if isinstance(values, scipy.sparse.csr_array) else values
    if not np.isfinite(entries).all():
        raise SSANOVAError(f"Found NaN or infinite entries in {what}. Every entry must be a finite number.")
    largest = np.abs(entries).max(initial=0)
    if largest == 0:
        return
    for members, blocks in _diagonal_blocks(values):
        # Independent rounding errors of at most e move an eigenvalue by about 1.2·e·√size.
        allowed = 3 * ROUNDING * largest * np.sqrt(blocks.shape[-1])
        if isinstance(blocks, np.ndarray):
            lowest = 0 if _has_cholesky_factor(blocks, allowed) else np.linalg.eigvalsh(blocks).min()
        else:
            lowest = largest * _lowest_eigenvalue(blocks / largest)
        if lowest < -allowed:
            yield members, blocks, lowest


def connected_blocks(matrix: scipy.sparse.csr_array) -> Array:
    """The connected component of each row of a symmetric sparse matrix, numbered from 0."""
    from scipy.sparse.csgraph import connected_components

    return connected_components(matrix, directed=False)[1].astype(np.intp)


def _has_cholesky_factor(blocks: Array, shift: float) -> bool:
    """Whether the blocks are positive definite once `shift` is added to their diagonals."""
    shifted, diagonal = blocks.copy(), np.arange(blocks.shape[-1])
    shifted[:, diagonal, diagonal] += shift
    try:
        np.linalg.cholesky(shifted)
    except np.linalg.LinAlgError:
        return False
    return True


def _lowest_eigenvalue(matrix: scipy.sparse.csr_array) -> float:
    """By Lanczos's iteration, for entries of at most 1. A pedigree's sparse factors would fill in."""
    from scipy.sparse.linalg import eigsh

    size = matrix.shape[0]
    start = np.random.default_rng(0).standard_normal(size)
    # The tolerance is relative, so an eigenvalue near zero is moved away from it.
    shifted = matrix + scipy.sparse.eye_array(size)
    return eigsh(shifted, 1, which="SA", v0=start, ncv=60, tol=ROUNDING)[0][0] - 1


def _diagonal_blocks(values: Square) -> Iterator[tuple[Array, Square]]:
    """The (count, size) rows of connected blocks, and the blocks as a dense (count, size, size) stack.

    A large, thinly filled block comes alone, as a sparse matrix.
    """
    if isinstance(values, np.ndarray):
        yield np.arange(len(values))[None], values[None]
        return
    for members in members_by_size(connected_blocks(values)):
        size = members.shape[1]
        for part in chunks(len(members), max(1, _CHUNK_ENTRIES // size**2)):
            rows = members[part].ravel()
            entries = values[rows][:, rows].tocoo()
            if size**2 > max(_CHUNK_ENTRIES, entries.nnz / _THIN):
                yield members[part], entries.tocsr()
                continue
            blocks = np.zeros((len(rows), size))
            blocks[entries.row, entries.col % size] = entries.data
            yield members[part], blocks.reshape(-1, size, size)


def _check_square(shape: tuple[int, ...], what: str) -> None:
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] == 0:
        one_extra = len(shape) == 2 and shape[1] == shape[0] + 1
        hint = " If a column holds the ids, make it the index, as with index_col=0." if one_extra else ""
        raise SSANOVAError(f"Expected a non-empty square matrix for {what}, but its shape is {shape}.{hint}")


def _column_order(frame: pd.DataFrame, what: str) -> Array:
    rows = distinct_ids(frame.index, f"the rows of {what}")
    columns = distinct_ids(frame.columns, f"the columns of {what}")
    order = columns.get_indexer(rows)
    if (order < 0).any():
        raise SSANOVAError(
            f"The rows and columns of {what} must have the same labels, but only the rows have "
            f"{listing(rows[order < 0], 4)} and only the columns have "
            f"{listing(columns[~columns.isin(rows)], 4)}."
        )
    return order


def _floats(matrix: Any, what: str) -> Array:
    try:
        values = np.asarray(matrix)
        if values.dtype.kind in "cmM":
            raise TypeError(f"its entries are {values.dtype}")
        if values.dtype == object:
            values = np.where(pd.isna(values), np.nan, values)
        if np.ma.isMaskedArray(matrix):
            values = np.where(np.ma.getmaskarray(matrix), np.nan, values)
        return values.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise SSANOVAError(f"Expected a square matrix of real numbers for {what}: {error}") from None
