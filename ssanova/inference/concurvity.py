"""How nearly the curves of other variables reproduce a main effect."""

from typing import NamedTuple

import numpy as np

from ssanova.inference.fitted import CONSTANT, Fitted
from ssanova.support.arrays import Array

_SMOOTHEST = 8  # So many of a spline's first columns stand for it. All of them could imitate noise.


class Concurvity(NamedTuple):
    """The adjusted R² of one term on the others, and the one of those that does most alone."""

    share: float
    term: str
    rival: str


def worst_concurvity(fitted: Fitted) -> Concurvity | None:
    """Among the main effects, of their fitted shapes and of their first columns, which are mostly lines."""
    design, gram = fitted.design, fitted.system.equations.dense[:-1, :-1]
    mains = [c for c, term in enumerate(fitted.formula.terms) if len(term.written) == 1 and not term.random]
    columns = {c: own for c in mains if len(own := np.flatnonzero(design.terms == c))}
    leading = {c: own[:_SMOOTHEST] if fitted.formula.terms[c].smooth else own for c, own in columns.items()}
    for constant in np.flatnonzero(design.terms == CONSTANT):
        gram = gram - np.outer(gram[constant], gram[constant]) / gram[constant, constant]
    found = []
    for term, own in columns.items():
        names = set(fitted.columns([term]))
        rivals = {c: leading[c] for c in columns if set(fitted.columns([c])) != names}
        shapes = np.column_stack([fitted.coefficients[0][own], np.eye(len(own))[0]])
        if rivals:
            others = np.concatenate(list(rivals.values()))
            found.append((_share(fitted, gram, own, shapes, others), term, shapes, rivals))
    if not found:
        return None
    share, term, shapes, rivals = max(found, key=lambda entry: entry[0])
    rival = max(rivals, key=lambda c: _share(fitted, gram, columns[term], shapes, rivals[c]))
    return Concurvity(share, fitted.labels[term], fitted.labels[rival])


def _share(fitted: Fitted, gram: Array, own: Array, shapes: Array, others: Array) -> float:
    """The largest adjusted R² of some combinations of the `own` columns on the `others`."""
    count, tiny = len(fitted.dataset.frame), np.finfo(float).tiny
    if count < 2 * len(others):  # Any shape could be reproduced by chance.
        return 0.0
    shapes = shapes / np.maximum(np.abs(shapes).max(axis=0), tiny)
    cross, among = gram[np.ix_(others, own)] @ shapes, gram[np.ix_(others, others)]
    ridge = np.diag(1e-9 * among.diagonal() + 1e-12 * np.abs(among).max() + tiny)
    explained = (cross * np.linalg.solve(among + ridge, cross)).sum(axis=0)
    totals = (shapes * (gram[np.ix_(own, own)] @ shapes)).sum(axis=0)
    left = 1 - (explained / np.maximum(totals, tiny)).max()
    return float(np.clip(1 - left * (count - 1) / (count - 1 - len(others) + tiny), 0, 1))
