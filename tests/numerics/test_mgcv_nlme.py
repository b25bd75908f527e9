"""Against mgcv and nlme, for what gss lacks: REML in every family, dispersion, and AR(1) errors."""

import json

import numpy as np
import pytest

import ssanova as ssa
from tests.numerics.agreement import disagreement
from tests.reference import mgcv, nlme
from tests.reference.gss import STRIDE


@pytest.mark.parametrize("name", mgcv.SPECS)
def test_reml_fit_matches_mgcv(name):
    spec, peer = mgcv.SPECS[name], json.loads(mgcv.STORED.read_text())[name]
    data = mgcv.simulate(**spec)
    fit = ssa.fit(
        "y ~ s(x) + s(z)" + " + re(subject)" * spec["random"],
        data,
        family=spec["family"],
        smoothness="constant",
    )
    gaps = disagreement(fit, data[::STRIDE], {"total": np.array(peer["posterior"])})
    if spec["random"] and spec["family"] == "bernoulli":  # mgcv has the posterior's mode, not its mean.
        assert gaps["mean"].max() < 0.3
        assert fit.variance_components()["variance"].iloc[0] == pytest.approx(peer["variance"], rel=0.1)
        return
    assert gaps["mean"].max() < 0.15
    if spec["random"]:
        assert fit.variance_components()["variance"].iloc[0] == pytest.approx(peer["variance"], rel=0.02)
    if peer["dispersion"]:
        assert fit.dispersion == pytest.approx(peer["dispersion"], rel=0.02)


@pytest.mark.parametrize("name", nlme.SPECS)
def test_autoregressive_errors_match_nlme(name):
    spec, peer = nlme.SPECS[name], json.loads(nlme.STORED.read_text())[name]
    shuffled = nlme.simulate(**spec).sample(frac=1, random_state=0)
    formula = "y ~ x + time" + " + re(series)" * spec["random"]
    fit = ssa.fit(formula, shuffled, weights="w", ar1=("series", "time"))
    assert fit.ar1 == pytest.approx(peer["ar1"], abs=0.002)
    assert fit.scale == pytest.approx(peer["scale"], rel=0.005)
    assert (abs(fit.params - peer["params"]) / peer["bse"]).max() < 0.01
    np.testing.assert_allclose(fit.bse, peer["bse"], rtol=0.005)
