"""`save` and `load`."""

import datetime
import json
import pickle
import subprocess
import sys
import zipfile
from collections import defaultdict
from decimal import Decimal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.special
from numpy import log1p
from pandas.testing import assert_frame_equal, assert_series_equal

import ssanova as ssa
from ssanova.storage import archive
from ssanova.storage.records import KINDS
from tests.storage.models import FILES, FUNCTIONS, MODELS, fitted, new_rows, predictions, study

DATA = study()[0]
CLOSE = {"rtol": 1e-10, "atol": 1e-10}


def through_a_file(fit, folder, context=FUNCTIONS):
    fit.save(folder / "fit.ssa")
    return ssa.load(folder / "fit.ssa", context)


def document_of(path):
    with zipfile.ZipFile(path) as file:
        return json.loads(file.read("fit.json"))


def edited(name, folder, change):
    """A copy of a stored file, after a change to its document."""
    with zipfile.ZipFile(FILES / f"{name}.ssa") as old, zipfile.ZipFile(folder / "edited.ssa", "w") as new:
        change(document := json.loads(old.read("fit.json")))
        for member in old.namelist():
            new.writestr(member, json.dumps(document) if member == "fit.json" else old.read(member))
    return folder / "edited.ssa"


@pytest.mark.parametrize("path", sorted(FILES.glob("*.ssa")), ids=lambda path: path.stem)
def test_every_file_that_was_ever_written_still_predicts_summarises_and_plots(path):
    fit = ssa.load(path, FUNCTIONS)
    expected = pd.read_csv(path.with_suffix(".csv"), index_col=0)
    assert_frame_equal(predictions(fit, new_rows()), expected, check_column_type=False, **CLOSE)
    assert all(term in fit.summary().as_text() and len(fit.effect(term)) for term in fit.terms)
    if fit.terms:
        assert len(fit.plot().axes) >= len(fit.terms)
        plt.close("all")


def test_those_files_have_every_kind_of_record():
    kinds = {record["kind"] for path in FILES.glob("*.ssa") for record in document_of(path)["records"]}
    assert kinds == set(KINDS)


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_fit_is_the_saved_one(name, tmp_path):
    fit, new = fitted(name), study()[1]
    loaded = pickle.loads(pickle.dumps(through_a_file(fit, tmp_path)))
    assert_frame_equal(predictions(loaded, new), predictions(fit, new), **CLOSE)
    assert loaded.summary().as_html() == fit.summary().as_html()
    assert (repr(loaded), loaded.aic, loaded.terms) == (repr(fit), fit.aic, fit.terms)
    for table in ("anova", "conf_int"):
        assert_frame_equal(getattr(loaded, table)(0.2), getattr(fit, table)(0.2))
    assert_frame_equal(loaded.smoothing(), fit.smoothing())
    assert_frame_equal(loaded.variance_components(), fit.variance_components())
    for term in (term for term in fit.terms if term.startswith(("re(", "ped(", "kernel(", "s(x)"))):
        if "):re(" not in term:
            np.testing.assert_allclose(
                *(np.sort(own.effect(term)["mean"]) for own in (loaded, fit)), atol=1e-10
            )


def test_effects_differences_and_covariances_survive(tmp_path):
    fit = fitted("learnt")
    loaded = through_a_file(fit, tmp_path)
    assert_frame_equal(loaded.effect("s(x):s(z)"), fit.effect("s(x):s(z)"), **CLOSE)
    ours, theirs = (own.difference("x", "g", "a", "c").table for own in (loaded, fit))
    assert np.interp(0.5, ours["x"], ours["mean"]) == pytest.approx(
        np.interp(0.5, theirs["x"], theirs["mean"]), 1e-3
    )
    tables = (
        own.random_covariance("subject")
        for own in (through_a_file(fitted("nested"), tmp_path), fitted("nested"))
    )
    assert_frame_equal(*tables)


@pytest.mark.parametrize("name", ["series", "binary", "negative binomial", "counts"])
@pytest.mark.filterwarnings("ignore:Extrapolating")
def test_so_do_the_answers_that_need_no_rows(name, tmp_path):
    new, loaded = study()[1], through_a_file(fitted(name), tmp_path)
    for answer in (
        lambda fit: fit.contrast({"x": 0.3}, {"x": 0.8}),
        lambda fit: fit.effect("s(x)", reference=0.5),
        lambda fit: fit.derivative("x", simultaneous=False).table,
        lambda fit: fit.predict_quantiles(new, [0.1, 0.9]),
        lambda fit: fit.get_prediction(new).cov(),
    ):
        assert_frame_equal(answer(loaded), answer(fitted(name)), rtol=1e-6)


