"""Each kind of term, with its columns and its true effect."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import ssanova as ssa
from benchmarks.sweep.covariates import evenly
from benchmarks.sweep.effects import Effect, Study, standardised
from benchmarks.sweep.features import Feature

Builder = Callable[..., Effect]


def _line(study: Study) -> Effect:
    name, x = study.covariate()
    return Effect(name, standardised(x.values), 1, (x.values,))


def _factor(study: Study) -> Effect:
    levels = study.rng.integers(2, 4 if study.rows_per_term < 200 else 6)
    codes = study.codes(levels)
    values = standardised(study.rng.normal(size=levels)[codes])
    return Effect(study.labels(codes), values, levels - 1, tuple(np.eye(levels)[1:, codes]))


def _shrunk(study: Study, ordered: bool) -> Effect:
    levels = study.rng.integers(3, np.clip(study.rows_per_term // 10, 5, 15))
    codes, steps = study.codes(levels), study.rng.normal(size=levels)
    values = standardised((steps.cumsum() if ordered else steps)[codes])
    return Effect(f"s({study.labels(codes, ordered)})", values, levels - 1)


def _cubic(study: Study, dimensions: float = 1) -> Effect:
    name, x = study.covariate()
    cycles = study.cycles(dimensions, x.most_cycles)
    return Effect(f"s({name})", study.wave(x.position, cycles), study.smooth_df(cycles), (x.values,))


def _linear(study: Study, dimensions: float = 1) -> Effect:
    name, x = study.covariate()
    cycles = study.cycles(dimensions, x.most_cycles)
    return Effect(f"s({name}, kind='linear')", study.wave(x.position, cycles), study.smooth_df(cycles, 1))


def _periodic(study: Study, dimensions: float = 1) -> Effect:
    hours = study.rng.uniform(0, 72, study.n).round(study.rng.choice([0, 6]))
    cycles = np.ceil(study.cycles(dimensions, 6))
    text = f"s({study.add('hour', hours)}, period=24)"
    return Effect(text, study.wave(hours / 24, cycles), study.smooth_df(cycles))


def _limited(study: Study, keyword: str) -> Effect:
    """The bend fades as the information grows, so that 7 degrees of freedom always hold it."""
    name, x = study.covariate()
    bend = min(1, np.sqrt(100 / study.information)) * study.wave(x.position, 0.6)
    return Effect(f"s({name}, {keyword}=7)", standardised(x.values) + bend, 7, (x.values,))


def _by(study: Study) -> Effect:
    curve = _cubic(study)
    name = study.covariates[-1]
    z = study.codes(2) * 1.0 if study.rng.random() < 0.5 else study.rng.normal(1, 0.5, study.n)
    text = f"s({name}, by={study.add('z', z)})"
    return Effect(text, z * (curve.values + 0.5), curve.df + 1, (z, z * curve.free[0]))


def _trend(study: Study, season: bool) -> Effect:
    """The rows are in order of time, so AR(1) errors compete with this term."""
    days = np.linspace(0, 365.25 * study.rng.uniform(3.2, 6.8), study.n)
    name = study.add("date", pd.Timestamp("2015-01-01") + pd.to_timedelta(days, "D").round("min"))
    cycles = study.cycles(1, 1.5)
    trend = Effect(f"s({name})", study.wave(evenly(days).position, cycles), study.smooth_df(cycles), (days,))
    if not season:
        return trend
    return trend + Effect(f"s({name}, period='365.25D')", study.wave(days / 365.25, 1), study.smooth_df(1))


def _surface(study: Study, dimensions: int, kind: str) -> Effect:
    names, xs = zip(*(study.covariate(unit_scale=True) for _ in range(dimensions)), strict=True)
    cycles = study.cycles(dimensions, min(x.most_cycles for x in xs))
    values = standardised(np.prod([study.wave(x.position, cycles) + 0.5 for x in xs], axis=0))
    variables = ", ".join(names)
    if kind == "thin plate":
        planes = tuple(x.values for x in xs)
        return Effect(f"s({variables})", values, study.smooth_df(cycles, 2, dimensions), planes)
    nu = study.rng.choice([0.5, 1.5, 2.5])
    shape = f", nu={nu}, length={2 / cycles:.2g}" if kind == "given" else ""
    df = study.smooth_df(cycles, nu + dimensions / 2, dimensions)
    return Effect(f"s({variables}, kind='matern'{shape})", values, df)


def _sphere(study: Study) -> Effect:
    rng, cycles = study.rng, study.cycles(2)
    lat, lon = np.arcsin(rng.uniform(rng.choice([-1, 0]), 1, study.n)), rng.uniform(-np.pi, np.pi, study.n)
    first, second = study.wave(np.sin(lat) / 2, cycles), study.wave(np.cos(lat) * np.cos(lon) / 2, cycles)
    text = f"s({study.add('lat', np.degrees(lat))}, {study.add('lon', np.degrees(lon))}, kind='sphere')"
    return Effect(text, standardised(first * (second + 0.5)), study.smooth_df(1.5 * cycles, 2, 2))


def _kernel(study: Study) -> Effect:
    count = int(np.clip(study.rows_per_term // 3, 8, 150))
    traits, codes = study.rng.normal(size=(count, 5)), study.codes(count)
    matrix = traits @ traits.T if study.rng.random() < 0.3 else np.exp(-cdist(traits, traits) / 3)
    name = study.add("item", codes, covariate=False)
    study.context[f"K_{name}"] = pd.DataFrame(matrix)
    values = study.rng.multivariate_normal(np.zeros(count), matrix + 1e-9 * np.eye(count), method="cholesky")
    return Effect(f"kernel(K_{name}, id='{name}')", standardised(values[codes]), count)


def _levels(study: Study, text: str, codes: np.ndarray) -> Effect:
    count = codes.max() + 1
    return Effect(text, study.rng.normal(0, 0.7, count)[codes], count)


def _subjects(study: Study, *sizes: int) -> tuple[str, np.ndarray]:
    return study.subjects(max(6, study.n // study.rng.choice(sizes)))


def _intercepts(study: Study) -> Effect:
    name, codes = _subjects(study, 4, 8, 25)
    return _levels(study, f"re({name})", codes)


def _slopes(study: Study) -> Effect:
    line, (name, codes) = _line(study), _subjects(study, 6, 12, 25)
    level, slope = _levels(study, "", codes), _levels(study, "", codes)
    values = level.values + (1 + slope.values) * line.values
    return Effect(f"{line.text}*re({name})", values, 1 + 2 * level.df, line.free)


def _nested(study: Study) -> Effect:
    inner, codes = _subjects(study, 4, 8)
    outer = study.add("site", codes // 3, covariate=False)
    both = _levels(study, "", codes // 3) + _levels(study, "", codes)
    return replace(both, text=f"re({outer})/re({inner})")


def _crossed_groups(study: Study) -> Effect:
    codes = study.codes(int(np.clip(study.n // 12, 5, 60)))
    return _intercepts(study) + _levels(study, f"re({study.add('word', codes, covariate=False)})", codes)


def _curves(study: Study, arms: bool, option: str = "") -> Effect:
    name, x = study.covariate()
    count = int(np.clip(study.n // study.rng.choice([12, 40]), 6, 30))
    subject, codes = study.subjects(count)
    shapes = np.arange(13 if "rough" in study.choices and x.most_cycles > 5 else 4)
    loadings = study.rng.normal(size=(count, len(shapes))) / np.maximum(shapes, 1) ** 1.5
    own = (loadings[codes] * np.cos(np.pi * shapes * x.position[:, None])).sum(axis=1)
    df = count * study.smooth_df(1) * count**-0.2 * (2 if len(shapes) > 4 else 1)
    curves = Effect(
        f"s({name})*re({subject}{option})", study.wave(x.position, 0.8) + 0.6 * own, df, (x.values,)
    )
    if not arms:
        return curves
    arm = codes % 2
    gap = arm * study.wave(x.position, 0.6) / 2
    return Effect(f"s({name})*{study.labels(arm)}", gap, study.smooth_df(1), (arm, arm * x.values)) + curves


def _pedigree(study: Study, shape: str = "") -> Effect:
    sibship = np.sort(study.codes(study.n // 4))
    people = pd.DataFrame({"id": np.arange(study.n) + 1, "father": 10**6 + sibship, "mother": -1 - sibship})
    study.context["kinship"] = ssa.Kinship.from_pedigree(people, id="id", father="father", mother="mother")
    name = study.add("person", people["id"].to_numpy(), covariate=False)
    values = _levels(study, "", sibship).values + _levels(study, "", np.arange(study.n)).values
    return Effect(f"ped(kinship, id='{name}'{shape})", values, study.n)


def _factor_slopes(study: Study) -> Effect:
    codes, (name, subject) = study.codes(levels := study.rng.integers(2, 4)), _subjects(study, 12, 25)
    own = study.rng.normal(0, 0.7, (subject.max() + 1, 1)) + study.rng.normal(
        0, 0.5, (subject.max() + 1, levels)
    )
    text, free = f"{study.labels(codes)}*re({name})", tuple(np.eye(levels)[1:, codes])
    return Effect(text, own[subject, codes] + codes / 2, own.size + levels, free)


def _twins(study: Study) -> Effect:
    """Half of the pairs are identical, which tells genes from household."""
    pair = np.arange(study.n) // 2
    people = pd.DataFrame({"id": np.arange(study.n) + 1, "father": 10**6 + pair, "mother": -1 - pair})
    people["twins"] = np.where(pair % 2, pair + 2, 0)
    study.context["kinship"] = ssa.Kinship.from_pedigree(people, "id", "father", "mother", twins="twins")
    own = np.where(pair % 2, 2 * pair, np.arange(study.n))
    values = np.sqrt(2) * _levels(study, "", pair).values + _levels(study, "", own).values
    person, home = (
        study.add(*column, covariate=False)
        for column in [("person", people["id"].to_numpy()), ("home", pair)]
    )
    return Effect(f"ped(kinship, id='{person}') + re({home})", values, study.n)


def _herd(study: Study, second: str = "") -> Effect:
    """Four generations of one connected pedigree, with any `second` effect on it."""
    rng, count = study.rng, -(-study.n // 4)
    parents, effects = np.zeros((2, 5 * count), int), rng.normal(0, 0.7, (2, 5 * count))
    for start in range(count, 5 * count, count):
        born, earlier = slice(start, start + count), np.arange(start - count, start)
        parents[:, born] = (
            rng.choice(earlier[: max(count // 8, 2)], count),
            rng.choice(earlier[count // 2 :], count),
        )
        effects[:, born] = effects[:, parents[:, born]].mean(axis=1) + effects[:, born] / np.sqrt(2)
    ids, rows = np.arange(5 * count) + 1, slice(count, count + study.n)
    table = pd.DataFrame({"id": ids, "sire": parents[0] + 1, "dam": parents[1] + 1})[count:]
    study.context["kinship"] = ssa.Kinship.from_pedigree(table, "id", "sire", "dam")
    direct = Effect(
        f"ped(kinship, id='{study.add('animal', ids[rows], covariate=False)}')", effects[0, rows], study.n
    )
    if second == "maternal":
        dams = parents[1, rows]
        return direct + Effect(
            f"ped(kinship, id='{study.add('dam', dams + 1, covariate=False)}')", effects[1, dams], count
        )
    if not second:
        return direct
    other = _cubic(study) if second == "curve" else _line(study)
    values = direct.values + (1 + effects[1, rows]) * other.values
    return Effect(f"{other.text}*{direct.text}", values, study.n + other.df, other.free)


def _similarity(first: float, second: float) -> float:
    return np.exp(-abs(first - second))


def _kernel_function(study: Study) -> Effect:
    places = study.rng.uniform(0, 4, int(np.clip(study.rows_per_term // 3, 8, 60)))
    objects, study.context["similarity"] = places[study.codes(len(places))], _similarity
    text = f"kernel(similarity, id='{study.add('item', objects, covariate=False)}')"
    return Effect(text, study.wave(objects / 4, 1), len(places))


def _cross(*factors: Builder) -> Builder:
    """A builder of the interaction of these builders' terms. Splines slow down to share the information."""
    splines = [factor for factor in factors if factor in (_cubic, _linear, _periodic)]
    dimensions = len(splines) + 0.4 * (len(splines) < len(factors))

    def build(study: Study) -> Effect:
        effects = [make(study, dimensions) if make in splines else make(study) for make in factors]
        return reduce(study.crossed, effects)

    return build


