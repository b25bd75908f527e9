"""Passes over the rows: the one place where the cost grows with their number."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.sparse import csr_array

from ssanova.solver.layout import Layout
from ssanova.solver.likelihood import Derivatives, Likelihood
from ssanova.solver.random_system import RandomEquations
from ssanova.solver.sample import Observations, Result, Sample, Sums, Values
from ssanova.solver.system import Equations, Prior
from ssanova.support.arrays import Array

_CACHED_ENTRIES = 40_000_000


class Subspace(Protocol):
    variances: Array  # Of its coefficients, largest first; for a random term, of one group's.
    copies: int  # The number of groups.
    expected_edf: int  # Where the search starts.


class RowBuilder(Protocol):
    """Design rows, either dense or as sparse local rows that a fixed matrix T takes to the design's."""

    key: Hashable  # Builders with equal keys give the same rows.
    width: int
    local: bool  # Whether the rows stay the same while the ranks grow.
    bulky: bool  # Whether `gram` gives far more sums than the design has cross-products.
    chunk_size: int

    def rows(self, values: Values, length: int) -> Any:
        """A matrix, or anything that multiplies with a vector on either side."""

    def expand(self, matrix: Array) -> Array:
        """T·matrix."""

    def reduce(self, matrix: Array) -> Array:
        """T′·matrix."""

    def gram(self, rows: Any, weights: Array) -> Array:
        """Weighted cross-products, in any form that adds up over chunks."""

    def reduce_gram(self, sums: Array, /) -> Array:
        """The cross-products of the design's columns."""

    def quadratic(self, matrix: Array) -> Callable[[Any], Array]:
        """The function that gives the diagonal of X·matrix·X′ for some rows."""


class Basis(Protocol):
    """What the solver needs to know of a design. Its random columns follow the dense ones."""

    dense_count: int
    random_key: Hashable  # Bases with equal keys give the same random rows.

    @property
    def layout(self) -> Layout | None: ...

    @property
    def prior(self) -> Prior: ...

    @property
    def subspaces(self) -> Sequence[Subspace]: ...

    @property
    def component_sizes(self) -> Array: ...

    def builder(self, length: int, compiled: bool) -> RowBuilder: ...

    def random_rows(self, values: Values, length: int) -> csr_array: ...


@dataclass(frozen=True, eq=False)
class Task:
    """The rows to fit. `shift` is a starting intercept, which keeps the working response small."""

    sample: Sample
    row_count: int
    average: float
    shift: float
    compiled: bool = False  # Whether passes may use the compiled loops.
    propagated: bool = False  # Whether the fit is by expectation propagation, for which rows are numbered.
    pearson: bool = False  # Whether they find Pearson's statistic too.


class ChunkRows(NamedTuple):
    dense: Any
    random: csr_array | None

    def mixed(self, mixing: csr_array | None) -> "ChunkRows":
        """The rows of the units."""
        if mixing is None:
            return self
        return ChunkRows(mixing @ self.dense, None if self.random is None else mixing @ self.random)

    def project(self, vector: Array) -> tuple[Array, Array]:
        """X′·vector, for the dense and the random columns."""
        return vector @ self.dense, np.zeros(0) if self.random is None else vector @ self.random


