"""Simulated curves and covariates on which to judge a spline's smoothness.

The priors of learnt smoothness were chosen on the first `TUNED_SHAPES` and `TUNED_COVARIATES` alone.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ssanova.support.arrays import Array

TUNED_SHAPES, TUNED_COVARIATES = 10, 6

COVARIATES: dict[str, Callable[[np.random.Generator, int], Array]] = {
    "uniform": lambda rng, n: rng.random(n),
    "normal": lambda rng, n: rng.normal(size=n),
    "exponential": lambda rng, n: rng.exponential(size=n),
    "log-normal": lambda rng, n: rng.lognormal(0, 1.2, n),
    "t, 3 df": lambda rng, n: rng.standard_t(3, n),
    "two modes": lambda rng, n: rng.normal(4 * (rng.random(n) < 0.35), 1),
    "whole years": lambda rng, n: np.round(18 + 70 * rng.beta(2, 3, n)),
    "Pareto, left": lambda rng, n: -rng.pareto(3, n),
}


class Scales(NamedTuple):
    """A covariate as a share of its range, and in interquartile ranges from its median."""

    unit: Array
    score: Array


SHAPES: dict[str, Callable[[Scales], Array]] = {
    "line": lambda x: x.unit,
    "parabola": lambda x: (x.unit - 0.4) ** 2,
    "sine": lambda x: np.sin(2 * np.pi * x.unit),
    "three waves": lambda x: np.sin(6 * np.pi * x.unit),
    "log": lambda x: np.log(x.unit + 0.002),
    "sigmoid": lambda x: expit(3 * x.score),
    "bump": lambda x: np.exp(-(((x.score - 0.3) / 0.25) ** 2) / 2),
    "hinge": lambda x: np.maximum(x.score - 0.2, 0),
    "step": lambda x: 1.0 * (x.score > 0.1),
    "Wahba's": lambda x: 2e5 * x.unit**11 * (1 - x.unit) ** 6 + 1e4 * x.unit**3 * (1 - x.unit) ** 10,
    "root": lambda x: np.sqrt(x.unit),
    "growth": lambda x: np.exp(4 * x.unit),
    "saturation": lambda x: x.unit / (x.unit + 0.05),
    "U": lambda x: x.score**2 / (1 + x.score**2),
    "damped wave": lambda x: np.exp(-4 * x.unit) * np.sin(14 * x.unit),
    "chirp": lambda x: np.sin(14 * x.unit**2),
}


def curve(shape: str, x: Array) -> Array:
    """A shape at the values of a covariate, with mean zero and standard deviation one."""
    low, middle, high = np.quantile(x, [0.25, 0.5, 0.75])
    values = SHAPES[shape](Scales((x - x.min()) / np.ptp(x), (x - middle) / (high - low)))
    return (values - values.mean()) / values.std()


def is_tuned(shape: str, covariate: str) -> bool:
    return shape in list(SHAPES)[:TUNED_SHAPES] and covariate in list(COVARIATES)[:TUNED_COVARIATES]
