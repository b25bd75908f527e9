"""Coverage of the 95% intervals, and fits on little information."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import ssanova as ssa
from benchmarks.calibration.designs import CLASSIC, DESIGNS, FORMULA, SECOND, TERMS, Design, Effects
from benchmarks.calibration.replication import covered, generators, rms


def coverage(replicates: int = 200) -> pd.DataFrame:
    """The percentage of rows whose interval holds the truth, for the classic test function."""
    return _coverage_table("classic", CLASSIC, replicates)


def second_coverage(replicates: int = 100) -> pd.DataFrame:
    """The same for the second test function."""
    return _coverage_table("second", SECOND, replicates)


def _coverage_table(name: str, effects: Effects, replicates: int) -> pd.DataFrame:
    rows = {str(design): design_coverage(design, effects, replicates, name) for design in DESIGNS}
    return pd.DataFrame(rows).T.rename_axis("design")


def design_coverage(design: Design, effects: Effects, replicates: int, label: str) -> pd.Series:
    """Coverage of the total, of each component that is not zero, and its mean over those components."""
    rows = []
    for rng in generators((label, str(design)), replicates):
        data = design.draw(rng, effects)
        fit = ssa.fit(FORMULA, data, family=design.family)
        row = {"total": covered(fit.get_prediction(which="linear").summary_frame(), data["true_linear"])}
        for name, term in TERMS.items():
            if (truth := data[f"true_{name}"]).any():
                row[term] = covered(fit.get_prediction(terms=[term]).summary_frame(), truth)
        rows.append(row)
    means = pd.DataFrame(rows).mean()
    means["mean of terms"] = means.drop("total").mean()
    return means


def log_normal(replicates: int = 200) -> pd.DataFrame:
    """The effect log x of a log-normal x, whose curvature lies in a sliver of its range."""
    rows = []
    for spread in (0.5, 1.0, 1.5):
        for size in (200, 1500):
            results = []
            for rng in generators(("log-normal", spread, size), replicates):
                effect = rng.normal(size=size)
                data = pd.DataFrame({"x": np.exp(spread * effect), "y": rng.normal(effect)})
                truth, result = pd.Series(effect - effect.mean()), {}
                for term in ("s(x)", "s(np.log(x))"):
                    table = ssa.fit(f"y ~ {term}", data).get_prediction(terms=[term]).summary_frame()
                    result[f"{term}: coverage, %"] = covered(table, truth)
                    result[f"{term}: RMSE"] = rms(table["mean"] - truth)
                results.append(result)
            rows.append({"SD of log x": spread, "n": size, **pd.DataFrame(results).mean()})
    return pd.DataFrame(rows)


def few_rows(replicates: int = 200) -> pd.DataFrame:
    """A fit interpolates if `df_resid` is under 1, or its scale is under 1% of the truth."""
    rows = []
    for formula in ("y ~ s(a) + s(b) + s(c) + s(d)", FORMULA):
        for size in (15, 20, 25):
            results = []
            for rng in generators(("few rows", size), replicates):
                data = Design("uniform", "gaussian", size).draw(rng)
                fit = ssa.fit(formula, data)
                results.append(
                    {
                        "interpolates, %": 100 * (fit.df_resid < 1 or fit.scale < 0.01),
                        "edf": fit.edf,
                        "coverage, %": covered(fit.get_prediction().summary_frame(), data["true_linear"]),
                    }
                )
            rows.append({"formula": f"`{formula}`", "n": size, **pd.DataFrame(results).mean()})
    return pd.DataFrame(rows)


def rare_events(replicates: int = 200) -> pd.DataFrame:
    """Bernoulli data with 1% events, and the classic test function at half its height."""
    rows = []
    for size in (1000, 5000):
        results = []
        for rng in generators(("rare", size), replicates):
            data = Design("uniform", "bernoulli", size).draw(rng)
            truth = data["true_linear"] / 2
            truth += np.log(0.01 / np.exp(truth).mean())
            data["y"] = rng.binomial(1, expit(truth))
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                fit = ssa.fit(FORMULA, data, family="bernoulli")
            results.append(
                {
                    "converged, %": 100 * fit.converged,
                    "warned, %": 100 * bool(caught),
                    "coverage, %": covered(fit.get_prediction(which="linear").summary_frame(), truth),
                    "null s(d) rejected, %": 100 * (fit.anova()["pvalue"]["s(d)"] <= 0.05),
                }
            )
        rows.append({"n": size, **pd.DataFrame(results).mean()})
    return pd.DataFrame(rows)
