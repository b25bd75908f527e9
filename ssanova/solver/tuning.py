"""Tuning the smoothing parameters of one design."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ssanova.solver.criteria import GCV, REML, Score
from ssanova.solver.exact import Expansion, gacv, laplace
from ssanova.solver.problem import Predictor, Problem
from ssanova.solver.profiles import Profile
from ssanova.solver.reweighting import Divergence, reweighted
from ssanova.solver.search import Found, Range, minimise, restarts
from ssanova.solver.system import Equations, System
from ssanova.support.arrays import Array

# In units of −2 log-likelihood: 1e-4 is a hundredth of a standard error.
_ROUGH, _NEAR, _FINE, _INNER, _UNTUNED = 20.0, 0.1, 1e-4, 1e-6, 1e-11
_ROUGH_SEARCH, _SEARCH, _SEARCH_ON_MANY_ROWS = 0.3, 2e-5, 5e-4
_MANY_ROWS, _ROWS_TO_TRUST_WORKING_DATA = 5_000, 1_000
_STEEPEST_FALL = 4.0
_UNRESTRAINED_PASSES = 4

Search = Callable[[Array], Found]


@dataclass(frozen=True, eq=False)
class Rules:
    """How to tune. Each subspace has a `fixed` ρ or NaN, and may be `selected`. `deepest` bounds ρ's fall."""

    method: str
    alpha: float
    fixed: Array
    selected: Array
    deepest: float


