"""Unpenalised crossings fit the cells that exist."""

import dask.dataframe as dd
import formulaic
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import ssanova as ssa
from tests.inputs.study import AT_NEW_ROWS, fit, study

FULL = study(600).assign(k=lambda d: d["w"].map({1: "p", 2: "q", 3: "r"}), on=lambda d: d["flag"].map(str))
HOLED = FULL.query("not (g == 'b' and k == 'r')")
CASES = {
    "two-way": ("g*k", HOLED),
    "no reference cell": ("g*k", FULL.query("not (g == 'a' and k == 'p')")),
    "cell means": ("0 + g:k", HOLED),
    "other contrasts": ("C(g, Sum)*C(k, Helmert)", HOLED),
    "three-way": ("g*k*h", HOLED.query("not (g == 'a' and k == 'q' and h == 'u')")),
    "pairs that overlap": (
        "(h + on + C(I(x > 1.5)))**2",
        FULL[(FULL.eval("(h == 'u') + flag + (x > 1.5)") % 3) > 0],
    ),
    "two by two": ("h*on", FULL.query("h == 'u' or flag == 0")),
    "two flags": ("flag*other", FULL.assign(other=(1 - FULL["flag"]) * (FULL["h"] == "u"))),
    "nested": ("g/unit", FULL.assign(unit=FULL["g"] + FULL["k"])),
    "disconnected": ("g*k", FULL.query("(g == 'a') == (k == 'p')")),
    "slopes": ("x*g*k", HOLED),
    "slopes in cells": ("g:k + x:g:k", HOLED),
    "curves": ("poly(x, 2)*g*k", HOLED),
    "a flag that a level lacks": ("flag*g", FULL.query("g != 'c' or flag == 0")),
    "no dose of placebo": ("z*g", FULL.assign(z=FULL["z"] * (FULL["g"] != "a"))),
}


def estimable_columns(terms, data):
    """The columns that R keeps: each one that the earlier ones do not span."""
    columns, kept = formulaic.model_matrix(terms, data).astype(float), []
    for name in columns:
        kept += [name] * int(np.linalg.matrix_rank(columns[[*kept, name]]) > len(kept))
    return columns[kept]


@pytest.mark.parametrize("case", CASES)
def test_the_fit_is_least_squares_on_the_estimable_columns(case):
    terms, data = CASES[case]
    found, expected = fit(f"y ~ {terms}", data), sm.OLS(data["y"], estimable_columns(terms, data)).fit()
    assert found.edf == pytest.approx(len(expected.params))
    assert len(expected.params) < formulaic.model_matrix(terms, data).shape[1]
    pd.testing.assert_series_equal(found.params, expected.params, atol=1e-8, check_index_type=False)
    assert_allclose(found.cov_params(), expected.cov_params(), atol=1e-8)
    assert_allclose(found.components(data).sum(axis=1), expected.fittedvalues, atol=1e-8)
    assert_allclose(found.get_prediction().se_mean, expected.get_prediction().se_mean)


def test_the_interaction_is_tested_against_the_additive_model():
    whole, additive = (sm.OLS(HOLED["y"], estimable_columns(t, HOLED)).fit() for t in ("g*k", "g + k"))
    found = fit("y ~ g*k", HOLED)
    assert_allclose(found.anova()["edf"], [2, 2, 3])
    assert found.anova()["pvalue"]["g:k"] == pytest.approx(whole.compare_f_test(additive)[1])
    assert "nan" not in found.summary().as_text().lower().split()


def test_an_interaction_that_the_main_effects_leave_no_freedom():
    data = CASES["two by two"][1]
    table = fit("y ~ h*on", data).anova()
    assert table["edf"]["h:on"] == 0 and not table["pvalue"]["h:on"] < 1
    pd.testing.assert_frame_equal(table[:2], fit("y ~ h + on", data).anova())


