"""The system with random coefficients, in the symbols of `system` and `layout`.

They are written as Λ·v with Λ = I ⊗ S·R, so that v has the penalty Q. Their part C = Λ′·G·Λ + Q of A is
sparse, and is eliminated by a Schur complement, with F = C⁻¹·(their dense columns of A). A parameter changes
the penalty on v at the rate P = K⁻¹ ⊗ (E + E′). V is never formed whole, so the criteria's curvature in these
parameters is the average information.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from scipy.sparse import csr_array

from ssanova.solver.layout import Layout
from ssanova.solver.products import symmetric_product
from ssanova.solver.system import NUDGE, Equations, Prior, System
from ssanova.support.arrays import Array


class _Shared(WeakValueDictionary[bytes, "Elimination"]):
    """Holds each only while some system does."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


@dataclass(frozen=True, eq=False, kw_only=True)
class RandomEquations(Equations):
    """`coupling` has the random coefficients' products with the dense ones and the working response."""

    layout: Layout
    random: Array  # Their own products, on the layout's pattern.
    coupling: Array
    _eliminations: _Shared = field(default_factory=_Shared)

    def eliminated(self, rho: Array) -> "Elimination":
        """Systems that differ only in their dense ρ or prior share this, which is most of their cost."""
        key = b"".join(rho[own.parameters].tobytes() for own in self.layout.effects)
        found = self._eliminations[key] = self._eliminations.get(key) or Elimination(self, rho)
        return found

    def solved(self, prior: Prior, rho: Array) -> System:
        return RandomSystem(self, prior, rho)

    def norm(self, step: Array) -> float:
        (head, tail), pattern = np.split(step, [len(self.dense) - 1]), self.layout.pattern
        own = self.random @ (tail[pattern.rows] * tail[pattern.columns])
        return float(super().norm(head) + 2 * (tail @ self.coupling)[:-1] @ head + own)


class Elimination:
    """C's `values` and `factor`, F and the working response's column as `solved`, and what is `reduced`."""

    def __init__(self, equations: RandomEquations, rho: Array) -> None:
        self._layout, pattern = (layout := equations.layout), layout.pattern
        self.loadings = [own.loading(rho) for own in layout.effects]
        if layout.angle_count:
            products = pattern.values(self.loading.T @ (pattern.matrix(equations.random) @ self.loading))
        else:
            self._deviations = deviations = layout.mapped(self.loadings, np.ones(pattern.size))
            products = equations.random * deviations[pattern.rows] * deviations[pattern.columns]
        self.values = products + layout.precision
        self.factor = pattern.factor(self.values)
        coupling = layout.mapped([loading.T for loading in self.loadings], equations.coupling)
        self.solved = self.factor.solve(np.ascontiguousarray(coupling))
        self.reduced = equations.dense - symmetric_product(coupling.T, self.solved)

    @cached_property
    def loading(self) -> csr_array:
        return self._layout.repeated(self.loadings)

    def loaded(self, rows: csr_array) -> csr_array:
        """rows·Λ. Without correlations Λ is diagonal, and a sparse product would take ten times as long."""
        if self._layout.angle_count:
            return rows @ self.loading
        return csr_array((rows.data * self._deviations[rows.indices], rows.indices, rows.indptr), rows.shape)

    @cached_property
    def moments(self) -> list[Array]:
        """Each grouping's sums of K⁻¹ times C⁻¹."""
        return self._layout.moments(self.factor.selected)


