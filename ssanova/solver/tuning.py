"""Fitting one design: iterated reweighting, with the smoothing parameters tuned along the way."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ssanova.solver.criteria import GCV, REML, Score
from ssanova.solver.exact import Expansion, gacv, laplace
from ssanova.solver.problem import Predictor, Problem
from ssanova.solver.profiles import Profile
from ssanova.solver.search import Found, Range, minimise, restarts
from ssanova.solver.system import Equations, System
from ssanova.support.arrays import Array

# Tolerances, in units of −2 log-likelihood: 1e-4 is a hundredth of a standard error.
_ROUGH, FINE = 20.0, 1e-4
_ROUGH_SEARCH, _SEARCH, _INNER = 0.3, 2e-5, 1e-6
_MOST_PASSES = 80
_STEEPEST_FALL = 4.0


class Divergence(Exception):
    """The likelihood has no maximum: these coefficients grow without bound."""

    def __init__(self, columns: Array) -> None:
        self.columns = columns


@dataclass(frozen=True, eq=False)
class Rules:
    """How to tune. For each subspace: a `fixed` ρ or NaN, whether it is `selected`, and its `deepest` fall."""

    method: str
    alpha: float
    fixed: Array
    selected: Array
    deepest: float


class Tuner:
    """Holds the current fit of one problem, and improves it."""

    def __init__(self, problem: Problem, equations: Equations, rules: Rules, start: Array) -> None:
        """`start` holds the ρ to search from, or NaN where nothing is known."""
        self.problem, self.equations, self.rules = problem, equations, rules
        limits = Range.of(problem.basis.subspaces, equations.information)
        limits = replace(limits, lower=np.maximum(limits.lower, limits.start - rules.deepest))
        self.limits = limits.pinned(np.minimum(rules.fixed, limits.upper + 5))
        selection = np.where(rules.selected, limits.vanishing, -np.inf)
        self.reml = REML(problem.task.count, problem.task.likelihood.family.has_scale, selection)
        self.about: Array | None = (
            None  # Where the equations expand the likelihood, once it is in this basis.
        )
        self.converged = False
        self.updates = True  # Whether the likelihood's own parameters follow the fit.
        self._precision = _ROUGH_SEARCH
        self._profiles: list[Profile] = []
        self._accept(self._search(np.where(np.isnan(start), limits.start, start), self.reml, self.limits))

    @property
    def system(self) -> System:
        return self.score.system

    @property
    def predictor(self) -> Predictor:
        return self.problem.predictor(self.system.coefficients)

    @property
    def profiles(self) -> list[Profile]:
        if not self._profiles or self._profiles[0].system is not self.system:
            self._profiles = self.limits.profiles(self.system)
        return self._profiles

    def approach(self) -> None:
        """Get near enough to the REML fit to tell whether the ranks suffice."""
        self._iterate(_ROUGH, retune=True)

    def settle(self, tolerance: float = FINE) -> None:
        """REML on the working data, retuned after each pass, until the fit moves by less than `tolerance`."""
        self._precision = _SEARCH
        search = partial(self._search, criterion=self.reml, limits=self.limits)
        self._accept(search(self.system.rho))
        for _ in range(10):
            self._iterate(tolerance, retune=True)
            if not self._escape(self.reml, search):
                return

    def finish(self, resume: Array | None = None) -> None:
        """Go on to the minimum of the criterion that the rules name. `resume` is that of a similar problem."""
        likelihood, method = self.problem.task.likelihood, self.rules.method
        gaussian = likelihood.family.name == "gaussian"
        done = method == "reml" and (gaussian or self.problem.layout is None)
        self.settle(FINE if done else 0.1)
        if done:
            return
        working = self.reml
        if method != "reml":
            working = GCV(self.reml.count, self.reml.has_scale, self.reml.selection, self.rules.alpha)
        search: Callable[[Array], Found] = partial(self._search, criterion=working, limits=self.limits)
        if not gaussian:
            search = partial(self._search_exactly, scale=self.reml.scale(self.system))
        for _ in range(1 if likelihood.quadratic else 2):
            self._accept(search(self.system.rho if resume is None else resume))
            if method != "reml" and resume is None:
                self._restart([self.limits.start], search)
            for _ in range(10):
                if not self._escape(working, search):
                    break
            if not (self.updates and likelihood.update(self.system.column_edf.sum())):
                return
            value, resume = self.score.value, self.system.rho
            self._iterate(FINE, retune=False)
            self.score = self.score._replace(value=value)

    def by_reml(self) -> "Tuner":
        """This fit if REML tuned it; else a copy that REML has."""
        if self.rules.method == "reml" and np.isnan(self.rules.fixed).all():
            return self
        rules = replace(self.rules, method="reml", fixed=np.full_like(self.rules.fixed, np.nan))
        tuner = Tuner(self.problem, self.equations, rules, self.system.rho)
        tuner.about, tuner.updates = self.about, False
        tuner.finish()
        return tuner

    def refitted(self, rho: Array, free: Array) -> System:
        """The fit at `rho`, where those that are `free` move if that lowers REML."""
        tuner = copy(self)
        tuner.updates, tuner.limits = False, self.limits.pinned(np.where(free, np.nan, rho))
        tuner.score = tuner.score._replace(system=System(self.equations, self.problem.prior, rho))
        tuner._iterate(_INNER, retune=False)
        held = tuner.system
        if not free.any():
            return held
        tuner._accept(tuner._search(rho, self.reml, tuner.limits))
        tuner._iterate(FINE, retune=True)
        return min(held, tuner.system, key=self.reml.value)

    def _accept(self, found: Found) -> None:
        self.score, self.converged = found

    def _system_at(self, rho: Array) -> System:
        current = self.score.system if hasattr(self, "score") else None
        if current is not None and current.equations is self.equations and np.array_equal(rho, current.rho):
            return current
        return System(self.equations, self.problem.prior, rho)

    def _search(self, start: Array, criterion: REML, limits: Range) -> Found:
        def objective(rho: Array) -> Score:
            return criterion(self._system_at(rho))

        return minimise(objective, start, limits, criterion.exact_hessian, self._precision)

    def _search_exactly(self, start: Array, scale: float) -> Found:
        """Minimise a criterion that refits the model at each ρ."""
        expansions = {}

        def objective(rho: Array) -> Score:
            self.score = self.score._replace(system=System(self.equations, self.problem.prior, rho))
            self._iterate(_INNER, retune=False, update=False)
            assert self.about is not None
            at = Expansion(self.problem, self.system, self.about)
            expansions[rho.tobytes()] = self.about
            if self.rules.method == "reml":
                return laplace(at, self.reml)
            return gacv(at, self.reml, self.rules.alpha, scale)

        before = self.score, self.converged
        found = minimise(objective, start, self.limits, False, FINE)
        self.equations, self.about = (
            found.score.system.equations,
            expansions[found.score.system.rho.tobytes()],
        )
        self.score, self.converged = before
        return found

    def _escape(self, criterion: REML, search: Callable[[Array], Found]) -> bool:
        return self._restart(restarts(self.system, criterion, self.limits, self.profiles), search)

    def _restart(self, points: list[Array], search: Callable[[Array], Found]) -> bool:
        """Search from each point in turn until one leads lower."""
        for point in points:
            before = self.equations, self.about
            found = search(point)
            if found.score.value < self.score.value - FINE:
                self._accept(found)
                return True
            self.equations, self.about = before
        return False

    def _iterate(self, tolerance: float, retune: bool, update: bool = True) -> None:
        """Newton's method in the coefficients."""
        likelihood, prior = self.problem.task.likelihood, self.problem.prior
        if likelihood.quadratic:
            return
        for done in range(_MOST_PASSES):
            scale = self.reml.scale(self.system)
            if self.about is not None:
                step = self.system.coefficients - self.about
                movement = self.equations.norm(step) / scale
                # Under separation the fit stops changing while some coefficients keep going.
                drifting = np.flatnonzero((np.abs(step) > 0.02) & np.isinf(prior.variance))
                drifting = drifting[:0] if likelihood.family.has_scale else drifting
                if movement < tolerance and (tolerance == _ROUGH or not len(drifting)):
                    return
                if movement < _INNER:
                    if not (update and self.updates):
                        return
                    raise Divergence(drifting)
            self._advance()
            if update and self.updates and likelihood.update(self.system.column_edf.sum()):
                self.equations = self.problem.equations(self.problem.predictor(self.about))
            rho = self.system.rho
            if retune and done < _MOST_PASSES // 2:
                # Late steps are ever shorter, which ends a cycle between two minima.
                fall = _STEEPEST_FALL * 0.7 ** max(0, done - 12)
                rise = np.inf if done <= 12 else fall
                lower, upper = (
                    np.maximum(self.limits.lower, rho - fall),
                    np.minimum(self.limits.upper, rho + rise),
                )
                self._accept(self._search(rho, self.reml, replace(self.limits, lower=lower, upper=upper)))
            else:
                self.score = self.score._replace(system=System(self.equations, prior, rho))
            if retune and self._saturated():
                raise Divergence(np.abs(self.system.coefficients).argmax(keepdims=True))
        self.converged = False

    def _advance(self) -> None:
        """Expand about the current solution, or nearer the last point if the step overshot."""
        system, target = self.system, self.system.coefficients
        origin = np.zeros_like(target) if self.about is None else self.about
        allowed = self.problem.task.worst_deviance
        if self.about is not None:
            allowed = self.equations.deviance + system.penalty(origin)
            allowed += 1e-9 * abs(allowed)
        for _ in range(30):
            with np.errstate(over="ignore", invalid="ignore"):
                equations = self.problem.equations(self.problem.predictor(target))
            if equations.deviance + system.penalty(target) <= allowed and np.isfinite(equations.dense).all():
                break
            target = (origin + target) / 2
        self.equations, self.about = equations, target

    def _saturated(self) -> bool:
        """Whether a smooth term separates the responses, so that its λ would fall for ever."""
        bernoulli = self.problem.task.likelihood.family.name == "bernoulli"
        if np.isfinite(self.rules.deepest) or not (bernoulli and self.updates):
            return False
        return self.equations.deviance < 0.05 * self.system.column_edf.sum()
