"""QPLE against the ordinary fit, and against direct maximisation of the observed-data likelihood."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit, log_expit, logsumexp

import ssanova as ssa
from tests.numerics.agreement import disagreement
from tests.numerics.cases import CROSSED, Case, respond
from tests.oracle import Oracle, likelihood


@pytest.mark.parametrize(
    ("family", "method"),
    [("gaussian", "reml"), ("gaussian", "gcv"), ("bernoulli", "reml"), ("bernoulli", "gacv")],
)
def test_nothing_missing_gives_the_ordinary_fit(family, method):
    data = Case("", truth=CROSSED, family=family).data
    ordinary, qple = (
        ssa.fit("y ~ s(x)*s(z) + g", data, family=family, method=method, missing=missing).predict(
            interval=True
        )
        for missing in ("drop", "qple")
    )
    pd.testing.assert_frame_equal(qple, ordinary, rtol=1e-6)


def gapped(family):
    """The binary b depends on x, and is missing more often where the response is high."""
    rng = np.random.default_rng(0)
    x = rng.integers(0, 25, 600) / 24
    b = rng.binomial(1, expit(2 * x - 1))
    y = respond(rng, np.sin(6 * x) + b * (1 + np.cos(5 * x)) - 0.5, family)
    complete = pd.DataFrame({"x": x, "b": np.where(b, "yes", "no"), "y": y})
    return complete, complete.assign(b=complete.b.mask(rng.uniform(size=600) < np.where(y > 0.5, 0.45, 0.2)))


def direct_maximum(fit, complete, data, family):
    """The posterior on a grid, from the mixture's penalised likelihood in f and in the logit model of b."""
    grid = pd.MultiIndex.from_product([["no", "yes"], np.unique(data.x)], names=["b", "x"]).to_frame(
        index=False
    )
    oracle = Oracle(fit.terms, complete, family, "uniform")
    values, vectors = np.linalg.eigh(
        np.tensordot(1 / fit.smoothing()["lambda"], oracle.kernels(grid, grid), 1)
    )
    design = np.hstack([oracle.columns(grid, oracle.terms), vectors * np.sqrt(np.maximum(values, 0))])
    design = block_diag(design, np.zeros((0, 2)))
    penalised = np.r_[np.zeros(oracle.S.shape[1]), np.ones(len(grid)), 0, 0] / fit.scale
    rows = design.reshape(2, len(grid) // 2, -1)[:, np.unique(data.x, return_inverse=True)[1]]
    ruled_out = np.where([data.b == "yes", data.b == "no"], -np.inf, 0)
    regressors, y = np.column_stack([np.ones(len(data)), data.x]), oracle.y

    def loss(parameters):
        logit = regressors @ parameters[-2:]
        deviance, score, *_ = likelihood(family, y, rows @ parameters)
        logs = log_expit([-logit, logit]) - deviance / (2 * fit.scale) + ruled_out
        total = logsumexp(logs, axis=0)
        posterior = np.exp(logs - total)
        gradient = np.tensordot(posterior * score / fit.scale, rows, 2)
        gradient[-2:] = (posterior[1] - expit(logit)) @ regressors
        return penalised @ parameters**2 / 2 - total.sum(), penalised * parameters - gradient

    best = minimize(loss, np.zeros(len(penalised)), jac=True).x
    covariance = np.linalg.inv(approx_fprime(best, lambda parameters: loss(parameters)[1], 1e-6))
    return grid, design @ best, np.sqrt((design @ covariance * design).sum(axis=1)), best[-2:]


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
@pytest.mark.parametrize("terms", ["s(x) + b", "s(x)*b"])
def test_discrete_covariate_gives_the_direct_maximum(terms, family):
    complete, data = gapped(family)
    fit = ssa.fit(
        f"y ~ {terms}", data, family=family, missing="qple", measure="uniform", smoothness="constant"
    )
    grid, mean, error, logit = direct_maximum(fit, complete, data, family)
    gaps = disagreement(fit, grid, {"total": (mean, error)})
    assert (gaps.max() < [0.1, 0.05]).all(), gaps
    np.testing.assert_allclose(fit.covariate_model[["Intercept", "x"]].iloc[0], logit, atol=0.02)
