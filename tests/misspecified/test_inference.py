"""Tests and criteria where the usual approximations fail. All data are simulated."""

import numpy as np
import pytest

import ssanova as ssa
from tests.numerics.cases import Case


def test_a_null_smooth_of_a_skewed_covariate_under_very_skewed_noise():
    def pvalue(rng):
        data = {"z": rng.lognormal(size=200), "y": rng.gamma(0.3, 2, 200)}
        return ssa.fit("y ~ s(z)", data, family="gamma").anova()["pvalue"].iloc[0]

    # With 200 replicates, a true size of 5% gives at most 9% with chance 0.99.
    assert np.mean([pvalue(np.random.default_rng(seed)) < 0.05 for seed in range(200)]) <= 0.09


@pytest.mark.parametrize("family", ["gaussian", "gamma", "quasipoisson", "poisson"])
def test_one_coefficient_has_one_pvalue(family):
    fit = ssa.fit("y ~ x", {"x": range(7), "y": [3, 1, 4, 4, 5, 9, 6]}, family=family)
    assert fit.pvalues["x"] == pytest.approx(fit.anova()["pvalue"]["x"])
    assert (fit.conf_int(fit.pvalues["x"]).loc["x"].abs().min()) < 1e-9


@pytest.mark.parametrize("term", ["dose", "C(dose)"])
def test_a_group_without_events_is_significant(term):
    dose = np.repeat([0, 1], 40)
    with pytest.warns(ssa.SSANOVAWarning, match="Separation"):
        fit = ssa.fit(f"y ~ {term}", {"dose": dose, "y": np.tile([1, 3, 2, 0], 20) * dose}, family="poisson")
    assert fit.anova()["pvalue"].iloc[0] < 1e-10
    assert fit.pvalues.iloc[1] == fit.anova()["pvalue"].iloc[0]


@pytest.mark.parametrize("term", ["re(g)", "s(x)"])
def test_aic_seldom_prefers_a_null_term(term):
    def prefers(rng):
        data = {"g": np.arange(150) % 30, "x": rng.random(150), "y": rng.normal(size=150)}
        return ssa.fit(f"y ~ x + {term}".replace("x + s", "s"), data).aic < ssa.fit("y ~ x", data).aic

    # For one unpenalised coefficient the share is 16%.
    assert np.mean([prefers(np.random.default_rng(seed)) for seed in range(100)]) < 0.2


@pytest.mark.filterwarnings("ignore::ssanova.SSANOVAWarning")
@pytest.mark.parametrize("link", ["log", "identity"])
def test_a_summary_where_probabilities_reach_their_bound(link):
    data = Case("", family="bernoulli").data
    assert "re(w)" in ssa.fit("y ~ s(x) + g + re(w)", data, family="bernoulli", link=link).summary().as_text()
