"""Passes over the rows: the one place where the cost grows with their number."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from ssanova.solver.layout import Layout, RandomCoefficients
from ssanova.solver.likelihood import Derivatives, Likelihood
from ssanova.solver.sample import Observations, Sample, Values
from ssanova.solver.system import Equations, Prior
from ssanova.support.arrays import Array

COMPILED_FROM = 8_000  # A fit to fewer rows does not repay loading the compiled loops.
_CACHED_ENTRIES = 40_000_000
_NO_PASS: tuple[Any, Any] = (None, None)


class Subspace(Protocol):
    variances: Array  # Of its coefficients, largest first; for a random term, of one group's.
    copies: int  # The number of groups.
    expected_edf: int  # Where the search starts.


class RowBuilder(Protocol):
    """Design rows, either dense or as sparse local rows that a fixed matrix T takes to the design's."""

    width: int
    compiled: bool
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

    def builds_like(self, other: object) -> bool:
        """Whether the two give the same rows."""

    def knowing(self, other: object, products: Array) -> "RowBuilder | None":
        """One for a single pass, which skips the cross-products that another found under the same weights."""


class Basis(Protocol):
    """What the solver needs to know of a design."""

    prior: Prior

    @property
    def subspaces(self) -> Sequence[Subspace]: ...

    @property
    def random(self) -> RandomCoefficients | None: ...

    def builder(self, length: int, compiled: bool) -> RowBuilder: ...

    def random_rows(self, values: Values, length: int) -> csr_array: ...


@dataclass(frozen=True, eq=False)
class Task:
    """What is fitted. `shift` is a starting intercept, which keeps the working response small."""

    sample: Sample
    likelihood: Likelihood
    count: int  # Of independent units.
    row_count: int
    average: float
    shift: float

    @cached_property
    def worst_deviance(self) -> float:
        """What a first step must beat. An exponential mean can overshoot that of the constant by far."""
        if self.likelihood.family.link_name != "log":
            return np.inf
        return self.sample.total(lambda c: self.likelihood.derivatives(c, c.offset + self.shift)[:1])[0]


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


