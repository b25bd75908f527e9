import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import ssanova as ssa
from ssanova.report.diagnostics import normal_scores

N = 3_000
DRAWS = {
    "gaussian": lambda rng, eta, w: rng.normal(eta, 3 / np.sqrt(w)),
    "binomial": lambda rng, eta, w: rng.binomial(w, expit(eta)) / w,
    "poisson": lambda rng, eta, w: rng.poisson(w * np.exp(eta)) / w,
    "gamma": lambda rng, eta, w: rng.gamma(2 * w, np.exp(eta) / (2 * w)),
    "negative_binomial": lambda rng, eta, w: rng.negative_binomial(2, 2 / (2 + np.exp(eta))),
}


def simulated(truth, family, **options):
    rng = np.random.default_rng(1)
    x, w = rng.random(N), rng.integers(1, 2 if truth == "negative_binomial" else 6, N)
    data = pd.DataFrame({"x": x, "w": w, "y": DRAWS[truth](rng, 1 + np.sin(6 * x), w)})
    return ssa.fit("y ~ s(x)", data, family=family, weights="w", **options)


def by_title(figure):
    return {panel.get_title(): panel for panel in figure.axes}


@pytest.mark.parametrize("family", DRAWS)
def test_residuals_of_a_right_model_are_standard_normal(family):
    fit = simulated(family, family)
    scores = normal_scores(fit._residuals, seed=0)
    assert stats.kstest(scores, "norm").pvalue > 0.01
    drawn = by_title(fit.plot_diagnostics())["Distribution"].collections[0].get_offsets()[:, 1]
    assert (drawn.min(), drawn.max()) == (scores.min(), scores.max())


def test_overdispersion_shows_unless_the_scale_allows_for_it():
    held, free = (simulated("negative_binomial", "poisson", scale=scale) for scale in (1, None))
    assert normal_scores(held._residuals, seed=0).std() > 1.3
    assert normal_scores(free._residuals, seed=0).std() == pytest.approx(1, abs=0.1)


def test_bernoulli_calibration_bins_add_up_to_the_events():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.random(N)}).assign(y=lambda d: rng.random(N) < d["x"] ** 2)
    panel = by_title(ssa.fit("y ~ s(x)", data, family="bernoulli").plot_diagnostics())["Calibration"]
    expected, observed = panel.lines[1].get_data()
    assert observed.mean() == pytest.approx(data["y"].mean())
    assert np.abs(observed - expected).max() < 4 * 0.5 / np.sqrt(N / 10)


@pytest.mark.parametrize("correlation", [0.7, -0.5])
def test_whitening_removes_autocorrelation_in_shuffled_series_with_gaps(correlation):
    rng = np.random.default_rng(1)
    errors = rng.standard_normal((100, 30))
    for t in range(1, 100):
        errors[t] = correlation * errors[t - 1] + np.sqrt(1 - correlation**2) * errors[t]
    data = pd.DataFrame({"t": np.arange(N) // 30 * 5, "series": np.arange(N) % 30, "y": errors.ravel()})
    fit = ssa.fit("y ~ s(t)", data.sample(frac=0.9, random_state=0), ar1=("series", "t"))
    lines = {
        line.get_label(): line.get_ydata()
        for line in by_title(fit.plot_diagnostics())["Autocorrelation"].lines
    }
    assert abs(lines["raw"][0]) > 0.35
    assert np.abs(lines["whitened"]).max() < 4 / np.sqrt(0.8 * 0.9 * N)
