"""Splines that learn where they bend, and how smoothly. All data are simulated."""

import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

import ssanova as ssa
from ssanova.fitting.learning import Ledger

CURVES = {
    "log": lambda x: np.log(x + 0.01),
    "sine": lambda x: np.sin(2 * np.pi * x),
    "bump": lambda x: 2 * np.exp(-(((x - 0.5) / 0.04) ** 2)),
    "hinge": lambda x: 6 * np.maximum(x - 0.5, 0),
}


def simulated(curve, n=500, seed=0, sd=0.3):
    rng = np.random.default_rng(seed)
    x, z = rng.random((2, n))
    data = pd.DataFrame({"x": x, "z": z, "g": rng.choice(list("abc"), n), "truth": CURVES[curve](x)})
    return data.assign(y=data["truth"] + sd * rng.normal(size=n))


def error(fit, data):
    return np.mean((fit.predict(data) - data["truth"]) ** 2)


def dense_kernel(x, row):
    """The covariance of a curve whose second derivative has the row's prior, by sums over a fine grid."""
    grid = x.min() + np.ptp(x) * (np.arange(1500) + 0.5) / 1500
    pace = (1 + ((grid - row.focus) / row.reach) ** 2) ** -row.taper if row.taper else np.ones(len(grid))
    place, ramps = (pace.cumsum() - pace / 2) / pace.sum(), np.maximum(x[:, None] - grid, 0) * pace**2
    if not row.correlation:
        return ramps / pace @ ramps.T
    return ramps @ np.exp(-((np.subtract.outer(place, place) / row.correlation) ** 2) / 2) @ ramps.T


@pytest.mark.parametrize("curve", CURVES)
def test_the_fit_is_the_dense_posterior_under_the_prior_that_it_reports(curve):
    data = simulated(curve, 400)
    fit, x, y = ssa.fit("y ~ s(x)", data), data["x"].to_numpy(), data["y"].to_numpy()
    contrasts = np.linalg.svd(np.vander(x, 2))[0][:, 2:]
    values, vectors = np.linalg.eigh(contrasts.T @ dense_kernel(x, fit.smoothing().iloc[0]) @ contrasts)
    values, directions = values.clip(0) / values.max(), contrasts @ vectors

    def reml(log_signal):
        variances = 1 + np.exp(log_signal) * values
        return np.log(variances).sum() + len(values) * np.log((y @ directions) ** 2 @ (1 / variances))

    variances = 1 + np.exp(minimize_scalar(reml, bounds=(0, 20)).x) * values
    residual_maker = directions / variances @ directions.T
    errors = np.sqrt(fit.scale * (1 - residual_maker.diagonal()))
    found = fit.get_prediction(smoothing_uncertainty=False)
    assert np.sqrt(np.mean(((found.predicted_mean - y + residual_maker @ y) / errors) ** 2)) < 0.15
    assert found.se_mean.mean() == pytest.approx(errors.mean(), rel=0.05)
    finer = ssa.fit("y ~ s(x)", data, smoothing=fit.smoothing().assign(rank=100))
    assert np.abs((finer.fittedvalues - y + residual_maker @ y) / errors).max() < 0.15


@pytest.mark.parametrize(("curve", "gain"), [("log", 0.6), ("sine", 0.95), ("bump", 0.7)])
def test_error_is_below_the_classical_splines_and_intervals_cover(curve, gain):
    errors, covered = [], []
    for seed in range(12):
        data = simulated(curve, 1000, seed)
        fit = ssa.fit("y ~ s(x)", data)
        errors.append([error(fit, data), error(ssa.fit("y ~ s(x)", data, smoothness="constant"), data)])
        table = fit.predict(interval=True)
        covered.append(data["truth"].between(table["mean_ci_lower"], table["mean_ci_upper"]).mean())
    assert np.divide(*np.mean(errors, axis=0)) < gain
    assert np.mean(covered) > 0.9


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("formula", ["y ~ s(x)", "y ~ s(x)*s(z) + s(x)*g"])
def test_units_origin_and_direction_do_not_matter(curve, formula):
    data = simulated(curve, 500 if "z" in formula else 3000)
    first = ssa.fit(formula, data).predict(interval=True)
    moved = ssa.fit(formula, data.assign(x=7e3 - 1e4 * data["x"], z=data["z"] / 50)).predict(interval=True)
    assert ((moved["mean"] - first["mean"]).abs() / first["mean_se"]).max() < 0.01
    assert_allclose(moved["mean_se"], first["mean_se"], rtol=0.005)


