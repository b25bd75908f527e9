"""The door for tables: whatever the user holds becomes a pandas DataFrame."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ssanova.support.errors import SSANOVAError


def as_pandas(table: Any, what: str) -> pd.DataFrame:
    """`table` itself if it is a pandas DataFrame, else its conversion. `what` names it in errors."""
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, Mapping):
        try:
            return pd.DataFrame(table if any(map(np.ndim, table.values())) else [table])
        except (ValueError, TypeError) as error:
            raise SSANOVAError(f"Cannot make a table of the dict given for {what}: {error}") from None
    if is_dask(table):
        raise SSANOVAError(
            f"Expected a table in memory for {what}, but got a Dask DataFrame. Load it with .compute() first."
        )

    import narwhals

    frame = narwhals.from_native(table, pass_through=True)
    if isinstance(frame, narwhals.DataFrame):
        converted = _from_polars(frame) if frame.implementation.is_polars() else frame.to_pandas()
        return converted.assign(**_long_integers(frame), **_sorted_categories(converted))
    remedy = "Load it into memory first" if isinstance(frame, narwhals.LazyFrame) else "Try pd.DataFrame(...)"
    raise SSANOVAError(
        f"Expected a pandas, polars or Arrow table for {what}, but got {type(table).__name__}. {remedy}."
    )


def is_dask(table: Any) -> bool:
    """Whether it is a Dask DataFrame. Does not import Dask."""
    from narwhals.dependencies import is_dask_dataframe

    return is_dask_dataframe(table)


def needs_memory(what: str, remedy: str | None = None) -> SSANOVAError:
    """The error for something that cannot be done a partition at a time."""
    load = "load the rows, or a sample of them, with .compute()"
    return SSANOVAError(
        f"{what} cannot work on the partitions of a Dask DataFrame. "
        + (f"{remedy}, or {load}." if remedy else f"First {load}.")
    )


def ordered_dictionary(values: Any) -> Any:
    """An ordered Arrow dictionary as an ordered category, and any other array as it is."""
    if not getattr(getattr(values.dtype, "pyarrow_dtype", None), "ordered", False):
        return values
    return values.__arrow_array__().to_pandas().array


def _from_polars(frame: Any) -> pd.DataFrame:
    """Column by column, as polars' own conversion needs pyarrow."""
    import narwhals

    def converted(column: Any) -> Any:
        if isinstance(column.dtype, narwhals.Enum):
            return pd.Categorical(column.to_numpy(), list(column.dtype.categories), ordered=True)
        if column.dtype.is_nested():
            return pd.Series(column.to_list(), dtype=object)
        values = pd.Series(column.to_numpy())
        if zone := getattr(column.dtype, "time_zone", None):
            return values.dt.tz_localize("UTC").dt.tz_convert(zone)
        return values.astype("category") if column.dtype == narwhals.Categorical else values

    return pd.DataFrame({column.name: converted(column) for column in frame.iter_columns()})


def _sorted_categories(converted: pd.DataFrame) -> dict[str, Any]:
    """Outside pandas, an unordered category lists its levels as the rows first show them."""
    return {
        str(name): column.cat.reorder_categories(column.cat.categories.sort_values())
        for name, column in converted.select_dtypes("category").items()
        if not column.cat.ordered
    }


def _long_integers(frame: Any) -> dict[str, Any]:
    """The integer columns that conversion would round: one with a null becomes float."""
    gapped = [c for c in frame.iter_columns() if c.dtype.is_integer() and 0 < c.null_count() < len(c)]
    return {c.name: pd.array(c.to_list()) for c in gapped if max(c.max(), -c.min()) >= 2**53}
