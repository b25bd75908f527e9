"""Correlated levels, slopes and curves, Satterthwaite's degrees of freedom, and profile intervals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import null_space
from scipy.optimize import brentq, minimize, minimize_scalar
from threadpoolctl import threadpool_limits

import ssanova as ssa
from tests.numerics.test_random_terms import relatives


def reml(covariance, columns, y):
    contrasts = null_space(columns.T)
    inner, z = contrasts.T @ covariance @ contrasts, y @ contrasts
    return np.linalg.slogdet(inner)[1] + z @ np.linalg.solve(inner, z)


@pytest.fixture(autouse=True)
def one_thread():
    """The oracle's many small factorisations are ten times as slow on several."""
    with threadpool_limits(1):
        yield


@pytest.mark.parametrize("correlation", [0, -0.8, 1])
@pytest.mark.parametrize("slope", ["x", "h"])
def test_correlated_effects_are_the_dense_optimum(correlation, slope):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"g": rng.integers(0, 20, 150), "x": rng.uniform(2, 5, 150), "h": rng.choice(list("abc"), 150)}
    )
    rows = pd.get_dummies(data[[slope]], drop_first=True, dtype=float).assign(one=1.0).to_numpy()
    rows, size = np.roll(rows, 1, axis=1), rows.shape[1]
    truth = np.where(np.eye(size), 1, correlation ** np.abs(np.subtract.outer(range(size), range(size))))
    effects = rng.multivariate_normal(np.zeros(size), truth, 20)
    data["y"] = rng.normal((rows * effects[data.g]).sum(axis=1), 0.5)
    fit, same = ssa.fit(f"y ~ {slope}*re(g)", data), np.equal.outer(data.g.to_numpy(), data.g.to_numpy())

    def covariance(sigma, noise):
        return rows @ sigma @ rows.T * same + noise * np.eye(150)

    def criterion(point):
        root = np.zeros((size, size))
        root[np.tril_indices(size)] = point[1:]
        return reml(covariance(root @ root.T, point[0] ** 2), rows, data.y.to_numpy())

    best = minimize(criterion, np.append(1, np.eye(size)[np.tril_indices(size)]))
    ours = covariance(fit.random_covariance("g").to_numpy(), fit.scale)
    assert reml(ours, rows, data.y.to_numpy()) < best.fun + 0.01
    assert_allclose(fit.cov_params(), np.linalg.inv(rows.T @ np.linalg.solve(ours, rows)), 1e-4, 1e-8)


def test_a_balanced_comparison_of_subjects_is_the_t_test_on_their_means():
    rng, who = np.random.default_rng(1), np.repeat(np.arange(6), 20)
    y = rng.normal(size=6)[who] + rng.normal(size=120)
    fit = ssa.fit("y ~ arm + re(who)", {"who": who, "arm": who < 3, "y": y})
    exact = stats.ttest_ind(*y.reshape(2, 3, 20).mean(axis=2))
    assert fit.param_df["arm"] == pytest.approx(4, rel=1e-3)
    assert_allclose([fit.pvalues["arm"], fit.anova()["pvalue"]["arm"]], exact.pvalue, rtol=0.01)
    assert_allclose(fit.conf_int().loc["arm"], exact.confidence_interval(), rtol=0.01)


@pytest.mark.parametrize("formula", ["y ~ t*re(who)", "y ~ s(t)*re(who)"])
def test_curves_that_start_together_have_a_narrow_interval_there(formula):
    rng, (who, t) = np.random.default_rng(2), np.indices((30, 8)).reshape(2, -1)
    slopes = rng.normal(3, 1, 30)
    fit = ssa.fit(formula, {"who": who, "t": t, "y": rng.normal(slopes[who] * t, 0.4)})
    error = fit.predict(pd.DataFrame({"t": [0, 7]}), terms=["1", fit.terms[0]], interval=True)["mean_se"]
    assert error[0] < 0.1
    assert error[1] == pytest.approx(stats.sem(7 * slopes), rel=0.1)


