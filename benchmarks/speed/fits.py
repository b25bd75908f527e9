"""A fit plus standard errors on 1,000 rows, beside each peer at equal accuracy."""

import multiprocessing
import os
import warnings
from pathlib import Path
from time import perf_counter
from unittest.mock import patch

import numpy as np
import pandas as pd

import ssanova as ssa
from benchmarks.peers import best_time, run_r
from benchmarks.speed import data as simulate

HERE = Path(__file__).parent
SIZES, CROSSED_SIZES = [10, 15, 20, 30, 45], [5, 6, 8, 10, 13]
PATIENCE = 45  # Seconds, for a Python peer's whole search.
MAINS = ["x0", "x1", "x2", "x3"]


def timed(function):
    """The result, and the best time: of several runs if they are short."""
    start = perf_counter()
    result = function()
    first = perf_counter() - start
    return result, first if first > 3 else min(first, best_time(function, 20 if first < 0.3 else 2))


def rmse(fitted, new):
    return float(np.sqrt(np.mean((np.asarray(fitted) - new["f"]) ** 2)))


def ours(formula, data, new, **options):
    def run():
        return ssa.fit(formula, data, **options).get_prediction(new, which="linear").summary_frame()["mean"]

    fitted, seconds = timed(run)
    return seconds, rmse(fitted, new)


def r_peer(peer, terms, data, new, family, target, extra=(), skip=0):
    sizes = {"sizes": SIZES[skip:], "crossed_sizes": CROSSED_SIZES[skip:]}
    arguments = {
        "peer": peer,
        "terms": terms,
        "extra": list(extra),
        "family": family,
        "rmse": target,
        **sizes,
    }
    # bam's own threads need a single-threaded BLAS.
    with patch.dict(os.environ, {"OPENBLAS_NUM_THREADS": "1"} if peer == "bam" else {}):
        found = run_r(HERE / "fit.R", {"data": data, "new": new}, **arguments)
    return found["seconds"], found["rmse"]


