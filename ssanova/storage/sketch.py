"""Stand-ins for the rows, from which a loaded fit lays out its grids and axes.

For each term, its continuous columns are cut into cells. The sketch has the middle of each occupied cell, for
each combination of the term's levels, and roughly how many rows lie there. No two terms' sketches are linked.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ssanova.formula.columns import as_numbers, from_numbers
from ssanova.inference.fitted import CONSTANT, Fitted
from ssanova.inference.grids import id_columns, is_composite, is_discrete, term_grid

_CELLS_BY_DIMENSION = (100, 24, 8)  # So many even ones, cut again at as many quantiles.
_STAND_INS, _ROWS_PER_CELL = 2_000, 10
_NULLABLE = {"b": "boolean", "i": "Int64", "u": "UInt64"}


class Sketch(NamedTuple):
    cells: pd.DataFrame
    counts: np.ndarray


def sketches_of(fitted: Fitted) -> list[Sketch]:
    """One for each set of columns that some term or offset uses, and that no other set holds."""
    used = (tuple(fitted.columns([component])) for component in fitted.labels if component != CONSTANT)
    sets = list(dict.fromkeys(used))
    return [_sketch(fitted, list(own)) for own in sets if not any(set(own) < set(other) for other in sets)]


def grids_of(fitted: Fitted) -> dict[int, pd.DataFrame]:
    """The terms' own grids, except those that are made of fitted rows."""
    factors = {term: fitted.factors([term]) for term in range(len(fitted.formula.terms))}
    return {
        term: term_grid(fitted, term)
        for term, own in factors.items()
        if not id_columns(fitted, own) and not any(is_composite(fitted, factor) for factor in own)
    }


def _sketch(fitted: Fitted, names: list[str]) -> Sketch:
    rows = fitted.extent[names].dropna().reset_index(drop=True)
    continuous = [name for name in names if not is_discrete(fitted, name)]
    for name in continuous:
        rows[name] = _coarsened(rows[name], _CELLS_BY_DIMENSION[min(len(continuous), 3) - 1])
    codes = rows.groupby(names, observed=True, sort=True).ngroup().to_numpy()
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    scaled = np.ceil(counts * min(_STAND_INS / len(rows), 1)).astype(np.int32)
    return Sketch(rows.iloc[first].reset_index(drop=True), scaled)


def _coarsened(column: pd.Series, count: int) -> pd.Series:
    """Each cell stands at its middle, and the outermost at the ends of the range."""
    numbers, count = (
        as_numbers(column, str(column.name)),
        int(np.clip(len(column) // _ROWS_PER_CELL, 3, count)),
    )
    shares, (low, high) = np.linspace(0, 1, count + 1), (numbers.min(), numbers.max())
    edges = np.union1d(np.quantile(numbers, shares), np.linspace(low, high, count + 1))
    middles = np.concatenate([[low], (edges[1:-2] + edges[2:-1]) / 2, [high]])
    return pd.Series(from_numbers(middles[np.searchsorted(edges[1:-1], numbers, "right")], column))


def stand_ins(sketches: list[Sketch]) -> pd.DataFrame:
    """A block of rows for each sketch, in which the other columns are missing."""
    if any(counts.sum() > _STAND_INS + len(cells) for cells, counts in sketches):
        raise ValueError("a sketch has too many rows")
    blocks = [_nullable(cells.iloc[np.arange(len(cells)).repeat(counts)]) for cells, counts in sketches]
    return pd.concat(blocks, ignore_index=True) if blocks else pd.DataFrame()


def _nullable(block: pd.DataFrame) -> pd.DataFrame:
    """Or else the gaps would turn ids and flags into floats."""
    kinds = {name: column.dtype.kind for name, column in block.items()}
    return block.astype({name: _NULLABLE[kind] for name, kind in kinds.items() if kind in _NULLABLE})
