"""The two kinds of RKE problem behind one method, so that a result can be refitted at another λ."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ssanova.embedding.families import SHRINKAGE, FamilyFit
from ssanova.embedding.pairs import Pairs
from ssanova.embedding.solver import Report, solve
from ssanova.embedding.tuning import choose_dimension, tune
from ssanova.pedigree import Kinship
from ssanova.pedigree.coefficients import relationship_dissimilarities
from ssanova.support.arrays import Array
from ssanova.support.progress import progress_bar
from ssanova.support.threads import single_threaded_blas

_MAX_JOINT_PEOPLE = 500


@dataclass(frozen=True)
class Fit:
    """R = ZZ′ for the `factor` Z on its principal axes, of which the first `dimension` are worth keeping.

    A pedigree whose factor was centred keeps the factor of its block-diagonal kernel as `by_family`.
    """

    factor: Array | sparse.csc_array
    dimension: int
    lam: float
    objective: float
    gap: float
    tuning: pd.Series | None = None
    by_family: sparse.csc_array | None = None

    @property
    def eigenvalues(self) -> Array:
        """Those of R that are not zero, largest first."""
        return (self.factor**2).sum(axis=0)


@dataclass(frozen=True)
class PairProblem:
    """Observed pairs. `seed` picks those held out."""

    pairs: Pairs
    seed: int

    @single_threaded_blas()
    def fit(self, lam: float | None, tol: float) -> Fit:
        """At `lam`, or at the λ that best predicts held-out pairs."""
        tuning = start = None
        if lam is None:
            with _progress("Tuning lambda") as report:
                lam, tuning, start = tune(self.pairs, self.seed, report)
        with _progress("Embedding") as report:
            solution = solve(self.pairs, lam, tol, report, start)
        dimension = choose_dimension(self.pairs, solution.factor)
        return Fit(solution.factor, dimension, lam, solution.objective, solution.gap, tuning)


@dataclass(frozen=True)
class PedigreeProblem:
    """All pairs of a pedigree, with strangers `unrelated` apart."""

    kinship: Kinship
    unrelated: float

    @single_threaded_blas()
    def fit(self, lam: float | None, tol: float) -> Fit:
        """By family. A small pedigree is solved whole if that falls short, as when one family dominates."""
        size = len(self.kinship)
        lam = SHRINKAGE * size if lam is None else lam
        if lam >= size:  # Then y = 1 proves that R = 0.
            return Fit(np.zeros((size, 0)), 0, lam, self._total_dissimilarity(), 0.0)
        families = FamilyFit(self.kinship, self.unrelated, lam / size)
        objective, gap = families.certify(tol)
        factor = families.factor()
        if size > _MAX_JOINT_PEOPLE:
            return Fit(factor, factor.shape[1], lam, objective, gap)
        if gap <= tol:
            centred = _centred_axes(factor.toarray())
            return Fit(sparse.csc_array(centred), centred.shape[1], lam, objective, gap, by_family=factor)
        pairs = self._all_pairs()
        with _progress("Embedding") as report:
            solution = solve(pairs, lam, tol, report, (factor.toarray(), np.full(len(pairs), lam / size)))
        return Fit(solution.factor, solution.factor.shape[1], lam, solution.objective, solution.gap)

    def _total_dissimilarity(self) -> float:
        size, related = len(self.kinship), sparse.triu(self.kinship.matrix, 1).data
        strangers = size * (size - 1) // 2 - len(related)
        return float(strangers * self.unrelated + relationship_dissimilarities(related, self.unrelated).sum())

    def _all_pairs(self) -> Pairs:
        first, second = np.triu_indices(len(self.kinship), 1)
        phi = self.kinship.matrix.toarray()[first, second]
        return Pairs(len(self.kinship), first, second, relationship_dissimilarities(phi, self.unrelated))


def _centred_axes(points: Array) -> Array:
    """The points on the principal axes through their centre, without the axes on which they do not vary."""
    vectors, spreads, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    axes = (vectors * spreads)[:, spreads > 1e-5 * np.linalg.norm(points, axis=1).max()]
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])


@contextmanager
def _progress(description: str) -> Iterator[Report]:
    with progress_bar(description, unit=" rounds") as bar:

        def report(gap: float) -> None:
            bar.set_postfix_str(f"gap {gap:.1e}", refresh=False)
            bar.update()

        yield report