def test_a_new_subjects_band_knows_that_its_rows_move_together():
    rng, (who, t) = np.random.default_rng(3), np.indices((200, 5)).reshape(2, -1)
    fit = ssa.fit("y ~ t + re(who)", {"who": who, "t": t, "y": rng.normal(rng.normal(0, 3, 200)[who])})

    def critical(subjects):
        table = fit.get_prediction(pd.DataFrame({"t": np.linspace(0, 4, 50), "who": subjects})).summary_frame(
            0.05, True
        )
        return ((table["mean_ci_upper"] - table["mean"]) / table["mean_se"]).mean()

    assert critical(999) == pytest.approx(1.96, abs=0.05)
    assert critical(999 + np.arange(50)) == pytest.approx(stats.norm.isf((1 - 0.95**0.02) / 2), abs=0.06)


@pytest.mark.parametrize("term", ["ped(kinship)", "re(clinic)"])
def test_the_intervals_of_the_share_and_of_the_residual_are_profiles(term):
    kinship, data, _ = relatives("gaussian")
    table = ssa.fit(f"y ~ x + {term}", data, context={"kinship": kinship}).variance_components()
    related = 2 * kinship.to_frame().loc[data.person, data.person].to_numpy()
    related = related if "ped" in term else np.equal.outer(data.clinic.to_numpy(), data.clinic.to_numpy())
    contrasts = null_space(np.array([np.ones(len(data)), data.x]))
    values, vectors = np.linalg.eigh(contrasts.T @ related @ contrasts)
    squares = (data.y.to_numpy() @ contrasts @ vectors) ** 2

    def criterion(own, noise):
        return np.sum(np.log(own * values + noise) + squares / (own * values + noise))

    def least(function):
        return minimize_scalar(function, bounds=(1e-6, 20)).fun

    target = criterion(*table["variance"]) + 1.959964**2
    size, share, noise = related.diagonal().mean(), table["share"].iloc[0], table["variance"].iloc[1]

    def at_share(h):
        return least(lambda total: criterion(total * h / size, total * (1 - h))) - target

    def at_noise(noise):
        return least(lambda own: criterion(own, noise)) - target

    for function, estimate, ends, found in [
        (at_share, share, (1e-4, 1 - 1e-4), table.iloc[0][["share_lower", "share_upper"]]),
        (at_noise, noise, (1e-4, 10), table.iloc[1][["lower", "upper"]]),
    ]:
        expected = [brentq(function, estimate, end) if function(end) > 0 else round(end) for end in ends]
        assert_allclose(found, expected, rtol=0.02, atol=2e-3)


def siblings(seed=0):
    rng, family = np.random.default_rng(seed), np.repeat(np.arange(150), 4)
    table = pd.DataFrame(
        {"person": np.arange(1, 601), "family": family, "father": 1000 + family, "mother": 2000 + family}
    )
    table["y"] = rng.normal(size=150)[family] + rng.normal(0, 1.5, 600)
    return table, ssa.Kinship.from_pedigree(table, "person", "father", "mother")


def test_a_split_that_siblings_cannot_identify_is_said_to_be_so():
    data, kin = siblings()
    fit = ssa.fit("y ~ ped(kin) + re(family)", data, context={"kin": kin})
    with pytest.warns(ssa.SSANOVAWarning, match=r"cannot split the variance among ped\(kin\), re\(family\)"):
        fit.summary()
    table = fit.variance_components()
    assert (table["lower"][:2] < 0.01).all() and (table["upper"][:2] > [2, 1]).all(), table


