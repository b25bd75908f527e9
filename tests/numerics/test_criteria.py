"""The criteria's derivatives against finite differences, and their profiles against direct evaluation."""

from functools import cache

import numpy as np
import pytest

import ssanova as ssa
from ssanova.solver.criteria import GCV, REML
from ssanova.solver.exact import Expansion, gacv, laplace
from ssanova.solver.system import System
from tests.numerics.cases import CROSSED, Case

TERMS = ["s(x)*s(z)", "s(x) + re(grade)", "s(x)*re(grade) + re(g)"]


@cache
def tuner_of(terms, family="gaussian"):
    weights = "w" if family in ("gaussian", "binomial", "gamma") else None
    case = Case(terms, truth=f"{CROSSED} + g / 2 + sin(grade)", family=family, weights=weights, n=120)
    return case.tuned._fitted.estimate.tuner


def away_from_the_optimum(tuner):
    return tuner.limits.start + np.cos(np.arange(len(tuner.system.rho)))


def differences(function, rho):
    return np.array(
        [(function(rho + step) - function(rho - step)) / 2e-3 for step in 1e-3 * np.eye(len(rho))]
    )


def gaussian_criterion(tuner, method):
    reml = tuner.reml
    return reml if method == "reml" else GCV(reml.count, reml.has_scale, reml.selection, 1.4)


@pytest.mark.parametrize("method", ["reml", "gcv"])
@pytest.mark.parametrize("terms", TERMS)
def test_gaussian_derivatives(terms, method):
    tuner = tuner_of(terms)
    criterion, rho = gaussian_criterion(tuner, method), away_from_the_optimum(tuner)

    def score(rho):
        return criterion(System(tuner.equations, tuner.problem.prior, rho))

    np.testing.assert_allclose(score(rho).gradient, differences(lambda at: score(at).value, rho), atol=1e-4)
    if method == "reml":
        np.testing.assert_allclose(
            score(rho).hessian, differences(lambda at: score(at).gradient, rho), atol=1e-4
        )


@pytest.mark.parametrize("method", ["laplace", "gacv"])
@pytest.mark.parametrize("family", ["bernoulli", "binomial", "poisson", "gamma", "negative_binomial"])
@pytest.mark.parametrize("terms", [TERMS[0], TERMS[2]])
def test_gradients_that_follow_the_curvature(terms, family, method):
    tuner = tuner_of(terms, family)
    problem, rho = tuner.problem, away_from_the_optimum(tuner)

    def score(rho, about, passes):
        for _ in range(passes):
            system = System(problem.equations(problem.predictor(about)), problem.prior, rho)
            at, about = Expansion(problem, system, about), system.coefficients
        return laplace(at, tuner.reml) if method == "laplace" else gacv(at, tuner.reml, 1.2, 0.7)

    here = score(rho, tuner.system.coefficients, 10)
    expected = differences(lambda at: score(at, here.system.coefficients, 3).value, rho)
    np.testing.assert_allclose(here.gradient, expected, atol=2e-3 * abs(expected).max())


@pytest.mark.parametrize("method", ["reml", "gcv"])
@pytest.mark.parametrize("terms", TERMS)
def test_closed_form_profiles(terms, method):
    tuner = tuner_of(terms)
    criterion, rho = gaussian_criterion(tuner, method), away_from_the_optimum(tuner)
    system = System(tuner.equations, tuner.problem.prior, rho)
    profiles = tuner.limits.profiles(system)
    assert profiles
    for profile in profiles:
        closed = criterion.along(profile)
        for position in range(0, len(closed), 6):
            moved = np.where(np.arange(len(rho)) == profile.subspace, profile.rho[position], rho)
            rise = criterion(System(system.equations, system.prior, moved)).value - criterion(system).value
            assert closed[position] - closed[profile.here] == pytest.approx(rise, abs=1e-4)


def test_leaps_reach_newtons_minimum_in_fewer_steps(monkeypatch):
    data = Case("", truth=CROSSED, n=4000).data
    evaluate, scores = REML.__call__, []
    monkeypatch.setattr(REML, "__call__", lambda *given: scores.append(evaluate(*given)) or scores[-1])
    leaping = ssa.fit("y ~ s(x)*s(z) + s(v)", data).predict(interval=True)
    count = len(scores)
    monkeypatch.setattr(REML, "leap", lambda _, system: np.zeros(len(system.rho)))
    stepping = ssa.fit("y ~ s(x)*s(z) + s(v)", data).predict(interval=True)
    assert count < len(scores) - count
    assert (abs(leaping["mean"] - stepping["mean"]) / stepping["mean_se"]).max() < 0.02
