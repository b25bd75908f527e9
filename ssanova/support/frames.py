"""The door for tables: whatever the user holds becomes a pandas DataFrame."""

from typing import Any

import pandas as pd

from ssanova.support.errors import SSANOVAError


def as_pandas(table: Any, what: str) -> pd.DataFrame:
    """`table` itself if it is a pandas DataFrame, else its conversion. `what` names it in errors."""
    if isinstance(table, pd.DataFrame):
        return table

    import narwhals

    frame = narwhals.from_native(table, pass_through=True)
    if isinstance(frame, narwhals.DataFrame):
        return frame.to_pandas().assign(**_long_integers(frame))
    remedy = "Load it into memory first" if isinstance(frame, narwhals.LazyFrame) else "Try pd.DataFrame(...)"
    raise SSANOVAError(
        f"Expected a pandas, polars or Arrow table for {what}, but got {type(table).__name__}. {remedy}."
    )


def _long_integers(frame: Any) -> dict[str, Any]:
    """The integer columns that conversion would round: one with a null becomes float."""
    gapped = [c for c in frame.iter_columns() if c.dtype.is_integer() and 0 < c.null_count() < len(c)]
    return {c.name: pd.array(c.to_list()) for c in gapped if max(c.max(), -c.min()) >= 2**53}
