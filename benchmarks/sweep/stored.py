"""Predictions kept from one run, to compare another version of the package with."""

from pathlib import Path

import pandas as pd

_KEYS = ["seed", "case", "row"]


def stacked(probes: dict[tuple[int, str], pd.DataFrame]) -> pd.DataFrame:
    """The case's description is in the key, so a seed whose case has changed is not compared."""
    return pd.concat(probes, names=_KEYS)


def gaps(probes: pd.DataFrame, path: Path) -> pd.DataFrame:
    """For each seed, how far the linear predictor and its SE have moved, in units of the stored SE."""
    both = probes.join(pd.read_csv(path, index_col=_KEYS), how="inner", rsuffix="_stored")
    moved = (both[["mean", "mean_se"]] - both[["mean_stored", "mean_se_stored"]].to_numpy()).abs()
    by_seed = moved.div(both["mean_se_stored"], axis=0).groupby("seed")
    return pd.DataFrame(
        {
            "mean gap": by_seed["mean"].mean(),
            "largest gap": by_seed["mean"].max(),
            "largest SE gap": by_seed["mean_se"].max(),
            "SE ratio": (both["mean_se"] / both["mean_se_stored"]).groupby("seed").median(),
        }
    )
