"""Simulated data with every kind of variable, and a model for every kind of panel."""

from functools import cache

import numpy as np
import pandas as pd

import ssanova as ssa

MODELS = {
    "curves": "y ~ s(x)*g + s(w)*z + s(grade) + flag",
    "factors": "y ~ g*h + z:h + s(site) + s(x)*grade",
    "axes": "y ~ s(day) + s(wait) + s(np.log(income)) + s(stray) + s(hour, period=24) + s(w / (1 + z))",
    "three_way": "y ~ s(x)*s(z)*s(w)",
    "three_way_by_group": "y ~ s(x)*s(z)*g",
    "surfaces": "y ~ s(x, near) + s(lat, lon, kind='sphere') + s(z, w, u, kind='matern', nu=1.5, length=1)",
    "many_dimensions": "y ~ s(x, z, w, u, near, kind='matern', nu=1.5, length=2) + s(day)*s(income)",
    "objects": "y ~ s(x)*s(embedding, nu=1.5, length=2) + kernel(K)",
    "random": "y ~ s(x)*re(subject) + z:re(subject) + re(site) + s(w)*re(g)",
}


@cache
def table(n=600):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((n, 4)), columns=["x", "z", "w", "u"])
    data = data.assign(
        near=data["x"] + 0.15 * rng.standard_normal(n),
        g=rng.choice(["a", "b", "c"], n),
        h=rng.choice(["low", "high"], n),
        flag=rng.random(n) < 0.3,
        grade=pd.Categorical.from_codes(rng.integers(4, size=n), ["poor", "fair", "good", "best"], True),
        site=[f"site {k}" for k in rng.integers(12, size=n)],
        subject=rng.integers(40, size=n),
        item=rng.integers(60, size=n),
        day=pd.Timestamp("2021-03-01", tz="Asia/Tokyo") + pd.to_timedelta(rng.uniform(0, 700, n), "D"),
        wait=pd.to_timedelta(rng.uniform(0, 150, n), "min"),
        income=np.exp(10 + 1.3 * rng.standard_normal(n)),
        stray=np.append(rng.random(n - 1), 1e4),
        hour=rng.uniform(0, 24, n),
        lat=np.degrees(np.arcsin(rng.uniform(-0.7, 1, n))),
        lon=rng.uniform(-180, 180, n),
    )
    x, z, w = data["x"], data["z"], data["w"]
    subjects = rng.standard_normal((3, 40))[:, data["subject"]]
    signal = np.sin(6 * x) * (1 + (data["g"] == "b")) + 4 * (z - 0.5) * (np.cos(5 * w) + 2 * (x - 0.5) * w)
    signal += 0.3 * data["grade"].cat.codes + 0.3 * np.log(data["income"]) + np.sin(data["hour"] * np.pi / 12)
    signal += np.sin(np.radians(data["lon"])) * np.cos(np.radians(data["lat"])) + places()[data["item"], 0]
    signal += 0.5 * (subjects[0] + subjects[1] * np.cos(6 * x) + 3 * subjects[2] * (z - 0.5))
    return data.assign(y=signal + 0.3 * rng.standard_normal(n))


def places():
    return np.random.default_rng(1).standard_normal((60, 3)) * [0.7, 0.6, 0.3]


@cache
def fitted(name):
    context = {}
    if name == "objects":
        ids = pd.RangeIndex(60, name="item")
        squared = pd.DataFrame(np.square(places()[:, None] - places()).sum(axis=2), ids, ids)
        context = {"embedding": ssa.rke(squared, lam=1.0), "K": np.exp(-4 * squared)}
    return ssa.fit(MODELS[name], table(), context=context)
