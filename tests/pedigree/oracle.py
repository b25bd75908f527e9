"""Kinship from its definition, and simulated herds."""

import numpy as np
import pandas as pd


def by_recursion(rows, twin_of=None):
    """For people 1, 2, ... listed after their parents. `twin_of` gives earlier identical twins."""
    phi = np.zeros((len(rows) + 1, len(rows) + 1))  # Row 0 is the unknown parent.
    for person, father, mother in rows:
        phi[person, :person] = phi[:person, person] = (phi[father, :person] + phi[mother, :person]) / 2
        phi[person, person] = (1 + phi[father, mother]) / 2
        if twin := (twin_of or {}).get(person):
            phi[person, :person] = phi[:person, person] = phi[twin, :person]
            phi[person, person] = phi[twin, twin]
    return phi[1:, 1:]


def herd(size, generations=10, siring=0.02, seed=0):
    """Animals 1, 2, ... in generations of one size, where the share `siring` of the males have offspring."""
    rng, each = np.random.default_rng(seed), size // generations
    before = np.arange(size) // each * each - each + 1
    father = before + rng.integers(max(1, int(siring * each / 2)), size=size)
    mother = before + rng.integers(each // 2, each, size=size)
    born = before > 0
    return pd.DataFrame({"person": 1 + np.arange(size), "father": father * born, "mother": mother * born})
