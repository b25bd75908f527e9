"""The function space of each factor, from its options and from the data's distribution."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ssanova.basis.distribution import Distribution
from ssanova.basis.groupings import Relatives
from ssanova.basis.kernels import KernelDomain, Matern, Points, Spherical, Tabulated, ThinPlate
from ssanova.basis.marginal import Domain, Levels, Numbers
from ssanova.basis.splines import Spline
from ssanova.embedding import pedigree_kernel
from ssanova.formula.coders import CycleCoder, LevelCoder, NumberCoder
from ssanova.formula.objects import EmbeddingCoder, ObjectCoder
from ssanova.formula.options import positive_number
from ssanova.formula.reader import Reader
from ssanova.formula.terms import FREEDOM_OPTIONS, Factor
from ssanova.solver.sample import Observations, Sample
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, check_choice, listing
from ssanova.support.threads import parallel_map

ORDERS = (0.5, 1.5, 2.5)
_OPTIONS = {
    "cubic": ("period",),
    "linear": ("period",),
    "thin_plate": (),
    "sphere": (),
    "matern": ("nu", "length"),
    "nominal": (),
    "ordinal": (),
    "additive": (),
    "pedigree_matern": ("nu", "length", "unrelated"),
}


class Shape(NamedTuple):
    """A Matérn kernel's order and length."""

    nu: float
    length: float


def kind_of_factor(reader: Reader, factor: Factor) -> str:
    """Which function space a factor asks for. Refuses options that do not belong to it."""
    coder, options = reader.coders[factor], dict(reader.options[factor])
    if factor.call in ("", "re", "kernel", "offset"):
        return factor.call or ("levels" if isinstance(coder, LevelCoder) else "numbers")
    choices: tuple[str, ...] = ("matern",)
    if factor.call == "ped":
        choices = ("additive", "matern")
    elif isinstance(coder, LevelCoder):
        choices = ("ordinal", "nominal") if coder.ordered else ("nominal", "ordinal")
    elif isinstance(coder, NumberCoder):
        by_count = {1: ("cubic", "linear"), 2: ("thin_plate", "sphere"), 3: ("thin_plate",)}
        if len(coder.names) > 3 and "kind" not in options:
            raise SSANOVAError(
                f'A thin-plate spline takes two or three variables. Add kind="matern" to {factor.label}.'
            )
        choices = (*by_count.get(len(coder.names), ()), "matern")
    kind = options.pop("kind", choices[0])
    check_choice(f"kind for {factor.label}:", kind, choices)
    kind = "pedigree_matern" if factor.call == "ped" and kind == "matern" else kind
    for name in options.keys() - {*_OPTIONS[kind], *FREEDOM_OPTIONS}:
        raise SSANOVAError(f"{name}= does not apply to {factor.label}, whose kind is {kind!r}.")
    return kind


