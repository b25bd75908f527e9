import io
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import block_diag, coo_matrix, csr_array, diags_array

from ssanova.support.errors import SSANOVAError
from ssanova.support.matrices import check_positive_semidefinite, check_symmetric, labelled_square

VALUES = np.array([[1, 2, 3], [4, 5, 6], [7, 8, np.nan]])
FRAME = pd.DataFrame(VALUES, index=[30, 10, 20], columns=[30, 10, 20])


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME[[10, 20, 30]],
        FRAME.astype("Float64"),
        pd.read_csv(io.StringIO(FRAME.to_csv()), index_col=0),
        pl.from_pandas(FRAME.rename(columns=str)),
    ],
)
def test_labelled_matrices(frame):
    values, labels = labelled_square(frame, "K")
    np.testing.assert_array_equal(values, VALUES)
    assert labels.astype(int).tolist() == [30, 10, 20]


@pytest.mark.parametrize("make", [np.array, np.ndarray.tolist, coo_matrix])
def test_bare_matrices(make):
    values, labels = labelled_square(make(np.eye(2, dtype=int)), "K")
    assert labels is None
    assert values.dtype == float
    assert isinstance(values, csr_array if make is coo_matrix else np.ndarray)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.ones(3), "square"),
        (np.ones((0, 0)), "non-empty"),
        (FRAME.reset_index(), "make it the index"),
        (FRAME.set_axis([1, 1, 2]), "Duplicate ids in the rows of K: 1"),
        (FRAME.set_axis([30, 10, 21]), "rows have 21 and only the columns have 20"),
        ([["1", "n/a"], ["0", "1"]], "n/a"),
        ([[1, 2], [3]], "real numbers"),
        (1j * np.eye(2), "complex"),
    ],
)
def test_bad_matrices(matrix, message):
    with pytest.raises(SSANOVAError, match=message):
        labelled_square(matrix, "K")


@pytest.mark.parametrize("make", [np.array, csr_array])
@pytest.mark.parametrize("store", [lambda k: k.round(4), lambda k: 1e-9 * k.astype(np.float32)])
def test_rounding_of_a_singular_matrix_passes_and_a_real_fault_does_not(make, store):
    points = np.random.default_rng(0).normal(size=(300, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    kernel = store(points @ points.T / 2).astype(float)
    check_symmetric(make(kernel), None, "K")
    check_positive_semidefinite(make(kernel), "K")
    kernel[3, 5] += 0.05 * kernel.max()
    with pytest.raises(SSANOVAError, match=r"symmetric, but entry \(3, 5\)"):
        check_symmetric(make(kernel), None, "K")
    kernel[5, 3] = kernel[3, 5]
    with pytest.raises(SSANOVAError, match="semi-definite"):
        check_positive_semidefinite(make(kernel), "K")


def test_one_bad_block_among_many_is_found():
    matrix = csr_array(block_diag([[[2.0, 1], [1, 2]]] * 20 + [csr_array([[1.0, 2], [2, 1]])]))
    order = np.random.default_rng(0).permutation(42)
    with pytest.raises(SSANOVAError, match="eigenvalue -1"):
        check_positive_semidefinite(matrix[order][:, order], "K")


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_large_sparse_block_may_be_singular_but_not_indefinite(unit):
    chain = diags_array([0.5, 1, 0.5], offsets=[-1, 0, 1], shape=(3_000, 3_000)).tolil()
    chain[0, 0] = chain[-1, -1] = 0.5
    check_positive_semidefinite(unit * csr_array(chain), "K")
    chain[70, 71] = chain[71, 70] = 0.7
    lowest = unit * np.linalg.eigvalsh(chain[:150, :150].toarray())[0]
    with pytest.raises(SSANOVAError, match=re.escape(f"eigenvalue {lowest:.3g}")):
        check_positive_semidefinite(unit * csr_array(chain), "K")
