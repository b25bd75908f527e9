"""RKE beside cvxpy with SCS, scikit-learn's SMACOF and classical scaling, on simulated problems.

Run as `python -m benchmarks.rke [PART ...]`. The part `scs` takes minutes; the others take seconds.
"""

import argparse
import json
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import pdist

from benchmarks.peers import best_time, markdown_table
from benchmarks.rke_problems import (
    SMALL_PROBLEMS,
    objective,
    points,
    simulate,
    simulate_kinship,
    small_problem,
    solve_with_cvxpy,
)
from ssanova.embedding import pedigree_kernel, rke

TOL = 1e-4


def accuracy() -> pd.DataFrame:
    """The objective against cvxpy's stored optimum."""
    optima = json.loads((Path(__file__).parents[1] / "tests/reference/rke.json").read_text())
    rows = []
    for name in SMALL_PROBLEMS:
        source, table, lam = small_problem(name)
        embedding = rke(source, lam)
        excess = objective(table, embedding.kernel.to_numpy(), lam) / optima[name] - 1
        rows.append((name, len(embedding), len(embedding.eigenvalues), excess, embedding.gap))
    return pd.DataFrame(rows, columns=["problem", "objects", "rank", "above cvxpy", "certified gap"])


def scs() -> pd.DataFrame:
    """280 objects. SCS is timed at the loosest tolerance that brings it within 1e-4 of the optimum."""
    rows = []
    for kind, observed, lam in [("noisy", 0.4, 1.0), ("outliers", 0.2, 5.0), ("noisy", 1.0, 10.0)]:
        table = simulate(kind, 280, observed)
        ours = best_time(partial(rke, table, lam))
        optimum = rke(table, lam, tol=1e-6).objective
        for eps in (1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6):
            start = time.perf_counter()
            excess = solve_with_cvxpy(table, lam, solver="SCS", eps=eps) / optimum - 1
            theirs = time.perf_counter() - start
            if excess <= TOL:
                break
        our_excess = rke(table, lam).objective / optimum - 1
        rows.append((kind, len(table), lam, ours, our_excess, theirs, eps, excess, theirs / ours))
    columns = ["kind", "pairs", "lam", "rke (s)", "rke's excess", "SCS (s)", "eps", "SCS's excess", "ratio"]
    return pd.DataFrame(rows, columns=columns)


def large() -> pd.DataFrame:
    """1,000 objects with 50 pairs each, with λ given and tuned."""
    rows = []
    for kind, lam in [("noisy", 2.0), ("outliers", 2.0), ("noisy", None)]:
        table = simulate(kind, 1000, 0.048)
        start = time.perf_counter()
        embedding = rke(table, lam)
        seconds = time.perf_counter() - start
        rows.append(
            (kind, len(table), lam is None, embedding.lam, seconds, embedding.gap, embedding.dimension)
        )
    return pd.DataFrame(rows, columns=["kind", "pairs", "tuned", "lam", "seconds", "gap", "dimension"])


def pedigree() -> pd.DataFrame:
    """Time and peak memory, beside the size of one n × n array."""
    rows = []
    for families in (720, 2150):
        kinship = simulate_kinship(families)
        tracemalloc.start()
        gap = rke(kinship).gap
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        seconds = [best_time(partial(function, kinship)) for function in (rke, pedigree_kernel)]
        rows.append((len(kinship), *seconds, gap, peak / 1e6, 8e-6 * len(kinship) ** 2))
    columns = ["people", "rke (s)", "pedigree_kernel (s)", "gap", "peak (MB)", "n × n (MB)"]
    return pd.DataFrame(rows, columns=columns)


def robustness() -> pd.DataFrame:
    """Relative RMS error of all distances, with 5% gross outliers and 80% of pairs missing, in 5 runs.

    The peers are told the true dimension, and get the better of two fillings of the matrix.
    """
    rows = []
    for size in (100, 280):
        for seed in range(5):
            table, truth = simulate("outliers", size, 0.2 - 1.6 / size, seed), pdist(points(size, seed))
            fits = [("rke", rke(table).coordinates), *_peer_fits(table, size)]
            errors = [
                (name, np.linalg.norm(pdist(fit) - truth) / np.linalg.norm(truth)) for name, fit in fits
            ]
            rows.append({"objects": size, **dict(sorted(errors, key=lambda each: -each[1]))})
    runs = pd.DataFrame(rows)[["objects", "rke", "SMACOF", "classical"]]
    runs["ratio"] = runs["rke"] / runs[["SMACOF", "classical"]].min(axis=1)
    return runs.groupby("objects").mean().assign(worst_ratio=runs.groupby("objects")["ratio"].max())


def _peer_fits(table: pd.DataFrame, size: int) -> list[tuple[str, np.ndarray]]:
    from sklearn.manifold import ClassicalMDS, smacof

    observed = np.zeros((size, size))
    observed[table["first"], table["second"]] = np.sqrt(table["value"])
    observed += observed.T
    by_mean = np.where(observed > 0, observed, observed[observed > 0].mean()) * (1 - np.eye(size))
    fits = []
    for filled in (by_mean, shortest_path(observed)):
        classical = ClassicalMDS(3, metric="precomputed").fit_transform(filled)
        fits += [("classical", classical), ("SMACOF", smacof(filled, init=classical, n_init=1)[0])]
    return fits


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, scs, large, pedigree, robustness)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"from {', '.join(parts)}; all by default")
    for name in parser.parse_args().parts or parts:
        print(f"### {name}\n\n{markdown_table(parts[name]())}\n", flush=True)
