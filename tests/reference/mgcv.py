"""Store mgcv's REML fits to simulated data: `python -m tests.reference.mgcv`."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers import run_r
from tests.numerics.cases import ADDITIVE, respond
from tests.reference.gss import STRIDE, store

STORED = Path(__file__).with_suffix(".json")
SPECS = {
    family + " with subjects" * random: {"family": family, "random": random}
    for family in ("gaussian", "bernoulli", "poisson", "gamma", "negative_binomial")
    for random in (False, True)
}


def simulate(family, random):
    rng = np.random.default_rng(0)
    x, z, subject = rng.integers(0, 30, (3, 400))
    data = pd.DataFrame({"x": x / 29, "z": z / 29, "subject": [f"s{k}" for k in subject]})
    eta = data.eval(ADDITIVE).to_numpy() + random * rng.normal(0, 0.7, 30)[subject]
    return data.assign(y=respond(rng, eta, family))


if __name__ == "__main__":
    frames = {name: simulate(**spec) for name, spec in SPECS.items()}
    store(STORED, run_r(STORED.with_suffix(".R"), frames, specs=SPECS, stride=STRIDE))
