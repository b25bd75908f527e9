"""ADMM for a stack of small problems: the semi-definite R with a unit diagonal that is nearest to C.

With r = R − C, nearest means the least loss Σ (|r_ij| − ε_ij·r_ij). The dual is a positive semi-definite S
whose off-diagonal entries lie in the box [−1 − ε_ij, 1 − ε_ij]; the loss is at least −⟨S, C⟩.
"""

import numpy as np

from ssanova.support.arrays import Array

_PENALTY = 12.0
_RELAXATION = 1.6
_ROUND = 6
_MAX_ROUNDS = 200


def fit_blocks(targets: Array, shrinkage: Array | float, slack: float) -> tuple[Array, Array]:
    """R and S for each C. A block leaves the stack once its loss is within `slack` a row of the least."""
    # Small families of the same shape abound.
    numbers: dict[bytes, int] = {}
    copies = np.array([numbers.setdefault(block.tobytes(), len(numbers)) for block in targets])
    first = np.unique(copies, return_index=True)[1]
    fitted, dual = _admm(targets[first], np.broadcast_to(shrinkage, targets.shape)[first], slack)
    return fitted[copies], dual[copies]


def loss(fitted: Array, target: Array, shrinkage: Array | float) -> Array:
    """The loss of each block."""
    residuals = fitted - target
    return (np.abs(residuals) - shrinkage * residuals).sum(axis=(1, 2))


def diagonals(blocks: Array) -> Array:
    """A writable view of each block's diagonal."""
    return np.einsum("fii->fi", blocks)


def _admm(targets: Array, shrinkage: Array, slack: float) -> tuple[Array, Array]:
    fitted, dual = targets.copy(), np.zeros_like(targets)
    active = np.flatnonzero(np.linalg.eigvalsh(targets)[:, 0] < -1e-12)
    target, shrinkage = targets[active], shrinkage[active]
    entries, multiplier = target, np.zeros_like(target)
    for _ in range(_MAX_ROUNDS):
        if len(active) == 0:
            break
        lowest, highest = (-1 - shrinkage) / _PENALTY, (1 - shrinkage) / _PENALTY
        for _ in range(_ROUND):
            cone = _nearest_semidefinite(entries - multiplier)
            relaxed = _RELAXATION * cone + (1 - _RELAXATION) * entries + multiplier
            multiplier = (relaxed - target).clip(lowest, highest)
            diagonals(multiplier)[:] = diagonals(relaxed) - 1
            entries = relaxed - multiplier
        fitted[active], dual[active] = _unit_diagonal(cone), _shifted_semidefinite(_PENALTY * multiplier)
        gaps = loss(fitted[active], target, shrinkage) + (dual[active] * target).sum(axis=(1, 2))
        unfinished = gaps > slack * targets.shape[1]
        active, target, shrinkage, entries, multiplier = (
            each[unfinished] for each in (active, target, shrinkage, entries, multiplier)
        )
    return fitted, dual


def _nearest_semidefinite(blocks: Array) -> Array:
    values, vectors = np.linalg.eigh(blocks)
    negative = (values < 0).sum(axis=1).max()
    roots = vectors[:, :, :negative] * np.sqrt(-values[:, None, :negative].clip(max=0))
    return blocks + roots @ roots.mT


def _shifted_semidefinite(blocks: Array) -> Array:
    diagonals(blocks)[:] -= np.linalg.eigvalsh(blocks)[:, :1]
    return blocks


def _unit_diagonal(blocks: Array) -> Array:
    lengths = np.sqrt(diagonals(blocks).clip(1e-12))
    scaled = (blocks + blocks.mT) / (2 * (lengths[:, :, None] * lengths[:, None, :]))
    diagonals(scaled)[:] = 1
    return scaled
