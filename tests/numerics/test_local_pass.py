"""The sparse pass that large data takes, against the dense one."""

import pytest

import ssanova as ssa
from ssanova.basis import design, rows
from tests.numerics.cases import CROSSED, DAILY, Case


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("s(x)*s(z) + s(v) + g", {"weights": "w"}),
        ("s(x)*s(z) + s(v)*b", {"family": "bernoulli", "measure": "uniform"}),
        ("s(x) + s(z)", {"family": "bernoulli", "method": "gacv"}),
        ('s(hour, period=24)*s(grade) + s(x, kind="linear") + s(z)*v', {"family": "poisson"}),
    ],
)
def test_local_rows_give_the_dense_fit(terms, options, monkeypatch):
    family = options.get("family", "gaussian")
    data = Case("", truth=f"{CROSSED} + ({DAILY}) / 3", family=family, skewed=True, n=2000).data
    dense = ssa.fit(f"y ~ {terms}", data, **options).predict(which="linear", interval=True)
    # So few rows would not repay the local pass, so it has to be forced.
    monkeypatch.setattr(
        design, "row_builder", lambda tensors, length, compiled: rows.LocalRows(tensors, length)
    )
    fit = ssa.fit(f"y ~ {terms}", data, **options)
    assert isinstance(fit._fitted.estimate.tuner.problem.builder, rows.LocalRows)
    gaps = abs(fit.predict(which="linear", interval=True) - dense).div(dense["mean_se"], axis=0)
    assert gaps.max(axis=None) < 0.02