def test_only_a_direct_effect_is_called_heritability():
    data, kin = siblings()
    for own in (kin, ssa.Kinship(kin.to_frame())):
        text = ssa.fit("y ~ ped(kin, id='mother')", data, context={"kin": own}).summary().as_text()
        assert "Familial share" in text and "Heritability" not in text
    assert "Heritability" in ssa.fit("y ~ ped(kin)", data, context={"kin": kin}).summary().as_text()


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
@pytest.mark.parametrize("terms", ["ped(kinship) + re(clinic)", "ped(kinship) + z:ped(kinship)"])
@pytest.mark.parametrize("sparse", [False, True])
def test_hendersons_inverse_gives_the_fit_of_the_matrix(terms, family, sparse, monkeypatch):
    kinship, data, everyone = relatives(family)
    data, everyone = (frame.assign(z=frame.x > 0.5) for frame in (data, everyone))
    options = {"family": family, "context": {"kinship": kinship}}
    expected = ssa.fit(f"y ~ s(x) + {terms}", data, **options)
    monkeypatch.setattr("ssanova.structure.products._SMALL_FAMILY", 0)
    monkeypatch.setattr("ssanova.solver.pattern._CHEAP_WORK", 0 if sparse else np.inf)
    found = ssa.fit(f"y ~ s(x) + {terms}", data, **options)
    tables = [
        fit.get_prediction(everyone, smoothing_uncertainty=False).summary_frame() for fit in (found, expected)
    ]
    assert (abs(tables[0] - tables[1]).div(tables[1]["mean_se"], axis=0) < 0.05).all(axis=None)


def test_a_series_may_cross_groups_and_be_named_by_several_columns():
    rng, (site, run, t) = np.random.default_rng(4), np.indices((3, 4, 15)).reshape(3, -1)
    data = pd.DataFrame({"site": site, "run": run, "t": t, "rater": rng.integers(0, 8, 180)})
    noise = np.convolve(rng.normal(size=200), 0.6 ** np.arange(21), "valid")
    data["y"] = rng.normal(size=8)[data.rater] + noise
    fit = ssa.fit("y ~ t + re(rater)", data, ar1=(["site", "run"], "t"))
    together, raters = (np.equal.outer(codes, codes) for codes in (4 * site + run, data.rater.to_numpy()))
    variance, scale = fit.variance_components()["variance"]
    covariance = variance * raters + scale * together * fit.ar1 ** np.abs(np.subtract.outer(t, t))
    rows = np.column_stack([np.ones(180), t])
    weighted = np.linalg.solve(covariance, rows).T
    assert_allclose(fit.params, np.linalg.solve(weighted @ rows, weighted @ data.y), rtol=1e-4)
    assert fit.ar1 == pytest.approx(0.6, abs=0.15)


def test_the_mean_for_a_stranger_averages_over_the_random_effect():
    rng, who = np.random.default_rng(5), np.repeat(np.arange(400), 2)
    fit = ssa.fit(
        "y ~ re(who)",
        {"who": who, "y": rng.poisson(np.exp(rng.normal(1, 1, 400)[who]))},
        family="poisson",
        scale=1,
    )
    expected = np.exp(fit.params.iloc[0] + fit.variance_components()["variance"].iloc[0] / 2)
    assert fit.predict(pd.DataFrame({"who": [-1]})).iloc[0] == pytest.approx(expected, rel=1e-4)
    assert expected == pytest.approx(np.exp(1.5), rel=0.15)


def visits(count=30, length=6, seed=6):
    rng, (g, t) = np.random.default_rng(seed), np.indices((count, length)).reshape(2, -1)
    data = pd.DataFrame({"g": g, "t": t * 1.0, "arm": g % 2 == 0})
    return data.assign(
        y=rng.normal(np.sin(t) + rng.normal(0, 2, count)[g] + t * rng.normal(0, 0.4, count)[g])
    )


