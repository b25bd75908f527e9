"""Dask DataFrames on the default scheduler."""

import pickle
import subprocess
import sys

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import ssanova as ssa
from tests.inputs.study import assert_same_fit

FORMULA = "y ~ s(x)*g + s(z) + h + re(subject)"


@pytest.fixture(scope="module")
def parted(table):
    return dd.from_pandas(table, npartitions=6)


@pytest.fixture(scope="module")
def fits(table, parted):
    return tuple(ssa.fit(FORMULA, data, weights="w") for data in (table, parted))


@pytest.fixture
def small(table):
    return table.dropna().iloc[::100]


def test_row_wise_results_are_lazy_and_cover_every_row(table, parted, fits):
    whole, fit = fits
    for name in ("fittedvalues", "resid", "resid_pearson", "resid_deviance"):
        pd.testing.assert_series_equal(getattr(fit, name).compute(), getattr(whole, name), atol=2e-3)
    used = table.loc[whole.fittedvalues.index]
    pd.testing.assert_frame_equal(fit.predict(interval=True).compute(), fit.predict(used, interval=True))
    pd.testing.assert_frame_equal(fit.components().compute(), fit.components(used))
    pd.testing.assert_series_equal(fit.get_prediction().se_mean.compute(), fit.get_prediction(used).se_mean)


def test_a_pandas_fit_predicts_by_partition(table, parted, fits):
    fit, rows = fits[0], "0.3 < x < 0.9 and 0.3 < z < 3 or z != z and 0.3 < x < 0.9"
    new, lazy = table.query(rows), parted.query(rows)
    assert len(lazy.partitions[0]) == 0 and new["z"].isna().any()
    pd.testing.assert_frame_equal(fit.components(lazy).compute(), fit.components(new))
    pd.testing.assert_series_equal(fit.predict(lazy[["x"]], "s(x)").compute(), fit.predict(new, "s(x)"))
    with pytest.raises(ssa.SSANOVAError, match="lack the column 'z'"):
        fit.predict(lazy.drop(columns="z"))


def test_reports_match_those_of_pandas(fits):
    whole, fit = fits
    pd.testing.assert_frame_equal(fit.variance_components(), whole.variance_components(), rtol=2e-3)
    pd.testing.assert_frame_equal(fit.anova(), whole.anova(), atol=0.02)
    pd.testing.assert_frame_equal(fit.effect("s(x):g"), whole.effect("s(x):g"), atol=1e-3)
    ends = [found.difference("x", "g", "a", "b").table["x"].iloc[[0, -1]].tolist() for found in fits]
    assert ends[0] == ends[1]
    assert "representative rows" in str(fit.summary()) and "representative" not in str(whole.summary())
    assert "representative rows" in fit.plot_diagnostics().get_suptitle()
    plt.close("all")


def test_levels_subjects_and_extremes_are_found_beyond_the_sample(table, parted, monkeypatch):
    monkeypatch.setattr("ssanova.partitions.survey.SAMPLED_ROWS", 5)
    formula = "y ~ s(x) + h + C(subject % 3) + re(subject)"
    whole, fit = ssa.fit(formula, table), ssa.fit(formula, parted)
    pd.testing.assert_series_equal(fit.params, whole.params, atol=1e-3)
    assert len(fit.effect("re(subject)")) == 200
    assert fit.effect("s(x)")["x"].iloc[[0, -1]].tolist() == [table["x"].min(), table["x"].max()]


def test_categories_keep_their_order(small):
    stated = small.astype({"g": pd.CategoricalDtype(["c", "unused", "a", "b"])})
    assert list(ssa.fit("y ~ g", dd.from_pandas(stated, 3)).params.index) == ["Intercept", "g[T.a]", "g[T.b]"]
    disjoint = dd.from_pandas(small.sort_values("g", ascending=False, ignore_index=True), 9)
    fit = ssa.fit("y ~ g", disjoint.astype({"g": "category"}))
    pd.testing.assert_series_equal(fit.params, ssa.fit("y ~ g", small).params)


def test_the_data_are_not_sent_along_with_the_functions(small):
    class Source:
        def __call__(self, start):
            return small.iloc[start::2]

        def __dask_tokenize__(self):
            return "source"

        def __reduce__(self):
            raise AssertionError("The graph or the caller's variables were serialised.")

    source = Source()
    fit = ssa.fit(
        "event ~ s(x)", dd.from_map(source, [0, 1], meta=small[:0]), family="bernoulli", method="gacv"
    )
    assert len(fit.resid.compute()) == len(small)


def test_a_fit_pickles_with_its_graph(small):
    fit = ssa.fit("y ~ s(x)", dd.from_pandas(small, 2).map_partitions(lambda partition: partition))
    loaded = pickle.loads(pickle.dumps(fit))
    assert loaded.deviance == fit.deviance
    pd.testing.assert_series_equal(loaded.resid.compute(), fit.resid.compute())


