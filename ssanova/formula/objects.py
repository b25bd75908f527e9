"""Factors whose rows refer by id to people in a kinship, or to objects in a kernel or an embedding."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ssanova.embedding import Embedding
from ssanova.formula.coders import Coder
from ssanova.formula.columns import column_names, find_column, required_column
from ssanova.formula.terms import Factor
from ssanova.pedigree import Kinship
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError
from ssanova.support.ids import (
    default_ids,
    id_name,
    id_parts,
    joined_ids,
    locate_ids,
    normalise_ids,
    qualifiers,
)
from ssanova.support.matrices import check_positive_semidefinite, check_symmetric, labelled_square

MAX_KERNEL_OBJECTS = 6_000
_STRANGERS = " Add people with no known relatives by Kinship.from_pedigree(..., unrelated=ids)."


class RowIds:
    """Finds the id of each row of a table, for an object with these `labels`.

    The model's frame keeps the ids as `columns`: any family within which they are unique, and then `column`.
    An object without labels matches the fitted rows by position.
    """

    def __init__(
        self, labels: pd.Index, labelled: bool, id: str | None, data: pd.DataFrame, what: str
    ) -> None:
        self.labels, self.what, self.stated = labels, what, id is not None
        self.positional_index = None if labelled or self.stated else data.index
        if self.positional_index is None:
            own = name if (name := str(id_name(labels))) in column_names(data) else None
            self.column = str(id or own or data.index.name or f"id in {what}")
        elif len(data) == len(labels):
            self.column = f"row of {what}"
        else:
            raise SSANOVAError(
                f"{what} has no labels, so its {len(labels):,} rows must match the data's {len(data):,} by "
                "position. Give it as a DataFrame labelled by id."
            )
        self.columns = [*map(str, qualifiers(labels)), self.column]

    def of(self, data: pd.DataFrame) -> Any:
        """The ids of a table's rows."""
        return joined_ids(self.parts(data))

    def parts(self, data: pd.DataFrame) -> list[Any]:
        """A table's values for each of `columns`."""
        return id_parts(self._own(data), self.labels, partial(find_column, data), self.what)

    def _own(self, data: pd.DataFrame) -> Any:
        if self.stated or self.column in column_names(data):
            return required_column(data, self.column)
        if self.positional_index is None:
            return default_ids(self.labels, partial(find_column, data), data.index, self.what)
        if not data.index.equals(self.positional_index):
            raise SSANOVAError(
                f"{self.what} has no labels, so new rows cannot be matched to it. Fit with a DataFrame "
                "labelled by id, or leave this term out with terms=."
            )
        return np.arange(len(data))


class ObjectCoder(Coder):
    """Each row's position in `source`: a Kinship or a kernel matrix."""

    def __init__(self, source: Any, ids: RowIds) -> None:
        self.source, self.ids, self.columns = source, ids, ids.columns
        self._remedy = _STRANGERS if isinstance(source, Kinship) else ""

    def gather(self, data: pd.DataFrame) -> dict[str, Any]:
        """The columns that it needs, from wherever the table keeps them."""
        return dict(zip(self.columns, self.ids.parts(data), strict=True))

    def encode(self, frame: pd.DataFrame) -> Array:
        return locate_ids(self.ids.of(frame), self.ids.labels, self.ids.what, self._remedy)


class EmbeddingCoder(ObjectCoder):
    """Each row's coordinates. An object that is new to the embedding brings its own, from `place`."""

    def gather(self, data: pd.DataFrame) -> dict[str, Any]:
        axes = self.source.columns
        if not axes.isin(data.columns).all():
            return super().gather(data)
        try:
            ids = super().gather(data)
        except SSANOVAError:
            ids = dict.fromkeys(self.columns, np.full(len(data), "new"))
        return ids | {self._placed(axis): data[axis].array for axis in axes}

    def _placed(self, axis: str) -> str:
        return f"{axis} in {self.ids.what}"

    def encode(self, frame: pd.DataFrame) -> Array:
        placed = [self._placed(axis) for axis in self.source.columns]
        if placed[0] not in frame:
            return self.source.to_numpy()[super().encode(frame)]
        coordinates = frame[placed].to_numpy(float, na_value=np.nan, copy=True)
        known = normalise_ids(self.ids.of(frame)).isin(normalise_ids(self.ids.labels))
        known |= np.isnan(coordinates).any(axis=1)
        coordinates[known] = self.source.to_numpy()[super().encode(frame[known])]
        return coordinates


def check_kernel_size(size: int, what: str) -> None:
    if size > MAX_KERNEL_OBJECTS:
        raise SSANOVAError(f"{what} has {size:,} objects; the limit is {MAX_KERNEL_OBJECTS:,}.")


def object_coder(factor: Factor, source: Any, id: str | None, data: pd.DataFrame) -> ObjectCoder:
    """The coder for `ped(source)`, `kernel(source)` or `s(source)`."""
    what = factor.label
    if factor.call == "ped":
        kinship = Kinship(source)
        return ObjectCoder(kinship, RowIds(kinship.ids, kinship.labelled, id, data, what))
    if isinstance(source, Embedding) and factor.call == "s":
        if isinstance(source.coordinates.dtypes.iloc[0], pd.SparseDtype):
            raise SSANOVAError(
                f'For the embedding of a pedigree, write ped(kinship, kind="matern"), not {what}.'
            )
        return EmbeddingCoder(source.coordinates.copy(), RowIds(source.ids, source.labelled, id, data, what))
    if isinstance(source, Kinship | Embedding):
        right = "ped" if isinstance(source, Kinship) else "s"
        raise SSANOVAError(f"{what} takes a matrix. For this {type(source).__name__}, write {right}(...).")
    check_kernel_size(max(getattr(source, "shape", ()), default=0), what)
    values, labels = labelled_square(source, what)
    matrix = values if isinstance(values, np.ndarray) else values.toarray()
    check_symmetric(matrix, labels, what)
    matrix = (matrix + matrix.T) / 2
    check_positive_semidefinite(matrix, what)
    rows = pd.RangeIndex(len(matrix)) if labels is None else labels
    return ObjectCoder(matrix, RowIds(rows, labels is not None, id, data, what))
