"""What estimating a dispersion or a correlation costs: `python -m benchmarks.hyperparameter_cost`.

Each fit, on simulated data, is set against one whose parameter is held at the value that was found.
"""

import time
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import ssanova as ssa
from benchmarks.peers import markdown_table
from ssanova.fitting.dataset import Dataset


def _seconds(data: pd.DataFrame, options: dict[str, Any]) -> tuple[float, ssa.SSANOVAResults]:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        fit = ssa.fit("y ~ s(x) + s(z)", data, **options)
        times.append(time.perf_counter() - start)
    return min(times), fit


def _ratio(data: pd.DataFrame, **options: Any) -> float:
    free, fit = _seconds(data, options)
    found, task = fit._fitted.estimate.state.likelihood, Dataset.task
    with (
        patch.object(Dataset, "task", lambda *given: (task(*given)[0], found, None)),
        patch.object(type(found), "hyperparameters", {}),
    ):
        return free / _seconds(data, options)[0]


def main() -> None:
    rows = {}
    for n in (1_000, 20_000):
        rng = np.random.default_rng(0)
        data = pd.DataFrame({"x": np.linspace(0, 1, n), "z": rng.random(n)})
        curve, ratios = np.sin(6 * data["x"]) / 2, {}
        for dispersion in (0.01, 0.3, 1, 5):
            y = rng.poisson(rng.gamma(1 / dispersion, 50 * np.exp(curve) * dispersion))
            ratios[f"dispersion {dispersion}"] = _ratio(data.assign(y=y), family="negative_binomial")
        for correlation in (-0.5, 0, 0.6, 0.95):
            y = curve + lfilter([1], [1, -correlation], rng.normal(size=n)) * np.sqrt(1 - correlation**2)
            ratios[f"ar1 {correlation}"] = _ratio(data.assign(y=y, t=np.arange(n)), ar1="t")
        rows[f"{n:,} rows"] = ratios
    print(markdown_table(pd.DataFrame(rows).rename_axis("parameter")))


if __name__ == "__main__":
    main()
