"""Turning a factor's columns into an array, by rules that are learnt from the fitted data."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from math import floor, log10
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from ssanova.formula.columns import (
    as_numbers,
    kind_of,
    look_like_numbers,
    meaning_of,
    not_numbers,
    numbers_meaning,
    observed_levels,
    on_clock,
    plain,
    zone_of,
)
from ssanova.formula.expressions import Categories, Expression, as_columns
from ssanova.formula.options import period_length
from ssanova.formula.terms import Factor
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing
from ssanova.support.ids import normalise_ids

MAX_LEVELS = 3_000
_PLAUSIBLE_LEVELS = 30


class Coder(ABC):
    """Reads one factor from complete rows of its `columns`."""

    columns: list[str]
    spans_constant = False  # Whether its full coding sums to one, so that a term's contrasts leave one out.

    @abstractmethod
    def encode(self, frame: pd.DataFrame) -> Array: ...


class NumberCoder(Coder):
    """Numbers, dates or durations: a vector, or a matrix with a column for each of `names`."""

    def __init__(self, expressions: Sequence[Expression], values: Sequence[Any]) -> None:
        self.expressions = expressions
        self.columns = list(dict.fromkeys(name for expression in expressions for name in expression.columns))
        tables = [as_columns(value) for value in values]
        self.names = [
            expression.label if len(table) == 1 else f"{expression.label}[{name}]"
            for expression, table in zip(expressions, tables, strict=True)
            for name in table
        ]
        self.meanings = [meaning_of(column) for table in tables for column in table.values()]

    def encode(self, frame: pd.DataFrame) -> Array:
        numbers = self.unchecked(frame)
        if not np.isfinite(numbers).all():
            row, position = np.argwhere(~np.isfinite(numbers))[0]
            for name in self.columns:
                plain(frame[name], name)  # An infinity in a column has its own message.
            inputs = ", ".join(f"{name!r} is {listing([frame[name].iloc[row]])}" for name in self.columns)
            raise SSANOVAError(f"{self.names[position]} is {numbers[row, position]} where {inputs}.")
        return numbers[:, 0] if len(self.names) == 1 else numbers

    def shown(self, number: float, span: float) -> str:
        """A value of the first column in words, to about a hundredth of `span`. Zoned dates are in UTC."""
        rounded = round(number, 2 - floor(log10(span))) + 0
        if self.meanings[0].startswith("dates"):
            return str(np.datetime64(round(number * 86_400), "s").astype("M8[D]" if span > 2 else "M8[s]"))
        if self.meanings[0] == "durations":
            return str(pd.to_timedelta(number, "D").round("s" if span > 1e-3 else "us"))
        return f"{rounded:.12g}"

    def evaluated(self, frame: pd.DataFrame) -> list[pd.Series]:
        return [column for e in self.expressions for column in as_columns(e.evaluate(frame)).values()]

    def unchecked(self, frame: pd.DataFrame) -> Array:
        """A matrix that is not finite where a row lies outside a transform's domain."""
        numbers = []
        for name, meaning, column in zip(self.names, self.meanings, self.evaluated(frame), strict=True):
            plainly = meaning == "numbers" and column.dtype == float  # An infinity is allowed here.
            numbers.append(column.to_numpy() if plainly else numbers_meaning(column, meaning, name))
        return numbers[0][:, None] if len(numbers) == 1 else np.column_stack(numbers)


class CycleCoder(NumberCoder):
    """The position in a cycle. Dates with a time zone go by the clock of the fitted data's zone."""

    def __init__(self, factor: Factor, expression: Expression, value: Any, period: Any) -> None:
        super().__init__([expression], [value])
        self.period = period_length(factor, period, self.meanings[0])
        self.zone = zone_of(next(iter(as_columns(value).values())))

    def unwound(self, numbers: Array) -> Array:
        """The variable's numbers on the scale that repeats with the period."""
        return numbers if self.zone is None else on_clock(numbers, self.zone)

    def encode(self, frame: pd.DataFrame) -> Array:
        return np.mod(self.unwound(super().encode(frame)), self.period)


