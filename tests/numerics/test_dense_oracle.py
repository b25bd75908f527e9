"""The adaptive basis against the exact kernel solution, at equal smoothing parameters."""

import numpy as np
import pandas as pd
import pytest

import ssanova as ssa
from tests.numerics.agreement import assert_exact, disagreement
from tests.numerics.cases import CASES, CROSSED, DAILY, GLOBE, WAVE, Case

WITHOUT_PEER = {
    "varying coefficient": Case("s(x)*z", truth=f"{WAVE} + 3 * z * cos(5 * x)", measure="data"),
    "varying coefficient, uniform": Case("s(x)*z", truth=f"{WAVE} + 3 * z * cos(5 * x)", skewed=True),
    "four groups": Case("s(x)*g + v", truth=f"{WAVE} + g * cos(5 * x) + v", measure="data"),
    "two factors": Case("s(x)*s(grade)*b", truth=f"{WAVE} * (1 + b) * grade / 4", measure="data"),
    "linear, data": Case('s(x, kind="linear")*b', truth=f"{WAVE} * (1 + b)", measure="data", skewed=True),
    "periodic, data": Case("s(hour, period=24)*s(x)", truth=f"({DAILY}) * (1 + x)", measure="data"),
    "periodic linear": Case('s(hour, period=24, kind="linear")', truth=DAILY),
    "sphere, data": Case('s(lat, lon, kind="sphere")*s(x)', truth=f"({GLOBE}) * (1 + x)", measure="data"),
    "bernoulli": Case("s(x)*s(z)", truth=CROSSED, family="bernoulli", measure="data", skewed=True, n=400),
    "weighted gamma": Case("s(x) + s(z)", family="gamma", weights="w", measure="data"),
    "many rows": Case("s(x)*s(z)", truth=CROSSED, measure="data", skewed=True, n=700),
    "more rows than landmarks": Case("s(x, z)", truth=CROSSED, measure="data", n=700),
}
ALL = CASES | WITHOUT_PEER


@pytest.mark.parametrize("case", ALL.values(), ids=ALL)
def test_fit_and_components_match(case):
    assert case.tuned.converged
    assert_exact(case.tuned, case.oracle, case.new)


@pytest.mark.parametrize("factor", [0.01, 100])
def test_ranks_follow_smoothing_parameters_that_are_given(factor):
    case = CASES["two-way, data"]
    assert_exact(case.at(case.tuned.smoothing()["lambda"] * factor), case.oracle, case.new)


def test_extrapolation_matches():
    case = CASES["additive, data"]
    new = pd.DataFrame({"x": np.linspace(-0.5, 1.5, 9), "z": 0.5, "v": 0.5})
    with pytest.warns(ssa.SSANOVAWarning, match="x"):
        gaps = disagreement(case.tuned, new, case.oracle.fit(case.tuned.smoothing()["lambda"]).posterior(new))
    # The omitted eigenfunctions have slopes at the ends, so they matter more past the data than within it.
    assert gaps.max(axis=None) < 0.1


@pytest.mark.parametrize("truth", ["0 * x", "x", "sin(3 * x) / 3", "sin(9 * x)"])
def test_default_intervals_average_the_exact_posterior_over_the_smoothing_parameter(truth):
    case = Case("s(x)", truth=truth, measure="data", n=120)
    fit, vanishing = case.tuned, np.log(np.trace(case.oracle.K[0]))
    rho = vanishing + np.arange(-16, 8.1, 0.5)
    fits = [case.oracle.fit([np.exp(value)]) for value in rho]
    cost = np.array([found.criterion("reml") for found in fits]) + np.maximum(rho - vanishing, 0)
    means, errors = np.array([found.posterior(case.data)["total"] for found in fits]).transpose(1, 0, 2)
    table = fit.predict(interval=True)
    squares = np.average(
        errors**2 + (means - table["mean"].to_numpy()) ** 2, 0, np.exp((cost.min() - cost) / 2)
    )
    ratio = table["mean_se"] / np.sqrt(squares * fit.df_resid / (fit.df_resid - 2))
    assert ratio.between(0.95, 1.05).all(), ratio.describe()
    if fit.edf < 2.5:  # Here the averaging matters far more than the tolerance.
        assert (table["mean_se"] / fit.get_prediction(smoothing_uncertainty=False).se_mean).max() > 1.15
