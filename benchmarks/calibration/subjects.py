"""Discrete responses with random effects, and comparisons of arms that have few subjects."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.optimize import minimize
from scipy.special import expit, logit
from scipy.stats import ttest_ind

import ssanova as ssa
from benchmarks.calibration.replication import LEVEL, covered, generators
from ssanova.support.arrays import Array

_ROWS, _SIBLINGS, _LOGISTIC = 2_000, 5, np.pi**2 / 3
# The family, the rows of a group, the variance, and whether the groups are sibships.
_DESIGNS = {
    **{f"sibships, h² {h}": ("bernoulli", _SIBLINGS, _LOGISTIC * h / (1 - h), True) for h in (0.2, 0.5, 0.7)},
    **{f"`re`, {size} rows, variance 4": ("bernoulli", size, 4.0, False) for size in (2, 5)},
    "Poisson `re`, 2 rows, variance 1": ("poisson", 2, 1.0, False),
}


def discrete_effects(replicates: int = 200) -> pd.DataFrame:
    """`y ~ s(x) + t` and a random term, on 2,000 rows. Calibration slopes are for new rows."""
    rows = {}
    for name, design in _DESIGNS.items():
        table = pd.DataFrame(_discrete(rng, *design) for rng in generators(("discrete", name), replicates))
        rows[name] = {"median variance over truth": table.pop("variance").median(), **table.mean()}
    return pd.DataFrame(rows).T.rename_axis("design")


def _discrete(rng: Generator, family: str, size: int, variance: float, related: bool) -> dict[str, float]:
    # Each group has one more row than is fitted, and as many groups again are strangers.
    group, place = np.indices((2 * _ROWS // size, size + 1)).reshape(2, -1)
    data = pd.DataFrame({"g": group, "x": rng.random(len(group)), "t": rng.normal(size=len(group))})
    data, effects = data.assign(person=data.index + 1), rng.normal(size=group.max() + 1)[group]
    effects = (effects + rng.normal(size=len(group))) / np.sqrt(2) if related else effects
    linear = np.sin(2 * np.pi * data["x"]) + data["t"] + np.sqrt(variance) * effects
    data["y"] = rng.poisson(np.exp(linear)) if family == "poisson" else rng.binomial(1, expit(linear))
    parents = data.assign(father=10**6 + group, mother=2 * 10**6 + group)
    context = {"kin": ssa.Kinship.from_pedigree(parents, "person", "father", "mother") if related else None}
    known = group < _ROWS // size
    fitted = data[known & (place < size)]
    fit = ssa.fit(
        f"y ~ s(x) + t + {'ped(kin)' if related else 're(g)'}", fitted, family=family, context=context
    )
    curve, (low, high) = np.sin(2 * np.pi * fitted["x"]), fit.conf_int().loc["t"]
    found = {
        "variance": fit._fitted.prior_scale / fit.smoothing()["lambda"].iloc[-1] / variance,
        "slope": fit.params["t"],
        "slope covered, %": 100 * (low < 1 < high),
        "smooth covered, %": covered(fit.predict(terms="s(x)", interval=True), curve - curve.mean()),
    }
    for who, new in {"strangers": data[~known], "relatives": data[known & (place == size)]}.items():
        new = new[new["x"].between(fitted["x"].min(), fitted["x"].max())]
        found[f"calibration, {who}"] = _calibration(fit.predict(new).to_numpy(), new["y"].to_numpy(), family)
    return found


def _calibration(mean: Array, y: Array, family: str) -> float:
    """The slope of the responses on the predictions, on the link scale."""
    linear = np.log(mean) if family == "poisson" else logit(mean)

    def loss(point: Any) -> float:
        eta = point[0] + point[1] * linear
        return np.mean((np.exp(eta) if family == "poisson" else np.logaddexp(0, eta)) - y * eta)

    return minimize(loss, [0, 1]).x[1]


def few_subjects(replicates: int = 600) -> pd.DataFrame:
    """How often two arms that do not differ are told apart at 5%, at the first and last of eight visits."""
    rows = {}
    for terms, count in [
        ("arm + re(who)", 3),
        ("t*arm + t*re(who)", 3),
        ("t*arm + t*re(who)", 10),
        ("s(t)*arm + s(t)*re(who)", 3),
        ("s(t)*arm + s(t)*re(who)", 10),
    ]:
        draws = generators(("few subjects", terms, count), replicates)
        rows[f"`y ~ {terms}`", count] = (
            100 * pd.DataFrame(_rejections(rng, terms, count) for rng in draws).mean()
        )
    return pd.DataFrame(rows).T.rename_axis(["formula", "subjects an arm"]).reset_index(1)


def _rejections(rng: Generator, terms: str, count: int) -> dict[str, bool]:
    """With slopes, the curves fan out from nearly one point."""
    who, t = np.indices((2 * count, 8)).reshape(2, -1)
    level, slope = rng.normal(size=(2, 2 * count))[:, who]
    data = pd.DataFrame({"who": who, "t": t, "arm": np.where(who < count, "a", "b")})
    data["y"] = rng.normal(level / 2 + slope * t if "*" in terms else level, 0.5)
    fit = ssa.fit(f"y ~ {terms}", data)
    if "*" in terms:
        ends = fit.difference("t", "arm", "a", "b", simultaneous=False).table.iloc[[0, -1]]
        first, last = ends["mean_ci_lower"] * ends["mean_ci_upper"] > 0
    else:
        first = last = fit.pvalues.iloc[1] <= LEVEL
    exact = ttest_ind(*data["y"][t == 7].to_numpy().reshape(2, -1)).pvalue <= LEVEL
    return {"first visit, %": first, "last visit, %": last, "t test of the last visit, %": exact}
