"""Which rows are held out together. A unit is a row, or a group of rows that must stay together."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from ssanova.comparison.scores import Outcomes
from ssanova.formula.reader import row_vector
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing, unknown_name, warn

NEVER_HELD_OUT = -1
_MOST_UNSCORED = 0.5


def row_labels(labels: Any, table: pd.DataFrame, used: Array, option: str) -> tuple[Array, pd.Index]:
    """The codes of a column, an index level or a vector on the rows used, and their labels."""
    if isinstance(labels, str):
        if labels not in table.columns and labels not in table.index.names:
            raise unknown_name(f"column for {option}=", labels, table.columns)
        labels = table[labels] if labels in table.columns else table.index.get_level_values(labels)
    codes, distinct = pd.factorize(pd.Series(row_vector(labels, table, option))[used], sort=True)
    if (codes < 0).any():
        raise SSANOVAError(f"{option}= is missing in {(codes < 0).sum():,} rows. Give each row a label.")
    return codes, distinct


def assign_folds(
    folds: Any, table: pd.DataFrame, used: Array, units: Array, outcomes: Outcomes, seed: int
) -> tuple[Array, pd.Index]:
    """Each row's fold, numbered from 0, and the folds' names."""
    unit_count = units.max() + 1
    if isinstance(folds, Real) or folds is None:
        if not isinstance(folds, Integral) or not 2 <= int(folds) <= unit_count:
            what = "rows" if unit_count == len(units) else "groups"
            raise SSANOVAError(
                f"folds= must be a whole number from 2 to the {unit_count:,} {what}: {folds!r}."
            )
        count, rng = int(folds), np.random.default_rng(seed)
        if unit_count == len(units):
            return _dealt(outcomes.response, count, rng), pd.RangeIndex(count)
        return _balanced(units, outcomes, count, rng)[units], pd.RangeIndex(count)
    fold, names = row_labels(folds, table, used, "folds")
    if len(names) < 2:
        raise SSANOVAError(f"folds= has the one label {listing(names)}, but two or more are needed.")
    if len(np.unique(units * len(names) + fold)) > unit_count:
        raise SSANOVAError("The given folds= split some of the groups=. Pass only one of the two.")
    return fold, names


def _dealt(response: Array, count: int, rng: np.random.Generator) -> Array:
    """Deal the rows out in order of their response, with ties in random order."""
    order = np.lexsort((rng.random(len(response)), response))
    turns = np.tile(np.arange(count), (-(-len(order) // count), 1))
    if len(np.unique(response)) > 2:  # Without ties, the order alone leaves nothing to chance.
        turns = rng.permuted(turns, axis=1)
    fold = np.empty(len(order), np.intp)
    fold[order] = turns.ravel()[: len(order)]
    return fold


def _balanced(units: Array, outcomes: Outcomes, count: int, rng: np.random.Generator) -> Array:
    """Each unit's fold. Largest first, a unit goes where its high and low responses are most lacking."""
    response = outcomes.response
    high = response if outcomes.binary else pd.Series(response).rank(pct=True).to_numpy()
    contents = np.column_stack([np.bincount(units, high), np.bincount(units, 1 - high)])
    contents = contents / np.maximum(contents.sum(axis=0), 1e-300)
    filled, fold = np.zeros((count, 2)), np.empty(len(contents), np.intp)
    for unit in np.lexsort((rng.random(len(contents)), -np.bincount(units))):
        fold[unit] = np.argmin(filled @ (contents[unit] + 1e-12))
        filled[fold[unit]] += contents[unit]
    return fold


def keep_levels_in_training(fold: Array, units: Array, levels: Mapping[str, Array]) -> Array:
    """The folds, with `NEVER_HELD_OUT` for the units that hold a level found in one fold alone.

    A fit without that fold could not predict the level, or could not be made at all.
    """
    confined = {}
    for label, codes in levels.items():
        known = codes >= 0
        spread = pd.Series(fold[known]).groupby(codes[known]).nunique()
        if (spread == 1).any():
            confined[label] = np.isin(codes, spread.index[spread == 1])
    if not confined:
        return fold
    kept = np.isin(units, units[np.any(list(confined.values()), axis=0)])
    cause = f"Some levels of {listing(confined)} occur in one fold alone, so cannot be predicted."
    if kept.mean() > _MOST_UNSCORED or len(np.unique(fold[~kept])) < 2:
        raise SSANOVAError(
            f"{cause} That leaves {(~kept).sum():,} of {len(kept):,} rows to score. Merge rare levels, or "
            "use re(), which predicts for new ones."
        )
    warn(f"{cause} {kept.sum():,} of {len(kept):,} rows are in every fit instead, and are not scored.")
    return np.where(kept, NEVER_HELD_OUT, fold)
