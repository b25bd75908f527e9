"""Store cvxpy's optima of small simulated RKE problems. Run as `python -m tests.reference.rke`."""

import json
from pathlib import Path

from benchmarks.rke_problems import SMALL_PROBLEMS, small_problem, solve_with_cvxpy

if __name__ == "__main__":
    optima = {
        name: solve_with_cvxpy(*small_problem(name)[1:], solver="SCS", eps=1e-8, max_iters=500_000)
        for name in SMALL_PROBLEMS
    }
    Path(__file__).with_suffix(".json").write_text(json.dumps(optima, indent=1) + "\n")
