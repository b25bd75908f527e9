"""Place a new object among embedded ones.

With coordinates z_i and dissimilarities d_i, the point x minimises Σ |d_i − (‖z_i‖² − 2·z_i·x + c)| subject
to c ≥ ‖x‖²; the excess is its squared distance from the embedding's space. A barrier of weight μ turns |r|
into t − μ·log t with t = μ + √(μ² + r²), and Newton's method follows the minimum as μ falls.
"""

import numpy as np

from ssanova.embedding.pairs import typical_value
from ssanova.support.arrays import Array

_BARRIERS = 10.0 ** -np.arange(8)
_NEWTON_STEPS = 50
_HALVINGS = 40


def place_point(anchors: Array, values: Array) -> Array:
    """The point whose squared distances from the rows of `anchors` best fit `values`."""
    centre, scale = anchors.mean(axis=0), typical_value(values)
    anchors = (anchors - centre) / np.sqrt(scale)
    # The residuals are target − design·(x, c).
    design = np.column_stack([-2 * anchors, np.ones(len(anchors))])
    target = values / scale - np.square(anchors).sum(axis=1)
    point = np.append(np.zeros(anchors.shape[1]), 1.0)
    for barrier in _BARRIERS:
        point = _centre(point, design, target, barrier)
    return centre + point[:-1] * np.sqrt(scale)


def _centre(point: Array, design: Array, target: Array, barrier: float) -> Array:
    """The minimum for one μ, by damped Newton steps."""
    dimensions = np.arange(len(point) - 1)
    for _ in range(_NEWTON_STEPS):
        residuals, excess = target - design @ point, _excess(point)
        root = np.hypot(barrier, residuals)
        normal = np.append(-2 * point[:-1], 1.0) / excess
        gradient = -(residuals / (barrier + root)) @ design / barrier - normal
        hessian = (design.T / ((barrier + root) * root)) @ design + np.outer(normal, normal)
        hessian[dimensions, dimensions] += 2 / excess
        hessian[np.diag_indices_from(hessian)] *= 1 + 1e-13
        step = -np.linalg.solve(hessian, gradient)
        decrement = -gradient @ step
        if decrement < 1e-2:
            break
        for _ in range(_HALVINGS):
            if _change(point, step, residuals, design, barrier) <= -0.1 * decrement:
                break
            step, decrement = step / 2, decrement / 2
        else:
            break
        point = point + step
    return point


def _excess(point: Array) -> float:
    return point[-1] - point[:-1] @ point[:-1]


def _change(point: Array, step: Array, residuals: Array, design: Array, barrier: float) -> float:
    """What `step` adds to the barrier objective over μ, term by term so that outliers cost no digits."""
    excess = _excess(point + step)
    if excess <= 0:
        return np.inf
    shift = -design @ step
    before, after = np.hypot(barrier, residuals), np.hypot(barrier, residuals + shift)
    growth = shift * (2 * residuals + shift) / (before + after)
    logs = np.log((barrier + after) / (barrier + before))
    return (growth / barrier - logs).sum() - np.log(excess / _excess(point))
