"""Evaluating the Python code in a formula, the same way for fitting and for new data."""

import ast
import builtins
import copy
import difflib
import importlib
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import tzinfo
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from ssanova.formula.columns import kind_of, look_like_numbers, plain, zone_of
from ssanova.formula.losses import Loss
from ssanova.formula.spelling import Spelling
from ssanova.formula.terms import OPTIONS
from ssanova.support.errors import SSANOVAError, unknown_name, users_frame

_OTHER_PACKAGES = {
    **dict.fromkeys(("te", "ti", "t2"), "s(x)*s(z)"),
    "factor": "C(g)",
    "cbind": 'I(successes / trials), with family="binomial" and weights="trials", the total of both counts',
}


@dataclass
class Categories:
    """What `C(data, contrasts, levels=)` evaluates to."""

    data: Any
    contrasts: Any = None
    levels: Any = None


def _hashed(data: Any, levels: int, contrasts: Any = None, **options: Any) -> Categories:
    return Categories(TRANSFORMS["hashed"](data, levels, **options).__wrapped__, contrasts)


def _is_stateful(function: Any) -> bool:
    return getattr(function, "__is_stateful_transform__", False)


_BUILT_IN = {**TRANSFORMS, "C": Categories, "hashed": _hashed, "exp10": lambda x: np.power(10.0, x)}
# A notebook's own `scale` or `C` must not replace these: it would not remember the data it was fitted on.
_RESERVED = {"C", "I"} | {n for n, f in TRANSFORMS.items() if _is_stateful(f)}


def callers_variables() -> Mapping[str, Any]:
    """The variables of the nearest frame outside this package."""
    frame = users_frame()[0]
    return ChainMap(dict(frame.f_locals), frame.f_globals)


@dataclass(frozen=True)
class Module:
    """A module by its name, as modules do not pickle."""

    name: str


def kept(value: Any) -> Any:
    """A variable in a form that pickles, and that the user's later changes do not reach."""
    if isinstance(value, ModuleType):
        return Module(value.__name__)
    return copy.copy(value) if isinstance(value, dict | list | set | np.ndarray | pd.Series) else value


def _restored(value: Any) -> Any:
    return importlib.import_module(value.name) if isinstance(value, Module) else value


class UsedVariables(Mapping[str, Any]):
    """The caller's variables, for a formula that will be read again. Each one that is asked for is kept."""

    def __init__(self, variables: Mapping[str, Any]) -> None:
        self._all, self._used = variables, dict[str, Any]()

    def __getitem__(self, name: str) -> Any:
        if name not in self._used:
            self._used[name] = kept(self._all[name])
        return _restored(self._used[name])

    def __iter__(self) -> Iterator[str]:
        return iter({**self._all, **self._used})

    def __len__(self) -> int:
        return len({*self})

    def forget_unused(self) -> None:
        self._all = {}


@dataclass(frozen=True)
class Scope:
    """What a formula's code may name."""

    spelling: Spelling
    context: Mapping[str, Any]
    columns: list[str]
    losses: Mapping[str, Loss]

    def constant(self, code: str) -> Any:
        """The value of code that does not depend on the rows."""
        name = self.spelling.columns.get(code)
        if name is not None and name in self.context:
            return self.context[name]
        if name is None and code in self.context:
            return self.context[code]
        expression = Expression(code, self)
        if expression.columns:
            raise SSANOVAError(f"Expected a value or an object, but {expression.label!r} is a column.")
        return expression.evaluate(pd.DataFrame())

    def captured(self, tree: ast.AST) -> dict[str, Any]:
        """The caller's variables that some code names."""
        called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        own = {node.id for node in names if isinstance(node.ctx, ast.Store)} | self.spelling.columns.keys()
        own |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
        found = {}
        for name, is_call in ((node.id, id(node) in called) for node in names if node.id not in own):
            value = self.context.get(name)
            shadowed = is_call and (name in _RESERVED or not callable(value))
            if name in self.context and not shadowed:
                found[name] = kept(value)
            elif name not in _BUILT_IN and not hasattr(builtins, name):
                raise self._unknown(name, is_call)
        if isinstance(tree, ast.Name) and tree.id not in own and tree.id not in found:
            raise self._unknown(tree.id, False)
        return found

    def _unknown(self, name: str, is_call: bool) -> SSANOVAError:
        if not is_call:
            error = unknown_name("column or variable", name, self.columns)
            alike = difflib.get_close_matches(name, [key for key in self.context if key != name], 1, 0.8)
            return SSANOVAError(f"{error} There is a variable {alike[0]!r}.") if alike else error
        if name in OPTIONS:
            return SSANOVAError(f"{name}() must be a factor of a term, not part of an expression.")
        if name in _OTHER_PACKAGES:
            return SSANOVAError(f"There is no {name}(). Write {_OTHER_PACKAGES[name]}.")
        return unknown_name("function", name, [*OPTIONS, *_BUILT_IN])


