"""Store gss's fits to the simulated cases, with every row a knot: `python -m tests.reference.gss`."""

import json
from pathlib import Path

import numpy as np

from benchmarks.peers import run_r
from tests.numerics.cases import CASES, PROJECTED

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "exactness.R"
STORED = Path(__file__).with_suffix(".json")
STRIDE = 7
_FAMILIES = {"bernoulli": "binomial", "gamma": "Gamma", "negative_binomial": "nbinomial"}


def run_gss(case, **request):
    """gss's fit on every `stride`-th row, or its ratio for dropping the last term under each of some `seeds`.

    It is given our estimate of a negative binomial's size.
    """
    options = {
        "formula": case.peer,
        "family": _FAMILIES.get(case.family, case.family),
        "method": "m" if case.method == "reml" else "v",
        "alpha": case.alpha or 1,
        "spline": "cubic" if case.measure == "uniform" else "tp",
        "size": 1 / case.tuned.dispersion if case.family == "negative_binomial" else None,
    }
    return run_r(SCRIPT, {"data": case.data}, types=case.types, weights=case.weights, **options, **request)


def lambdas(case, peer):
    """gss's smoothing parameters on our scale. Each of its kernels is a multiple of one of the oracle's."""
    theirs, ours = np.array(peer["covariances"]), case.oracle.K[:, 0, :12]
    cosines = (ours / np.linalg.norm(ours, axis=1)[:, None]) @ theirs.T / np.linalg.norm(theirs, axis=1)
    assert len(ours) == len(theirs)
    assert cosines.max(axis=1).min() > 1 - 1e-7
    return np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)[cosines.argmax(axis=1)]


def posteriors(case, peer):
    """gss's means and standard errors, labelled as ours and on our link."""
    found = dict(zip(["total", *case.tuned.terms], np.array(peer["posteriors"]), strict=True))
    if case.family == "negative_binomial":  # gss models log(size / mean).
        for label, (mean, _) in found.items():
            mean[:] = -mean - (label == "total") * np.log(case.tuned.dispersion)
    return found


def store(path, results):
    """Write numbers to seven digits, a result to a line."""
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.7g}"))
    lines = [
        f"{json.dumps(name)}:{json.dumps(value, separators=(',', ':'))}" for name, value in rounded.items()
    ]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    fits = {name: run_gss(case, stride=STRIDE) for name, case in CASES.items()}
    store(STORED, fits | {name: run_gss(case, seeds=[1, 2, 3]) for name, case in PROJECTED.items()})
