"""A model of each kind that a saved fit can hold, on simulated data.

`python -m tests.storage.models` saves those that have no file yet in `files/`, with their predictions. Files
that are there are never written again: every later release must read them.
"""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import expit

import ssanova as ssa

FILES = Path(__file__).with_name("files")
ROWS, NEW_ROWS = 240, 12


def halved(x):
    return x / 2


def likeness(first, second):
    return np.exp(-abs(len(first) - len(second)) / 3)


FUNCTIONS = {"halved": halved, "likeness": likeness}


@cache
def study():
    """The fitted rows, new ones, and what the formulas name."""
    rng, n = np.random.default_rng(0), ROWS + NEW_ROWS
    people, pedigree = ssa.datasets.mortality(n)
    kinship = ssa.Kinship.from_pedigree(pedigree, "person", "father", "mother")
    x, z, subject, site = rng.random(n), rng.lognormal(size=n), rng.integers(0, 20, n), rng.integers(0, 12, n)
    subject[-2:], x[-3] = 99, 1.2
    family = pd.factorize(people["family"])[0]
    f = np.sin(5 * x) + np.log(z) / 2 + rng.normal(0, 0.6, 100)[subject] + rng.normal(0, 0.7, n)[family]
    data = pd.DataFrame(
        {"x": x, "z": z, "subject": subject, "site": site, "person": people["person"]}
    ).assign(
        g=rng.choice(["a", "b", "c"], n),
        grade=pd.Categorical(rng.choice(["low", "mid", "high"], n), ["low", "mid", "high"], ordered=True),
        flag=rng.random(n) < 0.5,
        when=pd.Timestamp("2020-01-01", tz="Europe/Paris") + pd.to_timedelta(rng.integers(0, 9000, n), "h"),
        word=["w" * k for k in rng.integers(1, 9, n)],
        lat=rng.uniform(-60, 60, n).round(-1),
        lon=rng.uniform(-90, 90, n).round(-1) // 30 * 30,
        w=rng.integers(1, 4, n),
        t=np.arange(n),
        gapped=np.where(rng.random(n) < 0.2, np.nan, x + rng.normal(0, 0.3, n)),
        y=f + rng.normal(0, 0.4, n),
        event=rng.random(n) < expit(f),
        count=rng.poisson(np.exp(1 + f / 2 + rng.normal(0, 0.7, n))),
        size=rng.gamma(4, np.exp(f / 2)),
    )
    data["flag"] &= data["g"] != "a"
    data.loc[ROWS + 1, "word"] = "w" * 12
    distances = pd.DataFrame(cdist(*[rng.random((12, 2))] * 2, "sqeuclidean"))
    animals = np.arange(n)
    herd = (
        pd.DataFrame({"sire": animals // 12 * 2, "dam": animals // 6 * 2 + 1})[4:]
        .reindex(animals)
        .assign(t=animals)
    )
    objects = {
        "kinship": kinship,
        "herd": ssa.Kinship.from_pedigree(herd, "t", "sire", "dam"),
        "K": np.exp(-distances),
        "places": ssa.rke(distances, lam=1),
    }
    return data[:ROWS], data[ROWS:], FUNCTIONS | objects | {"np": np, "pd": pd, "cuts": [-1, 0.3, 0.6, 2]}


MODELS = {
    "learnt": ("y ~ s(x)*s(z) + s(x)*g", {}),
    "classical": (
        'y ~ s(x) + s(site, kind="linear")',
        {"method": "gcv", "measure": "uniform", "weights": "w"},
    ),
    "lines": ("y ~ x*g + g*flag + C(site, Sum) + poly(z, 2)", {"cov_type": "robust"}),
    "constant": ("y ~ 1", {}),
    "transforms": (
        "y ~ s(np.log(z)) + halved(x) + pd.cut(x, cuts) + I(lat - lat.mean())"
        " + bs(lon, df=4, include_intercept=True)",
        {},
    ),
    "learning transforms": (
        "y ~ cr(x, df=4, constraints='center') + center(z) + scale(lat) + hashed(site, 3)",
        {},
    ),
    "dates": ('y ~ s(when) + s(when, period="1D") + s(grade) + s(g)', {}),
    "varying": ("y ~ s(x, by=z) + s(z/w)", {"select": True}),
    "surfaces": ('y ~ s(lat, lon) + s(site, w, kind="matern", nu=1.5)', {}),
    "sphere": ('y ~ s(lat, lon, kind="sphere")', {}),
    "objects": ("y ~ kernel(K, id=site) + s(places, id=site, nu=1.5) + kernel(likeness, id=word)", {}),
    "series": ("y ~ s(x)", {"ar1": "t"}),
    "subjects": ("y ~ s(x, df=4) + s(x)*re(subject)", {}),
    "nested": ("y ~ x*re(subject) + re(site)/re(g)", {}),
    "pedigree": ("y ~ s(x) + ped(kinship)", {}),
    "herd": ("y ~ x + ped(herd, id=t)", {}),
    "binary": ("event ~ s(x) + re(subject)", {"family": "bernoulli"}),
    "probit": ("event ~ s(x)", {"family": "bernoulli", "link": "probit", "sampling_weights": "z"}),
    "counts": ("count ~ s(x) + ped(kinship) + offset(np.log(w))", {"family": "poisson"}),
    "negative binomial": ("count ~ s(x)", {"family": "negative_binomial"}),
    "gamma": ("size ~ s(x) + x:re(subject)", {"family": "gamma"}),
    "missing": ("y ~ s(gapped) + g", {"missing": "qple"}),
}


@cache
def fitted(name):
    (data, _, context), (formula, options) = study(), MODELS[name]
    return ssa.fit(formula, data, context=context, **options)


def predictions(fit, new):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Extrapolating")
        return fit.predict(new, interval=True).join(fit.components(new))


def new_rows():
    rows = pd.read_csv(FILES / "new.csv", index_col=0)
    return rows.assign(when=pd.to_datetime(rows["when"], utc=True))


if __name__ == "__main__":
    if not (FILES / "new.csv").exists():
        study()[1].to_csv(FILES / "new.csv")
    for name in MODELS:
        if not (path := FILES / f"{name}.ssa").exists():
            fitted(name).save(path)
            predictions(fitted(name), new_rows()).to_csv(path.with_suffix(".csv"))
