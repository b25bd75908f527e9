"""A few steps of L-BFGS with a diagonal preconditioner, which scipy's version does not take."""

from collections import deque
from collections.abc import Callable

from scipy.linalg.blas import daxpy

from ssanova.support.arrays import Array

_MEMORY = 6
_BACKTRACKS = 20


def descend(
    function: Callable[[Array], tuple[float, Array]], point: Array, curvature: Array, steps: int
) -> Array:
    """Lower `function`, which gives a value and a gradient. `curvature` is near its Hessian's diagonal."""
    value, gradient = function(point)
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    inverse = 1 / curvature
    for _ in range(steps):
        direction = _direction(gradient, inverse, history)
        slope, length = gradient @ direction, 1.0
        if -slope <= 1e-15 * abs(value):
            break
        for _ in range(_BACKTRACKS):
            step = length * direction
            new_value, new_gradient = function(point + step)
            if new_value <= value + 1e-4 * length * slope:
                break
            length *= min(0.5, max(0.1, slope * length / (2 * (value + slope * length - new_value))))
        else:
            break
        change = new_gradient - gradient
        if (product := step @ change) > 0:
            history.append((step, change, product))
            inverse *= product / (change @ (inverse * change))
        point, value, gradient = point + step, new_value, new_gradient
    return point


def _direction(gradient: Array, inverse: Array, history: deque[tuple[Array, Array, float]]) -> Array:
    """Nocedal's two-loop recursion."""
    direction, weights = -gradient, []
    for step, change, product in reversed(history):
        weights.append(step @ direction / product)
        direction = daxpy(change, direction, a=-weights[-1])
    direction *= inverse
    for step, change, product in history:
        direction = daxpy(step, direction, a=weights.pop() - change @ direction / product)
    return direction
