"""What the smoothing parameters minimise, for one set of equations.

With n units, m unpenalised coefficients and the symbols of `system`:

    REML = (n − m)·log D + log|A|,  or D/σ² + (n − m)·log σ² + log|A| where the scale σ² is held
    GCV  = n·log(n·RSS / (n − α·edf)²),  with RSS = D − |b|²

Both are on the scale of −2 log-likelihood, so that one tolerance serves them.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ssanova.solver.profiles import Profile
from ssanova.solver.system import System
from ssanova.support.arrays import Array

_NOISE_FLOOR = 1e-13  # Of z′Wz. Below it, D is rounding error.
_CROWDED = 0.4  # The share of n past which the dense edf is penalised.
_CROWDING_PENALTY, _FEW_ROWS = 8.0, 50
_LEAPS = 8 * np.sinh(np.linspace(-2, 2, 25)) / np.sinh(2)
_WORTH_A_LEAP = 0.2


class Score(NamedTuple):
    value: float
    gradient: Array
    hessian: Array
    system: System


def floored(squares: Any, system: System) -> Any:
    """A sum of squares that stays positive on noise-free data."""
    return np.maximum(squares, 0) + _NOISE_FLOOR * system.equations.dense[-1, -1] + 1e-200


@dataclass(frozen=True, eq=False)
class REML:
    """The marginal likelihood.

    `selection` holds, for each subspace, the ρ below which it pays one more unit for each unit of ρ.
    """

    count: int
    has_scale: bool
    selection: Array
    exact_hessian = True

    def __call__(self, system: System) -> Score:
        penalty, shrinkage, overlap, pull = system.traces
        slope, curvature = penalty, np.diag(penalty) - 2 * pull
        scale = self.scale(system)
        slope, curvature = slope / scale, curvature / scale
        if system.equations.held_scale is None:
            curvature -= np.outer(slope, slope) / self._freedom(system)
        gradient = slope + shrinkage - system.prior.ranks
        hessian = curvature + np.diag(shrinkage) - overlap
        return self.guarded(Score(self.value(system), gradient, hessian, system))

    def value(self, system: System) -> float:
        """The criterion without its guards, which needs no traces."""
        return float(self._misfit(system.minimum, system) + system.log_determinant)

    def along(self, profile: Profile) -> Array:
        """The criterion on a profile, up to a constant."""
        values = self._misfit(profile.minimum, profile.system) + profile.log_determinant
        return values + self._guards_along(profile)

    def leap(self, system: System) -> Array:
        """The step to the minimum along each ρ, if the coefficients were independent, as they nearly are.

        Far from the minimum Newton's steps have a length of about 1, and this saves most of them.
        """
        diagonal = np.maximum(system.diagonal, 1e-12)[:, None]
        stretch = np.maximum(1 - diagonal, 0) + diagonal * np.exp(_LEAPS)
        pull = system.solution[:, None] ** 2 / self.scale(system)
        values = system.prior.membership @ (np.log(stretch) - _LEAPS + pull * np.expm1(_LEAPS) / stretch)
        values += np.logaddexp(0, (self.selection - system.rho)[:, None] - _LEAPS)
        gains = values[:, len(_LEAPS) // 2] - values.min(axis=1)
        return _LEAPS[values.argmin(axis=1)] * (gains > _WORTH_A_LEAP) * (not self._may_crowd(system))

    def scale(self, system: System) -> float:
        """REML's estimate of the scale."""
        return system.equations.held_scale or float(floored(system.minimum, system) / self._freedom(system))

    def _freedom(self, system: System) -> int:
        return max(self.count - system.prior.free_count, 1)

    def _misfit(self, minimum: Any, system: System) -> Any:
        if held := system.equations.held_scale:
            return minimum / held + self._freedom(system) * np.log(held)
        return self._freedom(system) * np.log(floored(minimum, system))

    def guarded(self, score: Score) -> Score:
        value, gradient, hessian, system = score
        if np.isfinite(self.selection).any():
            paid = np.logaddexp(0, self.selection - system.rho)
            share = -np.expm1(-paid)
            value, gradient, hessian = (
                value + paid.sum(),
                gradient - share,
                hessian + np.diag(share * (1 - share)),
            )
        if self._may_crowd(system):
            smooth = ~system.prior.random
            _, shrinkage, overlap, _ = system.traces
            cost, slope, curvature = self._crowding(_smooth_edf(system), system)
            edf_slope = overlap[smooth].sum(axis=0) - shrinkage * smooth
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
        return self.has_scale and system.dense_count > _CROWDED * self._freedom(system)

    def _crowding(self, edf: Any, system: System) -> tuple[Any, Any, Any]:
        """A barrier against interpolation, which REML often prefers on few rows, and its derivatives."""
        room = (1 - _CROWDED) * self._freedom(system)
        excess = np.clip((edf - _CROWDED * self._freedom(system)) / room, 0, 1 - 1e-9)
        cost = -np.log1p(-excess) - excess
        slope, curvature = excess / (1 - excess) / room, (excess > 0) / ((1 - excess) * room) ** 2
        strength = _CROWDING_PENALTY * min(1, (_FEW_ROWS / self.count) ** 2)
        return strength * cost, strength * slope, strength * curvature


@dataclass(frozen=True, eq=False)
class GCV(REML):
    """Generalised cross-validation, or Mallows's C_p where the scale is held. It borrows REML's Hessian."""

    alpha: float
    exact_hessian = False

    def __call__(self, system: System) -> Score:
        penalty, shrinkage, overlap, pull = system.traces
        squares, edf = system.minimum - penalty.sum(), system.column_edf.sum()
        value = float(self._score(squares, edf, system))
        if not np.isfinite(value):
            raise np.linalg.LinAlgError("Past its pole, GCV would choose interpolation.")
        held, edf_weight = system.equations.held_scale, 2 * self.alpha
        squares_weight = 1 / held if held else self.count / floored(squares, system)
        edf_weight *= 1 if held else self.count / (self.count - self.alpha * edf)
        gradient = 2 * squares_weight * pull.sum(axis=1) + edf_weight * (overlap.sum(axis=1) - shrinkage)
        return self.guarded(Score(value, gradient, super().__call__(system).hessian, system))

    def along(self, profile: Profile) -> Array:
        edf = profile.system.column_edf.sum() + profile.edf_change
        return self._score(profile.minimum - profile.penalty, edf, profile.system) + self._guards_along(
            profile
        )

    def _may_crowd(self, system: System) -> bool:
        return False

    def _score(self, squares: Any, edf: Any, system: System) -> Any:
        if system.equations.held_scale:
            return self._misfit(squares, system) + 2 * self.alpha * edf
        room = self.count - self.alpha * edf
        ratio = self.count * floored(squares, system) / np.maximum(room, 1e-9) ** 2
        return np.where(room > 0, self.count * np.log(ratio), np.inf)


def _smooth_edf(system: System) -> float:
    """The edf of the penalised subspaces other than random terms, which rightly take a large share of n."""
    return float((system.prior.ranks - system.traces.shrinkage)[~system.prior.random].sum())
