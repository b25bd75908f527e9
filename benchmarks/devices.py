"""What each device of the search buys: `python -m benchmarks.devices [--count 600] [--jobs 2]`.

Each is switched off in turn, on the smaller cases of the sweep and on as many real tables.
"""

from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import ssanova as ssa
from benchmarks.peers import markdown_table
from benchmarks.real_tables.draws import draw
from benchmarks.real_tables.scores import held_out_error
from benchmarks.seeded import heading, in_processes, seeded_parser, watched
from benchmarks.sweep.generator import draw_case
from benchmarks.sweep.judge import accuracy, fit_case
from ssanova.fitting.copies import Copies

_MOST_ROWS, _CHANGE = 1_000, 1.2
# What to replace, within the package, to switch each off.
DEVICES: dict[str, dict[str, Any]] = {
    "none": {},
    "jump to an infinite λ": {"solver.search.SMALL_EDF": 0},
    "restarts from profiles": {"solver.tuning.restarts": lambda *_: []},
    "damping of a λ that turns back": {"solver.tuning._UNRESTRAINED_PASSES": np.inf},
    "separation by a smooth term": {"solver.tuning._is_saturated": lambda _: False},
    "barrier against interpolation": {"solver.criteria._CROWDING_PENALTY": 0},
    "floor under GACV's covariation": {"solver.approximations._LEAST_COVARIATION": 0},
    "prior against a long memory": {"solver.series._LONG_MEMORY_COST": 0},
    "copies": {"fitting.noise.find_copies": lambda *_: Copies()},
    "heaps": {"structure.domains.heap_spacing": lambda *_: None},
    "signal in the residuals": {"fitting.omitted._MOST_IN_ALL": 0},
    "stiffening": {"fitting.estimation.stiffened": lambda _, state: state},
    "fences for far values": {"basis.splines._FENCE": np.inf, "basis.splines._CROSSED_FENCE": np.inf},
    "tolerated excess of a rank": {"fitting.ranks._TOLERATED": 1},
}


def _simulated_error(case: Any) -> tuple[float, bool]:
    fit = fit_case(case)
    means = fit.predict(case.complete, interval=True)
    return accuracy(case, means)["error over noise"] ** 2, fit.converged


def _real_error(table: Any) -> tuple[float, bool]:
    fit = ssa.fit(table.formula(), table.training, family=table.family)
    return held_out_error(table, fit.predict(table.held_out, which="linear")), fit.converged


def _records(limit: float, seed: int) -> list[dict[str, Any]]:
    case, records = draw_case(seed), []
    trials = {"real": partial(_real_error, draw(seed))}
    if len(case.data) <= _MOST_ROWS and not case.has("dask"):
        trials["simulated"] = partial(_simulated_error, case)
    for data, trial in trials.items():
        for device, replacements in [("none", {}), *DEVICES.items()]:  # The first fills the caches.
            error, converged = np.nan, False
            with ExitStack() as stack, watched(limit) as watch:
                for name, replacement in replacements.items():
                    stack.enter_context(patch(f"ssanova.{name}", replacement))
                error, converged = trial()
            records.append((data, seed, device, error, not converged, watch.seconds))
    names = ["data", "seed", "device", "error", "failed", "seconds"]
    return [dict(zip(names, record, strict=True)) for record in records]


def _summarised(table: pd.DataFrame) -> pd.DataFrame:
    wide = table.drop_duplicates(["data", "seed", "device"], keep="last").pivot(
        index=["data", "seed"], columns="device"
    )
    ratios = wide["error"].astype(float).div(wide["error", "none"], axis=0)
    columns = {"failed or unconverged": wide["failed"].sum()}
    for data, own in ratios.groupby("data"):
        columns |= {f"{data}: worse": (own > _CHANGE).sum(), f"{data}: better": (own < 1 / _CHANGE).sum()}
    columns["time"] = wide["seconds"].sum() / wide["seconds", "none"].sum()
    return pd.DataFrame(columns).loc[list(DEVICES)].rename_axis("switched off")


def main() -> None:
    arguments = seeded_parser("devices", 600).parse_args()
    seeds = range(arguments.first, arguments.first + arguments.count)
    found = in_processes(partial(_records, arguments.limit), seeds, arguments.jobs)
    table = pd.DataFrame([record for records in found for record in records])
    if arguments.csv:
        table.to_csv(arguments.csv, index=False)
    print(heading(len(table.groupby(["data", "seed"]))), markdown_table(_summarised(table)), sep="\n\n")


if __name__ == "__main__":
    main()
