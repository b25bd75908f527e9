"""The function space of each factor, from its options and from the data's distribution."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ssanova.basis.empirical import Empirical
from ssanova.basis.groupings import Relatives
from ssanova.basis.kernels import KERNELS
from ssanova.basis.kernels.kernel import Cloud, Kernel, Shape, Tabulated
from ssanova.basis.kernels.matern import Matern
from ssanova.basis.kernels.nystrom import KernelDomain
from ssanova.basis.marginal import Domain, Levels, Numbers
from ssanova.basis.smoothness import FlexibleSpline
from ssanova.basis.splines import Spline
from ssanova.embedding import pedigree_kernel
from ssanova.formula.coders import CycleCoder, LevelCoder, NumberCoder
from ssanova.formula.objects import EmbeddingCoder, ObjectCoder
from ssanova.formula.options import positive_number
from ssanova.formula.reader import Reader
from ssanova.formula.terms import FREEDOM_OPTIONS, Factor
from ssanova.solver.sample import Observations, Sample
from ssanova.structure.heaping import coarsened, heap_spacing
from ssanova.support.errors import SSANOVAError, check_choice, listing
from ssanova.support.threads import parallel_map

_SPLINE_DEGREES = {"cubic": 3, "linear": 1}
SMOOTHNESS = ("learnt", "constant")
_ROWS_FOR_THREADS = 50_000  # Fewer are sorted before a thread has started.


def kind_of_factor(reader: Reader, factor: Factor) -> str:
    """Which function space a factor asks for. Refuses options that do not belong to it."""
    coder, options = reader.coders[factor], dict(reader.options[factor])
    if factor.call in ("", "re", "kernel", "offset"):
        return factor.call or ("levels" if isinstance(coder, LevelCoder) else "numbers")
    choices = [name for name, kernel in KERNELS.items() if kernel.has_length]
    if factor.call == "ped":
        choices = ["additive", Matern.name]
    elif isinstance(coder, LevelCoder):
        choices = ["ordinal", "nominal"] if coder.ordered else ["nominal", "ordinal"]
    elif isinstance(coder, NumberCoder):
        choices = [name for name, kernel in KERNELS.items() if len(coder.names) in kernel.dimensions]
        choices = [*_SPLINE_DEGREES, *choices] if len(coder.names) == 1 else choices
        if len(coder.names) > 3 and "kind" not in options:
            raise SSANOVAError(
                f'A thin-plate spline takes two or three variables. Add kind="matern" to {factor.label}.'
            )
    kind = options.pop("kind", choices[0])
    check_choice(f"kind for {factor.label}:", kind, choices)
    kernel = KERNELS.get(kind, Kernel)
    applies = {"period": kind in _SPLINE_DEGREES, "nu": kernel.orders, "length": kernel.has_length}
    applies["unrelated"] = factor.call == "ped" and kernel.has_length
    check_choice(
        f"smoothness for {factor.label}:", smoothness := options.pop("smoothness", "constant"), SMOOTHNESS
    )
    if smoothness == "learnt" and (kind != "cubic" or "df" in options):
        raise SSANOVAError(f"{factor.label}: only a cubic spline without df= learns its smoothness.")
    for name in options.keys() - FREEDOM_OPTIONS:
        if not applies.get(name):
            raise SSANOVAError(f"{name}= does not apply to {factor.label}, whose kind is {kind!r}.")
    return kind


class Domains:
    """Summarises the data once, and then gives each factor's domain.

    `degrees_of_freedom` has, for each factor with df= or max_df=, the value and whether it is an upper bound.
    It belongs to the term whose `written` factors are just that one. `gapped` has the factors with missing
    values, whose arrays are shorter than the others. `heaped` has the spacing of heaps that a spline must
    not resolve.
    """

    def __init__(self, reader: Reader, sample: Sample, uniform: bool) -> None:
        self.reader, self.uniform = reader, uniform
        self.kinds = {factor: kind_of_factor(reader, factor) for factor in reader.formula.factors}
        self.kernels = {factor: KERNELS[kind] for factor, kind in self.kinds.items() if kind in KERNELS}
        self.options = {factor: self._checked_options(factor) for factor in self.kinds}
        self.degrees_of_freedom: dict[Factor, tuple[float, bool]] = {
            factor: (_degrees_of_freedom(factor, name, value), name == "max_df")
            for factor in self.kinds
            for name, value in reader.options[factor].items()
            if name in FREEDOM_OPTIONS
        }
        numeric = [factor for factor in self.kinds if isinstance(reader.coders[factor], NumberCoder)]
        found = sample.each(
            lambda rows: (rows.counts.clip(1).sum(), _gapped(rows), _distributions(rows, numeric))
        )
        counts, gapped, summaries = zip(*found, strict=True)
        self.row_count: float = sum(counts)
        self.gapped: set[Factor] = set().union(*gapped)
        self.distributions: dict[Any, list[Empirical]] = {
            factor: [Empirical.merged(parts) for parts in zip(*(s[factor] for s in summaries), strict=True)]
            for factor in numeric
        }
        splines = [factor for factor, kind in self.kinds.items() if kind in _SPLINE_DEGREES]
        splines = [f for f in splines if not reader.options[f].keys() & {*FREEDOM_OPTIONS}]  # These are told.
        spacings = {factor: heap_spacing(factor, self.distributions[factor][0], sample) for factor in splines}
        self.heaped = {factor: spacing for factor, spacing in spacings.items() if spacing}
        objects = [factor for factor in self.kinds if isinstance(reader.coders[factor], ObjectCoder)]
        self.clouds = {factor: _cloud(sample, factor) for factor in {*objects, *self.kernels}}
        self._fixed: dict[tuple[Factor, bool], Domain] = {}
        self._flexible: dict[Factor, FlexibleSpline] = {}

    def _checked_options(self, factor: Factor) -> dict[str, float]:
        coder, given = self.reader.coders[factor], self.reader.options[factor]
        shaping = given.keys() - {"kind", "period", "smoothness", *FREEDOM_OPTIONS}
        options = {name: positive_number(factor, name, given[name]) for name in shaping}
        if isinstance(coder, CycleCoder):
            options["period"] = coder.period
        if "nu" in options and options["nu"] not in (orders := self.kernels[factor].orders):
            raise SSANOVAError(f"nu= in {factor.label} must be one of {listing(sorted(orders))}.")
        return options

    def typical_distance(self, factor: Factor) -> float:
        """The unit for a kernel's length."""
        if factor.call == "ped":
            return float(np.sqrt(self._unrelated(factor)))
        return self.clouds[factor].radius or 1.0

    def domain(self, factor: Factor, shapes: Mapping[Factor, Shape], centred: bool = True) -> Domain:
        """`centred` is false for a number that has no lower-order term to absorb its mean."""
        if factor in shapes:
            return KernelDomain(self.kernels[factor](shapes[factor]), self.clouds[factor])
        if (factor, centred) not in self._fixed:
            self._fixed[factor, centred] = self._fixed_domain(factor, centred)
        return self._fixed[factor, centred]

    def learners(self, default: str) -> frozenset[Factor]:
        """The factors whose smoothness is learnt, where `default` holds for those that do not say."""
        return frozenset(
            factor
            for factor, kind in self.kinds.items()
            if kind == "cubic"
            and "df" not in self.reader.options[factor]
            and self.reader.options[factor].get("smoothness", default) == "learnt"
            and self.flexible(factor).largest_rank
        )

    def flexible(self, factor: Factor) -> FlexibleSpline:
        """The domain of one of the `learners`."""
        if factor not in self._flexible:
            period = self.options[factor].get("period")
            self._flexible[factor] = FlexibleSpline(self._resolved(factor), self.uniform, period)
        return self._flexible[factor]

    def _resolved(self, factor: Factor) -> Empirical:
        """A spline's data, as finely as it may resolve them."""
        data = self.distributions[factor][0]
        return coarsened(data, self.heaped[factor]) if factor in self.heaped else data

    def _fixed_domain(self, factor: Factor, centred: bool) -> Domain:
        kind, coder = self.kinds[factor], self.reader.coders[factor]
        if isinstance(coder, LevelCoder):
            make = {"levels": Levels.unpenalised, "nominal": Levels.nominal, "ordinal": Levels.ordinal}[kind]
            return make(len(coder.levels))
        if isinstance(coder, ObjectCoder):
            assert not isinstance(coder, EmbeddingCoder)
            return KernelDomain(Tabulated(Shape(np.nan, 1), coder.source), self.clouds[factor])
        data = self.distributions[factor]
        if kind == "numbers":
            mean = np.array([(d.edges[0] + d.edges[-1]) / 2 if self.uniform else d.mean for d in data])
            origin = mean * centred
            return Numbers(
                origin,
                np.array([d.root_mean_square(o) or 1 for d, o in zip(data, origin, strict=True)]),
                mean,
            )
        if kind in _SPLINE_DEGREES:
            period = self.options[factor].get("period")
            return Spline(self._resolved(factor), _SPLINE_DEGREES[kind], self.uniform, period)
        points = self.clouds[factor]
        kernel = self.kernels[factor](Shape(np.nan, points.radius))
        if not kernel.polynomial:
            return KernelDomain(kernel, points, centred=not (kernel.closed and self.uniform))
        spread = np.linalg.svd((points.points - points.centre) / points.radius, compute_uv=False)
        if len(spread) < points.points.shape[1] or spread[-1] < 1e-7 * spread[0]:
            raise SSANOVAError(
                f"The variables of {factor.label} are collinear, or on very different scales. For variables "
                "on different scales, write s(x)*s(z)."
            )
        return KernelDomain(kernel, points)

    def relatives(self, factor: Factor, shapes: Mapping[Factor, Shape]) -> Relatives:
        """The people of a `ped` term, with their covariance."""
        coder = self.reader.coders[factor]
        assert isinstance(coder, ObjectCoder)
        observed, descent = self.clouds[factor].points[:, 0], coder.source.descent
        people = np.arange(len(coder.source.ids))
        if factor not in shapes:
            return Relatives(
                factor, 2 * coder.source.matrix, observed, people if descent is None else descent.genomes
            )
        # Strangers' constant covariance belongs to the intercept. What is left is block-diagonal.
        kernel, unrelated = Matern(shapes[factor]), self._unrelated(factor)
        covariance, floor = self._pedigree_kernels[factor].copy(), kernel.at(np.sqrt([unrelated]))
        covariance.data = (kernel.at(np.sqrt(np.maximum(unrelated - 2 * covariance.data, 0))) - floor) / (
            1 - floor
        )
        covariance.setdiag(1)
        return Relatives(factor, covariance, observed, people)

    def _unrelated(self, factor: Factor) -> float:
        return self.options[factor].get("unrelated", 20.0)

    @cached_property
    def _pedigree_kernels(self) -> dict[Factor, csr_array]:
        coders: dict[Factor, Any] = self.reader.coders
        chosen = [factor for factor in self.kernels if factor.call == "ped"]
        return {factor: pedigree_kernel(coders[factor].source, self._unrelated(factor)) for factor in chosen}


def _gapped(rows: Observations) -> set[Any]:
    return {factor for factor, values in rows.values.items() if len(values) < len(rows.response)}


def _distributions(rows: Observations, factors: list[Factor]) -> dict[Factor, list[Empirical]]:
    counted = (rows.counts != 1).any()

    def summary(factor: Factor) -> list[Empirical]:
        values, counts = rows.values[factor], rows.counts[rows.known(factor)] if counted else None
        return [Empirical.of(column, counts) for column in values.reshape(len(values), -1).T]

    mapper = parallel_map if len(rows.response) > _ROWS_FOR_THREADS else map
    return dict(zip(factors, mapper(summary, factors), strict=True))


def _cloud(sample: Sample, factor: Factor) -> Cloud:
    parts = sample.each(lambda rows: (rows.values[factor], rows.counts[rows.known(factor)]))
    return Cloud(*map(np.concatenate, zip(*parts, strict=True)))


def _degrees_of_freedom(factor: Factor, name: str, value: Any) -> float:
    if (number := positive_number(factor, name, value)) < 1:
        raise SSANOVAError(f"{name}= in {factor.label} must be at least 1, not {value!r}.")
    return number
