"""Factors whose rows refer by id to people in a kinship, or to objects in a kernel or an embedding."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from ssanova.embedding import Embedding
from ssanova.formula.coders import Coder
from ssanova.formula.columns import kind_of
from ssanova.formula.terms import Factor
from ssanova.pedigree import Kinship
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, unknown_name
from ssanova.support.ids import locate_ids, normalise_ids
from ssanova.support.matrices import check_positive_semidefinite, check_symmetric, labelled_square

MAX_KERNEL_OBJECTS = 6_000


class RowIds:
    """Finds the id of each row of a table, for an object with these `labels`.

    The ids are the column `id` if given; else the column or index with the name of the labels; else the index,
    if it is named or holds text. Without labels, rows match by position.
    """

    def __init__(
        self, labels: pd.Index, labelled: bool, id: str | None, data: pd.DataFrame, what: str
    ) -> None:
        self.labels, self.what = labels, what
        names = [str(name) for name in [*data.columns, *data.index.names] if name is not None]
        if id is not None and id not in names:
            raise unknown_name("id column", id, names)
        self.positional_index = None if labelled or id is not None else data.index
        if self.positional_index is not None and len(data) != len(labels):
            raise SSANOVAError(
                f"{what} has no labels, so its {len(labels):,} rows must match the data's {len(data):,} by "
                "position. Give it as a DataFrame labelled by id."
            )
        self.stated = id is not None
        candidates = [
            id,
            labels.name if str(labels.name) in names else None,
            data.index.name,
            f"id in {what}",
        ]
        self.column = str(next(name for name in candidates if name is not None))
        if self.positional_index is not None:
            self.column = f"row of {what}"

    def of(self, data: pd.DataFrame) -> Any:
        """The ids of a table's rows."""
        index = data.index
        for name in data.columns[data.columns.map(str) == self.column]:
            return data[name].array
        if self.positional_index is not None:
            if not index.equals(self.positional_index):
                raise SSANOVAError(
                    f"{self.what} has no labels, so new rows cannot be matched to it. Fit with a DataFrame "
                    "labelled by id, or leave this term out with terms=."
                )
            return np.arange(len(data))
        if self.column in index.names:
            return index.get_level_values(self.column).array
        is_id = index.nlevels == 1 and (index.name is not None or kind_of(index.to_series()) == "label")
        if not self.stated and (is_id or normalise_ids(index).equals(normalise_ids(self.labels))):
            return index.array
        wanted = f"a column {self.column!r}" if not self.column.startswith("id in") else "an id column"
        raise SSANOVAError(
            f"Cannot match the rows to {self.what}: the data lack {wanted}, and row numbers are not ids. Name "
            "the column of ids with id=, or set it as the index."
        )


class ObjectCoder(Coder):
    """Each row's position in `source`: a Kinship or a kernel matrix."""

    def __init__(self, source: Any, ids: RowIds) -> None:
        self.source, self.ids, self.columns = source, ids, [ids.column]

    def gather(self, data: pd.DataFrame) -> dict[str, Any]:
        """The columns that it needs, from wherever the table keeps them."""
        return {self.ids.column: self.ids.of(data)}

    def encode(self, frame: pd.DataFrame) -> Array:
        return locate_ids(frame[self.ids.column], self.ids.labels, self.ids.what)


class EmbeddingCoder(ObjectCoder):
    """Each row's coordinates. An object that is new to the embedding brings its own, from `place`."""

    def gather(self, data: pd.DataFrame) -> dict[str, Any]:
        axes = self.source.columns
        if not axes.isin(data.columns).all():
            return super().gather(data)
        try:
            ids = self.ids.of(data)
        except SSANOVAError:
            ids = np.full(len(data), "new")
        return {self.ids.column: ids} | {self._placed(axis): data[axis].array for axis in axes}

    def _placed(self, axis: str) -> str:
        return f"{axis} in {self.ids.what}"

    def encode(self, frame: pd.DataFrame) -> Array:
        placed = [self._placed(axis) for axis in self.source.columns]
        if placed[0] not in frame:
            return self.source.to_numpy()[super().encode(frame)]
        coordinates = frame[placed].to_numpy(float, na_value=np.nan, copy=True)
        known = normalise_ids(frame[self.ids.column]).isin(normalise_ids(self.ids.labels))
        known |= np.isnan(coordinates).any(axis=1)
        coordinates[known] = self.source.to_numpy()[super().encode(frame[known])]
        return coordinates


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
    if (size := max(getattr(source, "shape", ()), default=0)) > MAX_KERNEL_OBJECTS:
        raise SSANOVAError(f"{what} has {size:,} objects; the limit is {MAX_KERNEL_OBJECTS:,}.")
    values, labels = labelled_square(source, what)
    matrix = values.toarray() if scipy.sparse.issparse(values) else values
    check_symmetric(matrix, labels, what)
    matrix = (matrix + matrix.T) / 2
    check_positive_semidefinite(matrix, what)
    rows = pd.RangeIndex(len(matrix)) if labels is None else labels
    return ObjectCoder(matrix, RowIds(rows, labels is not None, id, data, what))