def test_intervals_from_three_subjects_are_those_of_their_means():
    data = visits(3, 20).assign(y=lambda d: 3 * d.g**2 + np.cos(np.arange(60)))
    fit, means, new = ssa.fit("y ~ re(g)", data), data.groupby("g").y.mean(), pd.DataFrame({"g": [9]})
    reach = stats.t.isf(0.025, 2) * stats.sem(means)
    for terms, expected in [(["1"], reach), (None, 2 * reach)]:
        found = fit.predict(new, terms, interval=True).iloc[0]
        assert found["mean_ci_upper"] - found["mean"] == pytest.approx(expected, rel=0.01)


def test_shares_allow_for_slopes_that_cancel():
    rng, g = np.random.default_rng(7), np.repeat(np.arange(150), 6)
    x, gap = rng.normal(size=(2, 900))
    level, slope = rng.normal(size=(2, 150))[:, g]
    data = pd.DataFrame({"g": g, "x": x, "z": x + gap / 3, "y": rng.normal(level + 3 * slope * gap / 3)})
    table = ssa.fit("y ~ (x + z)*re(g)", data).variance_components()
    assert table["share"].sum() == pytest.approx(1)
    assert table["share"]["residual"] == pytest.approx(table["variance"]["residual"] / data.y.var(), rel=0.1)
    assert table["share_lower"]["re(g)"] < 1 / 3 < table["share_upper"]["re(g)"]


def test_gcv_leaves_the_variances_to_reml():
    data = visits()
    found, expected = (ssa.fit("y ~ s(t)*re(g)", data, method=method) for method in ("gcv", "reml"))
    assert found.converged
    tables = [fit.variance_components() for fit in (found, expected)]
    assert_allclose(*(table[["lower", "upper"]] for table in tables), rtol=0.01, atol=1e-3)
    assert_allclose(*(table["variance"] for table in tables), rtol=0.1)  # Given other smoothness.


def test_random_curves_do_not_hide_the_populations():
    data = visits(14).assign(y=lambda d: d.y / 5 + 10 * np.sqrt(d.t))
    fit = ssa.fit("y ~ s(t)*re(g)", data)
    assert fit.anova()["pvalue"]["s(t)"] < 1e-10
    assert fit.random_covariance("g").columns.name == "line through each curve"


@pytest.mark.parametrize("case", ["binary siblings", "kernel", "two visits"])
def test_other_splits_that_cannot_be_identified(case):
    data, kin = siblings()
    options = {"context": {"kin": kin, "K": 2 * kin.loc(data.person).to_frame()}}
    fit = {
        "binary siblings": lambda: ssa.fit(
            "I(y > 0) ~ ped(kin) + re(family)", data, family="bernoulli", **options
        ),
        "kernel": lambda: ssa.fit("y ~ kernel(K) + re(family)", data[:300], **options),
        "two visits": lambda: ssa.fit("y ~ t*re(g)", visits(length=2)),
    }[case]()
    with pytest.warns(ssa.SSANOVAWarning, match="cannot split the variance"):
        text = " ".join(fit.summary().as_text().split())
    assert ("Heritability, given the covariates: not identified" in text) == (case == "binary siblings")


def test_a_factor_that_is_fixed_and_random_keeps_its_errors():
    data = visits(8)
    fit = ssa.fit("y ~ C(g) + re(g)", data)
    assert_allclose(fit.bse, ssa.fit("y ~ C(g)", data).bse, rtol=1e-3)
    with pytest.warns(ssa.SSANOVAWarning, match=r"say nothing of the variance of re\(g\)"):
        fit.summary()


