"""The marginals' local functions at some rows, laid out for the compiled loops."""

from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any

import numpy as np

from ssanova.basis.marginal import Marginal
from ssanova.basis.splines import SplineMarginal
from ssanova.passes.packing import RUN
from ssanova.solver.sample import Values
from ssanova.support.arrays import Array

Factors = Sequence[tuple[Hashable, Marginal]]


@cache
def loops() -> Any:
    """The compiled loops, which take a second to load."""
    from ssanova.passes import compiled

    return compiled


def local_functions(
    factors: Factors, values: Values, length: int, sorted_by: Factors = ()
) -> tuple[Array, Array, Array | slice]:
    """The arrays `first` and `local` that `compiled` describes, and the order that their rows are in."""
    units, intervals = np.zeros((len(factors), length)), np.empty((len(factors), length), np.int32)
    pieces = np.zeros((len(factors), max((len(m.transform) for _, m in factors), default=0), 8))
    others = []  # What the loop cannot do: other marginals, and points past the knots.
    for k, (key, marginal) in enumerate(factors):
        rows: Any = slice(None)
        if isinstance(marginal, SplineMarginal) and marginal.degree == 3:
            units[k], pieces[k, : len(marginal.knots) - 1] = marginal.axis(values[key]), marginal.pieces.T
            edges, (low, high) = marginal.intervals, marginal.reached
            if loops().find_intervals(units[k], edges.first, edges.upper, intervals[k]) and high - low == 1:
                continue
            if not len(rows := np.flatnonzero((units[k] < low) | (units[k] > high))):
                continue
        intervals[k, rows], functions = marginal.local(values[key][rows])
        others.append((k + 1, rows, functions))
    order = _cell_order(intervals, factors, sorted_by) if sorted_by else np.arange(length)
    first, local = np.empty((length, len(factors) + 1), np.int32), np.empty((length, len(factors) + 1, RUN))
    loops().fill_rows(units, intervals, pieces, order, first, local)
    if others:
        places = np.empty_like(order)
        places[order] = np.arange(length)
        for number, rows, functions in others:
            padded = np.zeros((functions.shape[1], RUN))
            padded[:, : len(functions)] = functions.T
            local[places[rows] if sorted_by else rows, number] = padded
    return first, local, order if sorted_by else slice(None)


def _cell_order(intervals: Array, factors: Factors, sorted_by: Factors) -> Array:
    cells, count = np.zeros(intervals.shape[1], np.intp), 1
    for factor in sorted_by:
        size = len(factor[1].transform)
        cells, count = cells * size + intervals[factors.index(factor)], count * size
    return loops().counting_order(cells, count)
