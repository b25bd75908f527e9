"""`y ~ .` and `y ~ s(.)`: a formula's dot, written out as the table's other columns."""

import re
from collections import ChainMap
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ssanova.families import Family
from ssanova.formula.algebra import operator_positions
from ssanova.formula.columns import find_column, kind_of
from ssanova.formula.reader import Reader
from ssanova.formula.spelling import OTHERS, has_dot, quoted, with_dots
from ssanova.formula.terms import Factor, Term
from ssanova.support.errors import SSANOVAError

_FEWEST_FOR_A_CURVE = 3


def written_out(
    text: Any, data: pd.DataFrame, context: Mapping[str, Any], family: Family, reserved: Collection[str]
) -> Any:
    """The formula without dots. They leave out the `reserved` columns, and those that are constant."""
    if not has_dot(text):
        return text
    marked = with_dots(text, lambda options: f"({OTHERS})" if options is None else f"(s({OTHERS}{options}))")
    variables: Any = ChainMap({OTHERS: np.zeros(len(data))}, context)  # type: ignore[arg-type]
    try:
        reader = Reader(marked, data, variables, family)
        unsigned = _without_subtraction(marked)
        mentioned = reader if unsigned == marked else Reader(unsigned, data, variables, family)
        taken = _taken(reader, mentioned) | set(reserved)
    except SSANOVAError as error:
        raise SSANOVAError(re.sub(rf"(?<!\w)\({OTHERS}\)|{OTHERS}", ".", str(error))) from None
    columns = {str(name): pd.Series(find_column(data, name)) for name in data if str(name) not in taken}
    counts = {name: _distinct_count(column) for name, column in columns.items()}
    names = [name for name, count in counts.items() if count > 1]
    if not names:
        raise SSANOVAError(f"The dot in {text!r} stands for the other columns, but none is left that varies.")

    def term(name: str, options: str | None) -> str:
        bends = kind_of(columns[name]) != "label" and counts[name] >= _FEWEST_FOR_A_CURVE
        return f"s({quoted(name)}{options})" if bends and options is not None else quoted(name)

    return with_dots(text, lambda options: " + ".join(term(name, options) for name in names), grouped=True)


def _without_subtraction(text: str) -> str:
    minuses = operator_positions(text, "-")
    return "".join("+" if position in minuses else letter for position, letter in enumerate(text))


def _taken(reader: Reader, mentioned: Reader) -> set[str]:
    """The columns that the formula has its own use for, or whose main effects it adds or subtracts.

    `mentioned` has the subtracted terms too.
    """
    formula, own = reader.formula, list[Factor]()
    for factor in [*formula.factors, *formula.offsets]:
        is_whole = factor.call in ("", "s") and len(factor.arguments) == 1 and factor in reader.expressions
        if OTHERS in reader.columns([factor]) and not (is_whole and reader.expressions[factor][0].is_column):
            raise SSANOVAError(
                f"The dot for all other columns stands alone or as s(.), not in {factor.label}."
            )
    for term in formula.terms:
        crosses_dot = OTHERS in reader.columns(term.factors)
        own += [factor for factor in term.factors if crosses_dot or factor.random]
    taken = set(formula.spelling.columns.values()) - set(mentioned.columns(mentioned.formula.factors))
    for term in mentioned.formula.terms:
        if len(term.written) == 1 and not _is_computed(mentioned, term):
            taken.update(mentioned.columns(term.factors))
    return taken | set(reader.columns([formula.response, *formula.offsets, *own]))


def _is_computed(reader: Reader, term: Term) -> bool:
    """Whether a main effect is such as I(x**2), which leaves x in the dot."""
    (factor,) = term.written
    return not factor.call and not reader.expressions[factor][0].as_held


def _distinct_count(column: pd.Series) -> int:
    """Exact if it is below `_FEWEST_FOR_A_CURVE`."""
    count = column.iloc[:1_000].nunique()
    return count if count >= _FEWEST_FOR_A_CURVE else column.nunique()
