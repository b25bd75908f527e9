"""Covariances, draws and quantiles."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import ssanova as ssa
from tests.answers.study import fitted, table

CHANCES = [0.05, 0.5, 0.9]


def test_a_linear_models_covariance_is_statsmodels_and_gaps_stay_gaps():
    new = pd.DataFrame({"x": [0.1, np.nan, 0.9]}, list("abc"))
    found, rows = fitted("y ~ x").get_prediction(new).cov(), np.array([[1, 0.1], [1, np.nan], [1, 0.9]])
    np.testing.assert_allclose(found, rows @ smf.ols("y ~ x", table()).fit().cov_params().to_numpy() @ rows.T)
    assert found.columns.tolist() == list("abc")
    assert fitted("y ~ x").draws(new, 3).isna().all(axis=1).tolist() == [False, True, False]


def test_draws_have_the_covariance_and_a_new_subjects_rows_move_together():
    fit = fitted("level ~ s(x) + z + re(subject)")
    new = pd.DataFrame({"x": [0.2, 0.7, 0.2, 0.7, 0.2], "z": 0.5, "subject": [1, 1, 99, 99, 100]})
    found, draws = fit.get_prediction(new), fit.draws(new, 20_000)
    units = np.outer(found.se_mean, found.se_mean)
    np.testing.assert_allclose(np.cov(draws) / units, found.cov() / units, atol=0.04)
    np.testing.assert_allclose((draws.mean(axis=1) - found.predicted_mean) / found.se_mean, 0, atol=0.03)
    assert draws.T.corr().loc[2, 3] > 0.95 and abs(draws.T.corr().loc[2, 4]) < 0.1
    assert draws.equals(fit.draws(new, 20_000)) and not draws.equals(fit.draws(new, 20_000, seed=1))


def test_draws_of_a_population_mean_match_its_interval():
    fit, terms = fitted("visits ~ s(x) + z + re(subject)", family="poisson"), ["1", "s(x)", "z"]
    ends = fit.draws(table()[:4], 20_000, terms, "mean").quantile([0.025, 0.975], axis=1).T
    np.testing.assert_allclose(ends, fit.get_prediction(table()[:4], terms, "mean").conf_int(), rtol=0.02)


def test_gaussian_quantiles_are_the_interval_for_an_observation():
    fit, new = fitted("level ~ s(x) + z + re(subject)"), table()[:3].assign(subject=[0, 1, 99])
    expected = fit.predict(new, interval=True)[["obs_ci_lower", "mean", "obs_ci_upper"]]
    np.testing.assert_allclose(fit.predict_quantiles(new), expected)


@pytest.mark.parametrize(
    ("formula", "options", "law"),
    [
        ("cost ~ s(x)", {"family": "gamma"}, lambda fit, m: stats.gamma(1 / fit.scale, scale=m * fit.scale)),
        ("cost ~ s(x)", {"link": "log"}, lambda fit, m: stats.norm(m, np.sqrt(fit.scale))),
        ("visits ~ s(x) + re(subject)", {"family": "poisson", "scale": 1}, lambda _, m: stats.poisson(m)),
        (
            "visits ~ s(x)",
            {"family": "poisson"},
            lambda fit, m: stats.nbinom(m / (fit.scale - 1), 1 / fit.scale),
        ),
        (
            "visits ~ s(x)",
            {"family": "negative_binomial"},
            lambda fit, m: stats.nbinom(1 / fit.dispersion, 1 / (1 + fit.dispersion * m)),
        ),
        (
            "share ~ s(x)",
            {"family": "binomial", "weights": "trials", "scale": 1},
            lambda _, m: stats.binom(40, m),
        ),
    ],
)
def test_quantiles_invert_the_mixture_over_the_fits_error(formula, options, law):
    fit, new = fitted(formula, **options), table()[:3].assign(subject=[0, 1, 99], trials=40)
    linear, family = fit.get_prediction(new, which="linear"), fit._fitted.family
    nodes = stats.norm.ppf((np.arange(2_000) + 0.5) / 2_000)[:, None]
    mixture = law(fit, family.mean(linear.linear + nodes * linear.se_mean.to_numpy()))
    for chance, found in fit.predict_quantiles(new, CHANCES).items():
        found = found.to_numpy() * (40 if "weights" in options else 1)
        if family.distribution.discrete:
            np.testing.assert_allclose(found, found.round())
            below, above = (mixture.cdf(found.round() - step).mean(axis=0) for step in (1, 0))
            assert (below < chance + 0.005).all() and (above > chance - 0.005).all()
        else:
            np.testing.assert_allclose(mixture.cdf(found).mean(axis=0), chance, atol=1e-3)


def test_binary_quantiles_are_outcomes():
    fit = fitted("ill ~ s(x) + g", family="bernoulli")
    clear = (fit.fittedvalues - 0.3).abs() > 0.02
    assert fit.predict_quantiles(q=0.7)[0.7][clear].equals(1.0 * (fit.fittedvalues > 0.3)[clear])


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: fitted("y ~ x").predict_quantiles(q=[5, 95]), "between 0 and 1"),
        (lambda: fitted("y ~ x", weights="trials").predict_quantiles({"x": 0.5}), "column 'trials'"),
        (lambda: fitted("cost ~ x", family="quasipoisson").predict_quantiles(), "whole counts"),
        (lambda: fitted("y ~ x").draws(size=0.5), "whole number"),
        (lambda: fitted("y ~ x").draws(size=10**9), "limit is 200,000,000"),
        (lambda: fitted("y ~ x").get_prediction({"x": np.zeros(10_001)}).cov(), "limit is 10,000"),
    ],
)
def test_bad_requests_name_the_cause(ask, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        ask()
