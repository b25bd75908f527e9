"""Every path to the statistic and to its permutations gives the numbers of the definition."""

import json
import subprocess
import sys
from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ssanova.dependence import Distances, covariance, dcor, dcor_test, rough, spaces, sums, tiles
from ssanova.dependence.shuffles import natural_shuffle
from ssanova.support.errors import SSANOVAError
from tests.dependence.oracle import dense_dcor, dense_distances, dense_squares, sibships
from tests.reference.energy import STORED, simulated_blocks

SIZE = 150
KINDS = ["scalar", "binary", "outlier", "three", "rare", "nine", "wide", "distances", "pedigree"]


def block(kind, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(SIZE, 20))
    return {
        "scalar": values[:, 0],
        "binary": 0.3 * (values[:, 0] > 0.5),
        "outlier": np.r_[values[1:, 0], 1e5][rng.permutation(SIZE)],
        "three": values[:, :3],
        "rare": 0.7 * (values[:, :2] > 1.6),
        "nine": values[:, :9],
        "wide": values,
        "distances": Distances(dense_distances(values[:, :2]) ** 0.5),
        "pedigree": sibships([1, 2, 3, 4, 5] * 10).subset(rng.permutation(SIZE)),
    }[kind]


@pytest.fixture(params=["small", "compiled", "numba off"])
def path(request, monkeypatch):
    """Small inputs take the paths of large ones, in several uneven tiles and batches."""
    if request.param == "numba off":
        monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
        monkeypatch.setitem(sys.modules, "ssanova.dependence.compiled", None)
    if request.param != "small":
        for module, name, value in [
            (spaces, "FEW_ROWS", 0),
            (covariance, "FEW_ROWS", 0),
            (tiles, "_FEW_FOR_THREADS", 0),
            (covariance, "FEW_RELATED_PAIRS", 0),
            (spaces.Dense, "tile_shape", (64, 50)),
            (rough, "_MOVED_ENTRIES", 20_000),
            (sums, "_PIECE_ENTRIES", 5_000),
        ]:
            monkeypatch.setattr(module, name, value)


def test_statistics_equal_energy(path):
    blocks = simulated_blocks()
    for pair, expected in json.loads(STORED.read_text()).items():
        x, y = pair.split()
        assert dcor(blocks[x], blocks[y]) == pytest.approx(expected, abs=1e-10), pair


@pytest.mark.parametrize(("first", "second"), list(combinations_with_replacement(KINDS, 2)))
def test_permutation_test_equals_the_definition(path, first, second):
    x, y = block(first, 1), block(second, 2)
    (orders,) = natural_shuffle(SIZE, None).batches(49, seed=0)
    observed, *permuted = dense_squares(x, y, [np.arange(SIZE), *orders])
    result = dcor_test(x, y, 49)
    assert result.statistic == dcor(x, y) == pytest.approx(np.sqrt(observed), abs=1e-10)
    assert result.pvalue == (1 + np.sum(permuted >= observed - 1e-12)) / 50
    assert result.null_mean == pytest.approx(np.sqrt(np.maximum(permuted, 0)).mean(), abs=1e-5)


def test_ready_made_distances_in_several_strips(path):
    x, y = np.random.default_rng(0).normal(size=(2, 1200, 2))
    ready = dcor_test(Distances(dense_distances(x)), Distances(dense_distances(y)), 49)
    assert ready.statistic == pytest.approx(dense_dcor(x, y), abs=1e-12)
    assert ready.pvalue == dcor_test(x, y, 49).pvalue


@pytest.mark.parametrize("kind", KINDS)
def test_a_constant_gives_zero(path, kind):
    result = dcor_test(np.full((SIZE, 2), 0.1), block(kind, 0), 19)
    assert (result.statistic, result.null_mean, result.pvalue) == (0, 0, 1)


def test_a_balanced_design_gives_zero(path):
    assert dcor(np.repeat([0.1, 0.7, 0.9], 20), np.tile([0.3, 1.1], 30)) == 0


def test_strangers_have_a_null_mean_equal_to_the_statistic():
    strangers = sibships([1] * SIZE)
    for other in (block("scalar", 0), strangers):
        result = dcor_test(other, strangers, 19)
        assert result.pvalue == 1
        assert result.null_mean == pytest.approx(dense_dcor(other, strangers))


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x + 1e9,
        lambda x: x + 2**62,
        lambda x: x * 2**56,
        lambda x: (x + 100).astype(np.uint64) + np.uint64(2**63),
        lambda x: x.astype(object) + 10**30,
        lambda x: x.astype(np.int8),
        lambda x: x * 1e300,
        lambda x: x * 1e-300,
    ],
)
@pytest.mark.parametrize("width", [1, 2])
def test_shift_and_scale_change_nothing(path, change, width):
    x = np.random.default_rng(0).integers(-100, 100, size=(SIZE, width))
    y = block("scalar", 1)
    changed, plain = dcor_test(change(x), y, 19), dcor_test(x, y, 19)
    assert changed.statistic == pytest.approx(dense_dcor(x, y), abs=1e-12)
    assert changed.pvalue == plain.pvalue


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(arrays(np.int64, st.tuples(st.integers(4, 12), st.just(3)), elements=st.integers(-5, 5)))
def test_definition_symmetry_and_rotation(values):
    x, y = values[:, :2], values[:, 2]
    statistic = dcor(x, y)
    varies = np.ptp(x, axis=0).any() and np.ptp(y) > 0
    square = dense_squares(x, y, [np.arange(len(y))])[0] if varies else 0
    assert 0 <= statistic <= 1 and statistic**2 == pytest.approx(square, abs=1e-10)
    assert dcor(y, x) == pytest.approx(statistic, abs=1e-7)
    assert dcor(x @ [[0.6, 0.8], [-0.8, 0.6]], -y) == pytest.approx(statistic, abs=1e-7)
    assert dcor(y, 3 * y + 1) == pytest.approx(float(np.ptp(y) > 0))


def test_many_scalars_reach_the_value_for_normal_data():
    x, noise = np.random.default_rng(0).normal(size=(2, 300_000))
    rho = 0.6
    # Székely, Rizzo and Bakirov's closed form for the bivariate normal.
    square = rho * np.arcsin(rho) + np.sqrt(1 - rho**2) - rho * np.arcsin(rho / 2) - np.sqrt(4 - rho**2) + 1
    assert dcor(x, rho * x + 0.8 * noise) == pytest.approx(
        np.sqrt(square / (1 + np.pi / 3 - 3**0.5)), abs=0.005
    )


def test_too_many_rows_of_several_columns_are_refused():
    x = np.random.default_rng(0).normal(size=(200_001, 2))
    with pytest.raises(SSANOVAError, match=r"200,001 rows; the limit is 200,000"):
        dcor(x, x[:, 0])


def test_a_small_table_compiles_and_prints_nothing():
    code = """
import sys, numpy as np
from ssanova.dependence import dcor_table
x = np.random.default_rng(0).normal(size=(200, 3))
dcor_table({"a": x[:, 0], "b": x[:, 1], "c": x}, 99)
assert not {"numba", "matplotlib"} & set(sys.modules)
"""
    finished = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "", "")
