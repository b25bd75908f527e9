"""Putting the rows of several inputs in one order: pandas objects by index, labelled matrices by id."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ssanova.dependence.distances import Distances
from ssanova.dependence.values import as_frame, check_complete, numeric_rows
from ssanova.pedigree import Kinship
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing, unknown_name
from ssanova.support.ids import (
    counts_rows,
    default_ids,
    id_name,
    id_parts,
    joined_ids,
    locate_ids,
    normalise_ids,
)

Block = Array | Distances | Kinship
Groups = Array | Kinship
_Square = Distances | Kinship
_ID, _GROUPS = "id=", "groups="


@dataclass
class Aligned:
    """Blocks whose rows correspond, and the rows' groups: a code for each, or the kinship among them."""

    blocks: list[Block]
    groups: Groups | None


def align(blocks: Mapping[str, Any], id: Any = None, groups: Any = None) -> Aligned:
    """Check the user's inputs and match their rows. The keys of `blocks` name them in errors."""
    options = {_ID: id, _GROUPS: groups}
    given = dict(blocks) | {what: value for what, value in options.items() if not _is_name(value)}
    frames = {what: as_frame(value, what) for what, value in given.items() if not isinstance(value, _Square)}
    squares = {what: value for what, value in given.items() if isinstance(value, _Square)}
    by_id = {what: square for what, square in squares.items() if _has_ids(square, id)}
    if _ID in squares or isinstance(groups, Distances):
        raise SSANOVAError(
            "id= and groups= take a name or a value for each row; groups= also takes a Kinship."
        )
    if id is not None and not by_id:
        raise SSANOVAError("id= matches rows to a Kinship or Distances labelled by id, but there is none.")

    indexes = {what: _row_labels(value) for what, value in given.items() if what not in by_id}
    index, orders = _common_index(indexes)
    frames |= {what: frames[what].take(order) for what, order in orders.items() if what in frames}
    squares |= {what: squares[what].subset(order) for what, order in orders.items() if what in squares}
    _check_lengths({what: len((frames | squares)[what]) for what in indexes})

    columns = _RowColumns(frames, index)
    labels = {what: columns.option(what, value) for what, value in options.items() if what not in squares}
    if by_id:
        ids = labels[_ID] if id is not None else _unstated_ids(by_id, columns)
        squares |= {what: _by_id(square, ids, columns, what) for what, square in by_id.items()}
    _check_lengths({what: len(value) for what, value in (frames | squares).items()})

    ready = [squares[what] if what in squares else numeric_rows(columns.rest(what), what) for what in blocks]
    if isinstance(groups, Kinship):
        return Aligned(ready, squares[_GROUPS])  # type: ignore[arg-type]
    return Aligned(ready, None if groups is None else pd.factorize(labels[_GROUPS])[0])


class _RowColumns:
    """Finds ids and groups among the inputs' columns and index levels. A column so used is no longer data."""

    def __init__(self, frames: dict[str, pd.DataFrame], index: pd.Index | None) -> None:
        self.frames, self.index = frames, index
        self.used: list[Hashable] = []

    def option(self, what: str, value: Any) -> Any:
        """The rows' values for `id=` or `groups=`."""
        if value is None:
            return None
        if _is_name(value):
            column = self.named(value)
            if column is None:
                error = unknown_name("column or index level", value, self.names())
                raise SSANOVAError(f"{error} Or pass the values themselves, as {what}data[{value!r}].")
        elif self.frames[what].shape[1] == 1:
            column = self.frames[what].iloc[:, 0]
        else:
            raise SSANOVAError(f"{what} must be one column, but it has {self.frames[what].shape[1]}.")
        check_complete(column, what)
        return column

    def named(self, name: Hashable) -> pd.Series | None:
        """The column or index level called `name`, if there is one."""
        found = [column for frame in self.frames.values() for key, column in frame.items() if key == name]
        if found:
            self.used.append(name)
            if not all(normalise_ids(other).equals(normalise_ids(found[0])) for other in found[1:]):
                raise SSANOVAError(
                    f"The inputs disagree on their column {name!r}. To match their rows by it, make it "
                    f"the index of each with set_index({name!r})."
                )
            return found[0]
        if self.index is not None and name in self.index.names:
            return pd.Series(self.index.get_level_values(name), index=self.index)
        return None

    def rest(self, what: str) -> pd.DataFrame:
        """An input without its columns of ids and groups."""
        frame = self.frames[what]
        return frame.loc[:, ~frame.columns.isin(self.used)] if self.used else frame

    def names(self) -> list[Hashable]:
        levels = [] if self.index is None else [name for name in self.index.names if name is not None]
        return list(dict.fromkeys([*(name for frame in self.frames.values() for name in frame), *levels]))


