"""The covariates as the covariate model sees them: a standardised number, or the number of a level."""

import numpy as np
import pandas as pd

from ssanova.formula.coders import LevelCoder, NumberCoder
from ssanova.formula.columns import (
    as_numbers,
    from_numbers,
    kind_of,
    meaning_of,
    numbers_meaning,
    observed_levels,
)
from ssanova.formula.objects import ObjectCoder
from ssanova.formula.reader import Reader, is_missing
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError

_FEW_VALUES, _FEW_LEVELS = 5, 30
_SKEWED = 1.0
_MARGIN = 0.15


class Continuous:
    """A variable that is normal given the others, after a logarithm if it is positive and skewed."""

    width = 1

    def __init__(self, observed: pd.Series, name: str, margin: float) -> None:
        """Nodes may pass the observed range by this share of it, but keep its sign."""
        self.name, self.like = name, observed.iloc[:1]
        numbers = as_numbers(observed, name)
        low, high = numbers.min(), numbers.max()
        self.logged = bool(low > 0 and _skewness(numbers) > max(_SKEWED, abs(_skewness(np.log(numbers)))))
        scaled = np.log(numbers) if self.logged else numbers
        self.centre, self.spread = scaled.mean(), scaled.std()
        reach = margin * (high - low)
        self.limits = np.array([max(low - reach, low / 2) if low >= 0 else low - reach, high + reach])
        self.bounds, self.seen = self._standardised(self.limits), self._standardised(np.array([low, high]))

    def _standardised(self, numbers: Array) -> Array:
        return ((np.log(np.maximum(numbers, 1e-300)) if self.logged else numbers) - self.centre) / self.spread

    def code(self, column: pd.Series) -> Array:
        return self._standardised(numbers_meaning(column, meaning_of(self.like), self.name))

    def regressors(self, codes: Array) -> Array:
        return codes[:, None]

    def filled(self, column: pd.Series, codes: Array) -> pd.Series:
        """The column, with the values of `codes` in its gaps."""
        scaled, gaps = codes * self.spread + self.centre, is_missing(column)
        numbers = np.clip(np.exp(scaled) if self.logged else scaled, *self.limits)
        if not gaps.all():
            numbers[~gaps] = numbers_meaning(column[~gaps], meaning_of(self.like), self.name)
        return pd.Series(from_numbers(numbers, self.like), index=column.index)

    @property
    def labels(self) -> list[str]:
        return [f"log({self.name})" if self.logged else self.name]


class Discrete:
    """A variable that is multinomial given the others."""

    def __init__(self, observed: pd.Series, name: str) -> None:
        self.name, self.levels, self.numeric = name, observed_levels(observed), kind_of(observed) == "number"
        self.width = len(self.levels) - 1

    def code(self, column: pd.Series) -> Array:
        if self.numeric:
            return np.interp(as_numbers(column, self.name), self.levels, np.arange(len(self.levels))).round()
        # The formula's own coder refuses a new label.
        codes, distinct = pd.factorize(column)
        return np.append(np.maximum(self.levels.get_indexer(distinct.tolist()), 0), np.nan)[codes]

    def regressors(self, codes: Array) -> Array:
        return np.where(np.isnan(codes)[:, None], np.nan, codes[:, None] == np.arange(1, len(self.levels)))

    def filled(self, column: pd.Series, codes: Array) -> pd.Series:
        gaps = is_missing(column)
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.cat.add_categories(self.levels.difference(column.cat.categories))
            own = column.cat.categories.get_indexer(self.levels)[codes.astype(np.intp)]
            values = pd.Categorical.from_codes(np.where(gaps, own, column.cat.codes), dtype=column.dtype)
            return pd.Series(values, index=column.index)
        observed = as_numbers(column, self.name) if self.numeric else column.to_numpy(object)
        return pd.Series(
            np.where(gaps, self.levels.to_numpy()[codes.astype(np.intp)], observed), index=column.index
        )

    @property
    def labels(self) -> list[str]:
        return [f"{self.name}[T.{level}]" for level in self.levels[1:]]


Variable = Continuous | Discrete


def modelled_columns(reader: Reader) -> list[str]:
    """The columns that may be missing: those of the terms, but no id and nothing that an offset needs."""
    factors = reader.formula.factors
    identifying = [f for f in factors if f.random or isinstance(reader.coders.get(f), ObjectCoder)]
    required = reader.columns([reader.formula.response, *identifying, *reader.formula.offsets])
    return [name for name in reader.columns(factors) if name not in required]


def describe_variable(reader: Reader, column: pd.Series, name: str) -> Variable:
    observed = column[~is_missing(column)]
    factors = [factor for factor in reader.formula.factors if name in reader.columns([factor])]
    most = _FEW_LEVELS if any(isinstance(reader.coders[f], LevelCoder) for f in factors) else _FEW_VALUES
    if kind_of(observed) == "label" or observed.nunique() <= most:
        return Discrete(observed, name)
    variable = Continuous(observed, name, _MARGIN)
    ends = pd.DataFrame({name: from_numbers(variable.limits, observed)})
    try:
        for coder in (reader.coders[factor] for factor in factors):
            if isinstance(coder, NumberCoder) and coder.columns == [name]:
                coder.unchecked(ends)
    except SSANOVAError:  # Some transforms, such as bs(), refuse to extrapolate.
        return Continuous(observed, name, 0)
    return variable


def _skewness(numbers: Array) -> float:
    centred = (numbers - numbers.mean()) / numbers.std()
    return float(np.mean(centred * centred * centred))
