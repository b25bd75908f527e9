"""The door for dissimilarities: a matrix or a table of pairs becomes checked arrays."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ssanova.embedding.pairs import Pairs
from ssanova.embedding.solver import MAX_OBJECTS
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing
from ssanova.support.frames import as_pandas
from ssanova.support.ids import locate_ids, normalise_ids
from ssanova.support.matrices import ROUNDING, connected_blocks, labelled_square

_WHAT = "the dissimilarities"
_NEW = "the new dissimilarities"


@dataclass(frozen=True)
class Objects:
    """What is embedded. Unless it is `labelled`, its `ids` only count the rows of a bare array."""

    ids: pd.Index
    labelled: bool


def positive_number(name: str, value: Any) -> float:
    """`value` as a float, or an error that names the argument."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise SSANOVAError(f"{name} must be a positive, finite number, but it is {listing([value])}.")
    return float(value)


def read_dissimilarities(source: Any) -> tuple[Objects, Pairs]:
    """The objects and observed pairs of a square matrix or a table of (first id, second id, value)."""
    source = _as_frame_or_matrix(source, _WHAT)
    if isinstance(source, pd.DataFrame) and _is_table(source, source.index):
        objects, first, second, values = _read_table(source)
    else:
        objects, first, second, values = _read_matrix(source)
    ids = objects.ids
    _check_values(values, ids, first, ids, second)
    own = first == second
    _check_diagonal(values, own, ids, first)
    pairs = Pairs.from_unsorted(len(ids), first[~own], second[~own], values[~own].clip(0))
    if len(pairs) == 0:
        raise SSANOVAError("No dissimilarity between two different objects is observed.")
    _check_connected(pairs, ids)
    return objects, pairs


def read_new(source: Any, objects: Objects) -> tuple[Objects, sparse.csr_array]:
    """New objects, and their observations: a row for each, with the embedded objects as columns.

    The result stores zeros and repeated pairs as they were given.
    """
    source = _as_frame_or_matrix(source, _NEW, vector_is_row=True)
    if isinstance(source, pd.DataFrame) and _is_table(source, objects.ids):
        rows, ids = _number_ids(_table_ids(source, 0))
        columns = locate_ids(_table_ids(source, 1), objects.ids, "the embedding")
        values = _numbers(source.iloc[:, 2], _NEW)
        new = Objects(ids.rename(objects.ids.name), labelled=True)
    else:
        new, positions = _match_rectangle(source, objects)
        matrix = source if sparse.issparse(source) else _numbers(source, _NEW)
        rows, columns, values = _entries(matrix)
        columns = positions[columns]
    order = np.argsort(rows, kind="stable")
    order = order[~np.isnan(values[order])]
    rows, columns, values = rows[order], columns[order], values[order]
    _check_values(values, new.ids, rows, objects.ids, columns)
    starts = np.searchsorted(rows, np.arange(len(new.ids) + 1))
    if (alone := np.diff(starts) == 0).any():
        raise SSANOVAError(f"No dissimilarity is observed for the new objects {listing(new.ids[alone])}.")
    shape = len(new.ids), len(objects.ids)
    return new, sparse.csr_array((values.clip(0), columns, starts), shape=shape)


def _as_frame_or_matrix(source: Any, what: str, vector_is_row: bool = False) -> Any:
    if isinstance(source, pd.Series) and source.index.nlevels == 2:
        levels = [source.index.get_level_values(level).to_series(index=source.index) for level in (0, 1)]
        return _numbered_columns(pd.concat([*levels, source], axis=1).reset_index(drop=True))
    if isinstance(source, pd.Series) and vector_is_row:
        return source.to_frame().T
    if hasattr(source, "columns"):
        frame = as_pandas(source, what)
        unlabelled = frame is not source and not vector_is_row and frame.shape[0] == frame.shape[1] != 3
        return frame.set_axis(frame.columns) if unlabelled else frame
    if sparse.issparse(source):
        return source
    if isinstance(source, list | tuple) and all(isinstance(row, tuple) and len(row) == 3 for row in source):
        return _numbered_columns(pd.DataFrame(list(source), columns=range(3), dtype=object))
    try:
        array = np.asanyarray(source)
    except ValueError:
        raise SSANOVAError(f"The rows of {what} differ in length.") from None
    if vector_is_row:
        return np.atleast_2d(array)
    if array.ndim == 1:
        raise SSANOVAError(
            f"Expected a square matrix or a table of (first id, second id, value) for {what}, but got a vector. "
            "If it comes from pdist, pass scipy.spatial.distance.squareform(vector)."
        )
    if array.ndim == 2 and array.shape[1] == 3 != array.shape[0]:
        return _numbered_columns(pd.DataFrame(array))
    return array


