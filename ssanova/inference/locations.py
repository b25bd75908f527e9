"""The rows at which a fit is evaluated: new data, the fitted data or a grid."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ssanova.formula.coders import CycleCoder, NumberCoder
from ssanova.formula.columns import column_names, from_numbers
from ssanova.formula.reader import complete_rows
from ssanova.formula.terms import Factor
from ssanova.inference.fitted import Fitted
from ssanova.inference.functional import Points
from ssanova.solver.products import fixed_width
from ssanova.solver.sample import even_chunks, take_values
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing, warn
from ssanova.support.frames import as_pandas
from ssanova.support.threads import parallel_map

Result = TypeVar("Result")
_ROWS_TO_EXPAND = 400


class Locations:
    """A frame in the model's own columns, read for some factors and offsets.

    A row is `present` if it has all that they need, or if a covariate model can stand in for the rest. With
    `weights`, all rows are complete, and each result is that combination of a run of them.
    """

    def __init__(
        self,
        fitted: Fitted,
        frame: pd.DataFrame,
        factors: Sequence[Factor],
        offsets: Sequence[Factor],
        weights: Array | None = None,
    ) -> None:
        self.fitted, self.index, self.factors, self.offsets = fitted, frame.index, factors, offsets
        self._weights, self.run = weights, 1 if weights is None else len(weights)
        self.needed = fitted.reader.columns([*factors, *offsets])
        modelled = [] if fitted.covariates is None else fitted.covariates.names
        self.present = complete_rows(frame, [name for name in self.needed if name not in modelled])
        self.frame = frame if self.present.all() else frame[self.present]
        self.averages = not complete_rows(
            self.frame, [name for name in self.needed if name in modelled]
        ).all()
        self._points = (
            None if self.averages or self.frame.shape[0] == 0 else self._checked(self._read(self.frame))
        )
        if weights is not None:
            self.index = pd.RangeIndex(len(frame) // self.run)
            self.present = np.ones(len(self.index), bool)

    @classmethod
    def of(cls, fitted: Fitted, new: Any, components: Sequence[int]) -> "Locations":
        """The rows of a user's table, or the fitted rows for None."""
        factors, offsets = fitted.factors(components), fitted.offsets(components)
        if new is None:
            return cls(fitted, fitted.dataset.frame, factors, offsets)
        table = as_pandas(new, "the new data")
        for name in fitted.reader.columns(factor for factor in factors if factor.call == "re"):
            if name not in column_names(table):
                raise SSANOVAError(
                    f"The new data lack the column {name!r}. Give it a new value for a new subject, or list "
                    "the population's terms in terms=."
                )
        helpful = [] if fitted.covariates is None else [n for n in fitted.covariates.names if n in table]
        locations = cls(fitted, fitted.reader.select(table, [*factors, *offsets], helpful), factors, offsets)
        locations.warn_of_extrapolation()
        return locations

    @property
    def plain(self) -> bool:
        """Whether each result is at one point, where every factor has a value."""
        return not self.averages and self._weights is None

    @property
    def has_gaps(self) -> bool:
        """Whether some result needs an empty cell."""
        return self._points is not None and bool(np.isnan(self._points.offset).any())

    def _read(self, frame: pd.DataFrame) -> Points:
        return Points(
            self.fitted.reader.values(frame, self.factors), self.fitted.reader.offset(frame, self.offsets)
        )

    def _checked(self, points: Points) -> Points:
        """A prediction in an empty cell is an error. An average or a difference that needs one is NaN."""
        for gap in self.fitted.structure.aliasing.gaps:
            inside = gap.holds(points.values, len(points.offset))
            if self.plain and inside.any():
                row, term = inside.argmax(), self.fitted.labels[gap.tensors[-1].product.term]
                names = self.fitted.reader.columns(f for f in self.factors if f in gap.keys)
                cell = " and ".join(f"{name!r} is {listing([self.frame[name].iloc[row]])}" for name in names)
                raise SSANOVAError(
                    f"The fitted data have no rows where {cell}, so they do not determine {term} there. "
                    "Leave that combination out of the new data."
                )
            points = points._replace(offset=np.where(inside, np.nan, points.offset))
        return points

    def map(self, function: Callable[[Points], Result], size: int) -> Iterator[Result]:
        """A function of each chunk of the present rows."""
        if self.averages:
            return (function(self._expanded(rows)) for rows in even_chunks(len(self.frame), _ROWS_TO_EXPAND))
        if self._points is None:
            return iter(())
        runs = even_chunks(len(self.frame) // self.run, max(size // self.run, 1))
        chunks = [slice(some.start * self.run, some.stop * self.run) for some in runs]
        return parallel_map(function, [self._some(self._points, rows) for rows in chunks])

    def _some(self, points: Points, rows: slice) -> Points:
        some = points._replace(values=take_values(points.values, rows), offset=points.offset[rows])
        if self._weights is None:
            return some
        runs = np.arange(len(some.offset)).reshape(-1, self.run)
        return some._replace(mixing=fixed_width(runs, np.tile(self._weights, (len(runs), 1)), runs.size))

    def _expanded(self, rows: slice) -> Points:
        assert self.fitted.covariates is not None
        expanded, averaging = self.fitted.covariates.expand(self.frame.iloc[rows], self.needed)
        return self._read(expanded)._replace(mixing=averaging)

    def collect(self, pieces: Iterator[Array], width: int) -> Array:
        """Join (width, rows) pieces, with NaN for the rows that are not present."""
        joined, start = np.empty((width, len(self.frame) // self.run)), 0
        for piece in pieces:
            joined[:, start : start + piece.shape[1]] = piece
            start += piece.shape[1]
        if self.present.all():
            return joined
        whole = np.full((width, len(self.index)), np.nan)
        whole[:, self.present] = joined
        return whole

    def warn_of_extrapolation(self) -> None:
        """One warning for all the smoothed variables that pass the range of the fitted data."""
        domains, reports = self.fitted.structure.domains, []
        for factor in self.factors:
            coder = self.fitted.reader.coders[factor]
            closed = domains.kinds[factor] == "sphere" or isinstance(coder, CycleCoder)
            if not factor.smooth or not isinstance(coder, NumberCoder) or closed:
                continue
            known = self.frame[complete_rows(self.frame, coder.columns)] if self.averages else self.frame
            if len(known) == 0:
                continue
            values = coder.encode(known) if self._points is None else self._points.values[factor]
            columns = values.reshape(len(values), -1).T
            for name, column, data in zip(coder.names, columns, domains.distributions[factor], strict=True):
                low, high = ends = data.edges[[0, -1]]
                slack = 1e-9 * (high - low)
                if count := np.count_nonzero((column < low - slack) | (column > high + slack)):
                    reports.append(
                        f"{name!r} is outside {self._range(name, ends)} in {count:,} of the new rows"
                    )
        if reports:
            warn(f"Extrapolating beyond the fitted data: {'; '.join(reports)}.")

    def _range(self, name: str, ends: Array) -> str:
        frame = self.fitted.column_kinds
        shown = from_numbers(ends, frame[name]) if name in frame else ends
        return " to ".join(f"{end:.6g}" if isinstance(end, float) else str(end) for end in shown)
