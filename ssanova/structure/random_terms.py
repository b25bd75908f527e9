"""How the random terms of one grouping share a covariance.

A subject's level, slopes and coarsest shapes each get a variance of their own, and are correlated. So curves
can fan out or meet, and their coarse variance is not tied to their fine one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from ssanova.basis.groupings import Grouping
from ssanova.basis.marginal import Domain
from ssanova.basis.tensor import Part, Tensor
from ssanova.solver.layout import Effects
from ssanova.solver.sample import Observations, Sample

_MOST_SLOPES = 6  # A term with more, from a factor's levels, keeps one variance and no correlations.
_MOST_SHAPES = 3


def correlated_parts(
    domains: Sequence[Domain], parts: Sequence[Part], holders: int, rows: int
) -> Iterator[Part]:
    """The parts, with each function that is to be correlated taken out as a part of its own."""
    for part in parts:
        if not any(part.smooth):
            count = prod(domain.marginal(0, False).free for domain in domains)
            yield from (
                [part] if count > _MOST_SLOPES else (replace(part, skip=k, lone=True) for k in range(count))
            )
            continue
        # Each shape adds a row to a covariance matrix, which needs several subjects and a row of each.
        room = min(holders // 4, rows // holders - 1, domains[0].largest_rank) - 2
        is_curve = len(domains) == 1 and room > 0 and not domains[0].marginal(1, False).complete
        count = min(room, _MOST_SHAPES) * is_curve
        yield from (replace(part, skip=k, lone=k < count) for k in range(count + 1))


def effects_of(grouping: Grouping, tensors: Sequence[Tensor], first_angle: int) -> Effects:
    """The solver's view of a grouping's tensors."""
    lone = [np.full(len(span.variances), span.part.lone) for tensor in tensors for span in tensor.spans]
    correlated = np.flatnonzero(np.concatenate(lone))
    return Effects(
        np.concatenate([tensor.subspace for tensor in tensors]),
        np.concatenate([tensor.variance for tensor in tensors]),
        grouping.precision,
        grouping.log_determinant,
        correlated,
        first_angle + np.arange(len(correlated) * (len(correlated) - 1) // 2),
    )


def links_of(groupings: Sequence[Grouping], sample: Sample) -> csr_array:
    """Which holders share a row, or follow one another in a series."""

    def shared(rows: Observations) -> tuple[csr_array]:
        member = rows.with_neighbours(
            scipy.sparse.hstack([g.incidence(rows.values) for g in groupings], "csr")
        )
        return (member.T @ member,)

    return csr_array(sample.total(shared)[0])
