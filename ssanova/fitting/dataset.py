"""The rows that a model is fitted to, as a frame for reports and as a task for the solver."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ssanova.formula.dots import written_out
from ssanova.formula.expressions import callers_variables
from ssanova.formula.reader import Reader, complete_rows, is_missing
from ssanova.formula.response import find_family
from ssanova.formula.rows import RowCounts, model_frame, series_columns, time_order, usable_rows
from ssanova.formula.weights import COUNTS, Weighting, Weights, WeightSums, counts_of, weights_of
from ssanova.missing.expansion import Covariates
from ssanova.missing.variables import modelled_columns
from ssanova.passes.loading import count_fit, repays_loading
from ssanova.solver.likelihood import Likelihood
from ssanova.solver.problem import Task
from ssanova.solver.propagation import ROW
from ssanova.solver.sample import InMemory, Observations, Sample
from ssanova.solver.series import Autoregressive, SeriesObservations
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, check_choice
from ssanova.support.frames import needs_memory

_MOST_GATHERED = 5_000_000  # Rows of a Dask table that expectation propagation may bring into memory.


@dataclass(frozen=True)
class DataOptions:
    """The options of `SSANOVA.from_formula`."""

    context: Mapping[str, Any]
    family: Any = "gaussian"
    link: Any = None
    weights: Weights = Weights()  # noqa: RUF009
    missing: str = "drop"
    measure: str = "data"
    ar1: Any = None
    qple_given: Any = None

    def __post_init__(self) -> None:
        check_choice("missing", self.missing, ("drop", "raise", "qple"))
        check_choice("measure", self.measure, ("data", "uniform"))
        if self.qple_given is not None and self.missing != "qple":
            raise SSANOVAError('qple_given= belongs to missing="qple".')
        if not isinstance(self.context, Mapping):
            raise SSANOVAError(f"context= takes a dict of variables, not {type(self.context).__name__}.")

    @classmethod
    def of(cls, context: Mapping[str, Any] | None = None, **options: Any) -> "DataOptions":
        """With the caller's variables, unless others are given."""
        weights = Weights(**{name: options.pop(name, None) for name in Weights._fields})
        return cls(callers_variables() if context is None else context, weights=weights, **options)

    def reader(self, formula: str, data: pd.DataFrame) -> Reader:
        """A reader that has learnt nothing yet. Refuses options that do not go together."""
        family = find_family(self.family, self.link)
        reserved = [*self.weights.columns.values(), *series_columns(self.ar1)[:-1]]
        formula = written_out(formula, data, self.context, family, reserved)
        reader, named = Reader(formula, data, self.context, family), family.description
        if self.missing == "qple" and not (family.quadratic or family.distribution.binary):
            raise SSANOVAError(f'missing="qple" takes the gaussian and bernoulli families, not {named}.')
        if self.ar1 is None:
            return reader
        if not family.quadratic:
            raise SSANOVAError(f"ar1= takes the gaussian family, not {named}.")
        if option := self.weights.options_by_role(family).get(COUNTS):
            raise SSANOVAError(f"ar1= cannot be combined with {option}=.")
        if self.missing == "qple":
            raise SSANOVAError('ar1= cannot be combined with missing="qple".')
        return reader

    @property
    def given_columns(self) -> list[str] | None:
        given = self.qple_given
        return (
            None
            if given is None
            else [*map(str, given)]
            if pd.api.types.is_list_like(given)
            else [str(given)]
        )

    def optional_columns(self, reader: Reader) -> list[str]:
        """The columns that a usable row may lack."""
        return modelled_columns(reader) if self.missing == "qple" else []

    def read(self, reader: Reader, data: pd.DataFrame) -> tuple[pd.DataFrame, Array, RowCounts]:
        """The model's own frame with every row, which of them are usable, and why the rest are not."""
        given = self.given_columns or []
        frame = model_frame(reader, data, self.weights, series_columns(self.ar1) + given, self.context)
        for name in given:
            if name in reader.columns([reader.formula.response]) or is_missing(frame[name]).any():
                raise SSANOVAError(
                    f"qple_given= takes covariates with no missing value, which {name!r} is not."
                )
        optional = self.optional_columns(reader)
        return frame, *usable_rows(frame, [name for name in frame if name not in optional], self.missing)


