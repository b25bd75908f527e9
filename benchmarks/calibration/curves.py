"""`difference` on repeated curves: false regions, and power beside mgcv with subject curves."""

import numpy as np
import pandas as pd

import ssanova as ssa
from benchmarks.calibration.designs import Curve
from benchmarks.calibration.replication import generators, peer_results, power_at_equal_size
from ssanova.support.arrays import Array

FORMULA = "y ~ s(x)*g + s(x)*re(subject)"
_POINTS = 30
_DIFFERENCES: dict[str, Curve] = {
    "none": np.zeros_like,
    "a bump": lambda x: 0.9 * np.exp(-(((x - 0.5) / 0.15) ** 2)),
    "a shift": lambda x: np.full_like(x, 0.6),
}


def repeated_curves(rng: np.random.Generator, difference: str = "none", subjects: int = 10) -> pd.DataFrame:
    """Two groups whose subjects each have a random level, sine and cosine of SD 0.3. Noise has SD 0.1."""
    x, subject = np.tile(np.linspace(0, 1, _POINTS), subjects), np.repeat(np.arange(subjects), _POINTS)
    level, sine, cosine = rng.normal(0, 0.3, (3, subjects))[:, subject]
    first = subject < subjects / 2
    y = level + (1 + sine) * np.sin(2 * np.pi * x) + cosine * np.cos(2 * np.pi * x)
    y += first * _DIFFERENCES[difference](x) + rng.normal(0, 0.1, len(x))
    return pd.DataFrame(
        {"y": y, "x": x, "g": np.where(first, "a", "b"), "subject": [f"s{i}" for i in subject]}
    )


def reach(data: pd.DataFrame) -> float:
    """The largest difference, in half-widths of its band. There is a region if this exceeds 1."""
    table = ssa.fit(FORMULA, data).difference("x", "g", "a", "b").table
    return (table["mean"].abs() / (table["mean_ci_upper"] - table["mean"])).max()


def false_regions(replicates: int = 500) -> pd.DataFrame:
    """The percentage of null data sets with a region."""
    rows = []
    for subjects, count in ((10, replicates), (30, replicates // 2)):
        draws = (repeated_curves(rng, "none", subjects) for rng in generators(("regions", subjects), count))
        rows.append((subjects // 2, count, 100 * np.mean([reach(data) > 1 for data in draws])))
    return pd.DataFrame(rows, columns=["subjects in a group", "replicates", "with a region, %"])


def difference_power(replicates: int = 150) -> pd.DataFrame:
    """Power at equal size, after the share of data sets in which each package's own band finds a region."""
    reaches = {name: _both_reaches(name, replicates) for name in _DIFFERENCES}
    rows = {}
    for name, found in reaches.items():
        rows[name] = dict(zip(("region, %", "mgcv's region, %"), 100 * (found > 1).mean(axis=0), strict=True))
        if name != "none":
            rows[name] |= power_at_equal_size(reaches["none"], found)
    return pd.DataFrame(rows).T.rename_axis("difference")


def _both_reaches(difference: str, replicates: int) -> Array:
    draws = [repeated_curves(rng, difference) for rng in generators(("curves", difference), replicates)]
    return np.column_stack([list(map(reach, draws)), peer_results("curves.R", draws)["reach"]])
