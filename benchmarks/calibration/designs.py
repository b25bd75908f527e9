"""Simulated data with four main effects and an interaction, and their true components."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import betaincinv, expit, ndtr

from ssanova.datasets.truth import Truth
from ssanova.support.arrays import Array

FORMULA = "y ~ s(a)*s(b) + s(c) + s(d)"
TERMS = {"a": "s(a)", "b": "s(b)", "c": "s(c)", "d": "s(d)", "a_b": "s(a):s(b)"}
Curve = Callable[[Array], Array]


@dataclass(frozen=True)
class Effects:
    """A curve for each of a, b, c and d, and the two factors of the interaction of a and b."""

    curves: tuple[Curve, Curve, Curve, Curve]
    factors: tuple[Curve, Curve]


# Gu and Wahba's test function, whose fourth effect is zero, with an interaction added.
CLASSIC = Effects(
    (
        lambda x: np.sin(np.pi * x),
        lambda x: np.exp(2 * x) / 2,
        lambda x: 0.1 * x**11 * (10 * (1 - x)) ** 6 + 5 * (10 * x) ** 3 * (1 - x) ** 10,
        np.zeros_like,
    ),
    (lambda x: np.sin(2 * np.pi * x), lambda x: 3 * (x - 0.4)),
)
# A threshold, a hinge, a wave and a saturating effect, with a local interaction.
SECOND = Effects(
    (
        lambda x: np.tanh(8 * (x - 0.5)),
        lambda x: 4 * np.maximum(x - 0.3, 0),
        lambda x: np.cos(3 * np.pi * x),
        lambda x: 2 * x / (x + 0.3),
    ),
    (lambda x: 2 * np.exp(-(((x - 0.4) / 0.25) ** 2)), lambda x: np.cos(4 * x)),
)


def weakened(main: float, interaction: float) -> Effects:
    """The classic function with a faint effect of d and a faint interaction, for tests of those two terms."""
    first, second = CLASSIC.factors
    curves = (*CLASSIC.curves[:3], lambda x: main * np.sin(5 * x))
    return Effects(curves, (first, lambda x: interaction * second(x)))


@dataclass(frozen=True)
class Design:
    covariates: str
    family: str
    rows: int

    def __str__(self) -> str:
        return f"{self.covariates}, {self.family.title()}, n = {self.rows:,}"

    def draw(self, rng: np.random.Generator, effects: Effects = CLASSIC) -> pd.DataFrame:
        """The covariates, `y`, and a column `true_*` for each component. Gaussian noise has SD 1."""
        data = pd.DataFrame(dict(zip("abcd", self._covariates(rng), strict=True)))
        truth = Truth(0.0)
        for name, curve in zip("abcd", effects.curves, strict=True):
            truth.add_curve(name, curve(data[name].to_numpy()))
        first, second = effects.factors
        truth.add_product("a", first(data["a"].to_numpy()), "b", second(data["b"].to_numpy()))
        linear = truth.linear() - truth.linear().mean()
        y = rng.normal(linear) if self.family == "gaussian" else rng.binomial(1, expit(linear))
        return data.assign(y=y, **truth.columns()).assign(true_linear=linear)

    def _covariates(self, rng: np.random.Generator) -> list[Array]:
        if self.covariates == "uniform":
            return list(rng.random((4, self.rows)))
        scores = (rng.normal(size=(4, self.rows)) + rng.normal(size=self.rows)) / np.sqrt(2)
        a, b, c = betaincinv([[2], [2], [1.2]], [[2], [4], [2.5]], ndtr(scores[:3]))
        return [a.round(2), (20 * b).round() / 20, c, np.exp(scores[3] / 2) / 3]


SIZES = (("gaussian", 200), ("gaussian", 1500), ("bernoulli", 600), ("bernoulli", 2500))
DESIGNS = [Design(covariates, *size) for covariates, size in product(("uniform", "skewed"), SIZES)]
