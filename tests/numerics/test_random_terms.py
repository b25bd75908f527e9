"""Block elimination against the dense oracle and statsmodels' MixedLM."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import null_space
from scipy.optimize import minimize_scalar

import ssanova as ssa
from ssanova.embedding import pedigree_kernel
from tests.numerics.agreement import assert_exact, assert_optimal
from tests.numerics.cases import respond
from tests.oracle import Oracle, matern

FAMILIES = ["gaussian", "bernoulli"]


def pedigree(rng, families=40):
    """Three generations. In every fifth family the last child's parents are siblings."""
    rows = []
    for start in 100 * np.arange(1, families + 1):
        children = start + 4 + np.arange(rng.integers(2, 6))
        rows += [(start + k, 0, 0) for k in (1, 2, 3)] + [(child, start + 1, start + 2) for child in children]
        rows.append((start + 20, children[0], start + 3 if start % 500 else children[1]))
    return ssa.Kinship.from_pedigree(pd.DataFrame(rows, columns=["person", "f", "m"]), "person", "f", "m")


def relatives(family, visits=1):
    """The kinship, the data, and everyone, of whom a fifth and one whole family are not in the data."""
    rng = np.random.default_rng(0)
    kinship = pedigree(rng, 40 // visits)
    phi = kinship.to_frame()
    people = pd.DataFrame({"person": phi.index, "clinic": rng.integers(0, 8, len(phi))})
    people["effect"] = 1.2 * np.linalg.cholesky(2 * phi) @ rng.normal(size=len(phi)) + np.sin(people.clinic)
    people["effect"] += (visits > 1) * rng.normal(0, 0.7, len(phi))
    data = pd.concat([people[people.person > 200].sample(frac=0.8, random_state=0)] * visits)
    data = data.assign(x=rng.uniform(size=len(data)), home=data.person // 100).reset_index(drop=True)
    data["y"] = respond(rng, (np.sin(6 * data.x) + data.effect).to_numpy(), family)
    return kinship, data, people.assign(x=rng.uniform(0.1, 0.9, len(people)), home=people.person // 100)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("others", "visits"), [("", 1), ("+ re(clinic)", 1), ("+ re(home)", 1), ("+ re(person)", 2)]
)
def test_pedigree_effects(family, others, visits):
    kinship, data, everyone = relatives(family, visits)
    fit = ssa.fit(
        f"y ~ s(x) + ped(kinship) {others}",
        data,
        family=family,
        context={"kinship": kinship},
        smoothness="constant",
    )
    oracle = Oracle(fit.terms, data, family, context={"kinship": kinship.to_frame()})
    assert_exact(fit, oracle, everyone)
    if family == "gaussian" or visits == 1:  # The oracle does not tie a person's rows, and so is biased.
        assert_optimal(fit, oracle)


@pytest.mark.parametrize("family", FAMILIES)
def test_matern_on_a_pedigree(family):
    kinship, data, everyone = relatives(family)
    fit = ssa.fit(
        'y ~ s(x) + ped(kinship, kind="matern")',
        data,
        family=family,
        context={"kinship": kinship},
        smoothness="constant",
    )
    shape = fit.smoothing()[["nu", "length"]].iloc[-1]
    inner = pedigree_kernel(kinship).toarray()
    squared = np.add.outer(inner.diagonal(), inner.diagonal()) - 2 * inner
    covariance, strangers = (matern(np.sqrt(np.maximum(d, 0)), *shape) for d in (squared, 20))
    # The intercept takes the constant covariance of strangers.
    phi = pd.DataFrame((covariance - strangers) / (1 - strangers) / 2, kinship.ids, kinship.ids)
    assert_exact(fit, Oracle(["s(x)", "ped(kinship)"], data, family, context={"kinship": phi}), everyone)


def subjects(family, terms="s(x)*re(subject) + re(site) + re(rater)"):
    """Unbalanced curves of subjects within sites, crossed with raters; then rows with new levels."""
    rng = np.random.default_rng(1)
    subject, rater, x = rng.integers(0, 24, 300), rng.integers(0, 9, 300), rng.uniform(size=300)
    level, slope, bend, by_site, by_rater = rng.normal(0, 0.7, (5, 24))

    # Counts have only the effects in `terms`, as the oracle has no scale for any others.
    def held(*names):
        return family != "poisson" or any(name in terms for name in names)

    eta = np.sin(6 * x) + held(" re(subject)", "*", "seat") * level[subject]
    eta += (
        2
        * slope[subject]
        * (held("*") * (x - 0.5) + (held("x:") and not held("*")) * (x - 0.5 * held(" re(subject)")))
    )
    eta += held("*") * bend[subject] * np.cos(7 * x)
    data = pd.DataFrame(
        {"x": x, "subject": subject, "site": subject // 4, "seat": subject % 4, "rater": rater}
    )
    data["y"] = respond(
        rng, eta + held("site") * by_site[subject // 4] + held("rater") * by_rater[rater], family
    )
    unseen = [data[:10].assign(subject=99, seat=9), data[:10].assign(subject=99, site=99, rater=99)]
    return data, pd.concat([data, *unseen], ignore_index=True)


@pytest.mark.parametrize("family", [*FAMILIES, "poisson"])
@pytest.mark.parametrize(
    "terms",
    [
        "s(x) + re(subject)",
        "s(x) + re(site) + re(subject)",
        "s(x) + re(site) + re(site):re(seat)",
        "s(x) + re(subject) + re(rater)",
        "s(x) + re(subject) + x:re(subject)",
        "s(x) + x:re(subject)",
        "s(x)*re(subject) + re(rater)",
    ],
)
def test_subject_effects(terms, family):
    data, new = subjects(family, terms)
    terms = terms.replace("re(subject)", "re(subject, correlated=False)")
    fit = ssa.fit(
        f"y ~ {terms}", data, family=family, scale=1 if family == "poisson" else None, smoothness="constant"
    )
    oracle = Oracle(fit.terms, data, family)
    assert_exact(fit, oracle, new)
    assert_optimal(fit, oracle)


def test_random_intercepts_match_mixedlm():
    from statsmodels.formula.api import mixedlm

    data, _ = subjects("gaussian")
    peer = mixedlm("y ~ x + C(seat)", data, groups="subject").fit(gtol=1e-8)
    fit = ssa.fit("y ~ x + C(seat) + re(subject)", data)
    names = peer.fe_params.index
    assert (abs(fit.params[names] - peer.fe_params) / peer.bse_fe).max() < 0.01
    np.testing.assert_allclose(fit.bse[names], peer.bse_fe, rtol=0.01)
    np.testing.assert_allclose(
        fit.variance_components()["variance"], [peer.cov_re.iloc[0, 0], peer.scale], 0.01
    )
    np.testing.assert_allclose(fit.fittedvalues, peer.fittedvalues, atol=0.002)


@pytest.mark.parametrize("term", ["ped(kinship)", "re(clinic)", "re(home)"])
def test_variance_interval_is_the_profile_likelihood_interval(term):
    kinship, data, _ = relatives("gaussian")
    fit = ssa.fit(f"y ~ x + {term}", data, context={"kinship": kinship})
    oracle = Oracle(fit.terms, data, context={"kinship": kinship.to_frame()})
    contrasts = null_space(oracle.S.T)
    values, vectors = np.linalg.eigh(contrasts.T @ oracle.K[0] @ contrasts)
    squares = (oracle.y @ contrasts @ vectors) ** 2

    def profile(variance):
        def reml(noise):
            return np.sum(np.log(variance * values + noise) + squares / (variance * values + noise))

        return minimize_scalar(reml, bounds=(1e-6, 10)).fun

    row = fit.variance_components().iloc[0]
    for end in row[["lower", "upper"]]:
        assert np.sqrt(profile(end) - profile(row["variance"])) == pytest.approx(1.96, abs=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_random_curves_whose_rank_grows_while_the_dense_ranks_stay(seed):
    rng = np.random.default_rng(seed)
    subject, x, orders = np.repeat(np.arange(10), 30), rng.uniform(size=300), np.arange(1, 13)
    curves = (rng.normal(size=(10, 12)) / orders**1.5)[subject] * np.cos(np.pi * np.outer(x, orders))
    data = pd.DataFrame({"x": x, "subject": subject, "y": rng.normal(curves.sum(axis=1), 0.1)})
    fit = ssa.fit("y ~ s(x)*re(subject, correlated=False)", data, smoothness="constant")
    assert fit.smoothing()["rank"].iloc[-1] > 8
    assert_exact(fit, Oracle(fit.terms, data), data)
