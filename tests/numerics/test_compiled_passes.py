"""The compiled passes that large data take, against numpy's dense one."""

import numpy as np
import pandas as pd
import pytest

import ssanova as ssa
from ssanova.inference import functional
from ssanova.passes import loading
from ssanova.passes.dense import CompiledRows
from ssanova.passes.local import LocalRows
from ssanova.structure import design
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
    assert isinstance(fit._fitted.problem().builder, LocalRows if builder == "local" else CompiledRows)
    gaps = abs(fit.predict(new, which="linear", interval=True) - dense).div(dense["mean_se"], axis=0)
    assert gaps.max(axis=None) < 0.02


def test_a_large_fit_answers_every_call_as_the_dense_one_does(monkeypatch):
    data = simulated(n=8_000)
    monkeypatch.setattr(loading, "_ROWS_TO_REPAY", 0)

    def answers(fit):
        curves = fit.plot_prediction("x", by="g", col="grade").axes[0].lines
        tables = [fit.components(), fit.effect("s(x):s(z)")["mean_se"], fit.anova()["edf"], fit.resid]
        difference = fit.difference("x", "g", "a", "b", simultaneous=False).table["mean"]
        return [*tables, difference, curves[0].get_ydata(), fit.project(["s(x)", "g"]).ratio]

    formula = "y ~ s(x)*s(z) + s(x)*g + grade"
    compiled = ssa.fit(formula, data)
    assert compiled._fitted.task.compiled
    found = answers(compiled)
    monkeypatch.setattr(loading, "_ROWS_TO_REPAY", np.inf)
    for actual, expected in zip(found, answers(ssa.fit(formula, data)), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-6)


def test_the_loops_load_for_a_series_of_mid_sized_fits_but_not_for_one(monkeypatch):
    monkeypatch.setattr(loading, "_rows_fitted", 0)
    data = simulated(n=40_000)
    compiled = [ssa.fit("y ~ s(x)", data)._fitted.task.compiled for _ in range(7)]
    assert not compiled[0] and compiled[-1]
    assert not ssa.fit("y ~ s(x)", data[:1000])._fitted.task.compiled
