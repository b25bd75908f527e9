"""Our fit to a draw, and its held-out error beside mgcv's."""

from typing import Any

import numpy as np
from scipy.special import xlogy

import ssanova as ssa
from benchmarks.real_tables.draws import Draw
from benchmarks.seeded import Watch, watched


def held_out_error(draw: Draw, linear: Any) -> float:
    """The mean squared error, or for counts the mean Poisson deviance."""
    y, linear = draw.held_out["y"].to_numpy(), np.asarray(linear, float)
    with np.errstate(over="ignore"):
        if draw.family == "gaussian":
            return float(np.mean((y - linear) ** 2))
        return float(2 * np.mean(xlogy(y, y) - y * linear - y + np.exp(linear)))


def score(
    draw: Draw, mgcv: dict[str, Any], limit: float
) -> tuple[dict[str, Any], Watch, ssa.SSANOVAResults | None]:
    fit, ours, classical = None, np.nan, np.nan
    with watched(limit) as watch:
        fit = ssa.fit(draw.formula(), draw.training, family=draw.family)
        ours = held_out_error(draw, fit.predict(draw.held_out, which="linear"))
    with watched(limit):
        other = ssa.fit(draw.formula(), draw.training, family=draw.family, smoothness="constant")
        classical = held_out_error(draw, other.predict(draw.held_out, which="linear"))
    theirs = held_out_error(draw, mgcv.get("linear", np.nan))
    smooth = draw.held_out[draw.smooth]
    beyond = smooth.lt(draw.training[draw.smooth].min()) | smooth.gt(draw.training[draw.smooth].max())
    record = {
        "seed": draw.seed,
        "table": draw.table,
        "family": draw.family,
        "formula": draw.formula(),
        "columns": ", ".join(map(str, draw.names.values())),
        "n": len(draw.training),
        "rows beyond the range": int(beyond.any(axis=1).sum()),
        "failed": np.isnan(ours),
        "converged": fit is not None and fit.converged,
        "edf": np.nan if fit is None else fit.edf,
        "mgcv's edf": mgcv.get("edf", np.nan),
        "held-out error": ours,
        "mgcv's held-out error": theirs,
        "ratio": ours / theirs,
        "over the classical": ours / classical,
        "seconds": watch.seconds,
        "error": watch.error_text,
        "mgcv's error": mgcv.get("error", ""),
        "warnings": watch.warning_text,
    }
    return record, watch, fit


def record_of(limit: float, pair: tuple[Draw, dict[str, Any]]) -> dict[str, Any]:
    """The part of `score` that is small enough to send back from another process."""
    return score(*pair, limit)[0]
