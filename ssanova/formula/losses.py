"""Levels that a table holds but a fit never sees, since all their rows lack some other value."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ssanova.formula.columns import find_column, is_missing, kind_of
from ssanova.support.errors import listing

_MOST_CODES = 30  # Numbers with more distinct values than this are not codes.


class Loss(NamedTuple):
    """A column's lost levels, and the sentences that an error about them ends with."""

    levels: tuple[Hashable, ...] = ()
    explanation: str = ""

    def explain(self, level: object) -> str:
        """The explanation, if this level is among the lost."""
        return self.explanation if level in self.levels else ""


def lost_levels(data: pd.DataFrame, names: Iterable[str]) -> dict[str, Loss]:
    """The loss of each of these columns that has one."""
    found = {name: find_column(data, name) for name in names}
    columns = {name: pd.Series(values, copy=False) for name, values in found.items() if values is not None}
    gaps = {name: is_missing(column) for name, column in columns.items()}
    dropped, losses = np.logical_or.reduce(list(gaps.values())), {}
    for name, column in columns.items() if dropped.any() else ():
        at_risk = column[dropped & ~gaps[name]]
        if at_risk.empty or not isinstance(at_risk.iloc[0], Hashable):
            continue
        if kind_of(column) != "label" and at_risk.nunique() > _MOST_CODES:
            continue
        kept = column[~dropped]
        lost = at_risk[~at_risk.isin(kept[kept.isin(at_risk.unique())].unique())]
        if len(lost):
            levels = tuple(lost.unique().tolist())
            causes = listing([other for other, missing in gaps.items() if missing[lost.index].any()])
            losses[name] = Loss(
                levels,
                f" Every row where {name!r} is {listing(levels)} was dropped for a missing value in "
                f"{causes}. To keep those rows, supply the values or use a formula without that column.",
            )
    return losses
