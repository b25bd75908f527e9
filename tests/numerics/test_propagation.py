"""The variance of a binary family effect, against the exact marginal likelihood."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import ssanova as ssa


def exact_variance(pairs):
    """Maximum likelihood for pairs of siblings, who share half of the variance, by quadrature."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    weights /= weights.sum()
    counts = np.bincount(pairs.sum(axis=1), minlength=3)

    def loss(point):
        chance = expit(point[0] + np.exp(point[1] / 2) * np.add.outer(nodes, nodes) / np.sqrt(2)) @ weights
        return -counts @ np.log([weights @ (chance**k * (1 - chance) ** (2 - k)) for k in range(3)])

    return np.exp(minimize(loss, [0, 0], method="Nelder-Mead").x[1])


@pytest.mark.parametrize("variance", [1.5, 4])
def test_heritability_of_a_binary_trait_is_that_of_maximum_likelihood(variance):
    rng, count = np.random.default_rng(0), 1200
    effects = np.sqrt(variance / 2) * (rng.normal(size=(count, 1)) + rng.normal(size=(count, 2)))
    pairs = (rng.logistic(size=(count, 2)) < effects - 0.5).astype(int)
    family = np.repeat(np.arange(1, count + 1), 2)
    data = pd.DataFrame({"person": np.arange(1, 2 * count + 1), "y": pairs.ravel()})
    pedigree = data.assign(father=10_000 + family, mother=20_000 + family)
    kinship = ssa.Kinship.from_pedigree(pedigree, "person", "father", "mother")
    fit = ssa.fit("y ~ ped(kinship)", data, family="bernoulli", context={"kinship": kinship})
    found, exact = fit.variance_components().iloc[0], exact_variance(pairs)
    assert found["share"] == pytest.approx(exact / (exact + np.pi**2 / 3), abs=0.03)
    assert found["lower"] < exact < found["upper"]


@pytest.mark.parametrize(("size", "intercept", "variance"), [(4, -3, 5), (7, -2, 16)])
def test_the_variance_of_a_rare_trait_is_that_of_quadrature(size, intercept, variance):
    rng, count = np.random.default_rng(1), 500
    y = rng.logistic(size=(count, size)) < rng.normal(intercept, np.sqrt(variance), (count, 1))
    nodes, events = np.linspace(-8, 8, 401), np.arange(size + 1)[:, None]

    def loss(point):
        chance = expit(point[0] + np.exp(point[1] / 2) * nodes)
        likelihoods = (chance**events * (1 - chance) ** (size - events)) @ np.exp(-(nodes**2) / 2)
        return -np.log(likelihoods)[y.sum(axis=1)].sum()

    exact = minimize(loss, [0, 0], method="Nelder-Mead").x
    data = pd.DataFrame({"g": np.repeat(np.arange(count), size), "y": y.ravel()}).sample(
        frac=1, random_state=0
    )
    fit = ssa.fit("y ~ re(g)", data, family="bernoulli")
    found = fit.params.iloc[0], fit.variance_components()["variance"].iloc[0]
    np.testing.assert_allclose(found, [exact[0], np.exp(exact[1])], rtol=0.04)
    counted = ssa.fit(
        "y ~ re(g)", data.value_counts().reset_index(), family="bernoulli", freq_weights="count"
    )
    np.testing.assert_allclose([counted.params, counted.bse], [fit.params, fit.bse], rtol=2e-3)


def sibships(seed=0):
    rng, family = np.random.default_rng(seed), np.repeat(np.arange(60), 5)
    data = pd.DataFrame({"person": np.arange(1, 301), "f": 1000 + family, "m": 2000 + family})
    data["x"], effects = rng.normal(size=300), rng.normal(size=60)[family] + rng.normal(size=300)
    data["y"] = rng.logistic(size=300) < data.x + 1.2 * effects
    return data, ssa.Kinship.from_pedigree(data, "person", "f", "m")