def test_main_effects_are_the_additive_fit_to_the_cell_means_in_any_order_of_levels():
    cells = HOLED.groupby(["g", "k"], as_index=False)["y"].mean()
    reordered = HOLED.astype({"g": pd.CategoricalDtype(list("cab")), "k": pd.CategoricalDtype(list("rqp"))})
    found, other = fit("y ~ g*k", HOLED), fit("y ~ k*g", reordered)
    assert_allclose(found.predict(cells, ["1", "g", "k"]), fit("y ~ g + k", cells).predict())
    assert_allclose(found.anova()["pvalue"], other.anova()["pvalue"].iloc[[1, 0, 2]])


@pytest.mark.parametrize("entry", AT_NEW_ROWS)
@pytest.mark.parametrize(
    ("case", "cell", "message"),
    [
        ("two-way", {"g": "b", "k": "r"}, "'g' is 'b' and 'k' is 'r'.*g:k"),
        ("three-way", {"g": "a", "k": "q", "h": "u"}, "'g' is 'a' and 'k' is 'q' and 'h' is 'u'"),
        ("pairs that overlap", {"h": "v", "on": "0.0", "x": 1.2}, "'h' is 'v' and 'on' is '0.0'"),
        ("two flags", {"flag": 1, "other": 1}, "'flag' is 1.0 and 'other' is 1"),
        ("nested", {"g": "a", "unit": "bp"}, "'g' is 'a' and 'unit' is 'bp'"),
        ("no dose of placebo", {"g": "a", "z": 0.3}, "'z' is 0.3 and 'g' is 'a'"),
    ],
)
def test_predicting_an_empty_cell_is_an_error_that_names_it(entry, case, cell, message):
    terms, data = CASES[case]
    with pytest.raises(ssa.SSANOVAError, match=message):
        AT_NEW_ROWS[entry](fit(f"y ~ {terms}", data), pd.concat([data[:3], data[:1].assign(**cell)]))


def test_tables_and_plots_leave_the_empty_cell_out():
    found, panel = fit("y ~ g*k", HOLED), Figure().subplots()
    means, effect = HOLED.groupby(["g", "k"])["y"].mean(), found.effect("g:k", simultaneous=True)
    assert list(zip(effect["g"], effect["k"], strict=True)) == list(means.index)
    assert_allclose(effect.groupby("g")["mean"].sum(), 0, atol=1e-10)
    found.plot_prediction("g", by="k", ax=panel)
    drawn = np.concatenate([line.get_ydata() for line in panel.lines if line.get_marker() == "o"]).astype(
        float
    )
    assert_allclose(np.sort(drawn[~np.isnan(drawn)]), np.sort(means))


@pytest.mark.parametrize("terms", ["s(x) + g*k + re(subject)", "s(x)*g*k", "s(x)*g + g*k"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_beside_penalised_terms_each_cell_keeps_its_total(terms, family):
    data = HOLED.assign(y=study(600, family)["y"])
    found = fit(f"y ~ {terms}", data, family=family)
    # Counts with a random term have posterior means, whose totals match only to the averaging's own error.
    slack = 0.02 if family == "poisson" and "re(" in terms else 1e-4
    assert_allclose(found.resid.groupby([data["g"], data["k"]]).mean(), 0, atol=slack)
    assert found.anova()["edf"]["g:k"] == pytest.approx(3)
    assert found.anova()["pvalue"]["s(x)"] < 1e-5


def test_many_rows_and_partitions_find_a_cell_with_one_row():
    data = study(40_000).assign(k=lambda d: d["w"].astype(int).astype(str)).query("g != 'b' or k != '3'")
    data = data[(data["g"] != "c") | (data["k"] != "1") | (data.groupby(["g", "k"]).cumcount() == 7)]
    found, partitioned = (fit("y ~ s(x) + g*k", d) for d in (data, dd.from_pandas(data, npartitions=3)))
    assert_allclose(found.resid.groupby([data["g"], data["k"]]).mean(), 0, atol=1e-8)
    pd.testing.assert_series_equal(partitioned.params, found.params, atol=1e-3)


def test_a_difference_in_an_empty_cell_is_refused():
    with pytest.raises(ssa.SSANOVAError, match="'b' of 'g' has no rows where 'k' is 'r'"):
        fit("y ~ s(x) + g*k", HOLED).difference("x", "g", "a", "b", {"k": "r"})
