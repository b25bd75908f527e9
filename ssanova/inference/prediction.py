"""Predictions with their intervals, and the components of a fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.sparse import csr_array

from ssanova.families import LINK_SCALE, Family
from ssanova.formula.columns import as_numbers
from ssanova.formula.weights import precisions_of
from ssanova.inference.bands import (
    MAX_SIMULTANEOUS,
    pointwise_critical,
    simultaneous_critical,
    student_critical,
)
from ssanova.inference.draws import MAX_COVARIANCE, Errors, check_size
from ssanova.inference.fitted import Fitted
from ssanova.inference.functional import Functional, Points
from ssanova.inference.locations import Locations
from ssanova.inference.unknown import Unknown
from ssanova.solver.posterior import Posterior
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, check_choice
from ssanova.support.frames import as_pandas
from ssanova.support.threads import single_threaded_blas


class Prediction:
    """Estimates with Bayesian confidence intervals, from `get_prediction`.

    Attributes
    ----------
    predicted_mean, se_mean : pandas.Series
        The estimates and their standard errors.
    linear : ndarray
        The estimates on the link scale.
    """

    def __init__(
        self,
        locations: Locations,
        components: Sequence[int],
        posterior: Posterior | None,
        family: Family,
        noise: Array | float | None = None,
    ) -> None:
        """`family` gives the scale to report on. With `noise`, a new response has an interval too."""
        self._locations, self._components, self._family, self._noise = locations, components, family, noise
        self._posterior = posterior
        functional = self._functional(sparse=locations.plain)
        unknown = Unknown(locations, components, family)

        def moments(points: Points) -> Array:
            rows = functional.rows(points)
            linear = functional.mean(rows) + points.offset
            averaged, spread, mixed = self._averaged(linear, points)
            mean = family.mean(averaged)
            outer = np.zeros(len(mean))
            if unknown.matters:
                mean, outer = unknown.averaged(functional, points, rows, linear, averaged)
            if posterior is None:
                return np.array([averaged, mean])
            variance = functional.variance(mixed, rows)
            if unknown.matters:
                variance = unknown.with_own_doubt(functional, mixed, rows, averaged, variance)
            return np.array(
                [averaged, mean, np.sqrt(variance), spread, functional.freedom(mixed, rows), outer]
            )

        self._is_individual = unknown.is_individual
        pieces = locations.map(moments, functional.builder.chunk_size)
        self.linear, self._mean, *self._uncertainty = locations.collect(pieces, 2 if posterior is None else 6)

    def _functional(self, sparse: bool) -> Functional:
        locations = self._locations
        return Functional(locations.fitted, self._components, self._posterior, len(locations.frame), sparse)

    def _averaged(self, linear: Array, points: Points) -> tuple[Array, Array, Points]:
        """The link of the mean over each row's nodes, the variance over them, and its linearisation."""
        if points.mixing is None:
            return linear, np.zeros(len(linear)), points
        # Only missing covariates are averaged on the scale of the mean.
        family, mixing = self._family if self._locations.averages else LINK_SCALE, points.mixing
        mean = mixing @ family.mean(linear)
        if family.is_probability:
            mean = np.clip(mean, 1e-15, 1 - 1e-15)
        averaged, nodes = family.link.linear(mean), np.diff(mixing.indptr)
        slopes = mixing.data * family.link.slope(linear) / np.repeat(family.link.slope(averaged), nodes)
        spread = np.abs(mixing) @ (linear - np.repeat(averaged, nodes)) ** 2
        return averaged, spread, points._replace(mixing=csr_array((slopes, mixing.indices, mixing.indptr)))

    @property
    def predicted_mean(self) -> pd.Series:
        return pd.Series(self._mean, self._locations.index, name="mean", copy=False)

    @property
    def se_mean(self) -> pd.Series:
        family, (error, *_, outer) = self._family, self._uncertainty
        se = error * np.abs(family.averaged_slope(self.linear, outer))
        if self._is_individual:  # One subject's effect may be too uncertain for the first order.
            se *= family.spread_over_first_order(self.linear, error)
        return pd.Series(se, self._locations.index, name="mean_se", copy=False)

    def linear_variance(self, critical: float = 0) -> Array:
        """That of a new row's own linear predictor, over the values of any missing covariates too.

        It is widened so that a normal `critical` value reaches as far as Student's t would.
        """
        error, spread, freedom, _ = self._uncertainty
        return (error * (student_critical(critical, freedom) / critical if critical else 1)) ** 2 + spread

    def summary_frame(
        self, alpha: float = 0.05, simultaneous: bool = False, *, seed: int = 0
    ) -> pd.DataFrame:
        """The estimates and intervals as a table.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.
        simultaneous : bool
            Make the `mean_ci` intervals cover at all rows at once, for at most 50,000 rows.
        seed : int
            Seeds the simulation that simultaneous intervals need.

        Returns
        -------
        DataFrame
            `mean`, `mean_se`, `mean_ci_lower` and `mean_ci_upper`. A whole Gaussian model also has
            `obs_ci_lower` and `obs_ci_upper`, which are pointwise intervals for a new response. If the fit
            had `weights`, the new rows must have their column for these.
        """
        pointwise, (se, _, freedom, outer) = pointwise_critical(alpha), self._uncertainty
        reach = se * student_critical(self._simultaneous(alpha, seed) if simultaneous else pointwise, freedom)
        ends = [self._family.averaged_mean(self.linear + side * reach, outer) for side in (-1, 1)]
        columns = {
            "mean": self._mean,
            "mean_se": self.se_mean.to_numpy(),
            "mean_ci_lower": np.minimum(*ends),
            "mean_ci_upper": np.maximum(*ends),
        }
        if self._noise is not None:
            # The noise is far better known than a new subject's variance, which few subjects determine.
            reach = pointwise * np.sqrt(self.linear_variance(pointwise) + self._noise)
            columns |= {"obs_ci_lower": self.linear - reach, "obs_ci_upper": self.linear + reach}
        return pd.DataFrame(
            np.array(list(columns.values())).T, self._locations.index, list(columns), copy=False
        )

    def conf_int(self, alpha: float = 0.05) -> Array:
        """The pointwise intervals for the mean, as an array with a column for each end."""
        return self.summary_frame(alpha)[["mean_ci_lower", "mean_ci_upper"]].to_numpy()

    @single_threaded_blas()
    def cov(self) -> pd.DataFrame:
        """The covariance of the estimates, for at most 10,000 rows. Its diagonal is `se_mean` squared."""
        index, present = self._locations.index, self._locations.present
        _check_rows("A covariance", len(index), MAX_COVARIANCE)
        covariance = np.full((len(index), len(index)), np.nan)
        if present.any():
            deviations = self.se_mean.to_numpy() * np.sign(self._family.link.slope(self.linear))
            covariance[np.ix_(present, present)] = self._errors().scaled_to(deviations[present]).covariance()
        return pd.DataFrame(covariance, index, index, copy=False)

    @single_threaded_blas()
    def draws(self, size: int, *, seed: int = 0) -> pd.DataFrame:
        """Draws from the posterior, a column for each, for at most 50,000 rows."""
        index, present = self._locations.index, self._locations.present
        check_size(size, len(index))
        _check_rows("A draw", present.sum(), MAX_SIMULTANEOUS)
        drawn = np.full((len(index), size), np.nan)
        if present.any():
            errors = self._errors().scaled_to(self._uncertainty[0][present]).drawn(size, seed)
            for row, own in zip(np.flatnonzero(present), errors, strict=True):
                drawn[row] = self._family.averaged_mean(self.linear[row] + own, self._uncertainty[3][row])
        return pd.DataFrame(drawn, index, pd.RangeIndex(size, name="draw"), copy=False)

    @single_threaded_blas()
    def _simultaneous(self, alpha: float, seed: int) -> float:
        _check_rows("A simultaneous band", count := self._locations.present.sum(), MAX_SIMULTANEOUS)
        return simultaneous_critical(self._errors(), alpha, seed) if count else np.nan

    def _errors(self) -> Errors:
        """Those of the present rows, on the link scale."""
        locations, functional = self._locations, self._functional(sparse=False)

        def roots(points: Points) -> tuple[Any, ...]:
            points = self._averaged(functional.mean(functional.rows(points)) + points.offset, points)[2]
            return functional.roots(points)

        # A new subject's rows must lie in one chunk to move together.
        dense, sparse, own = zip(*locations.map(roots, MAX_SIMULTANEOUS), strict=True)
        for piece in sparse:
            piece.resize(piece.shape[0], max(other.shape[1] for other in sparse))
        stacked = scipy.sparse.vstack(sparse, format="csr")
        return Errors(np.vstack(dense), stacked, np.concatenate(own))

    def __repr__(self) -> str:
        return repr(self.summary_frame())

    def _repr_html_(self) -> str:
        return self.summary_frame()._repr_html_()


