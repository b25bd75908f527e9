"""Terms, their labels and side conditions, and the options of a fit."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ssanova as ssa
from tests.inputs.study import DATA, MODEL, assert_same_fit, changed, fit, study

ORDERED = DATA.astype({"g": pd.CategoricalDtype(["b", "a", "c"], ordered=True)})


@pytest.mark.parametrize(
    ("terms", "labels"),
    [
        ("s( x )*s(z)+flag", ["s(x)", "s(z)", "flag", "s(x):s(z)"]),
        ("(s(x) + g + z)**2", ["s(x)", "g", "z", "s(x):g", "s(x):z", "g:z"]),
        ("s(x)*g + g*s(x)", ["s(x)", "g", "s(x):g"]),
        ("s(x)*g*h - s(x):g:h - g:h", ["s(x)", "g", "h", "s(x):g", "s(x):h"]),
        ('s(x,kind = "linear") + ped( kinship )', ["s(x, kind='linear')", "ped(kinship)"]),
        ("s(x)*re(subject)", ["s(x)", "re(subject)", "s(x):re(subject)"]),
        ("s(Q('x')) +\n `g` + offset(z)", ["s(x)", "g"]),
    ],
)
def test_labels_are_normalised_text(terms, labels):
    found = fit(f"y ~ {terms}")
    assert found.terms == labels
    assert list(found.components()) == ["1", *labels] + ["offset(z)"] * ("offset" in terms)


@pytest.mark.parametrize("label", ["g:s(x)", " s( x ) : g ", 'g:s(x,kind="linear")', "s(`x`):g"])
def test_spacing_order_and_options_of_a_label_do_not_matter(label):
    found, exact = fit("y ~ s(x, kind='linear')*g"), "s(x, kind='linear'):g"
    expected = found.components()[exact]
    assert_allclose(found.predict(terms=[label, exact]), expected)
    assert_allclose(found.scores({"one": [label]})["one"][exact], expected)
    assert found.effect(label).equals(found.effect(exact))


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("s(x)", {}),
        (
            "s(x, df=7) + s(z, max_df=2 + 0.5)",
            {"s(x, df=7)": (7, False), "s(z, max_df=2 + 0.5)": (2.5, True)},
        ),
        ("s(x, df=3)*g", {"s(x, df=3)": (3, False)}),
        ("s(x, df=3) + s(x)*g", {"s(x, df=3)": (3, False)}),
        ("s(x)*g + s(x, max_df=3)", {"s(x, max_df=3)": (3, True)}),
        ("s(x) + s(x, period=0.3, df=4)", {"s(x, period=0.3, df=4)": (4, False)}),
        ("s(x) + s(x, by=z, df=4)", {"s(x, by=z, df=4)": (4, False)}),
        ("s(g, df=1) + s(x, z, df=9)", {"s(g, df=1)": (1, False), "s(x, z, df=9)": (9, False)}),
    ],
)
def test_degrees_of_freedom_belong_to_main_effects(terms, expected):
    domains = ssa.SSANOVA.from_formula(f"y ~ {terms}", DATA)._structure.domains
    assert {factor.label: stated for factor, stated in domains.degrees_of_freedom.items()} == expected
    assert expected.keys() <= {term.label for term in domains.reader.formula.terms}


def test_the_scale_of_a_prediction():
    found = fit("y ~ s(x) + offset(z)", study(family="poisson"), family="poisson")
    linear = found.components().sum(axis=1)
    assert_allclose(found.predict(), np.exp(linear))
    assert_allclose(found.predict(which="linear"), linear)
    assert_allclose(found.predict(terms=["1", "s(x)", "offset(z)"]), linear)
    assert_allclose(found.predict(terms=["1", "s(x)"], which="mean"), np.exp(linear - DATA["z"]))


def test_the_callers_variables_are_the_default_context():
    power, extra, center = 2, DATA["z"][::-1], None  # noqa: F841
    found = ssa.SSANOVA.from_formula("y ~ center(x**power) + extra", DATA).fit()
    assert_allclose(found.params, fit("y ~ center(x**2) + z").params)
    with pytest.raises(ssa.SSANOVAError, match="'power'"):
        ssa.fit("y ~ I(x**power)", DATA, context={})


def test_one_model_gives_separate_fits():
    model = ssa.SSANOVA.from_formula(MODEL, DATA)
    first, _, again = model.fit(), model.fit("gcv", select=True), model.fit()
    assert first.predict(interval=True).equals(again.predict(interval=True))


@pytest.mark.parametrize("measure", ["data", "uniform"])
@pytest.mark.parametrize(
    "terms",
    [
        "s(x)*s(z)",
        "s(x)*g",
        "s(x)*s(g)",
        "s(x)*z",
        "x*g",
        "x*z",
        "s(x, kind='linear')*s(z)*g",
        "s(np.log(x))*g + offset(flag)",
    ],
)
def test_components_average_to_zero_along_each_variable(terms, measure):
    # A signal in every term, since one that is shrunk to zero averages to zero under any measure.
    signal = 5 * np.exp(np.sin(4 * DATA["x"]) + 2 * DATA["z"] + (DATA["g"] == "b"))
    found = fit(f"y ~ {terms}", DATA.assign(y=DATA["y"] + signal), measure=measure)

    def support(name):
        if name == "g":
            return list("abc")
        if measure == "data":
            return DATA[name]
        logged = name == "x" and "log" in terms
        values = np.log(DATA[name]) if logged else DATA[name]
        points = values.min() + np.ptp(values) * (1.1 * (np.arange(1000) + 0.5) / 1000 - 0.05)
        return np.exp(points) if logged else points

    for term in found.terms:
        for name in (name for name in "xzg" if name in term.replace("log", "")):
            new = DATA[:1].drop(columns=name).merge(pd.DataFrame({name: support(name)}), how="cross")
            with warnings.catch_warnings(action="ignore", category=ssa.SSANOVAWarning):
                values = found.predict(new, term)
            assert abs(values.mean()) < 1e-4 * values.abs().max(), (term, name)


def test_a_factor_is_ordinal_if_its_category_is_ordered():
    ordinal, nominal = (
        fit("y ~ s(g)", ORDERED.assign(y=DATA["y"] + (DATA["g"] == "c"))),
        "s(g, kind='nominal')",
    )
    data = ORDERED.assign(y=DATA["y"] + (DATA["g"] == "c"), rank=ORDERED["g"].cat.codes)
    assert_allclose(fit("y ~ s(rank, kind='ordinal')", data).predict(), ordinal.predict())
    assert_allclose(fit(f"y ~ {nominal}", data).predict(), fit("y ~ s(C(rank))", data).predict())
    assert not np.allclose(fit(f"y ~ {nominal}", data).predict(), ordinal.predict())


def test_a_random_slope_is_about_the_mean_only_beside_a_random_intercept():
    data = DATA.assign(y=DATA["y"] + np.sin(DATA["subject"]) * 3 * DATA["x"])
    for terms, origin in [("x*re(subject)", DATA["x"].mean()), ("x + x:re(subject)", 0)]:
        found = fit(f"y ~ {terms}", data)
        assert_allclose(found.predict(data.assign(x=origin), "x:re(subject)"), 0, atol=1e-9)
        assert found.predict(data.assign(x=origin + 1), "x:re(subject)").std() > 0.5


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("s(x)*s(z) + g", {}),
        ("s(x)*g", {"method": "gcv", "measure": "uniform"}),
        ("s(x)*s(z)", {"select": True}),
        ("s(x)*g", {"family": "bernoulli"}),
        ("s(x)", {"family": "negative_binomial"}),
        ("s(x)", {"ar1": ("subject", "person")}),
        ("s(x, z, kind='matern')*h", {}),
        ("s(x)*re(subject) + s(g)", {}),
        ("s(x) + ped(kinship)", {"family": "poisson"}),
        ("s(x) + ped(kinship, kind='matern')", {}),
        ("s(x)*s(z) + x:z", {}),
        ("x + g", {}),
    ],
)
def test_a_table_of_smoothing_parameters_gives_its_fit_back(terms, options):
    data = study(family=options.get("family", "gaussian"))
    tuned = fit(f"y ~ {terms}", data, **options)
    saved = pd.read_csv(io.StringIO(tuned.smoothing()[::-1].to_csv()))
    unlabelled = tuned.smoothing().sort_values("term", kind="stable").reset_index(drop=True)
    for table in (tuned.smoothing(), saved, unlabelled):
        again = fit(f"y ~ {terms}", data, smoothing=table, **options)
        assert_allclose(again.smoothing()["lambda"], tuned.smoothing()["lambda"])
        frames = (f.get_prediction(smoothing_uncertainty=False).summary_frame() for f in (again, tuned))
        assert_same_fit(*frames, tolerance=0.02)


def test_given_smoothing_parameters_are_not_tuned():
    table = fit("y ~ s(x)").smoothing()
    stiff = fit("y ~ s(x)", changed("y", 3.0), smoothing=table.assign(**{"lambda": 1e12}))
    assert_allclose(stiff.predict(), fit("y ~ x", changed("y", 3.0)).predict(), atol=1e-6)
    assert_allclose(fit("y ~ s(x)", smoothing=table.assign(**{"lambda": np.inf})).edf, 2, atol=1e-6)
