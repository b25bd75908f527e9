"""`y ~ .` and `y ~ s(.)`: a formula's dot, written out as the table's other columns."""

import keyword
import re
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ssanova.families import Family
from ssanova.formula.columns import find_column, kind_of
from ssanova.formula.reader import Reader
from ssanova.formula.spelling import has_dot, with_dots
from ssanova.formula.terms import Term
from ssanova.support.errors import SSANOVAError

_OTHERS = "_others_"
_FEWEST_FOR_A_CURVE = 3


def written_out(
    text: Any, data: pd.DataFrame, context: Mapping[str, Any], family: Family, reserved: Collection[str]
) -> Any:
    """The formula without dots. They leave out the `reserved` columns, and those that are constant."""
    if not has_dot(text):
        return text
    marked = with_dots(text, lambda options: f"({_OTHERS})" if options is None else f"s({_OTHERS}{options})")
    variables: Any = ChainMap({_OTHERS: np.zeros(len(data))}, context)  # type: ignore[arg-type]
    try:
        taken = _taken(Reader(marked, data, variables, family)) | set(reserved)
    except SSANOVAError as error:
        raise SSANOVAError(re.sub(rf"(?<!\w)\({_OTHERS}\)|{_OTHERS}", ".", str(error))) from None
    columns = {str(name): pd.Series(find_column(data, name)) for name in data if str(name) not in taken}
    counts = {name: _distinct_count(column) for name, column in columns.items()}
    names = [name for name, count in counts.items() if count > 1]
    if not names:
        raise SSANOVAError(f"The dot in {text!r} stands for the other columns, but none is left that varies.")

    def term(name: str, options: str | None) -> str:
        bends = kind_of(columns[name]) != "label" and counts[name] >= _FEWEST_FOR_A_CURVE
        return f"s({_quoted(name)}{options})" if bends and options is not None else _quoted(name)

    return with_dots(text, lambda options: " + ".join(term(name, options) for name in names), grouped=True)


def _taken(reader: Reader) -> set[str]:
    """The columns that the formula has its own use for: all that it names, but for some beside the dot."""
    formula = reader.formula
    is_addition: Callable[[Term], bool] = lambda term: (  # noqa: E731
        not term.random
        and _OTHERS not in reader.columns(term.factors)
        and (len(term.written) > 1 or _is_computed(reader, term))
    )
    additions = [f for term in formula.terms if is_addition(term) for f in term.factors]
    own = [
        f
        for term in formula.terms
        if not is_addition(term)
        for f in term.factors
        if f.random or not term.random
    ]
    slopes = [f for term in formula.terms if term.random for f in term.factors]
    named = set(formula.spelling.columns.values()) - set(reader.columns(additions + slopes))
    return named | set(reader.columns([formula.response, *formula.offsets, *own]))


def _is_computed(reader: Reader, term: Term) -> bool:
    """Whether a main effect is such as I(x**2), which leaves x in the dot."""
    (factor,) = term.written
    return not factor.call and not reader.expressions[factor][0].as_held


def _distinct_count(column: pd.Series) -> int:
    """Exact if it is below `_FEWEST_FOR_A_CURVE`."""
    count = column.iloc[:1_000].nunique()
    return count if count >= _FEWEST_FOR_A_CURVE else column.nunique()


def _quoted(name: str) -> str:
    if name.isidentifier() and not keyword.iskeyword(name):
        return name
    return f'Q("{name}")' if "`" in name else f"`{name}`"
