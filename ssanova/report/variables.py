"""The variables that a term is drawn against."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ssanova.formula.coders import LevelCoder
from ssanova.formula.reader import complete_rows
from ssanova.formula.terms import Factor
from ssanova.inference.contrasts import effect_against
from ssanova.inference.fitted import Fitted
from ssanova.inference.grids import id_columns, is_composite, is_discrete, rows_along
from ssanova.inference.prediction import Prediction
from ssanova.report.scales import Scale
from ssanova.report.text import value_text
from ssanova.support.arrays import Array


class DerivedScale(Scale):
    """A number computed from several columns. Its grid is made of fitted rows, as it cannot be inverted."""

    def __init__(self, fitted: Fitted, factor: Factor, frame: pd.DataFrame) -> None:
        self._fitted, self._derived = fitted, factor
        name = fitted.reader.coders[factor].names[0]  # type: ignore[attr-defined]
        super().__init__(pd.Series(fitted.reader.values(frame, [factor])[factor]), name)

    def rows(self, positions: Array) -> pd.DataFrame:
        return rows_along(self._fitted, [self._derived], positions)


class TermVariables:
    """A component's columns, sorted by how they are drawn. `frame` has the fitted rows that hold them."""

    def __init__(self, fitted: Fitted, component: int, reference: dict[str, Any], as_ratio: bool) -> None:
        reader, frame = fitted.reader, fitted.extent
        self.fitted, self.component, self.label = fitted, component, fitted.labels[component]
        self.reference, self.as_ratio = reference, as_ratio
        self.factors = fitted.factors([component]) + fitted.offsets([component])
        self.columns = reader.columns(self.factors)
        self.complete = complete_rows(frame, self.columns)
        self.frame = frame if self.complete.all() else frame[self.complete]
        self.ids = id_columns(fitted, self.factors)
        derived = [factor for factor in self.factors if self._stands_alone(factor)]
        plain = [name for name in self.columns if name not in self.ids + reader.columns(derived)]
        self.discrete = [name for name in plain if is_discrete(fitted, name)]
        self.scales = [DerivedScale(fitted, factor, self.frame) for factor in derived] + [
            Scale(self.frame[name], name) for name in plain if name not in self.discrete
        ]

    @property
    def quantity(self) -> str:
        """What the effect measures."""
        name, ratio = self.fitted.effect_name, self.fitted.family.link.ratio
        if not self.as_ratio:
            return f"Effect on {name}"
        if ratio is None:
            return f"exp(effect on {name})"
        return ratio.format(self.fitted.reader.response.name) + ", against the average" * (not self.reference)

    def effect(self, grid: pd.DataFrame, weights: Sequence[float] = ()) -> Prediction:
        """On the link scale, against the reference."""
        return effect_against(self.fitted, self.component, grid, self.reference, weights)

    def _stands_alone(self, factor: Factor) -> bool:
        """Whether it is computed from several columns that the term's other factors do not use."""
        reader = self.fitted.reader
        others = reader.columns(other for other in self.factors if other != factor)
        return is_composite(self.fitted, factor) and not set(reader.columns([factor])) & set(others)

    def slope_variable(self) -> Scale | None:
        """In an interaction, a bare numeric column that merely multiplies the rest."""
        for factor in reversed(self.factors):
            if (
                factor.call == ""
                and len(self.factors) > 1
                and self.fitted.reader.expressions[factor][0].is_column
            ):
                (name,) = self.fitted.reader.columns([factor])
                uses = sum(name in self.fitted.reader.columns([other]) for other in self.factors)
                for scale in self.scales:
                    if scale.name == name and scale.kind == "number" and uses == 1:
                        return scale
        return None

    def groups(self, names: Sequence[str]) -> tuple[pd.DataFrame, Array]:
        """The combinations of these columns that occur, in order, and each row's."""
        if not names:
            return pd.DataFrame(index=range(1)), np.zeros(len(self.frame), np.intp)
        columns = self.frame[list(names)].reset_index(drop=True)
        codes = columns.groupby(list(names), observed=True).ngroup().to_numpy()
        return columns.iloc[np.unique(codes, return_index=True)[1]].reset_index(drop=True), codes


def is_ordered(fitted: Fitted, name: str) -> bool:
    """Whether a factor's levels have an order."""
    reader, kinds = fitted.reader, fitted.structure.domains.kinds
    coders = {factor: reader.coders[factor] for factor in kinds if reader.columns([factor]) == [name]}
    return any(isinstance(c, LevelCoder) and (c.ordered or kinds[f] == "ordinal") for f, c in coders.items())


def row_labels(groups: pd.DataFrame) -> list[str]:
    return [", ".join(map(value_text, row)) for row in groups.itertuples(index=False)]
