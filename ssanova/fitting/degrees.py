"""Terms whose degrees of freedom the formula fixes or bounds."""

from collections.abc import Mapping

import numpy as np

from ssanova.formula.terms import Factor, Formula
from ssanova.solver.problem import Problem
from ssanova.solver.profiles import Profile
from ssanova.solver.search import ACCEPTABLE, LONGEST_STEP, NEAR
from ssanova.solver.tuning import MOST_ROUNDS, State, ruled, settled, tolerance_of
from ssanova.structure.design import Design
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError


class DegreeBounds:
    """`stated` has each factor's degrees of freedom, and whether they are only an upper bound."""

    def __init__(self, formula: Formula, stated: Mapping[Factor, tuple[float, bool]]) -> None:
        self._terms = formula.terms
        lone = {
            position: term.written[0] for position, term in enumerate(formula.terms) if len(term.written) == 1
        }
        self._stated = {position: stated[factor] for position, factor in lone.items() if factor in stated}

    def _subspaces(self, design: Design) -> dict[int, int]:
        """Each such term's smoothest subspace, which is its last."""
        terms = {tensor.product.term: j for j, tensor in enumerate(design.owners)}
        return {term: terms[term] for term in self._stated if term in terms}

    def free_subspaces(self, design: Design) -> Array:
        return np.setdiff1d(np.arange(len(design.ranks)), list(self._subspaces(design).values()))

    def least_ranks(self, design: Design) -> Array:
        """Ranks with which the fixed degrees of freedom are within reach."""
        ranks = design.ranks.copy()
        for term, j in self._subspaces(design).items():
            degrees, is_bound = self._stated[term]
            ranks[j] = max(ranks[j], 0 if is_bound else 2 * degrees)
        return ranks

    def imposed(self, problem: Problem, design: Design, state: State) -> State:
        """The fit under the bounds. A term's edf depends on the others' smoothness, so they take turns."""
        for _ in range(MOST_ROUNDS):
            lowest, highest, gaps = state.rules.lowest.copy(), state.rules.highest.copy(), [0.0]
            for term, j in self._subspaces(design).items():
                (degrees, is_bound), system = self._stated[term], state.system
                gap = design.term_edf(system, term) - degrees
                profile = Profile(system, j, system.rho[j], system.rho[j])
                if is_bound and gap < 0 and system.rho[j] > lowest[j]:
                    continue
                lowest[j] = max(
                    profile.rho_for(system.subspace_edf[j] - gap), state.limits.saturated[j] - LONGEST_STEP
                )
                highest[j] = np.inf if is_bound else lowest[j]
                gaps.append(abs(gap) + (state.rules.lowest[j] == -np.inf))
            if max(gaps) < ACCEPTABLE / 10:
                break
            state = ruled(problem, state, lowest=lowest, highest=highest)
            state = settled(problem, state, tolerance_of(state))
        return state

    def met(self, design: Design, state: State) -> tuple[Array, Array]:
        """The bounds on ρ that would have led to given smoothing parameters."""
        rho = state.system.rho
        lowest, highest = np.full(len(rho), -np.inf), np.full(len(rho), np.inf)
        for term, j in self._subspaces(design).items():
            degrees, is_bound = self._stated[term]
            if abs(design.term_edf(state.system, term) - degrees) < NEAR:
                lowest[j], highest[j] = rho[j], np.inf if is_bound else rho[j]
        return lowest, highest

    def check(self, design: Design, state: State) -> None:
        for term, (degrees, is_bound) in self._stated.items():
            edf = design.term_edf(state.system, term)
            if edf > degrees + NEAR or (edf < degrees - NEAR and not is_bound):
                most = "at least" if edf > degrees else "at most"
                raise SSANOVAError(
                    f"On these data {self._terms[term].label} can have {most} {edf:.3g} degrees of freedom."
                )
