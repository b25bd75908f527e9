"""Walks over an (n, 2) array of parents' positions."""

import numpy as np
import pandas as pd

from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing

UNKNOWN = -1
MAX_GENERATIONS = 1_000


def generation_numbers(parents: Array, ids: pd.Index) -> Array:
    """0 for a founder, and for anyone else one more than for their later parent. `ids` are for errors."""
    numbers = np.zeros(len(parents), np.intp)
    placed = np.append(np.zeros(len(parents), dtype=bool), True)  # The last entry answers for UNKNOWN.
    waiting = np.arange(len(parents))
    for generation in range(MAX_GENERATIONS):
        ready = placed[parents[waiting, 0]] & placed[parents[waiting, 1]]
        if not ready.any():
            cycle = ids[_cycle(parents, placed, waiting[0])]
            raise SSANOVAError(f"The pedigree has a cycle. These are their own ancestors: {listing(cycle)}.")
        numbers[waiting[ready]], placed[waiting[ready]] = generation, True
        waiting = waiting[~ready]
        if not len(waiting):
            return numbers
    raise SSANOVAError(f"The pedigree is deeper than the limit of {MAX_GENERATIONS:,} generations.")


def with_ancestors(parents: Array, people: Array) -> Array:
    """These people and all their ancestors, sorted."""
    seen = np.append(np.zeros(len(parents), dtype=bool), True)
    while len(people := pd.unique(people[~seen[people]])):
        seen[people] = True
        people = parents[people].ravel()
    return np.flatnonzero(seen[:-1])


def parents_among(parents: Array, kept: Array) -> Array:
    """The parents of the `kept` people as positions among them, and `UNKNOWN` for any who is not kept."""
    places = np.full(len(parents) + 1, UNKNOWN, np.int32)
    places[kept] = np.arange(len(kept))
    return places[parents[kept]]


def _cycle(parents: Array, placed: Array, person: int) -> list[int]:
    """Everybody who cannot be placed has such a parent, so walking upward must come round."""
    steps: dict[int, int] = {}
    while person not in steps:
        steps[person] = len(steps)
        father, mother = parents[person]
        person = mother if placed[father] else father
    return list(steps)[steps[person] :]
