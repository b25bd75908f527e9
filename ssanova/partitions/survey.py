"""The first pass: how many rows there are, and a few that stand for them all."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ssanova.formula.coders import MAX_LEVELS
from ssanova.formula.columns import as_numbers, kind_of, observed_levels
from ssanova.formula.expressions import Categories, Expression, as_columns
from ssanova.formula.reader import Reader
from ssanova.formula.rows import RowCounts
from ssanova.formula.terms import Factor
from ssanova.formula.weights import WeightSums
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing
from ssanova.support.frames import needs_memory

SAMPLED_ROWS = 20_000
_FEW_LEVELS = 30
_GLANCE = 1_000


@dataclass(frozen=True, eq=False)
class Survey:
    """Of some partitions. `sizes` has the usable rows of each partition that has any.

    `frame` holds the landmarks and the rows with the lowest random `tickets`. Both survive merging, so the
    survey of all partitions holds the landmarks of all, and a uniform sample.
    """

    reader: Reader
    counts: RowCounts
    sizes: dict[int, int]
    weights: WeightSums
    frame: pd.DataFrame
    tickets: Array

    @classmethod
    def of(cls, reader: Reader, frame: pd.DataFrame, counts: RowCounts, position: int) -> "Survey":
        """The survey of one partition's usable rows."""
        sizes = {position: len(frame)} if len(frame) else {}
        tickets = np.random.default_rng(position).random(len(frame))
        return cls(reader, counts, sizes, WeightSums.of(frame), frame, tickets)._thinned()

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            self.reader,
            self.counts + other.counts,
            self.sizes | other.sizes,
            self.weights + other.weights,
            _stacked(self.frame, other.frame),
            np.append(self.tickets, other.tickets),
        )._thinned()

    def _thinned(self) -> "Survey":
        if len(self.frame) <= SAMPLED_ROWS:
            return self
        sampled = np.argpartition(self.tickets, SAMPLED_ROWS)[:SAMPLED_ROWS]
        kept = np.unique(np.concatenate([sampled, *_landmarks(self.reader, self.frame)]))
        return replace(self, frame=self.frame.take(kept), tickets=self.tickets[kept])


def refuse_remembering(factor: Factor, expression: Expression) -> None:
    """A transform that has learnt from some rows would have learnt otherwise from all."""
    if expression.remembers:
        raise needs_memory(f"{factor.label}, which learns from the data,", "Compute it as a column")


def _landmarks(reader: Reader, frame: pd.DataFrame) -> Iterator[Array]:
    """The positions of a row for each level, and of each number's extremes, overall and in each group."""
    numbers = [as_numbers(frame[name], name) for name in frame if kind_of(frame[name]) != "label"]
    groupings, subjects = [np.zeros(len(frame), np.intp)], dict[Hashable, Array]()
    for factor, expressions in reader.expressions.items():
        value = expressions[0].evaluate(frame)
        refuse_remembering(factor, expressions[0])
        for column in as_columns(value).values():
            if len(column) != len(frame):
                continue  # The reader refuses it when it learns.
            labels = factor.random or isinstance(value, Categories) or kind_of(column) == "label"
            if not labels and not expressions[0].is_column and column.dtype.kind == "f":
                numbers.append(np.nan_to_num(column.to_numpy()))
            if not labels and column.iloc[:_GLANCE].nunique() > _FEW_LEVELS:
                continue
            codes, distinct = pd.factorize(column, use_na_sentinel=False)
            if len(distinct) <= _FEW_LEVELS:
                groupings.append(codes)
            if factor.random:
                subjects[factor] = codes
            elif labels:  # One past the limit is enough for the reader to refuse it.
                yield _first_rows([codes])[: MAX_LEVELS + 1]
    for term in reader.formula.terms:
        if crossed := [subjects[factor] for factor in term.factors if factor in subjects]:
            yield _first_rows(crossed)
    by_number = pd.DataFrame(dict(enumerate(numbers)), copy=False)
    for codes in groupings if numbers else []:
        groups = by_number.groupby(codes, sort=False)
        yield np.append(groups.idxmin(), groups.idxmax())


def _first_rows(codes: list[Array]) -> Array:
    return np.flatnonzero(~pd.DataFrame(dict(enumerate(codes))).duplicated())


def _stacked(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """One above the other. A partition without rows has no say in the dtypes."""
    if len(first) == 0 or len(second) == 0:
        return first if len(first) else second
    pairs = {name: (first[name].dtype, second[name].dtype) for name in first}
    shared = {
        name: _shared_categories(name, *pair)
        for name, pair in pairs.items()
        if all(isinstance(dtype, pd.CategoricalDtype) for dtype in pair)
    }
    return pd.concat([first.astype(shared), second.astype(shared)])


def _shared_categories(name: str, *dtypes: pd.CategoricalDtype) -> pd.CategoricalDtype:
    """Each partition may know only its own categories. The fuller list gives the order, if it holds both."""
    fuller, other = sorted(dtypes, key=lambda dtype: -len(dtype.categories))
    extra = other.categories[~other.categories.isin(fuller.categories)]
    if len(extra) == 0:
        return fuller
    if fuller.ordered:
        raise SSANOVAError(
            f"The partitions differ in the ordered categories of {name!r}, such as {listing(extra)}. State "
            "them all with .astype(pd.CategoricalDtype([...], ordered=True))."
        )
    return pd.CategoricalDtype(observed_levels(pd.Series(fuller.categories.append(extra))))
