"""A model, its simulated data and its truth."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.sweep.effects import Effect, Study
from benchmarks.sweep.responses import Family, Law


@dataclass
class Case:
    """Beside the model's columns, `data` has `true_mean`, and each row's `origin` in the arrays of `effect`.

    `design_effect` is how many rows are worth one independent row.
    """

    study: Study
    effect: Effect
    formula: str
    data: pd.DataFrame
    family: Family
    dispersion: float
    noise: Callable[[Law], np.ndarray]
    options: dict[str, Any] = field(default_factory=dict)
    design_effect: float = 1.0

    def has(self, feature: str) -> bool:
        return feature in self.study.choices

    @property
    def features(self) -> list[str]:
        return list(dict.fromkeys(self.study.choices.names))

    @property
    def complete(self) -> pd.DataFrame:
        return self.data.dropna()

    def responses(self) -> np.ndarray:
        """A fresh response for each row, about its `drawn_mean`."""
        mean, trials = self.data["drawn_mean"].to_numpy(), self.data["trials"].to_numpy()
        return self.noise(Law(self.study.rng, mean, trials, self.dispersion)).astype(float)

    def __str__(self) -> str:
        return f"{self.formula}; n = {len(self.data):,}; {' '.join(self.features)}"
