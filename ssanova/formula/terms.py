"""A formula's structure. formulaic does the algebra; our own calls are taken apart here, never evaluated."""

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import combinations, pairwise

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Token

from ssanova.formula.spelling import Spelling
from ssanova.support.errors import SSANOVAError, unknown_name

OPTIONS = {
    "s": ("kind", "period", "nu", "length", "id"),
    "re": (),
    "ped": ("id", "kind", "unrelated", "nu", "length"),
    "kernel": ("id",),
    "offset": (),
}
_NO_SIZE = "The basis grows as the fit needs, so there is no size to choose."
_FOREIGN_OPTIONS = {
    **dict.fromkeys(("k", "df", "n_splines", "nbasis"), _NO_SIZE),
    "by": "Write s(x)*g for a curve in each group.",
    "bs": "Use kind= or period=, or re(g) for a random effect.",
}


@dataclass(frozen=True)
class Factor:
    """One factor of a term, whatever its options. `call` is one of ours, or "" for unpenalised code."""

    call: str
    arguments: tuple[str, ...]
    options: dict[str, str] = field(compare=False)
    label: str = field(compare=False)

    @property
    def smooth(self) -> bool:
        return self.call in ("s", "kernel")

    @property
    def random(self) -> bool:
        return self.call in ("re", "ped")


@dataclass(frozen=True)
class Term:
    factors: tuple[Factor, ...]

    @property
    def label(self) -> str:
        return ":".join(factor.label for factor in self.factors)

    @property
    def smooth(self) -> bool:
        return any(factor.smooth for factor in self.factors)

    @property
    def random(self) -> bool:
        return any(factor.random for factor in self.factors)

    @property
    def unpenalised(self) -> bool:
        return not (self.smooth or self.random)


class Formula:
    """The response, terms and offsets of a formula."""

    def __init__(self, text: str, is_column: Callable[[str], bool], is_module: Callable[[str], bool]) -> None:
        if not isinstance(text, str) or "~" not in text:
            raise SSANOVAError(f'Expected a formula such as "y ~ s(x) + g", but got {text!r:.80}.')
        _refuse_foreign_groups(text)
        self.text, self.spelling = " ".join(text.split()), Spelling()
        parsed = _parsed(self.spelling.hide(text, is_column, is_module).replace("\n", " "), self.spelling)
        left, right = getattr(parsed, "lhs", ()), getattr(parsed, "rhs", ())
        if isinstance(left, tuple) or isinstance(right, tuple) or len(left) != 1 or len(left[0].factors) != 1:
            raise SSANOVAError(
                f"Expected one response before the ~ in {self.text!r}. Wrap arithmetic in I()."
            )
        self.response = self._factor(left[0].factors[0].expr)
        self.intercept = any(str(term) == "1" for term in right)
        written = [self._term(term) for term in right if str(term) != "1"]
        _refuse_two_settings(factor for term in written for factor in term.factors)
        distinct = list({frozenset(term.factors): term for term in written}.values())
        self.offsets = [term.factors[0] for term in distinct if term.factors[0].call == "offset"]
        self.terms = [term for term in distinct if term.factors[0].call != "offset"]
        self.factors = list(dict.fromkeys(factor for term in self.terms for factor in term.factors))
        for term in distinct:
            self._check_interaction(term)

    def find(self, label: object) -> int:
        """The position of a term among the terms, then the offsets; -1 for the constant."""
        terms = self.terms + [Term((offset,)) for offset in self.offsets]
        labels = [term.label for term in terms]
        if label in labels:
            return labels.index(str(label))
        if str(label).strip() in ("1", "Intercept"):
            return -1
        try:
            code = self.spelling.hide(
                str(label), {*self.spelling.columns.values()}.__contains__, lambda _: False
            )
            (asked,) = [self._term(term).factors for term in _parsed(f"0 + {code}", self.spelling)]
        except ValueError:
            asked = ()
        for position, term in enumerate(terms):
            own = {factor: factor.options for factor in term.factors}
            if set(asked) == set(own) and all(f.options.items() <= own[f].items() for f in asked):
                return position
        raise unknown_name("term", label, ["1", *labels])

    def has_term(self, factors: Iterable[Factor]) -> bool:
        """Whether a term has just these factors. s(x) holds the linear x, so it may stand for it."""
        wanted = set(factors)
        for term in self.terms:
            own = {
                f if f in wanted or f.call != "s" else Factor("", f.arguments, {}, "") for f in term.factors
            }
            if own == wanted:
                return True
        return False

    def _term(self, term: formulaic.parser.types.Term) -> Term:
        for factor in term.factors:
            if factor.eval_method.value == "literal":
                raise SSANOVAError(
                    f"{factor.expr} is not a variable. Wrap arithmetic in I(), as in I(2 * x)."
                )
        return Term(tuple(dict.fromkeys(self._factor(factor.expr) for factor in term.factors)))

    def _factor(self, code: str) -> Factor:
        try:
            node = ast.parse(code, mode="eval").body
        except SyntaxError:
            raise SSANOVAError(f"Cannot read {self.spelling.show(code)!r} in the formula.") from None
        label = self.spelling.show(ast.unparse(node))
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in OPTIONS):
            return Factor("", (ast.unparse(node),), {}, label)
        call, options = node.func.id, {str(k.arg): ast.unparse(k.value) for k in node.keywords}
        for name in options.keys() - OPTIONS[call]:
            if name in _FOREIGN_OPTIONS or not OPTIONS[call]:
                raise SSANOVAError(f"{label} has no option {name}=. {_FOREIGN_OPTIONS.get(name, '')}".strip())
            raise unknown_name(f"option in {label}:", name, OPTIONS[call])
        arguments = tuple(ast.unparse(argument) for argument in node.args)
        if not arguments or (len(arguments) > 1 and call != "s"):
            raise SSANOVAError(f"{label} needs one variable, then any options by name.")
        return Factor(call, arguments, options, label)

    def _check_interaction(self, term: Term) -> None:
        if len(term.factors) == 1:
            return
        for factor in term.factors:
            if factor.call in ("ped", "offset"):
                raise SSANOVAError(f"{factor.label} cannot enter an interaction, as it does in {term.label}.")
        if not term.smooth:
            return
        # Nested groupings count as one factor, and a curve for each subject needs no group of its own.
        subjects = [tuple(f for f in term.factors if f.random)] if term.random else []
        pieces = [(f,) for f in term.factors if not f.random] + subjects
        for fewer in combinations(pieces, len(pieces) - 1):
            lower = Term(sum(fewer, ()))
            if not self.has_term(lower.factors):
                crossed = "*".join(factor.label for factor in term.factors)
                raise SSANOVAError(
                    f"{term.label} is only the part that its lower-order terms leave, and {lower.label} is "
                    f"not in the model. Write {crossed} to include them."
                )


