"""`select=True` with four real terms among twenty."""

import numpy as np
import pandas as pd

import ssanova as ssa
from benchmarks.calibration.designs import CLASSIC, SECOND
from benchmarks.calibration.replication import generators

_ROWS, _TERMS, _KEPT_EDF = 500, 20, 0.5
_REAL_EFFECTS = {"classic, and a line": (*CLASSIC.curves[:3], lambda x: x), "second": SECOND.curves}


def selection(replicates: int = 50) -> pd.DataFrame:
    """A term is kept if its edf is at least 0.5."""
    names = [f"x{number}" for number in range(_TERMS)]
    formula, rows = "y ~ " + " + ".join(f"s({name})" for name in names), {}
    for label, curves in _REAL_EFFECTS.items():
        kept = []
        for rng in generators(("selection", label), replicates):
            data = pd.DataFrame(rng.random((_ROWS, _TERMS)), columns=names)
            data["y"] = rng.normal(sum(curve(data[name]) for curve, name in zip(curves, names, strict=False)))
            edf = ssa.fit(formula, data, select=True).smoothing().groupby("term", sort=False)["edf"].sum()
            kept.append(edf >= _KEPT_EDF)
        real, null = np.hsplit(np.array(kept), [len(curves)])
        rows[label] = {
            "all 4 kept, %": 100 * real.all(axis=1).mean(),
            "dropped, of the other 16": (~null).sum(axis=1).mean(),
        }
    return pd.DataFrame(rows).T.rename_axis("real effects")
