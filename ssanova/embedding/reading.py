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
from ssanova.support.matrices import check_symmetric, connected_blocks, labelled_square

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
    source = _as_frame_or_array(source, _WHAT)
    if _is_table(source):
        objects, first, second, values = _read_table(pd.DataFrame(source))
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
    source = _as_frame_or_array(source, _NEW)
    if isinstance(source, pd.Series):
        source = source.to_frame(name=len(objects.ids) if source.name is None else source.name).T
    elif isinstance(source, np.ndarray):
        source = np.atleast_2d(source)
    if _is_table_of_new(source, objects.ids):
        source = pd.DataFrame(source)
        rows, ids = _number_ids(_table_ids(source, 0))
        columns = locate_ids(_table_ids(source, 1), objects.ids, "the embedding")
        values = _numbers(source.iloc[:, 2], _NEW)
        new = Objects(ids.rename(objects.ids.name), labelled=True)
    else:
        source = _without_new_columns(source, objects.ids)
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


def _as_frame_or_array(source: Any, what: str) -> Any:
    if isinstance(source, pd.Series) and source.index.nlevels == 2:
        return source.rename("value").reset_index(allow_duplicates=True)
    if isinstance(source, pd.Series) or sparse.issparse(source):
        return source
    if hasattr(source, "columns"):
        frame = as_pandas(source, what)
        # A polars or Arrow matrix has no row labels.
        square = frame is not source and what == _WHAT and frame.shape[0] == frame.shape[1]
        return frame.set_axis(frame.columns) if square and (len(frame) != 3 or _is_hollow(frame)) else frame
    # As objects, ids stay apart from values: neither text nor large integers are converted.
    return source if isinstance(source, np.ndarray) else np.array(source, dtype=object)


def _is_hollow(square: Any) -> bool:
    return all(pd.isna(entry) or entry == 0 for entry in np.asarray(square).diagonal())


def _is_table(source: Any) -> bool:
    """Three columns are a table, unless three rows have their labels or, without labels, a zero diagonal."""
    if sparse.issparse(source) or source.shape[1:] != (3,):
        return False
    if isinstance(source, pd.DataFrame) and not isinstance(source.columns, pd.RangeIndex):
        return len(source) != 3 or not _are_among(source.columns, source.index)
    return len(source) != 3 or not _is_hollow(source)


def _is_table_of_new(source: Any, ids: pd.Index) -> bool:
    """Three columns are a table, unless they can stand for embedded objects."""
    if sparse.issparse(source) or source.shape[1:] != (3,):
        return False
    if isinstance(source, pd.DataFrame) and not isinstance(source.columns, pd.RangeIndex):
        return not _are_among(source.columns, ids)
    return len(ids) != 3


def _are_among(labels: pd.Index, ids: pd.Index) -> bool:
    return bool(normalise_ids(labels).isin(normalise_ids(ids)).all())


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
    fractions = [each for each in ids.unique() if isinstance(each, float) and not each.is_integer()]
    if fractions:
        raise SSANOVAError(
            f"Three columns are read as (first id, second id, value), but column {ids.name!r} holds "
            f"{listing(fractions, 3)}. Reorder the columns, or give such ids as text."
        )
    return ids


def _number_ids(ids: pd.Index) -> tuple[Array, pd.Index]:
    """Each id's number, and the distinct ids, sorted and spelt as they first were."""
    codes, _ = pd.factorize(normalise_ids(ids), sort=True)
    return codes, ids[np.unique(codes, return_index=True)[1]].infer_objects()


def _shared_stem(first: Any, second: Any) -> str | None:
    """The name that two id columns share: protein, for protein1 and protein2 or protein_a and protein_b."""
    if not (isinstance(first, str) and isinstance(second, str)) or first == "level_0":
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
            f"is {source.shape}. Select the three columns, make a column of ids the index, or pass the "
            "output of pdist through squareform."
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
    try:
        check_symmetric(matrix, labels, _WHAT)
    except SSANOVAError as error:
        raise SSANOVAError(
            f"{error} To count both directions as observations, pass a table of pairs."
        ) from None
    mirror = matrix[columns, rows]
    keep = (rows <= columns) | np.isnan(mirror)
    values = np.where(np.isnan(mirror), values, (values + mirror) / 2)
    return objects, rows[keep], columns[keep], values[keep]


def _entries(matrix: Any) -> tuple[Array, Array, Array]:
    """The rows, columns and values of what is not NaN and, in a sparse matrix, is stored."""
    if sparse.issparse(matrix):
        stored = sparse.coo_array(matrix, dtype=float)
        observed = ~np.isnan(stored.data)
        return stored.row[observed], stored.col[observed], stored.data[observed]
    rows, columns = np.nonzero(~np.isnan(matrix))
    return rows, columns, matrix[rows, columns]


def _without_new_columns(source: Any, ids: pd.Index) -> Any:
    """Rows cut from a whole matrix also compare the new objects with each other, which placing cannot use."""
    if not isinstance(source, pd.DataFrame):
        return source
    columns = normalise_ids(source.columns)
    return source.loc[:, columns.isin(normalise_ids(ids)) | ~columns.isin(normalise_ids(source.index))]


def _match_rectangle(source: Any, objects: Objects) -> tuple[Objects, Array]:
    """The new objects in the rows, and the position of each column among the embedded objects."""
    size = len(objects.ids)
    if isinstance(source, pd.DataFrame):
        ids = source.index.rename(objects.ids.name) if source.index.names == [None] else source.index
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
