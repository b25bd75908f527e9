"""Fit a case as a user would, and say what is wrong with the result."""

from dataclasses import dataclass
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

import ssanova as ssa
from benchmarks.seeded import OutOfTime, Watch, watched
from benchmarks.sweep.case import Case
from benchmarks.sweep.excuses import is_justified, is_unfittable

FAULTS = ("raw exception", "false refusal", "out of time", "not finite", "silently unconverged")
FAULTS += ("false warning", "far from the truth")
_PROBED_ROWS = 50
# In units of the noise, a right method's squared error sums to about its degrees of freedom. It may be
# several times that by chance, and the allowance covers the long tail of a χ² with few of them.
_FAR_FACTOR, _SPARE_DF = 4, 10


@dataclass
class Verdict:
    """`record` is the case's row of the table, and `probe` the linear predictor at a few of its rows."""

    record: dict[str, Any]
    watch: Watch
    fit: ssa.SSANOVAResults | None = None
    probe: pd.DataFrame | None = None

    @property
    def faults(self) -> list[str]:
        return [fault for fault in FAULTS if self.record[fault]]


def fit_case(case: Case) -> ssa.SSANOVAResults:
    data = dd.from_pandas(case.data, npartitions=3) if case.has("dask") else case.data
    options = {"context": case.study.context, **case.options}
    fit = ssa.fit(case.formula, data, **options)
    return ssa.fit(case.formula, data, smoothing=fit.smoothing(), **options) if case.has("smoothing") else fit


def judge(case: Case, limit: float | None = None) -> Verdict:
    fit, rows = None, case.complete
    with dask.config.set(scheduler="synchronous"), watched(limit) as watch:
        fit = fit_case(case)
        (means,) = dask.compute(fit.predict(interval=True))
        str(fit.summary())
        probed = rows.iloc[:: -(-len(rows) // _PROBED_ROWS)]
        probe = fit.predict(probed, which="linear", interval=True)[["mean", "mean_se"]]

    record = _described(case) | dict.fromkeys(FAULTS, False) | _outcome(case, watch, fit)
    record |= dict.fromkeys(("edf", "coverage"), np.nan)
    if watch.error is not None or fit is None:
        return Verdict(record, watch, fit)
    means = means.reindex(rows.index)
    record["not finite"] = not np.isfinite(means[["mean", "mean_se"]]).all(axis=None)
    record["not finite"] |= not np.isfinite(probe).all(axis=None)
    return Verdict(record | {"edf": fit.edf} | accuracy(case, means), watch, fit, probe)


def _described(case: Case) -> dict[str, Any]:
    return {
        "seed": case.study.choices.seed,
        "formula": case.formula,
        "n": len(case.data),
        "family": case.family.name,
        "features": " ".join(case.features),
        "well specified": not case.has("misspecified"),
    }


def _outcome(case: Case, watch: Watch, fit: ssa.SSANOVAResults | None) -> dict[str, Any]:
    converged = fit is not None and bool(fit.converged)
    refused, late = isinstance(watch.error, ssa.SSANOVAError), isinstance(watch.error, OutOfTime)
    return {
        "raw exception": watch.error is not None and not refused and not late,
        "refused": refused,
        "false refusal": refused and not is_unfittable(case),
        "out of time": late,
        "unconverged": fit is not None and not converged,
        "silently unconverged": fit is not None and not converged and "converge" not in watch.warning_text,
        "false warning": not all(is_justified(warning, case, converged) for warning in watch.warned),
        "error": watch.error_text,
        "warnings": watch.warning_text,
        "seconds": watch.seconds,
    }


def accuracy(case: Case, means: pd.DataFrame) -> dict[str, Any]:
    """Errors of the mean, with each row weighted by the precision that its family gives it."""
    rows = case.complete
    truth = rows["true_mean"]
    counts = rows[case.options["freq_weights"]] if "freq_weights" in case.options else np.ones(len(rows))
    precision = counts / case.family.variance(truth, case.dispersion)
    if "weights" in case.options:
        precision *= rows[case.options["weights"]]

    def loss(estimate: pd.Series | float) -> float:
        return float((precision * (estimate - truth) ** 2).sum())

    # The noise is measured as it fell, so that a misspecified case is held only to what its data allow.
    noise, fitted = loss(rows["y"]), loss(means["mean"])
    constant = loss(np.average(truth, weights=precision))
    per_df = case.design_effect * noise / counts.sum()
    # Where the signal is too faint to be worth its degrees of freedom, a right method gives it up.
    allowed = _FAR_FACTOR * (min(case.effect.df * per_df, constant) + _SPARE_DF * per_df)
    return {
        "coverage": truth.between(means["mean_ci_lower"], means["mean_ci_upper"]).mean(),
        "error over noise": np.sqrt(fitted / noise),
        "error over constant's": np.sqrt(fitted / (constant + per_df)),
        "error over allowed": np.sqrt(fitted / allowed),
        "far from the truth": fitted > allowed,
        "expected df": case.effect.df,
    }
