"""The rows of a fit, in chunks that one function is mapped over."""

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Protocol, Self, TypeVar

from ssanova.support.arrays import Array, chunks
from ssanova.support.threads import parallel_map

Values = Mapping[Hashable, Array]
Result = TypeVar("Result")
Sums = TypeVar("Sums", bound=tuple[Any, ...])


@dataclass(frozen=True, eq=False)
class Observations:
    """Checked arrays. `values` holds what each factor of the model needs, a row at a time.

    A row stands for `counts` observations. Its weight is that times the precision of each.
    """

    values: Values
    response: Array
    weights: Array
    counts: Array
    offset: Array

    @property
    def precisions(self) -> Array:
        return self.weights / self.counts

    def take(self, rows: Any) -> Self:
        """Some of the rows."""
        return replace(
            self,
            values=take_values(self.values, rows),
            response=self.response[rows],
            weights=self.weights[rows],
            counts=self.counts[rows],
            offset=self.offset[rows],
        )

    def known(self, key: Hashable) -> Any:
        """The rows that a factor's values are for."""
        return slice(None)

    def with_neighbours(self, rows: Any) -> Any:
        """Sparse rows, each plus those that share a unit with it."""
        return rows

    def for_values(self, array: Array) -> Array:
        """From an entry for each response to one for each row of the values."""
        return array

    def units(self) -> "Observations":
        """One row for each response."""
        return self

    def split(self, size: int) -> list[Self]:
        """Chunks of about `size` rows that add up independently."""
        return [self.take(rows) for rows in even_chunks(len(self.offset), size)]


class Sample(Protocol):
    """Observations in memory or in partitions elsewhere."""

    resident: bool

    def split(self, size: int) -> "Sample":
        """The same rows in chunks of at most about `size`."""

    def each(self, function: Callable[[Any], Result]) -> list[Result]:
        """The function's value on each chunk."""

    def total(self, function: Callable[[Any], Sums], then: Callable[[Sums], Sums] | None = None) -> Sums:
        """The sum over the chunks of each entry of the function's tuple, through the linear map `then`."""


@dataclass(frozen=True)
class InMemory:
    """A sample whose chunks are spread over threads."""

    parts: list[Any]
    resident = True

    def split(self, size: int) -> "InMemory":
        return InMemory([chunk for part in self.parts for chunk in part.split(size)])

    def each(self, function: Callable[[Any], Result]) -> list[Result]:
        return list(parallel_map(function, self.parts))

    def total(self, function: Callable[[Any], Sums], then: Callable[[Sums], Sums] | None = None) -> Sums:
        return running_total(parallel_map(function, self.parts), then)


def running_total(sums: Iterable[Sums], then: Callable[[Sums], Sums] | None) -> Sums:
    """Add up tuples in the first one's arrays, and apply `then`."""
    total = reduce(partial(add_sums, add=operator.iadd), sums)
    return total if then is None else then(total)


def add_sums(first: Sums, second: Sums, add: Callable[[Any, Any], Any] = operator.add) -> Sums:
    """Add two tuples entry by entry."""
    return tuple(map(add, first, second))  # type: ignore[return-value]


def take_values(values: Values, rows: Any) -> Values:
    """Some rows of each factor's values."""
    return {key: column[rows] for key, column in values.items()}


def even_chunks(length: int, size: int) -> list[slice]:
    """One slice or an even number, of equal length and at most `size`, so that threads finish together."""
    count = 2 * -(-length // (2 * size)) if length > size else 1
    return list(chunks(length, max(1, -(-length // count))))
