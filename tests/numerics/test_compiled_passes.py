"""The compiled passes that large data take, against numpy's dense one."""

import numpy as np
import pandas as pd
import pytest

import ssanova as ssa
from ssanova.basis import design
from ssanova.basis.dense import CompiledRows, DenseRows
from ssanova.basis.local import LocalRows
from ssanova.inference import functional
from ssanova.solver import problem
from ssanova.solver.problem import Problem
from tests.numerics.cases import CROSSED, DAILY, Case

pytestmark = pytest.mark.filterwarnings("ignore:Extrapolating")
BUILDERS = {"local": LocalRows, "dense": lambda tensors, length: CompiledRows(tensors)}


def simulated(family="gaussian", n=2000):
    return Case("", truth=f"{CROSSED} + ({DAILY}) / 3", family=family, skewed=True, n=n).data


@pytest.mark.parametrize("builder", BUILDERS)
@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("s(x)*s(z) + s(v) + g", {"weights": "w"}),
        ("s(x)*s(z) + s(v)*b", {"family": "bernoulli", "measure": "uniform"}),
        ("s(x) + s(z)", {"family": "bernoulli", "method": "gacv"}),
        ('s(hour, period=24)*s(grade) + s(x, kind="linear") + s(z)*v', {"family": "poisson"}),
        ("s(x)*s(z)*b + poly(v, 3)*g", {}),
        ("g*b + x", {}),
        ("1", {}),
    ],
)
def test_compiled_rows_give_the_dense_fit(terms, options, builder, monkeypatch):
    data = simulated(options.get("family", "gaussian"))
    new = pd.concat([data, data[:50].assign(x=data.x[:50] * 4 - 1, z=data.z[:50] * 2 - 0.5)])
    dense = ssa.fit(f"y ~ {terms}", data, **options).predict(new, which="linear", interval=True)
    # So few rows would not repay the compiled loops, so they have to be forced.
    for module in (design, functional):
        monkeypatch.setattr(module, "row_builder", lambda tensors, n, _: BUILDERS[builder](tensors, n))
    fit = ssa.fit(f"y ~ {terms}", data, **options)
    assert fit._fitted.estimate.tuner.problem.builder.compiled
    gaps = abs(fit.predict(new, which="linear", interval=True) - dense).div(dense["mean_se"], axis=0)
    assert gaps.max(axis=None) < 0.02


@pytest.mark.parametrize("weights", [None, "w"])
def test_products_that_outlive_a_growth_of_the_ranks_are_right(weights, monkeypatch):
    monkeypatch.setattr(design, "row_builder", lambda tensors, *_: CompiledRows(tensors))
    reuses, knowing = [], CompiledRows.knowing
    monkeypatch.setattr(CompiledRows, "knowing", lambda *given: reuses.append(given) or knowing(*given))
    tuner = ssa.fit("y ~ s(x)*s(z)*s(v)", simulated(n=6000), weights=weights)._fitted.estimate.tuner
    monkeypatch.setattr(design, "row_builder", lambda tensors, *_: DenseRows(tensors))
    afresh = Problem(tuner.problem.basis, tuner.problem.task).equations(None)
    assert reuses
    np.testing.assert_allclose(tuner.equations.dense, afresh.dense, rtol=1e-9, atol=1e-7)


def test_a_large_fit_answers_every_call_as_the_dense_one_does(monkeypatch):
    data = simulated(n=problem.COMPILED_FROM)

    def answers(fit):
        curves = fit.plot_prediction("x", by="g", col="grade").axes[0].lines
        tables = [fit.components(), fit.effect("s(x):s(z)")["mean_se"], fit.anova()["edf"], fit.resid]
        difference = fit.difference("x", "g", "a", "b", simultaneous=False).table["mean"]
        return [*tables, difference, curves[0].get_ydata(), fit.project(["s(x)", "g"]).ratio]

    formula = "y ~ s(x)*s(z) + s(x)*g + grade"
    compiled = ssa.fit(formula, data)
    assert compiled._fitted.estimate.tuner.problem.builder.compiled
    found = answers(compiled)
    monkeypatch.setattr(problem, "COMPILED_FROM", np.inf)
    for actual, expected in zip(found, answers(ssa.fit(formula, data)), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-6)
