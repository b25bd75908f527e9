"""Where to put the nodes that stand for a row's missing covariates.

A joint normal approximation places them once. The covariate model then only reweights them, so that the
design rows never change.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ssanova.missing.covariates import CovariateModel
from ssanova.missing.variables import Continuous
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError

MAX_NODES = 5_000_000
MAX_NODES_PER_ROW = 512
_SCATTERED_NODES = 256
_RADIUS = 3.4
# Grid steps in standard deviations, for one to three continuous variables. A Gaussian response can pin a
# missing value down far more sharply than a Bernoulli one.
_STEPS = {False: (0.55, 1.0, 1.3), True: (0.125, 0.4, 0.85)}


class Nodes(NamedTuple):
    row: Array  # Ascending.
    codes: Array
    log_volume: Array  # The share of the space that each stands for, up to a constant for each row.
    log_guess: Array  # Its log weight under the normal approximation.


class Placement:
    """The normal approximation, by EM on the regressors (with indicators treated as numbers)."""

    def __init__(self, model: CovariateModel, codes: Array, fine: bool) -> None:
        self.model, self.fine = model, fine
        regressors = model.regressors(codes)
        sums = []
        for _, rows in _patterns(codes):
            seen = ~np.isnan(regressors[:, rows[0]])
            known = regressors[seen][:, rows]
            sums.append((seen, known @ known.T, len(rows)))
        self.moments = np.eye(len(regressors))
        for _ in range(200):
            moments = 1e-6 * np.eye(len(regressors))
            for seen, products, count in sums:
                slopes, spread = self._conditional(seen)
                moments += (slopes @ products @ slopes.T + count * spread) / len(codes)
            change, self.moments = np.abs(moments - self.moments).max(), moments
            if change < 1e-3:
                break

    def _conditional(self, seen: Array) -> tuple[Array, Array]:
        """The regression of all columns on those seen, and what variance it leaves."""
        slopes = np.linalg.solve(self.moments[seen][:, seen], self.moments[seen]).T
        return slopes, self.moments - slopes @ self.moments[seen]

    def nodes(self, codes: Array) -> Nodes:
        variables, patterns = self.model.variables, list(_patterns(codes))
        plans = []
        for absent, rows in patterns:
            continuous = [k for k in np.flatnonzero(absent).tolist() if isinstance(variables[k], Continuous)]
            discrete = [k for k in np.flatnonzero(absent).tolist() if k not in continuous]
            rule = _rule(len(continuous), tuple(variables[k].width + 1 for k in discrete), self.fine)
            plans.append((rows, continuous, discrete, rule))
        if (total := sum(len(rows) * len(rule[0]) for rows, *_, rule in plans)) > MAX_NODES:
            raise SSANOVAError(
                f"The missing covariates need {total:,} quadrature nodes; the limit is {MAX_NODES:,}. "
                'Leave out the covariates with most gaps, use fewer rows, or pass missing="drop".'
            )
        pieces = [self._placed(codes, *plan) for plan in plans]
        joined = [np.concatenate(arrays) for arrays in zip(*pieces, strict=True)]
        order = np.argsort(joined[0], kind="stable")
        return Nodes(*(array[order] for array in joined))

    def _placed(
        self, codes: Array, rows: Array, continuous: list[int], discrete: list[int], rule: Sequence[Array]
    ) -> Nodes:
        normal, levels, log_volume = rule
        placed = np.repeat(codes[rows, None], len(normal), axis=1)
        placed[:, :, discrete] = levels
        inside = np.ones(placed.shape[:2], bool)
        if continuous:
            regressors, columns = self.model.regressors(codes[rows]), self.model.starts[continuous]
            seen = ~np.isnan(regressors[:, 0])
            slopes, spread = self._conditional(seen)
            variables = [v for k in continuous if isinstance(v := self.model.variables[k], Continuous)]
            centres = np.clip(
                (slopes[columns] @ regressors[seen]).T, *np.transpose([v.seen for v in variables])
            )
            root = np.linalg.cholesky(spread[np.ix_(columns, columns)] + 1e-6 * np.eye(len(columns)))
            placed[:, :, continuous] = values = centres[:, None] + normal @ root.T
            low, high = np.transpose([variable.bounds for variable in variables])
            inside = ((values >= low) & (values <= high)).all(axis=2)
        row, node = np.nonzero(inside)
        log_guess = log_volume - np.square(normal).sum(axis=1) / 2
        return Nodes(rows[row], placed[inside], log_volume[node], log_guess[node])


def _patterns(codes: Array) -> Iterator[tuple[Array, Array]]:
    """Each pattern of gaps, with its rows."""
    gaps = np.isnan(codes)
    order = np.lexsort(gaps.T)
    for rows in np.split(order, 1 + np.flatnonzero((gaps[order[1:]] != gaps[order[:-1]]).any(axis=1))):
        yield gaps[rows[0]], rows


@cache
def _rule(dimension: int, level_counts: tuple[int, ...], fine: bool) -> tuple[Array, Array, Array]:
    """Standard normal points, levels, and log volumes: a full grid if it is small, else Sobol points."""
    if dimension <= 3:
        step = _STEPS[fine][dimension - 1]
        axis = step * np.arange(-int(_RADIUS / step), int(_RADIUS / step) + 1)
        grid = np.array(list(itertools.product(axis, repeat=dimension)))
        grid = grid[np.square(grid).sum(axis=1) <= _RADIUS**2]
        if len(grid) * prod(level_counts) <= MAX_NODES_PER_ROW:
            levels = np.array(list(itertools.product(*map(range, level_counts))))
            size = len(grid) * len(levels)
            return np.tile(grid, (len(levels), 1)), np.repeat(levels, len(grid), axis=0), np.zeros(size)
    from scipy.stats import qmc

    unit = qmc.Sobol(dimension + len(level_counts), scramble=False).random(_SCATTERED_NODES)
    unit += 0.5 / _SCATTERED_NODES
    normal = ndtri(unit[:, :dimension])
    return normal, np.floor(unit[:, dimension:] * level_counts), np.square(normal).sum(axis=1) / 2
