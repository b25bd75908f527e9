"""The response and its family."""

from typing import Any

import numpy as np
import pandas as pd

from ssanova.families import DISTRIBUTIONS, LINKS, Family
from ssanova.formula.coders import Coder, LevelCoder, NumberCoder
from ssanova.formula.columns import kind_of, look_like_numbers, not_numbers
from ssanova.formula.expressions import Categories, Expression, as_columns
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, check_choice, listing

_AFFIRMATIVE = ("1", "true", "t", "yes", "y")
_STATSMODELS_NAMES = {"NegativeBinomial": "negative_binomial", "inversepower": "inverse"}
# These are not misspellings, and the nearest name would be another model.
_OTHER_MODELS = frozenset(
    ["ordinal", "multinomial", "beta", "tweedie", "lognormal", "inverse_gaussian", "inversegaussian"]
)


def find_family(family: Any, link: Any = None) -> Family:
    """The family with these names, or the counterpart of one of statsmodels'."""
    if isinstance(family, type) and family.__module__.startswith("statsmodels"):
        family = family()
    if type(family).__module__.startswith("statsmodels"):
        name, link = type(family).__name__, link or type(getattr(family, "link", None)).__name__.lower()
        family, link = _STATSMODELS_NAMES.get(name, name.lower()), _STATSMODELS_NAMES.get(link, link)
    if str(family).lower() in _OTHER_MODELS.difference(DISTRIBUTIONS):
        raise SSANOVAError(f"There is no family {family!r}. The families are {listing(DISTRIBUTIONS, 20)}.")
    check_choice("family", family, DISTRIBUTIONS)
    distribution = DISTRIBUTIONS[family]
    check_choice("link", link or distribution.link.name, LINKS)
    suited = [name for name, own in LINKS.items() if distribution.means in own.suits]
    if link is not None and link not in suited:
        raise SSANOVAError(
            f"The {link} link does not suit the {family} family, which takes {listing(suited)}."
        )
    return Family(distribution, distribution.link if link is None else LINKS[link])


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
        if kind_of(column) in ("date", "duration") and family.distribution.discrete:
            raise SSANOVAError(
                f"The response {self.name!r} holds times, but {family.name} takes "
                f"{family.distribution.support}."
            )
        if isinstance(value, Categories) or kind_of(column) == "label":
            self._coder = labels = LevelCoder(expression, value)
            if not family.is_probability or len(labels.levels) > 2:
                raise self._not_two_labels(column, labels.levels)
            spoken = labels.levels.astype(str).str.strip().str.lower().isin(_AFFIRMATIVE)
            self._event_code = spoken.argmax() if spoken.sum() == 1 else len(labels.levels) - 1
            self.event = labels.levels[self._event_code]

    def _not_two_labels(self, column: pd.Series, levels: pd.Index) -> SSANOVAError:
        if look_like_numbers(levels) and not self.family.distribution.binary:
            return not_numbers(column, self.name)
        hint = ' For two labels, pass family="bernoulli".' if len(levels) == 2 else ""
        return SSANOVAError(
            f"The response {self.name!r} holds the labels {listing(levels)}, but the {self.family.name} "
            f"family takes {self.family.distribution.support}.{hint}"
        )

    def encode(self, frame: pd.DataFrame) -> Array:
        response = self._coder.encode(frame)
        if self.event is not None:
            return (response == self._event_code).astype(float)
        allowed = self.family.distribution.allows(response)
        if not allowed.all():
            raise SSANOVAError(
                f"The response {self.name!r} holds {listing(np.unique(response[~allowed]), 3)}, but the "
                f"{self.family.name} family takes {self.family.distribution.support}."
            )
        return response

    def check_average(self, average: float) -> None:
        """Refuse a response that lies wholly at one end of its range."""
        if average in self.family.distribution.means:
            value = listing([round(average) if self.event is None else self.event])
            raise SSANOVAError(
                f"The response {self.name!r} is {value} in every row, so there is nothing to fit."
            )
        link, mean = self.family.link, np.array(average)
        with np.errstate(divide="ignore", invalid="ignore"):
            if not np.isclose(link.mean(link.linear(mean)), mean, atol=0):
                raise SSANOVAError(
                    f"The response {self.name!r} averages {average:g}, which no {link.name} link gives."
                )
