"""The public `Embedding`."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from ssanova.embedding import plots
from ssanova.embedding.placement import place_point
from ssanova.embedding.problems import Fit, PairProblem, PedigreeProblem
from ssanova.embedding.reading import Objects, positive_number, read_new
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing, warn
from ssanova.support.ids import distinct_ids
from ssanova.support.progress import progress_bar
from ssanova.support.threads import single_threaded_blas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PLACING_DIMENSION = 2_000


class Embedding:
    """Objects as points whose squared distances fit their dissimilarities. `rke` makes one.

    Attributes
    ----------
    ids : pandas.Index
        The objects.
    labelled : bool
        False if they came as a bare array, so that `ids` only counts its rows.
    dimension : int
        The number of dimensions kept.
    lam : float
        λ.
    objective : float
        The absolute misfit of the fitted kernel, plus λ times its trace once centred.
    gap : float
        The certified relative gap: the optimum is at least `objective * (1 - gap)`.
    converged : bool
        Whether `gap` is within the tolerance asked for.
    tuning : pandas.Series or None
        If λ was tuned, the mean absolute error on held-out pairs for each value tried.
    """

    def __init__(
        self, objects: Objects, problem: PairProblem | PedigreeProblem, fit: Fit, tol: float, dimension: int
    ) -> None:
        self._problem, self._fit, self._tol = problem, fit, tol
        self._factor = fit.factor if fit.factor.shape[1] else np.zeros((len(objects.ids), 1))
        self.ids, self.labelled = objects.ids, objects.labelled
        self.dimension = min(max(1, int(dimension)), self._factor.shape[1])
        self.lam, self.objective, self.gap, self.tuning = fit.lam, fit.objective, fit.gap, fit.tuning
        self.converged = fit.gap <= tol

    @cached_property
    def coordinates(self) -> pd.DataFrame:
        """A row for each object, with the dimensions kept as z1, z2, ... Sparse if fitted by family."""
        return _frame(self._factor[:, : self.dimension], self.ids, self._axes(self.dimension))

    @cached_property
    def kernel(self) -> pd.DataFrame:
        """The fitted R, before any dimension is dropped. Sparse and not centred if fitted by family."""
        as_fitted = self._fit.by_family is not None and len(self) == self._fit.factor.shape[0]
        factor: Any = self._fit.by_family if as_fitted else self._factor
        return _frame(factor @ factor.T, self.ids, self.ids)

    @property
    def eigenvalues(self) -> pd.Series:
        """The non-zero eigenvalues of the fitted R, largest first, kept or not."""
        values = self._fit.eigenvalues
        return pd.Series(values, index=self._axes(len(values)), name="eigenvalue")

    def place(self, new: Any) -> pd.DataFrame:
        """Coordinates for new objects, from their dissimilarities to embedded ones, which do not move.

        Parameters
        ----------
        new : DataFrame, Series or array
            A row for each new object and a column for each embedded one, with NaN for unobserved pairs.
            Labelled columns are matched by id and may be a subset. Or a table (new id, embedded id, value).

        Returns
        -------
        DataFrame
            A row for each new object, with the columns of `coordinates`.
        """
        objects, points = self._place(new)
        return _frame(points, objects.ids, self._axes(self.dimension))

    def extended(self, new: Any) -> Embedding:
        """An embedding that also holds new objects, after the others.

        Parameters
        ----------
        new : DataFrame, Series or array
            As for `place`. No id may be in the embedding already.

        Returns
        -------
        Embedding
            `coordinates` and `kernel` gain the new objects; all else still describes the original fit.
        """
        objects, points = self._place(new)
        if self.labelled and not objects.labelled:
            raise SSANOVAError("The new objects need ids: pass a DataFrame with the ids as its index.")
        ids = self.ids.append(objects.ids).set_names(self.ids.names)
        distinct_ids(ids, "the embedding and the new objects together")
        rows = np.pad(points, [(0, 0), (0, self._factor.shape[1] - self.dimension)])
        extended = copy.copy(self)
        extended.ids, extended._factor = ids, np.vstack([_dense(self._factor), rows])
        return extended

    def plot(
        self, by: Any = None, *, dimensions: Sequence[int] | None = None, ax: Axes | None = None
    ) -> Figure:
        """Draw the objects in the leading dimensions.

        Parameters
        ----------
        by : Series, dict or sequence, optional
            A group or a number for each object, shown by colour. A Series or dict is matched by id.
        dimensions : two or three ints, optional
            Which to draw, counted from 1. By default the first two; three give a perspective view.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure
        """
        eigenvalues = self._fit.eigenvalues
        chosen = plots.chosen_dimensions(dimensions, self._factor.shape[1])
        shares = eigenvalues[chosen] / eigenvalues.sum() if len(eigenvalues) else np.zeros(1)
        names = [
            f"z{axis + 1} ({share:.1%} of the trace)" for axis, share in zip(chosen, shares, strict=True)
        ]
        return plots.plot_points(pd.DataFrame(_dense(self._factor[:, chosen]), self.ids, names), by, ax)

    def plot_eigenvalues(self, lams: Sequence[float] | None = None, *, ax: Axes | None = None) -> Figure:
        """Draw the eigenvalues of R on a log scale as λ varies, and mark the dimensions kept.

        Parameters
        ----------
        lams : sequence of float, optional
            The problem is solved again for each. By default, `lam` times 0.01, 0.1, 1 and 5.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure
        """
        if lams is None:
            lams = [self.lam * multiple for multiple in (0.01, 0.1, 1, 5)]
        values = sorted({positive_number("Each of lams", lam) for lam in np.ravel(lams)})
        if not values:
            raise SSANOVAError("lams is empty. Give at least one value, or omit it.")
        spectra = {lam: self._spectrum(lam) for lam in values}
        return plots.plot_spectra(spectra, self.lam, self.dimension, ax)

    def _spectrum(self, lam: float) -> Array:
        # A figure needs no more digits than this.
        return (self._fit if lam == self.lam else self._problem.fit(lam, max(self._tol, 1e-3))).eigenvalues

    @single_threaded_blas()
    def _place(self, new: Any) -> tuple[Objects, Array]:
        if self.dimension > MAX_PLACING_DIMENSION:
            raise SSANOVAError(
                f"This embedding has {self.dimension:,} dimensions; the limit for placing new objects is "
                f"{MAX_PLACING_DIMENSION:,}. Add new people to the pedigree, and call rke again."
            )
        objects, observed = read_new(new, Objects(self.ids, self.labelled))
        if (few := np.diff(observed.indptr) <= min(self.dimension, len(self.ids) - 1)).any():
            warn(
                f"Too few dissimilarities to fix the position of {listing(objects.ids[few])}: "
                f"{self.dimension:,} dimensions need {self.dimension + 1:,} for each new object."
            )
        anchors = _dense(self._factor[:, : self.dimension])
        points = np.empty((len(objects.ids), self.dimension))
        with progress_bar("Placing", len(points), " objects") as bar:
            for row in range(len(points)):
                part = slice(*observed.indptr[row : row + 2])
                points[row] = place_point(anchors[observed.indices[part]], observed.data[part])
                bar.update()
        return objects, points

    @staticmethod
    def _axes(count: int) -> pd.Index:
        return pd.Index([f"z{axis + 1}" for axis in range(count)])

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles leave the cached tables behind."""
        return {name: value for name, value in vars(self).items() if name not in ("coordinates", "kernel")}

    def __len__(self) -> int:
        return len(self.ids)

    def _description(self) -> pd.Series:
        eigenvalues = self._fit.eigenvalues
        share = eigenvalues[: self.dimension].sum() / eigenvalues.sum() if len(eigenvalues) else 1.0
        placed = len(self) - self._fit.factor.shape[0]
        lines = {
            "objects": f"{len(self):,}" + (f" ({placed:,} placed afterwards)" if placed else ""),
            "dimensions": f"{self.dimension:,} of {self._factor.shape[1]:,}, with {share:.1%} of the trace",
            "lam": f"{self.lam:.4g}" + ("" if self.tuning is None else " (tuned on held-out pairs)"),
            "objective": f"{self.objective:.7g}",
            "gap": f"{self.gap:.1e} ({'within' if self.converged else 'NOT within'} tol={self._tol:g})",
        }
        return pd.Series(lines, name="RKE embedding")

    def __repr__(self) -> str:
        lines = self._description()
        return "\n".join([str(lines.name), *(f"  {name:<12}{text}" for name, text in lines.items())])

    def _repr_html_(self) -> str:
        return self._description().to_frame().to_html()


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _frame(matrix: Any, index: pd.Index, columns: pd.Index) -> pd.DataFrame:
    if not sparse.issparse(matrix):
        return pd.DataFrame(matrix, index, columns, copy=True)
    # DataFrame.sparse.from_spmatrix would fill with NaN, not 0.
    matrix = sparse.csc_array(matrix)
    arrays = {at: pd.arrays.SparseArray.from_spmatrix(matrix[:, at : at + 1]) for at in range(len(columns))}
    return pd.DataFrame(arrays, copy=False).set_axis(index).set_axis(columns, axis=1)
