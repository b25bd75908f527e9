"""Doing what a message says gives the model that was meant."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ssanova as ssa
from tests.inputs.study import DATA, changed, fit, study

SLOPES = DATA.assign(y=DATA["y"] + np.sin(DATA["subject"]) * 3 * DATA["x"])
LOST = changed("z", np.nan, np.flatnonzero(DATA["h"] == "v")).assign(flag=DATA["h"] == "v")


def message_of(call):
    with pytest.raises(ssa.SSANOVAError) as caught:
        call()
    return str(caught.value)


@pytest.mark.parametrize(
    ("wrong", "labels"),
    [
        ("(1 | subject)", ["re(subject)"]),
        ("(x | subject)", ["re(subject)", "x:re(subject)"]),
        ("(1 + x || subject)", ["re(subject)", "x:re(subject)"]),
        ("(0 + x | subject)", ["x:re(subject)"]),
        ("(x - 1 | subject)", ["x:re(subject)"]),
        ("(0 + np.log(x) | subject)", ["np.log(x):re(subject)"]),
        ("(0 + x:z | subject)", ["x:z:re(subject)"]),
        ("(1 | g/h)", ["re(g)", "re(g):re(h)"]),
        ("(0 + x | g/h)", ["x:re(g)", "x:re(g):re(h)"]),
        ("(1 | g:h)", ["re(g):re(h)"]),
        ("re(g, h)", ["re(g):re(h)"]),
        ("x^3", ["I(x ** 3)"]),
        ("te(x, z)", ["s(x)", "s(z)", "s(x):s(z)"]),
        ("factor(g)", ["C(g)"]),
        ("s(x):g", ["s(x)", "g", "s(x):g"]),
        ("s(x):re(g):re(h)", ["s(x)", "re(g):re(h)", "s(x):re(g):re(h)"]),
        ("h:re(subject)", ["h", "re(subject)", "h:re(subject)"]),
        ("s(x, kind='linear', by=g)", ["s(x, kind='linear')", "g", "s(x, kind='linear'):g"]),
    ],
)
def test_the_terms_that_a_message_spells_out(wrong, labels):
    advice = re.search(
        r"[Ww]rite (.*?)( to include them)?\.$", message_of(lambda: fit(f"y ~ {wrong}", SLOPES))
    )[1]
    assert fit(f"y ~ {advice}", SLOPES).terms == labels


def test_two_columns_of_counts():
    data = study(family="binomial").assign(successes=lambda d: 4 * d["y"], trials=4)
    message = message_of(lambda: fit("cbind(successes, trials - successes) ~ x", data))
    response, options = (
        re.search(r"Write (.*?), with", message)[1],
        dict(re.findall(r'(\w+)="(\w+)"', message)),
    )
    expected = fit("y ~ x", data, family="binomial", weights="trials")
    assert_allclose(fit(f"{response} ~ x", data, **options).bse, expected.bse)


@pytest.mark.parametrize(
    "call",
    [
        lambda: fit("y ~ h + z", LOST),
        lambda: fit("y ~ flag + z", LOST),
        lambda: fit("y ~ s(flag) + z", LOST),
        lambda: fit("y ~ s(x, by=flag) + z", LOST),
    ],
)
def test_a_variable_that_missing_values_leave_constant(call):
    message = message_of(call)
    assert re.search(r"is ('v'|True) was dropped for a missing value in 'z'", message)
    assert "Remove" not in message


def test_a_level_that_missing_values_remove():
    data = changed("z", np.nan, np.flatnonzero(DATA["g"] == "c"))
    found = fit("y ~ s(x)*g + z", data)
    for call in (
        lambda: found.predict(DATA),
        lambda: found.difference("x", "g", "a", "c"),
        lambda: fit("y ~ C(g, Treatment('c')) + z", data),
    ):
        assert re.search("'g' is 'c' was dropped.* in 'z'.*formula without that column", message_of(call))
    assert "dropped" not in message_of(lambda: found.predict(DATA.assign(g="d")))
    assert_allclose(fit("y ~ s(x)*g", data).predict(DATA), fit("y ~ s(x)*g").predict())


def test_numbers_with_a_word_for_missing():
    data = changed("x", "n/a")
    code = re.search(r"with (pd\..*?\))\.", message_of(lambda: fit("y ~ s(x)", data)))[1]
    converted = data.assign(x=eval(code, {"pd": pd, "data": data}))
    assert_allclose(fit("y ~ s(x)", converted).predict(), fit("y ~ s(x)", DATA.drop(3)).predict())


def test_numbers_with_commas_are_not_coerced_into_gaps():
    text = DATA.to_csv(sep=";", decimal=",")
    message = message_of(lambda: fit("subject ~ s(x)", pd.read_csv(io.StringIO(text), sep=";")))
    assert "coerce" not in message and "decimal=','" in message
    assert_allclose(
        fit("y ~ s(x)", pd.read_csv(io.StringIO(text), sep=";", decimal=",")).edf, fit("y ~ s(x)").edf
    )


@pytest.mark.parametrize("term", ["s(x, g)", "np.log(g)", "offset(g)"])
def test_labels_are_not_to_be_converted_to_numbers(term):
    assert "to_numeric" not in message_of(lambda: fit(f"y ~ {term}"))


@pytest.mark.parametrize("curve", ["x", "s(np.log(x), kind='linear')"])
def test_a_difference_between_groups_that_share_a_curve(curve):
    formula = f"y ~ {curve} + re(g)"
    advice = re.search(r"Add (.*)\.$", message_of(lambda: fit(formula).difference("x", "g", "a", "b")))[1]
    assert np.ptp(fit(f"{formula} + {advice}").difference("x", "g", "a", "b").table["mean"]) > 0.1
