"""Cells that divide a factor's values, for sums of residuals."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ssanova.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Cells:
    """`locate` gives each value's cell along each coordinate. Only `levels` may not be merged."""

    sizes: tuple[int, ...]
    locate: Callable[[Array], Iterable[Array]]
    levels: bool = False

    def at_most(self, size: int) -> tuple[int, ...]:
        return tuple(min(own, size) for own in self.sizes)

    @property
    def coarsest(self) -> tuple[int, ...]:
        """The sizes that still show the factor's unpenalised functions."""
        return self.sizes if self.levels else self.at_most(2)
