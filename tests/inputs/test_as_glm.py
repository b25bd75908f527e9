"""Without a penalised term, a fit is statsmodels' GLM."""

import formulaic
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from tests.inputs.study import DATA, FAMILIES, TRIALS, fit, study

COUNTERPARTS = {
    "gaussian": sm.families.Gaussian,
    "bernoulli": sm.families.Binomial,
    "binomial": sm.families.Binomial,
    "poisson": sm.families.Poisson,
    "gamma": lambda: sm.families.Gamma(sm.families.links.Log()),
    "negative_binomial": lambda alpha=1: sm.families.NegativeBinomial(alpha=alpha),
}
RIGHT_HAND_SIDES = [
    "1",
    "x + g",
    "x*g*h",
    "(x + z + flag)**2",
    "0 + x",
    "0 + g + h",
    "0 + x + g",
    "g:h",
    "0 + g:h",
    "x:g",
    "x:z",
    "x + x:z",
    "g/x",
    "g/h",
    "h + x:g:h",
    "g:x + h:x",
    "x*g - g",
    "np.log(x) + I(z**2)",
    "C(subject % 3)*z",
    "C(w) + C(I(x > 1.5))",
    "bs(x, knots=np.quantile(x, [0.3, 0.6]))",
    "C(g, Treatment('b'))",
    "C(g, Sum)*x",
    "C(g, Helmert) + C(h, Diff)",
    "C(g, levels=['c', 'a', 'b'])",
    "C(g, [[1, 0], [1, 1], [0, 3]])",
    "poly(x, 2)*h",
    "I(scale(x) + scale(x)**2)",
    "I(center(x) * center(z) - center(x))",
    "bs(x, df=5, include_intercept=True)",
    "0 + bs(x, df=5, include_intercept=True) + g",
    "bs(x, df=5, include_intercept=True)*h",
    "bs(x, df=4, include_intercept=True):z",
    "0 + hashed(subject, levels=4)",
]


@pytest.mark.parametrize("terms", RIGHT_HAND_SIDES)
def test_names_and_coding(terms):
    found, expected = fit(f"y ~ {terms}"), sm.GLM(DATA["y"], formulaic.model_matrix(terms, DATA)).fit()
    assert list(found.params.index) == list(expected.params.index)
    assert_allclose(found.params, expected.params, atol=1e-9)
    assert_allclose(found.cov_params(), expected.cov_params(), atol=1e-9)
    assert_allclose(found.components().sum(axis=1), expected.fittedvalues, atol=1e-9)


@pytest.mark.parametrize(
    "term",
    ["x.apply(lambda v: np.log(v))", "x.map(lambda v: log(v) * one)", "I([np.log(v) * one for v in x])"],
)
def test_nested_code_sees_modules_and_the_callers_variables(term):
    found = fit(f"y ~ {term}", context={"one": 1})
    assert_allclose(found.predict(DATA[:5]), fit("y ~ np.log(x)").predict()[:5])


@pytest.mark.parametrize("column", ["subject", "label"])
def test_hashed_values_are_levels(column):
    data, terms = DATA.assign(label="s" + DATA["subject"].astype(str)), f"hashed({column}, levels=16)"
    columns = formulaic.model_matrix(f"0 + {terms}", data).to_numpy(float)
    expected = columns @ np.linalg.lstsq(columns, data["y"])[0]
    assert_allclose(fit(f"y ~ {terms}", data).predict(data[::-1]), expected[::-1])


@pytest.mark.parametrize("contrasts", ["M", "Treatment", "Treatment()", "contr.treatment"])
def test_contrasts_may_be_an_array_or_a_name(contrasts):
    found = fit(f"y ~ C(g, {contrasts})", context={"M": np.array([[0, 0], [1, 0], [0, 1]])})
    assert_allclose(found.params, fit("y ~ g").params)


@pytest.mark.parametrize(("terms", "extras"), [("x + g", ""), ("0 + x + z", "offset"), ("g/x", "weights")])
@pytest.mark.parametrize("family", FAMILIES)
def test_results(family, extras, terms):
    data = study(family=family)
    data["w"] = (data["w"] if extras == "weights" else 1) * (TRIALS if family == "binomial" else 1)
    kind = "freq_weights" if family == "bernoulli" else "weights"
    options = {kind: "w", "scale": 1 if family in ("binomial", "poisson") else None}
    found = fit(f"y ~ {terms}" + " + offset(flag / 2)" * (extras == "offset"), data, family=family, **options)
    counterpart = COUNTERPARTS[family](*[found.dispersion] * (family == "negative_binomial"))
    offset, weights = (
        data["flag"] / 2 * (extras == "offset"),
        {"var_weights" if kind == "weights" else kind: data["w"]},
    )
    model = smf.glm(f"y ~ {terms}", data, family=counterpart, offset=offset, **weights)
    expected = model.fit(tol=1e-12, use_t=family in ("gaussian", "gamma", "negative_binomial"))
    assert set(found.params.index) == set(expected.params.index)
    for name in ("params", "bse", "pvalues", "fittedvalues", "resid_pearson", "resid_deviance"):
        theirs = getattr(expected, name)
        assert_allclose(getattr(found, name)[theirs.index], theirs, rtol=1e-4, atol=1e-4, err_msg=name)
    assert_allclose(found.conf_int(0.1).loc[expected.params.index], expected.conf_int(0.1), atol=1e-4)
    assert_allclose(found.resid, expected.resid_response, atol=1e-4)
    assert found.nobs == (data["w"].sum() if kind == "freq_weights" else len(data))
    for name in ("scale", "deviance", "df_resid"):
        assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=1e-5), name
    if family == "binomial":  # statsmodels counts the orderings of the trials only when it is given counts.
        counts = np.column_stack([data["y"], 1 - data["y"]]) * data[["w"]].to_numpy()
        likelihood = sm.GLM(counts, model.exog, counterpart, offset).fit()
    else:
        likelihood = expected
    assert found.llf == pytest.approx(likelihood.llf, rel=1e-5)
    assert found.aic == pytest.approx(likelihood.aic + 2 * (family == "negative_binomial"), rel=1e-5)
    theirs = model.fit(tol=1e-12).get_prediction(data, offset=offset).summary_frame()
    assert_allclose(found.predict(data, interval=True)[theirs.columns], theirs, rtol=1e-3, atol=1e-4)
    assert_allclose(found.get_prediction().conf_int(), theirs.iloc[:, 2:], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "binomial"])
def test_a_statsmodels_family_stands_for_ours(family):
    data = study(family=family)
    found, expected = (fit("y ~ s(x)", data, family=given) for given in (COUNTERPARTS[family](), family))
    assert_allclose(found.predict(), expected.predict())


def test_a_new_response_has_the_variance_that_its_weight_gives():
    found = fit("y ~ x", weights="w")
    for new, weights in [(None, DATA["w"]), (DATA.assign(w=9), 9)]:
        table = found.predict(new, interval=True)
        reach = 1.959964 * np.sqrt(table["mean_se"] ** 2 + found.scale / weights)
        assert_allclose(table["obs_ci_upper"] - table["mean"], reach, rtol=1e-6)
    assert "obs_ci_upper" not in found.predict(terms="x", interval=True)
    assert "obs_ci_upper" not in found.predict(DATA[["x"]], interval=True)
