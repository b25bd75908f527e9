"""Newton's method in the coefficients: one pass over the rows for each step."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ssanova.solver.problem import Problem
from ssanova.solver.system import Equations, System
from ssanova.support.arrays import Array

_MOST_PASSES = 80
_STALLED = 1e-6  # The movement of the fit below which coefficients that still drift will never stop.


class Divergence(Exception):
    """The likelihood has no maximum: these coefficients grow without bound."""

    def __init__(self, columns: Array) -> None:
        self.columns = columns


def reweighted(
    problem: Problem,
    system: System,
    tolerance: float,
    scale: float,
    retune: Callable[[Equations, Array], System] | None = None,
    final: bool = False,
) -> tuple[System, bool]:
    """Step until the fit moves by less than `tolerance`, in squared standard errors, and say whether it did.

    `retune` chooses the system for new equations, given the last ρ. In the `final` fit, unlike a trial, the
    likelihood's own parameters follow along and separation raises `Divergence`.
    """
    likelihood, stalls = problem.task.likelihood, 0
    if likelihood.family.link_name == "log":  # A perfect gamma fit has no standard error to measure by.
        scale = max(scale, 1e-16 * system.equations.information)
    for _ in range(0 if likelihood.quadratic else _MOST_PASSES):
        if system.equations.about is not None:
            step = system.coefficients - system.equations.about
            movement = system.equations.norm(step) / scale
            drifting = np.flatnonzero((np.abs(step) > 0.02) & np.isinf(system.prior.variance))
            suspect = final and len(drifting) and not likelihood.family.has_scale and tolerance < 1
            if movement < tolerance and not suspect:
                return system, True
            stalls = stalls + 1 if movement < _STALLED and suspect else 0
            if stalls == 2:
                raise Divergence(drifting)
        equations = _advanced(problem, system)
        if final and likelihood.update(system.column_edf.sum()):
            assert equations.about is not None
            equations = _expanded(problem, equations.about)
        system = (
            System(equations, system.prior, system.rho) if retune is None else retune(equations, system.rho)
        )
    return system, likelihood.quadratic


def _expanded(problem: Problem, coefficients: Array) -> Equations:
    with np.errstate(over="ignore", invalid="ignore"):
        return replace(problem.equations(problem.predictor(coefficients)), about=coefficients)


def _advanced(problem: Problem, system: System) -> Equations:
    """The expansion about the system's solution, or nearer the last point if that step overshoots."""
    target, origin = system.coefficients, system.equations.about
    if origin is None:
        origin, allowed = np.zeros_like(target), problem.task.worst_deviance
    else:
        allowed = system.equations.deviance + system.penalty(origin)
    for _ in range(30):
        equations = _expanded(problem, target)
        lower = equations.deviance + system.penalty(target) <= allowed + 1e-9 * abs(allowed)
        if lower and np.isfinite(equations.dense).all():
            break
        target = (origin + target) / 2
    return equations
