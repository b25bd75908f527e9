"""Residuals and measures of fit, on the fitted rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ssanova.formula.weights import precisions_of
from ssanova.inference.fitted import Fitted
from ssanova.inference.prediction import predict
from ssanova.solver.averaging import tuning_edf
from ssanova.solver.problem import Predictor
from ssanova.solver.reweighting import ROUNDING
from ssanova.support.arrays import Array


class Residuals:
    """Where covariates are missing, the fitted mean is the average over them."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.family = fitted, fitted.family
        frame = fitted.dataset.frame
        self.index, self.weights = frame.index, precisions_of(frame)
        self.response = fitted.reader.response.encode(frame)
        found = predict(fitted, None, None, "mean", None)
        self.linear, self._mean = found.linear, found.predicted_mean.to_numpy()

    def _series(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values, self.index, name=name, copy=True)

    @property
    def mean(self) -> pd.Series:
        return self._series(self._mean, "fitted")

    @property
    def population_mean(self) -> Array:
        """The means without the variance components, which follow each row's own response."""
        fitted = self.fitted
        terms = [label for term, label in fitted.labels.items() if term not in fitted.variance_weights]
        return predict(fitted, None, terms, "mean", None).predicted_mean.to_numpy()

    @property
    def raw(self) -> pd.Series:
        return self._series(self.response - self._mean, "resid")

    @property
    def pearson(self) -> pd.Series:
        return (self.raw * np.sqrt(self.weights / self.family.variance(self.linear))).rename("resid_pearson")

    @property
    def working(self) -> Array:
        """On the link scale."""
        return (self.response - self._mean) / self.family.link.slope(self.linear)

    @property
    def deviance(self) -> pd.Series:
        unit = np.maximum(self.family.derivatives(self.response, self.linear)[0], 0)
        signs = np.sign(self.response - self.family.mean(self.linear))
        return self._series(signs * np.sqrt(self.weights * unit), "resid_deviance")


class Likelihoods(NamedTuple):
    """Measures of the fit, given any random effects."""

    deviance: float
    log_likelihood: float
    aic: float

    @classmethod
    def of(cls, fitted: Fitted) -> "Likelihoods":
        state, count, discrete = (
            fitted.estimate.state,
            fitted.weighting.count,
            fitted.family.distribution.discrete,
        )
        likelihood, predictor = state.likelihood.exact, Predictor(fitted.problem(), state.system.coefficients)
        deviance, misfit = predictor.total(likelihood, lambda _, __, found: found[:2])
        scale = likelihood.held_scale or fitted.scale
        if (
            fitted.estimate.scale_is_estimated
            and not likelihood.held_scale
            and (discrete or likelihood.quadratic)
        ):
            scale = max(
                deviance / count, ROUNDING * scale, float(discrete and scale > 1)
            )  # That of most likelihood.
        saturated = fitted.task.sample.total(lambda chunk: (likelihood.saturated(chunk, scale),))[0]
        # Counts with a scale have Nelder and Pregibon's extended quasi-likelihood.
        value = float(saturated - deviance / (2 * scale) - discrete * count * np.log(scale) / 2)
        return cls(
            float(misfit), value, -2 * value + 2 * (fitted.edf + tuning_edf(state) + len(likelihood.values))
        )
