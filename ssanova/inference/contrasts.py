"""One setting of some variables against another: a contrast, or a term against a reference value."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from ssanova.families import LINK_SCALE, LINKS
from ssanova.formula.columns import kind_of, meaning_of, numbers_meaning
from ssanova.inference.adjusted import Averages, Population, through_link, warn_of_extrapolation
from ssanova.inference.fitted import Fitted
from ssanova.inference.grids import (
    check_variable,
    effect_at,
    id_columns,
    is_discrete,
    shown_factors,
    term_grid,
)
from ssanova.inference.prediction import Prediction
from ssanova.support.errors import SSANOVAError, check_choice, listing

_MOST_ENTRIES = 10_000_000  # Of the design rows on each side of a contrast.


def contrast_table(
    fitted: Fitted, a: Any, b: Any, kind: str, which: str | None, alpha: float
) -> pd.DataFrame:
    """The setting `a` against `b`, with the other variables averaged over the data."""
    check_choice("kind", kind, ("difference", "ratio"))
    check_choice("which", which, (None, "mean", "linear"))
    sides, family = [_setting(fitted, a, "a"), _setting(fitted, b, "b")], fitted.family
    if kind == "ratio" and fitted.response_is_logged:
        if which == "mean":
            raise SSANOVAError(
                'The response is a logarithm. Remove which="mean", for a ratio of geometric means.'
            )
    elif kind == "ratio" and which != "mean" and family.link.ratio is None:
        raise SSANOVAError(
            f"Under the {family.link.name} link, a difference is not the log of a ratio. For the ratio of "
            f'the adjusted means of {fitted.reader.response.name}, pass which="mean".'
        )
    inner = family if which == "mean" else LINK_SCALE
    link = LINKS["log" if (kind, which) == ("ratio", "mean") else "identity"]
    population, frame = _both_sides(
        fitted, sides, whole=which == "mean" and (kind == "ratio" or not inner.quadratic)
    )
    locations = population.locations(frame, 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        found = Averages(locations, population.components, inner, link, [1, -1])
    if np.isnan(found.estimates[0]):
        raise SSANOVAError(
            "The contrast needs a combination of levels that the fitted data lack. Set the other factors too."
            if locations.has_gaps
            else 'A ratio needs two adjusted means above zero. Use kind="difference".'
        )
    distance = abs(found.estimates[0]) / found.errors[0] if found.errors[0] else np.nan
    table = found.table(alpha).assign(pvalue=2 * stdtr(found.freedom, -distance))
    table.index = pd.Index([f"{_describe(sides[0])} vs {_describe(sides[1])}"])
    return exponentiated(table) if kind == "ratio" else table


def _both_sides(fitted: Fitted, sides: list[dict[str, Any]], whole: bool) -> tuple[Population, pd.DataFrame]:
    """The rows under each setting. Unless the `whole` model is needed, terms that cancel are left out."""
    first, second = sides
    changed = {name for name in first | second if first.get(name) != second.get(name)}
    if not changed:
        raise SSANOVAError(f"A contrast needs two different settings, but both are {first!r}.")
    for name in id_columns(fitted, [factor for factor in fitted.formula.factors if factor.random]):
        if (name in first) != (name in second):
            raise SSANOVAError(f"Name a subject in {name!r} on both sides of the contrast, or on neither.")
    components = [c for c in fitted.labels if whole or changed.intersection(fitted.columns([c]))]
    most = _MOST_ENTRIES // max(fitted.design.dense_count, 100)
    population = Population(fitted, components, first.keys() & second.keys(), most)
    if not changed.intersection(fitted.columns(population.components)) and not whole:
        raise SSANOVAError(f"{listing(sorted(changed))} is in no population term, so the contrast is zero.")
    for side in sides:
        warn_of_extrapolation(fitted, pd.DataFrame([side]))
    return population, pd.concat([population.rows.assign(**side) for side in sides], ignore_index=True)


def _setting(fitted: Fitted, values: Any, role: str) -> dict[str, Any]:
    """A checked dict with one value for each of some variables. Times may come as text."""
    if not isinstance(values, Mapping):
        raise SSANOVAError(f'{role}= maps variables to values, as in {{"bmi": 35}}, but is {values!r:.60}.')
    for name, value in values.items():
        check_variable(fitted, name)
        if pd.api.types.is_list_like(value) or pd.isna(value):
            raise SSANOVAError(f"{role}= takes one value for each variable, but {name!r} has {value!r:.60}.")
    return {name: _like(fitted.column_kinds[name], value) for name, value in values.items()}


def _like(column: pd.Series, value: Any) -> Any:
    if kind_of(column) not in ("date", "duration") or not isinstance(value, str):
        return value
    numbers_meaning(pd.Series([value], name=column.name), meaning_of(column), str(column.name))
    return pd.Timestamp(value) if kind_of(column) == "date" else pd.Timedelta(value)


def _describe(setting: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in setting.items()) or "as observed"


def exponentiated(table: pd.DataFrame) -> pd.DataFrame:
    """An interval frame of logs, as one of ratios."""
    return through_link(table, replace(LINK_SCALE, link=LINKS["log"]))


def references(fitted: Fitted, components: list[int], reference: Any) -> list[dict[str, Any]]:
    """For each component, the reference values of its own variables. A bare value is for the only one."""
    columns = [fitted.reader.columns(shown_factors(fitted, component)) for component in components]
    every = list(dict.fromkeys(name for own in columns for name in own))
    if reference is not None and not isinstance(reference, Mapping):
        names = [name for name in every if len(components) > 1 or not is_discrete(fitted, name)] or every
        if len(names) != 1:
            raise SSANOVAError(
                f"reference={reference!r:.60} could be a value of any of {listing(names)}. Say which, as in "
                f"reference={{{(names or ['x'])[0]!r}: {reference!r:.60}}}."
            )
        reference = {names[0]: reference}
    setting = _setting(fitted, reference or {}, "reference")
    for name in setting.keys() - set(every):
        terms = listing([fitted.labels[component] for component in components])
        raise SSANOVAError(f"reference= sets {name!r}, which is not a variable of {terms}.")
    warn_of_extrapolation(fitted, pd.DataFrame([setting]))
    return [{name: value for name, value in setting.items() if name in own} for own in columns]


def effect_against(
    fitted: Fitted,
    component: int,
    grid: pd.DataFrame,
    reference: Mapping[str, Any],
    weights: Sequence[float] = (),
) -> Prediction:
    """One component at each row of a grid, less its value with some variables at any `reference`.

    With `weights`, each result is that combination of a run of the rows.
    """
    if not reference:
        return effect_at(fitted, component, grid, np.array(weights) if weights else None)
    grid = grid.reset_index(drop=True)
    pairs = pd.concat([grid, grid.assign(**reference)]).sort_index(kind="stable")
    return effect_at(fitted, component, pairs, np.kron(weights or [1], [1.0, -1.0]))


def effect_table(
    fitted: Fitted, component: int, alpha: float, simultaneous: bool, reference: Any, exponentiate: bool
) -> pd.DataFrame:
    """One component on its grid."""
    grid, (setting,) = term_grid(fitted, component), references(fitted, [component], reference)
    table = effect_against(fitted, component, grid, setting).summary_frame(alpha, simultaneous)
    return pd.concat([grid, exponentiated(table) if exponentiate else table], axis=1)