class PartitionCoder(NumberCoder):
    """Columns that sum to one, as those of bs(x, include_intercept=True). The first is left out."""

    spans_constant = True

    def __init__(self, expression: Expression, value: Any) -> None:
        super().__init__([expression], [value])
        self._first_name, *self.names = self.names
        self.meanings = self.meanings[1:]

    def evaluated(self, frame: pd.DataFrame) -> list[pd.Series]:
        return super().evaluated(frame)[1:]

    def with_first(self, values: Array) -> tuple[list[str], Array]:
        """The names and values of all the columns."""
        return [self._first_name, *self.names], np.column_stack([1 - values.sum(axis=1), values])


class LevelCoder(Coder):
    """A factor's levels, numbered from 0. A level that the fitted data lacked is an error."""

    spans_constant = True

    def __init__(self, expression: Expression, value: Any) -> None:
        self.expression, self.columns = expression, expression.columns
        column = as_columns(value)[0]
        self.levels = observed_levels(column)
        if expression.as_held and column.dtype.kind == "f":  # statsmodels' names keep the ".0".
            self.levels = pd.Index(np.unique(as_numbers(column, self.columns[0])))
        self.ordered = isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)
        self.contrasts = value.contrasts if isinstance(value, Categories) else None
        if isinstance(value, Categories) and value.levels is not None:
            stated = pd.Index(value.levels)
            if len(others := self.levels[~self.levels.isin(stated)]):
                raise SSANOVAError(f"{expression.label} leaves out {listing(others)}, which the data hold.")
            self.levels = stated[stated.isin(self.levels)]
        if self.contrasts is not None and 1 < len(self.levels) <= MAX_LEVELS:
            self.coding(full=False)  # Refuses wrong contrasts now, not when they are first shown.

    def coding(self, full: bool) -> tuple[list[str], Array]:
        """statsmodels' names and matrix for the contrasts or, if `full`, for a column for each level."""
        label, levels = self.expression.label, self.levels.tolist()
        contrasts = TreatmentContrasts if self.contrasts is None else self.contrasts
        try:
            contrasts = contrasts() if callable(contrasts) else contrasts
            contrasts = contrasts if isinstance(contrasts, Contrasts) else CustomContrasts(contrasts)
            matrix = np.asarray(contrasts.get_coding_matrix(levels, reduced_rank=not full), float)
            fields = contrasts.get_coding_column_names(levels, reduced_rank=not full)
        except (ValueError, TypeError, IndexError) as error:
            raise SSANOVAError(
                f"Cannot apply the contrasts of {label}: {error}{self.expression.loss.explanation}"
            ) from None
        spanned = matrix if full else np.column_stack([np.ones(len(matrix)), matrix])
        rank = np.linalg.matrix_rank(spanned) if isinstance(contrasts, CustomContrasts) else len(levels)
        if spanned.shape != (len(levels),) * 2 or rank < len(levels):
            raise SSANOVAError(
                f"The contrasts of {label} need {len(levels)} rows and {len(levels) - (not full)} "
                "independent columns."
            )
        template = contrasts.get_factor_format(levels, reduced_rank=not full)
        return [template.format(name=label, field=field) for field in fields], matrix

    def encode(self, frame: pd.DataFrame) -> Array:
        codes, distinct = pd.factorize(as_columns(self.expression.evaluate(frame))[0])
        if (codes < 0).any():
            row = frame[self.columns].iloc[codes.argmin()].to_dict()
            raise SSANOVAError(f"{self.expression.label} has no level where the data are {row}.")
        if (
            distinct.dtype == object
            and self.levels.dtype.kind == "f"
            and kind_of(distinct.to_series()) == "number"
        ):
            distinct = distinct.astype(float)  # Decimals, as `observed_levels` took them.
        return self.positions(distinct)[codes]

    def positions(self, distinct: pd.Index) -> Array:
        known = {level: position for position, level in enumerate(self.levels.tolist())}
        asked = distinct.tolist()
        unseen = [level for level in asked if level not in known]
        if unseen:
            raise SSANOVAError(
                f"{self.expression.label!r} has the level {listing(unseen)}, which the fitted data lacked. "
                f"Its levels are {listing(self.levels, 20)}.{self.expression.loss.explain(unseen[0])}"
            )
        return np.array([known[level] for level in asked], np.intp)


