"""The table of smoothing parameters, written and read back."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ssanova.basis.kernels import KERNELS
from ssanova.basis.kernels.kernel import Shape
from ssanova.basis.smoothness import Smoothness
from ssanova.basis.tensor import Part, Product
from ssanova.fitting.learning import following, leaders
from ssanova.formula.terms import Factor, Formula
from ssanova.solver.search import ACCEPTABLE
from ssanova.structure.design import RESIDUAL, Design, Space
from ssanova.structure.smoothness import Choice, Choices, flexible_subspaces
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, check_choice, listing


class Given(NamedTuple):
    """A user's smoothing parameters, in the model's order."""

    rho: Array
    ranks: Array
    rows: pd.DataFrame


def tuned_parts(space: Space) -> list[tuple[Product, Part]]:
    """The parts that have a smoothing parameter, in its order."""
    return [(product, part) for product in space.products for part in product.parts if part.subspace >= 0]


def subspace_table(space: Space, formula: Formula) -> pd.DataFrame:
    """Each subspace's label and term."""
    labels, terms = [], []
    for product, part in tuned_parts(space):
        term = "residual" if product.term == RESIDUAL else formula.terms[product.term].label
        split = [len({other.smooth[f] for other in product.parts}) > 1 for f in range(len(part.smooth))]
        words = [
            "smooth" if smooth else "linear" for smooth, both in zip(part.smooth, split, strict=True) if both
        ]
        words += [str(part.skip + 1)] * (
            part.lone and sum(o.smooth == part.smooth for o in product.parts) > 1
        )
        alone = sum(other.subspace >= 0 for other in product.parts) == 1
        labels.append(term if alone else f"{term} [{_joined(words) or 'rest'}]")
        terms.append(term)
    return pd.DataFrame({"term": terms}, index=pd.Index(labels, name="subspace"))


def _joined(words: list[str]) -> str:
    return "".join((" " if word.isdigit() else " x ") + word for word in words).removeprefix(" x").strip()


def shape_columns(space: Space, formula: Formula, shapes: Mapping[Factor, Shape]) -> dict[str, list[float]]:
    """The Matérn order and length, in the row of each such factor's main effect."""
    terms = [() if p.term == RESIDUAL else formula.terms[p.term].written for p, _ in tuned_parts(space)]
    found = [shapes.get(factors[0]) if len(factors) == 1 else None for factors in terms]
    return {name: [getattr(shape, name, np.nan) for shape in found] for name in Shape._fields if shapes}


def given_shape(table: pd.DataFrame, factor: Factor) -> dict[str, float]:
    """What a user's table says of a Matérn factor."""
    row = table[table["term"] == factor.label]
    return {
        name: float(row[name].iloc[0]) for name in Shape._fields if name in row and row[name].notna().any()
    }


def check_table(table: Any) -> None:
    if not isinstance(table, pd.DataFrame) or not {"term", "lambda"} <= set(table.columns):
        raise SSANOVAError(
            "smoothing= takes a table as fit.smoothing() returns it, with 'term' and 'lambda'."
        )
    learnt = ["smoothness", *Smoothness._fields]
    if 0 < len(absent := [name for name in learnt if name not in table]) < len(learnt):
        raise SSANOVAError(f"The table in smoothing= has a learnt smoothness, but lacks {listing(absent)}.")
    if not absent and table.loc[table["taper"].notna() & (table["taper"] != 0), learnt[1:3]].isna().any(
        axis=None
    ):
        raise SSANOVAError("In smoothing=, a row with a 'taper' needs its 'focus' and 'reach'.")
    orders = sorted({order for kernel in KERNELS.values() for order in kernel.orders})
    demands: dict[str, tuple[str, Callable[[pd.Series], pd.Series]]] = {
        **dict.fromkeys(["lambda", "rank", "length"], ("positive", lambda numbers: numbers > 0)),
        "reach": ("positive and finite", lambda numbers: numbers.between(0, np.inf, "neither")),
        **dict.fromkeys(["taper", "correlation"], ("from 0 to 2", lambda numbers: numbers.between(0, 2))),
        "focus": ("a number", np.isfinite),
        "nu": (f"one of {listing(orders)}", lambda numbers: numbers.isin(orders)),
    }
    for name in table.columns.intersection(demands):
        wanted, is_valid = demands[name]
        valid = is_valid(pd.to_numeric(table[name], errors="coerce"))
        if len(wrong := table[name][~valid & (table[name].notna() | (name == "lambda"))]):
            raise SSANOVAError(f"In smoothing=, {name!r} must be {wanted}, not {listing(wrong)}.")


