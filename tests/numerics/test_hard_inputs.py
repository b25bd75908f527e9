"""Inputs on which a plain low-rank smoother breaks."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import ssanova as ssa
from tests.numerics.cases import Case


def uniform(rng, n):
    return pd.DataFrame(rng.uniform(size=(n, 3)), columns=["x", "z", "v"])


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize(("cycles", "family"), [(30, "gaussian"), (100, "gaussian"), (30, "bernoulli")])
def test_fast_oscillations_are_found(cycles, family):
    rng = np.random.default_rng(0)
    data = uniform(rng, 3000)
    truth = 2 * np.sin(2 * np.pi * cycles * data.x)
    data["y"] = truth + rng.normal(size=3000) if family == "gaussian" else rng.binomial(1, expit(truth))
    fit = ssa.fit("y ~ s(x) + s(z)", data, family=family)
    assert np.corrcoef(fit.predict(which="linear"), truth)[0, 1] > 0.85


def test_noise_free_data_give_a_bounded_and_finite_fit():
    data = uniform(np.random.default_rng(0), 1000)
    data["y"] = np.sin(5 * data.x) * np.cos(4 * data.z) + data.x**2
    fit = ssa.fit("y ~ s(x)*s(z)", data)
    assert fit.smoothing()["rank"].iloc[-1] <= 400
    assert np.isfinite(fit.predict(interval=True)).all(axis=None)
    assert rms(fit.resid) < 1e-3


@pytest.mark.parametrize("method", ["reml", "gcv"])
@pytest.mark.parametrize("n", [15, 25])
def test_few_rows_are_rarely_interpolated(n, method):
    rng, freedom = np.random.default_rng(0), []
    for _ in range(50):
        data = uniform(rng, n)
        data["y"] = np.sin(6 * data.x) + 4 * (data.z - 0.5) ** 2 + data.v + rng.normal(0, 0.3, n)
        freedom.append(ssa.fit("y ~ s(x)*s(z) + s(v)", data, method=method).df_resid)
    assert np.mean(np.array(freedom) > 1) >= 0.98


@pytest.mark.parametrize("measure", ["data", "uniform"])
@pytest.mark.parametrize("terms", ["s(x) + s(z)", "s(x)*s(z)"])
def test_a_far_value_leaves_the_dense_region_alone(terms, measure):
    rng = np.random.default_rng(0)
    data = uniform(rng, 400)
    truth = np.sin(6 * data.x) + np.cos(5 * data.z) * (1 + ("*" in terms) * data.x)
    data["y"] = truth + rng.normal(0, 0.3, 400)
    clean = ssa.fit(f"y ~ {terms}", data[1:], measure=measure)
    data.loc[0, "x"] = 1e6
    fit = ssa.fit(f"y ~ {terms}", data, measure=measure)
    assert fit.edf == pytest.approx(clean.edf, rel=0.5)
    assert (fit.smoothing()["edf"] >= 0).all()
    assert rms((fit.fittedvalues - truth)[1:]) < 1.25 * rms(clean.fittedvalues - truth[1:])


def test_rare_events_never_diverge():
    rng = np.random.default_rng(0)
    for _ in range(40):
        data = uniform(rng, 600)
        data["y"] = rng.binomial(1, expit(-4.8 + np.sin(6 * data.x)))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Separation")
            fit = ssa.fit("y ~ s(x)*s(z)", data, family="bernoulli")
        assert fit.converged
        assert np.isfinite(fit.predict(which="linear", interval=True)).all(axis=None)


@pytest.mark.parametrize("method", ["reml", "gacv"])
@pytest.mark.parametrize(
    ("rule", "term"), [("x > 0.5", r"s\(x\)"), ("0.3 < x < 0.7", r"s\(x\)"), ("flag or v > 0.5", "flag")]
)
def test_separation_gives_finite_numbers_and_names_the_term(rule, term, method):
    data = uniform(np.random.default_rng(0), 300).assign(flag=np.arange(300) < 30)
    data["y"] = data.eval(rule)
    with pytest.warns(ssa.SSANOVAWarning, match=f"Separation: {term}") as caught:
        fit = ssa.fit("y ~ s(x) + s(z) + flag", data, family="bernoulli", method=method)
    assert len(caught) == 1
    assert np.isfinite(fit.predict(which="linear", interval=True)).all(axis=None)


def test_nearly_equal_covariates_keep_the_total_and_are_flagged():
    rng, covered, flagged = np.random.default_rng(0), [], []
    for _ in range(20):
        x = rng.normal(size=300)
        data = pd.DataFrame({"x": x, "z": 0.99 * x + np.sqrt(1 - 0.99**2) * rng.normal(size=300)})
        truth = np.sin(2 * data.x) + data.z**2 / 2
        fit = ssa.fit("y ~ s(x)*s(z)", data.assign(y=truth + rng.normal(0, 0.5, 300)))
        table = fit.predict(interval=True)
        covered.append(truth.between(table["mean_ci_lower"], table["mean_ci_upper"]).mean())
        flagged.append("hardly tell these terms" in " ".join(str(fit.summary()).split()))
    assert np.mean(covered) > 0.92
    assert np.mean(flagged) > 0.8


def test_gacv_does_not_interpolate_gamma_data():
    cases = (Case("s(x) + s(z)", family="gamma", method="gacv", n=40, seed=seed) for seed in range(16))
    assert min(case.tuned.df_resid for case in cases) > 5


@pytest.mark.parametrize("seed", range(4))
def test_a_far_outlier_does_not_revive_a_vanished_subspace_in_the_intervals(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=400), "z": np.append(1e4, rng.normal(size=399))})
    data["y"] = np.tanh(data.x) ** 2 + rng.normal(size=400)
    fit = ssa.fit("y ~ s(x)*s(z)", data, measure="uniform")
    widening = fit.get_prediction().se_mean / fit.get_prediction(smoothing_uncertainty=False).se_mean
    assert 1 < widening.mean() < 1.5
