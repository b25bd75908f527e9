"""Simulated RKE problems, their objective written out plainly, and their solution by cvxpy."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from ssanova.pedigree import Kinship

# Kind, objects (families, for a pedigree), share of pairs observed, λ.
SMALL_PROBLEMS = {
    "exact, incomplete": ("exact", 40, 0.4, 0.5),
    "noisy, complete": ("noisy", 40, 1.0, 1.0),
    "noisy, very sparse": ("noisy", 50, 0.06, 0.1),
    "noisy, heavy penalty": ("noisy", 40, 0.5, 15.0),
    "noisy, 100 objects": ("noisy", 100, 0.3, 2.0),
    "gross outliers": ("outliers", 50, 0.4, 1.0),
    "repeated pairs": ("repeated", 40, 0.4, 1.0),
    "repeated pairs, 90 objects": ("repeated", 90, 0.2, 3.0),
    "no structure": ("random", 40, 1.0, 0.5),
    "as many dimensions as objects": ("wide", 40, 1.0, 0.1),
    "as many dimensions as objects, 90": ("wide", 90, 0.9, 1.0),
    "squared Jaccard": ("jaccard", 50, 0.8, 1.0),
    "one family": ("pedigree", 1, 1.0, 1.0),
    "three families": ("pedigree", 3, 1.0, 1.0),
    "eight families": ("pedigree", 8, 1.0, 12.0),
}


def small_problem(name: str) -> tuple[pd.DataFrame | Kinship, pd.DataFrame, float]:
    """What `rke` is given, the same as a table of pairs, and λ."""
    kind, size, observed, lam = SMALL_PROBLEMS[name]
    if kind == "pedigree":
        kinship = simulate_kinship(size)
        return kinship, relationship_table(kinship.matrix.toarray()), lam
    table = simulate(kind, size, observed)
    return table, table, lam


def points(size: int, seed: int = 0) -> np.ndarray:
    """Points in three dimensions of unequal spread."""
    return np.random.default_rng(seed).normal(size=(size, 3)) * [2.0, 1.3, 0.8]


def simulate(kind: str, size: int, observed: float, seed: int = 0) -> pd.DataFrame:
    """A table of dissimilarities for a share `observed` of all pairs, and a chain that connects the objects.

    "exact", "noisy", "outliers" and "repeated" come from `points`. The other kinds have a high rank.
    """
    rng = np.random.default_rng([seed, 1])
    first, second = np.triu_indices(size, 1)
    if kind == "random":
        values = rng.uniform(0.5, 1.5, len(first))
    elif kind == "wide":
        values = pdist(rng.normal(size=(size, size)), "sqeuclidean")
    elif kind == "jaccard":
        values = pdist(rng.random((size, 40)) < 0.3, "jaccard") ** 2
    else:
        values = pdist(points(size, seed), "sqeuclidean")
    rows = np.flatnonzero((rng.random(len(first)) < observed) | (second == first + 1))
    if kind == "repeated":
        rows = np.concatenate([rows, rng.choice(rows, len(rows))])
    noise = {"noisy": 0.1, "repeated": 0.1, "outliers": 0.05, "wide": 0.02}.get(kind, 0.0)
    measured = values[rows] * np.exp(noise * rng.normal(size=len(rows)))
    if kind == "outliers":
        gross = rng.random(len(rows)) < 0.05
        measured[gross] = rng.uniform(0, 10 * values.mean(), gross.sum())
    return pd.DataFrame({"first": first[rows], "second": second[rows], "value": measured})


def simulate_kinship(families: int, seed: int = 0) -> Kinship:
    """Three-generation families of about 14 people: a couple, their children, spouses and grandchildren."""
    rng = np.random.default_rng(seed)
    parents: list[tuple[int, int]] = []

    def add(father: int = 0, mother: int = 0) -> int:
        parents.append((father, mother))
        return len(parents)

    for _ in range(families):
        couple = add(), add()
        for _ in range(1 + rng.poisson(2)):
            child, spouse = add(*couple), add()
            for _ in range(1 + rng.poisson(1)):
                add(child, spouse)
    table = pd.DataFrame(parents, columns=["father", "mother"]).assign(person=np.arange(len(parents)) + 1)
    return Kinship.from_pedigree(table, id="person", father="father", mother="mother")


def relationship_table(phi: np.ndarray, unrelated: float = 20.0) -> pd.DataFrame:
    """All pairs of a dense kinship matrix, with the dissimilarity −2·log2(2φ), or `unrelated` at most."""
    first, second = np.triu_indices(len(phi), 1)
    with np.errstate(divide="ignore"):
        values = np.clip(-2 * np.log2(2 * phi[first, second]), 0, unrelated)
    return pd.DataFrame({"first": first, "second": second, "value": values})


def objective(table: pd.DataFrame, kernel: np.ndarray, lam: float) -> float:
    """Σ |d − (R_ii + R_jj − 2·R_ij)| + λ·tr R, with R centred, which changes no distance."""
    i, j, values = (table[column].to_numpy() for column in table)
    fitted = kernel[i, i] + kernel[j, j] - 2 * kernel[i, j]
    return float(np.abs(values - fitted).sum() + lam * (np.trace(kernel) - kernel.sum() / len(kernel)))


def solve_with_cvxpy(table: pd.DataFrame, lam: float, **options: object) -> float:
    """The objective at cvxpy's solution, once that is made positive semi-definite."""
    import cvxpy as cp

    i, j, values = (table[column].to_numpy() for column in table)
    size, scale = j.max() + 1, np.median(values)
    kernel = cp.Variable((size, size), PSD=True)
    diagonal = cp.diag(kernel)
    misfit = cp.norm1(values / scale - (diagonal[i] + diagonal[j] - 2 * kernel[i, j]))
    cp.Problem(cp.Minimize(misfit + lam * cp.trace(kernel))).solve(**options)
    eigenvalues, vectors = np.linalg.eigh(kernel.value * scale)
    return objective(table, (vectors * np.maximum(eigenvalues, 0)) @ vectors.T, lam)
