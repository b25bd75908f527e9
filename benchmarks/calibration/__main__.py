"""Run some or all of the simulations: `python -m benchmarks.calibration [parts] [--replicates N]`."""

import argparse
import inspect
from collections.abc import Callable

import pandas as pd

from benchmarks.calibration import (
    accuracy,
    answers,
    checks,
    curves,
    dependence,
    intervals,
    missing,
    misspecified,
    selection,
    significance,
    smoothness,
    subjects,
    variances,
)
from benchmarks.peers import markdown_table

_PARTS: tuple[Callable[..., pd.DataFrame], ...] = (
    intervals.coverage,
    intervals.second_coverage,
    intervals.log_normal,
    intervals.few_rows,
    intervals.rare_events,
    accuracy.accuracy,
    smoothness.learnt_smoothness,
    smoothness.smoothness_beside_mgcv,
    significance.size,
    significance.power,
    misspecified.misspecified,
    misspecified.free_scale,
    selection.selection,
    curves.false_regions,
    curves.difference_power,
    subjects.discrete_effects,
    subjects.few_subjects,
    variances.heritability,
    variances.random_intercepts,
    dependence.dcor,
    dependence.score_dcor,
    missing.qple_eye,
    missing.qple_gaussian,
    missing.qple_random,
    missing.qple_nhanes,
    answers.answers_beside_mgcv,
    answers.answer_coverage,
    answers.slope_coverage,
    answers.nested_size,
    answers.summary_cost,
    checks.false_alarms,
    checks.true_alarms,
)


def main() -> None:
    parts = {part.__name__: part for part in _PARTS}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration")
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"by default all: {', '.join(parts)}")
    parser.add_argument("--replicates", type=int, help="in place of each part's own number")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    for name in arguments.parts:
        part = parts[name]
        counted = arguments.replicates and "replicates" in inspect.signature(part).parameters
        table = part(arguments.replicates) if counted else part()
        print(f"## {name}\n\n{inspect.getdoc(part)}\n\n{markdown_table(table)}\n", flush=True)


if __name__ == "__main__":
    main()
