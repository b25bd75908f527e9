"""Correlations of random curves' shapes must be earned.

A chance correlation lets the fit correct a group's level and slope by its shape, as an analysis of covariance
on noise would. Differences between groups then vary more than their errors say.
"""

from dataclasses import replace

import numpy as np

from ssanova.solver.problem import Problem
from ssanova.solver.tuning import State, begun, searched
from ssanova.structure.design import Design

_PRICE = 2.0  # Of each correlation, as in the AIC.


def without_idle_correlations(problem: Problem, design: Design, state: State) -> State:
    """The fit whose shapes are independent of all else, unless their correlations are worth their price."""
    system, rules = state.system, state.rules
    is_shape = np.array([any(span.part.smooth) for span in design.subspaces], bool)
    idle = np.zeros(len(system.rho), bool)
    for effects in design.effects:
        idle[effects.angles] = is_shape[effects.pairs].any(axis=1)
    if not idle.any():
        return state
    lowest, highest, start = np.where(idle, 0, [rules.lowest, rules.highest, system.rho])
    held = replace(rules, lowest=lowest, highest=highest)
    plain = begun(problem, system.equations, held, start, system.prior)
    full = searched(problem, state, system.rho)  # GCV's smoothness is not REML's minimum.
    return plain if plain.value < full.value + _PRICE * idle.sum() else state
