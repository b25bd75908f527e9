"""The tests of `inference.significance`, for columns without random terms or a sandwich."""

from functools import cached_property

import numpy as np

from ssanova.inference.significance import BEYOND_DOUBT, combined_pvalue, directions, tail, trial_weights
from ssanova.many.stacked.search import Finished
from ssanova.many.stacked.systems import times
from ssanova.many.stacked.tuning import Fits, Tuner, eliminated
from ssanova.solver.search import ACCEPTABLE, NEAR
from ssanova.solver.triangular import inverse_factors
from ssanova.support.arrays import Array


class StackedTests:
    """A p-value is NaN where it is not vouched for."""

    def __init__(self, finished: Finished) -> None:
        self._passes, self._fits, _, self._scale, self._freedom = finished

    def of_columns(self, columns: Array, smooth: bool) -> Array:
        """For dropping some columns. `smooth` says whether any is of a smooth term."""
        if smooth:
            return self._score_test(columns)
        own = self._covariance[:, columns][..., columns] * self._scale[:, None, None]
        scores = times(inverse_factors(own), self._fits.coefficients[:, columns])
        return tail(np.vecdot(scores, scores), np.ones(len(columns)), 0.0, self._freedom)

    @cached_property
    def _covariance(self) -> Array:
        return Tuner(self._passes).for_errors(self._fits).covariance

    @cached_property
    def _kurtosis(self) -> Array:
        passes, responses = self._passes, self._fits.responses
        squares = passes.pearson_squares(responses, passes.eta(responses, self._fits.coefficients))
        return passes.count * np.square(squares / squares.sum(axis=1, keepdims=True)).sum(axis=1) - 3

    def _score_test(self, columns: Array) -> Array:
        passes, fits, systems = self._passes, self._fits, self._fits.systems
        tuner = Tuner(passes, np.setdiff1d(np.arange(passes.design.dense_count), columns))
        negligible = (
            systems.solution[:, columns] ** 2 @ passes.design.prior.penalised[columns] < systems.scale
        )
        felt = np.minimum(systems.rho, tuner.limits(fits.expansions).vanishing + 2)
        start = np.where(negligible[:, None], systems.rho, felt)
        null = tuner.begun(fits.responses, fits.expansions, fits.root, start, ACCEPTABLE)
        pvalues = self._scored(tuner, null, columns, np.arange(len(start)), rough=True)
        again = np.flatnonzero(
            (pvalues >= BEYOND_DOUBT) & ((self._kurtosis > 1) | (not passes.family.quadratic))
        )
        if len(again):
            tuner.settle(null := null[again], NEAR, trial=True)
            settled = np.isfinite(null.systems.value)
            pvalues[again] = np.where(
                settled, self._scored(tuner, tuner.for_errors(null), columns, again), np.nan
            )
        return pvalues

    def _scored(self, tuner: Tuner, null: Fits, columns: Array, chosen: Array, rough: bool = False) -> Array:
        passes, (score, products, explained) = self._passes, eliminated(null, columns)
        whitening, values = directions(
            passes.design, columns, np.nan_to_num(products), np.nan_to_num(explained)
        )
        if not whitening.size:
            return np.ones(len(chosen))
        squares = times(whitening.mT, score) ** 2 / self._scale[chosen, None]
        trials = np.array(trial_weights(values, squares.shape[1]))
        excesses, kurtosis = np.zeros(trials.shape[:2]), self._kurtosis[chosen]
        if not rough and (heavy := kurtosis > 1).any():
            own = null[heavy]
            contrasts = np.eye(passes.design.dense_count)[:, columns] - own.spread @ explained[heavy].mT
            weights = passes.derivatives(
                own.responses, passes.eta(own.responses, own.coefficients), True
            ).weights
            diagonals = times((passes.rows @ (contrasts @ whitening[heavy])) ** 2, trials[:, heavy]) * weights
            excesses[:, heavy] = kurtosis[heavy] * np.vecdot(diagonals, diagonals)
        pvalues = combined_pvalue(squares, trials, trials, excesses, self._freedom[chosen])
        return np.where(tuner.vouches(null), pvalues, np.nan)
