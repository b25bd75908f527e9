"""The RMSE of the default fit beside those of gss and mgcv, on the same data."""

import numpy as np
import pandas as pd

import ssanova as ssa
from benchmarks.calibration.designs import DESIGNS, FORMULA, Design
from benchmarks.calibration.replication import generators, peer_results, rms

# gss takes seconds on the larger designs.
_REPLICATES = {200: 40, 600: 24, 1500: 20, 2500: 10}


def accuracy() -> pd.DataFrame:
    """Mean RMSE on the link scale, and its ratio to the better peer's."""
    table = pd.DataFrame({str(design): _compared(design) for design in DESIGNS}).T
    table.loc["mean", ["ratio", "SE of ratio"]] = (
        table["ratio"].mean(),
        rms(table["SE of ratio"]) / np.sqrt(len(table)),
    )
    return table.assign(ratio=table["ratio"].map("{:.3f}".format)).rename_axis("design")


def _compared(design: Design) -> dict[str, float]:
    replicates = [design.draw(rng) for rng in generators(("accuracy", str(design)), _REPLICATES[design.rows])]
    errors = peer_results("accuracy.R", replicates, family=design.family)
    better = errors[errors.mean().idxmin()]
    errors["ssanova"] = [
        rms(ssa.fit(FORMULA, data, family=design.family).predict(which="linear") - data["true_linear"])
        for data in replicates
    ]
    ratio = errors["ssanova"].mean() / better.mean()
    error = (errors["ssanova"] - ratio * better).sem() / better.mean()
    return {"replicates": len(replicates), **errors.mean(), "ratio": ratio, "SE of ratio": error}
