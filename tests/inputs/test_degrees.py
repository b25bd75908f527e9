"""`df=` and `max_df=`."""

import numpy as np
import pytest

import ssanova as ssa
from tests.numerics.cases import Case


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson"])
@pytest.mark.parametrize("df", [1, 2.5, 7, 30])
def test_a_term_has_the_stated_degrees_of_freedom_and_the_others_are_tuned(family, df):
    data = Case("", family=family, n=600).data
    fit = ssa.fit(f"y ~ s(x, df={df}) + s(z)", data, family=family, smoothness="constant")
    edf = fit.anova()["edf"]
    assert edf.iloc[0] == pytest.approx(df, abs=0.01)
    assert edf.iloc[1] == pytest.approx(
        ssa.fit("y ~ s(x) + s(z)", data, family=family, smoothness="constant").anova()["edf"].iloc[1], rel=0.3
    )
    given, averaged = (
        fit.get_prediction(terms=fit.terms[0], smoothing_uncertainty=flag) for flag in (False, True)
    )
    np.testing.assert_allclose(averaged.se_mean, given.se_mean, rtol=0.03)


def test_a_bound_matters_only_where_it_binds():
    data = Case("", n=600).data
    free, loose, tight = (
        ssa.fit(f"y ~ s(x{bound}) + s(z)", data) for bound in ("", ", max_df=20", ", max_df=3")
    )
    np.testing.assert_allclose(loose.predict(interval=True), free.predict(interval=True), atol=1e-3)
    assert tight.anova()["edf"].iloc[0] == pytest.approx(3, abs=0.01)


def test_degrees_of_freedom_out_of_reach_are_refused():
    with pytest.raises(ssa.SSANOVAError, match="at most 5 degrees"):
        ssa.fit("y ~ s(w, df=9)", Case("").data)


@pytest.mark.parametrize("option", ["df=3", "max_df=3", "max_df=30"])
def test_a_replay_has_the_same_intervals(option):
    formula, data = f"y ~ s(x, {option}) + s(z)", Case("").data
    fit = ssa.fit(formula, data)
    again = ssa.fit(formula, data, smoothing=fit.smoothing())
    np.testing.assert_allclose(again.predict(interval=True), fit.predict(interval=True), atol=1e-3)


def test_one_degree_of_freedom_tests_the_line():
    data = Case("", truth="8 * (x - 0.5)**2").data
    held, line = (ssa.fit(f"y ~ {term}", data).anova()["pvalue"].iloc[0] for term in ("s(x, df=1)", "x"))
    assert held == pytest.approx(line, rel=0.01)
