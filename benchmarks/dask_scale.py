"""Fit simulated Parquet files that are larger than the workers' memory, and report time and peak memory."""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from scipy.special import expit

import ssanova as ssa

PARTITION_ROWS = 500_000
TERMS = "s(x)*s(z) + s(u) + g"


def simulated(rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    x, u, g = rng.uniform(size=rows), rng.gamma(4, size=rows), rng.integers(3, size=rows)
    z = 0.3 * x + 0.7 * rng.beta(2, 2, rows)
    truth = np.sin(6 * x) + 2 * (z - 0.5) ** 2 + np.cos(3 * x) * np.sin(4 * z) + np.tanh(u - 4) + 0.3 * g
    responses = {"gaussian": truth + rng.normal(size=rows), "bernoulli": rng.random(rows) < expit(truth)}
    levels = pd.Categorical.from_codes(g, ["a", "b", "c"])
    return pd.DataFrame({"x": x, "z": z, "u": u, "g": levels, "truth": truth, **responses})


def peak_megabytes() -> float:
    """Of this process so far. Linux counts in kilobytes."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def measure(client: Client, data: dd.DataFrame, family: str) -> str:
    """A row of the table. The time to predict includes standard errors for every row."""
    workers = set(client.nthreads())
    start, cpu = time.perf_counter(), client.run(time.process_time)
    fit = ssa.fit(f"{family} ~ {TERMS}", data, family=family)
    fitting, spent = (
        time.perf_counter() - start,
        sum(client.run(time.process_time).values()) - sum(cpu.values()),
    )
    start = time.perf_counter()
    found = fit.get_prediction(data, which="linear").summary_frame()
    errors = found["mean"] - data["truth"]
    squares, covered = dd.compute((errors**2).mean(), (errors.abs() < 1.96 * found["mean_se"]).mean())
    predicting = time.perf_counter() - start
    return (
        f"| {family} | {fit.nobs:,} | {fitting:.0f} | {spent:.0f} | {predicting:.0f} | {fit.edf:.0f} "
        f"| {squares**0.5:.4f} | {covered:.1%} | {max(client.run(peak_megabytes).values()):.0f} "
        f"| {peak_megabytes():.0f} | {len(workers - set(client.nthreads()))} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=50, help="of rows")
    parser.add_argument("--workers", type=int, default=2, help="each with one thread and 1 GB")
    parser.add_argument("--families", nargs="+", default=["gaussian", "bernoulli"])
    arguments = parser.parse_args()
    options = {"threads_per_worker": 1, "memory_limit": "1GB", "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}  # Any free port.
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=arguments.workers, **options) as cluster,
        Client(cluster) as client,
    ):
        for number in range(arguments.millions * 1_000_000 // PARTITION_ROWS):
            simulated(PARTITION_ROWS, number).to_parquet(Path(folder, f"part.{number}.parquet"))
        size = sum(path.stat().st_size for path in Path(folder).iterdir()) / 1e9
        print(f"`{TERMS}` on {size:.1f} GB of Parquet, with {arguments.workers} workers of 1 GB\n")
        print(
            "| Family | Rows | Fit, s | Workers' CPU, s | Predict, s | edf | RMSE | 95% coverage "
            "| Worker peak, MB | Client peak, MB | Workers lost |\n" + "|---" * 11 + "|"
        )
        for family in arguments.families:
            print(measure(client, dd.read_parquet(folder), family), flush=True)


if __name__ == "__main__":
    main()