def test_groups_that_share_a_curve_still_differ(tmp_path):
    fit = ssa.fit("y ~ s(x) + g", DATA)
    tables = (
        own.difference("x", "g", "a", "b", simultaneous=False).table
        for own in (through_a_file(fit, tmp_path), fit)
    )
    np.testing.assert_allclose(*(table.iloc[0, 1:] for table in tables))


def test_few_rows_are_blurred(tmp_path):
    loaded = through_a_file(ssa.fit("y ~ x*z", DATA[:20]), tmp_path)
    assert loaded._fitted.extent[["x", "z"]].drop_duplicates().merge(DATA[:20]).shape[0] <= 2


def test_a_wrong_function_is_noticed():
    with pytest.raises(ssa.SSANOVAError, match=r"halved\(x\) gives other values"):
        ssa.load(FILES / "transforms.ssa", {"halved": abs})


@pytest.mark.parametrize("lookup", [dict(enumerate(DATA["z"])), defaultdict(float, {1: 1.0})])
def test_a_lookup_with_a_value_for_each_row_or_a_default_is_not_stored(lookup, tmp_path):
    with pytest.raises(ssa.SSANOVAError, match="uses 'lookup'"):
        through_a_file(ssa.fit("y ~ t.map(lookup)", DATA, context={"lookup": lookup}), tmp_path)


def test_many_rows_make_a_small_file_that_predicts_in_a_fresh_process(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((30_000, 3)), columns=["x", "z", "y"])
    fit = ssa.fit("I(y + np.sin(9 * x) * z) ~ s(x)*s(z)", data)
    fit.save(tmp_path / "fit.ssa")
    code = "import ssanova; print(ssanova.load('fit.ssa').predict({'x': [0.3], 'z': [0.6]}).item())"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    assert float(printed) == pytest.approx(fit.predict({"x": [0.3], "z": [0.6]}).item(), abs=1e-10)
    assert (tmp_path / "fit.ssa").stat().st_size < 1e6


@pytest.mark.parametrize(
    "formula", ["y ~ s(x) + z", "y ~ s(x) + I(z - whole['z'][0])", "y ~ s(x) + I(z - both[0, 0])"]
)
def test_the_file_has_no_response_and_no_table_that_the_formula_names(formula, tmp_path):
    data = pd.DataFrame(np.random.default_rng(0).random((5000, 3)), columns=["x", "z", "y"])
    fit = ssa.fit(formula, data, context={"whole": data, "both": data.to_numpy()})
    fit.save(tmp_path / "fit.ssa")
    with np.load(tmp_path / "fit.ssa") as arrays:
        numbers = np.concatenate([arrays[name].ravel() for name in arrays if name.isdigit()])
    assert not data["y"].isin(numbers).any()
    assert data["z"].isin(numbers).mean() < 0.05


@pytest.mark.parametrize(
    "levels",
    [
        [True, False],
        [1.5, 2.5],
        [(1, "a"), (2, "b")],
        [Decimal("1.1"), Decimal("2")],
        [datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)],
        pd.date_range("2020", periods=2, tz="Asia/Tokyo"),
        pd.period_range("2020", periods=2, freq="Q"),
        pd.interval_range(0, 2),
        pd.array(["<b>", "é"], "string"),
        pd.array([2**60, 2**60 + 1], "Int64"),
    ],
    ids=repr,
)
def test_levels_of_any_type_survive(levels, tmp_path):
    data = DATA.assign(h=pd.Series(levels).iloc[np.arange(len(DATA)) % 2].array)
    fit = ssa.fit("y ~ x + C(h)", data)
    assert_series_equal(through_a_file(fit, tmp_path).predict(data), fit.predict(data))


def test_listed_functions_and_plain_variables_need_no_context(tmp_path):
    context = {"log1p": log1p, "shift": 2, "np": np, "scipy": scipy}
    fit = ssa.fit(
        "y ~ log1p(z + shift) + scipy.special.expit(x) + I(when.dt.hour > 11) + np.where(g == 'a', x, 0)",
        DATA,
        context=context,
    )
    assert_series_equal(through_a_file(fit, tmp_path, None).predict(DATA), fit.predict(DATA))


