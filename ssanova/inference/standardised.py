"""Residuals that are standard normal under a right model, however closely the fit follows its own rows.

Each row is predicted from the others, by one Newton step away from the fit, and its response is placed in
that predictive distribution.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from ssanova.families import LINK_SCALE
from ssanova.formula.reader import complete_rows
from ssanova.formula.rows import time_order
from ssanova.formula.weights import counts_of
from ssanova.inference.fitted import Fitted
from ssanova.inference.locations import Locations
from ssanova.inference.prediction import Prediction
from ssanova.inference.predictive import Predictive
from ssanova.inference.residuals import Residuals
from ssanova.solver.posterior import Posterior
from ssanova.support.arrays import Array

_MOST_TYPICAL, _MOST_EXTREME = 1_000, 50
_STEPS_FOR_ROW_EFFECTS = 10
_MOST_LEVERAGE = 0.95  # A row that the fit follows more closely says nothing about the noise.


def whitened(fitted: Fitted, values: Array) -> tuple[Array, Array, Array]:
    """With `ar1=`, each value less what the one before predicts; then the rows' time order and their gaps."""
    likelihood: Any = fitted.estimate.state.likelihood
    order, gaps = time_order(fitted.dataset.frame, list(fitted.dataset.series))
    steps, found = gaps / fitted.dataset.time_step, np.empty(len(values))
    whitening = likelihood.whitening(steps.round() if likelihood.whole_gaps else steps, np.ones(len(gaps)))
    found[order] = whitening @ values[order]
    return found, order, gaps


def linear_variances(fitted: Fitted, rows: Array, weights: Array | None = None) -> Array:
    """The model's own variance of the linear predictor at some fitted rows, or at combinations of them."""
    locations = Locations(fitted, fitted.dataset.frame.iloc[rows], fitted.formula.factors, [], weights)
    posterior = fitted.posterior if fitted.sandwich is None else Posterior.of(fitted.posterior.system)
    return Prediction(locations, list(fitted.labels), posterior, LINK_SCALE).linear_variance()


def _influence(residuals: Residuals, weights: Array) -> tuple[Array, Array]:
    """Each row's gradient and information, after any effect of its own has taken its share."""
    family, own, effects = residuals.family, residuals.fitted.row_variance, 0.0
    for _ in range(_STEPS_FOR_ROW_EFFECTS if own else 1):
        linear = residuals.linear + effects
        gradient = weights * family.derivatives(residuals.response, linear)[1]
        information = weights * family.information(linear)
        effects = effects + np.clip((own * gradient - effects) / (1 + own * information), -1, 1)
    return gradient, information / (1 + own * information)


class LeftOut:
    """Some complete `rows`: the `typical` ones, which stand for the data, and then the most extreme.

    `pearson` and `information` are for all rows, and the other arrays for these.
    """

    def __init__(self, residuals: Residuals, seed: int) -> None:
        self.fitted, self._generator = (fitted := residuals.fitted), np.random.default_rng(seed)
        family, frame, scale = fitted.family, fitted.dataset.frame, fitted.scale or 1.0
        self.pearson = residuals.pearson.to_numpy() / np.sqrt(scale)
        if fitted.dataset.series:
            self.pearson = whitened(fitted, self.pearson)[0]
        self.complete = complete_rows(frame, fitted.reader.columns(fitted.formula.factors))
        rows, typical = self._chosen(np.flatnonzero(self.complete))
        # A repeated row leaves one copy out, and a sampled one all that it stands for.
        weights = residuals.weights * (counts_of(frame) if fitted.weighting.sampled else 1) / scale
        gradient, self.information = _influence(residuals, weights)
        serves = len(rows) and not fitted.dataset.series
        variance = linear_variances(fitted, rows) if serves else np.zeros(len(rows))
        kept = variance * self.information[rows] < _MOST_LEVERAGE
        self.rows, self.typical, variance = rows[kept], typical[kept], variance[kept]
        self.response, linear = residuals.response[self.rows], residuals.linear[self.rows]
        variance = variance / (1 - variance * self.information[self.rows])
        linear = linear - variance * gradient[self.rows]
        variance += fitted.row_variance
        self.predictive = Predictive(family, scale, linear, variance, residuals.weights[self.rows])
        self.has_distribution = fitted.has_distribution

    def _chosen(self, rows: Array) -> tuple[Array, Array]:
        fitted = self.fitted
        copies = np.ones(len(rows)) if fitted.weighting.sampled else counts_of(fitted.dataset.frame)[rows]
        total = round(copies.sum())
        places = self._generator.choice(total, min(total, _MOST_TYPICAL), replace=False, shuffle=False)
        typical = rows[np.searchsorted(copies.cumsum(), np.sort(places), "right")]
        extreme = rows[:0]
        if len(rows) > _MOST_EXTREME:
            extreme = rows[np.argpartition(-np.abs(self.pearson[rows]), _MOST_EXTREME)[:_MOST_EXTREME]]
        chosen = np.append(typical, np.setdiff1d(extreme, typical))
        return chosen, np.arange(len(chosen)) < len(typical)

    def standardised(self, scale: float) -> Array:
        """Each response's distance from its predicted mean, in standard deviations at this scale."""
        if self.fitted.dataset.series:
            return self.pearson[self.rows] * np.sqrt(self.predictive.scale / scale)
        mean, variance = self.predictive.moments(scale)
        return (self.response - mean) / np.sqrt(variance)

    @cached_property
    def _chances(self) -> tuple[Array, Array]:
        """Of a response below each, and of one at most as large."""
        predictive, above = self.predictive, self.predictive.at_most(self.response)
        if not predictive.family.distribution.discrete:
            return above, above
        below = predictive.at_most(
            (np.round(self.response * predictive.precisions) - 1) / predictive.precisions
        )
        return below, above

    def _normal(self, chances: Any) -> Array:
        if self.fitted.family.distribution.quadratic or not self.has_distribution:
            return self.standardised(self.predictive.scale)
        return ndtri(np.clip(chances(*self._chances), 1e-15, 1 - 1e-15))

    @cached_property
    def scores(self) -> Array:
        """Those of the typical rows. A count takes a random place on its step of the distribution."""
        places = self._generator.random(len(self.rows))
        return self._normal(lambda below, above: below + places * (above - below))[self.typical]

    @cached_property
    def mildest_scores(self) -> Array:
        """Each count takes the least extreme place on its step."""
        return self._normal(lambda below, above: np.clip(0.5, below, above))
