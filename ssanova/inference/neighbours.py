"""Serial correlation that a model leaves out: are the residuals of neighbouring rows alike?

The fit itself makes neighbours' residuals unlike, the more so the closer it follows them. So their
correlation is set against the one that the model expects: cov(residuals) = noise − cov(fit).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from ssanova.formula.columns import as_numbers, kind_of
from ssanova.formula.rows import time_order
from ssanova.formula.weights import COUNTS
from ssanova.inference.fitted import Fitted
from ssanova.inference.grids import id_columns, is_continuous
from ssanova.inference.standardised import LeftOut, linear_variances
from ssanova.solver.sandwich import CLUSTER
from ssanova.support.arrays import Array

_MOST_ROWS, _FEWEST_PAIRS, _PAIRS_TO_EXPECT = 20_000, 10, 100
_NEGLIGIBLE = 0.005  # The expected correlation is no further from zero than the mean leverage.


class Serial(NamedTuple):
    """An order of the rows, by `time` within each `series` or else as given, and what was found along it."""

    series: tuple[str, ...]
    time: str | None
    correlation: float = np.nan
    pvalue: float = np.nan


def strongest_serial(left_out: LeftOut) -> Serial | None:
    """The order with most evidence, if any order can be tried. Its p-value allows for the search."""
    fitted, residuals = left_out.fitted, left_out.pearson
    if not fitted.dataset.sample.resident or (
        COUNTS in fitted.dataset.frame and not fitted.weighting.sampled
    ):
        return None
    clusters = None
    if fitted.sandwich is not None and fitted.sandwich.clusters:
        clusters = np.concatenate(fitted.task.sample.each(lambda rows: rows.values[CLUSTER]))
    orders = {}
    for serial, pairs in _orders(fitted):
        pairs = pairs[left_out.complete[pairs].all(axis=1)]
        pairs = pairs if clusters is None else pairs[np.ptp(clusters[pairs], axis=1) > 0]
        if len(pairs) >= _FEWEST_PAIRS and residuals[pairs].any():
            orders[serial] = pairs
    if not orders:
        return None
    found, reach = [], 4 * np.sqrt(np.mean(residuals**2))
    for (serial, pairs), expected in zip(
        orders.items(), _expected(left_out, list(orders.values())), strict=True
    ):
        both = residuals[pairs].clip(-reach, reach)
        products = both.prod(axis=1) / np.mean(both**2)
        excess = products.mean() - expected
        pvalue = ndtr(-excess * np.sqrt(len(pairs)) / max(products.std(), 1))
        found.append(serial._replace(correlation=float(excess), pvalue=float(pvalue * len(orders))))
    # The order as given is the last resort, as it names no column.
    return min(found, key=lambda own: (own.pvalue, -own.correlation, own.time is None))


def _expected(left_out: LeftOut, orders: list[Array]) -> Array:
    """The correlation of each order's pairs under the model."""
    fitted = left_out.fitted
    leverage = min(fitted.edf / len(left_out.pearson), 0.99)
    if fitted.dataset.series or leverage < _NEGLIGIBLE:
        return np.zeros(len(orders))
    some = np.vstack([p[np.linspace(0, len(p) - 1, _PAIRS_TO_EXPECT).astype(int)] for p in orders])
    parted = linear_variances(fitted, some.ravel(), np.array([1.0, -1.0])) * left_out.information[some].mean(
        axis=1
    )
    return np.clip((parted.reshape(len(orders), -1).mean(axis=1) / 2 - leverage) / (1 - leverage), -1, 0)


def _orders(fitted: Fitted) -> Iterator[tuple[Serial, Array]]:
    """Each order that could be one of time, with its pairs of neighbours."""
    frame, reader = fitted.dataset.frame, fitted.reader
    if given := fitted.dataset.series:
        order, gaps = time_order(frame, list(given))
        yield Serial(given[:-1], given[-1]), _pairs(order, np.isfinite(gaps[1:]))
        return
    frame, names = frame.iloc[:_MOST_ROWS], reader.columns(fitted.formula.factors)
    subjects = dict.fromkeys(
        tuple(reader.columns(factor for factor in term.factors if factor.call == "re"))
        for term in fitted.formula.terms
    )
    ids = id_columns(fitted, fitted.formula.factors)
    times = [name for name in names if is_continuous(fitted, name) and kind_of(frame[name]) != "label"]
    groupings = [*subjects, (), *((name,) for name in names if name not in ids + times)]
    codes = {series: _codes(frame, series) for series in groupings}
    for time in times:
        numbers, tried = as_numbers(frame[time], time), False
        by_time = np.argsort(numbers, kind="stable")
        for series, own in codes.items():
            if tried and series not in subjects:
                continue
            order = by_time[np.argsort(own[by_time], kind="stable")]
            follows = np.diff(own[order]) == 0
            if not (follows & (np.diff(numbers[order]) == 0)).any():
                tried = True
                yield Serial(series, time), _pairs(order, follows)
    steps = np.diff(reader.response.encode(frame))
    if min((steps > 0).sum(), (steps < 0).sum()) > 0.1 * np.count_nonzero(
        steps
    ):  # Else sorted by the response.
        yield Serial((), None), _pairs(np.arange(len(frame)), np.ones(len(steps), bool))


def _codes(frame: pd.DataFrame, columns: tuple[str, ...]) -> Array:
    codes = np.zeros(len(frame), np.intp)
    for name in columns:
        codes = pd.factorize(codes * (len(frame) + 1) + pd.factorize(frame[name])[0])[0]
    return codes


def _pairs(order: Array, follows: Array) -> Array:
    return np.column_stack([order[:-1], order[1:]])[follows]
