"""The rows that a model is fitted to, as a frame for reports and as a task for the solver."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ssanova.formula.reader import Reader, complete_rows, is_missing, weights_of
from ssanova.formula.rows import RowCounts, model_frame, series_columns, time_order, usable_rows
from ssanova.missing.expansion import Covariates
from ssanova.missing.variables import modelled_columns
from ssanova.solver.likelihood import Autoregressive, Likelihood, SeriesObservations
from ssanova.solver.problem import Task
from ssanova.solver.sample import InMemory, Observations, Sample
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing


@dataclass(frozen=True)
class DataOptions:
    weights: Any
    missing: str
    ar1: Any
    context: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Dataset:
    """`frame` holds the rows used. Where covariates are missing, `sample` has only their observed values."""

    reader: Reader
    frame: pd.DataFrame
    counts: RowCounts
    sample: Sample
    missing: str
    weights_column: str | None
    source: tuple[pd.DataFrame, Array]  # The user's table, where later calls find ids, and its rows used.
    series: tuple[str, ...] = ()
    time_step: float = 1.0

    def task(self) -> tuple[Task, Covariates | None]:
        """What the solver fits, and the covariate model if there is one. Both are new, as fitting moves them."""
        family, sample, covariates = self.reader.family, self.sample, None
        likelihood, row_count = Likelihood(family), self.counts.used
        if self.series:
            whole = all(sample.each(lambda rows: (rows.gaps[np.isfinite(rows.gaps)] % 1 == 0).all()))
            likelihood = Autoregressive(family, whole_gaps=whole)
        if self.missing == "qple" and modelled_columns(self.reader):
            covariates = Covariates(self.reader, self.frame)
            if covariates.first_gapped < len(covariates.names):
                nodes, likelihood = covariates.mixture()
                sample, row_count = InMemory([nodes]), len(nodes.offset)
        total, weight, offset = sample.total(
            lambda r: ((r.weights * r.response).sum(), r.weights.sum(), r.offset.sum())
        )
        average = float(total / weight)
        self.reader.response.check_average(average)
        shift = float(family.link(np.array(average))) - offset / row_count
        return Task(sample, likelihood, self.counts.used, row_count, average, shift), covariates


def load_frame(reader: Reader, data: pd.DataFrame, options: DataOptions) -> Dataset:
    """The dataset of a table in memory."""
    series = series_columns(options.ar1)
    frame = model_frame(reader, data, options.weights, series, options.context)
    optional = modelled_columns(reader) if options.missing == "qple" else []
    usable, counts = usable_rows(frame, [name for name in frame if name not in optional], options.missing)
    counts.require(2, "to fit")
    frame = frame if usable.all() else frame[usable]
    for name in optional:
        if is_missing(frame[name]).all():
            raise SSANOVAError(f"{name!r} has no observed value, so nothing can be inferred about it.")
    reader.learn(frame)
    time_step = 1.0
    if complete_rows(frame, optional).all():
        rows = reader.observations(frame)
    else:
        rows = _observed_values(reader, frame)
    if series:
        rows, time_step = _in_time_order(reader, frame, rows, series)
    sample, weights_column = InMemory([rows]), options.weights if isinstance(options.weights, str) else None
    source = data.copy(deep=False), usable
    return Dataset(
        reader, frame, counts, sample, options.missing, weights_column, source, tuple(series), time_step
    )


def _observed_values(reader: Reader, frame: pd.DataFrame) -> Observations:
    """Each factor on the rows where it is known, so the arrays differ in length."""
    values = {}
    for factor in reader.formula.factors:
        values |= reader.values(frame[complete_rows(frame, reader.columns([factor]))], [factor])
    return Observations(values, reader.response.encode(frame), weights_of(frame), np.zeros(len(frame)))


def _in_time_order(
    reader: Reader, frame: pd.DataFrame, rows: Observations, series: list[str]
) -> tuple[SeriesObservations, float]:
    """The sorted rows, with their gaps in units of the median gap or, if all are multiples of it, the least."""
    order, gaps = time_order(frame, series)
    rows, follows = rows.take(order), np.isfinite(gaps)
    for factor in (factor for factor in reader.formula.factors if factor.random):
        if (np.diff(rows.values[factor]) != 0)[follows[1:]].any():
            raise SSANOVAError(
                f"ar1={listing(series)} has series that cross the groups of {factor.label}. Each series must lie "
                "within one group."
            )
    multiples = gaps[follows] / gaps.min()
    regular = np.abs(multiples - multiples.round()).max() < 1e-6 and np.median(multiples) <= 4
    step = float(gaps.min() if regular else np.median(gaps[follows]))
    gaps = (gaps / step).round() if regular else gaps / step
    return SeriesObservations(rows.values, rows.response, rows.weights, rows.offset, gaps), step
