"""The parts of a pedigree drawing: symbols in rows, couples side by side, and the sibships below them.

A parent who cannot stand beside a mate (in another row, between two other mates, or closing a ring of mates)
gets a second symbol there. Every couple is then adjacent, in the row above their children.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import product
from typing import NamedTuple

import numpy as np

from ssanova.pedigree.generations import UNKNOWN
from ssanova.support.arrays import Array


class Sibship(NamedTuple):
    """Symbols: of the known parents, and of the children in sets of identical twins, most being of one."""

    parents: list[int]
    births: list[list[int]]

    @property
    def children(self) -> list[int]:
        return [child for birth in self.births for child in birth]


@dataclass
class Chart:
    """Each symbol's person and row. Each symbol is in one of the `chains`, where neighbours are mates."""

    people: list[int] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    chains: list[list[int]] = field(default_factory=list)
    sibships: list[Sibship] = field(default_factory=list)

    def add(self, person: int, row: int) -> int:
        """A new symbol."""
        self.people.append(person)
        self.rows.append(row)
        self.chains.append([len(self.people) - 1])
        return len(self.people) - 1

    def symbols(self, person: int, row: int) -> list[int]:
        return [
            s for s, place in enumerate(zip(self.people, self.rows, strict=True)) if place == (person, row)
        ]

    def couple(self, father: int, mother: int, row: int) -> list[int]:
        """Adjacent symbols for two people: those that they have in this row, if any are free."""
        his, hers = self._free(father, row), self._free(mother, row)
        apart = [pair for pair in product(his, hers) if self._chain(pair[0]) is not self._chain(pair[1])]
        if apart:
            left, right = apart[0]
        else:
            left = his[0] if his else self.add(father, row)
            right = hers[0] if hers and not his else self.add(mother, row)
        first, second = self._chain(left), self._chain(right)
        self.chains.remove(second)
        first[:] = first[:: 1 if first[-1] == left else -1] + second[:: 1 if second[0] == right else -1]
        return [left, right]

    def _chain(self, symbol: int) -> list[int]:
        return next(chain for chain in self.chains if symbol in chain)

    def _free(self, person: int, row: int) -> list[int]:
        return [s for s in self.symbols(person, row) if s in (self._chain(s)[0], self._chain(s)[-1])]


def make_chart(parents: Array, first_twin: Array) -> Chart:
    """The chart of people whose parents, and first identical twins, are at these positions among them."""
    # Twins whose parents are unknown are siblings too, but other founders are not.
    children: dict[tuple[int, ...], list[int]] = defaultdict(list)
    twinned = np.bincount(first_twin)[first_twin] > 1
    for person, (father, mother) in enumerate(parents.tolist()):
        if max(father, mother) != UNKNOWN:
            children[father, mother].append(person)
        elif twinned[person]:
            children[UNKNOWN, UNKNOWN, first_twin[person]].append(person)
    couples = [key[:2] for key in children if UNKNOWN not in key[:2]]
    rows = _rows(parents, list(children.values()), couples)

    chart = Chart()
    born = {child: chart.add(child, rows[child]) for siblings in children.values() for child in siblings}
    for key, siblings in children.items():
        known, row = [p for p in dict.fromkeys(key[:2]) if p != UNKNOWN], rows[siblings[0]] - 1
        if len(known) == 2:
            above = chart.couple(known[0], known[1], row)
        else:
            above = [(chart.symbols(parent, row) or [chart.add(parent, row)])[0] for parent in known]
        births = defaultdict(list)
        for child in siblings:
            births[first_twin[child]].append(born[child])
        chart.sibships.append(Sibship(above, list(births.values())))
    for person in sorted(set(range(len(parents))) - set(chart.people)):
        chart.add(person, rows[person])
    return chart


def _rows(parents: Array, sibships: list[list[int]], couples: list[tuple[int, ...]]) -> list[int]:
    """Siblings share a row, and so do couples unless that would put somebody level with an ancestor."""
    peers = np.arange(len(parents))
    for siblings in sibships:
        peers[siblings] = siblings[0]
    for father, mother in couples:
        merged = np.where(peers == peers[mother], peers[father], peers)
        try:
            TopologicalSorter(_elders(parents, merged)).prepare()
        except CycleError:
            continue
        peers = merged
    elders = _elders(parents, peers)
    order = list(TopologicalSorter(elders).static_order())
    rows: dict[int, int] = {}
    for group in order:
        rows[group] = 1 + max((rows[elder] for elder in elders[group]), default=-1)
    for group in reversed(order):  # Those who marry in come down to just above their children.
        rows[group] = min((rows[young] - 1 for young in order if group in elders[young]), default=rows[group])
    return [rows[group] for group in peers.tolist()]


def _elders(parents: Array, peers: Array) -> dict[int, set[int]]:
    """For each group of peers, the groups that hold their parents."""
    elders: dict[int, set[int]] = {group: set() for group in peers.tolist()}
    children, sides = np.nonzero(parents != UNKNOWN)
    for young, old in zip(peers[children].tolist(), peers[parents[children, sides]].tolist(), strict=True):
        elders[young].add(old)
    return elders
