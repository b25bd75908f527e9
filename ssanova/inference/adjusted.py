"""Adjusted means: set some variables in every row of the data, and average the mean response."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ssanova.families import LINK_SCALE, Family, Link
from ssanova.families.links import TINY
from ssanova.formula.terms import Factor
from ssanova.formula.weights import counts_of, weights_of
from ssanova.inference.bands import pointwise_critical
from ssanova.inference.fitted import Fitted
from ssanova.inference.functional import Functional, Points
from ssanova.inference.grids import crossed
from ssanova.inference.locations import Locations
from ssanova.inference.prediction import Prediction
from ssanova.inference.unknown import Unknown
from ssanova.support.arrays import Array

_POINTS_IN_A_GRID, _FEWEST_ROWS, _ROWS_OF_A_PARTITION = 200_000, 200, 2_000


class Averages:
    """Each result is Σ sign·link(average), over as many neighbouring blocks of rows as there are `signs`.

    `family` takes each row to the scale on which it is averaged. Errors are those of the linearised result.
    """

    def __init__(
        self,
        locations: Locations,
        components: Sequence[int],
        family: Family,
        link: Link,
        signs: Sequence[float],
    ) -> None:
        self._fitted, self._family, self._link, self._signs = locations.fitted, family, link, np.array(signs)
        posterior = locations.fitted.averaged_posterior
        self._functional = Functional(
            locations.fitted, components, posterior, len(locations.frame), sparse=False
        )
        self._unknown = Unknown(locations, components, family)
        pieces = locations.map(self._moments, self._functional.builder.chunk_size)
        self.estimates, self.errors, self.freedom = locations.collect(pieces, 3)
        if not locations.fitted.widens_for_scale:
            self.freedom = np.minimum(self.freedom, locations.fitted.error_freedom)

    def _moments(self, points: Points) -> Array:
        assert points.mixing is not None
        fitted, functional, unknown = self._fitted, self._functional, self._unknown
        rows, shares = (
            functional.rows(points),
            points.mixing.data.reshape(points.mixing.shape[0], len(self._signs), -1),
        )
        linear, spread = functional.mean(rows) + points.offset, np.zeros(len(points.offset))
        if unknown.matters:
            spread = unknown.omitted_variance(points, fitted.system.rho) + unknown.included_variance(
                functional, points, rows
            )
        linked, mixing = self._linked(shares, linear, spread), points.mixing.copy()
        slopes = shares * self._family.averaged_slope(linear, spread).reshape(shares.shape)
        mixing.data = (slopes * (self._signs / self._link.slope(linked))[..., None]).ravel()
        estimates, mixed = linked @ self._signs, points._replace(mixing=mixing)
        variances, posterior = functional.variance(mixed, rows), fitted.averaged_posterior
        if unknown.matters and not unknown.is_individual:
            # Where the coefficients move with a variance, so does the spread that the means average over.
            moves = (
                np.sqrt(fitted.scale)
                * functional.full_width(rows)
                @ posterior.shifts[: fitted.design.dense_count]
            )
            for move, (share, rho) in zip(moves.T, posterior.steps, strict=False):
                there = self._linked(shares, linear + move / share, unknown.omitted_variance(points, rho))
                variances += (share * (there @ self._signs - estimates)) ** 2 - (mixing @ move) ** 2
        return np.array([estimates, np.sqrt(np.maximum(variances, 0)), functional.freedom(mixed, rows)])

    def _linked(self, shares: Array, linear: Array, spread: Array | float) -> Array:
        least, most = self._family.distribution.means
        means = (shares * self._family.averaged_mean(linear, spread).reshape(shares.shape)).sum(axis=2)
        return self._link.linear(means.clip(least + TINY, most - 1e-15))

    def table(self, alpha: float) -> pd.DataFrame:
        """The interval frame."""
        pointwise_critical(alpha)
        reach = -self.errors * stdtrit(self.freedom, alpha / 2)
        ends = {"mean_ci_lower": self.estimates - reach, "mean_ci_upper": self.estimates + reach}
        return pd.DataFrame({"mean": self.estimates, "mean_se": self.errors, **ends})


class _Rows(NamedTuple):
    """Rows that stand for so much of the data, once `shifts` are added to their linear predictors."""

    rows: pd.DataFrame
    weights: Array
    shifts: Array


class Population:
    """Some components, and at most `most` weighted rows that stand for the data in the columns not `named`.

    Of the random terms, those whose subjects are not named are left out of `components`, and averaged over.
    """

    def __init__(self, fitted: Fitted, components: Sequence[int], named: Collection[str], most: int) -> None:
        self.fitted, reader = fitted, fitted.reader

        def is_unnamed(factor: Factor) -> bool:
            return factor.random and not set(reader.columns([factor])) <= set(named)

        unnamed = [c for c in components if any(map(is_unnamed, fitted.factors([c])))]
        self.components = [c for c in components if c not in unnamed]
        self.factors = [factor for factor in fitted.factors(components) if not is_unnamed(factor)]
        self.offsets = fitted.offsets(components)
        self._others = [name for name in reader.columns([*self.factors, *self.offsets]) if name not in named]
        self._still = [c for c in self.components if not set(fitted.columns([c])) & set(named)]
        self._crossing = [
            name
            for name in fitted.columns([c for c in components if c not in self._still])
            if name in self._others
        ]
        found = _Rows(pd.DataFrame(index=range(1)), np.ones(1), np.zeros(1))
        if self._others:
            count = most if fitted.dataset.sample.resident else min(most, _ROWS_OF_A_PARTITION)
            rows, *arrays = zip(
                *fitted.dataset.each_frame(lambda own: self._typical(self._distinct(own), count)), strict=True
            )
            found = self._typical(
                _Rows(pd.concat(rows, ignore_index=True), *map(np.concatenate, arrays)), most
            )
        self.rows, self.shares, self.shifts = found.rows, found.weights / found.weights.sum(), found.shifts

    def _distinct(self, frame: pd.DataFrame) -> _Rows:
        """A frame's combinations of the other columns. A proportion counts as its trials."""
        weights = weights_of(frame) if self.fitted.family.is_probability else counts_of(frame)
        if self.fitted.covariates is not None:
            frame, averaging = self.fitted.covariates.expand(frame, self._others)
            weights = weights @ averaging
        rows = frame[self._others].reset_index(drop=True)
        codes = pd.factorize(pd.util.hash_pandas_object(rows, index=False))[0]
        firsts = np.unique(codes, return_index=True)[1]
        return _Rows(rows.iloc[firsts], np.bincount(codes, weights), np.zeros(len(firsts)))

    def _typical(self, found: _Rows, count: int) -> _Rows:
        """One row for each of so many strata of like rows, shifted so that it has the stratum's mean."""
        fitted, family, rows, still = self.fitted, self.fitted.family, found.rows, self._still
        if len(rows) <= count:
            return found
        locations = Locations(fitted, rows, fitted.factors(still), fitted.offsets(still))
        linear = Prediction(locations, still, None, LINK_SCALE).linear
        codes = sorted((pd.factorize(rows[name], sort=True)[0] for name in self._crossing), key=np.max)
        order = np.lexsort([linear + found.shifts, *reversed(codes)])
        weights, means = found.weights[order], family.mean((linear + found.shifts)[order])
        # Under a log link a few rows may hold much of the average, so they get strata of their own.
        spread = weights * np.abs(means - np.average(means, weights=weights))
        sizes = weights / weights.sum() + spread / (spread.sum() or 1)
        strata = ((sizes.cumsum() - sizes / 2) / sizes.sum() * count).astype(int)
        numbers, starts, lengths = np.unique(strata, return_index=True, return_counts=True)
        # The middle by size: that by position would lean one way in every stratum of two rows.
        middles = np.searchsorted(sizes.cumsum(), (numbers + 0.5) / count * sizes.sum())
        chosen, totals = order[middles.clip(starts, starts + lengths - 1)], np.add.reduceat(weights, starts)
        with np.errstate(divide="ignore", invalid="ignore"):
            shifts = family.link.linear(np.add.reduceat(weights * means, starts) / totals) - linear[chosen]
        return _Rows(rows.iloc[chosen], totals, np.where(np.isfinite(shifts), shifts, 0))

    def locations(self, frame: pd.DataFrame, blocks: int) -> Locations:
        """`frame` repeats the `rows`, with the named columns set. So many `blocks` make a result."""
        return _Shifted(self, frame, np.tile(self.shares, blocks))


