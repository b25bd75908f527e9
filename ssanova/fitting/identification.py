"""Whether the data identify a design's unpenalised columns."""

import numpy as np
from scipy.linalg.lapack import dpstrf

from ssanova.formula.terms import Formula
from ssanova.solver.system import Equations
from ssanova.structure.design import Design
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError

_NEGLIGIBLE = 1e-10  # As a share of the information.


class Aliased(Exception):
    """The linear parts of these smooth terms need a penalty, as when the data do not identify them."""

    def __init__(self, terms: set[int]) -> None:
        self.terms = terms


def refuse_collinear(formula: Formula, design: Design, equations: Equations) -> None:
    free = np.flatnonzero(design.prior.subspace < 0)
    products, negligible = equations.dense[np.ix_(free, free)], _NEGLIGIBLE * equations.information
    if dpstrf(products, tol=negligible)[2] == len(free):
        return
    values, vectors = np.linalg.eigh(products)
    null = vectors[:, : max(1, (values < negligible).sum())]
    involved = free[np.square(null).sum(axis=1) > 100 * _NEGLIGIBLE]
    terms = {t: formula.terms[t] for t in design.terms[involved].tolist() if t >= 0}
    if crossed := {t for t, term in terms.items() if term.smooth and len(term.factors) > 1}:
        raise Aliased(crossed)
    names = labels_of(formula, design, involved)
    cause = "is constant, or has an empty combination of levels" if len(names) == 1 else "overlap"
    note = " Note that s(x) already holds the linear x." * any(term.smooth for term in terms.values())
    raise SSANOVAError(f"Collinear unpenalised terms: {' and '.join(names)} {cause}. Remove one.{note}")


def labels_of(formula: Formula, design: Design, columns: Array) -> tuple[str, ...]:
    """The terms that some columns belong to."""
    terms = design.terms[columns[columns < design.dense_count]]
    return tuple(formula.terms[t].label for t in np.unique(terms[terms >= 0])) or ("the model",)