class SubjectCoder(LevelCoder):
    """The subjects of a random term. New ones get negative numbers."""

    def __init__(self, expression: Expression, value: Any) -> None:
        self.expression, self.columns = expression, expression.columns
        ids = _subject_ids(pd.Series(as_columns(value)[0].unique())).unique()
        self.levels = ids.sort_values() if ids.dtype.kind == "i" else observed_levels(pd.Series(ids))
        self.ordered, self.contrasts = False, None

    def positions(self, distinct: pd.Index) -> Array:
        known = self.levels.get_indexer(_subject_ids(distinct))
        return np.where(known < 0, -1 - np.arange(len(known)), known)


def _subject_ids(values: Any) -> pd.Index:
    """pandas matches no boolean with a number, though an expression may give either."""
    ids = normalise_ids(values)
    return ids.astype(np.int64) if ids.inferred_type == "boolean" else ids


def learn_coder(
    factor: Factor, expressions: Sequence[Expression], frame: pd.DataFrame, options: Mapping[str, Any]
) -> Coder:
    """The coder that the factor's values call for, or its options."""
    kind = options.get("kind")
    values = [expression.learn(frame) for expression in expressions]
    for name in (name for expression in expressions if expression.as_held for name in expression.columns):
        if not isinstance(first := frame[name].iloc[0], Hashable):
            raise SSANOVAError(f"{name!r} holds a {type(first).__name__} in each row. Split it into columns.")
    if factor.call == "re":
        return SubjectCoder(expressions[0], values[0])
    for expression, value in zip(expressions, values, strict=True):
        column = next(iter(as_columns(value).values()))
        stated = isinstance(value, Categories) or (len(values) == 1 and kind in ("nominal", "ordinal"))
        if not stated and kind_of(column) != "label":
            continue
        if factor.call == "offset":
            raise not_numbers(column, expression.label)
        if len(expressions) > 1:
            raise not_numbers(column, expression.label, " To cross a factor with a spline, write s(x)*g.")
        coder = LevelCoder(expression, value)
        if not stated:
            _refuse_numbers_as_text(factor, coder, column)
        if len(coder.levels) > MAX_LEVELS:
            raise SSANOVAError(
                f"{expression.label!r} has {len(coder.levels):,} levels; the limit is {MAX_LEVELS:,}. "
                f"re({expression.label}) takes any number."
            )
        return coder
    if "period" in options and len(expressions) == 1:
        return CycleCoder(factor, expressions[0], values[0], options["period"])
    if not factor.call and expressions[0].spans_constant:
        return PartitionCoder(expressions[0], values[0])
    numbers = NumberCoder(expressions, values)
    if factor.call == "offset" and len(numbers.names) > 1:
        raise SSANOVAError(f"{factor.label} has {len(numbers.names)} columns, but must have one.")
    return numbers


def _refuse_numbers_as_text(factor: Factor, coder: LevelCoder, column: pd.Series) -> None:
    count, name = len(coder.levels), coder.expression.label
    if isinstance(column.dtype, pd.CategoricalDtype):
        suspect = count > max(_PLAUSIBLE_LEVELS, len(column) / 2)
    else:
        suspect = factor.smooth or count > min(_PLAUSIBLE_LEVELS, max(5, len(column) / 2))
    if suspect and look_like_numbers(coder.levels):
        raise not_numbers(column, name, f" If these are labels, write C({name}).")
    if suspect and count > _PLAUSIBLE_LEVELS and coder.levels.astype(str).str.match(r"\d{4}-\d\d-\d\d").all():
        raise SSANOVAError(
            f"{name!r} holds dates as text, such as {listing(coder.levels[:1])}. Convert it with "
            f"pd.to_datetime(data[{name!r}]). If these are labels, write C({name})."
        )
