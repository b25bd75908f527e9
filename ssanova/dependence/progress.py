"""One progress bar over passes that each report the share they have done."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ssanova.support.progress import progress_bar

# Called with the share of the work that has just been done.
Advance = Callable[[float], None]


@contextmanager
def progress(description: str, total: int, unit: str) -> Iterator[Advance]:
    """A function that moves a bar of `total` units."""
    done = 0.0
    with progress_bar(description, total, unit) as bar:

        def advance(share: float) -> None:
            nonlocal done
            done += share
            bar.update(min(round(done * total), total) - bar.n)

        yield advance


def part_of(advance: Advance, weight: float) -> Advance:
    """The `advance` of a step that makes up `weight` of the work."""
    return lambda share: advance(share * weight)
