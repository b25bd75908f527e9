"""Residuals and measures of fit, on the fitted rows."""

from functools import cached_property

import numpy as np
import pandas as pd

from ssanova.formula.reader import weights_of
from ssanova.inference.fitted import Fitted
from ssanova.inference.prediction import predict
from ssanova.support.arrays import Array


class Residuals:
    """Where covariates are missing, the fitted mean is the average over them."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.family = fitted, fitted.family
        frame = fitted.dataset.frame
        self.index, self.weights = frame.index, weights_of(frame)
        self.response = fitted.reader.response.encode(frame)
        self.linear = predict(fitted, None, None, "mean", None).linear

    def _series(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values, self.index, name=name, copy=True)

    @property
    def mean(self) -> pd.Series:
        return self._series(self.family.mean(self.linear), "fitted")

    @property
    def raw(self) -> pd.Series:
        return self._series(self.response - self.family.mean(self.linear), "resid")

    @property
    def pearson(self) -> pd.Series:
        return (self.raw * np.sqrt(self.weights / self.family.variance(self.linear))).rename("resid_pearson")

    @property
    def deviance(self) -> pd.Series:
        unit = np.maximum(self.family.derivatives(self.response, self.linear)[0], 0)
        return (np.sign(self.raw) * np.sqrt(self.weights * unit)).rename("resid_deviance")


class Likelihoods:
    """The deviance and log-likelihood at the fit, given any random effects."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.problem = fitted, fitted.estimate.tuner.problem

    @cached_property
    def _deviances(self) -> tuple[float, float]:
        likelihood, predictor = self.problem.task.likelihood, self.fitted.estimate.tuner.predictor
        return self.problem.sample.total(
            lambda chunk: likelihood.derivatives(chunk, predictor.eta(chunk))[:2]
        )

    @property
    def deviance(self) -> float:
        return float(self._deviances[1])

    @cached_property
    def log_likelihood(self) -> float:
        task, scale = self.problem.task, self.fitted.scale
        if self.fitted.family.name == "gaussian":  # statsmodels uses the maximum-likelihood scale here.
            scale *= max(self.fitted.df_resid, 1e-3) / task.count
        saturated = self.problem.sample.total(lambda chunk: (task.likelihood.saturated(chunk, scale),))[0]
        return float(saturated - self._deviances[0] / (2 * scale))
