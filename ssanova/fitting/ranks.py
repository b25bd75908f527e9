"""How many eigenfunctions each subspace needs.

With information N, eigenfunction k adds about a_k = N·v_k/(N·v_k + λ) to the edf. Leaving out a tail of them
takes Σa from the variance of the fit and moves it by √Σa², each in proportion to the edf.
"""

from typing import Any

import numpy as np

from ssanova.basis.kernels.nystrom import KernelDomain
from ssanova.basis.marginal import Domain, round_up
from ssanova.basis.splines import Spline
from ssanova.basis.tensor import Span, Tensor
from ssanova.solver.layout import MAX_DENSE
from ssanova.solver.tuning import State
from ssanova.structure.design import Design, Space
from ssanova.structure.smoothness import flexible_subspaces, plain_rho
from ssanova.support.arrays import Array

# The share of variance that may be lost, and how far both bounds may loosen on many rows. Predictions add
# back what a kernel's tail held, and its columns are dear.
_ALLOWANCE, _KERNEL_ALLOWANCE = (0.03, 1.0), (0.12, 2.0)
_SQUARED_ERROR = 4e-4
_TOLERATED = 1.3  # A smaller excess is not worth another pass.
_SMALLEST_EDF = 4.0  # Smaller subspaces are judged as if they had this much.
_MOST_SPLINE, _MOST_KERNEL_PRODUCT, _MOST_PER_SUBJECT = 800, 2_000, 64
_RANK_STEPS = tuple(range(8, 17))
_TYPICAL_ROWS, _LARGE_FIT, _MOST_CROSSED_SPLINE = 5_000, 30_000, 116
_NOISE_FREE, _NOISE_FREE_PILOT = 1e-8, 1e-6  # A learnt smoothness takes much of what its pilot leaves.
_HELD_VARIANCE, _MOST_AT_FIRST = 0.98, 3_000


def first_ranks(space: Space, count: float) -> Array:
    """Ranks that usually suffice for `count` rows."""
    crossed = sum(len(product.keys) > 1 and len(product.parts) > 1 for product in space.products)
    main = max(20, 16 * (count / _TYPICAL_ROWS) ** (1 / 8))
    ranks, kernels = {}, sum(product.component and product.grouping is None for product in space.products)
    for product in space.products:
        for part in product.parts:
            smooth = [domain for domain, chosen in zip(product.domains, part.smooth, strict=True) if chosen]
            rank = main if len(smooth) < 2 else main**2 / 24
            if len(product.keys) > 1:  # Of many interactions, most vanish.
                rank *= (1 / 2 if len(smooth) < 2 else 1) / max(1, crossed / 4) ** (1 / 2)
            rank *= 3 if any(isinstance(domain, KernelDomain) for domain in smooth) else 1
            if product.component and product.grouping is None and len(product.keys) == 1:
                ranks[part.subspace] = max(
                    round_up(int(rank), _RANK_STEPS), _holding_rank(smooth[0], kernels)
                )
                continue
            ranks[part.subspace] = (
                8 - part.skip // 2
                if product.grouping
                else round_up(int(rank), _RANK_STEPS)
                if rank > 8
                else int(rank)
            )
    return np.array([ranks[j] for j in range(max(ranks) + 1)], int)


