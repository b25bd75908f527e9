"""From a user's pedigree table to people and the positions of their parents."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing, unknown_name
from ssanova.support.frames import as_pandas
from ssanova.support.ids import normalise_ids

UNKNOWN = -1
# How files write an unknown parent. Each is an ordinary id if somebody's own row has it.
_PLACEHOLDERS = (0, -1, -9, "", ".", "-", "?", "NA", "N/A", "<NA>", "nan", "NaN", "None", "NULL", "unknown")


def read_pedigree(
    table: Any, id: Hashable, father: Hashable, mother: Hashable, unrelated: Any
) -> tuple[pd.Index, Array]:
    """Everybody's id, and the positions of their two parents as an (n, 2) array, with `UNKNOWN` for none.

    People come in the table's order, then parents without a row, then the new ids among `unrelated`.
    """
    frame = as_pandas(table, "the pedigree")
    if len({id, father, mother}) < 3:
        raise SSANOVAError(
            f"id, father and mother must be three columns, not {listing([id, father, mother])}."
        )
    written = _column(frame, id)
    own = normalise_ids(written)
    _check_present(own, id)
    parent_ids = normalise_ids(_column(frame, father)), normalise_ids(_column(frame, mother))

    first_rows = ~own.duplicated()
    people = own[first_rows]
    listed = len(people)
    parents_by_row = np.empty((len(own), 2), dtype=np.intp)
    for side, ids in enumerate(parent_ids):
        people, parents_by_row[:, side] = _find_or_add(people, ids)
    if unrelated is not None:
        people, _ = _find_or_add(people, normalise_ids(_as_sequence(unrelated)), placeholders=("",))
    if len(people) == 0:
        raise SSANOVAError("The pedigree has no rows.")

    labels = _as_written(people, written[first_rows]).rename(id)
    parents = np.full((len(people), 2), UNKNOWN)
    parents[:listed] = parents_by_row[first_rows]
    if listed < len(own):
        _check_rows_agree(people.get_indexer(own), parents_by_row, parents, labels)
    _check_no_hidden_placeholder(people, parents, listed)
    return labels, parents


def _column(frame: pd.DataFrame, name: Hashable) -> pd.Index:
    if name in frame.columns:
        if frame[name].ndim > 1:
            raise SSANOVAError(f"The pedigree has more than one column named {name!r}.")
        return pd.Index(frame[name])
    levels = [level for level in frame.index.names if level is not None]
    if name in levels:
        return frame.index.get_level_values(name)
    raise unknown_name("pedigree column", name, [*levels, *frame.columns])


def _as_sequence(ids: Any) -> Any:
    if not pd.api.types.is_list_like(ids):
        raise SSANOVAError(f"unrelated= takes the ids themselves, as in data['person'], not {ids!r}.")
    return ids if hasattr(ids, "shape") else list(ids)


def _check_present(own: pd.Index, column: Hashable) -> None:
    blank = own.isna() | own.isin([""]) if own.dtype == object else own.isna()
    if blank.any():
        raise SSANOVAError(
            f"Column {column!r} of the pedigree has no id in rows {listing(np.flatnonzero(blank))}, "
            "counting from 0. Drop those rows."
        )


def _find_or_add(
    people: pd.Index, ids: pd.Index, placeholders: tuple[object, ...] = _PLACEHOLDERS
) -> tuple[pd.Index, Array]:
    """`people` followed by the new ones among `ids`, and the positions of `ids` there."""
    codes, distinct = ids.factorize()
    distinct = distinct.astype(np.int64) if distinct.dtype.kind == "i" else distinct
    positions = people.get_indexer(distinct)
    absent = np.flatnonzero(positions < 0)
    new = absent[~distinct[absent].isin(placeholders)]
    if len(new):
        positions[new] = len(people) + np.arange(len(new))
        people = pd.Index(np.concatenate([people, distinct[new]]))
    return people, np.append(positions, UNKNOWN)[codes]


def _as_written(people: pd.Index, written: pd.Index) -> pd.Index:
    """Ids that the table gave as text stay that text, so that the user can index with them."""
    if isinstance(written, pd.CategoricalIndex):
        written = written.astype(written.categories.dtype)
    if written.inferred_type != "string":
        return people
    return pd.Index([*written.tolist(), *map(str, people[len(written) :])])


def _check_rows_agree(person_by_row: Array, parents_by_row: Array, parents: Array, labels: pd.Index) -> None:
    conflicts = np.unique(person_by_row[(parents_by_row != parents[person_by_row]).any(axis=1)])
    if len(conflicts):
        raise SSANOVAError(
            f"The pedigree has rows with different parents for the same id: {listing(labels[conflicts])}. "
            "If ids restart in each family, join the family to the ids of people and parents."
        )


def _check_no_hidden_placeholder(people: pd.Index, parents: Array, listed: int) -> None:
    """One id as both father and mother is a self-pollinated plant, or else a code for unknown parents."""
    doubled = np.unique(parents[(parents[:, 0] == parents[:, 1]) & (parents[:, 0] != UNKNOWN), 0])
    suspect = doubled[(doubled >= listed) | people[doubled].isin(_PLACEHOLDERS)]
    if len(suspect):
        raise SSANOVAError(
            f"The pedigree gives {listing(people[suspect])} as both father and mother. Write unknown parents "
            "as NaN. A self-pollinated parent needs a row of its own, and an id that cannot mean unknown."
        )
