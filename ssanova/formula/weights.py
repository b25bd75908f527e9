"""The three kinds of weight: precisions, frequencies and sampling weights.

A model's frame holds precisions in one column, and in another how many observations each row counts as.
Sampling weights are counts that sum to Kish's effective number of rows.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ssanova.families import Family
from ssanova.families.distribution import is_whole
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError

PRECISIONS, COUNTS = "(weights)", "(counts)"


class Weights(NamedTuple):
    """The options as they were given: each a column's name, a vector or None."""

    weights: Any = None
    freq_weights: Any = None
    sampling_weights: Any = None

    @property
    def given(self) -> dict[str, Any]:
        return {option: source for option, source in self._asdict().items() if source is not None}

    @property
    def columns(self) -> dict[str, str]:
        """For each option that names a column, that name."""
        return {option: source for option, source in self.given.items() if isinstance(source, str)}

    def options_by_role(self, family: Family) -> dict[str, str]:
        """The option that fills each of the frame's columns of weights."""
        counting = [option for option in self.given if option != "weights" or family.distribution.binary]
        if len(counting) > 1:
            raise SSANOVAError(
                f"{counting[0]}= and {counting[1]}= both say how much a row counts. Pass only one of them."
            )
        return {COUNTS if option in counting else PRECISIONS: option for option in self.given}


@dataclass(frozen=True)
class WeightSums:
    """What some rows' weights add up to."""

    rows: int = 0
    counts: float = 0
    squared_counts: float = 0
    weights: float = 0
    fractional: int = 0  # How many sets of rows had a count that was not whole.

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "WeightSums":
        if COUNTS not in frame:
            return cls(len(frame), len(frame), len(frame), weights_of(frame).sum())
        counts = counts_of(frame)
        fractional = not is_whole(counts) or counts.min(initial=1) < 0.5
        return cls(len(frame), counts.sum(), float(counts @ counts), weights_of(frame).sum(), fractional)

    def __add__(self, other: "WeightSums") -> "WeightSums":
        return WeightSums(*map(sum, zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass(frozen=True)
class Weighting:
    """What the weights mean. Counts are multiplied by `unit`, and then sum to `count`."""

    columns: dict[str, str]
    sampled: bool
    has_precisions: bool
    unit: float
    count: float
    mean_precision: float

    @classmethod
    def of(cls, weights: Weights, family: Family, sums: WeightSums) -> "Weighting":
        roles = weights.options_by_role(family)
        option = roles.get(COUNTS)
        if option == "freq_weights" and sums.fractional:
            raise SSANOVAError(
                "freq_weights= counts repeated rows, so it must be whole numbers. For a survey's weights, "
                "pass sampling_weights=."
            )
        if option == "weights" and not sums.fractional and sums.counts > sums.rows:
            raise SSANOVAError(
                f"With the {family.name} family, whole numbers in weights= are ambiguous. If they count "
                "repeated rows, pass them as freq_weights=. If they are a survey's, pass them as "
                "sampling_weights=."
            )
        sampled = option == "sampling_weights" or bool(sums.fractional)
        unit = sums.counts / sums.squared_counts if sampled else 1.0
        return cls(
            weights.columns,
            sampled,
            PRECISIONS in roles,
            unit,
            unit * sums.counts,
            sums.weights / sums.counts,
        )

    def applied(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(**{COUNTS: self.unit * counts_of(frame)}) if self.sampled else frame


def precisions_of(frame: pd.DataFrame) -> Array:
    return _column(frame, PRECISIONS)


def counts_of(frame: pd.DataFrame) -> Array:
    return _column(frame, COUNTS)


def weights_of(frame: pd.DataFrame) -> Array:
    """What each row's log-likelihood is multiplied by."""
    return precisions_of(frame) * counts_of(frame) if COUNTS in frame else precisions_of(frame)


def _column(frame: pd.DataFrame, name: str) -> Array:
    return frame[name].to_numpy() if name in frame else np.broadcast_to(1.0, len(frame))
