"""A formula's expressions in a saved fit. Their variables are stored if they are plain data."""

import importlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ssanova.formula.expressions import Expression, Module, kept
from ssanova.storage.safety import LISTED, outside_names
from ssanova.storage.values import Encoder, Unstorable
from ssanova.support.errors import SSANOVAError, listing

_MOST_VALUES = 100


def variables_of(expression: Expression, rows: int) -> dict[str, Any]:
    """The caller's variables: `data`, listed `modules` and `functions`, and names that stay `outside`."""
    found: dict[str, Any] = {"data": {}, "modules": {}, "functions": {}, "outside": []}
    for name, value in expression.variables.items():
        if isinstance(value, Module) and value.name in LISTED:
            found["modules"][name] = value.name
        elif home := _home_of(value):
            found["functions"][name] = [home, value.__name__]
        elif name.startswith("_summary") or _is_plain(value, rows):
            found["data"][name] = value
        else:
            found["outside"].append(name)
    _needed(expression, found)  # So that code which could never be loaded is refused now.
    return found


def restored_variables(expression: Expression, found: dict[str, Any], context: Mapping[str, Any]) -> Any:
    variables = found["data"] | {name: Module(own) for name, own in found["modules"].items() if own in LISTED}
    for name, (module, function) in found["functions"].items():
        if function not in LISTED[module]:
            raise LookupError(function)
        variables[name] = getattr(importlib.import_module(module), function)
    return variables | supplied(_needed(expression, found), context, expression.label)


def supplied(names: Iterable[str], context: Mapping[str, Any], label: str) -> dict[str, Any]:
    if absent := sorted(name for name in names if name not in context):
        raise SSANOVAError(
            f"{label} uses {listing(absent)}, which a saved fit does not hold. Pass the same as when it was "
            f"fitted, as in load(path, context={{{absent[0]!r}: ...}})."
        )
    return {name: kept(context[name]) for name in names}


def _needed(expression: Expression, found: dict[str, Any]) -> set[str]:
    known = {*expression.aliases, *found["data"], *found["functions"]}
    return outside_names(expression.code, expression.label, known, found["modules"]) | {*found["outside"]}


def _home_of(value: Any) -> str | None:
    """The module of a listed function that was imported by name."""
    name = getattr(value, "__name__", None) if callable(value) else None
    homes = (module for module, names in LISTED.items() if name in names)
    return next((home for home in homes if getattr(importlib.import_module(home), str(name)) is value), None)


def _is_plain(value: Any, rows: int) -> bool:
    """Anything with many values may be the rows themselves."""
    try:
        Encoder()(value)
    except Unstorable:
        return False
    return _size(value) < min(rows, _MOST_VALUES)


def _size(value: Any) -> float:
    """How many values it holds. A dict's defaults are code, which no file holds."""
    if isinstance(value, dict):
        return np.inf if hasattr(value, "__missing__") else sum(map(_size, value.values()))
    if isinstance(value, list | tuple | set | frozenset):
        return sum(map(_size, value))
    return len(value) if isinstance(value, range) else int(np.prod(getattr(value, "shape", ())))
