"""From a seed to a case."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from benchmarks.sweep.case import Case
from benchmarks.sweep.covariates import COVARIATES
from benchmarks.sweep.effects import Effect, Study, standardised
from benchmarks.sweep.features import Choices, Feature
from benchmarks.sweep.options import OPTIONS
from benchmarks.sweep.responses import FAMILIES, LINKS, NOISES, Law
from benchmarks.sweep.terms import TERMS

# The ranges meet where a solver is likely to change its ways.
_SIZES = {
    f"n<={high}": Feature(weight, (low, high))
    for low, high, weight in [
        (30, 60, 10),
        (61, 200, 40),
        (201, 600, 34),
        (601, 999, 7),
        (1001, 1400, 4),
        (2400, 2999, 1),
        (3001, 3500, 1),
        (4400, 4999, 0.5),
        (5001, 5600, 0.5),
        (7200, 7999, 0.35),
        (8001, 9000, 0.35),
        (26_000, 29_999, 0.15),
        (30_001, 40_000, 0.15),
    ]
}
_SHAPES = {"rough": Feature(0.25, None), "offset": Feature(0.08, None)}
_TERM_COUNTS, _NULL_CHANCE = (1, 1, 2, 2, 3), 0.12

_TABLES = (_SIZES, FAMILIES, LINKS, NOISES, _SHAPES, TERMS, COVARIATES, OPTIONS)
NAMES = {word for table in _TABLES for name, line in table.items() for word in (name, *line.tags.split())}
# What version 0.1.0 lacks.
UNRELEASED = (
    *("scale", "quasipoisson", "quasibinomial", "freq_weights", "sampling_weights", "robust", "cluster"),
    *("link", "df", "max_df", "by", "season", "constant"),
    *("factor-slopes", "independent-curves", "kernel-function", "twins", "maternal", "line*ped", "cubic*ped"),
    *("qple_given", "series-across-groups"),
)


def draw_case(seed: int) -> Case:
    rng, choices = np.random.default_rng(seed), Choices(seed)
    n = choices.rows = int(rng.integers(*choices.one_of(_SIZES, "size"), endpoint=True))
    family, link = choices.one_of(FAMILIES, "family"), choices.one_of(LINKS, "link")
    noise = choices.one_of(NOISES, "noise")
    choices.some_of(_SHAPES)

    centre, dispersion = float(rng.choice(link.centres)), float(rng.choice(family.dispersions))
    trials = rng.integers(1, rng.choice([5, 30, 300]), n) if "trials" in choices else np.ones(n, int)
    low, typical, high = link.inverse(centre + link.spread * np.array([-1.0, 0, 1]))
    noise_variance = noise(Law(rng, np.full(1000, typical), rng.choice(trials, 1000), dispersion)).var()

    # A binary response says less than a number, so it bears fewer terms.
    usable_rows = n // 2 if "bernoulli" in choices else n
    count = min(rng.choice(_TERM_COUNTS), max(1, usable_rows // 25))
    study = Study(choices, rng, n * ((high - low) / 2) ** 2 / noise_variance / count, usable_rows // count)
    builders = [choices.one_of(TERMS, f"term {slot}", study.rows_per_term) for slot in range(count)]
    effect = reduce(operator.add, (_sometimes_null(build, study) for build in builders))

    data, formula = pd.DataFrame(study.columns), f"y ~ {effect.text}"
    linear = centre + link.spread * standardised(effect.values)
    if "offset" in choices:
        data["known"] = link.spread * rng.uniform(-0.7, 0.7, n)
        linear, formula = linear + data["known"].to_numpy(), f"{formula} + offset(known)"
    mean = link.inverse(linear)
    data = data.assign(origin=np.arange(n), trials=trials, true_mean=mean, drawn_mean=mean)

    case = Case(study, effect, formula, data, family, dispersion, noise, {"family": family.name})
    data["y"] = case.responses()
    if link.name:
        case.options["link"] = link.name
    if "trials" in choices:
        case.options["weights"] = "trials"
    for apply in choices.some_of(OPTIONS):
        apply(case)
    return case


def _sometimes_null(build: Callable[[Study], Effect], study: Study) -> Effect:
    effect = build(study)
    return replace(effect, values=standardised(effect.values) * (study.rng.random() > _NULL_CHANCE))
