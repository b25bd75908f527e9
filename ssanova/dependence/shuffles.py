"""Which orders of the rows are as likely as the observed one, if the two sides are independent."""

from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln

from ssanova.dependence.alignment import Groups
from ssanova.dependence.spaces import Pedigree
from ssanova.pedigree import Kinship
from ssanova.support.arrays import Array, chunks, members_by_size
from ssanova.support.errors import SSANOVAError, warn

# With fewer arrangements than this, no p-value could reach 0.01.
MIN_ARRANGEMENTS = 100
_BATCH_ENTRIES = 2**22


class Shuffle:
    """Swaps whole groups of equal size. Each of `classes` holds the rows of one size, as (groups, size)."""

    def __init__(self, classes: list[Array], wording: str) -> None:
        self.size = sum(members.size for members in classes)
        self.classes = [members for members in classes if len(members) > 1]
        self.wording = wording

    def batches(self, count: int, seed: int | None) -> Iterator[Array]:
        """`count` random orders, a few at a time, as the rows of an array."""
        generator = np.random.default_rng(seed)
        for batch in chunks(count, max(4, _BATCH_ENTRIES // self.size)):
            orders = np.tile(np.arange(self.size), (batch.stop - batch.start, 1))
            for members in self.classes:
                if members.shape == (self.size, 1):
                    generator.permuted(orders, axis=1, out=orders)
                else:
                    picks = generator.permuted(np.tile(np.arange(len(members)), (len(orders), 1)), axis=1)
                    orders[:, members] = members[picks]
            yield orders


def natural_shuffle(size: int, pedigree: Pedigree | None) -> Shuffle:
    """Rows move freely, except that a pedigree keeps each person's rows together."""
    if pedigree is not None and pedigree.people.max() + 1 < size:
        remedy = "Keep one row for each person."
        return _whole_groups(pedigree.people, "people", "people with equally many rows", remedy)
    return Shuffle([np.arange(size)[:, None]], "rows")


def group_shuffle(groups: Groups) -> Shuffle:
    """Swaps whole groups, or a kinship's families."""
    remedy = (
        "Use smaller groups or, if the rows of one side are independent, pass groups=False "
        "(swap_families=False in fit.dcor)."
    )
    if isinstance(groups, Kinship):
        return _whole_groups(groups.families, "families", "families of equal size", remedy)
    return _whole_groups(groups, "groups", "groups of equal size", remedy)


def _whole_groups(labels: Array, noun: str, wording: str, remedy: str) -> Shuffle:
    classes = members_by_size(labels)
    shuffle = Shuffle(classes, wording)
    counts = np.array([len(members) for members in shuffle.classes], dtype=int)
    swapping = (
        f"Only {noun} with equally many rows can swap, and {counts.sum():,} of the "
        f"{sum(map(len, classes)):,} have such a partner"
    )
    if gammaln(counts + 1).sum() < np.log(MIN_ARRANGEMENTS):
        raise SSANOVAError(f"{swapping}: too few for a permutation test. {remedy}")
    share = sum(members.size for members in shuffle.classes) / shuffle.size
    if share < 0.25:
        warn(f"{swapping}. They hold {share:.0%} of the rows, so the test has little power.")
    return shuffle
