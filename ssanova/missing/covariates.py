"""The distribution of the covariates, as a chain of regressions of each on those before it."""

from collections.abc import Sequence
from copy import copy

import numpy as np
import pandas as pd

from ssanova.missing.variables import Continuous, Variable
from ssanova.support.arrays import Array

_RIDGE = 0.01  # A prior standard deviation of 10 on standardised slopes keeps separated levels finite.


class CovariateModel:
    """Normal regressions for continuous variables, and multinomial logits for discrete ones.

    Regressors are (columns, points) arrays: a constant, then each variable's columns in order.
    """

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = variables
        self.starts = np.cumsum([1] + [variable.width for variable in variables])
        self.slopes = [np.zeros((v.width, start)) for v, start in zip(variables, self.starts, strict=False)]
        self.variances = np.ones(len(variables))

    def regressors(self, codes: Array) -> Array:
        columns = [variable.regressors(codes[:, k]).T for k, variable in enumerate(self.variables)]
        return np.vstack([np.ones(len(codes)), *columns])

    def _sides(self, regressors: Array, k: int) -> tuple[Array, Array]:
        return regressors[: self.starts[k]], regressors[self.starts[k] : self.starts[k + 1]]

    def log_density(self, regressors: Array, first: int) -> Array:
        """The log density of the variables from `first` on, given those before, up to a constant."""
        total = np.zeros(regressors.shape[1])
        for k in range(first, len(self.variables)):
            earlier, own = self._sides(regressors, k)
            linear = self.slopes[k] @ earlier
            if isinstance(self.variables[k], Continuous):
                total -= (own[0] - linear[0]) ** 2 / (2 * self.variances[k])
            else:
                total += (own * linear).sum(axis=0) - _log_partition(linear)
        return total

    def improved(self, regressors: Array, weights: Array, chosen: range) -> "CovariateModel":
        """After one Newton step of each chosen regression, which is exact for a continuous variable."""
        model = copy(self)
        model.slopes, model.variances = [slopes.copy() for slopes in self.slopes], self.variances.copy()
        model._improve(regressors, weights, chosen)
        return model

    def _improve(self, regressors: Array, weights: Array, chosen: range) -> None:
        for k in chosen:
            earlier, own = self._sides(regressors, k)
            weighted, size = earlier * weights, len(earlier)
            if isinstance(self.variables[k], Continuous):
                self.slopes[k] = np.linalg.solve(
                    weighted @ earlier.T + 1e-8 * np.eye(size), weighted @ own.T
                ).T
                squares = weights @ (own[0] - self.slopes[k][0] @ earlier) ** 2
                self.variances[k] = max(squares / weights.sum(), 1e-4)
                continue
            linear = self.slopes[k] @ earlier
            chances = np.exp(linear - _log_partition(linear))
            spread = (chances[:, None] * earlier).reshape(-1, len(weights))
            hessian = _RIDGE * np.eye(len(spread)) - (spread * weights) @ spread.T
            for level, block in enumerate(np.split(spread, len(own)) if len(own) else []):
                hessian[level * size : (level + 1) * size, level * size : (level + 1) * size] += (
                    block @ weighted.T
                )
            gradient = (own - chances) @ weighted.T - _RIDGE * self.slopes[k]
            step = np.linalg.solve(hessian, gradient.ravel())
            self.slopes[k] += step.reshape(-1, size) / max(1, np.abs(step).max(initial=0) / 2)

    def table(self, first: int) -> pd.DataFrame:
        """The regressions from `first` on, in the variables' own units: a row for each outcome."""
        continuous = [v for v in self.variables if isinstance(v, Continuous)]
        places = [self.starts[self.variables.index(v)] for v in continuous]
        standardise = np.eye(self.starts[-1])
        standardise[places, places] = [1 / v.spread for v in continuous]
        standardise[places, 0] = [-v.centre / v.spread for v in continuous]
        names = ["Intercept"] + [label for variable in self.variables for label in variable.labels]
        tables = []
        for k, variable in list(enumerate(self.variables))[first:]:
            size = self.starts[k]
            table = pd.DataFrame(self.slopes[k] @ standardise[:size, :size], variable.labels, names[:size])
            model, deviation = "logit", np.nan
            if isinstance(variable, Continuous):
                table *= variable.spread
                table["Intercept"] += variable.centre
                model, deviation = "normal", np.sqrt(self.variances[k]) * variable.spread
            tables.append(
                pd.concat([pd.DataFrame({"model": model, "sd": deviation}, table.index), table], axis=1)
            )
        return pd.concat(tables).rename_axis("covariate") if tables else pd.DataFrame(columns=["model", "sd"])


def _log_partition(linear: Array) -> Array:
    top = linear.max(axis=0, initial=0)
    return top + np.log(np.exp(-top) + np.exp(linear - top).sum(axis=0))