class RandomSystem(System):
    """F is as large as the design, so nothing else of its size is kept until intervals need it."""

    def __init__(self, equations: RandomEquations, prior: Prior, rho: Array) -> None:
        self._layout, self._eliminated = equations.layout, (own := equations.eliminated(rho))
        self._loadings, self._factor, self._solved = own.loadings, own.factor, own.solved
        super().__init__(equations, prior, rho, own.reduced)
        self.log_determinant += own.factor.log_determinant + self._layout.log_determinant
        self.solution = np.append(self.solution, own.solved[:, -1] - self._followed(self.solution))

    @property
    def marginal(self) -> Equations:
        shared = {own.name: getattr(self.equations, own.name) for own in fields(Equations)}
        return replace(Equations(**shared), dense=self.reduced, about=None)

    def _followed(self, dense: Array) -> Array:
        """F times a dense solution, or columns of them."""
        return self._solved[:, :-1] @ self.prior.unwhitened(dense, self.rho)

    def solve(self, right: Array) -> Array:
        head, tail = right[: self.dense_count], right[self.dense_count :]
        dense = self.inverse @ (head - self.prior.whitened(self._solved[:, :-1].T @ tail, self.rho))
        # The columns of dense parameters have no random part.
        random, used = -self._followed(dense), tail.any(axis=0)
        if used.any():
            random[:, used] += self._factor.solve(np.ascontiguousarray(tail[:, used]))
        return np.vstack([dense, random])

    def unwhitened(self, array: Array) -> Array:
        head, tail = array[: self.dense_count], array[self.dense_count :]
        return np.concatenate([super().unwhitened(head), self._layout.mapped(self._loadings, tail)])

    def penalised(self, array: Array) -> Array:
        head, tail = array[: self.dense_count], array[self.dense_count :]
        return np.concatenate([super().penalised(head), self._layout.penalised(tail)])

    def penalty(self, coefficients: Array) -> float:
        inverses = [np.linalg.inv(loading) for loading in self._loadings]
        whitened = self._layout.mapped(inverses, coefficients[self.dense_count :])
        return super().penalty(coefficients[: self.dense_count]) + float(
            whitened @ self._layout.penalised(whitened)
        )

    @cached_property
    def _moments(self) -> list[Array]:
        """Each grouping's sums of K⁻¹ times V, whose random part is C⁻¹ + F·V·F′."""
        layout, spread = self._layout, self._followed(self.root)
        pairs = zip(layout.split(spread), layout.split(layout.penalised(spread)), strict=True)
        return [own + _over_holders(*pair) for own, pair in zip(self._eliminated.moments, pairs, strict=True)]

    @cached_property
    def _stretches(self) -> list[Array]:
        return [own.stretches(self.rho) for own in self._layout.effects]

    def _rates(self) -> Iterator[tuple[int, int, Array]]:
        """For each parameter, its grouping, its place and E + E′."""
        for grouping, (own, stretches) in enumerate(zip(self._layout.effects, self._stretches, strict=True)):
            for j, stretch in zip(own.parameters.tolist(), stretches, strict=True):
                yield grouping, j, stretch + stretch.T

    @cached_property
    def moved(self) -> Array:
        moved, layout = np.zeros((len(self.solution), len(self.rho))), self._layout
        moved[: self.dense_count] = self.prior.membership.T * self.solution[: self.dense_count, None]
        parts, solutions = list(layout.split(moved[self.dense_count :])), list(self._solutions)
        for grouping, j, rate in self._rates():
            parts[grouping][..., j] = solutions[grouping][..., 0] @ rate
        return moved

    @property
    def _solutions(self) -> Iterator[Array]:
        return self._layout.split(self.solution[self.dense_count :])

    @cached_property
    def movement(self) -> Array:
        return self.solve(self.penalised(self.moved))

    @cached_property
    def sizes(self) -> Array:
        sizes = self.prior.membership.sum(axis=1)
        for grouping, j, rate in self._rates():
            sizes[j] = self._layout.effects[grouping].shape[0] * rate.trace()
        return sizes

    @cached_property
    def shrinkage(self) -> Array:
        shrinkage = self.prior.membership @ self.inverse.diagonal()
        for grouping, j, rate in self._rates():
            shrinkage[j] = (rate * self._moments[grouping]).sum()
        return shrinkage

    @cached_property
    def subspace_edf(self) -> Array:
        """Of correlated functions, each has what it adds to those before it."""
        edf = self.prior.membership @ self.column_edf
        for own, moments in zip(self._layout.effects, self._moments, strict=True):
            np.add.at(edf, own.subspace, own.shape[0] - moments.diagonal())
        return edf

    @cached_property
    def stiffness(self) -> Array:
        """For a random subspace, how many of its coefficients' variance the data explain."""
        stiffness = np.where(self.prior.random, 0, super().stiffness)
        for own, moments in zip(self._layout.effects, self._moments, strict=True):
            root = own.root(self.rho)
            np.add.at(
                stiffness, own.subspace, np.maximum(own.shape[0] - (root @ moments * root).sum(axis=1), 0)
            )
            stiffness[own.angles] = np.sqrt(stiffness[own.pairs].prod(axis=1)) / 16
        return stiffness

    def edf_slopes(self, chosen: Array) -> Array:
        """The two derivatives of log|A| commute, so one more factorisation gives them all."""
        return (
            self.shrinkage - self.equations.solved(self.prior, self.rho + NUDGE * chosen).shrinkage
        ) / NUDGE

    def curvature(self, scale: float) -> Array:
        random, layout, average = self.prior.random, self._layout, self.average_information(scale)
        # Far below its optimum, a variance moves as Newton's method would move it on its own scale.
        gradient = (self.penalties / scale + self.shrinkage - self.sizes) * (random & ~self.prior.angular)
        shortfall = np.maximum(gradient, 0) / np.maximum(average.diagonal(), NUDGE**4) + NUDGE
        average += np.diag(
            average.diagonal() * (shortfall / np.log1p(shortfall) - 1) + np.maximum(-gradient, 0) / 2
        )
        # Where a covariance would shrink further if it could, S·R's own curvature holds the steps.
        pulled = layout.split(layout.penalised(self.solution[self.dense_count :]))
        for own, moments, stretches, *pair in zip(
            layout.effects, self._moments, self._stretches, self._solutions, pulled, strict=True
        ):
            values, vectors = np.linalg.eigh(
                own.shape[0] * np.eye(len(moments)) - moments - _over_holders(*pair) / scale
            )
            halves = ((vectors * np.sqrt(2 * np.maximum(values, 0))).T @ stretches).reshape(
                len(stretches), -1
            )
            average[np.ix_(own.parameters, own.parameters)] += halves @ halves.T
        return np.where(random | random[:, None], average, super().curvature(scale))

    def covariance_slope(self, direction: Array) -> Array:
        rates = np.tensordot(direction, self._covariance_slopes, 1)
        return super().covariance_slope(direction) + self.unscaled(rates)

    @cached_property
    def _covariance_slopes(self) -> Array:
        slopes, layout = np.zeros((len(self.rho), *self.inverse.shape)), self._layout
        spread = self._followed(self.inverse)
        spreads, pulled = list(layout.split(spread)), list(layout.split(layout.penalised(spread)))
        for grouping, j, rate in self._rates():
            own, other = (
                part.reshape(-1, self.dense_count) for part in (rate @ spreads[grouping], pulled[grouping])
            )
            slopes[j] = -own.T @ other
        return slopes

    def through_random(self, rows: csr_array) -> Array:
        """How random design rows move with the dense coefficients."""
        return -(self._eliminated.loaded(rows) @ self._solved)[:, :-1]

    def random_variances(self, rows: csr_array) -> Array:
        return self._factor.variances(self._eliminated.loaded(rows))

    def random_root(self, rows: csr_array) -> csr_array:
        return self._factor.root(self._eliminated.loaded(rows))


def _over_holders(first: Array, second: Array) -> Array:
    """The k × k sums of products of two (holders, k, columns) arrays."""
    return (
        np.array([[np.vdot(first, second)]])
        if first.shape[1] == 1
        else np.tensordot(first, second, ((0, 2), (0, 2)))
    )
