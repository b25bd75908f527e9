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
    ("Approximation", "BlockSystem"): ("s(x)*re(grade) + re(g)", "gaussian", "reml"),
    ("CrossValidation", "System"): ("s(x) + s(z)", "gaussian", "gcv"),
    ("Laplace", "BlockSystem"): ("s(x) + re(grade)", "poisson", "reml"),
    ("GACV", "System"): ("s(x) + s(z)", "bernoulli", "gacv"),
}


def descendants(kind):
    return {kind.__name__}.union(*map(descendants, kind.__subclasses__()))


def case_of(names):
    terms, family, method = MODELS[names]
    return Case(terms, truth=f"{ADDITIVE} + g / 2 + sin(grade)", family=family, method=method, n=300)


def test_the_models_use_every_implementation():
    assert {first for first, _ in MODELS} == descendants(Approximation) - {"Propagation"}
    assert {second for _, second in MODELS} == descendants(System)


@pytest.mark.parametrize("names", MODELS, ids=", ".join)
def test_an_approximation_ends_at_its_minimum(names):
    case = case_of(names)
    problem, state = case.tuned._fitted.problem(), case.tuned._fitted.estimate.state
    approximation, system = state.rules.approximation, state.system
    assert (type(approximation).__name__, type(system).__name__) == names
    for step in np.kron([[-0.3], [0.3]], np.eye(len(system.rho))):
        moved = system.equations.solved(system.prior, system.rho + step)
        assert approximation.evaluate(problem, state.reml, moved).value > state.value - 0.01
    assert_answers_every_call(case.tuned, case.data)


@pytest.mark.parametrize("names", MODELS, ids=", ".join)
def test_a_factorisation_is_that_of_the_dense_matrix(names):
    system = case_of(names).tuned._fitted.system
    prior, identity = system.prior, np.eye(len(system.solution))
    inverse = system.solve(identity)
    matrix = np.linalg.inv(inverse)
    step = np.cos(np.arange(len(identity)))
    assert step @ matrix @ step == pytest.approx(
        system.equations.norm(step * system.deviations) + step**2 @ prior.penalised
    )
    assert system.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])
    np.testing.assert_allclose(system.diagonal, inverse.diagonal(), atol=1e-10)
    np.testing.assert_allclose(
        system.overlap(), prior.membership @ inverse**2 @ prior.membership.T, atol=1e-8
    )
    np.testing.assert_allclose(system.movement, inverse @ (prior.membership * system.solution).T, atol=1e-8)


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
