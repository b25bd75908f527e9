"""Gaussian errors that are AR(1) in time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ssanova.solver.likelihood import Derivatives, Likelihood
from ssanova.solver.products import fixed_width
from ssanova.solver.sample import Observations, even_chunks
from ssanova.support.arrays import Array
from ssanova.support.hyperparameters import Hyperparameter

_STRONGEST = 1 - 1e-6
_LONG_MEMORY_COST = 10.0  # Of errors that stay correlated for as long as all the series last.


@dataclass(frozen=True, eq=False)
class SeriesObservations(Observations):
    """Rows in order of series and time.

    `gaps` is the time since the row before: infinite where a series starts, and NaN for a first row that is
    only there as the predecessor of the second.
    """

    gaps: Array

    def with_neighbours(self, rows: csr_array) -> csr_array:
        places = np.arange(len(self.gaps))
        return rows + rows[places - np.isfinite(self.gaps)]

    def split(self, size: int) -> list[Self]:
        pieces = []
        for rows in even_chunks(len(self.gaps), size):
            overlapping = slice(max(rows.start - 1, 0), rows.stop)
            gaps = self.gaps[overlapping].copy()
            if rows.start:
                gaps[0] = np.nan
            pieces.append(replace(self.take(overlapping), gaps=gaps))
        return pieces


@dataclass(frozen=True, eq=False)
class Autoregressive(Likelihood):
    """Errors correlate as `correlation` to the power of the gap. Units are innovations."""

    independent = False
    whole_gaps: bool  # Only then can the correlation be negative.
    duration: float  # The sum of all gaps.
    correlation: float = 0.5

    @property
    def hyperparameters(self) -> Mapping[str, Hyperparameter]:
        return {"correlation": Hyperparameter(-_STRONGEST * self.whole_gaps, _STRONGEST, np.arctanh, np.tanh)}

    @property
    def values(self) -> dict[str, float]:
        return {"correlation": self.correlation}

    def changed(self, name: str, value: float) -> Self:
        return replace(self, correlation=value)

    @property
    def prior_cost(self) -> float:
        """A memory longer than the data is absorbed by the intercept, so REML alone cannot rule it out."""
        return _LONG_MEMORY_COST / ((1 - abs(self.correlation)) * self.duration) ** 2

    def derivatives(self, chunk: SeriesObservations, eta: Array) -> Derivatives:
        whitening = self.whitening(chunk.gaps, chunk.weights)
        innovations = whitening @ (chunk.response - eta)
        total = float(innovations @ innovations)
        units = np.where(np.isnan(chunk.gaps), 0.0, 1.0)
        return Derivatives(total, total, innovations @ whitening, units, eta, innovations, whitening)

    def saturated(self, chunk: SeriesObservations, scale: float) -> float:
        precision = (chunk.weights / (1 - self._carried(chunk.gaps) ** 2))[~np.isnan(chunk.gaps)]
        return float(self.family.distribution.saturated(precision, precision, scale).sum())

    def whitening(self, gaps: Array, weights: Array) -> csr_array:
        """The matrix that takes errors to independent innovations with the variance of a unit weight."""
        carried, rows, root = self._carried(gaps), np.arange(len(gaps)), np.sqrt(weights)
        spread = np.where(np.isnan(gaps), np.inf, np.sqrt(1 - carried**2))
        before = np.maximum(rows - 1, 0)
        entries = np.column_stack([-carried * root[before], root]) / spread[:, None]
        return fixed_width(np.column_stack([before, rows]), entries, len(rows))

    def _carried(self, gaps: Array) -> Array:
        follows = np.isfinite(gaps)
        return follows * self.correlation ** np.where(follows, gaps, 1)