def test_the_table_says_where_a_curve_bends():
    def words(data):
        return ssa.fit("y ~ s(x)", data).smoothing()["smoothness"].iloc[0]

    bump = simulated("bump", 2000)
    assert words(simulated("sine", 2000)) == "even, smooth"
    assert words(bump).startswith(("bends most near 0.5", "bends most near 0.49"))
    dated = bump.assign(x=pd.Timestamp("2020-01-01") + pd.to_timedelta(100 * bump["x"], "D"))
    assert words(dated).startswith("bends most near 2020-02-")


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("terms", ["s(x)*s(z)", "s(x)*g + s(z, period=1)", "s(x, by=z) + re(g)"])
def test_a_table_replays_the_fit_and_its_intervals_after_a_trip_through_csv(terms, family):
    data = simulated("log")
    if family == "poisson":
        data["y"] = np.random.default_rng(1).poisson(np.exp(2 + data["truth"] / 2))
    fit = ssa.fit(f"y ~ {terms}", data, family=family)
    table = pd.read_csv(io.StringIO(fit.smoothing().to_csv()), index_col=0)
    again = ssa.fit(f"y ~ {terms}", data, family=family, smoothing=table)
    assert_allclose(again.fittedvalues, fit.fittedvalues, atol=1e-3)
    # The weights of counts come from the last step but one, which differs between the two.
    errors = (own.predict(interval=True)["mean_se"] for own in (again, fit))
    assert_allclose(*errors, rtol=0.02 if family == "poisson" else 1e-3)
    assert again.smoothing()["smoothness"].equals(fit.smoothing()["smoothness"])


def test_each_way_to_ask_for_the_classical_spline_gives_it():
    data = simulated("log")
    classical = ssa.fit("y ~ s(x)", data, smoothness="constant")
    assert list(classical.smoothing()) == ["term", "lambda", "edf", "rank"]
    for same in (
        ssa.fit('y ~ s(x, smoothness="constant")', data),
        ssa.fit("y ~ s(x)", data, smoothing=classical.smoothing()),
    ):
        assert_allclose(same.predict(interval=True), classical.predict(interval=True), atol=1e-6)
    assert "smoothness" not in ssa.fit("y ~ s(x)", data, method="gcv").smoothing()


@pytest.mark.parametrize(
    ("term", "options", "message"),
    [
        ("s(x)", {"smoothness": "learned"}, "learnt"),
        ("s(x)", {"smoothness": "learnt", "method": "gcv"}, "Only REML"),
        ('s(x, df=4, smoothness="learnt")', {}, "without df="),
        ('s(x, z, smoothness="learnt")', {}, "only a cubic spline"),
    ],
)
def test_contradictions_are_refused(term, options, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        ssa.fit(f"y ~ {term}", simulated("log"), **options)


@pytest.mark.filterwarnings("ignore:Extrapolating")
@pytest.mark.parametrize("measure", ["data", "uniform"])
def test_a_steep_end_is_not_continued(measure):
    means = ssa.fit("y ~ s(x)", simulated("log", 2000), measure=measure).predict({"x": [0.0, -0.5]})
    assert -9 < means.diff().iloc[1] < -2  # The slope at the end is near 100.


@pytest.mark.filterwarnings("ignore:Extrapolating")
def test_nor_is_one_where_skewed_data_crowd():
    rng = np.random.default_rng(0)
    x = 0.1 + rng.lognormal(0, 2, 2000)
    fit = ssa.fit("y ~ s(x)", {"x": x, "y": rng.normal(-np.log(x), 0.3)})
    assert abs(fit.predict({"x": [0.1, -0.5]}).diff().iloc[1]) < 1


@pytest.mark.filterwarnings("ignore:Extrapolating")
@pytest.mark.parametrize("curve", ["log", "sine", "hinge"])
def test_intervals_cover_in_a_gap_and_past_the_data(curve):
    x, covered = np.array([0.2, 0.28, 0.35, 1.05, 1.1, 1.25]), []
    for seed in range(6):
        data = simulated(curve, 5000, seed).query("not 0.15 < x < 0.4")
        table = ssa.fit("y ~ s(x)", data).predict({"x": x}, interval=True)
        covered.append(pd.Series(CURVES[curve](x)).between(table["mean_ci_lower"], table["mean_ci_upper"]))
    assert (np.sum(covered, axis=0) >= 4).all() and np.mean(covered) > 0.85


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="smoothness"), "lacks 'smoothness'"),
        (lambda table: table.drop(columns="reach"), "lacks 'reach'"),
        (lambda table: table.assign(focus=np.nan), "needs its 'focus'"),
        (lambda table: table.assign(reach=np.inf), "finite"),
    ],
)
def test_half_a_table_is_refused(change, message):
    data = simulated("log")
    with pytest.raises(ssa.SSANOVAError, match=message):
        ssa.fit("y ~ s(x)", data, smoothing=change(ssa.fit("y ~ s(x)", data).smoothing()))


