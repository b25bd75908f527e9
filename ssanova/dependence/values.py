"""A user's vectors and tables as checked arrays of floats."""

from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing, warn
from ssanova.support.frames import as_pandas


def as_frame(values: Any, what: str) -> pd.DataFrame:
    """A vector, matrix or table as a DataFrame with a row for each observation."""
    if isinstance(values, pd.Series):
        return values.to_frame()
    if hasattr(type(values), "columns"):
        return as_pandas(values, what)
    if scipy.sparse.issparse(values):
        values = values.toarray()
    try:
        if np.ndim(values) in (1, 2):
            typed = isinstance(
                values, list | tuple | np.ndarray | pd.Index | pd.api.extensions.ExtensionArray
            )
            return pd.DataFrame(values if typed else np.asarray(values))
        found = f"shape {np.shape(values)}" if np.ndim(values) else type(values).__name__
    except ValueError:
        found = "rows of unequal length"
    raise SSANOVAError(
        f"Expected a vector or a matrix with a row for each observation for {what}, not {found}."
    )


def numeric_rows(frame: pd.DataFrame, what: str) -> Array:
    """The columns of `frame` as finite floats. A column may be shifted, which changes no distance."""
    if frame.shape[1] == 0:
        raise SSANOVAError(f"There are no columns of values in {what}.")
    alone = frame.shape[1] == 1
    rows = np.column_stack(
        [
            _numbers(column, what if alone else _column_name(name, what), alone)
            for name, column in frame.items()
        ]
    )
    if _looks_like_distances(frame):
        warn(
            f"The matrix given for {what} is symmetric with a zero diagonal, but its rows are taken as "
            "coordinates. If it holds distances, wrap it in Distances(...)."
        )
    return rows


def check_complete(column: pd.Series, what: str) -> None:
    """Refuse missing values."""
    if column.hasnans:
        raise SSANOVAError(
            f"Missing values (NaN) in {what}, at rows {listing(column.index[column.isna()], 5)}. "
            "Drop these rows from every input, or fill them."
        )


def _column_name(name: Hashable, what: str) -> str:
    return f"column {name!r} of {what}"


def _looks_like_distances(frame: pd.DataFrame) -> bool:
    if not frame.shape[0] == frame.shape[1] > 2:
        return False
    values = frame.to_numpy()
    return bool((values.diagonal() == 0).all() and (values == values.T).all())


def _numbers(column: pd.Series, what: str, alone: bool) -> Array:
    check_complete(column, what)
    if column.dtype.kind not in "biuf":
        column = _inferred(column)
    if column.dtype.kind in "mM":
        if not alone:
            raise SSANOVAError(
                f"Found times in {what}, which have no scale beside the other columns. "
                "Convert them to numbers in a unit of your choice."
            )
        return ((column - column.min()) / pd.Timedelta(seconds=1)).to_numpy(float)
    values = column.to_numpy()
    if values.dtype.kind in "iu":
        # Floats would round large integers. Unsigned differences cannot overflow.
        return (values.astype(np.uint64) - values.min().astype(np.uint64)).astype(float)
    numbers = values.astype(float, copy=False) if values.dtype.kind in "bf" else _from_objects(values, what)
    if not np.isfinite(numbers).all():
        wrong = ~np.isfinite(numbers)
        raise SSANOVAError(
            f"Found {numbers[wrong][0]} in {what}, at rows {listing(column.index[wrong], 5)}. "
            "Every value must be finite."
        )
    return numbers


def _inferred(column: pd.Series) -> pd.Series:
    """Categories and objects in the type of their values."""
    if column.dtype.kind in "mM":
        return column
    objects = column.astype(object)
    return pd.to_datetime(objects) if pd.api.types.infer_dtype(objects) == "date" else objects.infer_objects()


def _from_objects(values: Array, what: str) -> Array:
    if all(isinstance(value, Integral) for value in values):
        return (values - values.min()).astype(float)
    for value in values:
        if isinstance(value, str | bytes):
            return _two_labels(values, value, what)
        if isinstance(value, complex | np.ndarray) or not hasattr(value, "__float__"):
            raise SSANOVAError(f"Expected real numbers in {what}, but found {listing([value])}.")
    return values.astype(float)


def _two_labels(values: Array, example: str | bytes, what: str) -> Array:
    codes, labels = pd.factorize(values)
    if len(labels) > 2 or pd.notna(pd.to_numeric(labels, errors="coerce")).any():
        raise SSANOVAError(
            f"Expected numbers or two labels in {what}, but found text such as {listing([example])}. "
            "Convert numbers with pd.to_numeric, and categories with pd.get_dummies."
        )
    return codes.astype(float)
