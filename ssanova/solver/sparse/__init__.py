"""A sparse Cholesky factorisation with a selected inverse. numba is imported when a plan is made."""

from ssanova.solver.sparse.front import MAX_FILL, SparseFactor, SparsePlan

__all__ = ["MAX_FILL", "SparseFactor", "SparsePlan"]
