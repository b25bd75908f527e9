"""What the search assumes of every approximation, hyperparameter and factorisation."""

import numpy as np
import pytest

import ssanova as ssa
from ssanova.solver.approximations import Approximation
from ssanova.solver.system import System
from tests.contracts.calls import assert_answers_every_call
from tests.numerics.cases import ADDITIVE, Case

# A model that ends with each approximation, and one that uses each factorisation.
MODELS = {
    ("Approximation", "System"): ("s(x) + s(z)", "gaussian", "reml"),
    ("Approximation", "RandomSystem"): ("s(x)*re(grade) + re(g)", "gaussian", "reml"),
    ("CrossValidation", "System"): ("s(x) + s(z)", "gaussian", "gcv"),
    ("Laplace", "RandomSystem"): ("s(x) + re(grade)", "gamma", "reml"),
    ("Propagation", "RandomSystem"): ("s(x) + z*re(grade)", "bernoulli", "reml"),
    ("GACV", "System"): ("s(x) + s(z)", "bernoulli", "gacv"),
}


def descendants(kind):
    return {kind.__name__}.union(*map(descendants, kind.__subclasses__()))


def case_of(names):
    terms, family, method = MODELS[names]
    return Case(terms, truth=f"{ADDITIVE} + g / 2 + sin(grade)", family=family, method=method, n=300)


def test_the_models_use_every_implementation():
    assert {first for first, _ in MODELS} == descendants(Approximation)
    assert {second for _, second in MODELS} == descendants(System)


@pytest.mark.parametrize("names", MODELS, ids=", ".join)
def test_an_approximation_ends_at_its_minimum(names):
    case = case_of(names)
    problem, state = case.tuned._fitted.problem(), case.tuned._fitted.estimate.state
    approximation, system = state.rules.approximation, state.system
    assert (type(approximation).__name__, type(system).__name__) == names
    for step in np.kron([[-0.3], [0.3]], np.eye(len(system.rho))):
        moved = system.equations.solved(
            system.prior, np.clip(system.rho + step, state.limits.lower, state.limits.upper)
        )
        assert approximation.evaluate(problem, state.reml, moved).value > state.value - 0.01
    assert_answers_every_call(case.tuned, case.data)


@pytest.mark.parametrize("names", MODELS, ids=", ".join)
def test_a_factorisation_is_that_of_the_dense_matrix(names):
    system = case_of(names).tuned._fitted.system
    identity, step = np.eye(len(system.solution)), np.cos(np.arange(len(system.solution)))
    inverse, penalty = system.solve(identity), system.penalised(identity)
    coefficients, matrix = system.unwhitened(step), np.linalg.inv(inverse)
    assert step @ matrix @ step == pytest.approx(system.equations.norm(coefficients) + step @ penalty @ step)
    assert system.penalty(coefficients) == pytest.approx(step @ penalty @ step)
    assert system.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])
    assert system.edf == pytest.approx(len(step) - np.trace(inverse @ penalty))
    for j, nudge in enumerate(1e-5 * np.eye(len(system.rho))):
        above, below = (system.equations.solved(system.prior, system.rho + side * nudge) for side in (1, -1))
        slope = (below.coefficients - above.coefficients) / 2e-5
        np.testing.assert_allclose(system.unwhitened(system.movement)[:, j], slope, atol=1e-5)
        slope = (above.log_determinant - below.log_determinant) / 2e-5
        assert system.shrinkage[j] - system.sizes[j] == pytest.approx(slope, abs=1e-4)


@pytest.mark.parametrize(
    ("family", "options"), [("negative_binomial", {}), ("gaussian", {"ar1": "v"})], ids=["dispersion", "ar1"]
)
def test_a_hyperparameter_ends_within_its_bounds(family, options):
    data = Case("", family=family, n=300).data
    fit = ssa.fit("y ~ s(x) + s(z)", data, family=family, **options)
    likelihood = fit._fitted.estimate.state.likelihood
    assert likelihood.hyperparameters
    for name, parameter in likelihood.hyperparameters.items():
        value = likelihood.values[name]
        assert parameter.lowest <= value <= parameter.highest
        assert parameter.from_search(parameter.to_search(value)) == pytest.approx(value)
        assert likelihood.changed(name, value / 2).values[name] == value / 2
        assert likelihood.values[name] == value
    assert_answers_every_call(fit, data)