def test_a_kernel_of_relationships_gives_the_fit_of_the_pedigree():
    data, kin = sibships()
    context = {"kin": kin, "K": 2 * kin.loc(data.person).to_frame()}
    found, expected = (
        ssa.fit(f"y ~ x + {t}", data, family="bernoulli", context=context) for t in ("kernel(K)", "ped(kin)")
    )
    shares = [fit.variance_components().filter(like="share") for fit in (found, expected)]
    np.testing.assert_allclose(*shares, atol=0.03)  # A tenth of the interval's width on each side.
    np.testing.assert_allclose(
        [found.params["x"], found.bse["x"]], [expected.params["x"], expected.bse["x"]], rtol=0.04
    )
    np.testing.assert_allclose(found.predict(), expected.predict(), atol=0.02)


def test_a_few_missing_covariates_hardly_move_the_variance():
    data, kin = sibships()
    options = {"family": "bernoulli", "context": {"kin": kin}}
    full = ssa.fit("y ~ x + ped(kin)", data, **options).variance_components().iloc[0]
    gapped = ssa.fit(
        "y ~ x + ped(kin)", data.assign(x=data.x.mask(data.index % 5 == 0)), missing="qple", **options
    )
    assert gapped.converged
    assert gapped.variance_components()["share"].iloc[0] == pytest.approx(full["share"], abs=0.08)


def test_rows_of_zeros_change_nothing():
    rng, g = np.random.default_rng(2), np.repeat(np.arange(100), 6)
    data = pd.DataFrame({"g": g, "x": rng.integers(0, 3, 600) * 1.0})
    data["y"] = rng.logistic(size=600) < data.x * rng.normal(0.5, 1, 100)[g]
    found, expected = (
        ssa.fit("y ~ 0 + x + x:re(g)", d, family="bernoulli").params for d in (data, data[data.x > 0])
    )
    np.testing.assert_allclose(found, expected, rtol=0.02)


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_the_populations_mean_is_a_strangers(family):
    rng, g = np.random.default_rng(3), np.repeat(np.arange(150), 4)
    x = rng.normal(size=600)
    eta = x / 2 - 1 + rng.normal(0, 1.3, 150)[g] + x * rng.normal(0, 0.4, 150)[g]
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))
    fit, new = (
        ssa.fit("y ~ x*re(g)", {"g": g, "x": x, "y": y}, family=family),
        pd.DataFrame({"x": [-1.0, 1], "g": -1}),
    )
    population, stranger = (fit.predict(new, terms, "mean", interval=True) for terms in (["1", "x"], None))
    np.testing.assert_allclose(population["mean"], stranger["mean"], rtol=1e-6)
    curve = fit.plot_prediction("x").axes[0].lines[0].get_data()
    np.testing.assert_allclose(np.interp(new.x, *curve), stranger["mean"], rtol=0.01)
    linear = fit.predict(new, which="linear", interval=True)
    draws = rng.normal(linear["mean"], linear["mean_se"], (400_000, 2))
    spread = (np.exp(draws) if family == "poisson" else expit(draws)).std(axis=0)
    np.testing.assert_allclose(stranger["mean_se"], spread, rtol=0.15)


def test_a_variance_at_its_cap_has_no_upper_limit():
    g = np.repeat(np.arange(20), 8)
    with pytest.warns(ssa.SSANOVAWarning, match=r"hardly varies within the groups of re\(g\)"):
        fit = ssa.fit("y ~ re(g)", {"g": g, "y": g % 2}, family="bernoulli")
    assert fit.variance_components().iloc[0][["upper", "share_upper"]].tolist() == [np.inf, 1]


def test_an_effect_for_each_binary_row_leaves_the_plain_tests():
    data = sibships()[0]
    with pytest.warns(ssa.SSANOVAWarning, match="cannot be told from the residual"):
        found = ssa.fit("y ~ x + re(person)", data, family="bernoulli")
    np.testing.assert_allclose(found.tvalues, ssa.fit("y ~ x", data, family="bernoulli").tvalues, rtol=0.03)
