"""From a user's pedigree table to people and the positions of their parents."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ssanova.pedigree.generations import UNKNOWN
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing, unknown_name
from ssanova.support.frames import as_pandas
from ssanova.support.ids import normalise_ids

# How files write an unknown parent. Each is an ordinary id if somebody's own row has it.
_PLACEHOLDERS = (0, -1, -9, "", ".", "-", "?", "NA", "N/A", "<NA>", "nan", "NaN", "None", "NULL", "unknown")
_MOST_IN_A_BIRTH = 3
_NOT_IDENTICAL = ("dz", "dizygotic", "fraternal")


class Pedigree(NamedTuple):
    """People in the table's order, then parents without a row, then the new ids among `unrelated`."""

    ids: pd.Index
    parents: Array  # The positions of each person's father and mother, or UNKNOWN.
    first_twin: Array  # A person's own position, or that of the first of their identical twins.


def read_pedigree(
    table: Any,
    id: Hashable,
    father: Hashable,
    mother: Hashable,
    unrelated: Any,
    family: Hashable | None,
    twins: Hashable | None,
) -> Pedigree:
    """Check the table, and find each parent and twin among its people."""
    frame = as_pandas(table, "the pedigree")
    if len({id, father, mother}) < 3:
        raise SSANOVAError(
            f"id, father and mother must be three columns, not {listing([id, father, mother])}."
        )
    if family in (id, father, mother):
        raise SSANOVAError(f"family= needs a column of its own, but {family!r} holds people's ids.")
    extra_families, extra = _unrelated(unrelated, family, id)
    names = _Codes(frame, id)
    own, *others = (names.of_rows, *(names.add(_column(frame, parent)) for parent in (father, mother)))
    others.append(names.add(extra))
    if family is not None:
        families = _Codes(frame, family)
        homes = [families.of_rows] * 3 + [families.add(extra_families)]
        own, *others = (
            np.where((home == UNKNOWN) | (code == UNKNOWN), UNKNOWN, home * len(names.values) + code)
            for home, code in zip(homes, [own, *others], strict=True)
        )

    person_by_row, listed = pd.factorize(own)
    people, parents_by_row = pd.Index(listed), np.empty((len(own), 2), dtype=np.intp)
    for side in range(2):
        people, parents_by_row[:, side] = _find_or_add(people, names.known(others[side], listed))
    people, _ = _find_or_add(people, names.known(others[2], listed, placeholders=("",)))
    if len(people) == 0:
        raise SSANOVAError("The pedigree has no rows.")

    home, name = np.divmod(people.to_numpy(), len(names.values))
    labels = names.as_written()[name].infer_objects()
    if family is not None:
        labels = pd.MultiIndex.from_arrays([families.as_written()[home], labels])
    parents = np.full((len(people), 2), UNKNOWN)
    parents[person_by_row] = parents_by_row
    if len(listed) < len(own):
        _check_rows_agree(person_by_row, parents_by_row, labels, "parents")
        if family is None:
            _check_repeats_are_copies(frame, person_by_row, labels, [id, father, mother])
    _check_no_hidden_placeholder(names.values[name], parents, len(listed))
    first_twin = np.arange(len(people))
    if twins is not None:
        sets = _twin_sets(_column(frame, twins), home[person_by_row])
        _check_rows_agree(person_by_row, sets[:, None], labels, "twins")
        marked = pd.Series(person_by_row[sets != UNKNOWN])
        first_twin[marked] = marked.groupby(sets[sets != UNKNOWN]).transform("min")
        _check_twins_share_parents(first_twin, parents, labels, twins)
    return Pedigree(labels, parents, first_twin)


class _Codes:
    """Numbers for the distinct ids of one column, and then for those that other columns add."""

    def __init__(self, frame: pd.DataFrame, column: Hashable) -> None:
        written = _column(frame, column)
        ids = normalise_ids(written)
        _check_present(ids, column)
        self.of_rows, self.values = ids.factorize()
        self._column, self._written = column, written[~ids.duplicated()]

    def add(self, ids: Any) -> Array:
        """The numbers of more ids, with `UNKNOWN` for a missing one."""
        self.values, codes = _find_or_add(self.values, normalise_ids(ids))
        return codes

    def known(self, keys: Array, listed: Array, placeholders: tuple[object, ...] = _PLACEHOLDERS) -> pd.Index:
        """People's `keys`, with NA for a placeholder that is not among the `listed` keys.

        A key is the number of an id plus that of a family times the count of ids.
        """
        unknown = keys == UNKNOWN
        doubtful = np.flatnonzero(self.values.isin(placeholders)[keys % max(len(self.values), 1)])
        unknown[doubtful] |= ~np.isin(keys[doubtful], listed)
        return pd.Index(pd.arrays.IntegerArray(keys, unknown))

    def as_written(self) -> pd.Index:
        """Ids that the table gave as text stay that text, so that the user can index with them."""
        written = self._written
        if isinstance(written, pd.CategoricalIndex):
            written = written.astype(written.categories.dtype)
        if written.inferred_type != "string":
            return self.values.rename(self._column)
        return pd.Index([*written.tolist(), *map(str, self.values[len(written) :])], name=self._column)