def _nominal(study: Study) -> Effect:
    return _shrunk(study, ordered=False)


def _ordinal(study: Study) -> Effect:
    return _shrunk(study, ordered=True)


def _thin_plate(study: Study, dimensions: int = 2) -> Effect:
    return _surface(study, dimensions, "thin plate")


def _spatial(weight: float, build: Builder, least_rows: int = 50, most_rows: int = 9000) -> Feature:
    return Feature(weight, build, "in-memory spatial", "", "spatial", least_rows, most_rows)


def _random(weight: float, build: Builder, least_rows: int = 0) -> Feature:
    return Feature(weight, build, "random re", never="re", least_rows=least_rows)


def _related(weight: float, build: Builder, least_rows: int = 60, most_rows: int = 3500) -> Feature:
    return Feature(weight, build, "random in-memory pedigree", "", "pedigree", least_rows, most_rows)


# `least_rows` counts the rows that each term of the model has to itself.
TERMS = {
    "cubic": Feature(30, _cubic),
    "linear": Feature(4, _linear),
    "periodic": Feature(4, _periodic),
    "trend": Feature(2, lambda study: _trend(study, season=False), never="trend season"),
    "season": Feature(2, lambda study: _trend(study, season=True), never="trend season", least_rows=60),
    "df": Feature(1.5, lambda study: _limited(study, "df"), least_rows=40),
    "max_df": Feature(1.5, lambda study: _limited(study, "max_df")),
    "by": Feature(2.5, _by, least_rows=40),
    "line": Feature(5, _line),
    "factor": Feature(6, _factor),
    "nominal": Feature(2, _nominal),
    "ordinal": Feature(2, _ordinal),
    "line*factor": Feature(1, _cross(_line, _factor), least_rows=40),
    "factor*factor": Feature(1, _cross(_factor, _factor), least_rows=60),
    "cubic*cubic": Feature(10, _cross(_cubic, _cubic), least_rows=50),
    "cubic*linear": Feature(1, _cross(_cubic, _linear), least_rows=50),
    "cubic*periodic": Feature(2, _cross(_cubic, _periodic), least_rows=50),
    "cubic*factor": Feature(6, _cross(_cubic, _factor), least_rows=50),
    "cubic*line": Feature(3, _cross(_cubic, _line), least_rows=40),
    "cubic*nominal": Feature(1.5, _cross(_cubic, _nominal), least_rows=50),
    "cubic*ordinal": Feature(1.5, _cross(_cubic, _ordinal), least_rows=50),
    "cubic*cubic*cubic": Feature(1, _cross(_cubic, _cubic, _cubic), least_rows=150, most_rows=9000),
    "cubic*cubic*factor": Feature(1, _cross(_cubic, _cubic, _factor), least_rows=150, most_rows=9000),
    "thin-plate": _spatial(2.5, _thin_plate),
    "thin-plate-3d": _spatial(0.5, lambda study: _thin_plate(study, 3), 100, 1400),
    "thin-plate*factor": _spatial(0.5, _cross(_thin_plate, _factor), 150, 1400),
    "sphere": _spatial(1.5, _sphere),
    "matern": _spatial(2, lambda study: _surface(study, study.rng.integers(1, 3), "given")),
    "matern-tuned": _spatial(0.5, lambda study: _surface(study, study.rng.integers(1, 3), "tuned"), 50, 1400),
    "kernel": Feature(2, _kernel, "in-memory"),
    "intercepts": _random(5, _intercepts),
    "slopes": _random(2, _slopes, 50),
    "nested": _random(1.5, _nested, 60),
    "crossed": _random(1.5, _crossed_groups, 60),
    "curves": _random(2, lambda study: _curves(study, arms=False), 70),
    "curves-in-arms": _random(2, lambda study: _curves(study, arms=True), 100),
    "factor-slopes": _random(0.7, _factor_slopes, 120),
    "independent-curves": _random(0.5, lambda study: _curves(study, False, ", correlated=False"), 70),
    "kernel-function": Feature(0.5, _kernel_function, "in-memory kernel"),
    "twins": _related(0.7, _twins, 120),
    "herd": _related(0.7, _herd, 100, 9000),
    "maternal": _related(0.5, lambda study: _herd(study, "maternal"), 150),
    "line*ped": _related(0.5, lambda study: _herd(study, "line"), 150),
    "cubic*ped": _related(0.2, lambda study: _herd(study, "curve"), 150, 1400),
    "ped": _related(2.5, _pedigree),
    "ped-matern": _related(0.4, lambda study: _pedigree(study, ", kind='matern', nu=1.5, length=3")),
}
