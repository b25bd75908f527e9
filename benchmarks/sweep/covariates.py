"""Simulated numeric covariates, distributed as people have them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, stdtr

from benchmarks.sweep.features import Feature


class Covariate(NamedTuple):
    """Effects are waves in `position`, a smooth map of the values to [0, 1], of at most `most_cycles`."""

    values: np.ndarray
    position: np.ndarray
    most_cycles: float


def evenly(values: np.ndarray, most_cycles: float = 80) -> Covariate:
    return Covariate(values, (values - values.min()) / np.ptp(values), most_cycles)


def _long_tailed(values: np.ndarray, rank: Callable[[np.ndarray], np.ndarray]) -> Covariate:
    """Real effects level off in a long tail, so the position mixes a bounded function with the rank."""
    return Covariate(values, evenly(np.tanh(values / 5)).position * 0.6 + 0.4 * rank(values), 2)


def _heaped(rng: Generator, n: int) -> Covariate:
    ages, step = rng.uniform(20, 80, n), rng.choice([1, 5])
    rounded = rng.random(n) < rng.uniform(0.3, 0.8)
    return evenly(np.where(rounded, step * np.round(ages / step), ages.round(2)), 12 / step)


def _zero_inflated(rng: Generator, n: int) -> Covariate:
    positive = rng.permutation(n) >= rng.uniform(0.3, 0.7) * n
    return _long_tailed(rng.exponential(size=n) * positive, lambda x: 1 - np.exp(-x))


def _gapped(rng: Generator, n: int) -> Covariate:
    values = rng.random(n)
    return evenly(values + rng.uniform(0.3, 1.5) * (values > rng.uniform(0.2, 0.8)), 20)


def _tied(rng: Generator, n: int) -> Covariate:
    distinct = rng.choice([4, 7, 12, 30])
    return evenly(rng.permutation(n) % distinct * 1.0, distinct / 5)


COVARIATES = {
    "uniform": Feature(4, lambda rng, n: evenly(rng.random(n))),
    "normal": Feature(2, lambda rng, n: evenly(rng.normal(size=n), 10)),
    "skewed": Feature(2, lambda rng, n: _long_tailed(rng.lognormal(size=n), lambda x: ndtr(np.log(x)))),
    "heavy-tailed": Feature(1, lambda rng, n: _long_tailed(rng.standard_t(3, n), lambda x: stdtr(3, x))),
    "heaped": Feature(1, _heaped),
    "zero-inflated": Feature(1, _zero_inflated),
    "gapped": Feature(1, _gapped),
    "tied": Feature(1, _tied, never="df max_df"),
}