def _column(frame: pd.DataFrame, name: Hashable) -> pd.Index:
    if name in frame.columns:
        if frame[name].ndim > 1:
            raise SSANOVAError(f"The pedigree has more than one column named {name!r}.")
        return pd.Index(frame[name])
    levels = [level for level in frame.index.names if level is not None]
    if name in levels:
        return frame.index.get_level_values(name)
    raise unknown_name("pedigree column", name, [*levels, *frame.columns])


def _unrelated(ids: Any, family: Hashable | None, id: Hashable) -> tuple[Any, Any]:
    """The families and the ids that `unrelated=` gives."""
    if ids is None:
        return [], []
    if family is None:
        if not pd.api.types.is_list_like(ids):
            raise SSANOVAError(f"unrelated= takes the ids themselves, as in data['person'], not {ids!r}.")
        return [], ids if hasattr(ids, "shape") else list(ids)
    if hasattr(ids, "columns"):
        frame = as_pandas(ids, "unrelated=")
        if {family, id} <= set(frame.columns):
            return frame[family], frame[id]
    elif pd.api.types.is_list_like(ids):
        pairs = list(ids)
        if all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
            return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    raise SSANOVAError(f"With family=, unrelated= takes families and ids, as in data[{[family, id]!r}].")


def _check_present(own: pd.Index, column: Hashable) -> None:
    blank = own.isna() | own.isin([""]) if own.dtype == object else own.isna()
    if blank.any():
        raise SSANOVAError(
            f"Column {column!r} of the pedigree has no id in rows {listing(np.flatnonzero(blank))}, "
            "counting from 0. Drop those rows."
        )


def _find_or_add(known: pd.Index, ids: pd.Index) -> tuple[pd.Index, Array]:
    """`known` followed by the new ones among `ids`, and the positions of `ids` there."""
    codes, distinct = ids.factorize()
    distinct = distinct.astype(np.int64) if distinct.dtype.kind == "i" else distinct
    positions = known.get_indexer(distinct)
    if len(new := np.flatnonzero(positions < 0)):
        positions[new] = len(known) + np.arange(len(new))
        known = pd.Index(np.concatenate([known, distinct[new]]))
    return known, np.append(positions, UNKNOWN)[codes]


def _twin_sets(column: pd.Index, families: Array) -> Array:
    """A number for each row that its identical twins share, or `UNKNOWN`."""
    codes, marks = normalise_ids(column).factorize()
    if wrong := [m for m in marks if isinstance(m, bool) or str(m).lower() in _NOT_IDENTICAL]:
        raise SSANOVAError(
            f"The twins column {column.name!r} holds {listing(wrong)}. Give each set of identical twins "
            "a code of its own, and leave it missing for everyone else, fraternal twins too."
        )
    single = np.append(marks.isin(_PLACEHOLDERS), True)[codes]
    sets = np.where(single, UNKNOWN, families * len(marks) + codes)
    is_flag = [str(mark) for mark in marks[~marks.isin(_PLACEHOLDERS)]] == ["1"]
    if is_flag and (size := np.unique(sets[~single], return_counts=True)[1].max()) > _MOST_IN_A_BIRTH:
        raise SSANOVAError(
            f"The twins column {column.name!r} is 1 for {size:,} people, as a flag would be. Give each set "
            "of identical twins a code of its own. If these are all one clone, use another code than 1."
        )
    return sets


def _disagreeing(person_by_row: Array, values: Array) -> Array:
    """The people whose rows of `values` are not all the same."""
    _, first, places = np.unique(person_by_row, return_index=True, return_inverse=True)
    return np.unique(person_by_row[(values != values[first[places]]).any(axis=1)])


def _check_rows_agree(person_by_row: Array, values: Array, labels: pd.Index, what: str) -> None:
    if len(conflicts := _disagreeing(person_by_row, values)):
        restart = "If ids restart in each family, name its column as family=."
        raise SSANOVAError(
            f"The pedigree has rows with different {what} for the same id: {listing(labels[conflicts])}. "
            + ("Keep one row for each person." if labels.nlevels > 1 else restart)
        )


def _check_repeats_are_copies(
    frame: pd.DataFrame, person_by_row: Array, labels: pd.Index, compared: list[Hashable]
) -> None:
    """Families that number their members alike would otherwise merge into one without a sign."""
    repeated = np.bincount(person_by_row)[person_by_row] > 1
    levels = [(name, _column(frame, name)) for name in frame.index.names if name is not None]
    for name, column in [*frame.items(), *levels]:
        if name in compared:
            continue
        codes = pd.Series(column.array[repeated]).astype(str).factorize()[0]  # As text, lists can be hashed.
        if len(conflicts := _disagreeing(person_by_row[repeated], codes[:, None])):
            raise SSANOVAError(
                f"The pedigree repeats the ids {listing(labels[conflicts])} in rows that differ in {name!r}. "
                "If ids restart in each family, name its column as family=. If the rows are visits of "
                f"the same people, pass only table[{compared!r}]."
            )


def _check_twins_share_parents(first_twin: Array, parents: Array, labels: pd.Index, column: Hashable) -> None:
    if len(odd := np.flatnonzero((parents != parents[first_twin]).any(axis=1))):
        raise SSANOVAError(
            f"Column {column!r} makes {listing(labels[[first_twin[odd[0]], odd[0]]])} identical twins, but "
            "their parents differ. Give each set of twins a code of its own, and leave it missing for others."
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
