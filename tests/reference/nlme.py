"""Store nlme's fits to simulated series with AR(1) errors: `python -m tests.reference.nlme`."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers import run_r
from tests.reference.gss import store

STORED = Path(__file__).with_suffix(".json")
_PLAIN = {"correlation": 0.7, "whole": True, "weighted": False, "random": False}
SPECS = {
    "gaps": _PLAIN,
    "negative": _PLAIN | {"correlation": -0.5},
    "continuous time": _PLAIN | {"whole": False},
    "weights": _PLAIN | {"weighted": True},
    "random intercepts": _PLAIN | {"random": True},
}


def simulate(correlation, whole, weighted, random):
    """Twelve series, each seen at 25 of 40 times."""
    rng, series = np.random.default_rng(0), []
    for number in range(12):
        time = np.sort(rng.choice(40, 25, replace=False) if whole else rng.uniform(0, 40, 25))
        x, w = rng.normal(size=25), rng.integers(1, 5, 25) ** int(weighted)
        errors = np.linalg.cholesky(correlation ** abs(time[:, None] - time)) @ rng.normal(size=25)
        y = 0.5 * x + 0.02 * time + errors / np.sqrt(w) + random * rng.normal()
        series.append(pd.DataFrame({"series": f"s{number}", "time": time, "x": x, "w": w, "y": y}))
    return pd.concat(series, ignore_index=True)


if __name__ == "__main__":
    frames = {name: simulate(**spec) for name, spec in SPECS.items()}
    store(STORED, run_r(STORED.with_suffix(".R"), frames, specs=SPECS))
