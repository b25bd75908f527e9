"""s(x, by=z): one curve, with its level, times a number."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from tests.inputs.study import changed, fit, study

ROWS = study(600)
NOISE = np.random.default_rng(1).normal(0, 0.1, len(ROWS))


def curve(x):
    return 2 + np.sin(6 * x)


def varying(multiplier, rest=0):
    return ROWS.assign(y=1 + ROWS.eval(multiplier) * curve(ROWS["x"]) + rest + NOISE)


@pytest.mark.parametrize("multiplier", ["z", "flag", "w", "w * z", "z - 5"])
@pytest.mark.parametrize("beside", ["", " + s(x)"])
def test_the_component_is_the_curve_times_the_number(multiplier, beside):
    term = f"s(x, by={multiplier})"
    data = varying(multiplier, np.cos(4 * ROWS["x"]) * bool(beside))
    found, panel = fit(f"y ~ {term}{beside}", data), Figure().subplots()
    assert found.terms == [term] + ["s(x)"] * bool(beside)
    table = found.effect(term)
    assert np.mean(np.abs(table["mean"] - curve(table["x"])) < 3 * table["mean_se"]) > 0.9
    assert table["mean_se"].mean() < 0.15
    at_rows = np.interp(data["x"], table["x"], table["mean"]) * data.eval(multiplier)
    assert_allclose(found.components()[term], at_rows, atol=2e-3)
    assert_allclose(found.components(data).sum(axis=1), found.fittedvalues)
    assert found.anova()["pvalue"][term] < 1e-10
    assert term in found.summary().as_text()
    found.plot(term, ax=panel)
    x, drawn = max(panel.lines, key=lambda line: len(line.get_xdata())).get_xydata().T
    assert_allclose(drawn, np.interp(x, table["x"], table["mean"]), atol=2e-3)


@pytest.mark.parametrize("options", ["", ", kind='linear'", ", period=0.7", ", kind='matern'", ", w"])
def test_every_kind_of_curve_has_an_unpenalised_level(options):
    data, formula = varying("z"), f"y ~ s(x{options}, by=z)"
    found, raised = fit(formula, data), fit(formula, data.assign(y=data["y"] + 7 * data["z"]))
    assert_allclose(raised.predict() - found.predict(), 7 * data["z"], atol=0.01)


def test_without_bends_it_is_a_slope_and_its_product():
    data = varying("z")
    table = fit("y ~ s(x, by=z)", data).smoothing().assign(**{"lambda": 1e14})
    stiff, expected = fit("y ~ s(x, by=z)", data, smoothing=table), fit("y ~ z + x:z", data)
    assert_allclose(stiff.predict(), expected.predict(), atol=1e-6)
    assert stiff.params["Intercept"] == pytest.approx(expected.params["Intercept"])


@pytest.mark.parametrize("other", ["z", "s(z)", "s(w, by=z)", "z*g", "s(z, by=x)"])
def test_a_level_that_another_term_holds_is_fitted_once(other):
    data = varying("z")
    found = fit(f"y ~ s(x, by=z) + {other}", data)
    assert np.std(found.predict() - (data["y"] - NOISE)) < 0.025


def test_a_difference_along_a_flag_is_the_curve():
    found = fit("y ~ s(x) + s(x, by=flag)", varying("flag").astype({"flag": bool}))
    table = found.difference("x", "flag", True, False).table
    assert_allclose(table["mean"], found.predict(table.assign(flag=1), "s(x, by=flag)"))
    assert_allclose(found.predict(terms="s( x )"), found.components()["s(x)"])


def test_partitions_pickles_and_missing_values():
    data, formula = varying("z"), "y ~ s(x, by=z)"
    found = fit(formula, data)
    partitioned = fit(formula, dd.from_pandas(data, npartitions=3))
    pd.testing.assert_frame_equal(partitioned.effect("s(x)"), found.effect("s(x)"), atol=1e-3)
    assert_allclose(pickle.loads(pickle.dumps(found)).predict(data), found.predict())
    gapped = fit(formula, changed("z", np.nan, range(10), data), missing="qple")
    assert gapped.nobs == len(data)
    assert_allclose(gapped.predict(data), found.predict(), atol=0.02)


def test_many_rows():
    data = study(60_000).assign(y=lambda d: d["y"].to_numpy()[::-1] + d["w"] * curve(d["x"]))
    table = fit("y ~ s(x, by=w)", data).effect("s(x, by=w)")
    assert_allclose(table["mean"], curve(table["x"]), atol=0.08)
