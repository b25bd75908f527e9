"""Tuning one design. Each step takes a `State` and returns a better one."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ssanova.solver.approximations import Approximation, Laplace
from ssanova.solver.criteria import REML, Noise, Score
from ssanova.solver.likelihood import Likelihood
from ssanova.solver.problem import Predictor, Problem
from ssanova.solver.propagation import Propagation
from ssanova.solver.reweighting import MOST_STEPS, advanced, movement
from ssanova.solver.search import (
    ACCEPTABLE,
    FINE,
    LONGEST_STEP,
    NEAR,
    Range,
    minimise,
    minimise_along,
    restarts,
)
from ssanova.solver.system import Equations, Prior, System
from ssanova.support.arrays import Array

MOST_ROUNDS = 12  # Of any alternation between two searches.
_UNRESTRAINED_PASSES = 4
_STALLED, DRIFT = 1e-6, 0.02  # Coefficients that still drift when the fit hardly moves will never stop.


class Divergence(Exception):
    """The likelihood has no maximum: these coefficients grow without bound."""

    def __init__(self, basis: Any, columns: Array) -> None:
        self.basis, self.columns = basis, columns


@dataclass(frozen=True, eq=False)
class Rules:
    """What is minimised, and where.

    Each subspace may be `selected`, and has bounds on its ρ, which cannot fall more than `deepest` below the
    usual start either.
    """

    approximation: Approximation
    noise: Noise
    selected: Array
    lowest: Array
    highest: Array
    deepest: float = np.inf

    @classmethod
    def plain(cls, noise: Noise, subspaces: int) -> "Rules":
        unbounded = np.full(subspaces, np.inf)
        return cls(Approximation(), noise, np.zeros(subspaces, bool), -unbounded, unbounded)


@dataclass(frozen=True, eq=False)
class State:
    """A fit. `value` is its criterion. `remaining` is the most that another step of any kind would gain."""

    rules: Rules
    reml: REML
    limits: Range
    system: System
    value: float
    remaining: float

    @property
    def likelihood(self) -> Likelihood:
        return self.system.equations.likelihood

    @property
    def scale(self) -> float:
        return self.reml.scale(self.system)

    @property
    def evidence(self) -> float:
        """`value` with any free scale taken from the deviance, by which other working data compare."""
        system, misfit = self.system, self.reml.misfit
        surplus = 0.0 if self.reml.held_scale(system) else system.equations.surplus
        return float(self.value + misfit(system.minimum - surplus, system) - misfit(system.minimum, system))

    @property
    def converged(self) -> bool:
        return self.remaining <= ACCEPTABLE + self.reml.resolution(self.system)


def marginal_likelihood(problem: Problem, state: State) -> Approximation:
    """The approximation of REML that serves: on the working data, unless that would shrink random terms."""
    if problem.task.propagated:
        return Propagation()
    return Approximation() if problem.basis.layout is None or state.likelihood.family.quadratic else Laplace()


def by_reml(problem: Problem, state: State, lowest: Array, highest: Array, chosen: bool) -> State:
    """REML's nearest minimum within some bounds on ρ, which is the state itself if REML has `chosen` that."""
    found = ruled(
        problem, state, approximation=marginal_likelihood(problem, state), lowest=lowest, highest=highest
    )
    if not len(lowest) or (found is state and chosen):
        return state
    return tuned(problem, searched(problem, state, state.system.rho) if found is state else found, trial=True)


def begun(
    problem: Problem,
    equations: Equations,
    rules: Rules,
    start: Array,
    prior: Prior | None = None,
    tolerance: float = FINE,
) -> State:
    """The nearest minimum on new equations or under new rules. `start` is NaN where nothing is known."""
    limits = Range.of(problem.basis.subspaces, equations.information, problem.basis.prior.angles)
    limits = limits.within(limits.start - rules.deepest, limits.upper)
    limits = limits.within(*np.minimum([rules.lowest, rules.highest], limits.upper + LONGEST_STEP))
    reml = REML(rules.noise, np.where(rules.selected, limits.vanishing, -np.inf))
    prior, start = prior or problem.basis.prior, np.where(np.isnan(start), limits.start, start)
    return _searched(problem, (rules, reml, limits), equations, prior, start, tolerance)