_algebra = lru_cache(maxsize=256)(formulaic.Formula)  # Refits and cross-validation repeat their formulas.


def _parsed(code: str, spelling: Spelling) -> formulaic.Formula:
    try:
        _refuse_traps(code, spelling)
        return _algebra(code)
    except SyntaxError:
        reason = "a factor is not valid Python. Wrap a chain of calls in I()."
    except (FormulaicError, TypeError) as error:
        reason = spelling.show(str(error).splitlines()[0])
    raise SSANOVAError(f"Cannot read the formula {spelling.show(code)!r}: {reason}")


def _refuse_traps(code: str, spelling: Spelling) -> None:
    """Refuse what the algebra would quietly drop, and the operators that have no meaning here."""
    if not re.search(r"\*\*|[-^.|]", code):
        return
    for before, after in pairwise(tokenize(code)):
        written = spelling.show(before.token)
        if after.token in ("**", "^") and before.kind in (Token.Kind.NAME, Token.Kind.PYTHON):
            raise SSANOVAError(f"In a formula, a power of {written} is {written}. Write I({written}**2).")
        if before.token == "-" and after.token.startswith("offset("):
            raise SSANOVAError("A minus removes a term. To subtract an offset, write + offset(-x).")
        if after.token == "." or (after.kind is Token.Kind.OPERATOR and "." in after.token):
            raise SSANOVAError("A formula must name its columns: the dot for all others is not supported.")
        if after.token in ("|", "||"):
            raise SSANOVAError("A formula has no | operator. For a random intercept, write re(g).")


def _refuse_foreign_groups(text: str) -> None:
    """Show how to write the random effects of lme4, and groupings crossed inside one re()."""
    if found := re.search(r"\bre\(\s*(\w+)\s*[:,]\s*(\w+)\s*\)", text):
        raise SSANOVAError(
            f"re() takes one variable. For each pair of levels, write re({found[1]}):re({found[2]})."
        )
    found = re.search(r"[~+]\s*(\(([^()|`'\"]*)\|+([^()]*)\))", text)
    if found:
        group, slopes = found[3].strip(), re.findall(r"[^\W\d][\w.]*", found[2])
        random = "/".join(f"re({name.strip()})" for name in group.split("/")).replace(":", "):re(")
        remedy = " + ".join([random] + [f"{slope}:{random}" for slope in slopes])
        raise SSANOVAError(f"{found[1]} is lme4's syntax. Write {remedy}.")


def _refuse_two_settings(factors: Iterable[Factor]) -> None:
    seen: dict[Factor, Factor] = {}
    for factor in factors:
        first = seen.setdefault(factor, factor)
        if {"kind": "'cubic'", **first.options} != {"kind": "'cubic'", **factor.options}:
            raise SSANOVAError(
                f"{first.label} and {factor.label} smooth one variable in two ways. Write it the same way "
                "everywhere, or copy the column under another name."
            )