@dataclass(frozen=True, eq=False)
class Dataset:
    """`frame` holds the rows used or, unless the sample is resident, some that represent them.

    Where covariates are missing, `sample` has only their observed values.
    """

    reader: Reader
    frame: pd.DataFrame
    counts: RowCounts
    sample: Sample
    missing: str
    weighting: Weighting
    source: tuple[pd.DataFrame, Array]  # The user's table, where later calls find ids, and its rows used.
    series: tuple[str, ...] = ()
    time_step: float = 1.0
    qple_given: list[str] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out the user's other columns, which may be large or private."""
        table, used = self.source
        return {**vars(self), "source": (table[[name for name in table if name in self.frame]], used)}

    def require_all_rows(self, what: str) -> None:
        """Refuse something that representative rows cannot stand in for."""
        if not self.sample.resident:
            raise needs_memory(what)

    def each_frame(self, function: Callable[[pd.DataFrame], Any]) -> list[Any]:
        """A function of all the rows used, a partition at a time if they are not in memory."""
        sample: Any = self.sample
        return [function(self.frame)] if sample.resident else sample.each_frame(function)

    def task(self, scale: float | None, has_constant: bool) -> tuple[Task, Likelihood, Covariates | None]:
        """What the solver fits, and any covariate model. `scale` is the user's, if any."""
        family, sample, covariates = self.reader.family, self.sample, None
        likelihood, row_count = Likelihood(family), self.counts.used
        if self.series:
            gaps = np.concatenate(sample.each(lambda rows: rows.gaps[np.isfinite(rows.gaps)]))
            likelihood = Autoregressive(family, bool((gaps % 1 == 0).all()), gaps.sum())
        if self.missing == "qple" and modelled_columns(self.reader):
            covariates = Covariates(self.reader, self.frame, self.qple_given)
            if covariates.first_gapped < len(covariates.names):
                nodes, likelihood = covariates.mixture(scale)
                sample, row_count = InMemory([nodes]), len(nodes.offset)
        total, weight, offset = sample.total(
            lambda r: ((r.weights * r.response).sum(), r.weights.sum(), r.offset.sum())
        )
        average = float(total / weight)
        self.reader.response.check_average(average)
        shift = float(family.link.linear(np.array(average))) - offset / row_count
        propagated = family.distribution.discrete and any(t.component for t in self.reader.formula.terms)
        propagated = propagated and (sample.resident or row_count <= _MOST_GATHERED)
        sample = _numbered(sample) if propagated else sample
        compiled = likelihood.independent and not propagated and repays_loading(row_count)
        count_fit(row_count * likelihood.independent)
        return (
            Task(sample, row_count, average, shift * has_constant, compiled, propagated),
            likelihood,
            covariates,
        )


def _numbered(sample: Sample) -> Sample:
    """The rows in memory, each with its number. The nodes of a subject share one."""
    parts, start = [], 0
    for rows in sample.each(lambda rows: rows):
        numbers = np.arange(start, start := start + len(rows.response))
        parts.append(replace(rows, values={**rows.values, ROW: rows.for_values(numbers)}))
    return InMemory(parts)


@dataclass(frozen=True, eq=False)
class _GappedObservations(Observations):
    """Each factor has values for the rows where it is `observed`, so the arrays differ in length."""

    observed: Mapping[Hashable, Array]

    def known(self, key: Hashable) -> Array:
        return self.observed[key]


def load_frame(
    reader: Reader, data: pd.DataFrame, options: DataOptions, only: Array | None = None
) -> Dataset:
    """The dataset of a table in memory. `only` marks the rows to keep, all of which must be usable."""
    series, optional = series_columns(options.ar1), options.optional_columns(reader)
    frame, usable, counts = options.read(reader, data)
    if only is not None:
        usable, counts = only, RowCounts(int(only.sum()))
    counts.require(2, "to fit")
    frame = frame if usable.all() else frame[usable]
    for name in optional:
        if is_missing(frame[name]).all():
            raise SSANOVAError(f"{name!r} has no observed value, so nothing can be inferred about it.")
    weighting = Weighting.of(options.weights, reader.family, WeightSums.of(frame))
    frame = weighting.applied(frame)
    reader.learn(frame)
    time_step = 1.0
    if complete_rows(frame, optional).all():
        rows = reader.observations(frame)
    else:
        rows = _observed_values(reader, frame)
    if series:
        rows, time_step = _in_time_order(frame, rows, series)
    return Dataset(
        reader,
        frame,
        counts,
        InMemory([rows]),
        options.missing,
        weighting,
        (data.copy(deep=False), usable),
        tuple(series),
        time_step,
        options.given_columns,
    )


def _observed_values(reader: Reader, frame: pd.DataFrame) -> Observations:
    observed: dict[Any, Array] = {
        f: complete_rows(frame, reader.columns([f])) for f in reader.formula.factors
    }
    values: dict[Any, Array] = {f: reader.coders[f].encode(frame[rows]) for f, rows in observed.items()}
    response, weights = reader.response.encode(frame), weights_of(frame)
    return _GappedObservations(values, response, weights, counts_of(frame), np.zeros(len(frame)), observed)


def _in_time_order(
    frame: pd.DataFrame, rows: Observations, series: list[str]
) -> tuple[SeriesObservations, float]:
    """The sorted rows, and the unit of their gaps: the least if all are its multiples, else the median."""
    order, gaps = time_order(frame, series)
    rows, follows = rows.take(order), np.isfinite(gaps)
    multiples = gaps[follows] / gaps.min()
    regular = np.abs(multiples - multiples.round()).max() < 1e-6 and np.median(multiples) <= 4
    step = float(gaps.min() if regular else np.median(gaps[follows]))
    gaps = (gaps / step).round() if regular else gaps / step
    return SeriesObservations(rows.values, rows.response, rows.weights, rows.counts, rows.offset, gaps), step
