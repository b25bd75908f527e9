"""Each row of `check()` finds its violation, and following its advice mends that."""

import numpy as np
import pandas as pd
import pytest

import ssanova as ssa
from benchmarks.calibration.checks import SOUND, VIOLATIONS, Case
from benchmarks.sweep.generator import draw_case
from benchmarks.sweep.judge import fit_case
from ssanova.fitting import ranks

ROWS = [
    "linearity",
    "dispersion",
    "zeros",
    "equal variance",
    "tails",
    "outliers",
    "serial correlation",
    "rank",
    "concurvity",
]
CASES = {violation: case for (_, violation), case in VIOLATIONS.items()} | {
    "a wrong scale": SOUND["gaussian"]._replace(options={"scale": 0.1}),
    "no zeros": Case(lambda r, f, _: 1 + r.poisson(np.exp(f)), {"family": "poisson"}),
    "wide counts": Case(
        lambda r, f, _: r.poisson(8 * np.exp(2 * f) * r.gamma(1, 1, len(f))), {"family": "poisson"}
    ),
    "log-normal as gamma": Case(lambda r, f, _: np.exp(r.normal(f, 1.2)), {"family": "gamma"}),
    "a line for a curve": SOUND["gaussian"]._replace(formula="y ~ x + z + g"),
    "subjects left out": SOUND["gaussian, re()"]._replace(formula="y ~ s(x) + z + g"),
    "subjects' own curves": Case(
        lambda r, f, d: r.poisson(20 * np.exp(r.normal(0, 0.5, 400)[d["subject"]] * np.cos(d["visit"] / 2))),
        {"family": "poisson"},
        "y ~ s(visit) + re(subject)",
    ),
    "AR(2) as AR(1)": Case(
        lambda r, f, _: f + pd.Series(r.normal(size=400)).rolling(2, min_periods=1).sum(),
        {"ar1": "t"},
        "y ~ s(x)",
    ),
}
NEGATIVE = {"family": "negative_binomial"}
# The row, the violation, words of the advice, and the change that they ask for.
ADVICE = [
    (
        "dispersion",
        "negative binomial counts, scale=1",
        '"quasipoisson"',
        {"family": "quasipoisson", "scale": None},
    ),
    ("dispersion", "negative binomial counts, scale=1", '"negative_binomial"', NEGATIVE | {"scale": None}),
    ("dispersion", "negative binomial counts as poisson", 'family="negative_binomial"', NEGATIVE),
    ("dispersion", "beta-binomial as binomial", 'family="quasibinomial"', {"family": "quasibinomial"}),
    (
        "dispersion",
        "beta-binomial as binomial",
        "level for each row",
        {"formula": "y ~ s(x) + z + g + re(t)"},
    ),
    ("dispersion", "half the variance of poisson", 'family="quasipoisson"', {"family": "quasipoisson"}),
    ("dispersion", "a wrong scale", "Remove scale=", {"scale": None}),
    ("zeros", "negative binomial counts, scale=1", 'family="negative_binomial"', NEGATIVE | {"scale": None}),
    (
        "zeros",
        "25% more, as negative binomial",
        "I(y > 0)",
        {"formula": "I(y > 0) ~ s(x)", "family": "bernoulli"},
    ),
    (
        "zeros",
        "25% more, as negative binomial",
        "I(y - 1) to the rows above",
        {"rows": "y > 0", "formula": "I(y - 1) ~ s(x) + z"},
    ),
    ("zeros", "a gaussian response cut at zero", "y to the rows above", {"rows": "y > 0"}),
    ("zeros", "no zeros", "I(y - 1)", {"formula": "I(y - 1) ~ s(x) + z + g"}),
    ("equal variance", "SD triples along z", 'cov_type="robust"', {"cov_type": "robust"}),
    ("equal variance", "SD triples along z", "weights=", {"weights": "precision"}),
    ("equal variance", "gamma as gaussian", 'family="gamma"', {"family": "gamma"}),
    ("equal variance", "wide counts", 'family="negative_binomial"', NEGATIVE),
    ("tails", "log-normal as gaussian", 'family="gamma"', {"family": "gamma"}),
    ("tails", "log-normal as gaussian", "np.log(y)", {"formula": "np.log(y) ~ s(x) + z + g"}),
    ("tails", "log-normal as gamma", "np.log(y)", {"formula": "np.log(y) ~ s(x) + z", "family": "gaussian"}),
    ("outliers", "three rows off by 7 SD", "157", {"rows": "t % 150 != 7"}),
    ("serial correlation", "AR(1) 0.6 about s(t)", "ar1='t'", {"ar1": "t"}),
    ("serial correlation", "AR(1) 0.6 in row order", "ar1= with a column", {"ar1": "t"}),
    (
        "serial correlation",
        "AR(1) 0.6 within subjects",
        "ar1=('subject', 'visit')",
        {"ar1": ("subject", "visit")},
    ),
    ("serial correlation", "counts with a latent AR(1)", "cluster=", {"cluster": "block"}),
    ("serial correlation", "a line for a curve", "Write s(x)", {"formula": "y ~ s(x) + z + g"}),
    ("serial correlation", "subjects left out", "add re()", {"formula": "y ~ s(x) + z + re(subject)"}),
    (
        "serial correlation",
        "subjects' own curves",
        "s(visit)*re(subject)",
        {"formula": "y ~ s(visit)*re(subject)"},
    ),
    ("serial correlation", "AR(2) as AR(1)", "earlier values", {"formula": "y ~ s(x) + before + earlier"}),
    ("concurvity", "z is a parabola in x", "Drop one", {"formula": "y ~ s(x) + g"}),
]


