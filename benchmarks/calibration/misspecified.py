"""Tests and intervals on simulated data that are noisier than their family says, or unevenly sampled."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

import ssanova as ssa
from benchmarks.calibration.replication import LEVEL, covered, generators, rms
from benchmarks.seeded import watched

FORMULA, _NULL_TERM = "y ~ s(x) + s(z)", "s(z)"
_ROWS, _MEAN_COUNT, _TRIALS = 400, 10, 20
_COSTS = ["RMSE", "width"]


class Scenario(NamedTuple):
    """`draw` gives the covariates, `y`, and the `truth` on the link scale, in which z has no part."""

    draw: Callable[[Generator], pd.DataFrame]
    options: dict[str, Any]


def _covariates(rng: Generator, level: float, rows: int = _ROWS, height: float = 0.5) -> pd.DataFrame:
    x, z = rng.random((2, rows))
    return pd.DataFrame({"x": x, "z": z, "truth": level + height * np.sin(6 * x)})


def _counts(
    rates: Callable[[Generator, pd.Series], Any], family: str = "poisson", mean: float = _MEAN_COUNT
) -> Scenario:
    """Poisson counts at random rates, whose expectation is the true mean."""

    def draw(rng: Generator) -> pd.DataFrame:
        data = _covariates(rng, np.log(mean))
        return data.assign(y=rng.poisson(rates(rng, np.exp(data["truth"]))))

    return Scenario(draw, {"family": family})


def _true_poisson(mean: float = _MEAN_COUNT) -> Scenario:
    return _counts(lambda rng, means: means, mean=mean)


def _scaled_variance(factor: float) -> Scenario:
    return _counts(lambda rng, means: rng.gamma(means / (factor - 1), factor - 1))


def _negative_binomial(dispersion: float) -> Scenario:
    return _counts(lambda rng, means: rng.gamma(1 / dispersion, means * dispersion), "negative_binomial")


def _beta_binomial(rng: Generator) -> pd.DataFrame:
    """Trials in a row have correlation 0.1."""
    data = _covariates(rng, -0.5)
    chance = rng.beta(9 * expit(data["truth"]), 9 * expit(-data["truth"]))
    return data.assign(y=rng.binomial(_TRIALS, chance) / _TRIALS, trials=_TRIALS)


def _survey(family: str) -> Scenario:
    """High responses are sampled more often. The truth is the population's."""

    def draw(rng: Generator) -> pd.DataFrame:
        people = _covariates(rng, -0.5, rows=20_000, height=1)
        y = rng.normal(people["truth"]) if family == "gaussian" else rng.binomial(1, expit(people["truth"]))
        size = np.where(y > 0.5, 2.5, 1) * rng.lognormal(0, 0.5, len(y))
        chance = np.minimum(600 * size / size.sum(), 1)
        return people.assign(y=y, weight=1 / chance)[rng.random(len(y)) < chance]

    return Scenario(draw, {"family": family, "sampling_weights": "weight"})


def _skewed_gamma(rng: Generator) -> pd.DataFrame:
    data = _covariates(rng, 0)
    return data.assign(z=rng.lognormal(size=_ROWS), y=rng.gamma(0.2, np.exp(data["truth"]) / 0.2))


SCENARIOS = {
    "Poisson": _true_poisson(),
    **{f"Poisson, {factor} times the variance": _scaled_variance(factor) for factor in (2, 10)},
    "Poisson, 30% extra zeros": _counts(lambda rng, means: means / 0.7 * (rng.random(len(means)) < 0.7)),
    "beta-binomial": Scenario(_beta_binomial, {"family": "binomial", "weights": "trials"}),
    "survey weights, Bernoulli": _survey("bernoulli"),
    "survey weights, Gaussian": _survey("gaussian"),
    "gamma of shape 0.2, log-normal z": Scenario(_skewed_gamma, {"family": "gamma"}),
    **{f"negative binomial, dispersion {a}": _negative_binomial(a) for a in (0.01, 0.3, 1, 5)},
}


def misspecified(replicates: int = 500) -> pd.DataFrame:
    """How often a null smooth is rejected at 5%, and the total covered, among the fits that do not raise."""
    rows = {name: _replicated(name, scenario, replicates).mean() for name, scenario in SCENARIOS.items()}
    return pd.DataFrame(rows).T[list(rows["Poisson"].index)].rename_axis("data")


def free_scale(replicates: int = 500) -> pd.DataFrame:
    """What the default loses on true Poisson data against `scale=1`, on the same replicates."""
    rows = {}
    for mean in (0.5, _MEAN_COUNT, 200):
        scenario = _true_poisson(mean)
        free, fixed = (
            _replicated(("free scale", mean), scenario, replicates, **options).reindex(columns=_COSTS)
            for options in ({}, {"scale": 1})
        )
        rise = 100 * (free.mean(skipna=False) / fixed.mean(skipna=False) - 1)
        error = 100 * (free - fixed).sem() / fixed.mean()
        rows[mean] = pd.concat([rise.add_suffix(" rises, %"), error.add_prefix("SE for ")])
    return pd.DataFrame(rows).T.rename_axis("typical count")


def _replicated(label: object, scenario: Scenario, replicates: int, **options: Any) -> pd.DataFrame:
    draws = map(scenario.draw, generators(label, replicates))
    return pd.DataFrame([_measured(data, scenario.options | options) for data in draws])


def _measured(data: pd.DataFrame, options: dict[str, Any]) -> dict[str, float]:
    measures = {}
    with watched() as watch:
        fit = ssa.fit(FORMULA, data, **options)
        table = fit.predict(which="linear", interval=True)
        measures = {
            "null rejected, %": 100 * (fit.anova()["pvalue"][_NULL_TERM] <= LEVEL),
            "coverage, %": covered(table, data["truth"]),
            "RMSE": rms(table["mean"] - data["truth"]),
            "width": (table["mean_ci_upper"] - table["mean_ci_lower"]).mean(),
            "edf": fit.edf,
        }
    return measures | {"raised, %": 100 * (watch.error is not None), "warned, %": 100 * bool(watch.warned)}
