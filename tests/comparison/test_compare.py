import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

import ssanova as ssa

N = 150
FOLD = np.arange(N) % 3


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x, g, site = rng.uniform(size=N), rng.choice(list("abc"), N), rng.integers(15, size=N)
    signal = 2 * np.sin(6 * x) + (g == "b") + rng.normal(size=15)[site]
    return pd.DataFrame(
        {
            "x": x,
            "g": g,
            "site": site,
            "w": rng.uniform(0.5, 2, N),
            "time": np.arange(N),
            "y": signal + rng.normal(0, 0.5, N),
            "event": rng.binomial(1, expit(signal)),
            "count": rng.poisson(np.exp(signal / 2)),
        }
    )


def held_out_by_hand(formula, data, context=None, **options):
    predicted = np.empty(len(data))
    for fold in range(3):
        fit = ssa.fit(formula, data[fold != FOLD], context=context or {}, **options)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Extrapolating")
            predicted[fold == FOLD] = fit.predict(data[fold == FOLD])
    return predicted


def test_binary_scores_equal_their_definitions(data):
    formulas = {"curve": "event ~ s(x) + g", "ties": "event ~ g", "none": "event ~ 1"}
    result = ssa.compare(formulas, data, FOLD, family="bernoulli")
    for name, formula in formulas.items():
        risk, aucs, losses = held_out_by_hand(formula, data, family="bernoulli"), [], []
        np.testing.assert_allclose(result.predictions[name], risk, atol=1e-9)
        for fold in range(3):
            p, y = risk[fold == FOLD].round(10), data["event"].to_numpy()[fold == FOLD]
            aucs.append((1 + np.sign(p[y == 1][:, None] - p[y == 0]).mean()) / 2)
            losses.append(-np.log(np.where(y == 1, p, 1 - p)).mean())
        expected = [np.mean(aucs), np.std(aucs, ddof=1) / np.sqrt(3), np.mean(losses)]
        np.testing.assert_allclose(result.table.loc[name, ["auc", "auc_se", "log_loss"]], expected, atol=1e-8)
    curves = result.roc()
    np.testing.assert_allclose(np.trapezoid(curves, curves.index, axis=0), result.table["auc"], atol=0.005)
    pd.testing.assert_series_equal(result.against("none")["auc"], result.table["auc"] - 0.5)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ s(x) + re(site)", {"weights": "w", "method": "gcv"}),
        ("y ~ s(x)", {"ar1": "time", "measure": "uniform"}),
        ("y ~ center(x) + offset(w)", {}),
        ("count ~ s(x) + offset(np.log(w))", {"family": "poisson"}),
    ],
)
def test_rmse_equals_that_of_separate_fits(data, formula, options):
    errors = data[formula.split()[0]] - held_out_by_hand(formula, data, **options)
    weights = data["w"] if "weights" in options else pd.Series(np.ones(N))
    rmse = np.sqrt((weights * errors**2).groupby(FOLD).sum() / weights.groupby(FOLD).sum())
    table = ssa.compare({"m": formula}, data, FOLD, **options).table
    np.testing.assert_allclose(table.loc["m", ["rmse", "rmse_se"]], [rmse.mean(), rmse.sem()], rtol=1e-8)


def test_a_proportion_counts_as_its_trials(data):
    cells = data.assign(fold=FOLD).groupby(["fold", "g"])["event"].agg(["mean", "size"]).reset_index()
    grouped = ssa.compare({"m": "mean ~ g"}, cells, "fold", family="binomial", weights="size")
    single = ssa.compare({"m": "event ~ g"}, data, FOLD, family="bernoulli")
    pd.testing.assert_frame_equal(grouped.table, single.table, atol=1e-5)


@pytest.mark.parametrize("missing", ["drop", "qple"])
def test_no_held_out_response_reaches_its_fit(missing):
    data, pedigree = ssa.datasets.eye_study(300)
    kinship = ssa.Kinship.from_pedigree(pedigree, id="person", father="father", mother="mother")
    data.loc[::17, "chol"] = np.nan
    fold = np.arange(300) % 2
    flipped = data.assign(pa=np.where(fold == 0, 1 - data["pa"], data["pa"]))
    options = {"family": "bernoulli", "missing": missing, "context": {"kinship": kinship}}
    first, second = (
        ssa.compare({"m": "pa ~ s(chol) + age + ped(kinship)"}, table, fold, **options)
        for table in (data, flipped)
    )
    assert first.nobs == (300 if missing == "qple" else 282)
    same = first.predictions["m"] == second.predictions["m"]
    assert same[first.folds == 0].all() and not same[first.folds == 1].any()