class Domains:
    """Summarises the data once, and then gives each factor's domain.

    `degrees_of_freedom` has, for each factor with df= or max_df=, the value and whether it is an upper bound.
    It belongs to the term whose `written` factors are just that one. `gapped` has the factors with missing
    values, whose arrays are shorter than the others.
    """

    def __init__(self, reader: Reader, sample: Sample, uniform: bool) -> None:
        self.reader, self.uniform = reader, uniform
        self.kinds = {factor: kind_of_factor(reader, factor) for factor in reader.formula.factors}
        self.options = {factor: self._checked_options(factor) for factor in self.kinds}
        self.degrees_of_freedom: dict[Factor, tuple[float, bool]] = {
            factor: (_degrees_of_freedom(factor, name, value), name == "max_df")
            for factor in self.kinds
            for name, value in reader.options[factor].items()
            if name in FREEDOM_OPTIONS
        }
        numeric = [factor for factor in self.kinds if isinstance(reader.coders[factor], NumberCoder)]
        found = sample.each(lambda rows: (len(rows.response), _gapped(rows), _distributions(rows, numeric)))
        counts, gapped, summaries = zip(*found, strict=True)
        self.row_count: int = sum(counts)
        self.gapped: set[Factor] = set().union(*gapped)
        self.distributions: dict[Any, list[Distribution]] = {
            factor: [
                Distribution.merged(parts) for parts in zip(*(s[factor] for s in summaries), strict=True)
            ]
            for factor in numeric
        }
        self._sample = sample
        self._points: dict[Factor, Points] = {}
        self._fixed: dict[tuple[Factor, bool], Domain] = {}

    def _checked_options(self, factor: Factor) -> dict[str, float]:
        coder, given = self.reader.coders[factor], self.reader.options[factor]
        shaping = given.keys() - {"kind", "period", *FREEDOM_OPTIONS}
        options = {name: positive_number(factor, name, given[name]) for name in shaping}
        if isinstance(coder, CycleCoder):
            options["period"] = coder.period
        if options.get("nu", 0.5) not in ORDERS:
            raise SSANOVAError(f"nu= in {factor.label} must be one of {listing(ORDERS)}.")
        return options

    def values(self, factor: Factor) -> Array:
        return np.concatenate(self._sample.each(lambda rows: rows.values[factor]))

    def points(self, factor: Factor) -> Points:
        if factor not in self._points:
            self._points[factor] = Points(self.values(factor))
        return self._points[factor]

    def typical_distance(self, factor: Factor) -> float:
        """The unit for a Matérn length."""
        if factor.call == "ped":
            return float(np.sqrt(self._unrelated(factor)))
        return self.points(factor).radius or 1.0

    def domain(self, factor: Factor, shapes: Mapping[Factor, Shape], centred: bool = True) -> Domain:
        """`centred` is false for a number that has no lower-order term to absorb its mean."""
        if factor in shapes:
            return KernelDomain(Matern(*shapes[factor]), self.points(factor))
        if (factor, centred) not in self._fixed:
            self._fixed[factor, centred] = self._fixed_domain(factor, centred)
        return self._fixed[factor, centred]

    def _fixed_domain(self, factor: Factor, centred: bool) -> Domain:
        kind, coder = self.kinds[factor], self.reader.coders[factor]
        if isinstance(coder, LevelCoder):
            make = {"levels": Levels.unpenalised, "nominal": Levels.nominal, "ordinal": Levels.ordinal}[kind]
            return make(len(coder.levels))
        if isinstance(coder, ObjectCoder):
            assert not isinstance(coder, EmbeddingCoder)
            return KernelDomain(Tabulated(coder.source), self.points(factor))
        data = self.distributions[factor]
        if kind == "numbers":
            mean = np.array([(d.edges[0] + d.edges[-1]) / 2 if self.uniform else d.mean for d in data])
            origin = mean * centred
            return Numbers(
                origin,
                np.array([d.root_mean_square(o) or 1 for d, o in zip(data, origin, strict=True)]),
                mean,
            )
        if kind in ("cubic", "linear"):
            return Spline(
                data[0], 3 if kind == "cubic" else 1, self.uniform, self.options[factor].get("period")
            )
        points = self.points(factor)
        if kind == "sphere":
            return KernelDomain(Spherical(), points, centred=not self.uniform)
        spread = np.linalg.svd((points.points - points.centre) / points.radius, compute_uv=False)
        if len(spread) < points.points.shape[1] or spread[-1] < 1e-7 * spread[0]:
            raise SSANOVAError(
                f"The variables of {factor.label} are collinear, or on very different scales. For variables "
                "on different scales, write s(x)*s(z)."
            )
        return KernelDomain(ThinPlate(points.radius), points)

    def relatives(self, factor: Factor, shapes: Mapping[Factor, Shape]) -> Relatives:
        """The people of a `ped` term, with their covariance."""
        coder = self.reader.coders[factor]
        assert isinstance(coder, ObjectCoder)
        observed = self.points(factor).points[:, 0]
        if factor not in shapes:
            return Relatives(factor, 2 * coder.source.matrix, observed)
        # Strangers' constant covariance belongs to the intercept. What is left is block-diagonal.
        kernel, unrelated = Matern(*shapes[factor]), self._unrelated(factor)
        covariance, floor = self._pedigree_kernels[factor].copy(), kernel.at(np.sqrt([unrelated]))
        covariance.data = (kernel.at(np.sqrt(np.maximum(unrelated - 2 * covariance.data, 0))) - floor) / (
            1 - floor
        )
        covariance.setdiag(1)
        return Relatives(factor, covariance, observed)

    def _unrelated(self, factor: Factor) -> float:
        return self.options[factor].get("unrelated", 20.0)

    @cached_property
    def _pedigree_kernels(self) -> dict[Factor, csr_array]:
        coders: dict[Factor, Any] = self.reader.coders
        chosen = [factor for factor, kind in self.kinds.items() if kind == "pedigree_matern"]
        return {factor: pedigree_kernel(coders[factor].source, self._unrelated(factor)) for factor in chosen}


def _gapped(rows: Observations) -> set[Any]:
    return {factor for factor, values in rows.values.items() if len(values) < len(rows.response)}


def _distributions(rows: Observations, factors: list[Factor]) -> dict[Factor, list[Distribution]]:
    def summary(factor: Factor) -> list[Distribution]:
        values = rows.values[factor]
        return [Distribution.of(column) for column in values.reshape(len(values), -1).T]

    mapper = parallel_map if len(rows.response) > 50_000 else map
    return dict(zip(factors, mapper(summary, factors), strict=True))


def _degrees_of_freedom(factor: Factor, name: str, value: Any) -> float:
    if (number := positive_number(factor, name, value)) < 1:
        raise SSANOVAError(f"{name}= in {factor.label} must be at least 1, not {value!r}.")
    return number