def _holding_rank(domain: Domain, kernels: int) -> int:
    """A variance component needs nearly all of its kernel, or it may start at zero and never see the rest."""
    variances = domain.marginal(1, False).variances
    needed = int(np.searchsorted(variances.cumsum(), _HELD_VARIANCE * variances.sum())) + 1
    return min(len(variances) if 2 * needed > len(variances) else needed, _MOST_AT_FIRST // kernels)


def wanted_ranks(design: Design, state: State) -> Array:
    """Ranks for the state's smoothing parameters. They never fall."""
    if is_noise_free(design, state):
        return design.ranks.copy()
    strengths = state.system.equations.information * np.exp(-plain_rho(design, state.system))
    return ranks_for(design, strengths, state.rules.noise.count)


def ranks_for(design: Design, strengths: Array, count: Any) -> Array:
    """Ranks for each subspace's N/λ. For many responses, both have a row for each."""
    ranks = np.tile(design.ranks, (*strengths.shape[:-1], 1))
    # On few rows, extra columns cost little, and one term's tail is confounded with the other terms.
    size = np.maximum(np.sqrt(count / _TYPICAL_ROWS), 0.4)
    for j, (span, tensor) in enumerate(zip(design.subspaces, design.owners, strict=True)):
        signal = span.spectrum * (strengths[..., j, None] / span.copies)
        shares = signal / (1 + signal)
        edf = np.maximum(shares.sum(axis=-1, keepdims=True), _SMALLEST_EDF / span.multiplicity)
        lost, loosest = _KERNEL_ALLOWANCE if _restores_tail(span, tensor) else _ALLOWANCE
        tail = shares[..., span.rank :][..., ::-1]
        excess = np.maximum(
            tail.cumsum(-1) / lost / edf, np.sqrt((tail**2).cumsum(-1) / _SQUARED_ERROR / edf)
        )
        excess /= np.minimum(size, loosest)
        for k in map(tuple, np.argwhere(excess.max(axis=-1, initial=0) > _TOLERATED)):
            ranks[k][j] = min(round_up(span.rank + (excess[k] > 1).sum(), _RANK_STEPS), len(span.spectrum))
        if tensor.product.grouping is not None and 3 * edf.item() > (rows := count / span.copies):
            # Smooth, nearly noise-free curves would otherwise grow until each passes through its own rows.
            ranks[j] = max(min(ranks[j], rows // 2), span.rank)
    return ranks


def is_noise_free(design: Design, state: State) -> bool:
    """Whether so little is left, beside the smooth parts, that more columns would chase rounding."""
    system = state.system
    smooth = system.coefficients.copy()
    smooth[: system.dense_count] *= system.prior.penalised
    signal = system.equations.norm(smooth)
    will_learn = flexible_subspaces(design) and not system.prior.rotations
    return state.scale * state.rules.noise.count < (_NOISE_FREE_PILOT if will_learn else _NOISE_FREE) * signal


def within_limits(design: Design, ranks: Array) -> Array:
    """Growth toward `ranks`, as far as the limits on a subspace and on the whole model allow."""
    largest = [_largest(span, tensor) for span, tensor in zip(design.subspaces, design.owners, strict=True)]
    growth = np.maximum(np.minimum(ranks, largest) - design.ranks, 0).astype(int)
    added = growth @ (np.array([span.multiplicity for span in design.subspaces]) * ~design.dense_prior.random)
    room = max(MAX_DENSE - len(design.terms), 0)
    return design.ranks + (growth if added <= room else growth * room // added)


def _kernels(span: Span, tensor: Tensor) -> list[Any]:
    return [domain for f in span.ranked if isinstance(domain := tensor.product.domains[f], KernelDomain)]


def _restores_tail(span: Span, tensor: Tensor) -> bool:
    kernels = _kernels(span, tensor)
    return len(span.ranked) == len(kernels) == 1


def _largest(span: Span, tensor: Tensor) -> int:
    if tensor.product.grouping is not None:
        return _MOST_PER_SUBJECT
    if _kernels(span, tensor):
        return MAX_DENSE if len(span.ranked) == 1 else _MOST_KERNEL_PRODUCT
    if len(span.ranked) > 1:
        return _MOST_SPLINE
    # A term's subspaces share their knots, and a large fit holds all products of the local functions.
    splines = [domain for domain in tensor.product.domains if isinstance(domain, Spline)]
    return (
        _MOST_CROSSED_SPLINE
        if len(splines) > 1 and splines[0].data.counts.sum() > _LARGE_FIT
        else _MOST_SPLINE
    )
