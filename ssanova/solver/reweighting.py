"""Newton's method in the coefficients: one pass over the rows for each step."""

import numpy as np

from ssanova.solver.problem import Predictor, Problem
from ssanova.solver.system import Equations, System

MOST_STEPS = 100  # Of any iteration.
ROUNDING = 1e-13  # The relative error of a long sum.


def movement(system: System, scale: float) -> float:
    """How far the next step would move the fit, in squared standard errors."""
    equations = system.equations
    if equations.likelihood.quadratic:
        return 0.0
    if equations.about is None:
        return np.inf
    return equations.norm(system.coefficients - equations.about) / scale


def reweighted(problem: Problem, system: System, scale: float, tolerance: float) -> System:
    """The fit at the system's smoothing parameters."""
    for _ in range(MOST_STEPS):
        if movement(system, scale) < tolerance:
            return system
        system = advanced(problem, system).solved(system.prior, system.rho)
    raise np.linalg.LinAlgError("The coefficients do not converge.")


def advanced(problem: Problem, system: System) -> Equations:
    """The expansion about the system's solution, or nearer the last point if that step overshoots."""
    target, origin, likelihood = system.coefficients, system.equations.about, system.equations.likelihood
    equations, deviance = problem.equations(likelihood, Predictor(problem, target)), system.equations.deviance
    if origin is None:
        # The last point is not in this basis. If the step is worse, it must at least beat the constant.
        origin = np.zeros_like(target)
        if equations.deviance <= deviance:
            return equations
        deviance = Predictor(problem, origin).total(likelihood, lambda _, __, found: found[:1])[0]
    allowed = deviance + system.penalty(origin) + ROUNDING * abs(system.equations.dense[-1, -1])
    for _ in range(MOST_STEPS):
        if equations.deviance + system.penalty(target) <= allowed and np.isfinite(equations.dense).all():
            break
        target = (origin + target) / 2
        equations = problem.equations(likelihood, Predictor(problem, target))
    return equations
