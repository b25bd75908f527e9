"""Contrasts, references and derivatives, against statsmodels and against the fit's own predictions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import ssanova as ssa
from ssanova.inference import adjusted
from tests.answers.study import fitted, table

A, B = {"x": 0.8}, {"x": 0.3}
ENDS = ["mean_ci_lower", "mean_ci_upper"]


def test_a_linear_models_contrast_is_its_t_test():
    peer, row = smf.ols("y ~ x + g", table()).fit(), fitted("y ~ x + g").contrast({"g": "c"}, {"g": "a"})
    expected = [peer.params, peer.bse, peer.conf_int()[0], peer.conf_int()[1], peer.pvalues]
    np.testing.assert_allclose(row.iloc[0], [column["g[T.c]"] for column in expected], rtol=1e-6)
    assert row.index.tolist() == ["g=c vs g=a"]


def test_a_logistic_models_odds_ratio_and_marginal_effect():
    data = table().assign(treated=1.0 * (table()["g"] == "b"))
    formula, sides = "ill ~ treated + x + z", ({"treated": 1}, {"treated": 0})
    peer, fit = smf.logit(formula, data).fit(disp=0), ssa.fit(formula, data, family="bernoulli")
    ratio, margin = fit.contrast(*sides, kind="ratio").iloc[0], peer.get_margeff(dummy=True)
    np.testing.assert_allclose(ratio[ENDS], np.exp(peer.conf_int().loc["treated"]), rtol=1e-5)
    found = fit.contrast(*sides, which="mean").iloc[0]
    np.testing.assert_allclose(found[:2], [margin.margeff[0], margin.margeff_se[0]], rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "options", "weights"),
    [
        ("ill ~ s(x)*g + s(z)", {"family": "bernoulli"}, None),
        ("share ~ s(x) + z", {"family": "binomial", "weights": "trials", "link": "probit"}, "trials"),
        ("count ~ s(x)*z + offset(np.log(exposure))", {"family": "poisson"}, None),
        ("cost ~ s(x) + g", {"family": "gamma", "freq_weights": "trials"}, "trials"),
    ],
)
def test_adjusted_means_are_averages_of_predictions(formula, options, weights):
    fit, data = fitted(formula, **options), table()
    shares = np.ones(len(data)) / len(data) if weights is None else data[weights] / data[weights].sum()
    both = fit.get_prediction(pd.concat([data.assign(**A), data.assign(**B)]))
    averaging = np.kron(np.eye(2), shares)
    means, covariance = averaging @ both.predicted_mean, averaging @ both.cov().to_numpy() @ averaging.T
    ratio = means[0] / means[1]
    for kind, value, slopes in [
        ("difference", means @ [1, -1], [1, -1]),
        ("ratio", ratio, ratio / means * [1, -1]),
    ]:
        found = fit.contrast(A, B, kind, "mean").iloc[0]
        np.testing.assert_allclose(found[:2], [value, np.sqrt(slopes @ covariance @ slopes)], rtol=1e-6)
    drawn = fit.plot_prediction("x", at={"x": [0.3, 0.8]}).axes[0].lines[0].get_ydata()
    np.testing.assert_allclose(drawn, means[::-1], rtol=1e-9)


@pytest.mark.parametrize(
    ("formula", "family"),
    [("ill ~ s(x)*g + s(z)", "bernoulli"), ("count ~ s(x)*z + offset(np.log(exposure))", "poisson")],
)
def test_a_few_typical_rows_stand_for_all(formula, family, monkeypatch):
    fit, grid = fitted(formula, family=family)._fitted, pd.DataFrame({"x": [0.1, 0.5, 0.9]})
    exact = adjusted.adjusted_means(fit, grid, 0.05)
    monkeypatch.setattr(adjusted, "_POINTS_IN_A_GRID", 0)
    monkeypatch.setattr(adjusted, "_FEWEST_ROWS", 50)
    errors = (adjusted.adjusted_means(fit, grid, 0.05) - exact).div(exact["mean_se"], axis=0)
    assert 0 < errors[["mean", "mean_se"]].abs().max(axis=None) < 0.1


def test_means_average_over_the_random_effect_unless_a_subject_is_named():
    fit, data = fitted("visits ~ s(x) + z + re(subject)", family="poisson"), table()
    variance = fit.variance_components().loc["re(subject)", "variance"]
    linear = [fit.predict(data.assign(**side), ["1", "s(x)", "z"]) for side in (A, B)]
    expected = np.exp(np.add(linear, variance / 2)).mean(axis=1) @ [1, -1]
    assert fit.contrast(A, B, which="mean")["mean"].iloc[0] == pytest.approx(expected)
    # Under a log link the random effect cancels from a ratio, and so does the doubt about its variance.
    np.testing.assert_allclose(
        fit.contrast(A, B, "ratio", "mean"), fit.contrast(A, B, "ratio"), rtol=1e-3, atol=1e-9
    )
    effects = fit.predict(pd.DataFrame({"subject": [3, 4]}), ["re(subject)"])
    assert fit.contrast({"subject": 3}, {"subject": 4})["mean"].iloc[0] == pytest.approx(effects @ [1, -1])


def test_an_empty_side_is_the_data_as_observed_even_with_gaps():
    data = table().assign(z=table()["z"].where(table()["w"] < 0.8))
    fit = ssa.fit("ill ~ s(x) + z", data, family="bernoulli", missing="qple")
    expected = fit.fittedvalues.mean() - fit.predict(data.assign(**B)).mean()
    assert fit.contrast({}, B, which="mean")["mean"].iloc[0] == pytest.approx(expected, abs=0.002)


def test_a_reference_gives_each_rows_contrast():
    fit = fitted("ill ~ s(x) + g", family="bernoulli")
    row = fit.effect("s(x)", reference=0.3, exponentiate=True).iloc[150]
    np.testing.assert_allclose(row[1:], fit.contrast({"x": row["x"]}, B, "ratio").iloc[0, :4])
    levels = fit.effect("g", reference="a")
    np.testing.assert_allclose(levels["mean"], [0, *fit.params[1:]], atol=1e-12)
    assert levels["mean_se"][0] == 0


def test_dates_may_be_text_and_slopes_are_for_a_day():
    fit, same = fitted("y ~ s(day)"), ssa.fit("y ~ s(n)", table().assign(n=(table()["x"] * 500).round()))
    found = fit.contrast({"day": "2020-04-10"}, {"day": pd.Timestamp("2020-01-11")})
    np.testing.assert_allclose(found, same.contrast({"n": 100}, {"n": 10}), rtol=1e-5)
    np.testing.assert_allclose(
        fit.derivative("day").table.iloc[:, 1:], same.derivative("n").table.iloc[:, 1:], atol=1e-6
    )


@pytest.mark.parametrize(
    ("formula", "at"),
    [("y ~ s(x)*g", {"g": "b"}), ("y ~ s(np.sqrt(x)) + z", {}), ("y ~ s(x, by=z)", {"z": 0.5})],
)
def test_a_derivative_is_the_slope_of_the_predictions(formula, at):
    fit = fitted(formula)
    found = fit.derivative("x", at).table.iloc[20:-20:30]
    new = pd.concat([found[["x"]] + step for step in (1e-4, -1e-4)]).assign(**{"z": 0.2} | at)
    both, slopes = fit.get_prediction(new), np.kron([1, -1], np.eye(len(found))) / 2e-4
    np.testing.assert_allclose(found["mean"], slopes @ both.predicted_mean, atol=1e-4)
    np.testing.assert_allclose(found["mean_se"] ** 2, np.diag(slopes @ both.cov() @ slopes.T), rtol=1e-3)


@pytest.mark.parametrize("formula", ["y ~ s(x) + z", "y ~ s(x, z)", "level ~ s(x) + z + re(subject)"])
def test_a_sines_regions_have_the_sign_of_its_slope(formula):
    slope = fitted(formula).derivative("x")
    regions = slope.regions
    assert all((np.sign(np.cos(6 * regions[end])) == regions["sign"]).all() for end in ("start", "end"))
    assert regions.query("start < 0.45 and end > 0.6")["sign"].tolist() == [-1]
    assert "falls" in repr(slope) and slope.plot().axes[0].get_title() == "Slope along x"


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.contrast(0.8, 0.3), "maps variables to values"),
        (lambda fit: fit.contrast({"xx": 1}, B), "Did you mean 'x'"),
        (lambda fit: fit.contrast({"x": [1, 2]}, B), "one value"),
        (lambda fit: fit.contrast(B, B), "two different"),
        (lambda fit: fit.contrast({"g": "d"}, {"g": "a"}), "level 'd'"),
        (lambda fit: fit.contrast(A, B, "odds"), "Unknown kind"),
        (lambda fit: fit.contrast(A, B, alpha=95), "alpha"),
        (lambda fit: fit.contrast(A, B, "ratio"), 'which="mean"'),
        (lambda fit: fit.contrast(A, B, "ratio", "mean"), "above zero"),
        (lambda fit: fit.contrast(A | {"subject": 1}, B), "on both sides"),
        (lambda fit: fit.effect("s(x)", reference={"g": "a"}), "not a variable of"),
        (lambda fit: fit.plot(reference=0.5), "Say which"),
        (lambda fit: fit.derivative("g"), "is a factor"),
        (lambda fit: fit.derivative("trials"), "no slope"),
        (lambda fit: fit.derivative("x", {"subject": 1}), "for the population"),
    ],
)
def test_bad_requests_name_the_cause(ask, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        ask(fitted("level ~ s(x) + g + C(trials) + re(subject)"))


def test_an_empty_cell_is_refused_and_extrapolation_warns():
    data = table().assign(h=table()["z"] > 0.5).query("not (h and g == 'c')")
    fit = ssa.fit("y ~ s(x) + g*C(h)", data)
    with pytest.raises(ssa.SSANOVAError, match="Set the other factors"):
        fit.contrast({"g": "c"}, {"g": "a"})
    with pytest.warns(ssa.SSANOVAWarning, match="in 1 of the new rows"):
        fit.contrast({"x": 2}, B)


def test_a_logged_response_has_a_ratio_of_geometric_means():
    rng = np.random.default_rng(0)
    x = rng.random(200)
    fit = ssa.fit("np.log(y) ~ x", {"x": x, "y": rng.lognormal(3 + x, 0.1)})
    ratio = fit.contrast({"x": 0.9}, {"x": 0.4}, kind="ratio")["mean"].item()
    assert ratio == pytest.approx(np.exp(fit.params["x"] / 2))
    with pytest.raises(ssa.SSANOVAError, match="geometric"):
        fit.contrast({"x": 0.9}, {"x": 0.4}, kind="ratio", which="mean")


@pytest.mark.parametrize("options", [{}, {"family": "gamma", "link": "inverse"}])
def test_a_slope_averages_over_rows_by_their_frequencies(options):
    data = table().assign(times=np.where(table()["w"] > 0.5, 9, 1))
    fit = ssa.fit("cost ~ I(x*w)", data, freq_weights="times", **options)
    expected = fit.params.iloc[1] * np.average(data["w"], weights=data["times"])
    np.testing.assert_allclose(fit.derivative("x").table["mean"], expected, rtol=2e-3)


def test_a_contrast_in_an_offset_alone_has_no_pvalue():
    fit = fitted("count ~ x + offset(np.log(exposure))", family="poisson")
    row = fit.contrast({"exposure": 2}, {"exposure": 1}, kind="ratio").iloc[0]
    assert row["mean"] == pytest.approx(2) and np.isnan(row["pvalue"])
