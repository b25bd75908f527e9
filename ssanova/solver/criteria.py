"""What the smoothing parameters minimise, for one set of equations.

With n units, m unpenalised coefficients, the scale σ² and the symbols of `system`:

    REML = D/σ² + (n − m)·log σ² + log|A|,  where σ² is D/(n − m), or the nearest value allowed
    GCV  = n·log(n·RSS / (n − α·edf)²),  with RSS = D − |b|²

Both are on the scale of −2 log-likelihood, so that one tolerance serves them.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ssanova.solver.profiles import Profile
from ssanova.solver.reweighting import ROUNDING
from ssanova.solver.system import System
from ssanova.support.arrays import Array

CROWDED = 0.4  # The share of n past which the smooth terms' edf is penalised.
_CROWDING_PENALTY, _FEW_ROWS = 8.0, 50


@dataclass(frozen=True)
class Noise:
    """The number of independent units, and the bounds on the scale. Equal bounds hold it."""

    count: float
    least: float = 0.0
    most: float = np.inf

    def held(self, scale: float) -> "Noise":
        return Noise(self.count, scale, scale)


class Score(NamedTuple):
    value: float
    gradient: Array
    hessian: Array
    system: System


def floored(squares: Any, system: System) -> Any:
    """A sum of squares that stays positive on noise-free data."""
    return np.maximum(squares, 0) + ROUNDING * abs(system.equations.dense[-1, -1]) + 1e-200


@dataclass(frozen=True, eq=False)
class REML:
    """The marginal likelihood.

    `selection` holds, for each subspace, the ρ below which it pays one more unit for each unit of ρ.
    """

    noise: Noise
    selection: Array

    def __call__(self, system: System) -> Score:
        scale = self.scale(system)
        slope, hessian = system.penalties / scale, system.curvature(scale)
        if not self.held_scale(system) and scale > self.noise.least:
            hessian = hessian - np.outer(slope, slope) / self.freedom(system)
        return self.guarded(
            Score(self.value(system), slope + system.shrinkage - system.sizes, hessian, system)
        )

    def value(self, system: System) -> float:
        """The criterion without its guards, which needs no traces."""
        return float(self.misfit(system.minimum, system) + system.log_determinant)

    def along(self, profile: Profile) -> Array:
        """The criterion on a profile, up to a constant."""
        values = self.misfit(profile.minimum, profile.system) + profile.log_determinant
        return values + self._guards_along(profile)

    def held_scale(self, system: System) -> float | None:
        own = self.noise.least if self.noise.least == self.noise.most else None
        return system.equations.likelihood.held_scale or own

    def scale(self, system: System) -> float:
        """REML's estimate of the scale."""
        squares = floored(system.minimum + system.equations.surplus, system)
        return self.held_scale(system) or max(float(squares) / self.freedom(system), self.noise.least)

    def freedom(self, system: System) -> float:
        return max(self.noise.count - system.prior.free_count, 1)

    def misfit(self, minimum: Any, system: System) -> Any:
        """The criterion's first two terms."""
        freedom, scale = self.freedom(system), self.held_scale(system)
        if scale is None:
            minimum = floored(minimum + system.equations.surplus, system)
            scale = np.maximum(minimum / freedom, self.noise.least)
        return minimum / scale + freedom * np.log(scale)

    def resolution(self, system: System) -> float:
        """The change in the criterion that rounding can make."""
        return ROUNDING * abs(system.equations.dense[-1, -1]) / self.scale(system)

    def guarded(self, score: Score) -> Score:
        """Add the price of selected subspaces, and the barrier against interpolation."""
        value, gradient, hessian, system = score
        if np.isfinite(self.selection).any():
            paid = np.logaddexp(0, self.selection - system.rho)
            share = -np.expm1(-paid)
            value, gradient = value + paid.sum(), gradient - share
            hessian = hessian + np.diag(share * (1 - share))
        if self._may_crowd(system):
            cost, slope, curvature = self._crowding(_smooth_edf(system), system)
            edf_slope = system.edf_slopes(~system.prior.random)
            value, gradient = value + cost, gradient + slope * edf_slope
            hessian = hessian + curvature * np.outer(edf_slope, edf_slope) - np.diag(slope * edf_slope / 3)
        return Score(float(value), gradient, hessian, system)

    def _guards_along(self, profile: Profile) -> Array:
        system = profile.system
        values = np.logaddexp(0, self.selection[profile.subspace] - profile.rho)
        if self._may_crowd(system):
            values += self._crowding(_smooth_edf(system) + profile.edf_change, system)[0]
        return values

    def _may_crowd(self, system: System) -> bool:
        return self.noise.least < self.noise.most and system.dense_count > CROWDED * self.freedom(system)

    def _crowding(self, edf: Any, system: System) -> tuple[Any, Any, Any]:
        """A barrier against interpolation, which REML often prefers on few rows, and its derivatives."""
        room = (1 - CROWDED) * self.freedom(system)
        excess = np.clip((edf - CROWDED * self.freedom(system)) / room, 0, 1 - ROUNDING)
        cost = -np.log1p(-excess) - excess
        slope, curvature = excess / (1 - excess) / room, (excess > 0) / ((1 - excess) * room) ** 2
        strength = _CROWDING_PENALTY * min(1, (_FEW_ROWS / self.noise.count) ** 2)
        return strength * cost, strength * slope, strength * curvature


@dataclass(frozen=True, eq=False)
class GCV(REML):
    """Generalised cross-validation, or Mallows's C_p where the scale is held. It borrows REML's Hessian."""

    alpha: float

    def __call__(self, system: System) -> Score:
        squares, edf, count = system.misfit, system.edf, self.noise.count
        value = float(self._score(squares, edf, system))
        if not np.isfinite(value):
            raise np.linalg.LinAlgError("Past its pole, GCV would choose interpolation.")
        held, edf_weight = self.held_scale(system), 2 * self.alpha
        squares_weight = 1 / held if held else count / floored(squares, system)
        edf_weight *= 1 if held else count / (count - self.alpha * edf)
        gradient = squares_weight * system.misfit_slopes + edf_weight * system.edf_slopes(
            ~system.prior.angular
        )
        return self.guarded(Score(value, gradient, super().__call__(system).hessian, system))

    def along(self, profile: Profile) -> Array:
        edf, squares = profile.system.edf + profile.edf_change, profile.minimum - profile.penalty
        return self._score(squares, edf, profile.system) + self._guards_along(profile)

    def _may_crowd(self, system: System) -> bool:
        return False

    def _score(self, squares: Any, edf: Any, system: System) -> Any:
        if self.held_scale(system):
            return self.misfit(squares, system) + 2 * self.alpha * edf
        count = self.noise.count
        room = count - self.alpha * edf
        ratio = count * floored(squares, system) / np.maximum(room, ROUNDING) ** 2
        return np.where(room > 0, count * np.log(ratio), np.inf)


def _smooth_edf(system: System) -> float:
    """The edf of the penalised subspaces other than random terms, which rightly take a large share of n."""
    return float(system.subspace_edf[~system.prior.random].sum())
