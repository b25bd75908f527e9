"""The table of responses: a row for each of the data's, and a column for each feature."""

from typing import Any

import numpy as np
import pandas as pd

from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing
from ssanova.support.frames import as_pandas


def read_responses(responses: Any, data: pd.DataFrame, by_index: bool) -> pd.DataFrame:
    """A copy of the responses in the order of the data's rows. `by_index` says if the data had their own."""
    if isinstance(responses, np.ndarray) and responses.ndim == 2:
        table = pd.DataFrame(responses)
    else:
        table = (
            responses.to_frame() if isinstance(responses, pd.Series) else as_pandas(responses, "responses")
        )
    if not table.shape[1]:
        raise SSANOVAError("The responses have no columns. Each feature is a column.")
    if len(repeated := table.columns[table.columns.duplicated()].unique()):
        raise SSANOVAError(f"Each feature needs its own name, but the responses repeat {listing(repeated)}.")
    turn = " If the features are its rows, transpose it." * (table.shape[1] == len(data))
    if by_index and isinstance(responses, pd.DataFrame | pd.Series) and not table.index.equals(data.index):
        if not (table.index.is_unique and data.index.isin(table.index).all()):
            remedy = turn or " To go by position, pass responses.set_axis(data.index)."
            raise SSANOVAError(f"The index of the responses does not match the data's.{remedy}")
        table = table.reindex(data.index)
    if len(table) != len(data):
        raise SSANOVAError(f"The responses have {len(table):,} rows, but the data have {len(data):,}.{turn}")
    return table.set_axis(data.index).copy()


def as_matrix(responses: pd.DataFrame) -> Array:
    """A row for each feature. It is NaN where a value is missing, or the feature does not hold numbers."""
    numeric = np.array([dtype.kind in "fiub" for dtype in responses.dtypes], bool)
    matrix = np.full(responses.shape[::-1], np.nan)
    matrix[numeric] = responses.iloc[:, numeric].to_numpy(float, na_value=np.nan).T
    return matrix
