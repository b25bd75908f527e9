"""The joint distribution of predictions: their covariance, and draws from it."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ssanova.support.arrays import Array, chunks
from ssanova.support.errors import SSANOVAError

MAX_COVARIANCE = 10_000
_MOST_DRAWN = 200_000_000


class Errors(NamedTuple):
    """A row's error is its `dense` and `sparse` entries times white noise, plus noise of variance `own`."""

    dense: Array
    sparse: csr_array
    own: Array

    def scaled_to(self, deviations: Array) -> "Errors":
        """The same correlations, with these standard deviations, which may be negative."""
        variance = np.square(self.dense).sum(axis=1) + self.sparse.power(2).sum(axis=1) + self.own
        factors = np.divide(deviations, np.sqrt(variance), out=np.zeros_like(variance), where=variance > 0)
        sparse = self.sparse[:, np.unique(self.sparse.indices)].multiply(factors[:, None])
        return Errors(self.dense * factors[:, None], csr_array(sparse), self.own * factors**2)

    def covariance(self) -> Array:
        covariance = self.dense @ self.dense.T
        if self.sparse.nnz:
            covariance += self.sparse @ self.sparse.T
        covariance[np.diag_indices(len(self.own))] += self.own
        return covariance

    def drawn(self, size: int, seed: int) -> Array:
        """A column for each draw. One seed gives the same curves at any rows."""
        streams, noisy = np.random.default_rng(seed).spawn(3), np.flatnonzero(self.own)
        widths, errors = (
            (self.dense.shape[1], self.sparse.shape[1], len(noisy)),
            np.empty((len(self.own), size)),
        )
        for part in chunks(size, max(1, 2_000_000 // (len(self.own) + sum(widths)))):
            dense, sparse, own = (
                stream.standard_normal((part.stop - part.start, width)).T
                for stream, width in zip(streams, widths, strict=True)
            )
            errors[:, part] = self.dense @ dense + self.sparse @ sparse
            errors[noisy, part] += np.sqrt(self.own[noisy, None]) * own
        return errors


def check_size(size: object, rows: int) -> None:
    if isinstance(size, bool) or not isinstance(size, Integral) or size < 1:
        raise SSANOVAError(f"size= is the number of draws, a whole number of at least 1, not {size!r:.60}.")
    if int(size) * rows > _MOST_DRAWN:
        raise SSANOVAError(
            f"{size:,} draws at {rows:,} rows are {int(size) * rows:,} numbers; the limit is {_MOST_DRAWN:,}."
        )