def test_a_table_says_which_splines_are_classical():
    data, formula = simulated("log"), 'y ~ s(x) + s(z, smoothness="learnt")'
    fit = ssa.fit(formula, data, smoothness="constant")
    again = ssa.fit(formula, data, smoothing=fit.smoothing())
    assert_allclose(again.predict(interval=True), fit.predict(interval=True), atol=1e-4)


@pytest.mark.parametrize("trouble", ["unequal noise", "a wild point"])
def test_noise_does_not_drag_the_choice(trouble):
    errors = []
    for seed in range(12):
        data = simulated("sine", seed=seed)
        if trouble == "unequal noise":
            data["y"] = data["truth"] + (data["y"] - data["truth"]) * 5 ** data["x"]
        else:
            data.loc[data["x"].idxmax(), "y"] += 5
        errors.append([error(ssa.fit("y ~ s(x)", data, smoothness=s), data) for s in ("learnt", "constant")])
    assert np.divide(*np.mean(errors, axis=0)) < 1.15


def test_a_curve_does_not_run_off_where_every_response_is_one():
    highest = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = rng.lognormal(0, 1.2, 2000)
        linear = (x - 2) / 4
        fit = ssa.fit("y ~ s(x)", {"x": x, "y": rng.logistic(linear) > 0}, family="bernoulli")
        highest.append(fit.predict(which="linear").max() / linear.max())
    assert max(highest) < 2


def test_partitions_learn_the_same():
    data = simulated("log", 3000)
    whole, parts = (ssa.fit("y ~ s(x) + s(z)", own) for own in (data, dd.from_pandas(data, npartitions=3)))
    assert parts.smoothing()["smoothness"].equals(whole.smoothing()["smoothness"])
    assert_allclose(parts.predict(data, interval=True), whole.predict(data, interval=True), atol=2e-3)


def test_on_many_rows_the_scale_is_still_that_of_the_residuals():
    data = simulated("log", 20_000).assign(w=lambda rows: 1 + rows["z"])
    fit = ssa.fit("y ~ s(x)", data, weights="w")
    assert fit.scale == pytest.approx((data["w"] * fit.resid**2).sum() / fit.df_resid, rel=1e-8)


def test_frequencies_learn_what_repeated_rows_do():
    data = simulated("log", 300).assign(count=np.arange(300) % 3)
    counted = ssa.fit("y ~ s(x)", data.round({"x": 2}), freq_weights="count")
    repeated = ssa.fit("y ~ s(x)", data.round({"x": 2}).loc[data.index.repeat(data["count"])])
    assert_allclose(
        *(fit.predict({"x": [0.1, 0.5]}, interval=True) for fit in (counted, repeated)), atol=2e-3
    )


def test_far_points_that_one_curve_reaches_do_not_flatten_the_others():
    for seed in range(8):
        data = simulated("bump", 1000, seed)
        data.loc[:5, "z"] = [3, 5, 8, 12, 17, 23]
        data["truth"] += np.where(data["z"] > 1, 8 * (-1.0) ** data.index, 0)
        data["y"] = data["truth"] + np.random.default_rng(seed).normal(0, 0.3, 1000)
        assert error(ssa.fit("y ~ s(x) + s(z)", data), data[6:]) < 0.02


def test_criteria_too_large_for_any_tolerance_still_have_a_best():
    ledger = Ledger(None, 1)
    ledger.record({"first": 0, "second": 0}, [2e17, 1e17], [0, 0])
    assert ledger.ranked() == ["second", "first"]
