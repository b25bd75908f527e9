"""Rows that are copies of others: they agree in covariates and response far more often than chance explains.

Such rows hold no noise between them, so a criterion would reward a fit that interpolates them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ssanova.solver.sample import Observations, Sample
from ssanova.support.arrays import Array

# Ties are copies if they agree this many times as often as chance has it, or disagree this much less often.
_EXCESS, _DISSENT = 4.0, 50.0
_IMPLAUSIBLE = 1e-6


class Copies(NamedTuple):
    """The share of the rows that are distinct, and by how much their copies inflate a sum's variance."""

    distinct: float = 1.0
    inflation: float = 1.0


def find_copies(sample: Sample, sampled: bool) -> Copies:
    count, distinct, rest, squares = sample.total(lambda rows: _sums(rows.units(), sampled))
    return Copies(distinct / count, squares / rest if rest else 1.0)


def _sums(rows: Observations, sampled: bool) -> tuple[float, ...]:
    """The numbers of rows and of distinct ones, and the sums of the copies and of their squares."""
    # Values under a text key are labels that the solver added, not covariates.
    counts, columns = np.ones(len(rows.counts)) if sampled else rows.counts, [rows.offset]
    columns += [
        column
        for key, values in rows.values.items()
        if not isinstance(key, str)
        for column in values.reshape(len(values), -1).T
    ]
    hashes, total = np.zeros(len(counts), np.uint64), counts.sum()
    for column in columns:
        hashes = hashes * np.uint64(31) + pd.util.hash_array(column + 0)
    places, responses = pd.factorize(hashes)[0], pd.factorize(rows.response)[0]
    if max(places.max(), responses.max()) + 1 == len(counts) and counts.max() <= 1:
        return (total,) * 4  # No two rows agree.
    table = csr_array((counts, (places, responses)))  # How often each place has each response.
    sizes, chance = table.sum(axis=1), np.square(table.sum(axis=0) / total).sum()
    tied = sizes > 1
    if not tied.any():
        return (total,) * 4
    agreement = (table.power(2).sum(axis=1) - sizes)[tied] / (sizes * (sizes - 1))[tied]
    # A place where very many rows agree, as at (0, 0), is a special value. It says nothing of the others.
    special = np.zeros(len(sizes), bool)
    special[tied] = (
        (agreement == 1) & (sizes[tied] > 10 * np.median(sizes)) & (chance ** sizes[tied] < _IMPLAUSIBLE)
    )
    usual, rest = agreement[~special[tied]], total - sizes[special].sum()
    if (
        len(usual)
        and _beyond(usual.mean(), chance)
        and _beyond(usual.mean(), _nearby(table, places, columns))
    ):
        copies = table[~special].data
        return total, len(copies) + special.sum(), rest, copies @ copies
    return total, rest + special.sum(), rest, rest


def _beyond(agreement: float, chance: float) -> bool:
    return agreement > min(_EXCESS * chance, 1 - (1 - chance) / _DISSENT)


def _nearby(table: csr_array, places: Array, columns: list[Array]) -> float:
    """How often rows at neighbouring places agree, which a strong signal raises above chance."""
    first = np.unique(places, return_index=True)[1]
    finest_first = sorted((column[first] for column in columns), key=lambda column: -len(pd.unique(column)))
    shares = csr_array(table.multiply(1 / table.sum(axis=1)[:, None]))[np.lexsort(finest_first)]
    return float(shares[1:].multiply(shares[:-1]).sum() / max(len(first) - 1, 1))
