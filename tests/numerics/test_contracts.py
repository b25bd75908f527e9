"""What the solver assumes of every marginal and of every family."""

import numpy as np
import pytest
from scipy import stats

from ssanova.basis.distribution import Distribution
from ssanova.basis.kernels import KernelDomain, Matern, Points, Spherical, Tabulated, ThinPlate
from ssanova.basis.marginal import Levels
from ssanova.basis.splines import Spline
from ssanova.solver.families import FAMILIES, NegativeBinomial

RNG = np.random.default_rng(0)
SKEWED, SPACE, LEVELS = RNG.lognormal(size=400), RNG.uniform(-80, 80, (400, 3)), np.arange(9)
OBJECTS = RNG.integers(0, 60, 400)
TABLE = Matern(1.5, 50)(SPACE[:70], SPACE[:70])


def on_points(kernel, points):
    return KernelDomain(kernel, Points(points)), points


MARGINALS = {
    "cubic": (Spline(Distribution.of(SKEWED), 3, False), SKEWED),
    "linear": (Spline(Distribution.of(SKEWED), 1, False), SKEWED),
    "periodic": (Spline(Distribution.of(SKEWED % 2), 3, False, 2.0), SKEWED),
    "periodic linear": (Spline(Distribution.of(SKEWED % 2), 1, False, 2.0), SKEWED),
    "nominal": (Levels.nominal(9), LEVELS),
    "ordinal": (Levels.ordinal(9), LEVELS),
    "contrasts": (Levels.unpenalised(9), LEVELS),
    "thin plate": on_points(ThinPlate(60), SPACE[:, :2]),
    "thin plate, 3-d": on_points(ThinPlate(60), SPACE),
    "sphere": on_points(Spherical(), SPACE[:, :2]),
    "matern": on_points(Matern(1.5, 40), SPACE),
    "matrix": on_points(Tabulated(TABLE), OBJECTS),
}


@pytest.mark.parametrize(("domain", "values"), MARGINALS.values(), ids=MARGINALS)
def test_marginal(domain, values):
    rank = min(12, domain.largest_rank)
    marginal = domain.marginal(rank, False)
    features = marginal.features(values, rank)
    assert features.shape == (marginal.free + rank, len(values))
    assert domain.has_free == (marginal.free > 0)
    # Centred and orthonormal over the data, with descending variances.
    np.testing.assert_allclose(features.mean(axis=1), 0, atol=1e-8)
    np.testing.assert_allclose(features @ features.T / len(values), np.eye(len(features)), atol=1e-6)
    assert (marginal.variances > 0).all()
    assert (np.diff(marginal.variances) <= 0).all()
    # The local functions give the same values, and no point depends on the others.
    first, local = marginal.local(values)
    rows = marginal.transform[first + np.arange(marginal.width)[:, None], : len(features)]
    np.testing.assert_allclose(np.einsum("wn,wnk->kn", local, rows), features, atol=1e-8)
    np.testing.assert_allclose(marginal.features(values[3:4], rank), features[:, 3:4], atol=1e-8)
    # A finer resolution has the same leading eigenvalues.
    finer = domain.marginal(domain.largest_rank, False)
    np.testing.assert_allclose(marginal.variances[:4], finer.variances[:4], rtol=0.02)
    if (rest := marginal.unexplained(values, rank)) is not None:
        assert rest.mean() == pytest.approx(finer.variances[rank:].sum(), rel=0.02)


def distribution(family, mean, weight, scale):
    """The distribution of the response times the second value."""
    return {
        "gaussian": lambda: (stats.norm(mean, np.sqrt(scale / weight)), 1),
        "bernoulli": lambda: (stats.bernoulli(mean), 1),
        "binomial": lambda: (stats.binom(weight, mean), weight),
        "poisson": lambda: (stats.poisson(mean), 1),
        "gamma": lambda: (stats.gamma(weight / scale, scale=mean * scale / weight), 1),
        "negative_binomial": lambda: (
            stats.nbinom(1 / family.dispersion, 1 / (1 + family.dispersion * mean)),
            1,
        ),
    }[family.name]()


@pytest.mark.parametrize("family", [*FAMILIES.values(), NegativeBinomial(0.02)], ids=repr)
def test_family(family):
    eta, scale = np.linspace(-3, 3, 41), 0.6 if family.has_scale else 1.0
    weights = np.full(41, 5 if family.has_scale or family.name == "binomial" else 1)
    law, multiple = distribution(family, family.mean(eta), weights, scale)
    draws = law.rvs(random_state=0)
    y = draws / multiple

    def slope(function):
        return (function(eta + 1e-5) - function(eta - 1e-5)) / 2e-5

    deviance, gradient, curvature = family.derivatives(y, eta)
    np.testing.assert_allclose(slope(lambda at: family.derivatives(y, at)[0]), -2 * gradient, 1e-6, 1e-7)
    np.testing.assert_allclose(slope(lambda at: family.derivatives(y, at)[1]), -curvature, 1e-6, 1e-7)
    np.testing.assert_allclose(slope(family.mean), family.mean_slope(eta), 1e-6)
    np.testing.assert_allclose(family.link(family.mean(eta)), eta, atol=1e-12)
    np.testing.assert_allclose(family.variance(eta) * scale / weights, law.var() / multiple**2)
    density = law.logpdf(draws) if family.has_scale else law.logpmf(draws)
    np.testing.assert_allclose(family.saturated(y, weights, scale) - weights * deviance / scale / 2, density)
    assert family.allows(y).all()
    assert not family.allows(np.array([np.nan])).any()
    assert np.isfinite(family.start(y, y.mean(), np.zeros(41))).all()
    for extreme in (-800.0, -40.0, 40.0, 800.0):
        found = np.array(family.derivatives(y, np.full(41, extreme)))
        assert np.isfinite(found).all()
        assert found[[0, 2]].min() >= 0