@dataclass(frozen=True, eq=False)
class RowCache:
    """The design rows that `key` stands for, by chunk of `sample`."""

    key: Hashable
    sample: Sample
    rows: dict[Observations, ChunkRows] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Problem:
    """A design on a task's rows. `on_pass` is called after each expansion, to show progress."""

    basis: Basis
    task: Task
    builder: RowBuilder
    cache: RowCache
    on_pass: Callable[[], object] | None

    @classmethod
    def of(
        cls,
        basis: Basis,
        task: Task,
        on_pass: Callable[[], object] | None = None,
        cache: RowCache | None = None,
    ) -> "Problem":
        """It keeps `cache` if that is for the same rows."""
        builder = basis.builder(task.row_count, task.compiled and basis.layout is None)
        key = builder.key, basis.random_key
        if cache is None or cache.key != key:
            random_count = 0 if basis.layout is None else basis.layout.pattern.size
            # Every chunk returns a row for each random coefficient, so there must not be many chunks.
            cache = RowCache(key, task.sample.split(max(builder.chunk_size, random_count // 2)))
        return cls(basis, task, builder, cache, on_pass)

    def __getstate__(self) -> dict[str, Any]:
        """What goes to a Dask worker."""
        return {**vars(self), "on_pass": None}

    @property
    def sample(self) -> Sample:
        return self.cache.sample

    def rows(self, chunk: Observations) -> ChunkRows:
        """The design rows of one of this problem's chunks."""
        rows = self.cache.rows.get(chunk) or self.built(chunk)
        if self.sample.resident and self.task.row_count * self.builder.width <= _CACHED_ENTRIES:
            self.cache.rows[chunk] = rows
        return rows

    def built(self, chunk: Observations) -> ChunkRows:
        """The design rows of any chunk."""
        length = len(chunk.offset)
        dense = self.builder.rows(chunk.values, length)
        if self.basis.layout is None and type(chunk) is Observations:
            return ChunkRows(dense, None)
        random = None if self.basis.layout is None else self.basis.random_rows(chunk.values, length)
        return ChunkRows(np.ascontiguousarray(dense), random)  # Sparse matrices multiply by rows.

    def join(self, dense: Array, random: Array) -> Array:
        """Sums of `ChunkRows.project` in the solver's order."""
        return np.append(self.builder.reduce(dense), random)

    def equations(
        self,
        likelihood: Likelihood,
        about: "Predictor | None",
        reweigh: Callable[[Any, Derivatives], Array] | None = None,
    ) -> Equations:
        """The likelihood's quadratic expansion about a predictor, which may be another problem's."""
        task, builder = self.task, self.builder

        def sums(chunk: Observations) -> tuple[Any, ...]:
            rows, constant = self.rows(chunk), chunk.offset + task.shift
            if about is None:
                eta = likelihood.start(chunk, task.average, constant)
            else:
                eta = about.eta(
                    chunk, rows if about.problem.cache is self.cache else about.problem.built(chunk)
                )
            found = likelihood.derivatives(chunk, eta)
            surplus = likelihood.pearson(chunk, found) - found.deviance if task.pearson else 0.0
            weights = found.weights if reweigh is None else reweigh(chunk, found)
            return *_cross_products(builder, rows, found, weights, eta - constant), found.deviance, surplus

        def reduced(totals: tuple[Any, ...]) -> tuple[Any, ...]:
            return builder.reduce_gram(totals[0]), *totals[1:]

        # Workers elsewhere may have no room for several partitions' bulky sums, so they reduce each one's.
        reusable = builder.local and (self.sample.resident or not builder.bulky)
        with np.errstate(over="ignore", invalid="ignore"):  # A step that overshoots is then halved.
            totals = self.sample.total(sums, None if reusable else reduced)
        if self.on_pass is not None:
            self.on_pass()
        coefficients = about.coefficients if about is not None and about.problem is self else None
        if reusable:
            return self._assembled(reduced(totals), likelihood, coefficients, totals)
        return self._assembled(totals, likelihood, coefficients, None)

    def carried_over(self, earlier: "Predictor", equations: Equations) -> Equations:
        """The expansion about another problem's fit. Its last pass serves, if the rows are the same."""
        likelihood, sums = equations.likelihood, equations.local_sums
        if sums is not None and earlier.problem.cache is self.cache:
            return self._assembled((self.builder.reduce_gram(sums[0]), *sums[1:]), likelihood, None, sums)
        return self.equations(likelihood, None if likelihood.quadratic else earlier)

    def _assembled(self, totals: Any, likelihood: Likelihood, about: Array | None, sums: Any) -> Equations:
        products, information, total, cross, random_cross, *random, deviance, surplus = totals
        shared: dict[str, Any] = {"likelihood": likelihood, "about": about, "local_sums": sums}
        shared |= {"deviance": deviance, "surplus": surplus, "information": information}
        shared["dense"], layout = _bordered(products, self.builder.reduce(cross), total), self.basis.layout
        if layout is None:
            return Equations(**shared)
        coupling = np.column_stack([random[0], random_cross])
        return RandomEquations(
            layout=layout, random=layout.pattern.values(random[1]), coupling=coupling, **shared
        )


@dataclass(frozen=True, eq=False)
class Predictor:
    """The linear predictor of some coefficients, on the chunks of a problem."""

    problem: Problem
    coefficients: Array

    @cached_property
    def _parts(self) -> tuple[Array, Array]:
        dense, random = np.split(self.coefficients, [self.problem.basis.dense_count])
        return self.problem.builder.expand(dense), random

    def eta(self, chunk: Observations, rows: ChunkRows) -> Array:
        eta = rows.dense @ self._parts[0]
        if rows.random is not None:
            eta += rows.random @ self._parts[1]
        return eta + (chunk.offset + self.problem.task.shift)

    def each(self, function: Callable[[Any, Array], Result]) -> list[Result]:
        """A function of each chunk and its linear predictor."""
        problem = self.problem
        return problem.sample.each(lambda chunk: function(chunk, self.eta(chunk, problem.rows(chunk))))

    def total(self, likelihood: Likelihood, function: Callable[[Any, ChunkRows, Derivatives], Sums]) -> Sums:
        """The sum of a function of each chunk, its rows and its derivatives."""

        def sums(chunk: Any) -> Sums:
            rows = self.problem.rows(chunk)
            return function(chunk, rows, likelihood.derivatives(chunk, self.eta(chunk, rows)))

        return self.problem.sample.total(sums)


def _cross_products(
    builder: RowBuilder, rows: ChunkRows, derivatives: Derivatives, weights: Array, fit: Array
) -> tuple[Any, ...]:
    """A chunk's share of the equations. z = fit + gradient/weights is never formed: weights may be zero."""
    mixing = derivatives.mixing
    curved = weights * fit if mixing is None else (weights * (mixing @ fit)) @ mixing
    score = derivatives.gradient + curved
    total = derivatives.deviance + (derivatives.gradient + score) @ fit
    units = rows.mixed(mixing)
    information = weights.sum() if mixing is None else weights @ mixing.sum(axis=1) ** 2
    sums = builder.gram(units.dense, weights), information, total, *rows.project(score)
    if units.random is None:
        return sums
    own = units.random
    weighted = csr_array(
        (own.data * weights.repeat(np.diff(own.indptr)), own.indices, own.indptr), own.shape
    ).T
    return (*sums, weighted @ units.dense, weighted @ units.random)


def _bordered(products: Array, cross: Array, total: float) -> Array:
    result = np.empty((len(cross) + 1, len(cross) + 1))
    result[:-1, :-1], result[-1, -1] = products, total
    result[-1, :-1] = result[:-1, -1] = cross
    return result