def _numbered_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """With column names that no id is likely to equal, so that the frame reads as a table."""
    names = [name if isinstance(name, str) else f"column {at + 1}" for at, name in enumerate(frame.columns)]
    return frame.set_axis(names, axis=1)


def _is_table(frame: pd.DataFrame, ids: pd.Index) -> bool:
    """Three columns are a table of pairs, unless they are named after objects."""
    if frame.shape[1] != 3:
        return False
    if isinstance(frame.columns, pd.RangeIndex) and not len(frame.columns) == len(ids):
        return True
    return not normalise_ids(frame.columns).isin(normalise_ids(ids)).all()


def _read_table(table: pd.DataFrame) -> tuple[Objects, Array, Array, Array]:
    values = _numbers(table.iloc[:, 2], _WHAT)
    first, second = _table_ids(table, 0), _table_ids(table, 1)
    codes, ids = _number_ids(first.astype(object).append(second.astype(object)))
    _check_size(len(ids))
    observed = ~np.isnan(values)
    rows, columns = codes.reshape(2, -1)[:, observed]
    return Objects(ids.rename(_shared_stem(*table.columns[:2])), True), rows, columns, values[observed]


def _table_ids(table: pd.DataFrame, position: int) -> pd.Index:
    ids = pd.Index(table.iloc[:, position])
    if ids.hasnans:
        raise SSANOVAError(f"Missing ids in column {ids.name!r}, in rows {listing(table.index[ids.isna()])}.")
    return ids


def _number_ids(ids: pd.Index) -> tuple[Array, pd.Index]:
    """Each id's number, and the distinct ids, sorted and spelt as they first were."""
    codes, _ = pd.factorize(normalise_ids(ids), sort=True)
    return codes, ids[np.unique(codes, return_index=True)[1]].infer_objects()


def _shared_stem(first: Any, second: Any) -> str | None:
    """ "protein" for the columns "protein_1" and "protein_2", or "protein_a" and "protein_b"."""
    if not (isinstance(first, str) and isinstance(second, str)) or first.startswith("column "):
        return None
    if first == second:
        return first
    if first[:-1] == second[:-1] and (first[-1:].isdigit() or not first[-2:-1].isalnum()):
        return first[:-1].rstrip("_. -") or None
    return None


def _read_matrix(source: Any) -> tuple[Objects, Array, Array, Array]:
    if len(source.shape) != 2 or source.shape[0] != source.shape[1]:
        raise SSANOVAError(
            f"Expected a square matrix or a table of (first id, second id, value) for {_WHAT}, but the shape "
            f"is {source.shape}. Select the three columns, or make a column of ids the index."
        )
    size = source.shape[0]
    _check_size(size)
    matrix, labels = labelled_square(source, _WHAT)
    objects = Objects(pd.RangeIndex(size) if labels is None else labels, labels is not None)
    rows, columns, values = _entries(matrix)
    _check_values(values, objects.ids, rows, objects.ids, columns)
    if sparse.issparse(matrix):
        matrix = np.full((size, size), np.nan)
        matrix[rows, columns] = values
    mirror = matrix[columns, rows]
    for triangle in (rows < columns, rows > columns):
        if triangle.sum() > 1 and not values[triangle].any() and (mirror[triangle] > 0).any():
            raise SSANOVAError(
                f"One triangle of {_WHAT} is all zero. Mirror the other one, or mark unobserved pairs with NaN."
            )
    # A symmetric matrix holds each observation twice. In any other, the two directions were measured apart.
    if not (np.abs(values - mirror) > 2 * ROUNDING * np.maximum(values, mirror)).any():
        keep = (rows <= columns) | np.isnan(mirror)
        values = np.where(np.isnan(mirror), values, (values + mirror) / 2)
        return objects, rows[keep], columns[keep], values[keep]
    return objects, rows, columns, values


