"""Distance correlation beside R's energy and the PyPI package dcor: `python -m benchmarks.dcor_speed`."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers import best_time, markdown_table, run_r
from ssanova.datasets import mortality
from ssanova.dependence import Distances, dcor, dcor_table, dcor_test
from ssanova.pedigree import Kinship
from ssanova.support.ids import locate_ids


def energy(blocks: dict, pairs: list[tuple[str, str]], permutations: int = 0) -> pd.DataFrame:
    """energy's `dcor` and `seconds` for each pair of blocks, whose rows must correspond."""
    frames = {name: pd.DataFrame(_plain(block)) for name, block in blocks.items()}
    distances = [name for name, block in blocks.items() if isinstance(block, Distances | Kinship)]
    x, y = zip(*pairs, strict=True)
    script = Path(__file__).with_name("dcor.R")
    return pd.DataFrame(run_r(script, frames, x=x, y=y, distances=distances, permutations=permutations))


def _plain(block: object) -> object:
    if isinstance(block, Kinship):
        return block.distances()
    return block.matrix if isinstance(block, Distances) else block


def cohort(size: int) -> tuple[pd.DataFrame, Kinship]:
    """The simulated mortality study with its true effects, and its subjects' kinship in row order."""
    data, pedigree = mortality(size, truth=True)
    kinship = Kinship.from_pedigree(pedigree, "person", "father", "mother")
    return data.set_index("person"), kinship.subset(locate_ids(data["person"], kinship.ids, "the kinship"))


def against_energy(size: int) -> list[dict]:
    data, kinship = cohort(size)
    blocks = {
        "mortality": data["deathage"],
        "lifestyle": data[["true_edu", "true_bmi", "true_smoke", "true_inc"]],
        "disease": data[["true_diabetes", "true_cancer", "true_heart", "true_kidney"]],
        "pedigree": kinship,
    }
    x, y = np.random.default_rng(0).normal(size=(2, size, 4))
    peer = energy(blocks | {"x": x, "y": y}, [*combinations(blocks, 2), ("x", "y")], 999)
    runs = {
        "six pairs, 999 permutations": (lambda: dcor_table(blocks).table["dcor"], peer[:6]),
        "4 × 4 columns, 999 permutations": (lambda: dcor_test(x, y).statistic, peer[6:]),
    }
    return [
        _row(task, size, run, "energy", theirs["dcor"].to_numpy(), theirs["seconds"].sum())
        for task, (run, theirs) in runs.items()
    ]


def against_dcor(size: int) -> dict:
    import dcor as peer

    x, noise = np.random.default_rng(0).normal(size=(2, size))
    y = x**2 + 3 * noise
    runs = {name: partial(peer.distance_correlation, x, y, method=name) for name in ("avl", "mergesort")}
    times = {name: best_time(run, 2) for name, run in runs.items()}
    name = min(times, key=times.__getitem__)
    return _row("two scalars", size, lambda: dcor(x, y), f"dcor ({name})", runs[name](), times[name])


def _row(task: str, size: int, run, peer: str, theirs, their_seconds: float) -> dict:
    difference, seconds = np.max(np.abs(run() - theirs)), best_time(run)
    return {
        "task": task,
        "rows": size,
        "seconds": seconds,
        "peer": peer,
        "peer's seconds": their_seconds,
        "speed-up": their_seconds / seconds,
        "largest difference": difference,
    }


def large_statistic() -> dict:
    """To be run in a process of its own, whose peak memory then includes Python and every import."""
    x, y = np.random.default_rng(0).normal(size=(2, 50_000, 4))
    seconds = best_time(lambda: dcor(x, y), 1)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"task": "4 × 4 columns, statistic", "rows": len(x), "seconds": seconds, "peak MB": megabytes}


if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        large = pool.submit(large_statistic).result()
    rows = [row for size in (200, 500, 2400) for row in against_energy(size)]
    rows += [against_dcor(size) for size in (10_000, 100_000, 1_000_000)]
    print(markdown_table(pd.DataFrame(rows)), markdown_table(pd.DataFrame([large])), sep="\n\n")
