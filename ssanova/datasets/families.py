"""Simulated families, the study subjects among them, and what those subjects inherit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError

MAX_SUBJECTS = 10_000_000
YOUNGEST = 43
_FOUNDER = -1
_FIRST_ID = 10_001  # So that ids are not mistaken for row numbers.


@dataclass(frozen=True)
class Recruitment:
    """Whom a study enrols, and from what kind of families."""

    oldest: int
    women_only: bool
    lone_share: float  # Of families, those that are one person.
    founder_ages: tuple[int, int]
    mean_children: tuple[float, ...]  # For each generation in turn.


class Cohort:
    """Exactly `n` subjects from independent families, with the relatives who link them."""

    def __init__(self, n: int, recruitment: Recruitment, rng: np.random.Generator) -> None:
        if not isinstance(n, int | np.integer) or not 1 <= n <= MAX_SUBJECTS:
            raise SSANOVAError(f"n must be an integer from 1 to {MAX_SUBJECTS:,}, not {n!r}.")
        self._rng = rng
        families = 500
        while (people := _population(families, recruitment, rng))["enrolled"].sum() < n:
            families = int(1.1 * families * n / people["enrolled"].sum()) + 50
        self._people = _families_of_first_subjects(people, n)
        self._subjects = np.flatnonzero(self._people["enrolled"])[:n]

    def column(self, name: str) -> Array:
        """The subjects' `"person"`, `"family"`, `"female"` or `"age"`."""
        return self._people[name].to_numpy()[self._subjects]

    def pedigree(self) -> pd.DataFrame:
        """Everybody's id and their parents' ids, which are missing for founders."""
        ids = pd.array(self._people["person"], dtype="Int64")
        parents = {side: ids.take(self._people[side], allow_fill=True) for side in ("father", "mother")}
        return pd.DataFrame({"person": self._people["person"], **parents})

    def trait(self, heritability: float = 1.0) -> Array:
        """A standard normal for each subject, whose covariance between relatives is heritability × 2φ."""
        genetic = self._rng.standard_normal(len(self._people))
        for children, fathers, mothers in self._births():
            # Nobody is inbred, so half of a child's variance is new.
            genetic[children] = (genetic[fathers] + genetic[mothers]) / 2 + np.sqrt(0.5) * genetic[children]
        own = self._rng.standard_normal(len(self._subjects))
        return np.sqrt(heritability) * genetic[self._subjects] + np.sqrt(1 - heritability) * own

    def allele_count(self, frequency: float) -> Array:
        """Each subject's copies, 0 to 2, of an allele that is passed down by Mendel's law."""
        alleles = self._rng.random((len(self._people), 2)) < frequency
        for children, *parents in self._births():
            for side, parent in enumerate(parents):
                alleles[children, side] = alleles[parent, self._rng.integers(2, size=len(children))]
        return alleles[self._subjects].sum(axis=1)

    def _births(self) -> Iterator[tuple[Array, Array, Array]]:
        depth, father, mother = (self._people[name].to_numpy() for name in ("depth", "father", "mother"))
        for generation in range(1, depth.max() + 1):
            children = np.flatnonzero(depth == generation)
            yield children, father[children], mother[children]


def _population(families: int, recruitment: Recruitment, rng: np.random.Generator) -> pd.DataFrame:
    """People indexed by position. Ages are at baseline, or what they would be for those long dead."""
    lone = rng.random(families) < recruitment.lone_share
    age = rng.uniform(*recruitment.founder_ages, families)
    age[lone] = rng.uniform(YOUNGEST, recruitment.oldest, lone.sum())
    female = recruitment.women_only | (rng.random(families) < 0.5)
    layers = [_founders(np.arange(families), female, age, start=0)]
    parents = layers[0][~lone]
    for depth, mean_children in enumerate(recruitment.mean_children, start=1):
        start = sum(map(len, layers))
        partners, parents = _next_generation(parents, mean_children, start, rng)
        layers += [partners, parents.assign(depth=depth)]
    people = pd.concat(layers)
    eligible = people["age"].between(YOUNGEST, recruitment.oldest)
    if recruitment.women_only:
        eligible &= people["female"]
    return people.assign(enrolled=eligible & (rng.random(len(people)) < 0.85))


def _founders(family: Array, female: Array, age: Array, start: int) -> pd.DataFrame:
    columns = {
        "family": family,
        "female": female,
        "age": age,
        "father": _FOUNDER,
        "mother": _FOUNDER,
        "depth": 0,
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(start, start + len(family)))


def _next_generation(
    parents: pd.DataFrame, mean_children: float, start: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The partners who marry in, and the children who are old enough for the study."""
    family, female, age = (parents[name].to_numpy() for name in ("family", "female", "age"))
    parent = np.repeat(np.arange(len(parents)), rng.poisson(mean_children, len(parents)))
    child_age = age[parent] - rng.triangular(20, 24, 38, len(parent))
    parent, child_age = parent[child_age >= YOUNGEST], child_age[child_age >= YOUNGEST]

    by_second_partner = rng.random(len(parent)) < 0.05
    couples, couple = np.unique(2 * parent + by_second_partner, return_inverse=True)
    married = couples // 2
    partner_age = age[married] + np.where(female[married], 1, -1) * rng.uniform(-3, 4, len(married))
    partners = _founders(family[married], ~female[married], partner_age, start)

    children = _founders(family[parent], rng.random(len(parent)) < 0.5, child_age, start + len(partners))
    by_blood, by_marriage = parents.index.to_numpy()[parent], start + couple
    children["father"] = np.where(female[parent], by_marriage, by_blood)
    children["mother"] = np.where(female[parent], by_blood, by_marriage)
    return partners, children


def _families_of_first_subjects(people: pd.DataFrame, n: int) -> pd.DataFrame:
    """Those families alone, sorted and numbered, with the parents' positions to match."""
    subjects = np.bincount(people["family"], weights=people["enrolled"])
    needed = (subjects > 0) & (np.cumsum(subjects) - subjects < n)
    kept = people[needed[people["family"]]].sort_values("family", kind="stable")
    position = np.full(len(people) + 1, _FOUNDER)  # The last entry answers for founders.
    position[kept.index] = np.arange(len(kept))
    return kept.reset_index(drop=True).assign(
        person=_FIRST_ID + np.arange(len(kept)),
        family=np.cumsum(needed)[kept["family"]],
        father=position[kept["father"]],
        mother=position[kept["mother"]],
    )
