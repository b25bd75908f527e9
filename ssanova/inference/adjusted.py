"""Adjusted means: set some variables in every row of the data, and average the mean response."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from ssanova.families import Family, Link
from ssanova.formula.terms import Factor
from ssanova.formula.weights import counts_of, weights_of
from ssanova.inference.fitted import Fitted
from ssanova.inference.functional import Points
from ssanova.inference.grids import crossed
from ssanova.inference.locations import Locations
from ssanova.inference.prediction import Prediction
from ssanova.support.arrays import Array

_POINTS_IN_A_GRID, _FEWEST_ROWS = 200_000, 200


class Averages(Prediction):
    """Each result is Σ sign·link(average), over as many neighbouring blocks of rows as there are `signs`.

    `inner` takes each row to the scale on which it is averaged, over the random terms in `unknown` too.
    """

    def __init__(
        self,
        locations: Locations,
        components: Sequence[int],
        unknown: Sequence[int],
        scales: tuple[Family, Link, Family],
        signs: Sequence[float],
    ) -> None:
        """`scales` has `inner`, `link` and the family to report on."""
        self._inner, self._link, reported = scales
        self._unknown, self._signs = () if self._inner.quadratic else unknown, np.array(signs)
        super().__init__(locations, components, locations.fitted.averaged_posterior, reported)

    def _averaged(self, linear: Array, points: Points) -> tuple[Array, Array, Points]:
        assert points.mixing is not None
        fitted, mixing = self._locations.fitted, points.mixing.copy()
        shares = mixing.data.reshape(mixing.shape[0], len(self._signs), -1)
        variance = fitted.prior_scale * fitted.design.prior_variances(
            points.values, len(linear), self._unknown, fitted.system.rho
        )
        means, slopes = (
            shares * own(linear, variance).reshape(shares.shape)
            for own in (self._inner.averaged_mean, self._inner.averaged_slope)
        )
        least, most = self._inner.distribution.means
        linked = self._link.linear(means.sum(axis=2).clip(least + 1e-300, most - 1e-15))
        mixing.data = (slopes * (self._signs / self._link.slope(linked))[..., None]).ravel()
        return linked @ self._signs, np.zeros(len(linked)), points._replace(mixing=mixing)


class Population:
    """Some components, and at most `most` weighted rows that stand for the data in the columns not `named`.

    Of the random terms, those whose subjects are not named are `unknown`.
    """

    def __init__(self, fitted: Fitted, components: Sequence[int], named: Collection[str], most: int) -> None:
        self.fitted, self.named, reader = fitted, named, fitted.reader

        def is_unnamed(factor: Factor) -> bool:
            return factor.random and not set(reader.columns([factor])) <= set(named)

        self.unknown = [c for c in components if any(map(is_unnamed, fitted.factors([c])))]
        self.components = [c for c in components if c not in self.unknown]
        self.factors = [factor for factor in fitted.factors(components) if not is_unnamed(factor)]
        self.offsets = fitted.offsets(components)
        others = [name for name in reader.columns([*self.factors, *self.offsets]) if name not in named]
        self.rows, self.shares = _distinct_rows(fitted, others)
        self.shifts = np.zeros(len(self.rows))
        if len(self.rows) > most:
            self._keep_typical(most)

    def _keep_typical(self, count: int) -> None:
        """One row for each stratum of like rows, shifted so that it has the stratum's mean."""
        fitted, family, rows = self.fitted, self.fitted.family, self.rows
        still = [c for c in self.components if not set(fitted.columns([c])) & set(self.named)]
        moving = [c for c in self.components + self.unknown if c not in still]
        locations = Locations(fitted, rows, fitted.factors(still), fitted.offsets(still))
        linear = Prediction(locations, still, None, family).linear
        crossing = [name for name in fitted.columns(moving) if name in rows]
        codes = sorted((pd.factorize(rows[name], sort=True)[0] for name in crossing), key=np.max)
        order = np.lexsort([linear, *reversed(codes)])
        shares, means = self.shares[order], family.mean(linear[order])
        # Under a log link a few rows may hold much of the average, so they get strata of their own.
        spread = shares * np.abs(means - shares @ means)
        sizes = shares + spread / (spread.sum() or 1)
        strata = ((sizes.cumsum() - sizes / 2) / sizes.sum() * count).astype(int)
        _, starts, lengths = np.unique(strata, return_index=True, return_counts=True)
        chosen, self.shares = order[starts + lengths // 2], np.add.reduceat(shares, starts)
        with np.errstate(divide="ignore", invalid="ignore"):
            shifts = (
                family.link.linear(np.add.reduceat(shares * means, starts) / self.shares) - linear[chosen]
            )
        self.rows, self.shifts = rows.iloc[chosen], np.where(np.isfinite(shifts), shifts, 0)

    def locations(self, frame: pd.DataFrame, blocks: int) -> Locations:
        """`frame` has the `rows` over and over, with the named columns set. So many `blocks` make a result."""
        return _Shifted(self, frame, np.tile(self.shares, blocks))


class _Shifted(Locations):
    def __init__(self, population: Population, frame: pd.DataFrame, weights: Array) -> None:
        self._shifts = np.resize(population.shifts, len(frame))
        super().__init__(population.fitted, frame, population.factors, population.offsets, weights)

    def _read(self, frame: pd.DataFrame) -> Points:
        points = super()._read(frame)
        return points._replace(offset=points.offset + self._shifts)


def _distinct_rows(fitted: Fitted, columns: list[str]) -> tuple[pd.DataFrame, Array]:
    """The data's combinations of some columns, and their shares. A proportion counts as its trials."""
    if not columns:
        return pd.DataFrame(index=range(1)), np.ones(1)
    frame = fitted.dataset.frame
    weights = weights_of(frame) if fitted.family.is_probability else counts_of(frame)
    if fitted.covariates is not None:
        frame, averaging = fitted.covariates.expand(frame, columns)
        weights = weights @ averaging
    rows = frame[columns].reset_index(drop=True)
    codes = pd.factorize(pd.util.hash_pandas_object(rows, index=False))[0]
    return rows.iloc[np.unique(codes, return_index=True)[1]], np.bincount(codes, weights) / weights.sum()


def adjusted_means(fitted: Fitted, grid: pd.DataFrame) -> Prediction:
    """The adjusted mean at each row of a grid."""
    most = max(_POINTS_IN_A_GRID // len(grid), _FEWEST_ROWS)
    population = Population(fitted, [*fitted.labels], list(grid.columns), most)
    locations = population.locations(crossed([grid, population.rows]), 1)
    warn_of_extrapolation(fitted, grid)
    scales = fitted.family, fitted.family.link, fitted.family
    return Averages(locations, population.components, population.unknown, scales, [1.0])


def warn_of_extrapolation(fitted: Fitted, settings: pd.DataFrame) -> None:
    """Of the values that were set, and not of each row that they were set in."""
    whole = [f for f in fitted.formula.factors if set(fitted.reader.columns([f])) <= set(settings.columns)]
    Locations(fitted, settings, whole, []).warn_of_extrapolation()
