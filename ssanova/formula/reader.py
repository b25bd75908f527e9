"""The door for data: a table becomes the model's own frame, and its complete rows become arrays."""

from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from ssanova.embedding import Embedding
from ssanova.families import Family
from ssanova.formula.coders import Coder, learn_coder
from ssanova.formula.columns import column_names, is_missing, required_column
from ssanova.formula.expressions import Expression, Scope
from ssanova.formula.kernel_functions import FunctionCoder
from ssanova.formula.losses import lost_levels
from ssanova.formula.objects import ObjectCoder, object_coder
from ssanova.formula.response import ResponseCoder
from ssanova.formula.spelling import UnknownColumn
from ssanova.formula.terms import Factor, Formula
from ssanova.formula.weights import counts_of, weights_of
from ssanova.solver.sample import Observations, Values
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, unknown_name


class Reader:
    """Knows which columns each part of a formula needs and, having learnt from data, how to code them."""

    def __init__(self, text: str, data: pd.DataFrame, context: Mapping[str, Any], family: Family) -> None:
        self.family = family
        names = column_names(data)

        def is_column(name: str) -> bool:
            return name in names or _is_vector(context.get(name), len(data))

        try:
            self.formula = Formula(
                text, is_column, lambda n: n == "np" or isinstance(context.get(n), ModuleType)
            )
        except UnknownColumn as error:
            raise unknown_name("column", error.args[0], names) from None
        self.losses = lost_levels(data, self.formula.spelling.columns.values())
        scope = Scope(self.formula.spelling, context, names, self.losses)
        self.outside_columns = [name for name in scope.spelling.columns.values() if name not in names]
        self.options: dict[Factor, dict[str, Any]] = {}
        self.coders: dict[Factor, Coder] = {}
        self.expressions: dict[Factor, list[Expression]] = {}
        for factor in [self.formula.response, *self.formula.factors, *self.formula.offsets]:
            self._prepare(factor, scope, data)
        self._columns = {factor: coder.columns for factor, coder in self.coders.items()}
        self._columns |= {f: [n for e in found for n in e.columns] for f, found in self.expressions.items()}
        self._refuse_two_spellings()
        if self.formula.response.call:
            raise SSANOVAError(f"The response cannot be {self.formula.response.label}.")
        for name in set(self.columns([self.formula.response])) & set(self.columns(self.formula.factors)):
            if self.expressions[self.formula.response][0].is_column:
                raise SSANOVAError(f"The response {name!r} is also among the predictors.")

    def _refuse_two_spellings(self) -> None:
        """They would pass for two independent effects."""
        seen: dict[Any, Factor] = {}
        for factor, coder in self.coders.items():
            first = seen.setdefault((factor.call, factor.arguments, factor.by, *coder.columns), factor)
            if first != factor:
                raise SSANOVAError(
                    f"{first.label} and {factor.label} match the same ids. Write it the same way everywhere."
                )

    def _prepare(self, factor: Factor, scope: Scope, data: pd.DataFrame) -> None:
        codes = {name: code for name, code in factor.options.items() if name != "by"}
        id_code = codes.pop("id", None)
        self.options[factor] = {name: scope.constant(code) for name, code in codes.items()}
        first = factor.arguments[0]
        names_object = (
            factor.call == "s" and len(factor.arguments) == 1 and not scope.spelling.named_in(first)
        )
        if factor.call in ("ped", "kernel") or (
            names_object and isinstance(scope.constant(first), Embedding)
        ):
            id = (
                None
                if id_code is None
                else scope.spelling.columns.get(id_code) or str(scope.constant(id_code))
            )
            column = scope.spelling.columns.get(first)
            if factor.call == "ped" and column is not None and column not in scope.context:
                raise SSANOVAError(
                    f"ped() takes a Kinship, but {column!r} is a column. Write ped(kinship, id={column!r}), "
                    f"or re({column}) for unrelated subjects."
                )
            source = scope.constant(first)
            if factor.call == "kernel" and callable(source):
                self.coders[factor] = FunctionCoder(
                    source, scope.spelling.show(first), id, data, factor.label
                )
            else:
                self.coders[factor] = object_coder(factor, source, id, data)
        elif id_code is not None:
            raise SSANOVAError(
                f"id= is for an embedding, a kernel or a kinship, but {factor.label} has none."
            )
        else:
            self.expressions[factor] = [Expression(code, scope) for code in factor.arguments]

    def columns(self, factors: Iterable[Factor]) -> list[str]:
        """The columns of the model's frame that these factors need."""
        return list(dict.fromkeys(name for factor in factors for name in self._columns[factor]))

    @property
    def predictors(self) -> list[Factor]:
        """The factors of the terms, and the offsets."""
        return self.formula.factors + self.formula.offsets

    def select(
        self, data: pd.DataFrame, factors: Iterable[Factor], others: Iterable[str] = ()
    ) -> pd.DataFrame:
        """A copy of the columns that these factors need, and of `others`, on the data's index."""
        found: dict[str, Any] = {}
        plain = list(others)
        for factor in factors:
            coder = self.coders.get(factor)
            if isinstance(coder, ObjectCoder):
                found |= coder.gather(data)
            else:
                plain += self.columns([factor])
        found |= {name: required_column(data, name) for name in dict.fromkeys(plain)}
        frame = pd.DataFrame(dict(enumerate(c.copy() for c in found.values())), data.index.copy(), copy=False)
        frame.columns = pd.Index(list(found), dtype=object)  # Faster to look up than Arrow strings.
        return frame

    def learn(self, frame: pd.DataFrame) -> None:
        """Fix levels and the state of transforms. Each factor learns from the rows where it is observed."""
        for factor, expressions in self.expressions.items():
            complete = complete_rows(frame, self.columns([factor]))
            rows = frame if complete.all() else frame[complete]
            if factor is self.formula.response:
                self.response = ResponseCoder(expressions[0], rows, self.family)
            else:
                self.coders[factor] = learn_coder(factor, expressions, rows, self.options[factor])
        for factor, coder in self.coders.items():
            if isinstance(coder, FunctionCoder):
                self.coders[factor] = coder.tabulated(frame[complete_rows(frame, coder.columns)])

    def values(self, frame: pd.DataFrame, factors: Iterable[Factor]) -> Values:
        """Each factor's array, for complete rows."""
        return {factor: self.coders[factor].encode(frame) for factor in factors}

    def offset(self, frame: pd.DataFrame, offsets: Iterable[Factor]) -> Array:
        """The sum of some offsets."""
        return sum(self.values(frame, offsets).values(), np.broadcast_to(0.0, len(frame)))

    def observations(self, frame: pd.DataFrame) -> Observations:
        """Everything that a fit needs from complete rows."""
        values, offset = self.values(frame, self.formula.factors), self.offset(frame, self.formula.offsets)
        return Observations(values, self.response.encode(frame), weights_of(frame), counts_of(frame), offset)


def complete_rows(frame: pd.DataFrame, columns: Iterable[str]) -> Array:
    """Whether each row has a value in all of these columns."""
    complete = np.ones(len(frame), bool)
    for name in columns:
        complete &= ~is_missing(frame[name])
    return complete


def row_vector(vector: Any, data: pd.DataFrame, name: str) -> Any:
    """Values for the data's rows: a Series matched by its index, or anything else by position."""
    if isinstance(vector, pd.Series) and not vector.index.equals(data.index):
        if not (vector.index.is_unique and data.index.isin(vector.index).all()):
            raise SSANOVAError(
                f"The index of {name} does not match the data's. Pass .to_numpy() to go by position."
            )
        vector = vector.reindex(data.index)
    if not _is_vector(vector, len(data)):
        raise SSANOVAError(
            f"Expected {name} to have one value for each of {len(data):,} rows: {vector!r:.60}."
        )
    return pd.Series(vector).array


def _is_vector(value: Any, length: int) -> bool:
    if isinstance(value, list | tuple):
        return len(value) == length
    return getattr(value, "shape", None) == (length,)
