"""The likelihood of a chunk of rows: value, gradient and curvature, summed over independent units.

A unit is usually a row. Where it draws on several rows, `mixing` R says how, and the curvature in the rows'
linear predictors is R′·diag(weights)·R.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from ssanova.solver.families import Family, Gaussian
from ssanova.solver.sample import Observations, even_chunks
from ssanova.support.arrays import Array


class Derivatives(NamedTuple):
    deviance: float  # −2·scale·log-likelihood, from a perfect fit.
    misfit: float  # The deviance, or for a mixture its posterior mean over the components.
    gradient: Array  # Of the log-likelihood, for each row.
    weights: Array  # The curvature of each unit.
    eta: Array  # The linear predictor of each unit.
    noise: Array  # For each row, a residual that is white if the model is right; zero if it has none.
    mixing: csr_array | None = None


@dataclass(eq=False)
class Likelihood:
    """Independent rows from one family."""

    family: Family
    independent: ClassVar[bool] = True  # Whether each unit is one row.

    @property
    def quadratic(self) -> bool:
        """Whether one pass over the rows describes it everywhere."""
        return isinstance(self.family, Gaussian)

    @property
    def held_scale(self) -> float | None:
        """The scale, unless it can be estimated with the smoothing parameters."""
        return None if self.family.has_scale else 1.0

    def derivatives(self, chunk: Any, eta: Array) -> Derivatives:
        deviance, gradient, curvature = self.family.derivatives(chunk.response, eta)
        total = float(chunk.weights @ deviance)
        gradient = chunk.weights * gradient
        return Derivatives(total, total, gradient, chunk.weights * curvature, eta, gradient)

    def start(self, chunk: Any, average: float, offset: Array) -> Array:
        """The linear predictor to expand about first."""
        return self.family.start(chunk.response, average, offset)

    def saturated(self, chunk: Any, scale: float) -> float:
        """The log-likelihood of a perfect fit."""
        return float(self.family.saturated(chunk.response, chunk.weights, scale).sum())

    def for_errors(self, random: bool) -> "Likelihood | None":
        """The likelihood whose curvature gives the standard errors, if not this one."""
        return _Expected(self.family) if self.family.name in ("gamma", "negative_binomial") else None

    def update(self, edf: float) -> bool:
        """Re-estimate its own parameters, given the fit's edf. Returns whether it has any."""
        return False


class _Expected(Likelihood):
    """With Fisher's information, as other packages report it. Newton's method does better on the observed."""

    def derivatives(self, chunk: Any, eta: Array) -> Derivatives:
        return super().derivatives(chunk, eta)._replace(weights=chunk.weights * self.family.information(eta))


@dataclass(frozen=True, eq=False)
class SeriesObservations(Observations):
    """Rows in order of series and time.

    `gaps` is the time since the row before: infinite where a series starts, and NaN for a first row that is
    only there as the predecessor of the second.
    """

    gaps: Array

    def split(self, size: int) -> list[Self]:
        pieces = []
        for rows in even_chunks(len(self.gaps), size):
            overlapping = slice(max(rows.start - 1, 0), rows.stop)
            piece, gaps = self.take(overlapping), self.gaps[overlapping].copy()
            if rows.start:
                gaps[0] = np.nan
            pieces.append(type(self)(piece.values, piece.response, piece.weights, piece.offset, gaps))
        return pieces


@dataclass(eq=False)
class Autoregressive(Likelihood):
    """Gaussian errors that correlate as `correlation` to the power of the gap. Units are innovations."""

    independent = False
    whole_gaps: bool  # Only then can the correlation be negative.
    correlation: float = 0.0

    def derivatives(self, chunk: SeriesObservations, eta: Array) -> Derivatives:
        whitening = self._whitening(chunk)
        innovations = whitening @ (chunk.response - eta)
        total = float(innovations @ innovations)
        units = np.where(np.isnan(chunk.gaps), 0.0, 1.0)
        gradient = whitening.T @ innovations
        return Derivatives(total, total, gradient, units, whitening @ eta, innovations, whitening)

    def saturated(self, chunk: SeriesObservations, scale: float) -> float:
        precision = self._whitening(chunk).diagonal()[~np.isnan(chunk.gaps)] ** 2
        return float(self.family.saturated(precision, precision, scale).sum())

    def _whitening(self, chunk: SeriesObservations) -> csr_array:
        follows = np.isfinite(chunk.gaps)
        carried = np.where(follows, self.correlation ** np.where(follows, chunk.gaps, 1), 0)
        spread = np.where(np.isnan(chunk.gaps), np.inf, np.sqrt(1 - carried**2))
        rows, root = np.arange(len(spread)), np.sqrt(chunk.weights)
        before = np.maximum(rows - 1, 0)
        entries = np.column_stack([-carried * root[before], root]) / spread[:, None]
        columns = np.column_stack([before, rows])
        return csr_array((entries.ravel(), columns.ravel(), 2 * np.arange(len(rows) + 1)), (len(rows),) * 2)
