"""Matérn and user kernels against the dense oracle, at objects in the data and at new ones."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import ssanova as ssa
from tests.numerics.agreement import assert_exact, assert_optimal, disagreement
from tests.numerics.cases import CROSSED, Case, respond
from tests.oracle import Oracle, matern


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
@pytest.mark.parametrize(
    ("rest", "family", "n"),
    [("+ s(v)", "gaussian", 500), ("* s(v)", "gaussian", 200), ("* b", "bernoulli", 300)],
)
def test_matern(nu, rest, family, n):
    formula = f's(x, z, kind="matern", nu={nu}, length=0.4) {rest}'
    case = Case(formula, truth=f"({CROSSED}) * (0.3 + v + b)", family=family, measure="data", n=n)
    assert_exact(case.tuned, case.oracle, case.new)


def test_tuned_matern_shape_is_the_oracles_best():
    data = Case("", truth=CROSSED, n=150).data
    table = ssa.fit('y ~ s(x, z, kind="matern")', data).smoothing().iloc[0]

    def reml(nu, length):
        label = f's(x, z, kind="matern", nu={nu}, length={length})'
        return (
            Oracle([label], data).fit(ssa.fit(f"y ~ {label}", data).smoothing()["lambda"]).criterion("reml")
        )

    rivals = [reml(nu, table["length"] * factor) for nu in (0.5, 1.5, 2.5) for factor in (0.5, 0.8, 1.25, 2)]
    assert reml(table["nu"], table["length"]) < min(rivals) + 0.1


def objects(family):
    """250 rows on some of 180 objects, and a row for every object."""
    rng = np.random.default_rng(0)
    places = pd.DataFrame(rng.normal(size=(180, 3)), pd.Index([f"item{k}" for k in range(180)], name="item"))
    every = places.set_axis(list("pqr"), axis=1).reset_index().assign(x=rng.uniform(0.1, 0.9, 180))
    data = every.iloc[rng.integers(0, 150, 250)].assign(x=rng.uniform(size=250)).reset_index(drop=True)
    eta = (np.sin(1.5 * data.p) + data.q / 2) * (1 + np.cos(4 * data.x)) + data.x
    return places, data.assign(y=respond(rng, eta.to_numpy(), family)), every


KERNELS = {
    "smooth": lambda places: np.exp(-cdist(places, places, "sqeuclidean") / 4),
    "rough": lambda places: np.exp(-cdist(places, places)),
    "rank three": lambda places: places.to_numpy() @ places.to_numpy().T,
    "nearly the identity": lambda places: np.eye(180) + 0.1 * np.exp(-cdist(places, places)),
}


@pytest.mark.parametrize("kind", KERNELS)
@pytest.mark.parametrize(("operator", "family"), [("+", "gaussian"), ("*", "gaussian"), ("+", "bernoulli")])
def test_user_kernel(kind, operator, family):
    places, data, every = objects(family)
    context = {"K": pd.DataFrame(KERNELS[kind](places), places.index, places.index)}
    fit = ssa.fit(
        f"y ~ s(x) {operator} kernel(K)", data, family=family, context=context, smoothness="constant"
    )
    oracle = Oracle(fit.terms, data, family, context=context)
    assert_exact(fit, oracle, every)
    if family == "gaussian":
        assert_optimal(fit, oracle)


def test_matern_on_an_embedding():
    places, data, every = objects("gaussian")
    embedding = ssa.rke(pd.DataFrame(cdist(places, places, "sqeuclidean"), places.index, places.index), lam=1)
    fit = ssa.fit(
        "y ~ s(x)*s(embedding, nu=1.5, length=2)",
        data,
        context={"embedding": embedding},
        smoothness="constant",
    )
    kernel = matern(cdist(embedding.coordinates, embedding.coordinates), 1.5, 2)
    context = {"K": pd.DataFrame(kernel, embedding.ids, embedding.ids)}
    oracle = Oracle(["s(x)", "kernel(K)", "s(x):kernel(K)"], data, context=context)
    expected = oracle.fit(fit.smoothing()["lambda"]).posterior(every).values()
    gaps = disagreement(fit, every, dict(zip(["total", *fit.terms], expected, strict=True)))
    assert (gaps.max() < [0.1, 0.05]).all()
