"""The solver's sample, read afresh from the partitions on each pass."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ssanova.fitting.dataset import DataOptions
from ssanova.formula.reader import Reader
from ssanova.formula.rows import RowCounts
from ssanova.formula.weights import Weighting
from ssanova.partitions.collection import Partitions
from ssanova.solver.sample import Observations, Result, Sums, add_sums, running_total
from ssanova.support.errors import SSANOVAError


@dataclass(frozen=True, eq=False)
class PartitionedSample:
    """`sizes` has the usable rows of each partition that has any. The rest are never read again."""

    partitions: Partitions
    reader: Reader
    options: DataOptions
    sizes: dict[int, int]
    chunk_size: int | None = None
    weighting: Weighting | None = None  # Known once the partitions have been surveyed.
    resident = False

    def usable(self, partition: pd.DataFrame) -> tuple[pd.DataFrame, RowCounts]:
        """A partition's usable rows in the model's own columns, and what became of the others."""
        frame, usable, counts = self.options.read(self.reader, partition)
        frame = frame if usable.all() else frame[usable]
        return frame if self.weighting is None else self.weighting.applied(frame), counts

    def _chunks(self, partition: pd.DataFrame, position: int) -> list[Observations]:
        frame, _ = self.usable(partition)
        if len(frame) != self.sizes[position]:
            raise SSANOVAError(
                f"It had {self.sizes[position]:,} usable rows, but now has {len(frame):,}. The data are read "
                "on every pass, so they must not change."
            )
        rows = self.reader.observations(frame)
        return [rows] if self.chunk_size is None else rows.split(self.chunk_size)

    def split(self, size: int) -> "PartitionedSample":
        return replace(self, chunk_size=size)

    def each(self, function: Callable[[Any], Result]) -> list[Result]:
        def values(partition: pd.DataFrame, position: int) -> list[Result]:
            return list(map(function, self._chunks(partition, position)))

        return self.partitions.reduce(values, operator.add, self.sizes)

    def each_frame(self, function: Callable[[pd.DataFrame], Result]) -> list[Result]:
        return self.partitions.reduce(
            lambda own, _: [function(self.usable(own)[0])], operator.add, self.sizes
        )

    def total(self, function: Callable[[Any], Sums], then: Callable[[Sums], Sums] | None = None) -> Sums:
        def sums(partition: pd.DataFrame, position: int) -> Sums:
            return running_total(map(function, self._chunks(partition, position)), then)

        return self.partitions.reduce(sums, add_sums, self.sizes)
