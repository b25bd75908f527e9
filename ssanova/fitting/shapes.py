"""The search for the order and length of kernels, each of which needs a new basis."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from ssanova.basis.kernels.kernel import Shape
from ssanova.fitting.smoothing import given_shape
from ssanova.formula.terms import Factor
from ssanova.solver.search import NEAR, Result, minimise_along
from ssanova.structure.domains import Domains
from ssanova.support.hyperparameters import Hyperparameter

Shapes = Mapping[Factor, Shape]
Trial = tuple[float, tuple[Shapes, Result]]  # The criterion, the shapes and their fit.

_SHORTEST, _FIRST, _LONGEST = 0.03, 1.0, 25.0  # Lengths, in units of a typical distance.


class ShapeSearch:
    """Chooses whatever neither the formula nor a table of smoothing parameters states."""

    def __init__(self, domains: Domains, smoothing: pd.DataFrame | None) -> None:
        factors = [factor for factor, kernel in domains.kernels.items() if kernel.has_length]
        self._orders = {factor: domains.kernels[factor].orders or (np.nan,) for factor in factors}
        self._units = {factor: domains.typical_distance(factor) for factor in factors}
        self._stated = {
            factor: ({} if smoothing is None else given_shape(smoothing, factor)) | domains.options[factor]
            for factor in factors
        }
        # The smoothest order needs the fewest columns.
        self.first: Shapes = {
            factor: Shape(
                stated.get("nu", self._orders[factor][0]), stated.get("length", _FIRST * self._units[factor])
            )
            for factor, stated in self._stated.items()
        }
        self.free = [factor for factor in factors if not set(Shape._fields) <= self._stated[factor].keys()]

    def best(
        self, fit: Callable[[Shapes, Result], tuple[float, Result]], first: tuple[float, Result]
    ) -> Trial:
        """`fit` takes shapes and a similar fit, and gives the criterion and the new fit. `first` is one."""

        def tried(factor: Factor, near: tuple[Shapes, Result], **changes: float) -> Trial:
            shapes = {**near[0], factor: near[0][factor]._replace(**changes)}
            value, result = fit(shapes, near[1])
            return value, (shapes, result)

        def with_best_length(factor: Factor, trial: Trial) -> Trial:
            if "length" in self._stated[factor]:
                return trial
            length = Hyperparameter(_SHORTEST * self._units[factor], _LONGEST * self._units[factor])
            here = trial[1][0][factor].length, *trial
            return minimise_along(lambda at, near: tried(factor, near, length=at), length, here, NEAR / 2)

        best: Trial = first[0], (self.first, first[1])
        for factor in self.free + self.free[:-1]:
            best, current = with_best_length(factor, best), best[1][0][factor].nu
            for nu in (
                ()
                if "nu" in self._stated[factor]
                else (nu for nu in self._orders[factor] if abs(nu - current) > 0)
            ):
                rival = with_best_length(factor, tried(factor, best[1], nu=nu))
                if rival[0] > best[0] and nu < current:
                    break  # A rougher kernel would be worse still, and needs the most columns.
                best = min(best, rival, key=lambda trial: trial[0])
        return best
