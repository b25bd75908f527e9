"""Column names in a formula, swapped for safe identifiers so that any name can be a column."""

import keyword
import re
from collections.abc import Callable

from ssanova.support.errors import SSANOVAError

_TOKEN = re.compile(
    r"""\bQ\(\s*(?P<quote>['"])(?P<quoted>.*?)(?P=quote)\s*\)
    | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'
    | `(?P<ticked>[^`]*)`
    | (?<![\w.])(?P<dotted>[^\W\d]\w*(?:\.\w+)*)(?P<role>\s*(?:\(|=(?!=)))?""",
    re.VERBOSE,
)
_DOT = re.compile(
    r""""(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | `[^`]*`
    | (?<![\w.])(?P<smooth>s\(\s*\.\s*(?P<options>,(?:[^()]|\([^()]*\))*)?\))
    | (?<![\w.)\]`'"])(?P<dot>\.)(?![\w.])""",
    re.VERBOSE,
)
OTHERS = "_others_"  # A column that stands for the dot, until the formula has shown which are left.
_ALIAS = re.compile(r"_column\d+_")


class Spelling:
    """The columns that a formula names, each under an alias."""

    def __init__(self) -> None:
        self.columns: dict[str, str] = {}
        self._written: dict[str, str] = {}

    def hide(self, text: str, is_column: Callable[[str], bool], is_module: Callable[[str], bool]) -> str:
        """`text` with each column replaced by its alias. A name that is called is never a column."""

        def replace(match: re.Match[str]) -> str:
            literal = match["ticked"] if match["quoted"] is None else match["quoted"]
            if literal is not None:
                if not is_column(literal):
                    raise UnknownColumn(literal)
                return self._alias(literal, literal if literal.isidentifier() else f"`{literal}`")
            if match["dotted"] is None:
                return match[0]
            pieces = match["dotted"].split(".")
            for length in range(len(pieces) - bool(match["role"]), 0, -1):
                name = ".".join(pieces[:length])
                if is_column(name) and (length == len(pieces) or not is_module(name)):
                    return self._alias(name, name) + match[0][len(name) :]
            return match[0]

        return _TOKEN.sub(replace, text)

    def _alias(self, column: str, written: str) -> str:
        known = [alias for alias, name in self.columns.items() if name == column]
        alias = known[0] if known else f"_column{len(self.columns)}_"
        self.columns[alias] = column
        self._written.setdefault(alias, written)
        return alias

    def show(self, code: str) -> str:
        """Code as the user wrote it; a lone column by its plain name."""
        if code in self.columns:
            return self.columns[code]
        return _ALIAS.sub(lambda match: self._written[match[0]], code)

    def named_in(self, code: str) -> dict[str, str]:
        """The aliases in some code, with their columns."""
        return {alias: self.columns[alias] for alias in _ALIAS.findall(code)}


def quoted(name: str) -> str:
    """A column's name as a formula must have it."""
    if all(piece.isidentifier() and not keyword.iskeyword(piece) for piece in name.split(".")):
        return name
    return f'Q("{name}")' if "`" in name else f"`{name}`"


def has_dot(text: object) -> bool:
    return isinstance(text, str) and with_dots(text, lambda _: "") != text


def with_dots(text: str, terms: Callable[[str | None], str], grouped: bool = False) -> str:
    """A formula with `terms` for each dot after the ~. They are told the options of s(.), or else None."""

    def replace(match: re.Match[str]) -> str:
        if not (match["smooth"] or match["dot"]):
            return match[0]
        found = terms(None if match["dot"] else match["options"] or "")
        before, after = right[: match.start()].rstrip()[-1:], right[match.end() :].lstrip()[:1]
        return f"({found})" if grouped and not (before in "+(" and after in "+-)") else found

    left, tilde, right = text.partition("~")
    return left + tilde + _DOT.sub(replace, right)


class UnknownColumn(SSANOVAError):
    """A quoted name that is not a column. Its argument is the name."""