def _is_name(value: Any) -> bool:
    return value is None or np.isscalar(value)


def _has_ids(square: _Square, id: Any) -> bool:
    """Distances labelled by row numbers are matched by index, as the frame that they came from would be."""
    return square.labelled and (isinstance(square, Kinship) or id is not None or not counts_rows(square.ids))


def _row_labels(value: Any) -> pd.Index | None:
    if isinstance(value, pd.Series | pd.DataFrame):
        return value.index
    return value.ids if isinstance(value, _Square) and value.labelled else None


def _common_index(indexes: dict[str, pd.Index | None]) -> tuple[pd.Index | None, dict[str, Array]]:
    """The first input's index, and the order that matches it for each input whose own differs."""
    labelled = {what: index for what, index in indexes.items() if index is not None}
    if not labelled:
        return None, {}
    first, index = next(iter(labelled.items()))
    orders = {
        what: _matching_order(index, other, f"{first} and {what}")
        for what, other in labelled.items()
        if not other.equals(index)
    }
    bare = [what for what in indexes if what not in labelled]
    if orders and bare:
        raise SSANOVAError(
            f"The rows of {first} and {next(iter(orders))} are in different orders, and {bare[0]} has no "
            "index to say which it follows. Give it an index, or sort the inputs alike."
        )
    # An index that is named in any input is named for all.
    names = next((other.names for other in labelled.values() if any(other.names)), index.names)
    return (index.set_names(names) if len(names) == index.nlevels else index), orders


def _matching_order(index: pd.Index, other: pd.Index, both: str) -> Array:
    remedy = "Select the same rows in both, or pass .to_numpy() to match them by position."
    if not (index.is_unique and other.is_unique):
        raise SSANOVAError(
            f"The indexes of {both} differ and repeat labels, so rows cannot be matched. {remedy}"
        )
    ours, theirs = normalise_ids(index), normalise_ids(other)
    if not (ours.is_unique and theirs.is_unique):
        ours, theirs = index.to_flat_index(), other.to_flat_index()
    order = theirs.get_indexer(ours)
    if len(index) != len(other) or (order < 0).any():
        unmatched = [*ours[order < 0], *theirs[~theirs.isin(ours)]]
        raise SSANOVAError(
            f"The indexes of {both} do not match ({len(index):,} and {len(other):,} rows): only one has "
            f"{listing(unmatched, 5)}. {remedy}"
        )
    return order


def _check_lengths(lengths: dict[str, int]) -> None:
    counts = ", ".join(f"{what} has {length:,}" for what, length in lengths.items())
    if len(set(lengths.values())) > 1:
        raise SSANOVAError(
            f"The inputs must have the same number of rows, but {counts}. "
            "To pick rows from a larger Kinship or Distances with labels, give each row's id as id=."
        )
    if min(lengths.values(), default=2) < 2:
        raise SSANOVAError(f"Distance correlation needs at least 2 rows, but {counts}.")


def _unstated_ids(squares: dict[str, _Square], columns: _RowColumns) -> Any:
    """The rows' ids when the user names none. Rows without any labels follow the first matrix."""
    found = [what for what, square in squares.items() if id_name(square.ids) in columns.names()]
    what = (found or list(squares))[0]
    labels = squares[what].ids
    if found or columns.index is not None:
        return default_ids(labels, columns.named, columns.index, what)
    if columns.frames and not all(
        normalise_ids(s.ids).equals(normalise_ids(labels)) for s in squares.values()
    ):
        raise SSANOVAError(
            f"The ids of {' and '.join(squares)} differ, and {next(iter(columns.frames))} has no index to "
            "say which it follows. Give each row's id as id=."
        )
    return labels


def _by_id(square: _Square, ids: Any, columns: _RowColumns, what: str) -> _Square:
    ids = joined_ids(id_parts(ids, square.ids, columns.named, what))
    if square.ids.equals(ids if isinstance(ids, pd.Index) else pd.Index(ids)):
        return square
    return square.subset(locate_ids(ids, square.ids, what))
