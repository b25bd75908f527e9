"""A simulated table with a response of each kind, and its fits."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import ssanova as ssa


@cache
def table(n=400):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(n), "z": rng.random(n), "w": rng.random(n)})
    data = data.assign(g=rng.choice(["a", "b", "c"], n, p=[0.6, 0.3, 0.1]), subject=np.arange(n) // 8)
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta((data["x"] * 500).round(), "D")
    data["exposure"], data["trials"] = rng.lognormal(0, 1, n), rng.integers(1, 12, n)
    linear = np.sin(6 * data["x"]) + data["z"] * (1 + (data["g"] == "b")) - 0.5
    effects = rng.normal(0, 0.7, n)[data["subject"]]
    return data.assign(
        y=rng.normal(linear, 0.4),
        ill=rng.binomial(1, expit(linear)),
        share=rng.binomial(data["trials"], expit(linear)) / data["trials"],
        count=rng.poisson(data["exposure"] * np.exp(linear)),
        visits=rng.poisson(np.exp(linear + effects)),
        cost=rng.gamma(3, np.exp(linear) / 3),
        level=rng.normal(linear + effects, 0.4),
    )


@cache
def fitted(formula, **options):
    return ssa.fit(formula, table(), **options)