class Expression:
    """Code over columns. Whatever it learns from the data at first, such as a mean, it keeps."""

    def __init__(self, code: str, scope: Scope) -> None:
        self.code, self.label = code, scope.spelling.show(code)
        self.aliases = scope.spelling.named_in(code)
        self.columns = list(self.aliases.values())
        self.is_column = code in self.aliases
        self.variables = {} if self.is_column else scope.captured(ast.parse(code, mode="eval").body)
        self.loss = next((scope.losses[name] for name in self.columns if name in scope.losses), Loss())
        self.spans_constant = False  # Whether its columns sum to one.
        self._states: list[dict[str, Any]] = []
        self._zones: dict[str, tzinfo] = {}
        # C(code) and hashed(code) see their column as it is held: floats would merge long integers.
        lone = re.match(r"(?:C|hashed)\((\w+)[,)]", code)
        self._categorised = lone[1] if lone and lone[1] in self.aliases and code.count(lone[1]) == 1 else None

    def learn(self, frame: pd.DataFrame) -> Any:
        """Evaluate for the first time."""
        if self.is_column:
            return self.evaluate(frame)
        self._zones = {name: zone for name in self.columns if (zone := zone_of(frame[name]))}
        self.code = ast.unparse(_Remembering(self, frame).visit(_with_logic(self.code, self.aliases)))
        wrapped = self._run(frame, self.code)
        self.spans_constant = getattr(
            getattr(wrapped, "__formulaic_metadata__", None), "spans_intercept", False
        )
        value = _unwrapped(wrapped)
        whole = _table(value)
        if not self.columns or len(whole) != len(frame):
            raise SSANOVAError(
                f"{self.label} is not computed from the data's columns, row by row. Name a column without "
                "quotes and without its table, as in s(x), or in backticks, as in s(`body mass`)."
            )
        rows = np.unique(np.linspace(0, len(frame) - 1, 9).astype(int))[::-1]
        if not _same(whole.iloc[rows], _table(self.evaluate(frame.iloc[rows]))):
            raise SSANOVAError(
                f"{self.label} gives each row a value that depends on the other rows, so it cannot be "
                "replayed on new data. Compute it as a column first."
            )
        return value

    @property
    def as_held(self) -> bool:
        """Whether its values are a column's own, not computed ones."""
        return self.is_column or self._categorised is not None

    @property
    def remembers(self) -> bool:
        """Whether it holds something that it learnt from the data."""
        return any(self._states) or any(name.startswith("_summary") for name in self.variables)

    def evaluate(self, frame: pd.DataFrame, code: str | None = None) -> Any:
        if self.is_column:
            return frame[self.columns[0]]
        return _unwrapped(self._run(frame, code or self.code))

    def _run(self, frame: pd.DataFrame, code: str) -> Any:
        variables = {name: _restored(value) for name, value in self.variables.items()}
        columns = {alias: self._column(frame, alias) for alias in self.aliases}
        try:
            with np.errstate(all="ignore"):
                return eval(
                    code, _BUILT_IN | {"_truth_": _truth, "_states_": self._states} | variables | columns
                )
        except Exception as error:
            reason = f"{type(error).__name__}: {error}".rstrip(".")
            text = [self.aliases[alias] for alias, column in columns.items() if _is_numbers_as_text(column)]
            hint = f" Note that {text[0]!r} holds text; pd.to_numeric converts it." if text else ""
            raise SSANOVAError(f"Cannot evaluate {self.label}. {reason}.{hint}") from error

    def _column(self, frame: pd.DataFrame, alias: str) -> pd.Series:
        name = self.aliases[alias]
        if alias == self._categorised and kind_of(frame[name]) == "number":
            return frame[name]
        column = plain(frame[name], name)
        # So that code such as when.dt.hour reads the same clock in new data.
        return column.dt.tz_convert(self._zones[name]) if name in self._zones and zone_of(column) else column


