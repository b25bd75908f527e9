"""Noise that the model leaves out must not be taken for signal. All data are simulated."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import expit

import ssanova as ssa


def curve(seed, n):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.random(n), "z": rng.random(n)})
    return rng, data.assign(truth=np.sin(5 * data.x) / 2)


def error(fit, data, level=0.0):
    return np.sqrt(np.mean((fit.predict(data, which="linear") - data.truth - level) ** 2))


@pytest.mark.parametrize("method", ["reml", "gacv"])
@pytest.mark.parametrize("seed", range(3))
def test_overdispersed_counts(seed, method):
    rng, data = curve(seed, 400)
    data["y"] = rng.poisson(rng.gamma(5, 80 * np.exp(data.truth) / 5))
    fit = ssa.fit("y ~ s(x) + s(z)", data, family="poisson", method=method)
    assert fit.edf < 15 and error(fit, data, np.log(80)) < 0.1
    assert 12 < fit.scale < 24
    assert "overdispersed, so the scale is estimated" in " ".join(fit.summary().as_text().split())


@pytest.mark.parametrize("seed", range(3))
def test_overdispersed_proportions(seed):
    rng, data = curve(seed, 300)
    mean = expit(data.truth)
    data = data.assign(trials=200, y=rng.binomial(200, rng.beta(20 * mean, 20 * (1 - mean))) / 200)
    fit = ssa.fit("y ~ s(x) + s(z)", data, family="binomial", weights="trials")
    assert fit.edf < 15 and error(fit, data) < 0.12
    assert fit.scale == pytest.approx(1 + 199 / 21, rel=0.25)


def test_true_poisson_counts_mostly_keep_the_classical_fit():
    kept = 0
    for seed in range(20):
        rng, data = curve(seed, 200)
        data["y"] = rng.poisson(3 * np.exp(data.truth))
        free, held = (ssa.fit("y ~ s(x)", data, family="poisson", scale=scale) for scale in (None, 1))
        kept += free.scale == 1
        if free.scale == 1:
            np.testing.assert_allclose(free.predict(interval=True), held.predict(interval=True), rtol=0.01)
    assert kept >= 17


@pytest.mark.parametrize("family", ["poisson", "quasipoisson"])
def test_the_unit_of_fractional_counts_does_not_matter(family):
    rng, data = curve(0, 200)
    y = rng.gamma(10, np.exp(data.truth) / 10)
    small, large = (ssa.fit("y ~ s(x)", data.assign(y=y * unit), family=family) for unit in (0.01, 1000.1))
    np.testing.assert_allclose(small.predict(interval=True) * 100010, large.predict(interval=True), rtol=5e-3)


@pytest.mark.parametrize(("seed", "wild"), [*product(range(4), [300, 999]), (1, 99_999), (3, 99_999)])
def test_one_wild_count(seed, wild):
    rng, data = curve(seed, 500)
    data["y"] = rng.poisson(np.exp(2 + 2 * data.truth))
    data.loc[0, "y"] = wild
    assert ssa.fit("y ~ s(x) + s(z)", data, family="poisson").edf < 30


@pytest.mark.parametrize("formula", ["y ~ s(x) + s(z)", 'y ~ s(x, z, kind="matern")'])
@pytest.mark.filterwarnings("ignore:Extrapolating")
@pytest.mark.parametrize("copies", ["resample", "doubled", "a few"])
def test_repeated_rows(formula, copies):
    rng, data = curve(1, 250)
    data["y"] = rng.normal(data.truth, 0.3)
    rows = {"resample": rng.integers(0, 250, 250), "doubled": np.r_[:250, :250], "a few": np.r_[:250, :12]}
    fit = ssa.fit(formula, data.iloc[rows[copies]])
    assert fit.edf < 30 and error(fit, data) < 0.12


def test_structural_zeros():
    rng = np.random.default_rng(3)
    x = rng.random(400) * (rng.random(400) < 0.4)
    fit = ssa.fit("y ~ s(x)", {"x": x, "y": 3 * x + (x > 0) * rng.normal(size=400)})
    assert fit.edf < 8 and 0.3 < fit.scale < 1.1


@pytest.mark.parametrize("step", [1, 5])
def test_a_covariate_that_is_heaped_more_in_one_outcome(step):
    rng = np.random.default_rng(2)
    age = rng.uniform(20, 90, 8000)
    y = rng.binomial(1, expit(age / 30 - 3))
    age = np.where(rng.random(8000) < np.where(y, 0.2, 0.7), step * np.round(age / step), age)
    fit = ssa.fit("y ~ s(age)", {"age": age, "y": y}, family="bernoulli")
    assert fit.edf < 8 and "heaped" in fit.summary().as_text()


@pytest.mark.parametrize("dispersion", [0.01, 1, 5])
def test_a_negative_binomial_keeps_small_ranks_at_any_dispersion(dispersion):
    rng, data = curve(0, 600)
    data["y"] = rng.poisson(rng.gamma(1 / dispersion, dispersion * 100 * np.exp(data.truth)))
    fit = ssa.fit("y ~ s(x) + s(z)", data, family="negative_binomial")
    assert fit.dispersion == pytest.approx(dispersion, rel=0.3)
    assert fit.search()["columns"].max() < 80


def test_short_correlated_series_keep_a_sane_scale():
    t, scales = np.arange(100), []
    for seed in range(20):
        noise = lfilter([1], [1, -0.9], np.random.default_rng(seed).normal(size=600))[500:] * np.sqrt(0.19)
        scales.append(ssa.fit("y ~ s(t)", {"t": t, "y": 2 * np.sin(0.06 * t) + noise}, ar1="t").scale)
    assert max(scales) < 10


@pytest.mark.parametrize(
    ("formula", "truth"),
    [
        ("y ~ s(x)*s(z)", "sin(19 * x) * sin(19 * z)"),
        ("y ~ s(x)*g", "sin(150 * x) * (g - 0.5)"),
        ("y ~ s(x, by=g)", "sin(150 * x) * g"),
        ("y ~ s(x, by=z + 3)", "sin(150 * x) * (z + 3) / 4"),
    ],
)
def test_a_signal_that_the_first_columns_cannot_see(formula, truth):
    rng, data = curve(0, 900)
    data["g"] = rng.integers(0, 2, 900)
    data["truth"] = data.eval(truth)
    assert error(ssa.fit(formula, data.assign(y=rng.normal(data.truth, 0.2))), data) < 0.15


def test_a_rank_that_ends_at_its_cap_warns(monkeypatch):
    monkeypatch.setattr("ssanova.fitting.ranks._MOST_SPLINE", 24)
    rng, data = curve(0, 900)
    with pytest.warns(ssa.SSANOVAWarning, match=r"rank of s\(x\) ended at its cap"):
        ssa.fit("y ~ s(x)", data.assign(y=rng.normal(np.sin(60 * data.x), 0.1)))


@pytest.mark.parametrize("truth", ["log1p(x)", "5 - 5 * exp(-x / 1.5)"])
def test_heaps_that_say_nothing_of_the_response_leave_a_sharp_curve_alone(truth):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": np.append(10 * rng.integers(0, 5, 1500), rng.integers(0, 45, 1500))})
    data["truth"] = data.eval(truth)
    assert error(ssa.fit("y ~ s(x)", data.assign(y=rng.normal(data.truth, 0.5))), data) < 0.06


def test_a_long_stretch_without_events_is_not_taken_for_copies():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 100, 3000)
    mean = np.where(x > 92, np.exp(2 + np.sin(x)), 0)
    fit = ssa.fit("y ~ s(x)", {"x": x, "y": rng.poisson(mean)}, family="poisson")
    # Each value of x has about 30 rows, whose own mean would miss by this standard error.
    assert (abs(fit.fittedvalues - mean) / np.sqrt((mean + 1) / 30)).max() < 3


def test_the_dispersion_of_rates_is_that_of_a_unit_of_exposure():
    rng, data = curve(0, 1000)
    data["y"] = rng.negative_binomial(10, 2 / (2 + 3 * np.exp(data.truth))) / 5
    fit = ssa.fit("y ~ s(x)", data, family="negative_binomial", weights=np.full(1000, 5))
    assert fit.dispersion == pytest.approx(0.5, rel=0.2)


@pytest.mark.parametrize("scale", [0.1, 100])
def test_a_correlation_under_a_known_scale(scale):
    noise = lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=1000)) * np.sqrt(0.51 * scale)
    assert ssa.fit("y ~ t", {"t": np.arange(1000), "y": noise}, ar1="t", scale=scale).ar1 == pytest.approx(
        0.7, abs=0.04
    )


@pytest.mark.parametrize("times", [3, 10])
def test_copies_of_rows_whose_values_also_tie_by_nature(times):
    rng, data = curve(0, 250)
    data = data.assign(x=data.x.round(2), y=rng.normal(20 * data.truth, 6).round())
    once, often = (ssa.fit("y ~ s(x)", pd.concat([data] * count)) for count in (1, times))
    assert often.edf == pytest.approx(once.edf, rel=0.1)


def test_a_table_of_doses_is_not_taken_for_copies():
    rng = np.random.default_rng(0)
    dose, drug = np.repeat(np.arange(20), 100), np.arange(2000) % 2
    y = rng.binomial(1, expit(dose - 6 - 8 * drug))
    fit = ssa.fit("y ~ s(dose) + drug", {"dose": dose, "drug": drug, "y": y}, family="bernoulli")
    assert "copies" not in fit.summary().as_text()
