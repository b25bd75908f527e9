"""The sparse factorisation against dense numpy."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import splu

from ssanova.solver.sparse import SparsePlan, front, symbolic
from ssanova.support.errors import SSANOVAError


def canonical(matrix):
    matrix = sparse.csr_array(matrix)
    matrix.sum_duplicates()
    return matrix


def herd(size, siring=0.02):
    """Henderson's inverse plus a diagonal, for ten generations in which a share of the males sire."""
    rng, cohort = np.random.default_rng(0), size // 10
    young = np.arange(cohort, size)
    elders = (young // cohort - 1) * cohort
    sires = elders + rng.integers(max(int(siring * cohort / 2), 1), size=len(young))
    dams = elders + rng.integers(cohort // 2, cohort, size=len(young))
    parents = sparse.csr_array(
        (np.full(2 * len(young), 0.5), (np.r_[young, young], np.r_[sires, dams])), (size, size)
    )
    sampling = sparse.eye_array(size) - parents
    return canonical(2 * sampling.T @ sampling + sparse.diags_array(rng.uniform(0.1, 1, size)))


def crossed(rows, *levels):
    rng = np.random.default_rng(0)
    codes = [rng.choice(count, rows, p=rng.dirichlet(np.full(count, 1.5))) for count in levels]
    design = sparse.hstack([sparse.eye_array(n, format="csr")[c] for n, c in zip(levels, codes, strict=True)])
    return canonical(design.T @ design + sparse.eye_array(sum(levels)))


def dense(size):
    root = np.random.default_rng(size).normal(size=(size, size))
    return canonical(root @ root.T / size + np.eye(size))


def in_blocks(matrix, size):
    return canonical(sparse.kron(matrix, dense(size)))


def grid(side):
    line = sparse.diags_array([-1, 2.1, -1], offsets=[-1, 0, 1], shape=(side, side))
    return canonical(sparse.kronsum(line, line))


KINDS = {
    "one entry": lambda: dense(1),
    "diagonal": lambda: canonical(sparse.diags_array(np.arange(1.0, 9))),
    "herd": lambda: herd(1000, 0.1),
    "random mating": lambda: herd(1000, 1),
    "direct and maternal": lambda: in_blocks(herd(500, 0.1), 2),
    "crossed": lambda: crossed(4000, 300, 110),
    "crossed with hubs": lambda: crossed(1500, 500, 40, 3),
    "crossed blocks of 3": lambda: in_blocks(crossed(900, 100, 40), 3),
    "crossed blocks of 20": lambda: in_blocks(crossed(90, 30, 12), 20),
    "components": lambda: canonical(
        sparse.block_diag([*map(dense, range(1, 12)), herd(400, 1), dense(50)] * 2)
    ),
    "dense": lambda: dense(150),
    "grid": lambda: grid(30),
    # Its cliques outgrow the room that the ordering has for them.
    "thinly crossed": lambda: crossed(4000, 600, 600),
}


def random_rows(rng, count, size):
    """Rows of none to four entries, unsorted and with repeats."""
    indptr = np.append(0, np.cumsum(rng.integers(5, size=count)))
    entries = rng.normal(size=indptr[-1]), rng.integers(size, size=indptr[-1]), indptr
    return sparse.csr_array(entries, shape=(count, size))


def rows_in_pattern(rng, count, matrix):
    pairs = np.column_stack(matrix.nonzero())[rng.integers(matrix.nnz, size=count)]
    entries = rng.normal(size=2 * count), pairs.ravel(), 2 * np.arange(count + 1)
    return sparse.csr_array(entries, shape=(count, matrix.shape[0]))


def check_against_dense(matrix):
    rng, size = np.random.default_rng(1), matrix.shape[0]
    factor, inverse = SparsePlan(matrix).factor(matrix.data), np.linalg.inv(matrix.toarray())
    close = {"rtol": 1e-9, "atol": 1e-10}
    assert_allclose(factor.log_determinant, np.linalg.slogdet(matrix.toarray())[1], **close)
    assert_allclose(factor.selected, inverse[matrix.tocoo().coords], **close)
    for width in (1, 7):
        right = rng.normal(size=(size, width))
        assert_allclose(factor.solve(right), inverse @ right, **close)
    rows = sparse.vstack([random_rows(rng, 200, size), rows_in_pattern(rng, 30, matrix)], format="csr")
    covariance = rows @ inverse @ rows.T
    assert_allclose(factor.variances(rows), np.diag(covariance), **close)
    roots = sparse.vstack([factor.root(rows[:1]), factor.root(rows[1:])]).toarray()
    assert_allclose(roots @ roots.T, covariance, **close)


@pytest.mark.parametrize("blas_work", [0, symbolic._LEAST_BLAS_WORK, np.inf])
@pytest.mark.parametrize("kind", KINDS)
def test_typical_matrices(kind, blas_work, monkeypatch):
    monkeypatch.setattr(symbolic, "_LEAST_BLAS_WORK", blas_work)
    check_against_dense(KINDS[kind]())


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.integers(1, 90),
    st.floats(0, 3),
    st.integers(1, 3),
    st.sampled_from([0, 300, 100_000]),
    st.integers(0, 999),
)
def test_random_patterns(size, rows_for_each, block, blas_work, seed):
    design = canonical(random_rows(np.random.default_rng(seed), int(rows_for_each * size), size))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(symbolic, "_LEAST_BLAS_WORK", blas_work)
        check_against_dense(in_blocks(design.T @ design + sparse.eye_array(size), block))


def test_values_of_the_pattern_mean_nothing():
    pattern = herd(200)
    plan = SparsePlan(sparse.csr_array((np.zeros(pattern.nnz), pattern.indices, pattern.indptr)))
    identity = np.equal(*pattern.tocoo().coords).astype(float)
    assert_allclose(plan.factor(4 * identity).selected, identity / 4)


@pytest.mark.parametrize(
    "kind", ["herd", "random mating", "crossed", "crossed with hubs", "grid", "thinly crossed"]
)
def test_fill_is_near_that_of_superlu(kind, monkeypatch):
    matrix = KINDS[kind]()
    peer = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    monkeypatch.setattr(front, "MAX_FILL", int(1.15 * peer.L.nnz))
    SparsePlan(matrix)


def test_too_much_fill_is_refused(monkeypatch):
    monkeypatch.setattr(front, "MAX_FILL", 1275)
    SparsePlan(dense(50))
    with pytest.raises(SSANOVAError, match="and the limit is 1,275"):
        SparsePlan(herd(2000, 1))
    monkeypatch.setattr(front, "MAX_FILL", 1274)
    with pytest.raises(SSANOVAError, match="1,275 entries, and the limit is 1,274"):
        SparsePlan(dense(50))


@pytest.mark.parametrize("bad", [-1.0, 0.0, 1e-300, np.nan, np.inf])
@pytest.mark.parametrize("kind", ["herd", "dense"])
def test_matrix_that_is_not_definite_is_refused(kind, bad):
    matrix = KINDS[kind]()
    plan = SparsePlan(matrix)
    for place in np.flatnonzero(np.equal(*matrix.tocoo().coords))[[0, -1]]:
        with pytest.raises(np.linalg.LinAlgError):
            plan.factor(np.where(np.arange(matrix.nnz) == place, bad, matrix.data))


@pytest.mark.parametrize("pattern", [[[1, 1], [0, 1]], [[1, 1], [1, 0]], [[1, 0, 0], [0, 1, 0]]])
def test_malformed_pattern_is_refused(pattern):
    with pytest.raises(ValueError, match="symmetric"):
        SparsePlan(sparse.csr_array(np.array(pattern)))


def test_wrong_shapes_are_refused():
    factor, rows = SparsePlan(dense(3)).factor(dense(3).data), dense(4)
    calls = [factor.plan.factor, factor.solve, factor.variances, factor.root]
    for call, argument in zip(calls, [np.ones(1), np.ones((4, 1)), rows, rows], strict=True):
        with pytest.raises(ValueError, match="Expected"):
            call(argument)


@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.parametrize("size", [0, 50])
def test_empty_input(size, count):
    matrix = dense(size) if size else sparse.csr_array((0, 0))
    factor, rows = SparsePlan(matrix).factor(matrix.data), sparse.csr_array((count, size))
    assert factor.solve(np.ones((size, count))).shape == (size, count)
    assert_array_equal(factor.variances(rows), np.zeros(count))
    assert_array_equal(factor.root(rows).toarray(), np.zeros((count, size)))


def test_rows_in_the_pattern_need_no_solve(monkeypatch):
    matrix = herd(500)
    monkeypatch.delattr(front.SparseFactor, "_roots")
    rows = rows_in_pattern(np.random.default_rng(0), 500, matrix)
    assert (SparsePlan(matrix).factor(matrix.data).variances(rows) > 0).all()


def test_factors_are_independent_values():
    matrix, rng = herd(1000, 1), np.random.default_rng(0)
    values, right, rows = matrix.data.copy(), rng.normal(size=(1000, 5)), random_rows(rng, 50, 1000)
    plan, original = pickle.loads(pickle.dumps(SparsePlan(matrix))), right.copy()

    def results(factor):
        return np.r_[factor.solve(right).ravel(), factor.selected, factor.variances(rows)]

    first, expected = plan.factor(values), results(plan.factor(values))
    values *= 2
    assert_allclose(results(plan.factor(values)), expected / 2, atol=1e-12)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(results, [first, pickle.loads(pickle.dumps(first))] * 6):
            assert_allclose(found, expected, atol=1e-12)
    assert_array_equal(right, original)


def test_numba_is_loaded_late_and_can_be_switched_off():
    script = f"""
import runpy, sys
import ssanova.solver.sparse
assert "numba" not in sys.modules
tests = runpy.run_path({__file__!r})
for matrix in tests["herd"](300, 1), tests["in_blocks"](tests["crossed"](20, 9, 6), 12):
    tests["check_against_dense"](matrix)
"""
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-W", "error::RuntimeWarning", "-c", script], env=environment, check=True)