@pytest.mark.parametrize(
    ("formula", "same"),
    [
        ("y ~ t + re(g)/re(I(t > 2))", "y ~ t + re(g)/re(I(1 * (t > 2)))"),
        ("y ~ t + re(arm)", "y ~ t + re(I(1 * arm))"),
        ("y ~ s(t) + t*re(g)", "y ~ s(t) + re(g) + t:re(g)"),
    ],
)
def test_spellings_of_one_model(formula, same):
    data = visits()
    assert_allclose(ssa.fit(formula, data).predict(), ssa.fit(same, data).predict(), atol=1e-3)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("re(family/person)", r"Write re\(family\)/re\(person\)"),
        ("ped(kin, id='person') + father:ped(kin)", "match the same ids"),
        ("ped(family)", "takes a Kinship"),
        ("father*ped(kin)", "need a matrix of 9,600 entries"),
    ],
)
def test_refused_random_terms(terms, message, monkeypatch):
    monkeypatch.setattr("ssanova.solver.layout.MAX_ENTRIES", 5_000)
    data, kin = siblings()
    with pytest.raises(ssa.SSANOVAError, match=message):
        ssa.fit(f"y ~ {terms}", data, context={"kin": kin})


def test_two_groupings_of_one_column_must_be_named_in_full():
    data, kin = siblings()
    fit = ssa.fit(
        "y ~ ped(kin) + re(person)", pd.concat([data, data.assign(y=np.cos(data.y))]), context={"kin": kin}
    )
    assert fit.random_covariance("re(person)").shape == (1, 1)
    with pytest.raises(ssa.SSANOVAError, match="ambiguous"):
        fit.random_covariance("person")


def test_smooth_curves_do_not_grow_until_they_pass_through_their_rows():
    rng, (g, t) = np.random.default_rng(8), np.indices((8, 24)).reshape(2, -1)
    waves = np.arange(1, 21)
    y = (rng.normal(size=(8, 20))[g] * np.cos(np.outer(t, waves) / 8) / waves**2).sum(axis=1)
    fit = ssa.fit("y ~ s(t)*re(g)", {"g": g, "t": t + rng.random(192) / 10, "y": y})
    assert fit.smoothing()["rank"].iloc[-1] == 12
    assert np.std(fit.resid) < np.std(y) / 20


def test_a_profile_leaves_a_correlation_of_one():
    rng, (g, x) = np.random.default_rng(1), np.indices((12, 5)).reshape(2, -1) - [[0], [2]]
    y = 0.3 * rng.normal(size=12)[g] + 0.1 * rng.normal(size=12)[g] * x + rng.normal(size=60)
    fit = ssa.fit("y ~ x*re(g)", {"y": y, "x": x, "g": g})
    rows, same, fitted = np.column_stack([np.ones(60), x]), np.equal.outer(g, g), fit.random_covariance("g")
    assert np.linalg.det(fitted) < 1e-3 * np.prod(np.diag(fitted))

    def criterion(sigma, noise):
        return reml(rows @ sigma @ rows.T * same + noise * np.eye(60), rows, y)

    slope = np.sqrt(fit.variance_components()["upper"]["x:re(g)"])

    def at_limit(point):
        root = np.array([[point[0], point[1]], [slope, 0]])
        return criterion(root @ root.T, point[2] ** 2)

    rise = minimize(at_limit, [0.1, 0.3, 1]).fun - criterion(fitted.to_numpy(), fit.scale)
    assert rise == pytest.approx(3.84, abs=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_chance_correlations_of_shapes_do_not_move_a_difference(seed):
    rng, (who, t) = np.random.default_rng(seed), np.indices((20, 8)).reshape(2, -1)
    y = rng.normal(rng.normal(size=20)[who] / 2 + rng.normal(size=20)[who] * t, 0.5)
    fit = ssa.fit(
        "y ~ s(t)*arm + s(t)*re(who)", {"who": who, "t": t, "arm": np.where(who < 10, "a", "b"), "y": y}
    )
    found, last = fit.difference("t", "arm", "a", "b").table.iloc[-1], y[t == 7].reshape(2, -1)
    error = np.sqrt(last.var(axis=1, ddof=1).sum() / 10)
    assert found["mean"] == pytest.approx(last[0].mean() - last[1].mean(), abs=error / 5)
    assert found["mean_se"] == pytest.approx(error, rel=0.1)
