"""The response and its family."""

from typing import Any

import numpy as np
import pandas as pd

from ssanova.formula.coders import Coder, LevelCoder, NumberCoder
from ssanova.formula.columns import kind_of, look_like_numbers, not_numbers
from ssanova.formula.expressions import Categories, Expression, as_columns
from ssanova.solver.families import FAMILIES, Family
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, check_choice, listing

_AFFIRMATIVE = ("1", "true", "t", "yes", "y")
_STATSMODELS_FAMILIES = {"NegativeBinomial": "negative_binomial"}


def find_family(family: Any) -> Family:
    """The family with this name, or the counterpart of one of statsmodels'."""
    if isinstance(family, type) and family.__module__.startswith("statsmodels"):
        family = family()
    if not type(family).__module__.startswith("statsmodels"):
        check_choice("family", family, FAMILIES)
        return FAMILIES[family]
    name, link = type(family).__name__, type(getattr(family, "link", None)).__name__.lower()
    found = find_family(_STATSMODELS_FAMILIES.get(name, name.lower()))
    if link != found.link_name:
        raise SSANOVAError(f"The {found.name} family uses the {found.link_name} link, not {link}.")
    return found


class ResponseCoder(Coder):
    """The response as numbers in its family's range. For two labels, `event` is the one that counts as 1."""

    def __init__(self, expression: Expression, frame: pd.DataFrame, family: Family) -> None:
        self.family, self.name, self.columns = family, expression.label, expression.columns
        value = expression.learn(frame)
        table = as_columns(value)
        if len(table) > 1:
            raise SSANOVAError(f"The response {self.name} has {len(table)} columns, but must have one.")
        column, self.event = next(iter(table.values())), None
        self._coder: Coder = NumberCoder([expression], [value])
        if kind_of(column) in ("date", "duration") and family.name not in ("gaussian", "gamma"):
            raise SSANOVAError(
                f"The response {self.name!r} holds times, but {family.name} takes {family.support}."
            )
        if isinstance(value, Categories) or kind_of(column) == "label":
            self._coder = labels = LevelCoder(expression, value)
            if family.link_name != "logit" or len(labels.levels) > 2:
                raise self._not_two_labels(column, labels.levels)
            spoken = labels.levels.astype(str).str.strip().str.lower().isin(_AFFIRMATIVE)
            self._event_code = spoken.argmax() if spoken.sum() == 1 else len(labels.levels) - 1
            self.event = labels.levels[self._event_code]

    def _not_two_labels(self, column: pd.Series, levels: pd.Index) -> SSANOVAError:
        if look_like_numbers(levels) and self.family.name != "bernoulli":
            return not_numbers(column, self.name)
        hint = ' For two labels, pass family="bernoulli".' if len(levels) == 2 else ""
        return SSANOVAError(
            f"The response {self.name!r} holds the labels {listing(levels)}, but the {self.family.name} "
            f"family takes {self.family.support}.{hint}"
        )

    def encode(self, frame: pd.DataFrame) -> Array:
        response = self._coder.encode(frame)
        if self.event is not None:
            return (response == self._event_code).astype(float)
        allowed = self.family.allows(response)
        if not allowed.all():
            raise SSANOVAError(
                f"The response {self.name!r} holds {listing(np.unique(response[~allowed]), 3)}, but the "
                f"{self.family.name} family takes {self.family.support}."
            )
        return response

    def check_average(self, average: float) -> None:
        """Refuse a response that lies wholly at one end of its range."""
        with np.errstate(divide="ignore"):
            if not np.isfinite(self.family.link(np.float64(average))):  # type: ignore[arg-type]
                value = listing([round(average) if self.event is None else self.event])
                raise SSANOVAError(
                    f"The response {self.name!r} is {value} in every row, so there is nothing to fit."
                )
