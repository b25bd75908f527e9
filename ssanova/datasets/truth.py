"""A simulated linear predictor, in components that obey the ANOVA side conditions of a default fit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ssanova.support.arrays import Array


class Truth:
    """Adding an effect moves its average to the intercept, so the sum is what was added."""

    def __init__(self, intercept: float) -> None:
        self._intercept = intercept
        self._components: dict[str, Array] = {}

    def add_curve(self, name: str, values: Array) -> None:
        """An effect of a numeric variable, which averages to zero over the data."""
        self._add(name, values, values.mean())

    def add_factor(self, name: str, factor: pd.Series, effects: Sequence[float]) -> None:
        """An effect for each level of a categorical column. The levels count equally."""
        self._add(name, np.asarray(effects)[factor.cat.codes], sum(effects) / len(effects))

    def add_product(self, first: str, u: Array, second: str, v: Array) -> None:
        """The product u·v of functions of two variables, which has main effects as well as an interaction."""
        u_mean, v_mean = u.mean(), v.mean()
        self._intercept -= u_mean * v_mean
        self.add_curve(first, u * v_mean)
        self.add_curve(second, v * u_mean)
        self._add(f"{first}_{second}", (u - u_mean) * (v - v_mean), 0)

    def add_family_effect(self, values: Array) -> None:
        """A random effect, which is not centred."""
        self._add("ped", values, 0)

    def linear(self) -> Array:
        """The sum of everything added."""
        return sum(self._components.values(), np.array(self._intercept))

    def columns(self) -> dict[str, Array | float]:
        """The intercept, the components and their sum, named `true_*`."""
        parts: dict[str, Array | float] = {
            "intercept": self._intercept,
            **self._components,
            "linear": self.linear(),
        }
        return {f"true_{name}": values for name, values in parts.items()}

    def _add(self, name: str, values: Array, average: float) -> None:
        self._components[name] = self._components.get(name, 0) + values - average
        self._intercept += average


def yes_no(condition: Array) -> pd.Categorical:
    """A boolean array as the levels "no" and "yes"."""
    return pd.Categorical.from_codes(condition.astype(np.int8), ["no", "yes"])
