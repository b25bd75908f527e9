"""Variance components: bias, coverage, and the test of a random term."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

import ssanova as ssa
from benchmarks.calibration.replication import LEVEL, generators
from benchmarks.dcor_speed import cohort
from ssanova.support.arrays import Array

_RESIDUAL = {"gaussian": 1.0, "bernoulli": np.pi**2 / 3}
_PEOPLE = 1000


def heritability(replicates: int = 100) -> pd.DataFrame:
    """`ped` on the families of `datasets.mortality`. Bernoulli heritability is on the latent scale."""
    data, kinship = cohort(_PEOPLE)
    root, rows = np.linalg.cholesky(2 * kinship.matrix.toarray()), []
    for family, residual in _RESIDUAL.items():
        count = replicates if family == "gaussian" else replicates // 4
        for share in (0.2, 0.5):
            variance, results = residual * share / (1 - share), []
            for rng in generators(("heritability", family, share), count):
                effects = np.sqrt(variance) * root @ rng.normal(size=_PEOPLE)
                frame = _responses(rng, effects, family).set_index(data.index)
                fit = ssa.fit("y ~ s(x) + ped(kinship)", frame, family=family, context={"kinship": kinship})
                results.append(_estimates(fit, variance))
            rows.append(
                {"family": family, "replicates": count, "true share": share, **pd.DataFrame(results).mean()}
            )
    return pd.DataFrame(rows)


def random_intercepts(replicates: int = 400) -> pd.DataFrame:
    """`re` with variance 0 for the size of its test, and 0.5 in a quarter as many replicates for the rest."""
    rows = []
    for family in _RESIDUAL:
        for groups, members in ((8, 25), (60, 5)):
            null = _grouped_fits(family, groups, members, 0.0, replicates)
            real = _grouped_fits(family, groups, members, 0.5, replicates // 4)
            row = {"family": family, "groups": f"{groups} of {members}"}
            row["size, %"] = 100 * np.mean([fit.anova()["pvalue"]["re(g)"] <= LEVEL for fit in null])
            rows.append(row | dict(pd.DataFrame(_estimates(fit, 0.5) for fit in real).mean()))
    return pd.DataFrame(rows).drop(columns="mean share")


def _grouped_fits(
    family: str, groups: int, members: int, variance: float, replicates: int
) -> Iterator[ssa.SSANOVAResults]:
    group = np.repeat(np.arange(groups), members)
    for rng in generators(("intercepts", family, groups, variance), replicates):
        frame = _responses(rng, rng.normal(0, np.sqrt(variance), groups)[group], family)
        yield ssa.fit("y ~ s(x) + re(g)", frame.assign(g=group), family=family)


def _responses(rng: np.random.Generator, effects: Array, family: str) -> pd.DataFrame:
    x = rng.random(len(effects))
    linear = np.sin(2 * np.pi * x) + effects
    return pd.DataFrame(
        {"x": x, "y": rng.normal(linear) if family == "gaussian" else rng.binomial(1, expit(linear))}
    )


def _estimates(fit: ssa.SSANOVAResults, variance: float) -> dict[str, float]:
    table = fit.variance_components()
    random, residual = table.iloc[0], table.loc["residual"]
    exact = residual["lower"] == residual["upper"]
    return {
        "mean share": random["share"],
        "variance over truth": random["variance"] / variance,
        "coverage, %": 100 * (random["lower"] <= variance <= random["upper"]),
        "residual's coverage, %": np.nan if exact else 100 * (residual["lower"] <= 1 <= residual["upper"]),
    }
