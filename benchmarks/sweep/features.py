"""A line in a table of features, and a seed's choice among the lines."""

import hashlib
import math
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Feature:
    """`only` and `never` list names or tags, separated by spaces, of features that are chosen earlier."""

    weight: float
    value: Any
    tags: str = ""
    only: str = ""
    never: str = ""
    least_rows: int = 0
    most_rows: float = math.inf


@dataclass
class Choices:
    """The names and tags of the features that a seed has chosen so far."""

    seed: int
    rows: int = 0
    names: list[str] = field(default_factory=list)
    tags: set[str] = field(default_factory=set)

    def __contains__(self, name: str) -> bool:
        return name in self.tags or name in self.names

    def one_of(self, table: dict[str, Feature], slot: str, rows: int | None = None) -> Any:
        """The value of a feature that suits the earlier ones and `rows`, drawn in proportion to its weight.

        Each line runs its own exponential clock, so a new line changes only the draws that it wins.
        """
        clocks = {
            name: -math.log(self._uniform(slot, name)) / feature.weight
            for name, feature in table.items()
            if self._suits(feature, self.rows if rows is None else rows)
        }
        name = min(clocks, key=clocks.__getitem__)
        return self._take(name, table[name])

    def some_of(self, table: dict[str, Feature]) -> list[Any]:
        """The values of features that suit the earlier ones, each taken with its weight as its chance."""
        return [
            self._take(name, feature)
            for name, feature in table.items()
            if self._suits(feature, self.rows) and self._uniform("option", name) < feature.weight
        ]

    def _suits(self, feature: Feature, rows: int) -> bool:
        return (
            feature.least_rows <= rows
            and self.rows <= feature.most_rows
            and (not feature.only or any(name in self for name in feature.only.split()))
            and not any(name in self for name in feature.never.split())
        )

    def _take(self, name: str, feature: Feature) -> Any:
        self.names.append(name)
        self.tags.update(feature.tags.split())
        return feature.value

    def _uniform(self, slot: str, name: str) -> float:
        digest = hashlib.blake2b(f"{self.seed} {slot} {name}".encode(), digest_size=6).digest()
        return (int.from_bytes(digest) + 0.5) / 2**48