def draw(case):
    data = case.draw(np.random.default_rng(0))
    lags = {"before": data["y"].shift(1), "earlier": data["y"].shift(2)}
    return data.assign(precision=(0.3 + 0.6 * data["z"]) ** -2, block=data["t"] // 25, **lags)


@pytest.mark.parametrize(("row", "violation", "words", "change"), ADVICE)
def test_following_the_advice_mends_the_row(row, violation, words, change):
    case, change = CASES[violation], dict(change)
    found = case.fit(data := draw(case)).check().loc[row]
    assert not found["ok"] and words in found["advice"]
    formula, rows = change.pop("formula", case.formula), change.pop("rows", "t >= 0")
    mended = case._replace(formula=formula, options=case.options | change).fit(data.query(rows))
    assert mended.check().loc[row, "ok"], mended.check().loc[row, "advice"]


def test_under_heavy_tails_the_residuals_own_quantiles_cover():
    case = CASES["Student's t, 3 df"]._replace(rows=3000)
    fit, new = (
        case.fit(draw(case)),
        case.draw(np.random.default_rng(1)).query("0.01 < x < 0.99 and 0.01 < z < 0.99"),
    )
    assert "quantiles of resid_pearson" in fit.check().loc["tails", "advice"]
    own = (new["y"] - fit.predict(new)).between(*fit.resid_pearson.quantile([0.25, 0.75])).mean()
    normal = new["y"].between(*fit.predict_quantiles(new, [0.25, 0.75]).to_numpy().T).mean()
    assert abs(own - 0.5) < 0.04 < normal - 0.5


@pytest.mark.parametrize(
    ("noise", "words", "formula", "options"),
    [
        ("walk", "ar1=", "y ~ s(t)", {"ar1": "t"}),
        ("walk", "max_df=", "y ~ s(t, max_df=6)", {}),
        ("cycle", "period=", "y ~ s(t) + s(t, period=32)", {}),
    ],
)
def test_a_rank_at_its_cap_and_its_remedies(noise, words, formula, options, monkeypatch):
    monkeypatch.setattr(ranks, "_MOST_SPLINE", 40)
    rng, t = np.random.default_rng(0), np.arange(400)
    y = rng.normal(size=400).cumsum() if noise == "walk" else rng.normal(np.sin(np.pi * t / 16), 0.05)
    with pytest.warns(ssa.SSANOVAWarning, match="cap"):
        found = ssa.fit("y ~ s(t)", {"y": y, "t": t}).check().loc["rank"]
    assert not found["ok"] and words in found["advice"]
    assert ssa.fit(formula, {"y": y, "t": t}, **options).check().loc["rank", "ok"]


def test_sound_models_pass_and_the_summary_names_what_fails():
    tables = [case.fit(draw(case)).check() for case in SOUND.values()]
    assert all(
        table.index.tolist() == ROWS and (table["advice"] == "").equals(table["ok"]) for table in tables
    )
    assert sum(not table["ok"].all() for table in tables) <= 2
    case = CASES["SD doubles in a group"]
    assert "Failed checks: equal variance" in case.fit(draw(case)).summary().as_text()
    assert "Failed" not in SOUND["bernoulli"].fit(draw(SOUND["bernoulli"])).summary().as_text()


@pytest.mark.parametrize("name", ["gaussian", "bernoulli"])
def test_rows_sorted_by_the_response_are_no_series(name):
    assert SOUND[name].fit(draw(SOUND[name]).sort_values("y")).check().loc["serial correlation", "ok"]


def test_an_exact_or_tiny_fit_has_no_noise_to_check():
    x = np.linspace(0, 1, 50)
    for data in ({"x": x, "y": 2 * x}, {"x": x[:5], "y": np.cos(40 * x[:5])}):
        table = ssa.fit("y ~ x", data).check()
        assert table["ok"].all() and table["value"][:6].isna().all()


def test_a_line_through_a_curve_is_told_to_bend():
    rng = np.random.default_rng(0)
    x, z = rng.random((2, 200))
    data = {"x": x, "z": z, "y": rng.normal(np.sin(6 * x) + z, 0.5)}
    assert "Write s(x)" in ssa.fit("y ~ x + z", data).check().loc["linearity", "advice"]
    assert ssa.fit("y ~ s(x) + z", data).check()["ok"].all()


def test_advice_quotes_names_as_a_formula_must():
    rng = np.random.default_rng(0)
    x = rng.random(400)
    data = pd.DataFrame({"a b": rng.poisson(3 + 40 * (x - 0.5) ** 2) * (rng.random(400) < 0.8), "c d": x})
    advice = ssa.fit("`a b` ~ `c d`", data, family="poisson").check()["advice"]
    assert "I(`a b` > 0)" in advice["zeros"] and "s(`c d`)" in advice["linearity"]


def test_a_gamma_mean_that_may_be_near_zero_under_the_identity_link_is_checked_quietly():
    assert len(fit_case(draw_case(1004)).check()) == 9
