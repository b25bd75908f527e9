"""The public functions: they match the user's inputs and hand them to the tests."""

from collections.abc import Hashable, Mapping
from typing import Any

from ssanova.dependence.alignment import align
from ssanova.dependence.results import DcorTable, DcorTest
from ssanova.dependence.significance import aligned_dcor, aligned_table, aligned_test
from ssanova.support.errors import SSANOVAError


def dcor(x: Any, y: Any, *, id: Any = None) -> float:
    """The distance correlation R of Székely, Rizzo and Bakirov (not its square).

    Parameters
    ----------
    x, y : vector, matrix, table, Distances or Kinship
        A row for each observation. Columns are not standardised. pandas objects are matched by index, a
        labelled `Kinship` or `Distances` by id, and anything else by position.
    id : str or vector, optional
        Each row's id in the `Kinship` or `Distances`, or the name of the column or index level that holds it.
        By default, the column or level named like the matrix's own ids, else the index if it is named or
        holds text.

    Returns
    -------
    float
        Between 0 and 1; 0 if either side is constant. It is above 0 for independent samples too: `dcor_test`
        says by how much.
    """
    return aligned_dcor(*align({"x": x, "y": y}, id).blocks)


def dcor_test(
    x: Any, y: Any, permutations: int = 999, groups: Any = None, *, id: Any = None, seed: int | None = 0
) -> DcorTest:
    """Test the independence of `x` and `y` by permuting their distance correlation.

    Parameters
    ----------
    x, y : vector, matrix, table, Distances or Kinship
        As for `dcor`.
    permutations : int
        The smallest possible p-value is 1 / (permutations + 1).
    groups : vector, str or Kinship, optional
        Each row's group, the name of the column or index level that holds it, or a `Kinship` for its
        families. Whole groups of equal size are then swapped, as they must be if both sides run in groups.
    id : str or vector, optional
        As for `dcor`.
    seed : int
        Seeds the permutations.

    Returns
    -------
    DcorTest
        With `statistic` (R), `pvalue`, `null_mean` and `permuted`.
    """
    aligned = align({"x": x, "y": y}, id, None if groups is False else groups)
    return aligned_test(aligned.blocks[0], aligned.blocks[1], permutations, aligned.groups, seed)


def dcor_table(
    blocks: Mapping[Hashable, Any],
    permutations: int = 999,
    groups: Any = None,
    *,
    id: Any = None,
    seed: int | None = 0,
) -> DcorTable:
    """The distance correlation and its permutation test for every pair of blocks.

    Parameters
    ----------
    blocks : dict
        Two or more names, each with what `dcor` takes.
    permutations : int
        The smallest possible p-value is 1 / (permutations + 1).
    groups : vector, str, Kinship or False, optional
        What the pairs without a `Kinship` swap, as for `dcor_test`. By default, the families of the first
        `Kinship` among the blocks. False permutes their rows freely.
    id : str or vector, optional
        As for `dcor`.
    seed : int
        Seeds the permutations.

    Returns
    -------
    DcorTable
        With `table` and `plot()`.
    """
    if not isinstance(blocks, Mapping) or len(blocks) < 2:
        raise SSANOVAError(
            'dcor_table needs a dict of two or more named blocks, as {"age": age, "diet": diet}.'
        )
    free = groups is False
    aligned = align(
        {f"block {name!r}": block for name, block in blocks.items()}, id, None if free else groups
    )
    named = dict(zip(blocks, aligned.blocks, strict=True))
    return aligned_table(named, permutations, groups=False if free else aligned.groups, seed=seed)
