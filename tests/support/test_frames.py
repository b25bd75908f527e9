import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ssanova.support.errors import SSANOVAError
from ssanova.support.frames import as_pandas


def test_pandas_is_not_copied():
    frame = pd.DataFrame({"x": [1]})
    assert as_pandas(frame, "the data") is frame


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_conversion_keeps_every_digit(make):
    frame = as_pandas(make({"x": [1.5, 2.5], "id": [2**60 + 1, None]}), "the data")
    assert frame["x"].tolist() == [1.5, 2.5]
    assert frame["id"].dropna().tolist() == [2**60 + 1]


@pytest.mark.parametrize(("table", "message"), [([1], "the data, but got list"), (pl.LazyFrame(), "memory")])
def test_other_objects_are_refused(table, message):
    with pytest.raises(SSANOVAError, match=message):
        as_pandas(table, "the data")
