"""Data as users hold it gives the result of clean data, or an error that names the cause."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from ssanova.dependence import Distances, dcor, dcor_table, dcor_test
from ssanova.support.errors import SSANOVAError, SSANOVAWarning
from tests.dependence.oracle import dense_dcor, dense_distances, sibships

RNG = np.random.default_rng(0)
X, Y = RNG.integers(0, 50, size=30), RNG.normal(size=30)
FLAG = X > 25
ORDER = RNG.permutation(30)
KINSHIP = sibships([2, 3] * 8, pd.RangeIndex(40, name="person"))
PEOPLE = RNG.permutation(40)[:30]
DATA = pd.DataFrame({"person": PEOPLE, "x": X, "y": Y})
DAYS = pd.to_timedelta(X, unit="D")


@pytest.mark.parametrize(
    "x",
    [
        list(X),
        X[:, None],
        pd.Index(X),
        pd.array(X),
        *(pd.Series(X, dtype=dtype) for dtype in ("Int64", "Float32", object, "category", "int64[pyarrow]")),
        pd.Series(X.astype(float), dtype=object),
        [Decimal(int(value)) for value in X],
        pl.Series(X),
        pl.DataFrame({"x": X}),
        pa.array(X),
        pa.table({"x": X}),
        scipy.sparse.csr_array(X[:, None]),
        DAYS,
        pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + DAYS,
        (pd.Timestamp("2020-01-01") + DAYS).date,
    ],
)
def test_containers_and_dtypes(x):
    assert dcor(x, Y) == pytest.approx(dense_dcor(X, Y))


@pytest.mark.parametrize("dtype", [object, "str", "string", "category"])
def test_two_labels_count_as_zero_and_one(dtype):
    frame = pd.DataFrame({"smoke": pd.Series(np.where(FLAG, "yes", "no"), dtype=dtype), "flag": X % 2 == 0})
    assert dcor(frame, Y) == pytest.approx(dense_dcor(np.c_[FLAG, X % 2], Y))


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(30),
        pd.Index([f"r{i}" for i in ORDER]),
        pd.MultiIndex.from_product([range(15), ["a", "b"]]),
    ],
)
def test_pandas_inputs_are_matched_by_index(index):
    x, y = pd.Series(X, index), pd.Series(Y, index)
    assert dcor(x, y.iloc[ORDER]) == dcor(X, Y)
    distances = pd.DataFrame(dense_distances(Y), index, index).iloc[ORDER, ::-1]
    assert dcor(x, Distances(distances)) == pytest.approx(dcor(X, Y))
    groups = pd.Series(np.arange(30) // 2, index)
    assert dcor_test(x, y, 99, groups.iloc[ORDER]) == dcor_test(X, Y, 99, groups.to_numpy())


def test_equal_indexes_may_repeat_labels():
    assert dcor(pd.Series(X, X), pd.Series(Y, X)) == dcor(X, Y)


@pytest.mark.parametrize("square", [KINSHIP, Distances(KINSHIP.distances())])
@pytest.mark.parametrize(
    ("y", "id"),
    [
        (DATA.set_index("person")["y"], None),
        (DATA.set_index(["x", "person"])["y"], None),
        (DATA[["person", "y"]], None),
        (pl.DataFrame({"person": PEOPLE, "y": Y}), None),
        (pd.Series(Y, PEOPLE.astype(str)), None),
        (pd.Series(Y, pd.Index(PEOPLE.astype(float), name="subject")), None),
        (DATA["y"], DATA["person"].iloc[ORDER]),
        (Y, list(PEOPLE)),
        (pd.DataFrame({"who": PEOPLE, "y": Y}), "who"),
    ],
)
def test_a_larger_matrix_is_matched_by_id(square, y, id):
    expected = dense_dcor(Y, KINSHIP.subset(PEOPLE))
    assert dcor(y, square, id=id) == pytest.approx(expected)
    assert dcor(square, y, id=id) == pytest.approx(expected)


def test_a_kinship_is_matched_by_position_to_rows_without_labels():
    kinship = KINSHIP.subset(PEOPLE)
    assert dcor(Y, kinship) == pytest.approx(dense_dcor(Y, kinship))
    assert dcor(pd.Series(Y, PEOPLE), kinship) == dcor(Y, kinship)
    assert dcor(pd.Series(Y, PEOPLE), sibships([3] * 10)) == dcor(Y, sibships([3] * 10))


def test_two_matrices_are_matched_by_id():
    assert dcor(KINSHIP.subset(PEOPLE), Distances(KINSHIP.distances())) == pytest.approx(1)


def test_inputs_are_left_unchanged():
    x, frame, matrix = 1e30 * RNG.normal(size=(30, 1)), DATA.copy(), dense_distances(Y) + 1e-9
    before = x.copy(), matrix.copy()
    dcor_table({"x": x, "frame": frame, "matrix": Distances(matrix), "pedigree": KINSHIP}, 9, groups=False)
    assert np.array_equal(x, before[0]) and np.array_equal(matrix, before[1]) and frame.equals(DATA)


def test_a_bare_distance_matrix_gets_a_warning():
    with pytest.warns(SSANOVAWarning, match="wrap it in Distances"):
        dcor(dense_distances(X), Y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dcor(np.r_[np.nan, Y[1:]], Y), r"Missing values \(NaN\) in x, at rows 0"),
        (lambda: dcor(Y, DATA.assign(x=[None, *X[1:]])), "in column 'x' of y"),
        (lambda: dcor(np.ma.masked_less(X, 10), Y), "Missing values"),
        (lambda: dcor(X, np.r_[Y[1:], np.inf]), "Found inf in y, at rows 29"),
        (lambda: dcor(X.astype(str), Y), "pd.to_numeric"),
        (lambda: dcor(list("abc") * 10, Y), "text such as 'a'.*get_dummies"),
        (lambda: dcor(Y + 1j, Y), "real numbers"),
        (lambda: dcor(DATA.assign(x=DAYS), Y), "times in column 'x'"),
        (lambda: dcor(X, Y[1:]), "x has 30, y has 29"),
        (lambda: dcor([], []), "at least 2 rows"),
        (lambda: dcor(3.0, Y), "not float"),
        (lambda: dcor(None, Y), "not NoneType"),
        (lambda: dcor(np.zeros((30, 2, 2)), Y), r"shape \(30, 2, 2\)"),
        (lambda: dcor([[1, 2], [3]], [1, 2]), "unequal length"),
        (lambda: dcor(DATA[[]], Y), "no columns"),
        (lambda: dcor(DATA["x"][1:], DATA["y"][:-1]), "do not match.*only one has 29, 0"),
        (lambda: dcor(pd.Series(X, X), pd.Series(Y, X[::-1])), "repeat labels"),
        (lambda: dcor_test(DATA["x"], DATA["y"][::-1], groups=X), "groups= has no index"),
        (lambda: dcor(DATA["y"], KINSHIP), "only row numbers.*id="),
        (lambda: dcor(DATA["y"][FLAG], KINSHIP), "only row numbers.*id="),
        (lambda: dcor(Y, KINSHIP), "x has 30, y has 40.*id="),
        (lambda: dcor(Y, KINSHIP, id=np.r_[PEOPLE[1:], 77]), "not found in y: 77"),
        (lambda: dcor(Y, KINSHIP, id=[None, *PEOPLE[1:]]), "Missing values.*id="),
        (lambda: dcor(DATA, KINSHIP, id="persn"), "Did you mean 'person'"),
        (lambda: dcor(X, Y, id=PEOPLE), "there is none"),
        (lambda: dcor_table({"a": DATA, "b": DATA.assign(person=ORDER), "c": KINSHIP}), "disagree.*'person'"),
        (lambda: dcor_table({"a": X, "b": KINSHIP, "c": KINSHIP.subset(PEOPLE)}), "no index to say which"),
        (lambda: dcor_table({"a": X}), "two or more"),
        (lambda: dcor_test(X, Y, groups=DATA), "one column"),
        (lambda: dcor_test(X, Y, groups=True), r"Or pass the values"),
        (lambda: dcor_test(X, Y, 0), "permutations must be"),
        (lambda: dcor_test(X, Y, 9.5), "permutations must be"),
        (lambda: dcor_test(X, Y, seed=-1), "seed must be"),
        (lambda: Distances(np.zeros((3, 2))), "square"),
        (lambda: Distances([[0, 1], [2, 0]]), "symmetric"),
        (lambda: Distances([[0, -1], [-1, 0]]), "negative"),
        (lambda: Distances([[0, np.nan], [np.nan, 0]]), r"Entry \(0, 1\).*finite"),
        (lambda: Distances(np.eye(2)), "diagonal must be 0"),
        (lambda: Distances(scipy.sparse.csr_array((2, 2))), "dense"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(SSANOVAError, match=message):
        call()