def test_arrays_and_bare_matrices_go_by_position_whatever_is_dropped(data):
    data.loc[[3, 40], "y"] = np.nan
    bare = np.exp(-np.abs(np.subtract.outer(*[data["x"].to_numpy()] * 2)))
    outside = data["time"].to_numpy()  # noqa: F841  (The formula names it.)
    relatives = np.kron(np.eye(N // 2), [[0.5, 0.25], [0.25, 0.5]])
    ids = [f"p{i}" for i in range(N)]
    context = {"K": pd.DataFrame(bare, ids, ids), "phi": pd.DataFrame(relatives, ids, ids)}
    by_id = ssa.compare(
        {"m": "y ~ kernel(K) + ped(phi) + time"}, data.set_axis(ids), 3, weights="w", context=context
    )
    by_position = ssa.compare(
        {"m": "y ~ kernel(bare) + ped(relatives) + outside"},
        data.set_axis([7] * N),
        3,
        weights=data["w"].to_numpy(),
    )
    np.testing.assert_allclose(by_position.predictions, by_id.predictions, atol=1e-8)
    assert by_id.predictions.index.tolist() == [id for id in ids if id not in ("p3", "p40")]


def test_all_models_use_the_rows_that_all_can_use(data):
    formulas, complete = {"x": "y ~ x", "g": "y ~ g"}, data.iloc[20:]
    data = data.assign(x=data["x"].where(data.index >= 10), g=data["g"].mask(data.index.isin(range(5, 20))))
    before = data.copy()
    pd.testing.assert_frame_equal(
        ssa.compare(formulas, data, 3).table, ssa.compare(formulas, complete, 3).table
    )
    pd.testing.assert_frame_equal(data, before)


def test_folds_are_stratified_and_seeded(data):
    def folds(table, **options):
        return ssa.compare({"m": "event ~ 1"}, table, 4, family="bernoulli", **options).folds

    fold = folds(data)
    assert np.ptp(pd.crosstab(fold, data["event"]), axis=0).max() <= 1 and np.ptp(fold.value_counts()) <= 1
    assert fold.equals(folds(pl.from_pandas(data))) and not fold.equals(folds(data, seed=1))
    grouped = folds(data, groups="site")
    assert (grouped.groupby(data["site"]).nunique() == 1).all()
    assert np.ptp(grouped.value_counts()) <= data["site"].value_counts().max()
    assert grouped.tolist() == folds(data.set_index("site"), groups="site").tolist()


@pytest.mark.parametrize("term", ["rare", "s(rare)", "flag", "half*other"])
def test_a_level_in_one_fold_alone_is_kept_in_training(data, term):
    first = data.index == 0
    data = data.assign(
        rare=np.where(first, "z", data["g"]), flag=first, half=np.where(data.index < 75, "a", "b")
    )
    data["other"] = np.where(first | (data.index >= 110), "c", "d")
    with pytest.warns(ssa.SSANOVAWarning, match="1 of 150 rows are in every fit") as caught:
        result = ssa.compare({"m": f"y ~ {term}", "x": "y ~ x"}, data, 3)
    assert len(caught) == 1
    assert result.predictions.index.tolist() == list(range(1, N))
    assert result.predictions.notna().all(axis=None)


def test_warnings_come_once_for_each_model(data):
    with pytest.warns(ssa.SSANOVAWarning, match="'m' gave a warning in 3 of 3 folds: Separation") as caught:
        ssa.compare({"m": "event ~ x"}, data.assign(event=data["x"] > 0.5), 3, family="bernoulli")
    assert len(caught) == 1 and caught[0].filename == __file__


def test_comparisons_in_threads_each_warn_once_and_leave_warnings_working(data):
    def run(name):
        ssa.compare({name: "event ~ x"}, data.assign(event=data["x"] > 0.5), 3, family="bernoulli")

    with pytest.warns(ssa.SSANOVAWarning, match="3 of 3 folds") as caught:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(run, "abc"))
        run("d")
    assert sorted(str(warning.message).split("'")[1] for warning in caught) == list("abcd")


def test_a_fold_with_one_class_has_no_auc(data):
    data["event"] = data.index < 3
    with pytest.warns(ssa.SSANOVAWarning, match="3 of 5 folds have both"):
        result = ssa.compare({"m": "event ~ x"}, data, 5, family="bernoulli")
    assert result.fold_scores["auc"].count() == 3 and result.table.notna().all(axis=None)


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        (["y ~ x"], {}, "named formulas"),
        ({"a": "y ~ x", "b": "count ~ x"}, {}, "different responses"),
        ({"a": "y ~ x", "b": "y ~ s(xx)"}, {}, "model 'b'.*'xx'"),
        ({"a": "y ~ x"}, {"folds": 1}, "from 2 to the 150 rows"),
        ({"a": "y ~ x"}, {"folds": 2.5}, "whole number"),
        ({"a": "y ~ x"}, {"groups": "g"}, "the 3 groups"),
        ({"a": "y ~ x"}, {"groups": "sight"}, "'site'"),
        ({"a": "y ~ x"}, {"groups": [None] * N}, "missing in 150 rows"),
        ({"a": "y ~ x"}, {"folds": FOLD, "groups": "site"}, "split some of the groups"),
        ({"a": "y ~ C(site)"}, {"groups": "site"}, r"C\(site\).*re\(\)"),
        ({"a": "y ~ x"}, {"famly": "poisson"}, "'family'"),
        ({"a": "event ~ x"}, {"family": "bernoulli", "folds": N}, "fewer folds"),
    ],
)
def test_bad_input_is_named(data, formulas, options, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        ssa.compare(formulas, data, **options)


def test_the_result_displays_plots_and_pickles(data):
    formulas = {"<b>$x^$": "event ~ x", "_g": "event ~ g"}
    result = pickle.loads(pickle.dumps(ssa.compare(formulas, data, 3, family="bernoulli")))
    assert "3-fold cross-validation on 150 rows" in repr(result) and "<b>" not in result._repr_html_()
    figure = result.plot()
    figure.canvas.draw()
    assert len(figure.axes[0].get_legend().texts) == 2
    np.testing.assert_allclose([bar.get_width() + 0.5 for bar in figure.axes[1].patches], result.table["auc"])
    own, ax = plt.subplots()
    numeric = ssa.compare({"x": "y ~ x"}, data, 3)
    assert numeric.plot(ax=ax) is own
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(numeric.table["rmse"].tolist())
    plt.close("all")


def test_combinations_come_in_the_order_of_the_talk():
    formulas = ssa.combinations("y", {"S": "a + b", "C": "s(x)", "P": "ped(k)"})
    assert list(formulas) == ["S", "C", "S+C", "P", "S+P", "C+P", "S+C+P"]
    assert formulas["S+P"] == "y ~ a + b + ped(k)"


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ({}, "named sources"),
        ({"S": ""}, "terms .* for 'S'"),
        ({"a": "a", "b": "b", "a+b": "c"}, "the same name"),
        (dict.fromkeys("abcdefghijk", "x"), "11 sources; the limit is 10"),
    ],
)
def test_bad_sources_are_named(sources, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        ssa.combinations("y", sources)


def test_counts_are_scored_by_poissons_deviance_and_by_correlation():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(120)})
    data["y"] = rng.poisson(np.exp(2 * data["x"]) * rng.gamma(3, 1 / 3, 120))
    result = ssa.compare({"line": "y ~ x", "flat": "y ~ 1"}, data, 3, family="negative_binomial")
    y, mean = data["y"][result.folds == 0], result.predictions["line"][result.folds == 0]
    expected = [2 * np.mean(y * np.log(np.maximum(y, 1) / mean) - y + mean), y.corr(mean)]
    np.testing.assert_allclose(result.fold_scores.loc[("line", 0), ["deviance", "correlation"]], expected)
    assert result.table.loc["flat", "correlation"] == 0 and result.against("flat").loc["line", "deviance"] < 0
