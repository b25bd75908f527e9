"""Which code a saved formula may hold: arithmetic, the functions listed here, and what the user passes in."""

import ast
from collections.abc import Collection, Mapping

import numpy as np

from ssanova.support.errors import SSANOVAError

_FUNCTIONS = """
    C I center scale standardize poly bs cr cs cc hashed log log2 log10 exp exp2 exp10
    Treatment Sum Diff Helmert Poly abs bool float int len list max min range round str
    _truth_ _states_
"""
_NUMPY = "asarray array clip digitize e inf interp isin nan pi round select sinc where"
LISTED = {
    "numpy": [*_NUMPY.split(), *(name for name, own in vars(np).items() if isinstance(own, np.ufunc))],
    "pandas": ["Timedelta", "Timestamp", "cut", "to_datetime", "to_numeric"],
    "math": ["e", "pi", "tau"],
    "scipy": [],
    "scipy.special": ["expit", "logit", "ndtr", "ndtri"],
}
_IN_MODULES = LISTED | {"contr": ["custom", "diff", "helmert", "poly", "SAS", "sum", "treatment"]}
_ATTRIBUTES = """
    abs astype between clip fillna isin isna map mask notna replace round to_numpy values where
    dt date day day_name day_of_week day_of_year dayofweek dayofyear days hour is_month_end is_month_start
    minute month month_name quarter second total_seconds weekday year
    str contains endswith len lower startswith strip upper
"""
_NAMES, _METHODS = frozenset(_FUNCTIONS.split()), frozenset(_ATTRIBUTES.split())
_SYNTAX = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.keyword, ast.Subscript, ast.Slice, ast.Constant)
_SYNTAX += (ast.List, ast.Tuple, ast.Set, ast.Dict, ast.operator, ast.unaryop, ast.cmpop, ast.Load)  # type: ignore[assignment]


def outside_names(code: str, label: str, data: Collection[str], modules: Mapping[str, str]) -> set[str]:
    """The names in some code that the user must supply. Refuses code that would be unsafe even so.

    `data` names the columns and stored values, and `modules` gives the module behind each name for one.
    """
    modules, outside = {"np": "numpy", "contr": "contr", **modules}, set()

    def visit(node: ast.AST) -> None:
        root, path = _dotted(node)
        if isinstance(root, ast.Name) and modules.get(root.id) == "scipy" and path[:1] == ["special"]:
            if path[1:] not in [[name] for name in LISTED["scipy.special"]]:
                raise _refusal(label, f"uses scipy.{'.'.join(path)}")
        elif isinstance(root, ast.Name) and root.id not in data:
            is_listed = (
                path[0] in _IN_MODULES.get(modules.get(root.id, ""), ()) if path else root.id in _NAMES
            )
            if not is_listed:
                outside.add(root.id)
            _check_attributes(label, path[1:], path[:1])
        elif path:
            _check_attributes(label, path, [])
            visit(root)
        elif isinstance(node, _SYNTAX):
            for child in ast.iter_child_nodes(node):
                visit(child)
        elif not isinstance(node, ast.Name):
            raise _refusal(label, f"holds Python's {type(node).__name__}")

    visit(ast.parse(code, mode="eval").body)
    return outside


def _dotted(node: ast.AST) -> tuple[ast.AST, list[str]]:
    if not isinstance(node, ast.Attribute):
        return node, []
    root, path = _dotted(node.value)
    return root, [*path, node.attr]


def _check_attributes(label: str, of_values: list[str], of_modules: list[str]) -> None:
    for name in [*(n for n in of_values if n not in _METHODS), *(n for n in of_modules if n[0] == "_")]:
        raise _refusal(label, f"uses .{name}")


def _refusal(label: str, reason: str) -> SSANOVAError:
    return SSANOVAError(
        f"A saved fit cannot hold {label}, which {reason}. Move that code into a function, call it by name "
        "in the formula, and pass it to load() in context=."
    )
