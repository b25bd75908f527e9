"""How near a fit is to the oracle's, or to a peer's."""

import numpy as np
import pandas as pd


def disagreement(fit, new, expected):
    """The worst gaps from `expected` means and standard errors, both in units of the standard error.

    Where a component's standard error pinches to zero, a fifth of its typical value stands in for it. A
    component that has been shrunk away is measured against a tenth of the total's.
    """
    gaps, total = {}, np.median(expected["total"][1])
    for label, (mean, error) in expected.items():
        terms = None if label == "total" else [label]
        ours = fit.get_prediction(new, terms, "linear", smoothing_uncertainty=False).summary_frame()
        unit = np.maximum(error, max(np.median(error) / 5, total / 10))
        gaps[label] = np.max(np.abs(ours[["mean", "mean_se"]].to_numpy().T - [mean, error]) / unit, axis=1)
        assert np.isfinite(gaps[label]).all(), label
    return pd.DataFrame(gaps, ["mean", "se"]).T


def assert_exact(fit, oracle, new):
    """At the fit's smoothing parameters: means within 0.1 of a standard error, and the errors within 5%."""
    gaps = disagreement(fit, new, oracle.fit(fit.smoothing()["lambda"], fit.dispersion).posterior(new))
    assert (gaps.max() < [0.1, 0.05]).all(), f"\n{gaps}\n{fit.smoothing()}"


def assert_optimal(fit, oracle):
    """No change of one smoothing parameter lowers the exact REML criterion by (0.15 standard errors)²."""
    lambdas = fit.smoothing()["lambda"].to_numpy()
    steps = np.kron([[-0.2], [0.2]], np.eye(len(lambdas)))
    lowest = min(oracle.fit(lambdas * np.exp(step)).criterion("reml") for step in steps)
    assert oracle.fit(lambdas).criterion("reml") - lowest < 0.15**2