def _check_rows(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise SSANOVAError(f"{what} has {count:,} rows; the limit is {limit:,}.")


def predict(
    fitted: Fitted, new: Any, terms: Any, which: str | None, posterior: Posterior | None
) -> Prediction:
    """A prediction at a user's rows. Without a `posterior` it has only `predicted_mean`."""
    check_choice("which", which, (None, "mean", "linear"))
    components = fitted.find(terms)
    new = None if new is None else as_pandas(new, "the new data")
    whole = posterior is not None and fitted.family.quadratic and len(components) == len(fitted.labels)
    precisions = new_precisions(fitted, new) if whole else None
    noise = None if precisions is None else fitted.scale / precisions
    family = reported_scale(fitted, terms, which)
    return Prediction(Locations.of(fitted, new, components), components, posterior, family, noise)


def reported_scale(fitted: Fitted, terms: Any, which: str | None) -> Family:
    """By default the mean's for the whole model, and the link's for some terms."""
    return fitted.family if which == "mean" or (which is None and terms is None) else LINK_SCALE


def new_precisions(fitted: Fitted, new: pd.DataFrame | None) -> Array | float | None:
    """Those of new responses, unless they lack the weights' column."""
    if not fitted.weighting.has_precisions:
        return 1.0
    if new is None:
        return precisions_of(fitted.dataset.frame)
    if (name := fitted.weighting.columns.get("weights")) is None or name not in new:
        return None
    weights = as_numbers(new[name], name)
    return np.where(weights > 0, weights, np.nan)


def component_table(fitted: Fitted, new: Any, components: Sequence[int] | None = None) -> pd.DataFrame:
    """A column for each of these components, which ascend. By default, for all."""
    components = list(fitted.labels) if components is None else components
    locations = Locations.of(fitted, new, components)
    terms = [component for component in components if component < len(fitted.formula.terms)]
    functionals = [Functional(fitted, [c], None, len(locations.frame), sparse=True) for c in terms]

    def columns(points: Points) -> Array:
        table = np.array([functional.mean(functional.rows(points)) for functional in functionals])
        return table if points.mixing is None else table @ points.mixing.T

    pieces = locations.map(columns, min(f.builder.chunk_size for f in functionals)) if terms else iter(())
    values, labels = locations.collect(pieces, len(terms)), fitted.labels
    table = pd.DataFrame(values.T, locations.index, [labels[term] for term in terms], copy=False)
    for offset in locations.offsets:
        known = [fitted.reader.offset(locations.frame, [offset])[None]] if len(locations.frame) else []
        table[offset.label] = locations.collect(iter(known), 1)[0]
    return table
