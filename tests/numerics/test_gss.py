"""Against gss with every row as a knot. tests/reference/gss.py stored its numbers."""

import json

import numpy as np
import pytest
from scipy.special import entr

from tests.numerics.agreement import disagreement
from tests.numerics.cases import CASES, PROJECTED
from tests.reference.gss import STORED, STRIDE, lambdas, posteriors

PEER = json.loads(STORED.read_text())
# For these families gss iterates on the expected information, and we on the observed.
OTHER_INFORMATION = ("gamma", "negative_binomial")
SAME_CRITERION = [name for name, c in CASES.items() if c.family in ("gaussian", "bernoulli", "binomial")]


@pytest.mark.parametrize("name", CASES)
def test_equal_smoothing_parameters_give_equal_fits(name):
    case, peer = CASES[name], PEER[name]
    fit = case.at(lambdas(case, peer))
    gaps = disagreement(fit, case.data[::STRIDE], posteriors(case, peer))
    assert gaps["mean"].max() < 0.1
    assert fit.scale == pytest.approx(peer["scale"], rel=0.01)
    # With an interaction, gss's knots do not carry all of a component's prior variance.
    crossed = any(":" in term for term in fit.terms)
    assert (gaps.loc["total", "se"] if crossed else gaps["se"].max()) < 0.05
    table = fit.anova()
    np.testing.assert_allclose(table["share"], peer["share"], atol=0.01)
    np.testing.assert_allclose(table["kappa"], peer["kappa"], atol=0.01)


@pytest.mark.parametrize("name", SAME_CRITERION)
def test_our_optimum_is_no_worse(name):
    case = CASES[name]
    ours, theirs = (
        case.oracle.fit(chosen).criterion(case.method, case.alpha)
        for chosen in (case.tuned.smoothing()["lambda"], lambdas(case, PEER[name]))
    )
    assert ours < theirs + 0.01  # A tenth of a standard error, squared.


@pytest.mark.parametrize("name", [name for name in SAME_CRITERION if CASES[name].method != "reml"])
def test_the_oracles_criterion_is_gss_score(name):
    case = CASES[name]
    value = case.oracle.fit(lambdas(case, PEER[name])).criterion(case.method, case.alpha)
    if case.method == "gcv":
        score = np.exp(value / case.n)
    else:
        y, weights = case.oracle.y, case.oracle.weights
        score = (value / 2 + weights @ (entr(y) + entr(1 - y))) / weights.sum()
    assert score == pytest.approx(PEER[name]["score"], rel=1e-4)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "*" not in case.peer])
def test_tuned_fits_agree(name):
    case = CASES[name]
    assert disagreement(case.tuned, case.data[::STRIDE], posteriors(case, PEER[name]))["mean"]["total"] < 0.15


@pytest.mark.parametrize("name", PROJECTED)
def test_projection_ratio_matches_gss_at_its_default_knots(name):
    fit = PROJECTED[name].tuned
    projection = fit.project(fit.terms[:-1])
    assert projection.ratio == pytest.approx(np.mean(PEER[name]), abs=0.01)
    # The two parts of the divergence add up exactly only under a canonical link.
    canonical = PROJECTED[name].family not in OTHER_INFORMATION
    assert projection.check == pytest.approx(1, abs=0.005 if canonical else 0.05)