def _is_numbers_as_text(column: pd.Series) -> bool:
    return column.dtype == object and look_like_numbers(pd.Index(column, tupleize_cols=False))


def _unwrapped(value: Any) -> Any:
    names = getattr(getattr(value, "__formulaic_metadata__", None), "column_names", None)
    value = getattr(value, "__wrapped__", value)
    return pd.DataFrame(value, columns=names) if names and np.ndim(value) == 2 else value


def _with_logic(code: str, aliases: Mapping[str, str]) -> ast.AST:
    """Parsed code in which a column under ~, & or | is true or false, as booleans arrive as numbers."""
    tree = ast.parse(code, mode="eval")
    for node in list(ast.walk(tree)):
        if isinstance(getattr(node, "op", None), ast.Invert | ast.BitAnd | ast.BitOr):
            for field, operand in ast.iter_fields(node):
                if isinstance(operand, ast.Name) and operand.id in aliases:
                    setattr(node, field, ast.Call(ast.Name("_truth_", ast.Load()), [operand], []))
    return tree


def _truth(column: pd.Series) -> pd.Series:
    if not column.isin([0, 1]).all():
        raise ValueError(f"~, & and | take true or false, but {column.name!r} holds other values")
    return column.astype(bool)


class _Remembering(ast.NodeTransformer):
    """Gives each call of a transform its own state, and replaces a summary such as x.mean() by its value."""

    def __init__(self, expression: Expression, frame: pd.DataFrame) -> None:
        self.expression, self.frame = expression, frame

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        expression = self.expression
        if not any(alias in ast.unparse(node) for alias in expression.aliases):
            return node
        if _is_stateful(expression._run(self.frame, ast.unparse(node.func))):
            state = ast.parse(f"_states_[{len(expression._states)}]", mode="eval").body
            node.keywords.append(ast.keyword("_state", state))
            expression._states.append({})
        value = expression.evaluate(self.frame, ast.unparse(node))
        is_short = isinstance(value, np.ndarray | pd.Series | list) and np.size(value) < len(self.frame)
        if not (is_short or pd.api.types.is_scalar(value)):
            return node
        name = f"_summary{len(expression.variables)}_"
        expression.variables[name] = value
        return ast.Name(name, ast.Load())

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        return node


def as_columns(value: Any) -> dict[Any, pd.Series]:
    """An expression's value as one or more columns."""
    value = value.data if isinstance(value, Categories) else value
    if isinstance(value, pd.Series):
        return {0: value}
    if isinstance(value, dict | pd.DataFrame):
        return {
            name: pd.Series(np.asarray(column)) for name, column in value.items() if str(name)[:2] != "__"
        }
    if np.ndim(value) == 2:
        return {position: pd.Series(column) for position, column in enumerate(np.asarray(value).T)}
    return {0: pd.Series(value if np.ndim(value) else [value])}


def _table(value: Any) -> pd.DataFrame:
    return pd.DataFrame({name: column.array for name, column in as_columns(value).items()})


def _same(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    a, b = first.to_numpy(), second.to_numpy()
    if a.shape == b.shape and a.dtype.kind == "f":
        return np.allclose(a, b, rtol=1e-9, atol=1e-12, equal_nan=True)
    return a.shape == b.shape and [*map(str, a.flat)] == [*map(str, b.flat)]
