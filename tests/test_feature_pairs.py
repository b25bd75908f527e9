"""Of any two features, each changes the fit that has the other, or the pair is refused by name."""

import re
from functools import cache
from itertools import combinations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from statsmodels.genmod import families

import ssanova as ssa
from tests.inputs.study import FAMILIES, KINSHIP, assert_same_fit, responses, study

N = 96
TERMS = {
    "factor": "g",
    "shrunk factor": "s(g)",
    "linear": "s(z, kind='linear')",
    "periodic": "s(z, period=1)",
    "thin plate": "s(z, t)",
    "sphere": "s(90 * z, 180 * t, kind='sphere')",
    "matern": "s(z, t, kind='matern', nu=1.5, length=1)",
    "interaction": "s(x)*s(z)",
    "re": "re(subject)",
    "random curves": "s(x)*re(subject)",
    "ped": "ped(kinship)",
    "pedigree matern": "ped(kinship, kind='matern', nu=1.5, length=3)",
    "kernel": "kernel(K)",
    "embedding": "s(embedding, nu=1.5, length=1)",
}
OPTIONS = {
    "weights": {"weights": "w"},
    "qple": {"missing": "qple"},
    "ar1": {"ar1": ("subject", "person")},
    "select": {"select": True},
    "uniform": {"measure": "uniform"},
}
PEERS = {
    "bernoulli": lambda fit: families.Binomial(),
    "binomial": lambda fit: families.Binomial(),
    "poisson": lambda fit: families.Poisson(),
    "gamma": lambda fit: families.Gamma(families.links.Log()),
    "negative_binomial": lambda fit: families.NegativeBinomial(alpha=fit.dispersion),
}
OTHERS = ["cross-validation", "offset", "smoothing"]
FEATURES = [*FAMILIES[1:], *TERMS, *OPTIONS, *OTHERS]
PAIRS = [pair for pair in combinations(FEATURES, 2) if not any({*pair} <= {*g} for g in (FAMILIES, TERMS))]
REFUSED = {
    **{(family, "ar1"): f"ar1.*{family}" for family in FAMILIES[1:]},
    **{(family, "qple"): f"qple.*{family}" for family in FAMILIES[2:]},
    ("qple", "ar1"): "ar1.*qple",
}
IN_MEMORY_ONLY = {
    **{name: TERMS[name] for name in ("thin plate", "sphere", "matern", "kernel", "embedding")},
    **{name: TERMS[name] for name in ("ped", "pedigree matern")},
    "qple": "qple",
    "ar1": "ar1",
}


@cache
def data_for(family):
    """Each term has a clear effect to find, since one that shrinks away changes nothing."""
    data, rng = study(N), np.random.default_rng(0)
    linear = np.sin(6 * data["x"]) + np.sin(2 * np.pi * data["z"]) - (data["g"] == "b")
    linear += rng.normal(0, 0.8, N)[data["subject"]]
    data["y"] = responses(linear.to_numpy(), family, rng)
    if family == "bernoulli":
        # A binary response is either used or not: other whole weights would be ambiguous.
        data["w"] = 1.0 * (data.index % 7 > 0)
    return data.assign(t=np.cos(data["person"]) / 2, x=data["x"].mask(data.index % 16 == 5))


@cache
def context():
    z = data_for("gaussian").set_index("person")["z"]
    squared = pd.DataFrame(np.subtract.outer(z.to_numpy(), z.to_numpy()) ** 2, z.index, z.index)
    return {"kinship": KINSHIP, "K": np.exp(-np.sqrt(squared)), "embedding": ssa.rke(squared, lam=1)}


@cache
def fit_with(features):
    family = next((name for name in FAMILIES if name in features), "gaussian")
    terms = ["s(x)", *(TERMS[name] for name in features & TERMS.keys())]
    options = {key: value for name in features & OPTIONS.keys() for key, value in OPTIONS[name].items()}
    if "offset" in features:
        terms.append("offset(flag / 3)")
    if "cross-validation" in features:
        options["method"] = "gcv" if family == "gaussian" else "gacv"
    if "smoothing" in features:
        table = fit_with(features - {"smoothing", "dask"}).smoothing()
        options["smoothing"] = table.assign(**{"lambda": 5 * table["lambda"]})
    data = dd.from_pandas(data_for(family), npartitions=2) if "dask" in features else data_for(family)
    return ssa.fit(f"y ~ {' + '.join(terms)}", data, family=family, context=context(), **options)


@cache
def outcome(features):
    """The components and the linear predictor with its standard error, at the complete rows."""
    fit = fit_with(features)
    total = fit.predict(which="linear", interval=True)
    table = pd.concat([fit.components(), total[["mean", "mean_se"]]], axis=1)
    return table.loc[table.index.intersection(data_for("gaussian").dropna().index)]


def change(features, feature):
    """The most that a feature moves anything that the fits with and without it share, in standard errors."""
    having, lacking = outcome(features).align(outcome(features - {feature}), join="inner")
    return (having - lacking).abs().div(having["mean_se"], axis=0).max(axis=None)


def assert_has_family(features, family):
    """Each family has its own responses, so a change in the fit would prove nothing."""
    fit, linear = fit_with(features), outcome(features)["mean"]
    rows = data_for(family).loc[linear.index]
    peer = PEERS[family](fit)
    weights = rows["w"] if "weights" in features else 1
    expected = peer.resid_dev(rows["y"].to_numpy(), peer.fitted(linear.to_numpy()), np.asarray(weights))
    np.testing.assert_allclose(fit.resid_deviance[rows.index], expected, atol=1e-5)


@pytest.mark.parametrize("pair", PAIRS, ids=" and ".join)
def test_a_pair_works_or_is_refused(pair):
    both = frozenset(pair)
    if pair in REFUSED:
        with pytest.raises(ssa.SSANOVAError, match=REFUSED[pair]):
            fit_with(both)
        return
    assert fit_with(both).converged
    assert np.isfinite(outcome(both)).all(axis=None)
    for feature in pair:
        if feature in FAMILIES:
            assert_has_family(both, feature)
        else:
            assert change(both, feature) > 0.01, feature


@pytest.mark.parametrize("feature", FEATURES)
def test_dask_gives_the_same_fit_or_is_refused(feature):
    if feature in IN_MEMORY_ONLY:
        with pytest.raises(ssa.SSANOVAError, match=f"{re.escape(IN_MEMORY_ONLY[feature])}.*Dask"):
            fit_with(frozenset([feature, "dask"]))
        return
    new = data_for("gaussian").dropna()
    fits = fit_with(frozenset([feature, "dask"])), fit_with(frozenset([feature]))
    assert_same_fit(*(fit.predict(new, interval=True) for fit in fits), tolerance=0.05)
