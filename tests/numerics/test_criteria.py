"""The criteria's derivatives against finite differences, and their profiles against direct evaluation."""

from functools import cache

import numpy as np
import pytest

from ssanova.solver.approximations import GACV, Laplace
from ssanova.solver.criteria import GCV, REML
from ssanova.solver.problem import Predictor
from ssanova.solver.reweighting import reweighted
from tests.numerics.cases import CROSSED, Case

TERMS = ["s(x)*s(z)", "s(x) + re(grade)", "s(x)*re(grade) + re(g)"]


@cache
def fitted(terms, family="gaussian"):
    weights = "w" if family in ("gaussian", "binomial", "gamma") else None
    case = Case(terms, truth=f"{CROSSED} + g / 2 + sin(grade)", family=family, weights=weights, n=120)
    return case.tuned._fitted


def away_from_the_optimum(state):
    return state.limits.start + np.cos(np.arange(len(state.system.rho)))


def differences(function, rho):
    return np.array(
        [(function(rho + step) - function(rho - step)) / 2e-3 for step in 1e-3 * np.eye(len(rho))]
    )


def gaussian_criterion(state, method):
    reml = state.reml
    return reml if method == "reml" else GCV(reml.noise, reml.selection, 1.4)


@pytest.mark.parametrize("method", ["reml", "gcv"])
@pytest.mark.parametrize("terms", TERMS)
def test_gaussian_derivatives(terms, method):
    state = fitted(terms).estimate.state
    criterion, rho = gaussian_criterion(state, method), away_from_the_optimum(state)

    def score(rho):
        return criterion(state.system.equations.solved(state.system.prior, rho))

    np.testing.assert_allclose(score(rho).gradient, differences(lambda at: score(at).value, rho), atol=1e-4)
    if method == "reml" and "re(" not in terms:  # Random terms have the average information instead.
        np.testing.assert_allclose(
            score(rho).hessian, differences(lambda at: score(at).gradient, rho), atol=1e-4
        )


@pytest.mark.parametrize("method", ["laplace", "gacv"])
@pytest.mark.parametrize("family", ["bernoulli", "binomial", "poisson", "gamma", "negative_binomial"])
@pytest.mark.parametrize("terms", [TERMS[0], TERMS[2]])
def test_gradients_that_follow_the_curvature(terms, family, method):
    problem, state = fitted(terms, family).problem(), fitted(terms, family).estimate.state
    approximation, rho = Laplace() if method == "laplace" else GACV(1.2, 0.7), away_from_the_optimum(state)
    equations = problem.equations(state.likelihood.exact, Predictor(problem, state.system.coefficients))
    reml = REML(state.reml.noise.held(0.8), state.reml.selection)

    def score(rho, near):
        system = reweighted(problem, near.equations.solved(near.prior, rho), 1.0, 1e-14)
        return approximation.evaluate(problem, reml, system)

    here = score(rho, equations.solved(state.system.prior, state.system.rho))
    expected = differences(lambda at: score(at, here.system).value, rho)
    np.testing.assert_allclose(here.gradient, expected, atol=2e-3 * abs(expected).max())


@pytest.mark.parametrize("method", ["reml", "gcv"])
@pytest.mark.parametrize("terms", TERMS)
def test_closed_form_profiles(terms, method):
    state = fitted(terms).estimate.state
    criterion, rho = gaussian_criterion(state, method), away_from_the_optimum(state)
    system = state.system.equations.solved(state.system.prior, rho)
    profiles = state.limits.profiles(system)
    assert profiles
    for profile in profiles:
        closed = criterion.along(profile)
        for position in range(0, len(closed), 6):
            moved = np.where(np.arange(len(rho)) == profile.subspace, profile.rho[position], rho)
            rise = criterion(system.equations.solved(system.prior, moved)).value - criterion(system).value
            assert closed[position] - closed[profile.here] == pytest.approx(rise, abs=1e-4)
