"""A formula's structure. formulaic does the algebra; our own calls are taken apart here, never evaluated."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import combinations, product

import formulaic

from ssanova.formula.algebra import expanded, refuse_foreign_groups
from ssanova.formula.spelling import OTHERS, Spelling, UnknownColumn, with_dots
from ssanova.support.errors import SSANOVAError, listing, unknown_name

FREEDOM_OPTIONS = ("df", "max_df")
OPTIONS = {
    "s": ("kind", "period", "nu", "length", "id", "by", "smoothness", *FREEDOM_OPTIONS),
    "re": ("correlated",),
    "ped": ("id", "kind", "unrelated", "nu", "length", "correlated"),
    "kernel": ("id",),
    "offset": (),
}
_NO_SIZE = "The basis grows as the fit needs, so there is no size to choose. To bound the edf, pass max_df=."
_FOREIGN_OPTIONS = {
    **dict.fromkeys(("k", "n_splines", "nbasis"), _NO_SIZE),
    "bs": "Use kind= or period=, or re(g) for a random effect.",
}


@dataclass(frozen=True)
class Factor:
    """One factor of a term. `call` is one of ours, or "" for unpenalised code.

    Of the options, only `period`, `by` and `id` make another factor of the same variable. They are held as
    code.
    """

    call: str
    arguments: tuple[str, ...]
    options: dict[str, str] = field(compare=False)
    label: str = field(compare=False)
    period: str | None = None
    by: str | None = None
    id: str | None = None
    correlated: bool = field(default=True, compare=False)

    @property
    def smooth(self) -> bool:
        return self.call in ("s", "kernel")

    @property
    def random(self) -> bool:
        return self.call in ("re", "ped")


@dataclass(frozen=True)
class Term:
    """A product of factors. Those of s(x, by=z) are the curve and then its `multiplier`, z."""

    factors: tuple[Factor, ...]
    multiplier: Factor | None = None

    @property
    def written(self) -> tuple[Factor, ...]:
        """The factors that the formula crosses."""
        return tuple(factor for factor in self.factors if factor != self.multiplier)

    @property
    def label(self) -> str:
        return ":".join(factor.label for factor in self.written)

    @property
    def smooth(self) -> bool:
        return any(factor.smooth for factor in self.factors)

    @property
    def random(self) -> bool:
        return any(factor.random for factor in self.factors)

    @property
    def component(self) -> bool:
        """Whether it is a variance component."""
        return self.random or any(factor.call == "kernel" for factor in self.factors)

    @property
    def unpenalised(self) -> bool:
        return not (self.smooth or self.random)


class Formula:
    """The response, terms and offsets of a formula."""

    def __init__(
        self,
        text: str,
        is_column: Callable[[str], bool],
        is_module: Callable[[str], bool],
        spelling: Spelling | None = None,
    ) -> None:
        if not isinstance(text, str) or "~" not in text:
            raise SSANOVAError(f'Expected a formula such as "y ~ s(x) + g", but got {text!r:.80}.')
        refuse_foreign_groups(text)
        self.text, self.spelling = " ".join(text.split()), spelling or Spelling()
        parsed = expanded(self.spelling.hide(text, is_column, is_module).replace("\n", " "), self.spelling)
        left, right = getattr(parsed, "lhs", ()), getattr(parsed, "rhs", ())
        if isinstance(left, tuple) or isinstance(right, tuple) or len(left) != 1 or len(left[0].factors) != 1:
            raise SSANOVAError(
                f"Expected one response before the ~ in {self.text!r}. Wrap arithmetic in I()."
            )
        self.response = self._factor(left[0].factors[0].expr)
        self.intercept = any(str(term) == "1" for term in right)
        written = [self._term(term) for term in right if str(term) != "1"]
        _refuse_two_settings(factor for term in written for factor in term.factors)
        self._by_factors: dict[frozenset[Factor], Term] = {}
        for term in written:
            if frozenset(term.factors) not in self._by_factors or _freedom(term.factors[0]):
                self._by_factors[frozenset(term.factors)] = term
        for term in written:
            if _is_line_of_a_curve(term, written):
                self._by_factors.pop(frozenset(term.factors), None)
        distinct = list(self._by_factors.values())
        self.offsets = [term.factors[0] for term in distinct if term.factors[0].call == "offset"]
        self.terms = [term for term in distinct if term.factors[0].call != "offset"]
        self.factors = list(dict.fromkeys(factor for term in self.terms for factor in term.factors))
        for term in distinct:
            self._check_interaction(term)
            self._refuse_repeated_curve(term)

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
            (asked,) = [self._term(term).written for term in expanded(f"0 + {code}", self.spelling)]
        except ValueError:
            asked = ()
        fitting = [position for position, term in enumerate(terms) if _may_name(asked, term.written)]
        found = [position for position in fitting if set(terms[position].written) == set(asked)] or fitting
        if len(found) > 1:
            raise SSANOVAError(
                f"The term {label!r} is ambiguous. Choose from: {listing([labels[k] for k in found])}."
            )
        if not found:
            raise unknown_name("term", label, ["1", *labels])
        return found[0]

    def reduced(self, text: object) -> "Formula":
        """Another formula in the same columns. Its left side may be empty, and a dot is this right side."""
        left, _, right = self.text.partition("~")
        if isinstance(text, str):
            text = with_dots(
                re.sub(r"^\s*\.?\s*~", lambda _: f"{left}~", text), lambda _: f"({right.strip()})"
            )
        columns = {*self.spelling.columns.values()}
        try:
            return Formula(text, columns.__contains__, lambda name: name == "np", deepcopy(self.spelling))  # type: ignore[arg-type]
        except UnknownColumn as error:
            raise unknown_name("column of the fit:", error.args[0], columns) from None

    def has_term(self, factors: Iterable[Factor]) -> bool:
        """Whether a term has just these factors. s(x) holds the linear x, so it may stand for it."""
        choices = [
            [wanted] + [f for f in self.factors if not wanted.call and _smooths(f, wanted.arguments)]
            for wanted in factors
        ]
        candidates = map(frozenset, product(*choices))
        return any(len(chosen) == len(choices) and chosen in self._by_factors for chosen in candidates)

    def without_multiplier(self, term: Term) -> str:
        """How the curve of s(x, by=z) is written alone."""
        curve = term.factors[0]
        options = [f"{name}={code}" for name, code in curve.options.items() if name != "by"]
        return self.spelling.show(f"s({', '.join([*curve.arguments, *options])})")

    def _term(self, term: formulaic.parser.types.Term) -> Term:
        for factor in term.factors:
            if factor.eval_method.value == "literal":
                raise SSANOVAError(
                    f"{factor.expr} is not a variable. Wrap arithmetic in I(), as in I(2 * x)."
                )
        factors = tuple(dict.fromkeys(self._factor(factor.expr) for factor in term.factors))
        for curve in (factor for factor in factors if factor.by is not None):
            if len(factors) > 1:
                raise SSANOVAError(
                    f"{curve.label} cannot enter an interaction, as it does in {Term(factors).label}. Cross "
                    "the variable in by= too, as in s(x)*z*g."
                )
            multiplier = self._factor(str(curve.by))
            if multiplier.call:
                raise SSANOVAError(f"by= in {curve.label} takes a numeric variable, not {multiplier.label}.")
            return Term((curve, multiplier), multiplier)
        return Term(factors)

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
            if name in _FOREIGN_OPTIONS or call in ("re", "offset"):
                raise SSANOVAError(f"{label} has no option {name}=. {_FOREIGN_OPTIONS.get(name, '')}".strip())
            raise unknown_name(f"option in {label}:", name, OPTIONS[call])
        arguments = tuple(ast.unparse(argument) for argument in node.args)
        if not arguments or (len(arguments) > 1 and call != "s"):
            raise SSANOVAError(f"{label} needs one variable, then any options by name.")
        if options.keys() >= set(FREEDOM_OPTIONS):
            raise SSANOVAError(f"{label} takes df= or max_df=, but not both.")
        if (correlated := options.pop("correlated", "True")) not in ("True", "False"):
            raise SSANOVAError(f"correlated= in {label} is True or False.")
        period, by, id = map(options.get, ("period", "by", "id"))
        return Factor(call, arguments, options, label, period, by, id, correlated == "True")

    def _refuse_repeated_curve(self, term: Term) -> None:
        if term.multiplier is None:
            return
        crossed = frozenset([replace(term.factors[0], by=None), term.multiplier])
        if crossed in self._by_factors:
            raise SSANOVAError(
                f"{term.label} and {self._by_factors[crossed].label} are the same curve. Remove one."
            )

    def _check_interaction(self, term: Term) -> None:
        if len(term.written) == 1:
            return
        for factor in term.factors:
            main = self._by_factors.get(frozenset([factor]))
            if _freedom(factor) and (main is None or not _freedom(main.factors[0])):
                raise SSANOVAError(
                    f"Degrees of freedom belong to a main effect, but {factor.label} is only in "
                    f"{term.label}. Give them to the main effect, or remove them."
                )
            if factor.call == "offset" or (factor.call == "ped" and sum(f.random for f in term.factors) > 1):
                raise SSANOVAError(f"{factor.label} cannot enter the interaction {term.label}.")
        if not term.smooth or OTHERS in self.spelling.columns.values():
            return
        # Nested groupings count as one factor, and a curve for each subject needs no group of its own.
        subjects = [tuple(f for f in term.factors if f.random)] if term.random else []
        pieces = [(f,) for f in term.factors if not f.random] + subjects
        for fewer in combinations(pieces, len(pieces) - 1):
            lower = Term(sum(fewer, ()))
            if not self.has_term(lower.factors):
                crossed = "*".join(Term(piece).label for piece in pieces)
                raise SSANOVAError(
                    f"{term.label} is only the part that its lower-order terms leave, and {lower.label} is "
                    f"not in the model. Write {crossed} to include them."
                )


def _smooths(factor: Factor, arguments: tuple[str, ...]) -> bool:
    return factor.call == "s" and factor.arguments == arguments and factor.by is None


def _is_line_of_a_curve(term: Term, terms: list[Term]) -> bool:
    """Whether a term is the x that x*re(g) brings, where a cubic s(x) already holds it."""
    line = term.factors[0]
    if len(term.factors) > 1 or line.call:
        return False
    mains = [other.factors[0] for other in terms if len(other.factors) == 1]
    cubic = [f for f in mains if f.period is None and f.options.get("kind", "'cubic'") == "'cubic'"]
    has_slopes = any(other.random and line in other.factors for other in terms)
    return has_slopes and any(_smooths(factor, line.arguments) for factor in cubic)


def _freedom(factor: Factor) -> dict[str, str]:
    return {name: code for name, code in factor.options.items() if name in FREEDOM_OPTIONS}


def _may_name(asked: tuple[Factor, ...], own: tuple[Factor, ...]) -> bool:
    """Whether a label's factors are a term's own, with some options left out."""
    if Counter((f.call, f.arguments) for f in asked) != Counter((f.call, f.arguments) for f in own):
        return False
    return all(
        any(f.arguments == o.arguments and f.options.items() <= o.options.items() for o in own) for f in asked
    )


def _refuse_two_settings(factors: Iterable[Factor]) -> None:
    """Degrees of freedom may be left out where a factor is repeated, as they belong to its main effect."""
    seen: dict[Factor, Factor] = {}
    for factor in factors:
        first = seen.setdefault(factor, factor)
        stated = _freedom(first) or _freedom(factor)
        defaults = {"kind": "'cubic'", **stated}
        if defaults | first.options != defaults | factor.options:
            raise SSANOVAError(
                f"{first.label} and {factor.label} smooth one variable in two ways. Write it the same way "
                "everywhere."
            )
        if _freedom(factor):
            seen[factor] = factor
