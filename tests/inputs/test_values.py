"""Awkward but legitimate values."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ssanova as ssa
from tests.inputs.study import AT_NEW_ROWS, DATA, assert_same_fit, changed, fit, study

DAYS = (DATA["x"] * 1000).round()
DATES = pd.Timestamp("2020-01-01") + pd.to_timedelta(DAYS, unit="D")
TIMES = {
    "naive": DATES,
    "seconds": DATES.astype("datetime64[s]"),
    "zoned": DATES.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
    "date objects": DATES.dt.date,
    "Arrow": DATES.astype("timestamp[us][pyarrow]"),
    "periods": DATES.dt.to_period("D"),
    "durations": pd.to_timedelta(DAYS, unit="D"),
}
usual = cache(fit)


def rms(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.mark.parametrize("formula", ["y ~ s(x)*g + z", "y ~ s(x)*s(z) + re(subject)"])
@pytest.mark.parametrize(
    ("column", "factor", "shift"),
    [
        ("y", 1e-8, 0),
        ("y", 1e8, 0),
        ("y", 1, 1e9),
        ("x", 1, 1e9),
        ("x", 1e-9, 0),
        ("z", 1, 1e9),
        ("w", 100, 0),
    ],
)
def test_units_do_not_matter(formula, column, factor, shift):
    # Multiples of 2⁻²⁰ survive the shift unrounded.
    data = DATA.assign(**{column: (DATA[column] * 2**20).round() / 2**20})
    found = fit(formula, data.assign(**{column: data[column] * factor + shift}), weights="w")
    table = found.predict(interval=True)
    if column == "y":
        table = table.assign(mean=table["mean"] - shift) / factor
    assert_same_fit(table, fit(formula, data, weights="w").predict(interval=True))


@pytest.mark.parametrize("kind", TIMES)
def test_times_are_numbers_of_days(kind):
    data, formula = DATA.assign(x=TIMES[kind]), "y ~ s(x)*g"
    found, expected = fit(formula, data), fit(formula, DATA.assign(x=DAYS))
    assert_same_fit(found.predict(data[:9], interval=True), expected.predict(interval=True)[:9])
    for table in (found.effect("s(x)"), found.difference("x", "g", "a", "b").table):
        assert table["x"].dtype.kind == ("m" if kind == "durations" else "M")
    assert_allclose(fit("y ~ x", data).params["x"], fit("y ~ x", DATA.assign(x=DAYS)).params["x"])


def test_new_dates_may_be_text_or_in_another_zone_but_not_numbers():
    naive, zoned = (fit("y ~ s(x)", DATA.assign(x=TIMES[kind])) for kind in ("naive", "zoned"))
    assert_allclose(naive.predict(DATES.astype(str).to_frame()), naive.predict())
    assert_allclose(zoned.predict(TIMES["zoned"].dt.tz_convert("Asia/Tokyo").to_frame()), zoned.predict())
    for new in (DATA, TIMES["zoned"].to_frame()):
        with pytest.raises(ssa.SSANOVAError, match="'x' held dates without a time zone"):
            naive.predict(new)


def test_a_time_of_day_is_a_duration():
    elapsed = pd.to_timedelta(DAYS, unit="s")
    found = fit("y ~ s(x)", DATA.assign(x=(pd.Timestamp("2020") + elapsed).dt.time))
    assert_allclose(found.predict(), fit("y ~ s(x)", DATA.assign(x=elapsed)).predict())


def test_a_period_over_dates_has_a_unit():
    found = fit("y ~ s(x, period='700D')", DATA.assign(x=DATES, y=np.sin(2 * np.pi * DAYS / 700) + DATA["z"]))
    assert np.ptp(found.predict()) == pytest.approx(2, abs=0.2)
    assert_allclose(found.predict((DATES + pd.Timedelta("700D")).to_frame()), found.predict(), atol=1e-9)


@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize("formula", ["y ~ s(x)", "y ~ s(x)*h", "y ~ s(x, kind='linear')*h"])
def test_few_distinct_values_give_the_cell_means(formula, count):
    x = np.arange(len(DATA)) % count
    truth = np.cos(2.5 * x + (DATA["h"] == "u") * ("h" in formula))
    found = fit(formula, DATA.assign(x=x, y=truth + 0.01 * DATA["y"]))
    assert_allclose(found.predict(), truth, atol=0.01)
    assert found.edf <= count * (1 + ("h" in formula)) + 1e-6


@pytest.mark.parametrize("formula", ["y ~ s(x)", "y ~ s(x)*s(z)"])
@pytest.mark.parametrize("tail", ["skewed", "one far value"])
def test_the_dense_region_keeps_its_resolution(formula, tail):
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 2, 600) if tail == "skewed" else np.append(rng.uniform(size=599), 1000)
    truth = np.sin(2 * np.pi * np.minimum(x, 1))
    data = pd.DataFrame({"x": x, "z": rng.uniform(size=600), "y": rng.normal(truth, 0.2)})
    assert rms((fit(formula, data).predict() - truth)[x < 1]) < 0.1


def test_thirty_cycles_are_found():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=3000)
    truth = np.sin(60 * np.pi * x)
    assert rms(fit("y ~ s(x)", pd.DataFrame({"x": x, "y": rng.normal(truth, 0.5)})).predict() - truth) < 0.15


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_rows_without_weight_are_left_out(family):
    data = study(200, family)
    data = data.assign(w=data["w"].where(data.index % 10 == 0, 0))
    found, expected = (fit("y ~ s(x) + z", d, weights="w", family=family) for d in (data, data[::10]))
    assert found.nobs == 20
    assert_same_fit(found.predict(interval=True), expected.predict(interval=True))


@pytest.mark.parametrize("method", ["reml", "gcv"])
@pytest.mark.parametrize("y", [0.0, 3.0, 2 * DATA["x"] - 1], ids=["zero", "constant", "linear"])
def test_a_response_without_noise(y, method):
    found = fit(data=DATA.assign(y=y), method=method)
    assert_allclose(found.predict(), y, atol=1e-7)
    tables = (
        found.predict(interval=True),
        found.effect("s(x)"),
        found.anova().drop(columns="nonlinear_pvalue"),  # It is NaN for a factor.
        found.conf_int(),
        found.pvalues,
    )
    assert all(np.isfinite(table.to_numpy()).all() for table in tables)
    assert np.isfinite(found.difference("x", "g", "a", "b").table.to_numpy()).all()


@pytest.mark.parametrize(
    "term",
    ["s(np.log(x))", "center(x)", "scale(x)", "poly(x, 3)", "bs(x, df=4)", "s(x / x.std())", "s(x / w)"],
)
def test_transforms_skip_gaps_and_remember_the_fitted_data(term):
    data = changed("x", np.nan)
    found = fit(f"y ~ {term}", data)
    assert_allclose(found.params, fit(f"y ~ {term}", data.dropna()).params)
    assert_allclose(found.predict(data[:6]), found.predict().reindex(range(6)))


@pytest.mark.parametrize("entry", AT_NEW_ROWS)
def test_a_new_row_does_not_depend_on_the_others(entry):
    evaluate = AT_NEW_ROWS[entry]
    expected = evaluate(usual(), None)[:5]
    assert_allclose(evaluate(usual(), DATA[2:3]), expected[2:3])
    assert evaluate(usual(), DATA[:0]).shape == (0, expected.shape[1])
    assert evaluate(usual(), DATA[:2].assign(x=None)).iloc[:, -1].isna().all()
    for column in ("x", "g"):
        found = evaluate(usual(), changed(column, None)[:5])
        assert found.iloc[3].isna().all()
        assert_allclose(found.drop(3), expected.drop(3))


def test_new_data_need_only_the_variables_of_the_terms_asked_for():
    expected = usual().components()["s(z)"]
    assert_allclose(usual().predict(DATA[["z"]], ["s(z)"]), expected)
    assert_allclose(usual().get_prediction(DATA[["z"]], "s(z)").summary_frame()["mean"], expected)
    assert_allclose(usual().scores({"one": ["s(z)"]}, DATA[["z"]])["one"]["s(z)"], expected)


@pytest.mark.parametrize("entry", AT_NEW_ROWS)
def test_extrapolation_warns_once(entry):
    with pytest.warns(ssa.SSANOVAWarning, match=r"'x' is outside 1\.00\d+ to 1\.99\d+ in 1 of") as caught:
        AT_NEW_ROWS[entry](usual(), changed("x", 5.0))
    assert [warning.filename.endswith("study.py") for warning in caught] == [True]


@pytest.mark.parametrize("measure", ["data", "uniform"])
@pytest.mark.parametrize("x", [[2.5, 3, 3.5, 4], [0.5, 0, -0.5, -1]])
def test_extrapolation_is_linear_and_ever_less_sure(x, measure):
    with pytest.warns(ssa.SSANOVAWarning, match="Extrapolating"):
        table = fit("y ~ s(x)", measure=measure).predict(pd.DataFrame({"x": x}), interval=True)
    assert_allclose(np.diff(table["mean"], 2), 0, atol=1e-6)
    assert (np.diff(table["mean_se"]) > 0).all()


def test_a_new_subject_gets_the_population_curve_and_the_subject_variance():
    found, new = fit("y ~ s(x) + re(subject)"), DATA[:5].assign(subject="stranger")
    population, stranger = (found.predict(new, terms, interval=True) for terms in (["1", "s(x)"], None))
    variance = found.variance_components().loc["re(subject)", "variance"]
    assert_allclose(stranger["mean"], population["mean"])
    with pytest.raises(ssa.SSANOVAError, match=r"'subject'.*terms="):
        found.predict(new[["x"]])
    assert_allclose(stranger["mean_se"] ** 2 - population["mean_se"] ** 2, variance, rtol=1e-3)


@pytest.mark.parametrize(("formula", "term"), [("y ~ s(x) + z", r"s\(x\)"), ("y ~ x + z", "x")])
def test_separation_ends_with_finite_numbers_and_one_warning(formula, term):
    with pytest.warns(ssa.SSANOVAWarning, match=f"Separation: {term} ") as caught:
        found = fit(formula, DATA.assign(y=DATA["x"] > 1.5), family="bernoulli")
    assert len(caught) == 1
    assert np.isfinite(found.predict(which="linear", interval=True).to_numpy()).all()
    assert ((found.predict() > 0.5) == (DATA["x"] > 1.5)).mean() > 0.95
    assert found.anova()["pvalue"].iloc[0] < 1e-10


@pytest.mark.parametrize("term", ["re(person)", "ped(strangers)"])
def test_a_variance_that_is_confounded_with_the_residuals_warns(term):
    strangers = pd.DataFrame(np.eye(len(DATA)) / 2, DATA["person"], DATA["person"])
    with pytest.warns(ssa.SSANOVAWarning, match="cannot be told from the residual"):
        fit(f"y ~ s(x) + {term}", context={"strangers": strangers})
