"""Tests against a smaller formula, and shares explained."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import ssanova as ssa
from tests.answers.study import fitted, table

FULL = "y ~ s(x) + s(z)*g + s(w)"


def test_unpenalised_terms_get_the_f_test():
    full, reduced = (smf.ols(formula, table()).fit() for formula in ("y ~ x + w*g", "y ~ x + g"))
    assert fitted("y ~ x + w*g").test("y ~ x + g").pvalue == pytest.approx(full.compare_f_test(reduced)[1])


def test_one_term_or_its_curvature_is_as_in_the_anova_table():
    fit = fitted(FULL)
    anova = fit.anova()
    assert fit.test("y ~ s(x) + g*s(z)").pvalue == pytest.approx(anova.loc["s(w)", "pvalue"])
    assert fit.test("~ . - s(z):g").pvalue == pytest.approx(anova.loc["s(z):g", "pvalue"])
    straight = fit.test(fitted("y ~ s(x) + s(z)*g + w"))
    assert straight.pvalue == pytest.approx(anova.loc["s(w)", "nonlinear_pvalue"])
    assert straight.terms == ["the rest of s(w)"]


def test_curvature_is_found_only_where_it_is():
    fit = fitted(FULL)
    anova = fit.anova()
    assert anova.loc["s(x)", "nonlinear_pvalue"] < 1e-20 and np.isnan(anova.loc["g", "nonlinear_pvalue"])
    assert anova.loc["s(z)", "pvalue"] < 1e-10 and anova.loc["s(z)", "nonlinear_pvalue"] > 0.01
    assert fit.test("y ~ s(x) + z*g").pvalue > 0.01 and fit.test("y ~ s(x) + z + g").pvalue < 1e-3
    assert fitted("y ~ s(x, period=1) + s(z, kind='linear')").anova()["nonlinear_pvalue"].isna().all()


def test_a_varying_coefficient_may_be_constant_or_linear():
    fit = fitted("y ~ s(x) + s(w, by=z)")
    assert fit.test("y ~ s(x)").pvalue < 1e-10 and fit.test("y ~ s(x) + z").pvalue > 0.01
    assert fit.test("y ~ s(x) + z + w:z").pvalue == pytest.approx(fit.anova()["nonlinear_pvalue"].iloc[1])


def test_random_terms_alone_and_with_others():
    fit = fitted("level ~ s(x) + z + w*re(subject)")
    assert fit.test("~ . - w:re(subject)").pvalue == pytest.approx(fit.anova()["pvalue"].iloc[-1])
    assert fit.test("~ s(x) + z + re(subject)").pvalue > 0.01 and fit.test("~ s(x) + z").pvalue < 1e-20


@pytest.mark.parametrize(
    ("reduced", "message"),
    [
        (FULL, "nothing to test"),
        ("y ~ s(x) + cost", "cost is not part of the fit"),
        ("y ~ s(x, df=3)", "not part of the fit"),
        ("y ~ I(x**2)", "not part of the fit"),
        ("cost ~ s(x)", "response is y"),
        ("y ~ z:g + g", "must keep z"),
        ("y ~ x + offset(w)", "own offsets"),
        ("y ~ 0 + x", "intercept"),
        (None, "Expected a formula"),
    ],
)
def test_a_formula_that_is_not_nested_is_refused(reduced, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        fitted(FULL).test(reduced)


def test_shares_explained_are_those_of_statsmodels():
    fit, peer = (
        fitted("y ~ x + g", weights="trials"),
        smf.wls("y ~ x + g", table(), weights=table()["trials"]).fit(),
    )
    assert [fit.deviance_explained, fit.rsquared_adj] == pytest.approx([peer.rsquared, peer.rsquared_adj])
    assert f"{peer.rsquared_adj:.3f}" in fit.summary().as_text().split("Adj. R-squared")[1].splitlines()[0]
    peer = smf.glm("count ~ x", table(), family=sm.families.Poisson(), exposure=table()["exposure"]).fit()
    found = fitted("count ~ x + offset(np.log(exposure))", family="poisson").deviance_explained
    assert found == pytest.approx(1 - peer.deviance / peer.null_deviance)


def test_shares_explained_ignore_serial_correlation():
    fit = ssa.fit("level ~ s(x)", table().assign(t=range(400)), ar1="t")
    assert fit.deviance_explained == pytest.approx(1 - np.mean(fit.resid**2) / table()["level"].var(ddof=0))


def test_a_formula_keeps_the_offsets_but_a_fit_must_have_them():
    fit = fitted("count ~ x + w + offset(np.log(exposure))", family="poisson")
    assert fit.test("~ x").pvalue == pytest.approx(fit.anova().loc["w", "pvalue"])
    assert fit.test(fitted("count ~ x + offset(np.log(exposure))", family="poisson")) == fit.test("~ x")
    with pytest.raises(ssa.SSANOVAError, match="own offsets"):
        fit.test(fitted("count ~ x", family="poisson"))


def test_a_fit_to_other_rows_is_refused():
    fit = ssa.fit("y ~ x + w", table()[:200])
    assert fit.test(ssa.fit("y ~ x", table()[:200][::-1])) == fit.test("~ x")
    for rows in (table()[:30], table()[200:]):
        with pytest.raises(ssa.SSANOVAError, match="same rows"):
            fit.test(ssa.fit("y ~ x", rows))
