"""Linear functions of the coefficients. Every prediction, component and difference is one."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ssanova.basis.tensor import Part, Product, Tensor
from ssanova.inference.fitted import CONSTANT, Fitted
from ssanova.passes.choice import row_builder
from ssanova.passes.loading import repays_loading
from ssanova.solver.posterior import Posterior
from ssanova.solver.problem import ChunkRows
from ssanova.solver.sample import Values
from ssanova.support.arrays import Array

_ONES = Tensor(Product(CONSTANT, (), (), (Part((), -1, 1.0),)), np.zeros(0))


class Points(NamedTuple):
    """Where to evaluate. With `mixing`, each result is that combination of the points."""

    values: Values
    offset: Array
    mixing: csr_array | None = None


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
        self.builder = row_builder(
            [_ONES, *self.dense], length, sparse and not self.random and repays_loading(length)
        )
        self._coefficients = self.builder.expand(self._own(fitted.coefficients[0]))

    def _own(self, array: Array) -> Array:
        """An array with a row for each of the design's columns, for this functional's columns."""
        return np.concatenate([[self.ones @ array], array[self.columns]])

    @cached_property
    def _covariance(self) -> Array:
        assert self.posterior is not None
        count = len(self.ones)
        return self._own(self._own(self.posterior.covariance[:count, :count]).T)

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

    def unexplained(self, points: Points) -> Array:
        """The variance that the coefficients do not carry, such as a new subject's."""
        tensors, fitted = self.dense + self.random, self.fitted
        variance = fitted.design.unexplained(points.values, len(points.offset), tensors, fitted.system.rho)
        # The points of an average mostly share their subject, and the two sides of a difference deviate in
        # opposite directions. Either way the deviations add up.
        return fitted.prior_scale * (
            variance if points.mixing is None else (abs(points.mixing) @ np.sqrt(variance)) ** 2
        )

    def variance(self, points: Points, rows: ChunkRows) -> Array:
        assert self.posterior is not None
        rows = rows.mixed(points.mixing)
        if rows.random is None:
            variance = self._quadratic(rows.dense)
        else:
            variance = self.posterior.variances(self.full_width(rows), rows.random)
        return self.fitted.scale * np.maximum(variance, 0) + self.unexplained(points)

    def roots(self, points: Points) -> tuple[Array, csr_array]:
        """A dense and a sparse matrix whose rows' inner products add up to the covariance at unit scale."""
        assert self.posterior is not None
        rows, posterior = self.rows(points).mixed(points.mixing), self.posterior
        if rows.random is None:
            return rows.dense @ _root(self._covariance), csr_array((rows.dense.shape[0], 0))
        dense = posterior.through_dense(self.full_width(rows), rows.random)
        return dense @ _root(posterior.covariance), rows.random @ posterior.conditional_root


def _root(covariance: Array) -> Array:
    deviations = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    values, vectors = np.linalg.eigh(covariance / deviations / deviations[:, None])
    return deviations[:, None] * vectors * np.sqrt(np.maximum(values, 0))
