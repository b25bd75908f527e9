"""What the package assumes of every distribution and link. A new one is tested once it is registered."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ssanova as ssa
from ssanova.families import DISTRIBUTIONS, LINKS, Family
from ssanova.families.links import POSITIVE, PROBABILITY, REAL
from tests.contracts.calls import assert_answers_every_call

FAMILIES = {
    f"{distribution.name}, {link.name}": Family(distribution, link)
    for distribution in DISTRIBUTIONS.values()
    for link in LINKS.values()
    if distribution.means in link.suits
}
# Each distribution with its own link, and each link with the first distribution of each kind that it suits.
FITTED = {name: family for name, family in FAMILIES.items() if family.has_own_link} | {
    name: family for name, family in FAMILIES.items() if family.name in ("gaussian", "bernoulli", "gamma")
}
TYPICAL_MEANS = {REAL: (2, 6), POSITIVE: (2, 6), PROBABILITY: (0.15, 0.7)}


def settings(distribution):
    """A weight and a scale."""
    return (1.0 if distribution.binary else 4.0, 1.0) if distribution.discrete else (3.0, 0.3)


def simulated(distribution, mean, chances):
    """Responses that invert the distribution function, by bisection."""
    weight, scale = settings(distribution)
    low, high = (np.full(len(chances), end) for end in np.clip(distribution.means, -200.0, 200.0))
    for _ in range(60):
        middle = (low + high) / 2
        value = np.floor(middle * weight) / weight if distribution.discrete else middle
        reached = distribution.cumulative(value, mean, np.full(len(chances), weight), scale)[1] >= chances
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return np.round(high * weight) / weight if distribution.discrete else high


def slope(function, at):
    return (function(at + 1e-6) - function(at - 1e-6)) / 2e-6


@pytest.mark.parametrize("link", LINKS.values(), ids=LINKS)
def test_link(link):
    for means in link.suits:
        mean = np.linspace(*TYPICAL_MEANS[means], 9)
        eta = link.linear(mean)
        np.testing.assert_allclose(link.mean(eta), mean)
        np.testing.assert_allclose(link.complement(eta), 1 - mean, atol=1e-12)
        np.testing.assert_allclose(link.slope(eta), slope(link.mean, eta), 1e-6)
        np.testing.assert_allclose(
            link.bend(eta), slope(lambda at: np.log(abs(link.slope(at))), eta), 1e-5, 1e-8
        )
    assert "y" in link.quantity.format("y")


@pytest.mark.parametrize("distribution", DISTRIBUTIONS.values(), ids=DISTRIBUTIONS)
def test_a_distribution_agrees_with_itself(distribution):
    (weight, scale), count = settings(distribution), 4000
    weights, mean = np.full(count, weight), np.full(count, np.mean(TYPICAL_MEANS[distribution.means]))
    y, theta = simulated(distribution, mean, (np.arange(count) + 0.5) / count), distribution.link.linear(mean)
    assert distribution.allows(y).all()
    assert not distribution.allows(np.array([np.nan])).any()
    assert y.mean() == pytest.approx(mean[0], rel=0.005)
    assert y.var() == pytest.approx(distribution.variance(theta)[0] * scale / weight, rel=0.02)
    below, above = distribution.cumulative(y, mean, weights, scale)
    density = above - below
    if not distribution.discrete:
        density = slope(lambda at: distribution.cumulative(at, mean, weights, scale)[1], y)
    deviance, _, curvature = distribution.derivatives(y, theta)
    np.testing.assert_allclose(
        distribution.saturated(y, weights, scale) - weight * deviance / scale / 2, np.log(density), atol=1e-4
    )
    assert distribution.canonical == (np.ptp(curvature) < 1e-9)
    assert np.isfinite(distribution.start(y, y.mean(), theta)).all()


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("gaussian", stats.norm(0.4, np.sqrt(0.1))),
        ("bernoulli", stats.bernoulli(0.4)),
        ("poisson", stats.poisson(1.6)),
        ("gamma", stats.gamma(10, scale=0.04)),
        ("negative_binomial", stats.nbinom(4 / 0.3, 1 / 1.12)),
    ],
)
def test_distributions_are_scipys(name, law):
    chances, distribution = np.linspace(0.01, 0.99, 20), DISTRIBUTIONS[name]
    total = settings(distribution)[0] if distribution.discrete else 1
    np.testing.assert_allclose(
        total * simulated(distribution, np.full(20, 0.4), chances), law.ppf(chances), atol=1e-9
    )


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_derivatives(family):
    mean = np.linspace(*TYPICAL_MEANS[family.distribution.means], 41)
    y, eta = (
        simulated(family.distribution, mean, np.random.default_rng(0).random(41)),
        family.link.linear(mean),
    )
    _, gradient, curvature = family.derivatives(y, eta)
    np.testing.assert_allclose(slope(lambda at: family.derivatives(y, at)[0], eta), -2 * gradient, 1e-5, 1e-6)
    observed = -slope(lambda at: family.derivatives(y, at)[1], eta)
    firm = (family.has_own_link and observed.min() >= 0) | (observed > family.information(eta) / 5)
    np.testing.assert_allclose(curvature[firm], observed[firm], 1e-5, 1e-6)
    np.testing.assert_allclose(family.information(eta), family.link.slope(eta) ** 2 / family.variance(eta))
    for extreme in (-800.0, -40.0, 0.0, 40.0, 800.0):
        found = np.array(family.derivatives(y, np.full(41, extreme)))
        assert np.isfinite(found).all()
        assert found[[0, 2]].min() >= -1e-12


@pytest.mark.parametrize("family", FITTED.values(), ids=FITTED)
def test_a_fit_finds_the_truth_and_answers_every_call(family):
    rng, (weight, _) = np.random.default_rng(0), settings(family.distribution)
    data = pd.DataFrame({"x": rng.random(800), "w": weight, "g": rng.integers(0, 20, 800)})
    mean = np.interp(np.sin(5 * data.x), [-1, 1], TYPICAL_MEANS[family.distribution.means])
    data["y"] = simulated(family.distribution, mean, rng.random(800))
    options = {"family": family.name, "link": family.link.name, "weights": "w" if weight > 1 else None}
    fit = ssa.fit("y ~ s(x)" + " + re(g)" * family.has_own_link, data, **options)
    found = fit.predict(interval=True)
    assert (abs(found["mean"] - mean) / found["mean_se"]).mean() < 1.5
    assert fit.anova().loc["s(x)", "pvalue"] < 1e-10
    assert_answers_every_call(fit, data)
