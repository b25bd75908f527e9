"""Tuning one design, by the steps of `solver.tuning`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ssanova.many.stacked.passes import Expansions, Passes, Responses
from ssanova.many.stacked.systems import Limits, Record, Systems, minimised, profile_minima, times
from ssanova.solver.criteria import CROWDED
from ssanova.solver.reweighting import ROUNDING
from ssanova.solver.search import ACCEPTABLE, FINE, LONGEST_STEP, NEAR, Range
from ssanova.solver.system import Prior
from ssanova.solver.tuning import DRIFT, MOST_ROUNDS, approach_tolerance
from ssanova.support.arrays import Array

_MOST_PASSES, _MOST_HALVINGS = 20, 10  # A response that needs more may be separated, or in a cycle.
_UNSETTLED = 1.0  # As what is `left`, for a hyperparameter that has yet to follow its fit.
_UNMOVED = 0.002  # A hyperparameter's relative change that reveals no other minimum.


@dataclass(eq=False)
class Fits(Record):
    """`root` is that of the prior covariance at λ = 1. It has a column for each coefficient that is present.

    The expansions are `about` a point in the root's coordinates. `left` is what the last change of anything
    else gained, and is infinite until a pass has been made in those coordinates.
    """

    responses: Responses
    root: Array
    expansions: Expansions
    systems: Systems
    about: Array
    left: Array

    @property
    def coordinates(self) -> Array:
        return self.systems.solution * self.systems.deviations

    @property
    def coefficients(self) -> Array:
        return times(self.root, self.coordinates)

    @property
    def spread(self) -> Array:
        """A root of the coefficients' covariance, at unit scale."""
        return self.root @ (self.systems.factor * self.systems.deviations[:, None]).mT

    @property
    def covariance(self) -> Array:
        spread = self.spread
        return spread @ spread.mT