class Problem:
    """A design on a task's rows. `on_pass` is called after each expansion, to show progress."""

    def __init__(self, basis: Basis, task: Task, on_pass: Callable[[], object] | None = None) -> None:
        self.basis, self.task, self.on_pass = basis, task, on_pass
        self.dense_count = len(basis.prior.variance)
        self.layout, self.prior = None, basis.prior
        if basis.random is not None:
            self.layout = layout = Layout(basis.random, self.dense_count)
            subspace = np.append(basis.prior.subspace, layout.subspace)
            self.prior = Prior(subspace, np.append(basis.prior.variance, layout.variance), basis.prior.random)
        self._plain = self.layout is None and task.likelihood.independent
        self.builder = basis.builder(task.row_count, compiled=self._plain and task.row_count >= COMPILED_FROM)
        # Every chunk returns a row for each random coefficient, so there must not be many chunks.
        self.sample = task.sample.split(max(self.builder.chunk_size, len(self.prior.variance) // 2))
        self._cached = task.sample.resident and task.row_count * self.builder.width <= _CACHED_ENTRIES
        self._rows: dict[int, ChunkRows] = {}
        self._last = _NO_PASS  # The last pass's sums, and its design's cross-products.

    def first_equations(self, earlier: "Predictor | None") -> Equations:
        """The expansion to start from. If only the ranks have changed, an earlier fit's last pass serves."""
        if earlier is None:
            return self.equations(None)
        other, likelihood = earlier.problem, self.task.likelihood
        sums, products = other._last if other.task.likelihood is likelihood else _NO_PASS
        same_rows = self._has_rows_of(other)
        if same_rows:
            self.sample, self._rows = other.sample, other._rows
        other.release()
        if same_rows and sums:
            return self._from_sums(sums)
        if not likelihood.quadratic:
            return self.equations(earlier)
        # Workers elsewhere would have to be sent the products.
        reusable = products is not None and self.sample.resident
        if not reusable or (builder := self.builder.knowing(other.builder, products)) is None:
            return self.equations(None)
        partial = copy(self)
        partial.builder, partial._cached = builder, False
        equations = partial.equations(None)
        self._last = None, equations.dense[:-1, :-1]
        return equations

    def _has_rows_of(self, other: "Problem") -> bool:
        """A builder knows only the dense columns, and the random ones may differ where those do not."""
        same_random = other.basis is self.basis or self.layout is None
        return same_random and self.builder.builds_like(other.builder)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_rows": {}, "_last": _NO_PASS, "on_pass": None}

    def release(self) -> None:
        """Free the cached design rows and the progress bar."""
        self._rows, self._last, self.on_pass = {}, _NO_PASS, None

    def rows(self, chunk: Observations, own: bool = True) -> ChunkRows:
        """The design rows of a chunk, which are kept if it is of this problem's `own` sample."""
        if own and id(chunk) in self._rows:
            return self._rows[id(chunk)]
        length = len(chunk.offset)
        random = None if self.layout is None else self.basis.random_rows(chunk.values, length)
        dense = self.builder.rows(chunk.values, length)
        # Sparse matrices multiply by rows.
        rows = ChunkRows(dense if self._plain else np.ascontiguousarray(dense), random)
        if own and self._cached:
            self._rows[id(chunk)] = rows
        return rows

    def separate(self, coefficients: Array) -> tuple[Array, Array]:
        """The solver's coefficients as those of the design's dense and random rows."""
        dense, random = coefficients[: self.dense_count], coefficients[self.dense_count :]
        return dense, random if self.layout is None else self.layout.loading @ random

    def join(self, dense: Array, random: Array) -> Array:
        """Sums of `ChunkRows.project` in the solver's order."""
        dense = self.builder.reduce(dense)
        return dense if self.layout is None else np.append(dense, random @ self.layout.loading)

    def predictor(self, coefficients: Array) -> "Predictor":
        dense, random = self.separate(coefficients)
        return Predictor(self, self.builder.expand(dense), random)

    def equations(
        self, about: "Predictor | None", reweigh: Callable[[Any, Derivatives], Array] | None = None
    ) -> Equations:
        """The likelihood's quadratic expansion about a predictor, which may be another problem's."""
        task, builder = self.task, self.builder
        same_rows = about is not None and self._has_rows_of(about.problem)

        def sums(chunk: Observations) -> tuple[Any, ...]:
            rows, base = self.rows(chunk), chunk.offset + task.shift
            if about is None:
                eta = task.likelihood.start(chunk, task.average, base)
            else:
                eta = about.eta(chunk, rows if same_rows else None)
            derivatives = task.likelihood.derivatives(chunk, eta)
            weights = derivatives.weights if reweigh is None else reweigh(chunk, derivatives)
            return _cross_products(builder, rows, derivatives, weights, eta - base)

        def reduced(totals: tuple[Any, ...]) -> tuple[Any, ...]:
            return builder.reduce_gram(totals[0]), *totals[1:]

        # Workers elsewhere may have no room for several partitions' bulky sums, so they reduce each one's.
        remotely, self._last = builder.bulky and not self.sample.resident, _NO_PASS
        totals = self.sample.total(sums, reduced if remotely else None)
        if self.on_pass is not None:
            self.on_pass()
        return self._assembled(*totals) if remotely else self._from_sums(totals)

    def _from_sums(self, totals: tuple[Any, ...]) -> Equations:
        products = self.builder.reduce_gram(totals[0])
        if self._plain:
            self._last = totals, products
        return self._assembled(products, *totals[1:])

    def _assembled(self, products: Array, *totals: Any) -> Equations:
        deviance, information, total, cross, random_cross, *random = totals
        held = self.task.likelihood.held_scale
        cross = self.join(cross, random_cross)
        if self.layout is None:
            return Equations(_bordered(products, cross, total), deviance, information, held)
        layout, (mixed, random_products) = self.layout, random
        kept_products = random_products @ layout.kept_loading
        mixed = np.hstack([mixed, kept_products.toarray()])
        kept = mixed[layout.kept]
        products = np.vstack([np.hstack([products, kept[:, : self.dense_count].T]), kept])
        dense = _bordered(products, cross[: len(products)], total)
        coupling = np.column_stack([layout.eliminated_loading.T @ mixed, cross[len(products) :]])
        blocks = tuple(layout.whitened_blocks(random_products))
        return Equations(dense, deviance, information, held, layout, blocks, coupling)


@dataclass(frozen=True, eq=False)
class Predictor:
    """A fitted linear predictor on the chunks of a sample."""

    problem: Problem
    dense: Array
    random: Array

    def eta(self, chunk: Observations, rows: ChunkRows | None = None) -> Array:
        rows = rows or self.problem.rows(chunk, own=False)
        eta = rows.dense @ self.dense
        if rows.random is not None:
            eta += rows.random @ self.random
        return eta + (chunk.offset + self.problem.task.shift)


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
    sums = builder.gram(units.dense, weights), derivatives.deviance, information, total, *rows.project(score)
    if units.random is None:
        return sums
    weighted = (units.random.T @ scipy.sparse.diags_array(weights)).tocsr()
    return (*sums, weighted @ units.dense, weighted @ units.random)


def _bordered(products: Array, cross: Array, total: float) -> Array:
    result = np.empty((len(cross) + 1, len(cross) + 1))
    result[:-1, :-1], result[-1, -1] = products, total
    result[-1, :-1] = result[:-1, -1] = cross
    return result