def python_peer(*arguments, skip=0):
    """The seconds and RMSE, from a process that can be stopped."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply_async(_python_peer, (*arguments, skip)).get(PATIENCE)


def _python_peer(peer, terms, data, new, family, target, skip):
    warnings.filterwarnings("ignore", "k for predictor")  # mgcv-rust, on a variable with few values.
    warnings.filterwarnings("ignore", "model: smooth term")  # gamfit, on any interaction.
    family = "binomial" if family == "bernoulli" else family

    def rust(k, _):
        import mgcv_rust

        fit = mgcv_rust.Gam(k_default=k, family=family).fit(data[terms], data["y"])
        fit.predict_ci(new[terms])
        return fit.predict(new[terms], scale="link")

    def gamfit(k, crossed_k):
        import gamfit

        smooths = [
            f"ti({term.replace(':', ', ')}, k={crossed_k})" if ":" in term else f"s({term}, k={k})"
            for term in terms
        ]
        fit = gamfit.fit(data, "y ~ " + " + ".join(smooths), family=family)
        return fit.predict(new, interval=0.95)["linear_predictor_plugin"]

    run = {"mgcv-rust": rust, "gamfit": gamfit}[peer]
    for sizes in list(zip(SIZES, CROSSED_SIZES, strict=True))[skip:]:
        try:
            fitted, seconds = timed(lambda sizes=sizes: run(*sizes))
        except Exception as error:
            raise ChildProcessError(repr(error)) from None  # The peers' own errors may not pickle.
        if rmse(fitted, new) <= 1.05 * target or seconds > 2:
            break
    return seconds, rmse(fitted, new)


def beside(name, terms, data, new, family, peers, skip=0):
    """A row for each peer. `skip` passes over basis sizes that are plainly too small."""
    formula = "y ~ " + " + ".join(":".join(f"s({x})" for x in term.split(":")) for term in terms)
    seconds, error = ours(formula, data, new, family=family)
    for peer in peers:
        run = python_peer if peer in ("mgcv-rust", "gamfit") else r_peer
        try:
            found = run(peer, terms, data, new, family, error, skip=skip)
        except multiprocessing.TimeoutError:
            yield row(name, len(data), seconds, f"{peer}, stopped after {PATIENCE} s")
        except ChildProcessError as failure:
            print(failure)
            yield row(name, len(data), seconds, f"{peer}, which failed")
        else:
            yield row(name, len(data), seconds, peer, *found, error)


def row(name, n, seconds, peer=None, peer_seconds=np.nan, peer_error=np.nan, error=np.nan):
    measured = {"seconds": seconds, "peer": peer, "peer's seconds": peer_seconds}
    return {
        "call": name,
        "rows": n,
        **measured,
        "speed-up": peer_seconds / seconds,
        "peer's RMSE / ours": peer_error / error,
    }


def four_terms(design, n, peers, skip=0):
    for family in ("gaussian", "bernoulli"):
        for crossed in (False, True):
            data, new = (
                simulate.four_terms(design, size, crossed, family, seed)
                for seed, size in enumerate([n, 1000])
            )
            name = f"fit: {design}, {family}, {'interaction' if crossed else 'additive'}"
            chosen = [peer for peer in peers if not (peer == "mgcv-rust" and crossed)]  # It has none.
            yield from beside(name, MAINS + ["x0:x1"] * crossed, data, new, family, chosen, skip)


def compile_loops():
    """So that no timing includes it, unless it says so."""
    data = simulate.three_way(10_000)
    for formula in ("y ~ s(x0)*s(x1)", "y ~ s(x0)*s(x1)*s(x2)"):
        ssa.fit(formula, data).get_prediction()


def small():
    yield from four_terms("uniform", 500, ["gss", "bam", "mgcv-rust"])


def medium():
    yield from four_terms("uniform", 10_000, ["bam"])
    yield from four_terms("skewed", 10_000, ["bam"])
    yield from four_terms("skewed", 100_000, ["bam"])


def seeds():
    """The closest race, on other samples."""
    for family in ("gaussian", "bernoulli"):
        for seed in (2, 4, 6, 8):
            sets = (
                simulate.four_terms("skewed", n, True, family, seed + k) for k, n in enumerate([10_000, 1000])
            )
            yield from beside(
                f"fit: skewed, {family}, interaction, seed {seed}", [*MAINS, "x0:x1"], *sets, family, ["bam"]
            )


def slow_peers():
    yield from four_terms("uniform", 10_000, ["gam", "gamfit", "gss"], skip=1)


def python_peers():
    yield from four_terms("skewed", 100_000, ["gamfit"])
    yield from four_terms("skewed", 1_000_000, ["mgcv-rust", "gamfit"], skip=1)


def large():
    yield from four_terms("skewed", 1_000_000, ["bam"], skip=1)


def interactions():
    names = [f"x{k}" for k in range(10)]
    pairs = [f"{a}:{b}" for position, a in enumerate(names) for b in names[position + 1 :]]
    sets = simulate.ten_variables(10_000), simulate.ten_variables(1000, seed=1)
    yield from beside("fit: ten variables, 45 interactions", names + pairs, *sets, "gaussian", ["bam"])
    terms = ["x0", "x1", "x2", "x0:x1", "x0:x2", "x1:x2", "x0:x1:x2"]
    sets = simulate.three_way(10_000), simulate.three_way(1000, seed=1)
    yield from beside("fit: three-way interaction", terms, *sets, "gaussian", ["bam"])


def real():
    """NHANES has no known truth, so bam keeps its default sizes."""
    columns = {"age": "x0", "bmi": "x1", "chol": "x2", "hdl": "x3"}
    survey = ssa.datasets.nhanes().dropna(subset=[*columns, "sysbp"])
    data = survey[list(columns)].rename(columns=columns).assign(y=survey["sysbp"])
    new, terms = data[:1000].assign(f=0), [*MAINS, "x0:x1"]
    seconds, _ = ours("y ~ s(x0)*s(x1) + s(x2) + s(x3)", data, new)
    yield row(
        "fit: NHANES blood pressure, interaction",
        len(data),
        seconds,
        "bam",
        r_peer("bam", terms, data, new, "gaussian", 1e9)[0],
    )


def random_terms():
    data = simulate.subject_curves(200)
    seconds, error = ours("y ~ s(x)*re(subject)", data, data[:1000])
    peer = r_peer(
        "bam", ["x"], data, data[:1000], "gaussian", error, extra=["s(x, subject, bs = 'fs', k = K)"]
    )
    yield row("fit: random curves, 200 subjects", len(data), seconds, "bam", *peer, error)

    data, pedigree = ssa.datasets.mortality(2400)
    kinship = ssa.Kinship.from_pedigree(pedigree, "person", "father", "mother")
    formula = "deathage ~ s(baseage)*s(edu) + s(bmi) + smoke + ped(kinship)"
    seconds, _ = ours(formula, data, data[:1000].assign(f=0), context={"kinship": kinship})
    entries = kinship.subset(kinship.ids.get_indexer(data["person"])).matrix.tocoo()
    pairs = pd.DataFrame({"row": entries.row, "column": entries.col, "phi": entries.data})
    peer = run_r(HERE / "pedigree.R", {"data": data, "kinship": pairs})
    yield row("fit: mortality with ped", len(data), seconds, "bam", peer["seconds"])
