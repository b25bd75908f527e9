"""One seed's work. It is apart from `__main__`, which spawned processes cannot import."""

from typing import Any

import pandas as pd

from benchmarks.sweep.generator import draw_case
from benchmarks.sweep.judge import judge
from benchmarks.sweep.timing import warm_up


def run_seed(
    seed: int, without: list[str], only: list[str], limit: float
) -> tuple[dict[str, Any], str, pd.DataFrame | None] | None:
    """The case's record, description and probed predictions, unless it is skipped."""
    case = draw_case(seed)
    if any(map(case.has, without)) or not all(map(case.has, only)):
        return None
    warm_up()
    verdict = judge(case, limit)
    return verdict.record, str(case), verdict.probe