def test_data_that_change_between_passes_are_refused(small, tmp_path):
    small.to_csv(tmp_path / "rows.csv")
    frame = dd.from_map(pd.read_csv, [tmp_path / "rows.csv"])
    model = ssa.SSANOVA.from_formula("y ~ s(x)", frame)
    small[:50].to_csv(tmp_path / "rows.csv")
    with pytest.raises(ssa.SSANOVAError, match="now has 50"):
        model.fit()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ ped(K)", {}, r"ped\(K\) cannot work on the partitions"),
        ("y ~ s(x)*kernel(K)", {}, r"kernel\(K\) cannot"),
        ("y ~ s(x, z)", {}, r"s\(x, z\) cannot.*s\(x\)\*s\(z\)"),
        ("y ~ s(x, kind='matern')", {}, "matern.* cannot"),
        ("y ~ s(embedding, id=g)", {}, "embedding.* cannot"),
        ("y ~ center(x)", {}, r"center\(x\), which learns"),
        ("y ~ bs(x, df=4)", {}, "which learns"),
        ("I(y - y.mean()) ~ x", {}, "which learns"),
        ("y ~ I(x.rank())", {}, "depends on the other rows"),
        ("y ~ outside", {}, "outside, which is not in the table"),
        ("y ~ x", {"ar1": "x"}, "ar1= cannot"),
        ("y ~ x", {"missing": "qple"}, "qple.* cannot"),
        ("y ~ x", {"weights": np.ones(3)}, "array of weights"),
        ("y ~ x", {"weights": "ww"}, "'ww'"),
        ("y ~ s(xx)", {}, "Did you mean 'x'"),
        ("y ~ np.log(x - 0.5)", {}, "is nan where"),
        ("y ~ nothing", {}, "0 of 3.* rows are left.*'nothing'"),
        ("y ~ nothing", {"missing": "raise"}, "In partition .*Missing values in 'nothing'"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(small, formula, options, message, monkeypatch):
    monkeypatch.setattr("ssanova.partitions.survey.SAMPLED_ROWS", 100)
    embedding = ssa.rke(pd.DataFrame(1 - np.eye(3), list("abc"), list("abc")), lam=0.1)
    context = {"K": np.eye(len(small)) / 2, "outside": small["x"].to_numpy(), "embedding": embedding}
    with pytest.raises(ssa.SSANOVAError, match=message):
        ssa.fit(formula, dd.from_pandas(small.assign(nothing=np.nan), 2), context=context, **options)


def test_what_needs_all_rows_is_refused_by_name(parted, fits):
    fit = fits[1]
    calls = {
        "scores": lambda: fit.scores({"a": ["s(x)"]}),
        "dcor": lambda: fit.dcor({"a": ["s(x)"]}),
        "project": lambda: fit.project(["s(x)"]),
        "compare": lambda: ssa.compare({"a": "y ~ x"}, parted),
        "simultaneous": lambda: fit.get_prediction().summary_frame(simultaneous=True),
    }
    for name, call in calls.items():
        with pytest.raises(ssa.SSANOVAError, match=f"{name}.*Dask"):
            call()


def test_dask_is_imported_only_for_a_dask_frame():
    code = "import sys, ssanova as ssa; ssa.fit('sysbp ~ age', ssa.datasets.nhanes()).resid"
    code += "; print('dask' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_sums_that_are_reduced_in_each_partition_give_the_pandas_fit(table, family, monkeypatch):
    monkeypatch.setattr("ssanova.passes.loading._ROWS_TO_REPAY", 0)
    monkeypatch.setattr("ssanova.passes.local._BULKY_SUMS", 0)
    monkeypatch.setattr("ssanova.passes.transform._STRIP_ENTRIES", 20_000)
    rows = table.dropna().assign(y=lambda d: d["y"] if family == "gaussian" else d["y"] > d["y"].median())
    fit = ssa.fit("y ~ s(x)*s(z) + g", dd.from_pandas(rows, npartitions=3), family=family)
    assert fit._fitted.problem().builder.bulky
    found = fit.predict(rows, which="linear", interval=True)
    monkeypatch.undo()
    monkeypatch.setattr("ssanova.passes.loading._rows_fitted", 0)  # Whatever other tests have fitted.
    expected = ssa.fit("y ~ s(x)*s(z) + g", rows, family=family).predict(rows, which="linear", interval=True)
    assert_same_fit(found, expected, tolerance=0.05)


def test_adjusted_means_and_shares_explained_are_over_every_row(fits):
    whole, parted = (fit.contrast({"x": 0.8}, {"x": 0.4}, which="mean") for fit in fits)
    np.testing.assert_allclose(parted["mean"], whole["mean"], atol=0.02 * whole["mean_se"].iloc[0])
    assert fits[1].deviance_explained == pytest.approx(fits[0].deviance_explained, abs=1e-5)