def ruled(problem: Problem, state: State, **changes: Any) -> State:
    """The nearest minimum after some of the rules have changed."""
    system, rules = state.system, replace(state.rules, **changes)
    if all(np.array_equal(getattr(state.rules, name), value) for name, value in changes.items()):
        return state
    return begun(problem, system.equations, rules, system.rho, system.prior)


def searched(problem: Problem, state: State, start: Array, limits: Range | None = None) -> State:
    """The minimum that is nearest to another ρ, within any narrower `limits`."""
    system, setting = state.system, (state.rules, state.reml, limits or state.limits)
    return _searched(problem, setting, system.equations, system.prior, start)


def _searched(
    problem: Problem,
    setting: tuple[Rules, REML, Range],
    equations: Equations,
    prior: Prior,
    start: Array,
    tolerance: float = FINE,
) -> State:
    rules, reml, limits = setting

    def objective(rho: Array, warm: System | None) -> Score:
        system = (equations if warm is None else warm.equations).solved(prior, rho)
        return rules.approximation.evaluate(problem, reml, system)

    exact = rules.approximation.exact_hessian
    score, remaining = minimise(objective, start, limits, exact, tolerance if exact else 10 * tolerance)
    return State(rules, reml, limits, score.system, score.value, remaining)


def settled(problem: Problem, state: State, tolerance: float, trial: bool = False) -> State:
    """Take passes, and retune after each, until the fit moves by less than `tolerance`.

    Unless it is only a `trial`, the likelihood adapts to the fit, and separation raises `Divergence`.
    """
    reach, last_move = np.full(len(state.system.rho), np.inf), np.zeros(len(state.system.rho))
    stalls = 0
    for passes in range(MOST_STEPS):
        system, moved = state.system, movement(state.system, state.scale)
        drifting = [] if trial or tolerance > NEAR else _drifting(state)
        if moved < tolerance and not len(drifting):
            return state
        stalls = stalls + 1 if moved < _STALLED else 0
        if stalls > 1 and len(drifting):  # One stall may be the last step to a distant maximum.
            raise Divergence(problem.basis, np.array(drifting))
        equations = advanced(problem, system)
        if not trial and equations.about is not None:
            predictor = Predictor(problem, equations.about)
            if (adapted := state.likelihood.adapted(predictor.each, system.edf)) is not state.likelihood:
                equations = problem.equations(adapted, predictor)
        limits = state.limits.within(system.rho - np.minimum(reach, LONGEST_STEP), system.rho + reach)
        found = _searched(problem, (state.rules, state.reml, limits), equations, system.prior, system.rho)
        state, move = replace(found, limits=state.limits), found.system.rho - system.rho
        # The working data change with ρ. One that turns back may move ever less, which ends any cycle.
        if passes >= _UNRESTRAINED_PASSES:
            reach = np.where(move * last_move < 0, np.abs(move) / 2, 1.2 * reach)
        last_move = move
        if not trial and _is_saturated(state):
            raise Divergence(
                problem.basis,
                np.abs(state.system.coefficients[: problem.basis.dense_count]).argmax(0, keepdims=True),
            )
    return replace(state, remaining=max(state.remaining, movement(state.system, state.scale)))


def _drifting(state: State) -> list[int]:
    """The unpenalised coefficients that may be on their way to infinity."""
    system, about = state.system, state.system.equations.about
    if about is None or state.likelihood.quadratic or not state.likelihood.family.distribution.discrete:
        return []
    steps = np.abs(system.coefficients - about)[: system.dense_count]
    return np.flatnonzero((steps > DRIFT) & np.isinf(system.prior.variance)).tolist()


def _is_saturated(state: State) -> bool:
    """Whether a smooth term separates the responses, so that its λ would fall for ever."""
    system = state.system
    if np.isfinite(state.rules.deepest) or not state.likelihood.family.distribution.binary:
        return False
    huge = np.linalg.norm(system.coefficients[: system.dense_count]) > 15
    return bool(huge and system.equations.deviance < system.edf)


def approach_tolerance(count: float) -> float:
    """The movement at which a fit is near enough to tell whether the ranks suffice."""
    return max(20, count / 50)


def tolerance_of(state: State) -> float:
    """The movement at which to stop. The error after a Newton step is the square of its length in η."""
    if not len(state.system.rho):
        return _STALLED**2
    information = state.system.equations.information / state.scale * state.likelihood.independent
    return float(np.clip(FINE / 3 * information, FINE, NEAR))


