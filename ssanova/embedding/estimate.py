"""The public `rke`."""

from numbers import Integral
from typing import Any

from ssanova.embedding.families import UNRELATED
from ssanova.embedding.problems import PairProblem, PedigreeProblem
from ssanova.embedding.reading import Objects, positive_number, read_dissimilarities
from ssanova.embedding.result import Embedding
from ssanova.pedigree import Kinship
from ssanova.support.errors import SSANOVAError, warn


def rke(
    dissimilarities: Any,
    lam: float | None = None,
    tol: float = 1e-4,
    *,
    dimension: int | None = None,
    unrelated: float | None = None,
    seed: int = 0,
) -> Embedding:
    """Embed objects from noisy, incomplete, non-metric dissimilarities by Regularized Kernel Estimation.

    Over positive semi-definite R, it minimises Σ |d_ij − (R_ii + R_jj − 2·R_ij)| + λ·trace(R), where the sum
    runs over the observed pairs.

    Parameters
    ----------
    dissimilarities : square matrix, table of pairs or Kinship
        Values that stand for *squared* distances, among at most 5,000 objects. A matrix has NaN for
        unobserved pairs. A table has the columns first id, second id, value, and may repeat a pair.
        A `Kinship` gives relatives −2·log2(2φ), and may be of any size with families of at most 2,000.
    lam : float, optional
        λ. By default it is tuned on held-out pairs; for a `Kinship` it is a tenth of the number of people.
    tol : float
        The relative duality gap to reach. A warning says if it could not be certified.
    dimension : int, optional
        The most dimensions to keep. By default, those that the data support; for a `Kinship`, all.
    unrelated : float, optional
        For a `Kinship`, the dissimilarity of strangers: 20 by default.
    seed : int
        Picks the held-out pairs.

    Returns
    -------
    Embedding

    References
    ----------
    Lu, Keles, Wright and Wahba (2005). A framework for kernel regularization with application to protein
    clustering. PNAS 102, 12332-12337.
    """
    lam = None if lam is None else positive_number("lam", lam)
    if (tol := positive_number("tol", tol)) >= 1:
        raise SSANOVAError(f"tol is a relative gap and must be below 1, but it is {tol:g}.")
    if dimension is not None and not (isinstance(dimension, Integral) and dimension >= 1):
        raise SSANOVAError(f"dimension must be a whole number of at least 1, but it is {dimension!r}.")

    problem: PairProblem | PedigreeProblem
    if isinstance(dissimilarities, Kinship):
        objects = Objects(dissimilarities.ids, dissimilarities.labelled)
        problem = PedigreeProblem(
            dissimilarities, UNRELATED if unrelated is None else positive_number("unrelated", unrelated)
        )
    elif unrelated is not None:
        raise SSANOVAError("unrelated= applies to a Kinship only. Put that value in the dissimilarities.")
    else:
        objects, pairs = read_dissimilarities(dissimilarities)
        problem = PairProblem(pairs, seed)

    fit = problem.fit(lam, tol)
    if fit.gap > tol:
        warn(
            f"rke could not certify tol={tol:g}: the objective may exceed the optimum by {fit.gap:.2g} of "
            "its value. A larger lam makes the problem easier."
        )
    if fit.factor.shape[1] == 0:
        warn(f"All objects lie at one point: lam={fit.lam:g} is too large, or the dissimilarities are 0.")
    return Embedding(objects, problem, fit, tol, fit.dimension if dimension is None else dimension)
