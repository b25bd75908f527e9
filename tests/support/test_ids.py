import numpy as np
import pandas as pd
import polars as pl
import pytest

from ssanova.support.errors import SSANOVAError
from ssanova.support.ids import locate_ids, normalise_ids

SPELLINGS = [
    [7, 8],
    [7.0, "8"],
    ["7.0", " 8 "],
    np.array([7, 8], dtype=np.uint8),
    np.array([7, 8], dtype=np.float32),
    np.array([b"7", b"8"]),
    pd.RangeIndex(7, 9),
    pd.Categorical([7, 8], categories=[9, 8, 7]),
    pd.Categorical(["7", "8"]),
    pl.Series([7, 8]),
    *(
        pd.Series([7, 8]).astype(t)
        for t in ["Int64", "Float64", "int64[pyarrow]", object, str, "string[pyarrow]"]
    ),
]


@pytest.mark.parametrize("ids", SPELLINGS)
def test_spellings_match(ids):
    assert (normalise_ids(ids).tolist(), normalise_ids(ids).dtype) == ([7, 8], np.int64)
    assert locate_ids(ids, pd.Index(["a", "8", "7"]), "the list").tolist() == [2, 1]


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7", "07"],
        ["1.1", "1.10", "1e1", "10"],
        [2**53, 2**53 + 1, 1.0],
        [str(10**30), str(10**30 + 1)],
        np.array([2**64 - 1, 2**64 - 2], dtype=np.uint64),
        [(1, 2), (2, 1)],
    ],
)
def test_distinct_ids_stay_distinct(ids):
    assert locate_ids(ids[::-1], normalise_ids(ids), "the list").tolist() == list(range(len(ids)))[::-1]


@pytest.mark.parametrize("dtype", [float, "Int64", object, "category", "string", "double[pyarrow]"])
def test_missing_ids_stay_missing(dtype):
    ids = normalise_ids(pd.Series([7, None], name="who").astype(dtype))
    assert (ids.name, ids[0], ids.isna().tolist()) == ("who", 7, [False, True])
    assert normalise_ids(pd.Series([None, None], dtype=dtype)).isna().all()


@pytest.mark.parametrize(
    ("wanted", "labels", "message"),
    [
        ([1, 5, 5, "x"], [1, 2], "not found in the list: 5, 'x'"),
        ([1, None], [1, 2], "not found"),
        ([1], [1, "1"], "Duplicate ids in the list: 1"),
        ([1], [1, None], "Missing ids"),
        (np.array([2.0**60]), [1], "too large for float64"),
        (np.array([2.0**25], dtype=np.float32), [1], "too large for float32"),
        (np.ones((2, 2)), [1], "one column"),
    ],
)
def test_errors(wanted, labels, message):
    with pytest.raises(SSANOVAError, match=message):
        locate_ids(wanted, pd.Index(labels), "the list")
