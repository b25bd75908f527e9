"""The public `Kinship`."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ssanova.pedigree import drawing, graph
from ssanova.pedigree.coefficients import kinship_coefficients
from ssanova.pedigree.descent import Descent
from ssanova.pedigree.generations import generation_numbers
from ssanova.pedigree.ready_made import MAX_DENSE_PEOPLE, read_kinship, read_relationship
from ssanova.pedigree.table import Pedigree, read_pedigree
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing
from ssanova.support.frames import as_pandas
from ssanova.support.ids import locate_ids, normalise_ids, values_by_id
from ssanova.support.matrices import connected_blocks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Kinship:
    """Kinship coefficients φ: 0.5 with oneself, 0.25 with a parent or sibling, 0 with a stranger.

    Parameters
    ----------
    matrix : DataFrame, array or sparse matrix
        Symmetric, positive semi-definite φ. A DataFrame's labels are the ids, and its columns may be in any
        order. Other matrices are matched to data by position.
    inbred : bool
        Says that a diagonal near 1 is φ of inbred lines. Otherwise it could as well be 2φ, and is refused.

    Attributes
    ----------
    ids : pandas.Index
        The people, in the order of `matrix`. With `family=`, a MultiIndex of family and id.
    descent : Descent or None
        The sparse factors of 2φ, if it came from a pedigree table.
    labelled : bool
        False if the matrix came without ids, so that `ids` only counts its rows.
    repair : str or None
        What `from_relationship` did to make the matrix positive semi-definite, if anything.

    See Also
    --------
    Kinship.from_pedigree : Compute φ from each person's parents.
    Kinship.from_relationship : Take 2φ, or a genomic relationship matrix.
    """

    ids: pd.Index
    descent: Descent | None
    labelled: bool
    repair: str | None
    _table: tuple[Pedigree, Array] | None = None  # The whole pedigree, and these people's positions in it.

    def __init__(self, matrix: Any, inbred: bool = False) -> None:
        if isinstance(matrix, Kinship):
            vars(self).update(vars(matrix))
        else:
            self.matrix, self.ids, self.labelled = read_kinship(matrix, inbred)
            self.descent = self.repair = None

    @classmethod
    def from_relationship(cls, matrix: Any) -> Self:
        """Take the additive relationship matrix 2φ, or an estimate of it from markers.

        Parameters
        ----------
        matrix : DataFrame, array or sparse matrix
            Labelled as for `Kinship`. If it is slightly indefinite, as missing genotypes leave it, its
            negative eigenvalues are set to zero, and `repair` says so.

        Returns
        -------
        Kinship
        """
        if isinstance(matrix, Kinship):
            return cls(matrix)
        (coefficients, ids, labelled), repair = read_relationship(matrix)
        return cls._trusted(matrix=coefficients, ids=ids, labelled=labelled, repair=repair)

    @classmethod
    def from_pedigree(
        cls,
        table: Any,
        id: Hashable,
        father: Hashable,
        mother: Hashable,
        unrelated: Any = None,
        *,
        family: Hashable | None = None,
        twins: Hashable | None = None,
    ) -> Self:
        """Compute kinship from a table with a row for each person, in any order.

        Parameters
        ----------
        table : DataFrame
            A pandas, polars or Arrow table.
        id, father, mother : str
            Its columns. An unknown parent is NaN, 0 or "". A parent without a row is added as a founder.
        unrelated : sequence of ids, optional
            Those that the table lacks are added as people without relatives. With `family`, give a table
            that has both columns.
        family : str, optional
            The column within which ids are unique, as in a PLINK file. Data are then matched on both.
        twins : str, optional
            A column whose value identical twins share. It is missing or 0 for everyone else.

        Returns
        -------
        Kinship
            With `ids` named after the `id` column.
        """
        pedigree = read_pedigree(table, id, father, mother, unrelated, family, twins)
        ids, parents, first_twin = pedigree
        descent = Descent.of(parents, generation_numbers(parents, ids), first_twin)
        return cls._trusted(ids=ids, labelled=True, descent=descent, _table=(pedigree, np.arange(len(ids))))

    @classmethod
    def _trusted(cls, **attributes: Any) -> Self:
        kinship = cls.__new__(cls)
        vars(kinship).update({"descent": None, "repair": None} | attributes)
        return kinship

    @cached_property
    def matrix(self) -> csr_array:
        """φ, as a sparse matrix. A pedigree forms it on first use, if it has at most 100 million entries."""
        assert self.descent is not None
        return kinship_coefficients(self.descent)

    @cached_property
    def families(self) -> Array:
        """Each person's family, numbered from 0: those linked by a chain of non-zero coefficients."""
        if self.descent is None:
            return connected_blocks(self.matrix)
        return pd.factorize(self.descent.families[self.descent.genomes])[0]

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
        shared = {"ids": self.ids[positions], "labelled": self.labelled, "repair": self.repair}
        if self.descent is not None and self._table is not None:
            pedigree, places = self._table
            descent = self.descent.subset(positions)
            return self._trusted(**shared, descent=descent, _table=(pedigree, places[positions]))
        matrix = self.matrix[positions][:, positions]
        matrix.sort_indices()
        return self._trusted(**shared, matrix=matrix)

    def loc(self, ids: Any) -> Self:
        """The kinship among the people with these ids, each once, in the order given.

        Parameters
        ----------
        ids : sequence of ids, or DataFrame
            With `family=`, (family, id) pairs. A table gives the columns that have the names of `ids`.

        Returns
        -------
        Kinship
            People stay related through ancestors who are left out.
        """
        if hasattr(ids, "columns"):
            table = as_pandas(ids, "the ids")
            if not set(self.ids.names) <= set(table.columns):
                raise SSANOVAError(f"A table of ids needs the columns {listing(self.ids.names)}.")
            ids = table.set_index(list(self.ids.names)).index
        elif not hasattr(ids, "shape") or not np.ndim(ids):
            ids = list(ids) if pd.api.types.is_list_like(ids) and np.iterable(ids) else [ids]
        return self.subset(pd.unique(locate_ids(ids, self.ids, "the kinship")))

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

    def plot(self, family: Any = None, *, by: Any = None, sex: Any = None, ax: Axes | None = None) -> Figure:
        """Draw a family's pedigree, of at most 150 people with their ancestors.

        Parameters
        ----------
        family : optional
            A value of the `family=` column if there was one, or else a number in `families`. By default, all.
        by : Series, dict or sequence, optional
            A trait that shades the symbols. A Series or dict is matched by id, and may leave people out.
        sex : Series, dict or sequence, optional
            "M" or 1 for a square, "F" or 2 for a circle. A parent's sex is known without it.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure
        """
        if self._table is None:
            raise SSANOVAError(
                "A matrix does not say who the parents are. Use Kinship.from_pedigree, or .plot_graph()."
            )
        pedigree, places = self._table
        by, sex = self._by_id(by, "by="), self._by_id(sex, "sex=")
        return drawing.plot_pedigree(pedigree, places[self._members(family)], by, sex, ax)

    def plot_graph(self, family: Any = None, *, ax: Axes | None = None) -> Figure:
        """Draw the relationship graph of at most 20 people.

        Relatives are joined by a line that shows their dissimilarity −2·log2(2φ), and strangers by dashes.

        Parameters
        ----------
        family : optional
            As for `plot`.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure
        """
        members = self._members(family)
        graph.check_size(len(members))
        chosen = self.subset(members[np.argsort(self.families[members], kind="stable")])
        return graph.plot_graph(chosen.to_frame(), ax)

    def _members(self, family: Any) -> Array:
        if not len(self):
            raise SSANOVAError("There is nobody to draw: the kinship is empty.")
        if family is None:
            return np.arange(len(self))
        named = self.ids.nlevels > 1
        homes = self.ids.get_level_values(0) if named else pd.Index(self.families)
        members = np.flatnonzero(normalise_ids(homes).isin(normalise_ids([family] * np.isscalar(family))))
        if not len(members):
            raise SSANOVAError(
                f"There is no family {family!r:.40}. Give one of {listing(homes.unique())}, as in "
                f"{f'the column {homes.name!r}' if named else '.families'}, or choose people with .loc(ids)."
            )
        return members

    def _by_id(self, values: Any, what: str) -> Any:
        """A sequence follows `ids`, while a drawing also holds ancestors."""
        if values is None or isinstance(values, pd.Series | Mapping):
            return values
        return values_by_id(values, self.ids, what).set_axis(self.ids)

    def _dense(self) -> Array:
        if len(self) > MAX_DENSE_PEOPLE:
            raise SSANOVAError(
                f"A dense table of {len(self):,} people would take {8e-9 * len(self) ** 2:,.1f} GB; "
                f"the limit is {MAX_DENSE_PEOPLE:,} people. Use the sparse .matrix, or take a .loc(ids)."
            )
        return self.matrix.toarray()

    def _frame(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, index=self.ids, columns=self.ids, copy=False)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        sizes = np.bincount(self.families)
        return (
            f"Kinship(people={len(self):,}, families={len(sizes):,}, largest family={sizes.max(initial=0):,})"
        )
