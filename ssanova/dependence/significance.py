"""Permutation tests on blocks whose rows already correspond."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, combinations
from numbers import Integral
from typing import Literal

import numpy as np
import pandas as pd

from ssanova.dependence.alignment import Block, Groups
from ssanova.dependence.covariance import Pair
from ssanova.dependence.progress import part_of, progress
from ssanova.dependence.results import DcorTable, DcorTest
from ssanova.dependence.shuffles import Shuffle, group_shuffle, natural_shuffle
from ssanova.dependence.spaces import Geometry, Pedigree, space_of
from ssanova.pedigree import Kinship
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError
from ssanova.support.threads import single_threaded_blas

MAX_PERMUTATIONS = 10_000_000
# R varies by about a quarter of its mean under independence, so this many give that mean to about 6%.
NULL_REFITS = 16


@dataclass(frozen=True)
class StandIn:
    """What to test in place of a pair of which one side was fitted to the other.

    Attributes
    ----------
    x, y : block
        Blocks that are independent under the null hypothesis. They give the p-value.
    wording : str
        Added to the pair's `permuted`.
    refit : callable, optional
        Takes an order of the rows, and returns the pair's two blocks as they would be had the response come
        in that order. Their mean R is the null mean. Without it the null mean is that of `x` and `y`, which
        leaves out what fitting adds to R.
    """

    x: Block
    y: Block
    wording: str
    refit: Callable[[Array], tuple[Block, Block]] | None = None


def aligned_dcor(x: Block, y: Block) -> float:
    """The distance correlation R."""
    return Pair(space_of(x), space_of(y)).statistic


def aligned_test(x: Block, y: Block, permutations: int, groups: Groups | None, seed: int | None) -> DcorTest:
    """The permutation test of one pair."""
    _check_options(permutations, seed)
    spaces = space_of(x), space_of(y)
    shuffle = natural_shuffle(len(x), _pedigree_among(spaces)) if groups is None else group_shuffle(groups)
    return _run_tests([(Pair(*spaces, permutations), shuffle)], permutations, seed)[0]


def aligned_table(
    blocks: Mapping[Hashable, Block],
    permutations: int = 999,
    *,
    groups: Groups | Literal[False] | None = None,
    stand_ins: Mapping[tuple[Hashable, Hashable], StandIn] | None = None,
    seed: int | None = 0,
) -> DcorTable:
    """The test of every pair of blocks: finite arrays, `Distances` or a `Kinship`, all in one row order.

    Pairs without a pedigree swap `groups`, which by default are the families of the first `Kinship`.
    `stand_ins` is keyed by a pair's two names, in either order.
    """
    _check_options(permutations, seed)
    spaces = {name: space_of(block) for name, block in blocks.items()}
    names = list(combinations(blocks, 2))
    replaced = {(x, y) if (x, y) in names else (y, x): value for (x, y), value in (stand_ins or {}).items()}
    if groups is None:
        groups = next((block for block in blocks.values() if isinstance(block, Kinship)), False)

    @cache
    def shuffle_against(pedigree: Pedigree | None) -> Shuffle:
        if pedigree is None and groups is not False:
            return group_shuffle(groups)
        return natural_shuffle(spaces[names[0][0]].size, pedigree)

    tested = {(x, y): (spaces[x], spaces[y]) for x, y in names}
    shuffles = {key: shuffle_against(_pedigree_among(pair)) for key, pair in tested.items()}
    tested |= {key: (space_of(stand_in.x), space_of(stand_in.y)) for key, stand_in in replaced.items()}
    tests = _run_tests(
        [(Pair(*tested[key], permutations), shuffles[key]) for key in tested], permutations, seed
    )

    rows = []
    for (x, y), test in zip(names, tests, strict=True):
        if stand_in := replaced.get((x, y)):
            test = _as_shown(test, Pair(spaces[x], spaces[y]).statistic, stand_in, shuffles[x, y], seed)
        rows.append((x, y, test.statistic, test.null_mean, test.pvalue, test.permuted))
    table = pd.DataFrame(rows, columns=["x", "y", "dcor", "null_mean", "pvalue", "permuted"])
    return DcorTable(table, int(permutations), tests[0].nobs)


def _pedigree_among(spaces: tuple[Geometry, Geometry]) -> Pedigree | None:
    return next((space for space in spaces if isinstance(space, Pedigree)), None)


@single_threaded_blas()
def _run_tests(tests: list[tuple[Pair, Shuffle]], permutations: int, seed: int | None) -> list[DcorTest]:
    """Pairs with the same shuffle share its orders, which are those that each would get alone."""
    reached, totals = np.zeros(len(tests)), np.zeros(len(tests))
    work = len(tests) * permutations
    with progress("Distance correlation", work, "permutation") as advance:
        for shuffle in dict.fromkeys(shuffle for _, shuffle in tests):
            for orders in shuffle.batches(permutations, seed):
                for position, (pair, own_shuffle) in enumerate(tests):
                    if own_shuffle is shuffle:
                        covariances = pair.covariances(orders, part_of(advance, len(orders) / work))
                        reached[position] += pair.reaches_observed(covariances).sum()
                        totals[position] += pair.correlations(covariances).sum()
    return [
        DcorTest(
            statistic=pair.statistic,
            pvalue=float((1 + count) / (1 + permutations)),
            null_mean=float(total / permutations),
            permuted=shuffle.wording,
            permutations=int(permutations),
            nobs=shuffle.size,
        )
        for (pair, shuffle), count, total in zip(tests, reached, totals, strict=True)
    ]


def _as_shown(
    test: DcorTest, statistic: float, stand_in: StandIn, shuffle: Shuffle, seed: int | None
) -> DcorTest:
    """A stand-in's test, with the statistic and null mean of the pair that it stands for."""
    null_mean = test.null_mean
    if stand_in.refit is not None:
        orders = chain.from_iterable(shuffle.batches(NULL_REFITS, seed))
        null_mean = float(np.mean([aligned_dcor(*stand_in.refit(order)) for order in orders]))
    return replace(
        test, statistic=statistic, null_mean=null_mean, permuted=f"{test.permuted}, {stand_in.wording}"
    )


def _check_options(permutations: int, seed: int | None) -> None:
    whole = isinstance(permutations, Integral) and not isinstance(permutations, bool)
    if not whole or not 1 <= permutations <= MAX_PERMUTATIONS:
        raise SSANOVAError(
            f"permutations must be an integer from 1 to {MAX_PERMUTATIONS:,}, not {permutations!r}."
        )
    try:
        np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise SSANOVAError(f"seed must be a non-negative integer, not {seed!r}.") from None
