"""How much of the response a fit explains."""

from typing import Any, NamedTuple

import numpy as np

from ssanova.formula.weights import weights_of
from ssanova.inference.fitted import Fitted
from ssanova.inference.residuals import Residuals
from ssanova.solver.problem import Predictor
from ssanova.solver.reweighting import MOST_STEPS, ROUNDING
from ssanova.support.arrays import Array


class Explained(NamedTuple):
    """As mgcv defines them. Both are given any random effects, and take the rows as independent."""

    deviance_explained: float
    rsquared_adj: float

    @classmethod
    def of(cls, fitted: Fitted) -> "Explained":
        (deviance, squares), (null, total) = _misfits(fitted), _null_misfits(fitted)
        if not (null > 0 and total > 0):
            return cls(np.nan, np.nan)
        inflation = (fitted.weighting.count - 1) / fitted.df_resid if fitted.df_resid > 1e-6 else np.nan
        return cls(float(1 - deviance / null), float(1 - inflation * squares / total))


def _misfits(fitted: Fitted) -> Array:
    """The fit's deviance and sum of squared residuals."""
    state, family = fitted.estimate.state, fitted.family

    def sums(y: Array, eta: Array, weights: Array) -> tuple[Array]:
        return (np.array([family.deviance(y, eta), (y - family.mean(eta)) ** 2]) @ weights,)

    if not state.likelihood.exact.independent:
        rows = Residuals(fitted)
        return sums(rows.response, rows.linear, weights_of(fitted.dataset.frame))[0]
    predictor = Predictor(fitted.problem(), state.system.coefficients)
    return predictor.total(
        state.likelihood.exact, lambda chunk, _, found: sums(chunk.response, found.eta, chunk.weights)
    )[0]


def _null_misfits(fitted: Fitted) -> tuple[float, float]:
    """The deviance of the best constant beside any offsets, and the sum of squares about the average."""
    family, task, average = fitted.family, fitted.task, fitted.task.average

    def at(constant: float) -> Array:
        def sums(chunk: Any) -> tuple[Array]:
            rows = chunk.units()
            terms = *family.derivatives(rows.response, constant + rows.offset), (rows.response - average) ** 2
            return (np.array(terms) @ rows.weights,)

        return task.sample.total(sums)[0]

    constant = task.shift if fitted.structure.has_constant else float(family.link.linear(np.array(average)))
    best = at(constant)
    step = best[1] / best[2]
    for _ in range(MOST_STEPS if fitted.formula.offsets else 0):  # Newton's method, with halving.
        if not step * best[1] > ROUNDING * best[0]:
            break
        if (trial := at(constant + step))[0] <= best[0]:
            constant, best, step = constant + step, trial, trial[1] / trial[2]
        else:
            step /= 2
    return best[0], best[3]
