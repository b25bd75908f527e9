"""Whether the data justify a refusal or a warning, decided without the package."""

import re
from collections.abc import Callable
from warnings import WarningMessage

import numpy as np
from scipy.optimize import linprog

import ssanova as ssa
from benchmarks.sweep.case import Case

# The lowest cap on any rank is that of a subject's curve.
_LOWEST_CAP = 64


def _unpenalised(case: Case) -> np.ndarray:
    columns = np.column_stack([np.ones(case.study.n), *case.effect.free])[case.complete["origin"]]
    return columns / np.abs(columns).max(axis=0).clip(min=1e-300)


def is_unfittable(case: Case) -> bool:
    """The response is constant, or the rows cannot determine the unpenalised columns and a residual."""
    columns = _unpenalised(case)
    if case.complete["y"].nunique() < 2 or len(columns) <= columns.shape[1] + 1:
        return True
    # An empty cell of two factors is no excuse: the other cells can be fitted.
    return not case.has("factor*factor") and np.linalg.matrix_rank(columns) < columns.shape[1]


def is_separated(case: Case) -> bool:
    """An unpenalised direction takes means toward responses on the edge of the range, and moves no other."""
    columns, y, (low, high) = _unpenalised(case), case.complete["y"].to_numpy(), case.family.support
    side = 1.0 * (y == high) - (y == low)
    outward, fixed = (side[:, None] * columns)[side != 0], columns[side == 0]
    if not len(outward):
        return False
    best = linprog(-outward.sum(0), -outward, np.zeros(len(outward)), fixed, np.zeros(len(fixed)), (-1, 1))
    return bool(best.success and -best.fun > 1e-6)


_EXCUSES: dict[str, Callable[[Case, bool], bool]] = {
    "converge": lambda case, converged: not converged,
    "separat": lambda case, converged: is_separated(case),
    r"\b(rank|cap)\b": lambda case, converged: case.has("rough") and case.effect.df >= _LOWEST_CAP,
}


def is_justified(warning: WarningMessage, case: Case, converged: bool) -> bool:
    return issubclass(warning.category, ssa.SSANOVAWarning) and any(
        re.search(pattern, str(warning.message), re.IGNORECASE) and holds(case, converged)
        for pattern, holds in _EXCUSES.items()
    )
