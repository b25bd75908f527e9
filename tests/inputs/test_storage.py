"""The same data give the same results, however they are held."""

import pickle
import re
import subprocess
import sys
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ssanova as ssa
from tests.inputs.study import AT_NEW_ROWS, DATA, MODEL, assert_same_fit, changed, fit, reports, study

N = len(DATA)
STORAGE = {
    "object text": lambda d: d.astype({"g": object}),
    "str": lambda d: d.astype({"g": str}),
    "string": lambda d: d.astype({"g": "string[python]"}),
    "Arrow string": lambda d: d.astype({"g": pd.ArrowDtype(pa.string())}),
    "category": lambda d: d.astype({"g": "category"}),
    "unused level": lambda d: d.astype({"g": pd.CategoricalDtype(["0", "a", "b", "bb", "c"])}),
    "bool": lambda d: d.astype({"flag": bool}),
    "boolean": lambda d: d.astype({"flag": "boolean"}),
    "int8": lambda d: d.astype({"flag": "int8"}),
    "Int64": lambda d: d.astype({"flag": "Int64"}),
    "object numbers": lambda d: d.astype({"x": object, "y": object, "flag": object}),
    "Decimal": lambda d: d.assign(x=d["x"].map(Decimal)),
    "masked": lambda d: d.convert_dtypes(),
    "Arrow columns": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "sparse": lambda d: d.astype({"flag": pd.SparseDtype(float, 0), "z": pd.SparseDtype(float)}),
    "big-endian": lambda d: d.astype({"x": ">f8", "flag": ">i2"}),
    "polars": pl.from_pandas,
    "polars enum": lambda d: pl.from_pandas(d).cast({"g": pl.Enum(["a", "b", "c"]), "flag": pl.Boolean}),
    "polars category": lambda d: pl.from_pandas(d).cast({"g": pl.Categorical}),
    "Arrow table": pa.Table.from_pandas,
    "Arrow dictionary": lambda d: pa.table({**d, "g": pa.array(d["g"]).dictionary_encode()}),
    "in the index": lambda d: d.set_index(["g", "x"]),
    "columns reversed": lambda d: d.iloc[:, ::-1],
    "other columns": lambda d: d.assign(h=None, w=np.inf, notes=[[]] * len(d)).rename(columns={"person": 0}),
}
INDEXES = {
    "duplicated": pd.Index(np.arange(N) % 7),
    "unsorted": pd.Index(np.arange(N)[::-1] * 3),
    "text": pd.Index([f"row {i}" for i in range(N)]),
    "two levels": pd.MultiIndex.from_arrays([np.arange(N) % 3, np.arange(N) // 6], names=["site", None]),
    "with NaN": pd.Index(np.where(np.arange(N) % 4, np.arange(N), np.nan)),
}
GAPS = changed("g", None, [9], changed("flag", np.nan, [5], changed("x", np.nan, [3])))


@cache
def plain_reports():
    return reports(fit(), DATA[:9])


@pytest.mark.parametrize("storage", STORAGE)
def test_storage_does_not_matter(storage):
    stored = STORAGE[storage]
    assert_allclose(reports(fit(data=stored(DATA)), stored(DATA[:9])), plain_reports(), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("storage", STORAGE)
def test_storage_does_not_matter_to_transforms_or_between_fit_and_prediction(storage):
    formula, stored = (
        "y ~ np.log(x) + I(1 - flag) + C(g, Sum) + C(flag):z + I(~flag & (x + flag > 1.5))",
        STORAGE[storage],
    )
    expected = fit(formula).predict()
    assert_allclose(fit(formula, stored(DATA)).predict(DATA), expected)
    assert_allclose(fit(formula).predict(stored(DATA)), expected)


@pytest.mark.parametrize("storage", ["masked", "Arrow columns", "object numbers", "category", "polars"])
def test_every_kind_of_null_is_missing(storage):
    found, expected = fit(data=STORAGE[storage](GAPS)), fit(data=GAPS.dropna())
    assert found.nobs == N - 3
    assert_allclose(found.predict(STORAGE[storage](GAPS)), expected.predict(GAPS))


@pytest.mark.parametrize(
    ("labels", "event"),
    [
        ((False, True), None),
        (("no", "yes"), "yes"),
        (("N", "Y"), "Y"),
        (("no", "Yes"), "Yes"),
        (("alive", "dead"), "dead"),
        (pd.CategoricalDtype(["well", "ill"]), "ill"),
    ],
)
def test_a_bernoulli_response_may_be_two_labels(labels, event):
    data = study(family="bernoulli")
    codes = data["y"].astype(int)
    if isinstance(labels, tuple):
        labelled = np.array(labels)[codes]
    else:
        labelled = pd.Categorical.from_codes(codes, dtype=labels)
    found = fit("y ~ s(x)", data.assign(y=labelled), family="bernoulli")
    assert_allclose(found.resid, fit("y ~ s(x)", data, family="bernoulli").resid)
    assert re.findall(r"Event:?\s+(\w+)", str(found.summary())) == ([] if event is None else [event])


@pytest.mark.parametrize("storage", ["polars category", "Arrow dictionary"])
@pytest.mark.parametrize("ascending", [True, False])
def test_the_levels_of_an_unordered_category_do_not_follow_the_rows(storage, ascending):
    found = fit("y ~ g", STORAGE[storage](DATA.sort_values("g", ascending=ascending)))
    pd.testing.assert_series_equal(found.params, fit("y ~ g").params)


@pytest.mark.parametrize(
    "stored",
    [
        pa.Table.from_pandas,
        lambda d: pa.Table.from_pandas(d).to_pandas(types_mapper=pd.ArrowDtype),
        lambda d: pa.Table.from_pandas(d).to_pandas(types_mapper=pd.ArrowDtype).set_index("g"),
        lambda d: pl.from_pandas(d.astype({"g": object})).cast({"g": pl.Enum(["c", "a", "b"])}),
    ],
)
@pytest.mark.parametrize("formula", ["y ~ g", "y ~ s(g)"])
def test_an_ordered_category_keeps_its_order(stored, formula):
    data = GAPS.assign(y=GAPS["y"] + (GAPS["g"] == "b"))
    data = data.astype({"g": pd.CategoricalDtype(["c", "a", "b"], ordered=True)})
    found, expected = fit(formula, stored(data)), fit(formula, data)
    pd.testing.assert_series_equal(found.params, expected.params)
    assert_allclose(found.predict(stored(data)), expected.predict(data))


def test_polars_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import numpy as np, polars as pl, ssanova
row = pl.int_range(60, eager=True)
data = pl.DataFrame({"row": row, "lists": [[1, 2]] * 60}).with_columns(
    flag=pl.when(row > 0).then(row % 2 == 0),
    text=(row % 3).cast(pl.String),
    category=(row % 5).cast(pl.String).cast(pl.Categorical),
    enum=(row % 7).cast(pl.String).cast(pl.Enum(list("6543210"))),
    date=(row**2).cast(pl.Date),
    zoned=(row**3 * 10**9).cast(pl.Datetime("us", "Asia/Tokyo")),
    duration=(row**4 * 10**8).cast(pl.Duration("us")),
    y=2 * row**2 + (row % 3 == 1),
)
fit = ssanova.fit("y ~ flag + text + category + enum + date + zoned + duration", data)
assert fit.nobs == 59 and "enum[T.0]" in fit.params
np.testing.assert_allclose(fit.params[["date", "text[T.1]"]], [2, 1], rtol=1e-6)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", INDEXES)
def test_the_right_rows_are_dropped_and_outputs_carry_the_index(name):
    data, kept = GAPS.set_axis(INDEXES[name]), GAPS.notna().all(axis=1).to_numpy()
    found, expected = fit(data=data, weights=data["w"]), fit(data=GAPS[kept], weights="w")
    for evaluate in AT_NEW_ROWS.values():
        pd.testing.assert_index_equal(evaluate(found, None).index, data.index[kept])
        pd.testing.assert_index_equal(evaluate(found, data).index, data.index)
        assert_allclose(evaluate(found, data)[kept].iloc[:, :4], evaluate(expected, None).iloc[:, :4])
    for series in (found.fittedvalues, found.resid, found.resid_pearson, found.resid_deviance):
        pd.testing.assert_index_equal(series.index, data.index[kept])


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
@pytest.mark.parametrize("formula", [MODEL, "y ~ s(x)*s(z) + re(subject)", "y ~ s(x, z) + ped(kinship)"])
def test_the_order_of_rows_does_not_matter_and_nothing_is_random(formula, family):
    data = study(family=family)
    tables = [data, data, data.sample(frac=1, random_state=0)]
    first, again, shuffled = (fit(formula, d, family=family).predict(data, interval=True) for d in tables)
    assert_array_equal(first, again)
    assert_same_fit(shuffled, first)


@pytest.mark.parametrize("name", ["a b", "a.b", "class", "s", "C", "np", "größe", "re", "kind", "2x", "a:b"])
def test_any_name_can_be_a_column(name):
    written = name if name.replace(".", "").isidentifier() else f"`{name}`"
    data = DATA.rename(columns={"x": name, "z": "a_b"})
    template = "y ~ s({0}, kind='linear') + s(a_b) + C(g):np.log({0})"
    found = fit(template.format(written), data)
    assert_allclose(
        found.predict(data[:5]), fit(template.format("x"), data.assign(x=DATA["x"])).predict()[:5]
    )
    assert found.effect(f"s({written})").columns[0] == name


def test_long_integer_codes_stay_apart():
    data = DATA.assign(code=2**60 + DATA["subject"] % 3)
    assert_allclose(fit("y ~ C(code)", data).predict(data), fit("y ~ C(subject % 3)").predict())


def test_a_fit_neither_changes_nor_follows_the_users_objects():
    data, weights, codes = GAPS.rename_axis("row"), DATA["w"].to_numpy(copy=True), {"u": 0, "v": 1}
    data = data.copy()
    before = data.copy()
    found = fit(f"{MODEL} + h.map(codes)", data, weights=weights, context={"codes": codes})
    expected = reports(pickle.loads(pickle.dumps(found)), data)
    pd.testing.assert_frame_equal(data, before)
    assert_array_equal(weights, DATA["w"])
    data.index.name, weights[:], codes["v"] = "other", 1, 5
    data.loc[:, ["x", "y", "flag"]], data.loc[:, "g"] = 0.0, "a"
    for output in (found.fittedvalues, found.params, found.resid):
        output[:] = 0
    assert_allclose(reports(found, before), expected)
    assert found.resid.index.name == "row"


def test_a_new_process_loads_a_pickle_and_repeats_the_fit(tmp_path):
    points = DATA.set_index("person")[["x", "z"]]
    squared = ((points.to_numpy()[:, None] - points.to_numpy()) ** 2).sum(axis=2)
    distances = pd.DataFrame(squared, points.index, points.index)
    context = {"K": np.exp(-distances), "embedding": ssa.rke(distances, lam=1), "numpy": np}
    formulas = [
        MODEL,
        "y ~ s(numpy.log(x)) + center(z) + I(w - w.mean()) + C(g, Sum) + offset(flag) + re(subject)",
        "y ~ kernel(K) + s(embedding, nu=1.5, length=1) + ped(kinship)",
    ]
    fits = [fit(formula, context=context) for formula in formulas]
    (tmp_path / "in").write_bytes(pickle.dumps((fits, DATA)))
    script = f"""
import pickle, sys, pathlib, ssanova
fits, data = pickle.loads(pathlib.Path(sys.argv[1], "in").read_bytes())
tables = [fit.predict(data, interval=True) for fit in [*fits, ssanova.fit({MODEL!r}, data)]]
pathlib.Path(sys.argv[1], "out").write_bytes(pickle.dumps(tables))
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    for table, original in zip(pickle.loads((tmp_path / "out").read_bytes()), [*fits, fits[0]], strict=True):
        assert_allclose(table, original.predict(DATA, interval=True), rtol=1e-10)