def tuned(problem: Problem, state: State, trial: bool = False) -> State:
    """The lowest minimum that the criterion's profiles reveal."""
    gain = ACCEPTABLE / 5 if state.likelihood.quadratic else NEAR
    state = settled(problem, state, tolerance_of(state), trial)
    for _ in range(MOST_ROUNDS):
        points = restarts(state.system, state.rules.approximation.guide(state.reml), state.limits, gain)
        rivals = _reachable(problem, state, points)
        # Far from the fit, its working data can promise what the likelihood does not hold.
        promising = (rival for rival in rivals if rival.value < state.value - gain)
        proven = (settled(problem, rival, tolerance_of(rival), trial=True) for rival in promising)
        if (
            better := next((rival for rival in proven if rival.evidence < state.evidence - gain), None)
        ) is None:
            break
        state = settled(problem, better, tolerance_of(better), trial)
    return state


def _reachable(problem: Problem, state: State, points: Iterable[Array]) -> Iterator[State]:
    """The minima near some points, less any so far from the fit that its approximation breaks down there."""
    for point in points:
        with suppress(np.linalg.LinAlgError):
            yield searched(problem, state, point)


def with_best_hyperparameters(problem: Problem, state: State, tolerance: float) -> tuple[State, float]:
    """The state with the likelihood's own hyperparameters chosen at these ranks, and how much that gained."""
    if not state.likelihood.hyperparameters:
        return state, 0.0
    predictor = None if state.likelihood.quadratic else Predictor(problem, state.system.coefficients)

    trusted = state.limits  # Working data hold only near their fit.
    if predictor is not None:
        trusted = trusted.within(state.system.rho - 1, state.limits.upper)

    def scored(found: State) -> tuple[float, State]:
        likelihood = found.likelihood
        # A scale on counts divides their whole log-likelihood.
        scale = found.scale if likelihood.family.distribution.discrete else 1
        constant = problem.sample.total(lambda chunk: (likelihood.saturated(chunk, 1.0),))[0]
        return found.value - 2 * constant / scale + likelihood.prior_cost, found

    def expanded(likelihood: Likelihood, best: State) -> tuple[float, State]:
        equations, system = problem.equations(likelihood, predictor), best.system
        found = _searched(problem, (best.rules, best.reml, trusted), equations, system.prior, system.rho)
        return scored(replace(found, limits=best.limits))

    # All trials expand about one point, so that they differ by the hyperparameter alone.
    first, state = scored(state) if predictor is None else expanded(state.likelihood, state)
    value = first
    for name, parameter in state.likelihood.hyperparameters.items():
        value, state = minimise_along(
            lambda at, best, name=name: expanded(best.likelihood.changed(name, at), best),  # type: ignore[misc]
            parameter,
            (state.likelihood.values[name], value, state),
            tolerance,
            min(0.5, 2 / np.sqrt(state.rules.noise.count)),
        )
    return state, first - value


def refitted(problem: Problem, state: State, rho: Array, free: Array) -> State:
    """A trial fit at `rho`, where those that are `free` move to the criterion's nearest minimum."""
    try:
        found = searched(problem, state, rho, state.limits.pinned(rho, free))
    except np.linalg.LinAlgError:  # The likelihood has no smooth maximum there, but the working data do.
        working = replace(state, rules=replace(state.rules, approximation=Approximation()))
        return searched(problem, working, rho, state.limits.pinned(rho, free))
    return replace(settled(problem, found, FINE, trial=True), limits=state.limits)


def without_unseen_variances(problem: Problem, state: State) -> State:
    """A random term that the unpenalised ones span has no likelihood, and would only inflate their errors."""
    system, limits = state.system, state.limits
    unseen = system.prior.random & ~system.prior.angular & (system.rho < limits.vanishing)
    if not unseen.any() or not (unseen := unseen & (system.stiffness < FINE**1.5)).any():
        return state
    return searched(problem, state, np.where(unseen, limits.upper, system.rho))


def gain_from(problem: Problem, state: State, chosen: Array) -> float:
    """How far the criterion rises when some variances vanish, and the other random terms take their place."""
    rho = np.where(chosen, state.limits.upper, state.system.rho)
    return refitted(problem, state, rho, state.system.prior.random & ~chosen).value - state.value
