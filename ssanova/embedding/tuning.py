"""The two choices that the convex problem leaves open: λ, and how many dimensions to keep."""

import numpy as np
import pandas as pd

from ssanova.embedding.pairs import Pairs
from ssanova.embedding.solver import Report, Start, solve
from ssanova.support.arrays import Array

_SHARES_OF_DEGREE = 0.5 / 2.0 ** np.arange(11)
_FOLDS = 10
_ENOUGH_HELD_OUT = 150
_TOL = 3e-3
_MAX_ROUNDS = 30
_MIN_GAIN = 0.01
_MIN_TRACE = 0.9
_NEAR_BEST = 1.1
_EXACT = 1e-4  # A misfit below this share of the typical dissimilarity counts as none.


def tune(pairs: Pairs, seed: int, report: Report) -> tuple[float, pd.Series | None, Start | None]:
    """The chosen λ, the held-out error of each λ tried, and a start for the final fit.

    λ walks down from half the mean degree until two steps in a row gain less than 1%.
    """
    lams = pairs.mean_degree * _SHARES_OF_DEGREE
    folds = _held_out(pairs, np.random.default_rng(seed))
    if not folds:  # The pairs form a tree, which a small λ fits exactly.
        return min(lams[-1], pairs.connectivity / 2), None, None
    splits = [(pairs.select(~held), pairs.select(held)) for held in folds]
    starts: list[Start | None] = [None] * len(folds)
    errors: list[float] = []
    best, best_misfits, start = 0, None, None
    for step, lam in enumerate(lams):
        misfits = []
        for fold, (train, test) in enumerate(splits):
            solution = solve(train, lam * len(train) / len(pairs), _TOL, report, starts[fold], _MAX_ROUNDS)
            starts[fold] = solution.factor, solution.dual
            misfits.append(np.abs(test.values - test.squared_distances(solution.factor)))
        misfit = np.concatenate(misfits)
        errors.append(misfit.mean())
        if best_misfits is None or _is_better(misfit, best_misfits, pairs.scale):
            dual = np.zeros(len(pairs))
            dual[~folds[-1]] = solution.dual
            best, best_misfits, start = step, misfit, (solution.factor, dual)
        elif step >= best + 2 and _carries_data(solution.factor, pairs):
            break
    index = pd.Index(lams[: len(errors)], name="lam")
    return float(lams[best]), pd.Series(errors, index=index, name="held_out_error"), start


def _is_better(misfit: Array, best: Array, scale: float) -> bool:
    """Whether the mean error fell by 1% of the median one, which gross outliers do not inflate."""
    return bool(best.mean() - misfit.mean() > _MIN_GAIN * max(np.median(best), 0.01 * scale))


def _carries_data(factor: Array, pairs: Pairs) -> bool:
    """False while λ still shrinks most distances to nothing, where the error is flat without being least."""
    return bool(np.median(pairs.squared_distances(factor)) >= 0.5 * np.median(pairs.values))


def _held_out(pairs: Pairs, rng: np.random.Generator) -> list[Array]:
    """Masks of a tenth of the pairs each, as many as give enough to score. None disconnects the graph."""
    from scipy.sparse.csgraph import minimum_spanning_tree

    # The repeats of a pair stay together.
    _, first, repeats = np.unique(pairs.cells, return_index=True, return_inverse=True)
    distinct = pairs.select(first)
    fold_of = rng.permutation(len(distinct)) % _FOLDS
    folds: list[Array] = []
    for fold in range(_FOLDS):
        held = fold_of == fold
        graph = distinct.graph(1.0 + held).tocsr()
        graph.indices, graph.indptr = (
            graph.indices.astype(np.int32),
            graph.indptr.astype(np.int32),
        )  # For scipy.
        tree = minimum_spanning_tree(graph).tocoo()
        ends = np.sort([tree.row, tree.col], axis=0).astype(np.intp)
        held &= ~np.isin(distinct.cells, ends[0] * pairs.size + ends[1])
        if held.any():
            folds.append(held[repeats])
        if sum(mask.sum() for mask in folds) >= _ENOUGH_HELD_OUT:
            break
    return folds


def choose_dimension(pairs: Pairs, factor: Array) -> int:
    """How many leading columns of `factor` the data support.

    k dimensions have p = n·k − k·(k + 1)/2 free parameters, and an absolute-error fit can zero p of the m
    residuals whatever the data. The score is the median of the other residuals over 1 − p/m, in the manner of
    GCV. Kept are the fewest dimensions that hold 90% of the trace and score within 10% of the best that do.
    """
    if factor.shape[1] == 0:
        return 0
    count, residuals, scores = len(pairs), pairs.values.copy(), []
    held = np.square(factor).sum(axis=0).cumsum()
    fewest = int(np.searchsorted(held, _MIN_TRACE * held[-1])) + 1
    for kept, column in enumerate(factor.T, start=1):
        residuals -= np.square(column[pairs.first] - column[pairs.second])
        if kept < fewest:
            continue
        free = min(pairs.size * kept - kept * (kept + 1) // 2, count - 1)
        middle = (count + free) // 2
        if np.partition(np.abs(residuals), middle)[middle] <= _EXACT * pairs.scale:
            return kept
        # Dimensions of noise add much the same to every distance, which says nothing about the objects.
        spread = np.abs(residuals - np.median(residuals))
        scores.append(np.partition(spread, middle)[middle] / (1 - free / count))
    return fewest + int(np.argmax(np.array(scores) <= _NEAR_BEST * min(scores)))
