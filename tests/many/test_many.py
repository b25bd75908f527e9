"""Each feature of fit_many is its single fit, and a bad one costs the others nothing."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from scipy.stats import false_discovery_control

import ssanova as ssa
from benchmarks.many import simulated
from ssanova.inference.significance import TermTests
from ssanova.many import sweep

OFFSET = " + offset(np.log(depth))"


def study(family="gaussian", features=5, rows=120):
    """Simulated. The last feature follows the group's curve strongly."""
    data, responses, truth = simulated(family, 60, rows)
    rng = np.random.default_rng(1)
    data = data.assign(z=rng.normal(size=rows), w=rng.uniform(0.5, 2, rows), day=np.arange(rows) // 12)
    chosen = [*truth.index[~truth["g"] & truth["s(x)"]][:2], *truth.index[~truth["s(x)"]][: features - 3]]
    return data.assign(subject=np.arange(rows) % 12), responses[[*chosen, truth["g"].idxmax()]]


@pytest.fixture
def alone(monkeypatch):
    """The features that are given a fit of their own."""
    names, one = [], sweep._one
    monkeypatch.setattr(sweep, "_one", lambda *given: (names.append(given[1].name), one(*given))[1])
    return names


def assert_as_single_fits(formula, data, responses, **options):
    many = ssa.fit_many(formula, data, responses, **options)
    table, means = many.anova().set_index("feature"), many.predict()
    for name, y in responses.items():
        fit = ssa.fit(f"y ~ {formula}", data.assign(y=y), **options)
        single, pvalues = (
            fit.predict(interval=True),
            [*map(TermTests(fit._fitted).pvalue, range(len(fit.terms)))],
        )
        assert (abs(means.loc[single.index, name] - single["mean"]) < 0.1 * single["mean_se"]).all()
        scores = ndtri(np.array([table.loc[[name], "pvalue"], pvalues]) / 2)
        np.testing.assert_allclose(*scores, atol=0.05, rtol=0.01)
        np.testing.assert_allclose(
            [table.loc[[name], "edf"].sum() + 1, many.scale[name]], [fit.edf, fit.scale], 0.02
        )
    return many


@pytest.mark.parametrize(
    ("family", "formula", "options"),
    [
        ("gaussian", "s(x)*g", {}),
        ("gaussian", "s(x)*s(z)", {"weights": "w"}),
        ("gaussian", "s(x) + s(day)", {"smoothness": "constant", "scale": 0.5}),
        ("gaussian", "x*g", {}),
        ("bernoulli", "s(x) + g", {}),
        ("poisson", "s(x)*g" + OFFSET, {}),
        ("negative_binomial", "s(x)*g" + OFFSET, {}),
        ("negative_binomial", "g" + OFFSET, {}),
    ],
)
def test_a_stack_gives_the_single_fits(family, formula, options, alone):
    assert_as_single_fits(formula, *study(family), family=family, **options)
    assert alone == []


def test_a_stack_takes_a_gaussian_fits_own_steps(alone):
    """On real responses, with heavy tails, and on signals so strong that the ranks grow."""
    data = ssa.datasets.nhanes().dropna(subset=["age", "sysbp", "bmi"])[:200]
    waves = np.sin(data["age"] / 6) * 80 + data["sysbp"]
    responses = data[["sysbp", "bmi"]].assign(waves=waves, skewed=np.exp(data["bmi"] / 8))
    many = ssa.fit_many("s(age)*sex", data, responses)
    assert alone == [] and many["waves"].smoothing()["rank"].iloc[0] > 20
    for name, own in many.anova().groupby("feature"):
        np.testing.assert_allclose(own[["edf", "pvalue"]], many[name].anova()[["edf", "pvalue"]], 1e-4)


def test_overdispersed_counts_get_their_own_scales(alone):
    data, responses = study("negative_binomial")
    assert assert_as_single_fits("s(x)" + OFFSET, data, responses, family="poisson").scale.max() > 2
    assert alone == []


def test_unusual_features_get_a_fit_of_their_own(alone):
    data, responses = study(rows=300)
    y = responses.iloc[:, 2]
    unusual = {"fast": y + 3 * np.sin(150 * data.x), "gaps": y.where(data.x < 0.8), "usual": y}
    unusual["wild"] = 3 * np.sin(5 * data.x) + y + 30 * (data.x == data.x.max())
    assert_as_single_fits("s(x)", data, pd.DataFrame(unusual))
    assert set(alone) == {"fast", "gaps", "wild"}


@pytest.mark.parametrize(
    ("family", "formula", "options"),
    [
        ("gaussian", "s(x) + re(subject)", {}),
        ("negative_binomial", "x + re(subject)" + OFFSET, {}),
        ("gaussian", "s(x, df=4)", {"cluster": "subject"}),
        ("gaussian", "s(x)", {"ar1": ("subject", "day"), "method": "gcv"}),
    ],
)
def test_other_models_give_the_single_fits(family, formula, options):
    data, responses = study(family)
    assert_as_single_fits(formula, data, responses.iloc[:, -1:], family=family, **options)


@pytest.mark.parametrize("family", ["gaussian", "negative_binomial", "bernoulli"])
def test_bad_features_leave_the_rest_as_they_were(family):
    data, good = study(family, 3)
    y = good.iloc[:, 0]
    bad = {"constant": 1, "zero": 0, "missing": np.nan, "infinite": y.where(y.index > 0, np.inf)}
    bad |= {"text": data["day"].map("day {}".format), "one row": y.where(y.index == 0)}
    bad |= {"negative": y - 5} if family != "gaussian" else {"huge": y * 1e200}
    with pytest.warns(ssa.SSANOVAWarning, match=f"{len(bad)} of {len(bad) + 3} features could not be fitted"):
        many = ssa.fit_many("s(x) + g", data, good.assign(**bad), family=family)
    assert (
        list(many.failures.index) == list(bad) and "'zero' is the same in every row" in many.failures["zero"]
    )
    table = many.anova()
    pd.testing.assert_frame_equal(table[:6], ssa.fit_many("s(x) + g", data, good, family=family).anova())
    assert table[6:][["edf", "pvalue", "qvalue"]].isna().all(axis=None)
    for answers in (many.predict(data[:1]).iloc[0], many.test("g")["qvalue"]):
        assert list(answers.index[answers.isna()]) == list(bad)
    with pytest.raises(ssa.SSANOVAError, match="'constant' is the same"):
        many["constant"]


def test_separation_is_reported_once():
    data, responses = study("poisson", 3)
    responses = responses.assign(absent=responses.iloc[:, 0] * (data["g"] == "a"))
    with pytest.warns(ssa.SSANOVAWarning, match="1 of 4 features gave a warning.*Separation") as caught:
        many = ssa.fit_many("s(x) + g", data, responses, family="poisson")
    assert (
        len(caught) == 1
        and list(many.warnings.index) == ["absent"]
        and many.anova()["pvalue"].iloc[-1] < 1e-6
    )


@pytest.fixture(scope="module")
def many():
    return ssa.fit_many("s(x)*g", *study())


def test_qvalues_are_within_each_term(many):
    for _, own in many.anova().groupby("term"):
        np.testing.assert_allclose(own["qvalue"], false_discovery_control(own["pvalue"]))


def test_questions_have_the_single_fits_answers(many):
    new, name = pd.DataFrame({"x": [0.2, np.nan, 0.7], "g": ["a", "b", "b"]}, list("pqr")), many.features[-1]
    fit = many[name]
    for reduced in ("s(x)", "~ x*g", "1", ". - s(x):g"):
        assert many.test(reduced).loc[name, "pvalue"] == pytest.approx(
            fit.test("~" + reduced.strip("~")).pvalue
        )
    for terms in (None, ["s(x)"], ["1", "s(x):g"]):
        pd.testing.assert_series_equal(
            many.predict(new, terms)[name], fit.predict(new, terms), check_names=False
        )
    intervals = many.predict(new, interval=True, features=[name]).xs(name, axis=1, level="feature")
    pd.testing.assert_frame_equal(intervals, fit.predict(new, interval=True))
    regions = many.difference("x", "g", "a", "b", features=many.features[-2:]).regions
    assert len(regions) and (regions.pop("feature") == name).all()
    pd.testing.assert_frame_equal(regions, fit.difference("x", "g", "a", "b").regions)


def test_rows_are_matched_by_index_or_by_position(many):
    data, responses = study()
    for same in (responses[::-1], responses.to_numpy(), responses.to_dict("list")):
        np.testing.assert_allclose(
            ssa.fit_many("~ s(x)*g", data, same).anova()["pvalue"], many.anova()["pvalue"]
        )


def test_later_changes_do_not_reach_the_fits_and_a_pickle_holds_no_other_column():
    data, responses = study(features=3)
    power, weights, data["secret"] = np.array([2.0]), data["w"].to_numpy().copy(), "private"
    many = ssa.fit_many(
        "s(np.power(x, power[0]))", data, responses.set_axis(["x", "a `b`~", 7], axis=1), weights=weights
    )
    before = many.predict()
    data.loc[:, "x"], power[0], weights[:50] = 0.0, 5, 0
    stored = pickle.dumps(many)
    assert b"private" not in stored
    for name in (many := pickle.loads(stored)):
        np.testing.assert_allclose(many[name].fittedvalues, before[name])


def test_a_dot_leaves_out_the_features():
    data, responses = study(features=3)
    assert ssa.fit_many("s(.)", data[["x", "g"]].join(responses), responses).terms == ["s(x)", "g"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d, y, m: ssa.fit_many("y ~ s(x)", d, y), "no left side"),
        (lambda d, y, m: ssa.fit_many("s(x) + x", d, y), "Collinear"),
        (lambda d, y, m: ssa.fit_many("s(x)", d, y, famly="poisson"), "Did you mean 'family'"),
        (lambda d, y, m: ssa.fit_many("s(x)", d, y.T), "transpose"),
        (lambda d, y, m: ssa.fit_many("s(x)", d, y.to_numpy()[1:]), "119 rows"),
        (lambda d, y, m: ssa.fit_many("s(x)", d, y.iloc[:, [0, 0]]), "own name"),
        (lambda d, y, m: ssa.fit_many("s(x)", d, y[[]]), "no columns"),
        (lambda d, y, m: m["gene"], "Unknown feature 'gene'"),
        (lambda d, y, m: m.test("s(x)*g"), "nothing to test"),
        (lambda d, y, m: m.predict(d[["x"]]), "lack the column 'g'"),
        (lambda d, y, m: m.difference("x", "g", "a", "c"), "no level 'c'"),
    ],
)
def test_a_fault_of_the_model_or_question_is_an_error(call, message, many):
    with pytest.raises(ssa.SSANOVAError, match=message):
        call(*study(), many)


UNGUARDED = """
import numpy as np, pandas as pd, ssanova as ssa
from ssanova.many import sweep
from ssanova.many.stacked import search
search._LARGEST_STACK, sweep.WORTH_PROCESSES = 2, 0
def root(x):
    return np.sqrt(x)
rng = np.random.default_rng(0)
data, responses = pd.DataFrame({"x": rng.random(50)}), rng.normal(size=(50, 6))
responses[0, -1], tables = np.nan, []
for cores in (1, 2):
    sweep.core_count = lambda: cores
    tables.append(ssa.fit_many("s(root(x))", data, responses).anova())
    print(len(__import__("multiprocessing").active_children()))
pd.testing.assert_frame_equal(*tables)
"""


def test_a_script_needs_no_guard_and_one_core_starts_no_process(tmp_path):
    (script := tmp_path / "script.py").write_text(UNGUARDED)
    environment = os.environ | {"PYTHONPATH": str(Path(ssa.__file__).parents[1])}
    finished = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert (finished.stdout.split(), finished.stderr) == (["0", "2"], "")
