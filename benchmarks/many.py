"""fit_many on simulated features: speed beside mgcv, equality with single fits, and false discoveries.

python -m benchmarks.many speed | equality | discoveries [--features N]
"""

import argparse
import multiprocessing
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib.externals.loky import get_reusable_executor
from scipy.special import expit, ndtri

import ssanova as ssa
from benchmarks.peers import markdown_table, run_r
from ssanova.support.threads import core_count

FAMILIES = ("gaussian", "negative_binomial", "poisson", "bernoulli")
MGCV_TERMS = {"s(x)": "s(x)", "s(x)*g": "g + s(x, by = g)"}
_MGCV_FEATURES = 200  # Its loop is timed on these, and scaled up.
_LEVEL = 0.05


def simulated(
    family: str, features: int, rows: int = 200, seed: int = 0, crossed: bool = True
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Covariates, responses, and whether each term of s(x)*g acts on each feature.

    Three features in ten follow a wave in x. If `crossed`, one in ten also has a wave that differs by group,
    and then all three terms act. Mean counts run from 1 to 400, and their dispersions are about 0.2.
    """
    rng = np.random.default_rng(seed)
    x, depth, first = rng.uniform(size=rows), rng.lognormal(0, 0.3, rows), np.arange(rows) % 2 == 0
    data = pd.DataFrame({"x": x, "g": np.where(first, "a", "b"), "depth": depth})
    acts = rng.random((2, features)) < [[0.3], [0.1 * crossed]]
    sizes, speeds, phases = (rng.uniform(*ends, acts.shape) for ends in ((0.2, 1.2), (1, 10), (0, 2 * np.pi)))
    waves = acts * sizes * np.sin(speeds * x[:, None, None] + phases)
    eta = waves[:, 0] + first[:, None] * waves[:, 1]
    mean, dispersion = (
        np.exp(eta + rng.uniform(0, 6, features)) * depth[:, None],
        rng.lognormal(-1.5, 0.7, features),
    )
    draw = {
        "gaussian": lambda: rng.normal(eta, 0.7),
        "bernoulli": lambda: rng.binomial(1, expit(2 * eta)),
        "poisson": lambda: rng.poisson(mean),
        "negative_binomial": lambda: rng.poisson(mean * rng.gamma(1 / dispersion, dispersion, eta.shape)),
    }
    responses = pd.DataFrame(draw[family]()).add_prefix("f")
    truth = pd.DataFrame({"s(x)": acts.any(axis=0), "g": acts[1], "s(x):g": acts[1]}, responses.columns)
    return data, responses, truth


def _with_offset(terms: str, family: str) -> str:
    return terms + " + offset(np.log(depth))" * (family in ("poisson", "negative_binomial"))


def _usage() -> tuple[float, float]:
    """CPU seconds so far, and the sum of the peak megabytes of this process and its workers, on Linux."""
    workers = multiprocessing.active_children()
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in ["self", *(own.pid for own in workers)])
    memory = sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) / 1024
    if workers:
        get_reusable_executor().shutdown()  # A worker's time is counted once it has ended.
    return sum(os.times()[:4]), memory


def speed(features: int) -> Iterator[dict[str, Any]]:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # For R, whose idle threads would count against mgcv.
    for family in FAMILIES[:2]:
        for terms, theirs in MGCV_TERMS.items():
            data, responses, _ = simulated(family, features, crossed="g" in terms)
            before, start = _usage()[0], time.perf_counter()
            ssa.fit_many(_with_offset(terms, family), data, responses, family=family).anova()
            wall, (after, memory) = time.perf_counter() - start, _usage()
            frames = {"data": data, "responses": responses.iloc[:, :_MGCV_FEATURES]}
            formula = "y ~ " + _with_offset(theirs, family).replace("np.", "")
            mgcv = run_r(Path(__file__).with_suffix(".R"), frames, formula=formula, family=family)["seconds"]
            mgcv *= features / frames["responses"].shape[1]
            times = {
                "cores": core_count(),
                "seconds": wall,
                "CPU seconds": after - before,
                "mgcv's seconds": mgcv,
            }
            ratios = {"ratio": mgcv / wall, "ratio in CPU time": mgcv / (after - before), "peak MB": memory}
            yield {"family": family, "formula": terms} | times | ratios


def equality(features: int) -> Iterator[dict[str, Any]]:
    """Differences of fitted means in standard errors, and of p-values as normal scores up to 8."""
    for family in FAMILIES:
        data, responses, _ = simulated(family, features, seed=1)
        formula, gaps = _with_offset("s(x)*g", family), []
        many = ssa.fit_many(formula, data, responses, family=family)
        means, tests = many.predict(), many.anova().set_index("feature")["pvalue"]
        for name, y in responses.items():
            fit = ssa.fit(f"y ~ {formula}", data.assign(y=y), family=family)
            single = fit.predict(interval=True)
            scores = ndtri(np.array([tests[name], fit.anova()["pvalue"]]) / 2).clip(-8)
            gaps.append(
                [(abs(means[name] - single["mean"]) / single["mean_se"]).max(), np.ptp(scores, axis=0).max()]
            )
        row: dict[str, Any] = {"family": family}
        for name, own in zip(("means", "p-values"), np.transpose(gaps), strict=True):
            row |= {f"{name}: 99% within": np.quantile(own, 0.99), f"{name}: largest": own.max()}
            row[f"{name}: past 0.1"] = int((own > 0.1).sum())
        yield row


def discoveries(features: int) -> Iterator[dict[str, Any]]:
    """At a q-value of 0.05. Benjamini and Hochberg's rule aims at that times the share of true nulls."""
    for family, rows in [
        *((family, 200) for family in FAMILIES),
        ("gaussian", 40),
        ("negative_binomial", 40),
    ]:
        data, responses, truth = simulated(family, features, rows, seed=2)
        table = ssa.fit_many(_with_offset("s(x)*g", family), data, responses, family=family).anova()
        row: dict[str, Any] = {"family": family, "rows": rows}
        for term, own in table.groupby("term", sort=False):
            found = own["qvalue"].to_numpy() <= _LEVEL
            row |= {f"{term}: found": int(found.sum()), f"{term}: false": (~truth[term][found]).mean()}
        yield row


if __name__ == "__main__":
    parts = {"speed": (speed, 20_000), "equality": (equality, 1_000), "discoveries": (discoveries, 20_000)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--features", type=int)
    arguments = parser.parse_args()
    part, usual = parts[arguments.part]
    print(markdown_table(pd.DataFrame(part(arguments.features or usual))))
