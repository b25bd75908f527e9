"""The unpenalised terms' coefficients, in statsmodels' coding.

The solver uses centred columns with the same span. Both codings are evaluated at a few probe points, which
gives the linear map between them. Where cells are empty, a column that the earlier ones span is left out, as
in R.
"""

import itertools
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ssanova.basis.tensor import Tensor
from ssanova.formula.coders import LevelCoder, PartitionCoder
from ssanova.formula.terms import Factor
from ssanova.inference.fitted import CONSTANT, Fitted
from ssanova.passes.dense import DenseRows
from ssanova.solver.sample import Values
from ssanova.support.arrays import Array


def parameter_estimates(fitted: Fitted) -> tuple[pd.Series, pd.DataFrame, pd.Series]:
    """The coefficients, their covariance and their degrees of freedom."""
    tensors = fitted.structure.whole_pieces
    count = sum(tensor.size for tensor in tensors)
    probes = _probes(fitted, tensors)
    names, columns = [], []
    for coding in _codings(fitted):
        coded = [_coded(fitted, factor, full, probes[factor]) for factor, full in coding.items()]
        labels = itertools.product(*(labels for labels, _ in reversed(coded)))
        names += [":".join(reversed(combination)) or "Intercept" for combination in labels]
        columns.append(reduce(_row_products, (matrix for _, matrix in coded), np.ones((count, 1))))
    to_solver = np.linalg.solve(DenseRows(tensors).rows(probes, count), np.hstack(columns))
    if fitted.structure.aliasing.gaps:
        lengths = np.linalg.norm(to_solver, axis=0)
        to_solver = fitted.structure.aliasing.coordinates(tensors, to_solver)
        kept, count = _first_independent(to_solver / lengths), len(to_solver)
        to_solver, names = to_solver[:, kept], [names[position] for position in kept]
    to_user = np.linalg.inv(to_solver)
    covariance = to_user @ fitted.parameter_covariance[:count, :count] @ to_user.T
    freedom = pd.Series(fitted.freedom(to_user @ np.eye(count, fitted.design.dense_count)), names)
    return (
        pd.Series(to_user @ fitted.coefficients[0][:count], names),
        pd.DataFrame(covariance, names, names),
        freedom,
    )


def lone_coefficients(fitted: Fitted, names: pd.Index) -> dict[str, str]:
    """For each term with just one coefficient, the name of that. They come in the design's order."""
    terms = fitted.design.terms[: len(names)]
    lone = [k for k, term in enumerate(terms) if term != CONSTANT and (terms == term).sum() == 1]
    return {fitted.labels[terms[k]]: names[k] for k in lone}


def _first_independent(columns: Array) -> list[int]:
    """The earliest columns that span all. Each is at most of length one."""
    kept = []
    for _ in range(len(columns)):
        lengths = np.linalg.norm(columns, axis=0)
        # A variable far from its origin leaves a short remainder that is not rounding.
        kept.append(int(np.argmax(lengths > min(1e-7, lengths.max() / 100))))
        direction = columns[:, kept[-1]] / lengths[kept[-1]]
        columns = columns - np.outer(direction, direction @ columns)
    return sorted(kept)


def _row_products(first: Array, second: Array) -> Array:
    return (second[:, :, None] * first[:, None]).reshape(len(first), -1)


def _codings(fitted: Fitted) -> Iterator[dict[Factor, bool]]:
    """For each block of columns, its factors and whether each has an indicator for every level.

    A term's piece and the same piece times a factor's contrasts merge into all that factor's indicators.
    """
    for term, pieces in itertools.groupby(fitted.structure.pieces.items(), key=lambda item: item[1]):
        blocks: list[dict[Factor, bool]] = []
        for piece, _ in pieces:
            blocks.append(dict.fromkeys(piece.numbers | piece.categories, False))
        while merge := next((pair for pair in itertools.permutations(blocks, 2) if _one_more(*pair)), None):
            smaller, larger = merge
            larger[next(iter(larger.keys() - smaller.keys()))] = True
            blocks.remove(smaller)
        order = () if term == CONSTANT else fitted.formula.terms[term].factors
        yield from ({factor: block[factor] for factor in order if factor in block} for block in blocks)


def _one_more(smaller: dict[Factor, bool], larger: dict[Factor, bool]) -> bool:
    extra = larger.items() - smaller.items()
    return len(larger) == len(smaller) + 1 and len(extra) == 1 and not next(iter(extra))[1]


def _coded(fitted: Fitted, factor: Factor, full: bool, values: Array) -> tuple[list[str], Array]:
    coder: Any = fitted.reader.coders[factor]
    if isinstance(coder, PartitionCoder) and full:
        return coder.with_first(values)
    if not isinstance(coder, LevelCoder):
        return coder.names, values
    names, matrix = coder.coding(full)
    return names, matrix[values]


def _probes(fitted: Fitted, tensors: list[Tensor]) -> Values:
    """One point for each column: its own factors each take one step from a base point."""
    steps: dict[Any, Array] = {}
    for tensor in tensors:
        for factor, marginal in zip(tensor.product.keys, tensor.marginals, strict=True):
            steps[factor] = np.arange(marginal.free + 1)
            if data := fitted.structure.domains.distributions.get(factor):
                mean, spread = np.array([[d.mean, d.root_mean_square(d.mean) or 1] for d in data]).T
                # Irrational steps keep every probe away from zero, which would hide a product.
                steps[factor] = mean + spread * (np.eye(len(data) + 1)[:, 1:] * np.sqrt(2) + 1 / np.e)
    taken: dict[Any, list[Array]] = {factor: [] for factor in steps}
    for tensor in tensors:
        own = dict(zip(tensor.product.keys, tensor.index + 1, strict=True))
        for factor, positions in taken.items():
            positions.append(own.get(factor, np.zeros(tensor.size, np.intp)))
    return {factor: steps[factor][np.concatenate(positions)] for factor, positions in taken.items()}
