"""Simulated columns, and true effects of them that lie in the span of a term."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.sweep.covariates import COVARIATES, Covariate
from benchmarks.sweep.features import Choices


@dataclass(frozen=True)
class Effect:
    """A part of a formula and its true values.

    `df` is about the degrees of freedom that a right method spends on it, and `free` its unpenalised columns.
    """

    text: str
    values: np.ndarray
    df: float
    free: tuple[np.ndarray, ...] = ()

    def __add__(self, other: "Effect") -> "Effect":
        values = self.values + other.values
        return Effect(f"{self.text} + {other.text}", values, self.df + other.df, self.free + other.free)


def standardised(values: np.ndarray) -> np.ndarray:
    """Centred, with an SD of at most 1, and within 3 of zero so that means stay inside their range."""
    centred = values - values.mean()
    return centred / max(centred.std(), np.abs(centred).max() / 3, 1e-9)


@dataclass
class Study:
    """The columns drawn so far. `information` is the rows times one term's variance over the noise's."""

    choices: Choices
    rng: np.random.Generator
    information: float
    rows_per_term: int
    columns: dict[str, Any] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)
    covariates: list[str] = field(default_factory=list)
    subject: str | None = None

    @property
    def n(self) -> int:
        return self.choices.rows

    def add(self, stem: str, values: Any, covariate: bool = True) -> str:
        name = f"{stem}{len(self.columns)}"
        self.columns[name] = values
        if covariate:
            self.covariates.append(name)
        return name

    def covariate(self, unit_scale: bool = False) -> tuple[str, Covariate]:
        x = self.choices.one_of(COVARIATES, f"covariate {len(self.columns)}")(self.rng, self.n)
        unit = 1 / x.values.std() if unit_scale else self.rng.choice([1, 1, 1e-3, 250])
        return self.add("x", x.values * unit), x

    def cycles(self, dimensions: float, most: float = np.inf) -> float:
        """How fast a wave runs along each variable. A rough one is as fast as the data can clearly show."""
        cycles = self.rng.uniform(0.3, 1.3 if dimensions == 1 else 0.9)
        if "rough" in self.choices:
            affordable_df = min(self.rows_per_term / 6, self.information / 12)
            fastest = min(affordable_df ** (1 / dimensions) / 3.5, 80 if dimensions == 1 else 5)
            cycles = max(cycles, fastest * self.rng.uniform(0.5, 1))
        return min(cycles, most)

    def wave(self, position: np.ndarray, cycles: float) -> np.ndarray:
        return standardised(np.sin(2 * np.pi * (cycles * position + self.rng.random())))

    def smooth_df(self, cycles: float, order: float = 2, dimensions: int = 1) -> float:
        """The usual rate for a penalty on derivatives of this order."""
        roughness = max(cycles, 0.7) ** (2 * order)
        return 2.5 * dimensions * (roughness * self.information) ** (dimensions / (2 * order + dimensions))

    def codes(self, levels: int) -> np.ndarray:
        """Unbalanced codes in random order, with rows at every level."""
        shares = self.rng.uniform(1, 4, levels)
        codes = self.rng.choice(levels, self.n, p=shares / shares.sum())
        assured = min(self.n, 4 * levels)
        codes[:assured] = np.arange(assured) % levels
        return self.rng.permutation(codes)

    def subjects(self, count: int) -> tuple[str, np.ndarray]:
        """Runs of consecutive rows, so that each subject can be a series."""
        codes = np.sort(self.codes(count))
        self.subject = self.add("id", codes, covariate=False)
        return self.subject, codes

    def labels(self, codes: np.ndarray, ordered: bool = False) -> str:
        levels = [f"level{code:02}" for code in range(codes.max() + 1)]
        column = pd.Categorical.from_codes(codes, levels, ordered)
        return self.add("g", column if ordered else np.asarray(column))

    def crossed(self, first: Effect, second: Effect) -> Effect:
        """Both effects and their product, which is sometimes absent and sometimes all there is."""
        main, joint = self.rng.choice([(1, 1), (1, 0.5), (1, 0), (0, 1)], p=[0.3, 0.3, 0.2, 0.2])
        values = main * (first.values + second.values) + joint * first.values * second.values
        df = first.df + second.df + first.df * second.df / min(3, first.df, second.df)
        products = tuple(a * b for a in first.free for b in second.free)
        return Effect(f"{first.text}*{second.text}", values, df, first.free + second.free + products)
