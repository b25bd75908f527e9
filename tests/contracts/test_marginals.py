"""What the solver assumes of every marginal, and so of every kernel."""

import numpy as np
import pandas as pd
import pytest

import ssanova as ssa
from ssanova.basis.empirical import Empirical
from ssanova.basis.kernels import KERNELS
from ssanova.basis.kernels.kernel import Cloud, Shape, Tabulated
from ssanova.basis.kernels.nystrom import KernelDomain
from ssanova.basis.marginal import Levels
from ssanova.basis.splines import Spline
from tests.contracts.calls import assert_answers_every_call

RNG = np.random.default_rng(0)
SKEWED, SPACE, LEVELS = RNG.lognormal(size=400), RNG.uniform(-80, 80, (400, 3)), np.arange(9)
OBJECTS = RNG.integers(0, 60, 400)
TABLE = KERNELS["matern"](Shape(1.5, 50))(SPACE[:70], SPACE[:70])


def on_points(kernel, points):
    return KernelDomain(kernel, Cloud(points)), points


def dimension_of(kernel):
    return next(count for count in (2, 3, 1) if count in kernel.dimensions)


MARGINALS = {
    "cubic": (Spline(Empirical.of(SKEWED), 3, False), SKEWED),
    "linear": (Spline(Empirical.of(SKEWED), 1, False), SKEWED),
    "periodic": (Spline(Empirical.of(SKEWED % 2), 3, False, 2.0), SKEWED),
    "periodic linear": (Spline(Empirical.of(SKEWED % 2), 1, False, 2.0), SKEWED),
    "nominal": (Levels.nominal(9), LEVELS),
    "ordinal": (Levels.ordinal(9), LEVELS),
    "contrasts": (Levels.unpenalised(9), LEVELS),
    "matrix": on_points(Tabulated(Shape(np.nan, 1), TABLE), OBJECTS),
} | {
    f"{name}, {count}-d": on_points(kernel(Shape(np.median(kernel.orders or np.nan), 50)), SPACE[:, :count])
    for name, kernel in KERNELS.items()
    for count in {dimension_of(kernel), 3}
    if count in kernel.dimensions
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


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_term_answers_every_call(name):
    columns = ["x", "z", "v"][: dimension_of(KERNELS[name])]
    data = pd.DataFrame(SPACE[:200], columns=["x", "z", "v"])
    truth = np.sin(data.x / 30)
    data["y"] = np.random.default_rng(1).normal(truth, 0.3)
    fit = ssa.fit(f'y ~ s({", ".join(columns)}, kind="{name}")', data)
    assert np.std(fit.fittedvalues - truth) < 0.2
    assert_answers_every_call(fit, data)
