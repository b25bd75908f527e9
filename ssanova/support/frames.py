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
        return frame.to_pandas().assign(**_long_integers(frame))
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


def _long_integers(frame: Any) -> dict[str, Any]:
    """The integer columns that conversion would round: one with a null becomes float."""
    gapped = [c for c in frame.iter_columns() if c.dtype.is_integer() and 0 < c.null_count() < len(c)]
    return {c.name: pd.array(c.to_list()) for c in gapped if max(c.max(), -c.min()) >= 2**53}
