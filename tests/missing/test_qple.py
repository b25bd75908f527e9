"""What QPLE does with rows, and its covariate model. Its exactness is tested with the numerics."""

import numpy as np
import pandas as pd
import pytest

import ssanova as ssa
from ssanova.missing import quadrature


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    z = rng.normal(size=1500)
    x = 3 + 0.8 * z + 0.5 * rng.normal(size=1500)
    y = np.sin(x) + z + 0.5 * rng.normal(size=1500)
    # Whether x is missing depends on the response, which biases the complete rows.
    return pd.DataFrame({"y": y, "z": z, "x": np.where(rng.random(1500) < 0.6 * (y > 0), np.nan, x)})


@pytest.fixture(scope="module")
def fit(data):
    return ssa.fit("y ~ s(x) + z", data, missing="qple")


def test_the_covariate_model_recovers_the_regression(fit):
    found = fit.covariate_model.loc["x", ["Intercept", "z", "sd"]].to_numpy(float)
    np.testing.assert_allclose(found, [3, 0.8, 0.5], atol=0.05)  # About three standard errors.


def test_a_row_with_a_gap_is_averaged_over_that_model(fit):
    model = fit.covariate_model.loc["x"]
    steps = np.linspace(-3, 3, 201)
    grid = pd.DataFrame({"z": 0.2, "x": model["Intercept"] + 0.2 * model["z"] + model["sd"] * steps})
    expected = np.average(fit.predict(grid), weights=np.exp(-(steps**2) / 2))
    assert fit.predict(pd.DataFrame({"z": [0.2], "x": np.nan})).item() == pytest.approx(expected, abs=0.005)


def test_only_a_missing_response_drops_a_row(data, fit):
    gapped = data.assign(y=data["y"].mask(data.index < 10))
    assert (fit.nobs, ssa.fit("y ~ x + z", gapped, missing="qple").nobs) == (1500, 1490)


def test_a_covariate_that_was_never_observed_is_refused(data):
    with pytest.raises(ssa.SSANOVAError, match="'x' has no observed value"):
        ssa.fit("y ~ s(x) + z", data.assign(x=np.nan), missing="qple")


def test_too_many_nodes_are_refused(data, monkeypatch):
    monkeypatch.setattr(quadrature, "MAX_NODES", 2_000)
    with pytest.raises(ssa.SSANOVAError, match="quadrature nodes; the limit is 2,000"):
        ssa.fit("y ~ s(x) + z", data, missing="qple")