def test_other_functions_must_be_passed_even_under_a_listed_name(tmp_path):
    with pytest.raises(ssa.SSANOVAError, match=r"uses 'log'.*context="):
        through_a_file(ssa.fit("y ~ log(z)", DATA, context={"log": lambda z: z}), tmp_path)
    with pytest.raises(ssa.SSANOVAError, match="uses 'likeness'"):
        ssa.load(FILES / "objects.ssa")


def test_code_that_could_not_be_loaded_is_not_saved(tmp_path):
    with pytest.raises(ssa.SSANOVAError, match="Move that code into a function"):
        ssa.fit("y ~ z.map(lambda value: value**2)", DATA).save(tmp_path / "fit.ssa")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "code",
    [
        "open('mark', 'w')",
        "__import__('pathlib').Path('mark').touch()",
        "np.save('mark', 1)",
        "_column1_.to_csv('mark')",
        "_column1_.__class__",
        "(lambda: 1)()",
        "[x for x in (1,)]",
        "this",
    ],
)
def test_code_in_a_file_is_not_run(code, tmp_path, monkeypatch):
    def change(document):
        fields = next(record["fields"] for record in document["records"] if record["kind"] == "expression")
        fields |= {"code": code, "is_column": False}
        fields["variables"]["dict"][1][1] = {"dict": [["this", "this"]]}

    monkeypatch.chdir(tmp_path)
    with pytest.raises(ssa.SSANOVAError, match="saved fit"):
        ssa.load(edited("series", tmp_path, change))
    assert not list(tmp_path.glob("mark*"))


def test_damage_anywhere_is_refused_or_harmless(tmp_path):
    whole, new, refused = (FILES / "series.ssa").read_bytes(), {"x": [0.5]}, 0
    expected = ssa.load(FILES / "series.ssa").predict(new)
    for place in range(0, len(whole), len(whole) // 60):
        for content in (whole[:place], whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :]):
            (tmp_path / "damaged.ssa").write_bytes(content)
            try:
                assert_series_equal(ssa.load(tmp_path / "damaged.ssa").predict(new), expected)
            except ssa.SSANOVAError:
                refused += 1
    assert refused > 80


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda document: document.update(version=archive.VERSION + 1), "newer.*Upgrade"),
        (lambda document: document.update(format="other"), "not written by save"),
        (lambda document: document["records"].pop(), "damaged"),
        (lambda document: document["results"].pop("anova"), "damaged"),
    ],
)
def test_other_files_are_refused(change, message, tmp_path):
    with pytest.raises(ssa.SSANOVAError, match=message):
        ssa.load(edited("series", tmp_path, change))


def test_a_file_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "big.ssa", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("fit.json", "{}")
        file.writestr("0.npy", bytes(3_000_000))
    monkeypatch.setattr(archive, "MAX_BYTES", 2_000_000)
    with pytest.raises(ssa.SSANOVAError, match="holds 3 MB; the limit is 2 MB"):
        ssa.load(tmp_path / "big.ssa")


def test_a_failed_save_leaves_the_older_file(tmp_path, monkeypatch):
    def full_disk(*_, **__):
        raise OSError("No space left")

    (tmp_path / "fit.ssa").write_text("older")
    monkeypatch.setattr(np, "save", full_disk)
    with pytest.raises(OSError, match="No space"):
        fitted("series").save(tmp_path / "fit.ssa")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older"]


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.predict(),
        lambda fit: fit.resid,
        lambda fit: fit.check(),
        lambda fit: fit.test("y ~ s(x)"),
        lambda fit: fit.plot(residuals=True),
        lambda fit: fit.contrast({"x": 0.2}, {"x": 0.4}),
        lambda fit: fit.plot_diagnostics(),
        lambda fit: fit.plot_prediction("x"),
        lambda fit: fit.project(["s(x)"]),
        lambda fit: fit.dcor({"x": ["s(x)"]}),
    ],
)
def test_what_needs_the_rows_says_so(call):
    with pytest.raises(ssa.SSANOVAError, match="needs the fitted rows"):
        call(ssa.load(FILES / "learnt.ssa"))
