"""Solve the RKE problem for one λ: pick the method, and stop at the tolerance or when progress ends."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ssanova.embedding.certificate import Certificate
from ssanova.embedding.full_rank import full_rank_rounds
from ssanova.embedding.low_rank import classical_start, low_rank_rounds
from ssanova.embedding.pairs import Pairs, principal_axes
from ssanova.support.arrays import Array

MAX_OBJECTS = 5_000
# The dense method is the faster one up to the first size, and holds too much memory past the second.
_SMALL = 80
_MAX_DENSE = 2_500
_HIGH_RANK_SHARE = 0.3
_LOW_RANK_PATIENCE = 40

Start = tuple[Array, Array]
Report = Callable[[float], None]


@dataclass(frozen=True)
class Solution:
    """R = ZZ′ for the `factor` Z, whose columns are principal axes; the dual y; and what they prove."""

    factor: Array
    dual: Array
    objective: float
    gap: float


def solve(
    pairs: Pairs,
    lam: float,
    tol: float,
    report: Report,
    start: Start | None = None,
    max_rounds: int | None = None,
) -> Solution:
    """Minimise Σ |d − A(R)| + λ·tr R to a relative gap of `tol`, or as near as can be reached.

    `report` hears the gap after each round. `start` is a factor and a dual from a nearby problem.
    `max_rounds` limits each method.
    """
    root = np.sqrt(pairs.scale)
    scaled = pairs.with_values(pairs.values / pairs.scale)
    start = None if start is None else (start[0] / root, start[1])
    # A few huge values would swamp a relative gap. Capping them leaves the optimum where it was, unless the
    # fit reaches the cap; the true problem's certificate then says so.
    cap = 20 * max(1.0, np.quantile(scaled.values, 0.9))
    certificate = Certificate(scaled, lam)
    if scaled.values.max() > cap:
        capped = Certificate(scaled.with_values(np.minimum(scaled.values, cap)), lam)
        _tighten(capped, tol, report, start, max_rounds)
        start = capped.factor, capped.dual
        certificate.offer_factor(capped.factor)
        certificate.offer_dual(capped.dual)
    _tighten(certificate, tol, report, start, max_rounds)
    factor = principal_axes(certificate.factor) * root
    return Solution(factor, certificate.dual, certificate.upper * pairs.scale, certificate.gap)


def _tighten(
    certificate: Certificate, tol: float, report: Report, start: Start | None, max_rounds: int | None
) -> None:
    pairs = certificate.pairs
    size = pairs.size

    def run(rounds: Iterator[int], patience: int, max_rank: float) -> None:
        """Until the gap is met, the rank passes `max_rank`, or `patience` rounds cut the gap by under 30%."""
        mark, idle = np.inf, 0
        for rank in islice(rounds, max_rounds if certificate.gap > tol else 0):
            report(certificate.gap)
            mark, idle = (certificate.gap, 0) if certificate.gap < 0.7 * mark else (mark, idle + 1)
            if certificate.gap <= tol or rank > max_rank or idle >= patience:
                return

    if certificate.lam >= pairs.mean_degree:  # Only then can R = 0 be the optimum, which y = 1 proves.
        certificate.offer_dual(np.ones(len(pairs)))
    if start is None or start[0].shape[1] == 0:
        start = classical_start(pairs), np.zeros(len(pairs))
    if size > _MAX_DENSE:
        run(low_rank_rounds(certificate, *start), 2 * _LOW_RANK_PATIENCE, np.inf)
        return
    if size > _SMALL and start[0].shape[1] < _HIGH_RANK_SHARE * size:
        run(low_rank_rounds(certificate, *start), _LOW_RANK_PATIENCE, _HIGH_RANK_SHARE * size)
        start = certificate.factor, certificate.dual
    run(full_rank_rounds(certificate, *start), max(30, 30_000 // size), np.inf)
