"""Linear functions of the coefficients. Every prediction, component and difference is one."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from ssanova.basis.tensor import Part, Product, Tensor
from ssanova.inference.fitted import CONSTANT, Fitted
from ssanova.passes.choice import row_builder
from ssanova.passes.dense import DenseRows
from ssanova.passes.loading import repays_loading
from ssanova.solver.posterior import Alternative, Posterior
from ssanova.solver.problem import ChunkRows
from ssanova.solver.products import quadratic_forms
from ssanova.solver.sample import Values, take_values
from ssanova.support.arrays import Array

_ONES = Tensor(Product(CONSTANT, (), (), (Part((), -1, 1.0),)), np.zeros(0))


class Points(NamedTuple):
    """Where to evaluate. With `mixing`, each result is that combination of the points."""

    values: Values
    offset: Array
    mixing: csr_array | None = None
    close: bool = False  # Whether it subtracts points so close that what no column carries cancels.


class Functional:
    """The sum of some components, at about `length` points. `sparse` allows the local rows.

    Each term is centred, so before their own columns comes one of ones, which stands for the means that
    they give to the constant.
    """

    def __init__(
        self,
        fitted: Fitted,
        components: Sequence[int],
        posterior: Posterior | None,
        length: int,
        sparse: bool,
    ) -> None:
        design = fitted.design
        self.fitted, self.posterior = fitted, posterior
        terms = [component for component in components if component != CONSTANT]
        self.dense = [tensor for tensor in design.tensors if tensor.product.term in terms]
        self.random = [tensor for tensor in design.random_tensors if tensor.product.term in terms]
        chosen = np.isin(design.terms, terms)
        self.columns = np.flatnonzero(chosen)
        self.ones = design.means * (float(CONSTANT in components) - chosen)
        sparse = sparse and fitted.may_compile and repays_loading(length)
        self.builder = row_builder([_ONES, *self.dense], length, sparse)
        self._coefficients = self.builder.expand(self._own(fitted.coefficients[0]))

    def _own(self, array: Array) -> Array:
        """An array with a row for each of the design's columns, for this functional's columns."""
        return np.concatenate([[self.ones @ array], array[self.columns]])

    @cached_property
    def _covariance(self) -> Array:
        assert self.posterior is not None
        return self._own(self._own(self.posterior.dense_covariance).T)

    @cached_property
    def _quadratic(self) -> Callable[[Any], Array]:
        return self.builder.quadratic(self._covariance)

    def rows(self, points: Points) -> ChunkRows:
        length = len(points.offset)
        random = self.fitted.design.random_rows(points.values, length, self.random) if self.random else None
        return ChunkRows(self.builder.rows(points.values, length), random)

    def mean(self, rows: ChunkRows) -> Array:
        mean = rows.dense @ self._coefficients
        return mean if rows.random is None else mean + rows.random @ self.fitted.coefficients[1]

    def full_width(self, rows: ChunkRows) -> Array:
        """Dense rows in all of the design's columns."""
        full = np.outer(rows.dense[:, 0], self.ones)
        full[:, self.columns] += rows.dense[:, 1:]
        return full

    def _left_out(self, points: Points) -> Array:
        """The prior variance, at unit scale, of the functions that no column carries."""
        scales, total = np.exp(-self.fitted.system.rho), np.zeros(len(points.offset))
        if points.close:
            return total
        for tensor in self.dense + self.random:
            total += tensor.unexplained(points.values, scales)
        return total + self._of_damping(points) / self.fitted.prior_scale

    def _of_damping(self, points: Points) -> Array:
        """Past the data a curve may keep its last slope after all. The mean square of what that would add."""
        assert self.posterior is not None
        pairs = {pair for t in self.dense for pair in zip(t.product.keys, t.marginals, strict=True)}
        squares = np.zeros(len(points.offset))
        damped = sum(
            (own.is_damped(points.values[key]) for key, own in pairs if key in points.values), squares
        )
        if len(far := np.flatnonzero(damped)):
            values, undamped = take_values(points.values, far), [tensor.undamped() for tensor in self.dense]
            change = np.subtract(*(DenseRows(own).rows(values, len(far)) for own in (undamped, self.dense)))
            squares[far] = (change @ self.fitted.coefficients[0][self.columns]) ** 2
            squares[far] += self.fitted.scale * quadratic_forms(change, self._covariance[1:, 1:])
        return squares

    def _strangers_at(self, points: Points, rho: Array) -> Array:
        """The variance of what the data say nothing about, such as a new subject, at unit scale."""
        loadings = self.fitted.design.strangers(points.values, len(points.offset), self.random, rho)
        return sum((np.square(rows).sum(axis=1) for _, rows in loadings), np.zeros(len(points.offset)))

    def _of_strangers(self, points: Points, others: Sequence[Alternative]) -> Array:
        own = self._strangers_at(points, self.fitted.system.rho)
        uncounted = [other for other in others if not other.in_freedom]
        changes = (
            ratio * self._strangers_at(points, other.system.rho) - own for ratio, other, _ in uncounted
        )
        return own + np.maximum(sum(changes) / 2, 0)

    def _mixed(self, points: Points, variance: Array) -> Array:
        # The points of an average mostly share their subject, and the two sides of a difference deviate in
        # opposite directions. Either way the deviations add up.
        return self.fitted.prior_scale * (
            variance if points.mixing is None else (abs(points.mixing) @ np.sqrt(variance)) ** 2
        )

    def unknown_effects(self, points: Points, rows: ChunkRows) -> Array:
        """The variance of each point's random effects, given the population's curves."""
        own = self.fitted.scale * self.fitted.posterior.own_variances(rows.random)
        return own + self.fitted.prior_scale * self._of_strangers(points, ())

    def variance(self, points: Points, rows: ChunkRows) -> Array:
        assert self.posterior is not None
        rows, unexplained = rows.mixed(points.mixing), self._left_out(points)
        if rows.random is None:
            variance = self._quadratic(rows.dense)
        else:
            variance = self.posterior.variances(self.full_width(rows), rows.random)
            unexplained += self._of_strangers(points, self.posterior.alternatives)
        return self.fitted.scale * np.maximum(variance, 0) + self._mixed(points, unexplained)

    def freedom(self, points: Points, rows: ChunkRows) -> Array:
        """The degrees of freedom of each variance. Those of a subject with data are not counted."""
        fitted = self.fitted
        normal = np.full(len(points.offset) if points.mixing is None else points.mixing.shape[0], np.inf)
        if fitted.doubt is None or self.posterior is fitted.posterior:
            return normal
        if rows.random is None:
            return fitted.freedom(self.full_width(rows.mixed(points.mixing)))

        def added(step: Array | float) -> Array:
            return self._mixed(points, self._strangers_at(points, fitted.system.rho + step)) / fitted.scale

        if not (new := added(0.0) > 0).any():
            return normal
        return np.where(new, fitted.freedom(self.full_width(rows.mixed(points.mixing)), added), normal)

    def roots(self, points: Points) -> tuple[Array, csr_array, Array]:
        """Two matrices whose rows' inner products, with variances for the diagonal, give the covariance."""
        assert self.posterior is not None
        fitted, rows, posterior = self.fitted, self.rows(points).mixed(points.mixing), self.posterior
        own, unit = self._mixed(points, self._left_out(points)), np.sqrt(fitted.scale)
        if rows.random is None:
            return unit * rows.dense @ _root(self._covariance), csr_array((len(own), 0)), own
        full = self.full_width(rows)
        dense = np.hstack(
            [
                posterior.through_dense(full, rows.random) @ _root(posterior.covariance),
                posterior.shifted(full, rows.random),
            ]
        )
        strangers = fitted.design.strangers_root(
            points.values, len(points.offset), self.random, fitted.system.rho
        )
        strangers = np.sqrt(fitted.prior_scale) * (
            strangers if points.mixing is None else points.mixing @ strangers
        )
        return (
            unit * dense,
            scipy.sparse.hstack([unit * posterior.system.random_root(rows.random), strangers], "csr"),
            own,
        )


def _root(covariance: Array) -> Array:
    deviations = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    values, vectors = np.linalg.eigh(covariance / deviations / deviations[:, None])
    return deviations[:, None] * vectors * np.sqrt(np.maximum(values, 0))