class Tuner:
    """For the design's columns that are `present`. A fit that goes astray is left with a NaN criterion."""

    def __init__(self, passes: Passes, present: Any = slice(None)) -> None:
        self.passes, self.present, whole = passes, present, passes.design.prior
        self.prior = Prior(whole.subspace[present], whole.variance[present], whole.random)
        self._marks = Range.of(passes.design.subspaces, 1.0, 0)

    def limits(self, expansions: Expansions) -> Limits:
        return Limits(
            *(np.log(expansions.information)[:, None] + mark for mark in vars(self._marks).values())
        )

    def _searched(
        self, expansions: Expansions, root: Array, start: Array, limits: Limits, tolerance: float
    ) -> Systems:
        bordered = np.zeros((len(root), root.shape[1] + 1, root.shape[2] + 1))
        bordered[:, :-1, :-1], bordered[:, -1, -1] = root, 1
        products = bordered.mT @ expansions.dense @ bordered

        def objective(chosen: Any, rho: Array) -> Systems:
            return Systems.of(products[chosen], expansions.scales[chosen], self.prior, rho)

        return minimised(objective, start, limits, self.prior, tolerance)

    def begun(
        self, responses: Responses, expansions: Expansions, root: Array, start: Array, tolerance: float = FINE
    ) -> Fits:
        """The nearest minimum on these expansions. An infinite `tolerance` stays at the start."""
        root, expansions = root[..., self.present], expansions[np.arange(len(root))]
        systems = self._searched(expansions, root, start, self.limits(expansions), tolerance)
        about, left = np.zeros_like(systems.solution), np.full(len(root), np.inf)
        return Fits(responses[np.arange(len(root))], root, expansions, systems, about, left)

    def for_errors(self, fits: Fits) -> Fits:
        """With the curvature that standard errors use."""
        passes = self.passes
        if passes.family.canonical:
            return fits
        expansions = passes.expanded(
            fits.responses, passes.eta(fits.responses, fits.coefficients), expected=True
        )
        rho, limits = fits.systems.rho, self.limits(expansions)
        systems = self._searched(expansions, fits.root, rho, replace(limits, lower=rho, upper=rho), np.inf)
        return replace(fits, expansions=expansions, systems=systems)

    def settle(self, fits: Fits, tolerance: float | None = None, trial: bool = False) -> None:
        """Take passes, and retune after each. Unless it is only a `trial`, any hyperparameter moves too."""
        active = np.arange(0 if self.passes.family.quadratic else len(fits.left))
        for _ in range(_MOST_PASSES):
            active = active[self._moves(fits, tolerance, trial)[active]]
            if not len(active):
                return
            fits[active] = self._advanced(fits[active], trial)
        fits.systems.value[active] = np.nan

    def _moves(self, fits: Fits, tolerance: float | None, trial: bool) -> Array:
        expansions, scale = fits.expansions, fits.systems.scale
        step = times(fits.root, fits.coordinates - fits.about)
        moved = np.vecdot(step, times(expansions.dense[:, :-1, :-1], step)) / scale
        moves = moved >= (tolerance or np.clip(FINE / 3 * expansions.information / scale, FINE, NEAR))
        if not trial:
            moves |= (np.abs(step[:, np.isinf(self.passes.design.prior.variance)]) > DRIFT).any(axis=1)
        return (moves | (fits.left > ACCEPTABLE)) & np.isfinite(fits.systems.value)

    def _advanced(self, fits: Fits, trial: bool) -> Fits:
        passes, responses, rho = self.passes, fits.responses, fits.systems.rho
        about, left = self._descent(fits), np.zeros(len(rho))
        eta = passes.eta(responses, times(fits.root, about))
        if passes.searched and not trial:
            best, left = passes.best_hyperparameter(responses, eta, passes.variances(fits.covariance))
            responses = replace(responses, hyperparameter=best)
        expansions = passes.expanded(responses, eta)
        limits = self.limits(expansions)
        limits.lower = np.clip(rho - LONGEST_STEP, limits.lower, limits.upper)
        systems = self._searched(expansions, fits.root, rho, limits, FINE)
        return Fits(responses, fits.root, expansions, systems, about, left)

    def _descent(self, fits: Fits) -> Array:
        """The solution, or a point nearer the last one if that step overshoots."""
        passes, target, precision = (
            self.passes,
            fits.coordinates,
            self.prior.penalised / fits.systems.deviations**2,
        )
        allowed, new = fits.expansions.deviance.copy(), np.isinf(fits.left)
        allowed[new] = passes.deviance(fits.responses[new], np.zeros(passes.design.dense_count))
        allowed += np.vecdot(precision, fits.about**2) + ROUNDING * np.abs(fits.expansions.dense[:, -1, -1])
        active = np.arange(len(target))
        for _ in range(_MOST_HALVINGS):
            deviance = passes.deviance(fits.responses[active], times(fits.root[active], target[active]))
            active = active[~(deviance + np.vecdot(precision, target**2)[active] <= allowed[active])]
            if not len(active):
                break
            target[active] = (target + fits.about)[active] / 2
        return target

    def approached(self, fits: Fits) -> Fits:
        """The fits themselves, near enough to a minimum to tell whether the ranks suffice."""
        self.settle(fits, approach_tolerance(self.passes.count), trial=True)
        if self.passes.searched:
            fits.left[:] = _UNSETTLED
            self.settle(fits)
        return fits

    def tuned(self, fits: Fits) -> Fits:
        """The fits themselves, at their lowest minima.

        Of two minima, a hyperparameter favours the one that it was chosen at. So it is held at first, as in a
        single fit.
        """
        is_new, rho = np.isinf(fits.left), fits.systems.rho.copy()
        self.settle(fits, trial=bool(self.passes.searched))
        self._restart_all(fits, np.arange(len(fits.left)))
        if self.passes.searched:
            before = fits.responses.hyperparameter.copy()
            fits.left[is_new | (fits.systems.rho != rho).any(axis=1)] = _UNSETTLED
            self.settle(fits)
            moved = ~np.isclose(before, fits.responses.hyperparameter, _UNMOVED)
            self._restart_all(fits, np.flatnonzero(moved))
        return fits

    def _restart_all(self, fits: Fits, active: Array) -> None:
        """Move to any lower minima that REML's profiles reveal."""
        gain = ACCEPTABLE / 5 if self.passes.family.quadratic else NEAR
        for _ in range(MOST_ROUNDS):
            if not len(active := active[np.isfinite(fits.systems.value[active])]):
                break
            own = fits.systems[active], fits.expansions.scales[active], self.limits(fits.expansions)[active]
            gains, points = profile_minima(*own, self.prior)
            # First all the subspaces that promise a gain move, and failing that only the best.
            promising, improved = gains > gain, np.zeros(len(active), bool)
            best = promising & (gains == gains.max(axis=1, keepdims=True, initial=0))
            for moving in (promising, best & (promising.sum(axis=1, keepdims=True) > 1)):
                if (chosen := moving.any(axis=1) & ~improved).any():
                    start = np.where(moving, points, own[0].rho)[chosen]
                    improved[chosen] = self._restart(fits, active[chosen], start, gain)
            active = active[improved]
            self.settle(fits, trial=bool(self.passes.searched))

    def _restart(self, fits: Fits, chosen: Array, start: Array, gain: float) -> Array:
        """Take the minima nearest to `start` where they prove better, and say where that is."""
        own = fits[chosen]
        rivals = own[np.arange(len(chosen))]
        rivals.systems = self._searched(own.expansions, own.root, start, self.limits(own.expansions), FINE)
        rivals.systems.value[~(rivals.systems.value < own.systems.value - gain)] = np.nan
        self.settle(rivals, trial=True)
        better = self._evidence(rivals) < self._evidence(own) - gain
        fits[chosen[better]] = rivals[better]
        return better

    def _evidence(self, fits: Fits) -> Array:
        scales, minimum = fits.expansions.scales, fits.systems.minimum
        plain, own = scales.misfit(minimum - [scales.surplus, 0 * minimum], self.prior)[0]
        return fits.systems.value + plain - own

    def vouches(self, fits: Fits) -> Array:
        """Whether each fit has converged, short of the barrier against interpolation."""
        crowded = fits.systems.edf - self.prior.free_count > CROWDED * fits.expansions.scales.freedom(
            self.prior
        )
        return np.isfinite(fits.systems.value) & ~crowded


def eliminated(null: Fits, columns: Any) -> tuple[Array, Array, Array]:
    """For columns that the fits lack: the score, their products, and a root of what the rest explains."""
    rows = null.expansions.dense[:, columns]
    return (
        rows[..., -1] - times(rows[..., :-1], null.coefficients),
        rows[..., columns],
        rows[..., :-1] @ null.spread,
    )
