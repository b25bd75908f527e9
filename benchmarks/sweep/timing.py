"""Which cases took far longer than others of their size and kind."""

from functools import cache

import numpy as np
import pandas as pd

import ssanova as ssa

_FACTOR, _LEAST_SECONDS = 10, 1.0


@cache
def warm_up() -> None:
    """Pay for imports and compiled loops before any case is timed."""
    x, z, noise = np.random.default_rng(0).random((3, 9000))
    for family, y in {"gaussian": x + noise, "bernoulli": x > noise}.items():
        fit = ssa.fit("y ~ s(x)*s(z)", {"x": x, "z": z, "y": y}, family=family)
        fit.predict(interval=True)
        fit.summary()


def with_time_verdicts(table: pd.DataFrame) -> pd.DataFrame:
    """Add each case's usual time, from a ridge regression of the others' log times on their features."""
    features = table["features"].str.get_dummies(" ").to_numpy(float)
    design = np.column_stack([np.full(len(table), 10), np.log(table["n"] / 200), features])
    hat = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T).T
    logs = np.log(table["seconds"].clip(lower=1e-3).to_numpy())
    left_out = (logs - design @ (logs @ hat)) / (1 - (design * hat).sum(axis=1))
    slow = (left_out > np.log(_FACTOR)) & (table["seconds"] > _LEAST_SECONDS)
    return table.assign(**{"usual seconds": np.exp(logs - left_out), "outlying time": slow})