def read_table(table: pd.DataFrame, space: Space, formula: Formula) -> Given:
    """Rows are matched by subspace or, in a table without those labels, by term and then in order."""
    expected = subspace_table(space, formula)
    table = table.set_index("subspace") if "subspace" in table else table
    terms, wanted = table["term"].astype(str).tolist(), expected["term"].tolist()
    if sorted(map(str, table.index)) == sorted(expected.index):
        table = table.loc[expected.index]
    elif sorted(terms) == sorted(wanted):
        table = table.iloc[np.argsort([wanted.index(term) for term in terms], kind="stable")]
    else:
        raise SSANOVAError(
            f"smoothing= has rows for {listing(terms)}, but the model has {listing(expected.index)}. Use the "
            "formula and the select= of the fit that it came from."
        )
    ranks = table["rank"].fillna(0).to_numpy(int) if "rank" in table else np.zeros(len(table), int)
    return Given(np.log(table["lambda"].to_numpy(float)), ranks, table)


def smoothness_columns(
    design: Design, choices: Choices, edf: Array, coders: Mapping[Any, Any]
) -> dict[str, Any]:
    """What was learnt, in words and, where a subspace leads, in numbers."""
    if not choices:
        return {}
    subspaces, count = flexible_subspaces(design), len(design.ranks)
    leading = leaders(subspaces)
    led = {key: choices[j][0] for key, j in leading.items()}
    words, numbers = [""] * count, np.full((count, len(Smoothness._fields)), np.nan)
    for subspace in subspaces:
        j, prior = subspace.number, choices[subspace.number][0]
        if j in leading.values():
            words[j] = _in_words(prior, coders[subspace.keys[0]]) if edf[j] > ACCEPTABLE else "does not bend"
            numbers[j] = prior if prior.taper else prior._replace(focus=np.nan, reach=np.nan)
        else:
            words[j] = next(name for name, own in following(subspace, led).items() if own == choices[j])
    return {"smoothness": words} | dict(zip(Smoothness._fields, numbers.T, strict=True))


def _in_words(prior: Smoothness, coder: Any) -> str:
    where = f"bends most near {coder.shown(prior.focus, prior.reach)}" if prior.taper else "even"
    return f"{where}, {'smooth' if prior.correlation else 'may turn sharply'}"


def is_learnt(table: pd.DataFrame, factor: Factor, formula: Formula) -> bool:
    """Whether a table gives a factor a learnt smoothness, in the first term that has the factor."""
    first = next(term.label for term in formula.terms if factor in term.factors)
    return "smoothness" in table and table["smoothness"][table["term"] == first].fillna("").any()


def given_choices(design: Design, rows: pd.DataFrame) -> Choices:
    """The smoothness in a table's rows. A blank stands for the classical spline's."""
    subspaces, numbers = flexible_subspaces(design), rows.reindex(columns=list(Smoothness._fields))
    leading = leaders(subspaces)
    led = {key: Smoothness(**numbers.iloc[j].dropna().astype(float)) for key, j in leading.items()}
    choices: dict[int, Choice] = {j: (led[key],) for key, j in leading.items()}
    for subspace in (subspace for subspace in subspaces if subspace.number not in choices):
        named, word = following(subspace, led), rows["smoothness"].iloc[subspace.number]
        if not (pd.isna(word) or word == ""):
            check_choice(f"smoothness in smoothing= for {rows['term'].iloc[subspace.number]}:", word, named)
        choices[subspace.number] = named.get(word, (Smoothness(),) * len(subspace.keys))
    return choices
