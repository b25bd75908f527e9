"""Frequencies, sampling weights, and robust and clustered errors. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import ssanova as ssa
from tests.numerics.cases import Case

FAMILIES = ["gaussian", "bernoulli", "poisson", "gamma", "negative_binomial"]


@pytest.mark.parametrize("options", [{}, {"cov_type": "robust"}], ids=["model", "robust"])
@pytest.mark.parametrize("family", FAMILIES)
def test_frequencies_equal_repeated_rows(family, options):
    data = Case("", family=family, n=150).data
    formula, repeated = "y ~ s(x) + s(z) + g", data.loc[data.index.repeat(data.w)]
    ours = ssa.fit(formula, data, family=family, freq_weights="w", **options)
    theirs = ssa.fit(formula, repeated, family=family, **options)
    assert_allclose(ours.predict(data, interval=True), theirs.predict(data, interval=True), 1e-3, 1e-4)
    assert_allclose([ours.nobs, ours.aic, ours.df_resid], [theirs.nobs, theirs.aic, theirs.df_resid], 1e-4)
    assert_allclose(np.log(ours.anova()["pvalue"]), np.log(theirs.anova()["pvalue"]), 0.01, 0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_scale_of_sampling_weights_does_not_matter(family):
    data = Case("", family=family, n=300).data
    small, large = (
        ssa.fit("y ~ s(x) + s(z)", data, family=family, sampling_weights=data.w * unit)
        for unit in (1e-3, 2e4)
    )
    assert_allclose(small.predict(interval=True), large.predict(interval=True), 1e-5, 1e-8)
    assert small.nobs == 300 and small.edf < 15


def test_fractional_bernoulli_weights_are_sampling_weights_and_whole_ones_are_ambiguous():
    data = Case("", family="bernoulli").data
    fits = [
        ssa.fit("y ~ s(x)", data, family="bernoulli", **{name: data.w * 1.5})
        for name in ("weights", "sampling_weights")
    ]
    assert_allclose(*(fit.predict(interval=True) for fit in fits))
    with pytest.raises(ssa.SSANOVAError, match=r"freq_weights=.*sampling_weights="):
        ssa.fit("y ~ s(x)", data, family="bernoulli", weights="w")


def test_robust_errors_are_hc2():
    data = Case("").data.assign(y=lambda d: d.y * d.x)
    expected = smf.ols("y ~ x + g", data).fit(cov_type="HC2", use_t=True)
    found = ssa.fit("y ~ x + g", data, cov_type="robust")
    assert_allclose(found.bse, expected.bse[found.bse.index])
    assert_allclose(found.pvalues, expected.pvalues[found.bse.index], atol=1e-10)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_clustered_errors_are_near_those_of_statsmodels(family):
    data = Case("", family=family, n=3000).data.assign(site=lambda d: (d.z * 100).astype(int))
    counterpart = {"gaussian": sm.families.Gaussian, "poisson": sm.families.Poisson}[family]()
    expected = smf.glm("y ~ x + z", data, family=counterpart).fit(
        cov_type="cluster", cov_kwds={"groups": data.site}
    )
    found = ssa.fit("y ~ x + z", data, family=family, cluster="site")
    # Ours allow for each cluster's leverage, and theirs for the number of clusters alone.
    assert_allclose(found.bse, expected.bse, rtol=0.02)


def test_clustered_tests_keep_their_size_and_intervals_cover():
    rejected, covered, site = [], [], np.repeat(np.arange(30), 12)
    for seed in range(150):
        rng = np.random.default_rng(seed)
        x, z = rng.random(360), rng.random(30)[site] + rng.normal(0, 0.2, 360)
        y = np.sin(4 * x) + rng.normal(0, 0.5, 30)[site] + rng.normal(size=360)
        fit = ssa.fit("y ~ s(x) + s(z)", {"x": x, "z": z, "y": y}, cluster=site)
        table = fit.predict(interval=True)
        rejected.append(fit.anova()["pvalue"]["s(z)"] < 0.05)
        covered.append(np.mean((table.mean_ci_lower < np.sin(4 * x)) & (np.sin(4 * x) < table.mean_ci_upper)))
    # With 150 replicates, a true size of 5% gives at most 10% with chance 0.99.
    assert np.mean(rejected) <= 0.1 and np.mean(covered) > 0.9


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"freq_weights": "x"}, "whole numbers"),
        ("y ~ x", {"freq_weights": "w", "sampling_weights": "w"}, "only one"),
        ("y ~ x", {"cov_type": "HC9"}, "Unknown cov_type"),
        ("y ~ x", {"cov_type": "cluster"}, "needs cluster="),
        ("y ~ x", {"cluster": "place"}, "'place'"),
        ("y ~ x", {"cluster": np.zeros(200)}, "one cluster"),
        ("y ~ x", {"cluster": pd.Series([np.nan, *range(199)])}, "missing in 1 of"),
        ("y ~ x + re(g)", {"cluster": "g"}, r"cannot be combined with re\(g\)"),
        ("y ~ x", {"cov_type": "robust", "ar1": "z"}, "cannot be combined with ar1="),
        ("y ~ x", {"scale": 0}, "positive number"),
        ("y ~ x", {"offset": "z"}, r"offset\(np.log"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        ssa.fit(formula, Case("").data, **options)


def test_a_factor_of_many_levels_keeps_its_size_with_few_clusters():
    def pvalue(rng):
        data = {"h": rng.choice(list("abcdefgh"), 600), "y": rng.normal(size=600)}
        return ssa.fit("y ~ h", data, cluster=np.arange(600) % 15).anova()["pvalue"]["h"]

    assert np.mean([pvalue(np.random.default_rng(seed)) < 0.05 for seed in range(200)]) <= 0.09


def test_a_level_for_each_cluster_keeps_the_models_errors():
    data = Case("").data
    with pytest.warns(ssa.SSANOVAWarning, match="only 6 clusters"):
        plain, clustered = (ssa.fit("y ~ C(w) + s(x)", data, cluster=cluster) for cluster in (None, "w"))
    assert_allclose(clustered.bse, plain.bse, rtol=0.1)