def _entries(matrix: Any) -> tuple[Array, Array, Array]:
    """The rows, columns and values of what is not NaN and, in a sparse matrix, is stored."""
    if sparse.issparse(matrix):
        stored = sparse.coo_array(matrix, dtype=float)
        observed = ~np.isnan(stored.data)
        return stored.row[observed], stored.col[observed], stored.data[observed]
    rows, columns = np.nonzero(~np.isnan(matrix))
    return rows, columns, matrix[rows, columns]


def _match_rectangle(source: Any, objects: Objects) -> tuple[Objects, Array]:
    """The new objects in the rows, and the position of each column among the embedded objects."""
    size = len(objects.ids)
    if isinstance(source, pd.DataFrame):
        name = objects.ids.name if source.index.nlevels == 1 and source.index.name is None else None
        ids = source.index if name is None else source.index.rename(name)
        return Objects(ids, labelled=True), locate_ids(source.columns, objects.ids, "the embedding")
    if source.shape[1:] != (size,):
        raise SSANOVAError(
            f"Expected a column for each of the {size:,} embedded objects in {_NEW}, but the shape is "
            f"{source.shape}. Mark unobserved pairs with NaN, or pass a DataFrame with ids as its columns."
        )
    return Objects(pd.RangeIndex(size, size + source.shape[0]), labelled=False), np.arange(size)


def _numbers(values: Any, what: str) -> Array:
    array = np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else np.asarray(values)
    try:
        if array.dtype.kind in "cmM":
            raise TypeError(f"they are {array.dtype}")
        return (np.where(pd.isna(array), np.nan, array) if array.dtype == object else array).astype(float)
    except (TypeError, ValueError) as error:
        raise SSANOVAError(f"Expected real numbers for {what}: {error}.") from None


def _check_size(size: int) -> None:
    if size > MAX_OBJECTS:
        raise SSANOVAError(
            f"There are {size:,} objects; the limit is {MAX_OBJECTS:,}. Embed a sample of them, and add the "
            "others with .place() or .extended()."
        )


def _check_values(
    values: Array, row_ids: pd.Index, rows: Array, column_ids: pd.Index, columns: Array
) -> None:
    # ‖a‖² + ‖b‖² − 2·a·b can round to just below zero.
    rounding = 1e-12 * values.max(where=np.isfinite(values), initial=0)
    for wrong, problem, remedy in (
        (np.isinf(values), "infinite", "Mark unobserved pairs with NaN."),
        (values < -rounding, "negative", "They stand for squared distances: convert similarities first."),
    ):
        if wrong.any():
            at = wrong.argmax()
            raise SSANOVAError(
                f"Dissimilarities cannot be {problem}, but that of the pair "
                f"({listing([row_ids[rows[at]], column_ids[columns[at]]])}) is {values[at]:.6g} "
                f"({wrong.sum():,} such entries in all). {remedy}"
            )


def _check_diagonal(values: Array, own: Array, ids: pd.Index, rows: Array) -> None:
    """Noise on the diagonal is ignored, but a diagonal as large as the rest betrays similarities."""
    if own.any() and not own.all() and np.median(values[own]) > np.median(values[~own]):
        at = np.flatnonzero(own)[values[own].argmax()]
        raise SSANOVAError(
            f"Objects differ more from themselves than from others: ({listing([ids[rows[at]]] * 2)}) is "
            f"{values[at]:.6g}. Convert similarities s to s_ii + s_jj - 2*s_ij, or wrap kinship coefficients "
            "in Kinship(matrix)."
        )


def _check_connected(pairs: Pairs, ids: pd.Index) -> None:
    groups = connected_blocks(pairs.graph(np.ones(len(pairs))))
    sizes = np.bincount(groups)
    if len(sizes) > 1:
        raise SSANOVAError(
            f"The observed pairs leave the objects in {len(sizes):,} disconnected groups, whose relative "
            f"positions are unknown. Nothing links {listing(ids[groups != sizes.argmax()])} to the largest "
            "group. Add pairs between the groups, or embed each one separately."
        )
