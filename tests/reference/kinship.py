"""Store kinship2's coefficients for a simulated inbred pedigree: `python -m tests.reference.kinship`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.kinship import SCRIPT
from benchmarks.peers import run_r


def inbred_pedigree():
    """Two closed herds with overlapping generations. Odd ids are male, and 0 is an unknown parent."""
    rng = np.random.default_rng(0)
    rows = []
    for family in (1, 2):
        ids = 100 * family + np.arange(1, 25)
        for born, person in enumerate(ids):
            parents = [rng.choice(ids[side:born:2][-5:]) if born >= 6 else 0 for side in (0, 1)]
            rows.append([person, *parents, family, 2 - person % 2])
    return pd.DataFrame(rows, columns=["person", "father", "mother", "family", "sex"])


if __name__ == "__main__":
    peer = run_r(SCRIPT, {"pedigree": inbred_pedigree()}, repeats=1)
    stored = {name: peer[name] for name in ("people", "pairs")}
    Path(__file__).with_suffix(".json").write_text(json.dumps(stored) + "\n")
