"""formulaic's algebra of terms, and the refusal of what it would misread or take too long over."""

import re
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from math import comb, prod

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import ASTNode, Token

from ssanova.formula.spelling import Spelling
from ssanova.solver.layout import MAX_DENSE
from ssanova.support.errors import SSANOVAError

_MOST_PRODUCTS = 2_000_000  # formulaic forms every ordered product in a power, about 100,000 a second.
_PARENTHESES = r"\((?:[^()]|\([^()]*\))*\)"
_LME4_TERM = re.compile(rf"[~+]\s*(\(((?:[^()|`'\"]|{_PARENTHESES})*)\|+([^()]*)\))")


def expanded(code: str, spelling: Spelling) -> formulaic.Formula:
    """The terms of a formula whose columns are under their aliases."""
    try:
        _refuse_traps(code, spelling)
        return _algebra(code)
    except SyntaxError:
        reason = "a factor is not valid Python. Wrap a chain of calls in I()."
    except (FormulaicError, TypeError) as error:
        reason = spelling.show(str(error).splitlines()[0])
    raise SSANOVAError(f"Cannot read the formula {spelling.show(code)!r}: {reason}")


@lru_cache(maxsize=256)  # Refits and cross-validation repeat their formulas.
def _algebra(code: str) -> formulaic.Formula:
    if "*" in code or "^" in code:
        _count_terms(DefaultFormulaParser().get_ast(code))
    return formulaic.Formula(code)


def operator_positions(text: str, symbol: str) -> list[int]:
    """Where a character is an operator of the formula, and not part of a call or of a quoted name."""
    found: list[int] = []
    with suppress(FormulaicError):  # Reading the formula reports it.
        for token in tokenize(text):
            if token.kind is Token.Kind.OPERATOR:
                span = range(token.source_start or 0, (token.source_end or 0) + 1)
                found += [position for position in span if text[position] == symbol]
    return found


def _count_terms(node: ASTNode | Token) -> int:
    """The most terms that a part of a formula can expand to. Refuses a product with too many."""
    if not isinstance(node, ASTNode):
        return 1
    symbol, counts = node.operator.symbol, [_count_terms(argument) for argument in node.args]
    if symbol in ("**", "^") and str(node.args[1]).isdigit():
        order = min(int(str(node.args[1])), 64)
        count, products = sum(comb(counts[0], k + 1) for k in range(order)), counts[0] ** order
    elif symbol in ("*", ":"):
        count = products = prod(counts) + sum(counts) * (symbol == "*")
    else:
        return counts[0] if symbol == "-" else sum(counts)
    if count > MAX_DENSE or products > _MOST_PRODUCTS:
        size, limit, what = (
            (count, MAX_DENSE, "terms") if count > MAX_DENSE else (products, _MOST_PRODUCTS, "products")
        )
        raise SSANOVAError(
            f"The formula expands to {size:,} {what} or more; the limit is {limit:,}. For main effects and "
            "pairs only, write (a + b + c)**2."
        )
    return count


def _refuse_traps(code: str, spelling: Spelling) -> None:
    """Refuse what the algebra would quietly drop, and the operators that have no meaning here."""
    if not re.search(r"\*\*|[-^.|]", code):
        return
    tokens = [Token(), *tokenize(code)]
    for position, (before, after) in enumerate(pairwise(tokens)):
        written = spelling.show(before.token)
        if after.token in ("**", "^") and before.kind in (Token.Kind.NAME, Token.Kind.PYTHON):
            power = [token.token for token in tokens[position + 2 :][:1] if token.kind is Token.Kind.VALUE]
            remedy = f"Write I({written}**{power[0]})." if power else "Wrap arithmetic in I()."
            raise SSANOVAError(f"In a formula, a power of {written} is {written}. {remedy}")
        if before.token == "-" and after.token.startswith("offset("):
            raise SSANOVAError("A minus removes a term. To subtract an offset, write + offset(-x).")
        if after.token == "." or (after.kind is Token.Kind.OPERATOR and "." in after.token):
            raise SSANOVAError("The dot for all other columns stands alone after the ~, or as s(.).")
        if after.token in ("|", "||"):
            raise SSANOVAError(
                "A formula has no | operator. Write re(g) for random intercepts, and x:re(g) for slopes."
            )


def refuse_foreign_groups(text: str) -> None:
    """Show how to write the random effects of lme4, and groupings crossed inside one re()."""
    if found := re.search(r"\bre\(\s*(\w+)\s*[:,]\s*(\w+)\s*\)", text):
        raise SSANOVAError(
            f"re() takes one variable. For each pair of levels, write re({found[1]}):re({found[2]})."
        )
    if found := re.search(r"\bre\(\s*([^\W\d]\w*)\s*([/*])\s*([^\W\d]\w*)\s*\)", text):
        raise SSANOVAError(
            f"re() takes one variable. Write re({found[1]}){found[2]}re({found[3]}), or wrap arithmetic "
            "in I()."
        )
    if found := _LME4_TERM.search(text):
        random = re.sub(r"[\w.]+", r"re(\g<0>)", "".join(found[3].split()))
        random = f"({random})" if "/" in random else random
        effects = [str(term) for term in expanded(found[2], Spelling())]
        remedy = " + ".join(random if effect == "1" else f"{effect}:{random}" for effect in effects)
        raise SSANOVAError(f"{found[1]} is lme4's syntax. Write {remedy}.")
