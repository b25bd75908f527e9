"""The distribution of a new response: the family's, mixed over what is unknown of the linear predictor."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ssanova.families import Family
from ssanova.inference.fitted import Fitted
from ssanova.inference.prediction import new_precisions, predict
from ssanova.support.arrays import Array, chunks
from ssanova.support.errors import SSANOVAError
from ssanova.support.frames import as_pandas

_REACH, _MOST_NODES = 5.0, 401  # In standard deviations of the linear predictor.
_HALVINGS, _WIDEST = 32, 60.0


@dataclass(frozen=True, eq=False)
class Predictive:
    """For each row, a normal linear predictor, and the precision of the response given that."""

    family: Family
    scale: float
    linear: Array
    variance: Array
    precisions: Array

    def take(self, rows: Any) -> "Predictive":
        return replace(
            self, linear=self.linear[rows], variance=self.variance[rows], precisions=self.precisions[rows]
        )

    @cached_property
    def _nodes(self) -> tuple[Array, Array, Array]:
        """Each node's row, η and weight. Nodes lie closer than the response's own noise can tell apart."""
        ratios = self.variance * self.precisions * self.family.information(self.linear) / self.scale
        narrow = (ratios < 0.1) & (self.variance < 0.1)
        sides = np.where(narrow, 1, np.clip(_REACH * np.sqrt(ratios), 8, _MOST_NODES // 2)).astype(int)
        counts = 2 * sides + 1
        rows = np.repeat(np.arange(len(counts)), counts)
        places = (np.arange(len(rows)) - (counts.cumsum() - sides - 1)[rows]) / sides[rows]
        # Three nodes are Gauss and Hermite's rule, and more are the trapezoid's.
        weights = np.where(narrow[rows], 4.0 ** -np.abs(places), np.exp(-((_REACH * places) ** 2) / 2))
        steps = places * np.where(narrow, np.sqrt(3), _REACH)[rows] * np.sqrt(self.variance)[rows]
        return rows, self.linear[rows] + steps, weights / np.bincount(rows, weights)[rows]

    def moments(self, scale: float) -> tuple[Array, Array]:
        """The response's mean, and its variance if the family had this scale."""
        if self.family.quadratic:
            return self.linear, self.variance + scale / self.precisions
        rows, eta, weights = self._nodes
        means = self.family.mean(eta)
        mean = np.bincount(rows, weights * means)
        squares = (means - mean[rows]) ** 2 + scale * self.family.variance(eta) / self.precisions[rows]
        return mean, np.bincount(rows, weights * squares)

    def at_most(self, y: Array) -> Array:
        """The chance of a response that is at most `y`."""
        (rows, eta, weights), distribution = self._nodes, self.family.distribution
        least, most = distribution.means
        # Under the identity link, a node may lie at the end of the means' range.
        at, means = y.clip(least, most)[rows], np.maximum(self.family.mean(eta), least + 1e-100)
        chances = distribution.at_most(at, means, self.precisions[rows], self.scale)
        return np.where(y < least, 0, np.where(y >= most, 1, np.bincount(rows, weights * chances, len(y))))

    def quantile(self, chance: float) -> Array:
        """The least response that has this chance at or below it."""
        distribution, mean = self.family.distribution, self.family.mean(self.linear)
        if self.family.quadratic:
            return mean + ndtri(chance) * np.sqrt(self.variance + self.scale / self.precisions)
        if distribution.discrete:
            return self._least_count(chance, np.ceil(mean * self.precisions) + 1) / self.precisions
        centre = distribution.link.linear(mean)
        slopes = self.family.link.slope(self.linear), distribution.link.slope(centre)
        noise = self.scale * self.family.variance(self.linear) / self.precisions
        reach = _WIDEST * np.sqrt(noise + self.variance * slopes[0] ** 2) / slopes[1]
        for _ in range(_HALVINGS):
            reach = reach / 2
            centre = centre + np.where(self.at_most(distribution.link.mean(centre)) < chance, reach, -reach)
        return distribution.link.mean(centre)

    def _least_count(self, chance: float, high: Array) -> Array:
        low = np.full(len(high), -1.0)
        while (short := (self.at_most(high / self.precisions) < chance) & (high < 2**52)).any():
            low, high = np.where(short, high, low), np.where(short, 2 * high, high)
        while (high - low > np.maximum(1, high / 2**50)).any():
            middle = np.ceil((low + high) / 2)
            short = self.at_most(middle / self.precisions) < chance
            low, high = np.where(short & (middle < high), middle, low), np.where(short, high, middle)
        return high


def quantile_table(fitted: Fitted, new: Any, q: Any) -> pd.DataFrame:
    """Quantiles of a new response at each row."""
    chances = list(q) if pd.api.types.is_list_like(q) else [q]
    if not chances or not all(pd.api.types.is_number(chance) and 0 < chance < 1 for chance in chances):
        raise SSANOVAError(f"q= takes chances between 0 and 1, as in [0.05, 0.5, 0.95], but is {q!r:.60}.")
    if not fitted.has_distribution:
        raise SSANOVAError(
            f"{fitted.reader.response.name!r} does not hold whole counts, so the {fitted.family.name} family "
            "gives only its mean and variance, and no quantiles."
        )
    new = None if new is None else as_pandas(new, "predict_quantiles()")
    if (precisions := new_precisions(fitted, new)) is None:
        name = fitted.weighting.columns.get("weights")
        raise SSANOVAError(
            "The spread of a new response depends on its weight. "
            + (f"Give the new data the column {name!r}." if name else "Fit with weights= as a column's name.")
        )
    found = predict(fitted, new, None, "linear", fitted.averaged_posterior)
    precisions = np.broadcast_to(precisions, len(found.linear))
    present = np.flatnonzero(~np.isnan(found.linear + precisions))
    table = np.full((len(precisions), len(chances)), np.nan)
    for column, chance in zip(table.T, chances, strict=True):
        variance = found.linear_variance(abs(ndtri(chance))) + fitted.row_variance
        predictive = Predictive(fitted.family, fitted.scale, found.linear, variance, precisions)
        for some in chunks(len(present), 5_000):
            column[present[some]] = predictive.take(present[some]).quantile(chance)
    return pd.DataFrame(table, found.predicted_mean.index, chances)
