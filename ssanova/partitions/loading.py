"""A Dask DataFrame as a dataset, and the refusal of whatever needs all its rows in one place."""

import operator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ssanova.basis.kernels import KERNELS
from ssanova.fitting.dataset import DataOptions, Dataset
from ssanova.formula.columns import column_names
from ssanova.formula.objects import ObjectCoder
from ssanova.formula.reader import Reader
from ssanova.formula.spelling import UnknownColumn, has_dot
from ssanova.formula.terms import Formula
from ssanova.formula.weights import Weighting
from ssanova.partitions.collection import Partitions
from ssanova.partitions.sample import PartitionedSample
from ssanova.partitions.survey import Survey, refuse_remembering
from ssanova.structure.domains import kind_of_factor
from ssanova.support.frames import needs_memory


def load_partitions(formula: str, data: Any, options: DataOptions) -> Dataset:
    """The dataset of a Dask DataFrame, whose `frame` holds only representative rows."""
    _refuse_options(options)
    if has_dot(formula):
        raise needs_memory("The dot in a formula", "Name the columns")
    partitions = Partitions(data)
    _refuse_matrices(formula, partitions.empty)
    reader = options.reader(formula, partitions.empty)
    _refuse_factors(reader)
    columns = [
        *reader.columns([reader.formula.response, *reader.predictors]),
        *options.weights.columns.values(),
    ]
    # The reader has kept those of the caller's variables that it needs. The rest must not go to the workers.
    sample = PartitionedSample(partitions.select(columns), reader, replace(options, context={}), {})
    survey = sample.partitions.reduce(
        lambda partition, position: Survey.of(reader, *sample.usable(partition), position), operator.add
    )
    survey.counts.require(2, "to fit")
    weighting = Weighting.of(options.weights, reader.family, survey.weights)
    frame = weighting.applied(survey.frame)
    reader.learn(frame)
    _refuse_learnt(reader)
    return Dataset(
        reader,
        frame,
        survey.counts,
        replace(sample, sizes=survey.sizes, weighting=weighting),
        options.missing,
        weighting,
        (frame, np.ones(len(frame), bool)),
    )


def _refuse_options(options: DataOptions) -> None:
    if options.ar1 is not None:
        raise needs_memory("ar1=")
    if options.missing == "qple":
        raise needs_memory('missing="qple"')
    if options.weights.given.keys() - options.weights.columns.keys():
        raise needs_memory("An array of weights", "Make it a column, and pass its name")


def _refuse_matrices(text: str, empty: pd.DataFrame) -> None:
    """Comes before the reader, which would try to match them to the rows."""
    names = column_names(empty)
    with suppress(UnknownColumn):  # The reader words that error.
        for factor in Formula(text, names.__contains__, lambda name: name not in names).factors:
            if factor.call in ("ped", "kernel"):
                raise needs_memory(factor.label)


def _refuse_factors(reader: Reader) -> None:
    for factor in [reader.formula.response, *reader.predictors]:
        if isinstance(reader.coders.get(factor), ObjectCoder):
            raise needs_memory(factor.label)
        if len(factor.arguments) > 1:
            raise needs_memory(factor.label, "Cross splines of one variable each, as in s(x)*s(z)")
        if not reader.columns([factor]) or set(reader.columns([factor])) & set(reader.outside_columns):
            raise needs_memory(f"{factor.label}, which is not in the table,", "Make it a column")


def _refuse_learnt(reader: Reader) -> None:
    for factor, expressions in reader.expressions.items():
        refuse_remembering(factor, expressions[0])
        if factor.smooth and kind_of_factor(reader, factor) in KERNELS:
            raise needs_memory(factor.label)
