"""Seeded replicates, the peers' cached results on them, and comparisons of power."""

import json
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.peers import cache_path, run_r
from ssanova.support.arrays import Array

LEVEL = 0.05


def generators(label: object, count: int) -> Iterator[np.random.Generator]:
    """A generator for each replicate of an experiment. Asking for more leaves the first ones as they were."""
    return (np.random.default_rng([zlib.crc32(str(label).encode()), index]) for index in range(count))


def peer_results(script: str, replicates: Iterable[pd.DataFrame], **arguments: Any) -> pd.DataFrame:
    """What an R script in this folder makes of each replicate. It runs again only if its inputs change."""
    path = Path(__file__).with_name(script)
    stacked = pd.concat(dict(enumerate(replicates)), names=["replicate"]).reset_index(level=0)
    inputs = path.read_text() + stacked.to_csv(float_format="%.8g") + json.dumps(arguments)
    stored = cache_path("calibration", inputs)
    if not stored.exists():
        stored.write_text(json.dumps(run_r(path, {"data": stacked}, **arguments)))
    return pd.DataFrame(json.loads(stored.read_text()))


def covered(intervals: pd.DataFrame, truth: pd.Series) -> float:
    """The percentage of a prediction's intervals that hold the truth."""
    return 100 * truth.between(intervals["mean_ci_lower"], intervals["mean_ci_upper"]).mean()


def rms(errors: Any) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def power_at_equal_size(null: Array, real: Array) -> dict[str, float]:
    """Compare two tests, each at the threshold that rejects 5% of its own null replicates.

    The arrays have a row for each replicate, and the evidence of this package and of mgcv as columns.
    """

    def powers(null: Array, real: Array) -> Array:
        return 100 * (real > np.quantile(null, 1 - LEVEL, axis=0)).mean(axis=0)

    rng = np.random.default_rng(0)
    resampled = np.array(
        [powers(rng.choice(null, len(null)), rng.choice(real, len(real))) for _ in range(500)]
    )
    ours, theirs = powers(null, real)
    error = float(np.std(resampled[:, 0] / resampled[:, 1]))
    return {"power, %": ours, "mgcv's power, %": theirs, "ratio": ours / theirs, "SE of ratio": error}
