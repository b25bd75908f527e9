"""The scikit-learn estimators, and the dot that is their default formula."""

import numpy as np
import pytest
from joblib import parallel_config
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import ssanova as ssa
from ssanova.estimators import Classifier, Regressor
from tests.answers.study import fitted, table


@pytest.mark.filterwarnings("ignore::ssanova.SSANOVAWarning")
@pytest.mark.parametrize("estimator", [Regressor(), Classifier()], ids=repr)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_a_table_keeps_its_names_and_kinds_and_options_survive_cloning():
    X, data = table()[["x", "g"]], table()
    counts = clone(Regressor("visits ~ s(x)", family="poisson")).fit(X, data["visits"])
    np.testing.assert_allclose(counts.predict(X), fitted("visits ~ s(x)", family="poisson").predict())
    risk = Classifier().fit(X, np.where(data["ill"], "sick", "fine"))
    np.testing.assert_allclose(
        risk.predict_proba(X)[:, 1], fitted("ill ~ s(x) + g", family="bernoulli").predict()
    )
    with pytest.raises(ssa.SSANOVAError, match="lack a value"):
        risk.predict(X.assign(x=np.nan))
    with pytest.raises(ssa.SSANOVAError, match="Did you mean 'select'"):
        risk.set_params(selekt=True)
    with pytest.raises(ssa.SSANOVAError, match="TransformedTargetRegressor"):
        Regressor("np.log(y) ~ x").fit(X, data["cost"])


def test_a_search_over_a_pipeline_in_parallel():
    grid = {"regressor__formula": ["x0 + x1", None], "regressor__select": [True]}
    search = GridSearchCV(make_pipeline(StandardScaler(), Regressor()), grid, cv=3, n_jobs=2)
    with parallel_config("threading"):
        assert search.fit(table()[["x", "z"]], table()["y"]).best_params_["regressor__formula"] is None


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("y ~ .", "x, a b, g, flag, day, subject"),
        ("y ~ s(.)", "s(x), s(`a b`), g, flag, s(day), s(subject)"),
        ("y ~ s(.) - day - s(`a b`) + re(subject)", "s(x), g, flag, re(subject)"),
        ("y ~ s(., max_df=3) + x - day + offset(0.1 * subject)", "s(`a b`, max_df=3), g, flag, x"),
        ("y ~ . + I(x**2) + x:g - day - subject", "x, a b, g, flag, I(x ** 2), x:g"),
        ("y ~ s(.) + s(x):g - day - subject", "s(x), s(`a b`), g, flag, s(x):g"),
        ("y ~ s(.)*flag - day - subject - g - `a b`", "s(x), flag, s(x):flag"),
        ("y ~ (.)**2 - day - subject - g - `a b`", "x, flag, x:flag"),
        ("y ~ (.)**2 - x:g - day - subject - `a b`", "x, g, flag, x:flag, g:flag"),
        ("y ~ s(.)*flag - s(x):flag - day - subject - g - `a b`", "s(x), flag"),
        ("y ~ . - x*g - I(-flag) - day - subject", "a b, flag"),
    ],
)
def test_the_dot_is_the_other_columns(formula, terms):
    data = table()[["y", "x", "z", "g"]].rename(columns={"z": "a b"})
    data = data.assign(
        flag=table()["ill"], day=table()["day"][::-1].array, same=1, subject=table()["subject"]
    )
    fit = ssa.fit(formula, data.assign(precision=table()["trials"]), weights="precision")
    assert ", ".join(fit.terms) == terms


@pytest.mark.parametrize(
    ("formula", "message"),
    [("y ~ np.log(.)", r"not in np.log\(\.\)"), ("y ~ x + .", "none is left"), (". ~ x", "dot")],
)
def test_a_misplaced_dot_is_refused(formula, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        ssa.fit(formula, table()[["y", "x"]])


def test_weights_in_a_series_follow_the_index():
    data, model = table()[::-1], Regressor("x", weights=table()["trials"])
    expected = fitted("y ~ x", weights="trials").params
    np.testing.assert_allclose(model.fit(data[["x"]], data["y"]).results_.params, expected)
    with pytest.raises(ssa.SSANOVAError, match="X has none"):
        model.set_params(formula="x0").fit(data[["x"]].to_numpy()[:200], data["y"][:200])


@pytest.mark.parametrize("left", ["", "y ~ ", "~"])
def test_a_negation_is_not_the_formulas_tilde(left):
    X = table()[["x"]].assign(flag=table()["ill"] == 1)
    assert list(Regressor(f"{left}x + I(~flag)").fit(X, table()["y"]).results_.terms) == ["x", "I(~flag)"]
