"""A few steps of L-BFGS with a diagonal preconditioner, which scipy's version does not take."""

from collections import deque
from collections.abc import Callable

from scipy.linalg import get_blas_funcs

from ssanova.support.arrays import Array

_MEMORY = 6
_BACKTRACKS = 10
_OVERSHOOT = 0.8


def descend(gradient_at: Callable[[Array], Array], point: Array, curvature: Array, steps: int) -> Array:
    """Lower a function whose Hessian's diagonal is near `curvature`, in the precision of `point`.

    Steps are judged by their slopes alone, which keep more digits than differences of values.
    """
    gradient, inverse = gradient_at(point), 1 / curvature
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    for _ in range(steps):
        step = _direction(gradient, inverse, history)
        for _ in range(_BACKTRACKS):
            new_point = point + step
            new_gradient = gradient_at(new_point)
            slope, new_slope = float(gradient @ step), float(new_gradient @ step)
            if not slope < -1e-30:
                return point
            if new_slope <= -_OVERSHOOT * slope:
                break
            step *= max(0.1, slope / (slope - new_slope))
        else:
            break
        change = new_gradient - gradient
        if (product := new_slope - slope) > -1e-4 * slope:
            history.append((step, change, product))
            inverse *= product / (change @ (inverse * change))
        point, gradient = new_point, new_gradient
    return point


def _direction(gradient: Array, inverse: Array, history: deque[tuple[Array, Array, float]]) -> Array:
    """Nocedal's two-loop recursion."""
    axpy, dot = get_blas_funcs(("axpy", "dot"), (gradient,))
    direction, weights = -gradient, []
    for step, change, product in reversed(history):
        weights.append(dot(step, direction) / product)
        direction = axpy(change, direction, a=-weights[-1])
    direction *= inverse
    for step, change, product in history:
        direction = axpy(step, direction, a=weights.pop() - dot(change, direction) / product)
    return direction
