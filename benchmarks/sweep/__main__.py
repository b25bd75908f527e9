"""Run the sweep: `python -m benchmarks.sweep [--count 5000] [--jobs 2] [--csv out.csv]`, or `--seed N`.

To run another version of the package on the same cases, name its folder in PYTHONPATH.
"""

import argparse
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.seeded import heading, in_processes, seeded_parser
from benchmarks.sweep.generator import NAMES, UNRELEASED, draw_case
from benchmarks.sweep.judge import judge
from benchmarks.sweep.report import report
from benchmarks.sweep.runner import run_seed
from benchmarks.sweep.stored import gaps, stacked
from benchmarks.sweep.timing import with_time_verdicts


def _names(text: str) -> list[str]:
    if unknown := set(text.split(",")) - NAMES:
        raise argparse.ArgumentTypeError(f"{sorted(unknown)} not among {', '.join(sorted(NAMES))}")
    return text.split(",")


def _arguments() -> argparse.Namespace:
    parser = seeded_parser("sweep", 5000)
    parser.add_argument("--without", type=_names, default=[], help="skip cases with any of these features")
    parser.add_argument("--only", type=_names, default=[], help="skip cases that lack any of these features")
    parser.add_argument("--released", action="store_true", help="skip cases that version 0.1.0 cannot state")
    parser.add_argument("--save-predictions", type=Path, help="store each case's linear predictor here")
    parser.add_argument("--against", type=Path, help="compare with predictions stored earlier")
    arguments = parser.parse_args()
    if arguments.released:
        arguments.without += UNRELEASED
    return arguments


def _show(seed: int, limit: float) -> None:
    case = draw_case(seed)
    print(case, case.options, f"dispersion {case.dispersion:g}", case.data.describe().T, sep="\n", flush=True)
    verdict = judge(case, limit)
    print(*(f"{name}: {value}" for name, value in verdict.record.items()), verdict.watch.traceback, sep="\n")
    if verdict.fit is not None:
        print(verdict.fit.smoothing().to_string())
    if verdict.fit is not None and verdict.watch.error is None:
        print(verdict.fit.summary())


def main() -> None:
    arguments = _arguments()
    if arguments.seed is not None:
        _show(arguments.seed, arguments.limit)
        return
    seeds = range(arguments.first, arguments.first + arguments.count)
    run = partial(run_seed, without=arguments.without, only=arguments.only, limit=arguments.limit)
    results = list(filter(None, in_processes(run, seeds, arguments.jobs)))
    if not results:
        raise SystemExit("Every case was skipped.")
    table = with_time_verdicts(pd.DataFrame(record for record, _, _ in results))
    probes = {(record["seed"], case): probe for record, case, probe in results if probe is not None}
    if arguments.against and probes:
        table = table.join(gaps(stacked(probes), arguments.against), on="seed")
    if arguments.save_predictions and probes:
        stacked(probes).to_csv(arguments.save_predictions)
    if arguments.csv:
        table.to_csv(arguments.csv, index=False)
    print(heading(len(table)), report(table), sep="\n\n")


if __name__ == "__main__":
    main()