class Tuner:
    """Holds the current fit of one problem, and improves it."""

    def __init__(self, problem: Problem, equations: Equations, rules: Rules, start: Array) -> None:
        """`start` holds the ρ to search from, or NaN where nothing is known."""
        self.problem, self.rules = problem, rules
        limits = Range.of(problem.basis.subspaces, equations.information)
        limits = replace(limits, lower=np.maximum(limits.lower, limits.start - rules.deepest))
        self.limits = limits.pinned(np.minimum(rules.fixed, limits.upper + 5))
        selection = np.where(rules.selected, limits.vanishing, -np.inf)
        self.reml = REML(problem.task.count, problem.task.likelihood.family.has_scale, selection)
        self.updates = True  # False for a trial fit, which must leave the likelihood as it is.
        self._precision, self._profiles = _ROUGH_SEARCH, list[Profile]()
        self._passes, self._last_move, self._reach = 0, np.zeros(len(start)), np.full(len(start), np.inf)
        unknown, start = bool(np.isnan(start).any()), np.where(np.isnan(start), limits.start, start)
        self.score, self.converged = self._search(start, equations, self.reml, self.limits, leaps=unknown)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_profiles": []}

    @property
    def system(self) -> System:
        return self.score.system

    @property
    def equations(self) -> Equations:
        return self.system.equations

    @property
    def predictor(self) -> Predictor:
        return self.problem.predictor(self.system.coefficients)

    @property
    def profiles(self) -> list[Profile]:
        if not self._profiles or self._profiles[0].system is not self.system:
            self._profiles = self.limits.profiles(self.system)
        return self._profiles

    @property
    def _quick(self) -> bool:
        """On many independent rows each step gains two digits or more, so the last one may be longer."""
        return self.problem.task.likelihood.independent and self.problem.task.count >= _MANY_ROWS

    def approach(self) -> None:
        """Get near enough to the REML fit to tell whether the ranks suffice."""
        self._iterate(max(_ROUGH, self.problem.task.count / 50), self._retuned)

    def settle(self, tolerance: float = _FINE) -> None:
        """REML on the working data, retuned after each pass, until the fit moves by less than `tolerance`."""
        self._precision = _SEARCH_ON_MANY_ROWS if self._quick else _SEARCH
        quadratic = self.problem.task.likelihood.quadratic

        def search(start: Array) -> Found:
            return self._search(start, self.equations, self.reml, self.limits, self.system)

        self.score, self.converged = search(self.system.rho)
        # Working data change with the fit, so a small gain on them may be undone by the next pass.
        for _ in range(10 if quadratic else 3):
            self._iterate(tolerance if len(self.system.rho) else _UNTUNED, self._retuned)
            if not self._escape(self.reml, search, _FINE if quadratic else _NEAR):
                return
        self._iterate(tolerance, self._retuned)

    def finish(self, resume: Array | None = None, rough: bool = False) -> None:
        """Go on to the minimum of the rules' criterion. `resume` is that of a similar problem.

        A `rough` finish only follows that minimum, far enough to compare Matérn shapes by it.
        """
        likelihood, method = self.problem.task.likelihood, self.rules.method
        gaussian = likelihood.family.name == "gaussian"
        done = not len(self.system.rho) or (method == "reml" and (gaussian or self.problem.layout is None))
        if rough and resume is not None and not (done or gaussian):
            self.score, self.converged = self._search_exactly(resume, self.reml.scale(self.system), _NEAR / 5)
            return
        self.settle(_FINE if done and not self._quick else _NEAR)
        if done:
            return
        self._precision = _SEARCH
        working, scale = self.reml, self.reml.scale(self.system)
        if method != "reml":
            working = GCV(self.reml.count, self.reml.has_scale, self.reml.selection, self.rules.alpha)

        def search(start: Array) -> Found:
            if gaussian:
                return self._search(start, self.equations, working, self.limits)
            return self._search_exactly(start, scale)

        for _ in range(2):
            starts = [self.system.rho if resume is None else resume]
            if method != "reml" and resume is None:
                starts.append(self.limits.start)
                if not gaussian and self.reml.count >= _ROWS_TO_TRUST_WORKING_DATA:
                    starts = self._distinct_minima(starts, working)
            self.score, self.converged = search(starts[0])
            self._restart(starts[1:], search, _FINE)
            for _ in range(10):
                if not self._escape(working, search, _FINE):
                    break
            if not (self.updates and likelihood.update(self.system.column_edf.sum())):
                return
            # The covariate model has moved, so the fit follows it at these smoothing parameters.
            stale = replace(self.equations, about=None)
            self.score = self.score._replace(system=System(stale, self.problem.prior, self.system.rho))
            self._iterate(_FINE)
            resume = self.system.rho

    def _distinct_minima(self, starts: list[Array], criterion: REML) -> list[Array]:
        """Where two starts lead on the working data, which takes no pass over the rows."""
        first, second = (
            self._search(start, self.equations, criterion, self.limits).score for start in starts
        )
        return [first.system.rho] + [second.system.rho] * (abs(first.value - second.value) > _NEAR)

    def by_reml(self) -> "Tuner":
        """This fit if REML tuned it; else a copy that REML has."""
        if self.rules.method == "reml" and np.isnan(self.rules.fixed).all():
            return self
        rules = replace(self.rules, method="reml", fixed=np.full_like(self.rules.fixed, np.nan))
        tuner = Tuner(self.problem, self.equations, rules, self.system.rho)
        tuner.updates = False
        tuner.finish()
        return tuner

    def refitted(self, rho: Array, free: Array) -> System:
        """The fit at `rho`, where those that are `free` move if that lowers REML."""
        held = self._fitted_at(rho, self.equations)
        if not free.any():
            return held
        tuner = copy(self)
        tuner.updates, tuner.limits = False, self.limits.pinned(np.where(free, np.nan, rho))
        tuner._passes, tuner._reach = 0, np.full(len(rho), np.inf)
        tuner.score, _ = self._search(rho, held.equations, self.reml, tuner.limits, held)
        tuner._iterate(_FINE, tuner._retuned)
        return min(held, tuner.system, key=self.reml.value)

    def _fitted_at(self, rho: Array, equations: Equations) -> System:
        system = System(equations, self.problem.prior, rho)
        return reweighted(self.problem, system, _INNER, self.reml.scale(self.system))[0]

    def _search(
        self,
        start: Array,
        equations: Equations,
        criterion: REML,
        limits: Range,
        known: System | None = None,
        leaps: bool = False,
    ) -> Found:
        """Minimise a criterion on fixed equations, for which the system at some ρ may be `known`."""

        def objective(rho: Array) -> Score:
            reusable = known is not None and np.array_equal(rho, known.rho)
            return criterion(known if known and reusable else System(equations, self.problem.prior, rho))

        return minimise(
            objective,
            start,
            limits,
            criterion.exact_hessian,
            self._precision,
            criterion.leap if leaps else None,
        )

    def _search_exactly(self, start: Array, scale: float, tolerance: float = _FINE) -> Found:
        """Minimise a criterion that refits the model at each ρ."""
        latest = self.equations

        def objective(rho: Array) -> Score:
            nonlocal latest
            system = self._fitted_at(rho, latest)
            latest = system.equations
            assert latest.about is not None
            at = Expansion(self.problem, system, latest.about)
            return (
                laplace(at, self.reml)
                if self.rules.method == "reml"
                else gacv(at, self.reml, self.rules.alpha, scale)
            )

        return minimise(objective, start, self.limits, False, tolerance)

    def _escape(self, criterion: REML, search: Search, gain: float) -> bool:
        return self._restart(restarts(self.system, criterion, self.limits, self.profiles, gain), search, gain)

    def _restart(self, points: list[Array], search: Search, gain: float) -> bool:
        """Search from each point in turn until one leads lower by `gain`."""
        for point in points:
            found = search(point)
            if found.score.value < self.score.value - gain:
                self.score, self.converged = found
                return True
        return False

    def _iterate(self, tolerance: float, retune: Callable[[Equations, Array], System] | None = None) -> None:
        scale = self.reml.scale(self.system)
        system, converged = reweighted(
            self.problem, self.system, tolerance, scale, retune, final=self.updates
        )
        self.score, self.converged = self.score._replace(system=system), self.converged and converged

    def _retuned(self, equations: Equations, rho: Array) -> System:
        """REML on a pass's working data. A ρ that turns back may move ever less, which ends any cycle."""
        lower = np.maximum(self.limits.lower, rho - np.minimum(self._reach, _STEEPEST_FALL))
        limits = replace(self.limits, lower=lower, upper=np.minimum(self.limits.upper, rho + self._reach))
        self.score, self.converged = self._search(rho, equations, self.reml, limits)
        move, self._passes = self.system.rho - rho, self._passes + 1
        if self._passes > _UNRESTRAINED_PASSES:
            self._reach = np.where(move * self._last_move < 0, np.abs(move) / 2, 1.2 * self._reach)
        self._last_move = move
        if self._saturated():
            raise Divergence(
                np.abs(self.system.coefficients[: self.problem.dense_count]).argmax(axis=0, keepdims=True)
            )
        return self.system

    def _saturated(self) -> bool:
        """Whether a smooth term separates the responses, so that its λ would fall for ever."""
        bernoulli = self.problem.task.likelihood.family.name == "bernoulli"
        if np.isfinite(self.rules.deepest) or not (bernoulli and self.updates):
            return False
        huge = np.linalg.norm(self.system.coefficients[: self.problem.dense_count]) > 15
        return bool(huge and self.equations.deviance < self.system.column_edf.sum())
