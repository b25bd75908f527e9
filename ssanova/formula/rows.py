"""Choosing the rows to fit: weights, missing values and time order."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ssanova.formula.columns import as_numbers, kind_of
from ssanova.formula.reader import Reader, is_missing, row_vector
from ssanova.formula.weights import Weights, weights_of
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing


@dataclass(frozen=True)
class RowCounts:
    """What became of the data's rows. `gaps` counts the missing values that caused drops, by column."""

    given: int = 0
    incomplete: int = 0
    weightless: int = 0
    gaps: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(
            *(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def used(self) -> int:
        return self.given - self.incomplete - self.weightless

    def describe_gaps(self) -> str:
        return ", ".join(f"{name!r} ({count:,})" for name, count in self.gaps.most_common())

    def require(self, needed: int, purpose: str) -> None:
        """Refuse to go on with fewer rows than `needed`."""
        if self.used >= needed:
            return
        causes = (
            f" {self.incomplete:,} have missing values, in {self.describe_gaps()}." if self.incomplete else ""
        )
        causes += f" {self.weightless:,} have zero weight." if self.weightless else ""
        raise SSANOVAError(f"{self.used:,} of {self.given:,} rows are left, too few {purpose}.{causes}")


def model_frame(
    reader: Reader, data: pd.DataFrame, weights: Weights, others: list[str], context: Mapping[str, Any]
) -> pd.DataFrame:
    """A copy of all that a fit needs from the user's table, with every row."""
    outside = {name: row_vector(context[name], data, name) for name in reader.outside_columns}
    data = data.assign(**outside) if outside else data
    frame = reader.select(data, [reader.formula.response, *reader.predictors], others)
    for role, option in weights.options_by_role(reader.family).items():
        source, name = weights.given[option], weights.columns.get(option, option)
        named = isinstance(source, str)
        column = reader.select(data, [], [name])[name] if named else pd.Series(row_vector(source, data, name))
        numbers = as_numbers(column, name)
        if (numbers < 0).any():
            raise SSANOVAError(f"Weights cannot be negative, but {name!r} holds {numbers[numbers < 0][0]:g}.")
        frame[role] = numbers.copy()
    return frame


def usable_rows(frame: pd.DataFrame, required: list[str], missing: str) -> tuple[Array, RowCounts]:
    """The rows that have weight, and a value in each required column."""
    weighted = weights_of(frame) != 0
    usable, gaps = weighted.copy(), Counter[str]()
    for name in required:
        absent = is_missing(frame[name]) & weighted
        if absent.any():
            usable &= ~absent
            gaps[name] = int(absent.sum())
    counts = RowCounts(len(frame), int(weighted.sum() - usable.sum()), int(len(frame) - weighted.sum()), gaps)
    if gaps and missing == "raise":
        raise SSANOVAError(
            f'Missing values in {counts.describe_gaps()}. Pass missing="drop" to drop those rows.'
        )
    return usable, counts


def series_columns(ar1: Any) -> list[str]:
    """The columns that `ar1=` names: any series, then the time."""
    names = [] if ar1 is None else [ar1] if isinstance(ar1, str) else ar1
    if (
        isinstance(names, list | tuple)
        and len(names) == 2
        and isinstance(names[0], list | tuple)
        and names[0]
    ):
        return [name for part in (*names[0], names[1]) for name in series_columns([part])]
    if (
        not isinstance(names, list | tuple)
        or not all(isinstance(name, str) for name in names)
        or (ar1 is not None and len(names) not in (1, 2))
    ):
        raise SSANOVAError(
            f"Expected ar1=(series, time), two column names, or ar1=time, but got {ar1!r:.60}. The series "
            "may be a list of names."
        )
    return list(names)


def time_order(frame: pd.DataFrame, columns: list[str]) -> tuple[Array, Array]:
    """The rows in order of series and time, and the time since the row before (∞ where a series starts)."""
    *series, time = columns
    codes = (
        frame.groupby(series, sort=False, observed=True).ngroup().to_numpy()
        if series
        else np.zeros(len(frame), np.intp)
    )
    times = as_numbers(frame[time], time)
    order = np.lexsort((times, codes))
    gaps = np.where(np.diff(codes[order], prepend=-1) != 0, np.inf, np.diff(times[order], prepend=0))
    if kind_of(frame[time]) != "number":
        gaps = gaps.round(10)
    if (gaps == 0).any():
        row = frame[columns].iloc[order[gaps.argmin()]]
        remedy = "" if series else " If there are several series, pass ar1=(series, time)."
        raise SSANOVAError(
            f"ar1 needs one row for each time, but two have {listing(columns)} = {listing(row)}.{remedy}"
        )
    if np.isinf(gaps).all():
        raise SSANOVAError(
            f"ar1 needs a series with more than one row, but {listing(series)} differs in every row."
        )
    return order, gaps