class _Shifted(Locations):
    def __init__(self, population: Population, frame: pd.DataFrame, weights: Array) -> None:
        self._shifts = np.resize(population.shifts, len(frame))
        super().__init__(population.fitted, frame, population.factors, population.offsets, weights)

    def _read(self, frame: pd.DataFrame) -> Points:
        points = super()._read(frame)
        return points._replace(offset=points.offset + self._shifts)


def adjusted_means(fitted: Fitted, grid: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """The interval frame of the adjusted mean at each row of a grid."""
    family, most = fitted.family, max(_POINTS_IN_A_GRID // len(grid), _FEWEST_ROWS)
    population = Population(fitted, [*fitted.labels], list(grid.columns), most)
    locations = population.locations(crossed([grid, population.rows]), 1)
    warn_of_extrapolation(fitted, grid)
    return through_link(
        Averages(locations, population.components, family, family.link, [1]).table(alpha), family
    )


def through_link(table: pd.DataFrame, family: Family) -> pd.DataFrame:
    """An interval frame on the link scale, as one of means."""
    linear, error = table["mean"].to_numpy(), table["mean_se"].to_numpy()
    ends = family.mean(table[["mean_ci_lower", "mean_ci_upper"]].to_numpy())
    estimates = {"mean": family.mean(linear), "mean_se": error * np.abs(family.link.slope(linear))}
    return table.assign(**estimates, mean_ci_lower=ends.min(axis=1), mean_ci_upper=ends.max(axis=1))


def warn_of_extrapolation(fitted: Fitted, settings: pd.DataFrame) -> None:
    """Of the values that were set, and not of each row that they were set in."""
    whole = [
        f for f in fitted.formula.factors if f.smooth and set(fitted.reader.columns([f])) <= set(settings)
    ]
    Locations(fitted, settings, whole, [], np.ones(1)).warn_of_extrapolation()
