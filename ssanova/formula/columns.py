"""Columns as users hold them: what each dtype means, and its plain form."""

from collections.abc import Hashable
from datetime import tzinfo
from typing import Any, Literal

import numpy as np
import pandas as pd

from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing, unknown_name
from ssanova.support.frames import ordered_dictionary

Kind = Literal["number", "date", "duration", "label"]

_INFERRED: dict[str, Kind] = {
    **dict.fromkeys(("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"), "number"),
    **dict.fromkeys(("datetime", "datetime64", "date", "period"), "date"),
    **dict.fromkeys(("timedelta", "timedelta64", "time"), "duration"),
}
_DAY = np.timedelta64(1, "D")


def column_names(data: pd.DataFrame) -> list[str]:
    """What a formula may call the table's columns and the levels of its index."""
    return [str(name) for name in [*data.columns.tolist(), *data.index.names] if name is not None]


def find_column(data: pd.DataFrame, name: Hashable) -> Any:
    """The values of a column or, failing that, of an index level. None if there is neither."""
    matches = [label for label in data.columns.tolist() if str(label) == str(name)]
    if len(matches) > 1:
        raise SSANOVAError(f"The data have {len(matches)} columns named {name!r}.")
    if matches:
        return _native(data[matches[0]])
    levels = [level for level in data.index.names if level is not None and str(level) == str(name)]
    return _native(data.index.get_level_values(levels[0])) if levels else None


def _native(column: pd.Series | pd.Index) -> Any:
    swapped = isinstance(column.dtype, np.dtype) and not column.dtype.isnative  # As from a FITS file.
    return ordered_dictionary((column.astype(column.dtype.newbyteorder()) if swapped else column).array)


def is_missing(column: pd.Series) -> Array:
    if column.dtype.kind == "f":  # Arrow and masked floats keep NaN apart from null.
        return np.isnan(
            column.to_numpy() if column.dtype == float else column.to_numpy(float, na_value=np.nan)
        )
    return np.asarray(pd.isna(column.array))


def required_column(data: pd.DataFrame, name: str) -> Any:
    if (column := find_column(data, name)) is None:
        raise unknown_name("column", name, column_names(data), f"The data lack the column {name!r}.")
    return column


def kind_of(column: pd.Series) -> Kind:
    if column.dtype.kind in "fiub":
        return "number"
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "label"
    if isinstance(column.dtype, pd.PeriodDtype):
        return "date"
    if column.dtype == object:
        inferred = pd.api.types.infer_dtype(column, skipna=True)
        if inferred == "mixed-integer" and all(isinstance(value, int | float) for value in column.unique()):
            return "number"  # Booleans beside numbers.
        return _INFERRED.get(inferred, "label")
    if pd.api.types.is_numeric_dtype(column.dtype):
        return "number"
    kinds: dict[str, Kind] = {"M": "date", "m": "duration"}
    return kinds.get(column.dtype.kind, "label")


def as_numbers(column: pd.Series, name: str) -> Array:
    """Finite floats, or NaN where missing. Dates and durations are in days, dates since 1970 in UTC."""
    kind = kind_of(column)
    if kind == "label":
        raise not_numbers(column, name)
    if column.dtype.kind == "c":
        raise SSANOVAError(f"{name!r} holds complex numbers, such as {column.iloc[0]}.")
    if kind == "date":
        dates = as_dates(column)
        return (
            (dates.dt.tz_convert(None) if dates.dt.tz else dates).to_numpy() - np.datetime64(0, "s")
        ) / _DAY
    if kind == "duration":
        column = column.astype(object) if _is_arrow(column) else column
        if pd.api.types.infer_dtype(column) == "time":  # The time since midnight.
            column = column.map(str, na_action="ignore")
        return pd.to_timedelta(column).to_numpy() / _DAY
    numbers = column.to_numpy() if column.dtype == float else column.to_numpy(float, na_value=np.nan)
    if np.isinf(numbers).any():
        row = np.isinf(numbers).argmax()
        raise SSANOVAError(
            f"{name!r} holds {numbers[row]}, at row {listing([column.index[row]])}. "
            "Replace it with NaN to treat it as missing."
        )
    return numbers


def as_dates(column: pd.Series) -> pd.Series:
    """pandas' own dates, in the column's time zone, or in UTC if its values have several."""
    column = column.astype(object) if _is_arrow(column) else column
    if column.dtype == object and pd.api.types.infer_dtype(column) == "period":
        column = pd.Series(pd.PeriodIndex(column), column.index, name=column.name)
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    objects = column.dropna() if column.dtype == object else ()
    held = {id(zone): zone for value in objects if (zone := getattr(value, "tzinfo", None))}
    zones = {str(zone): zone for zone in held.values()}
    dates = pd.to_datetime(column, utc=bool(zones), cache=False)
    return dates.dt.tz_convert(*zones.values()) if len(zones) == 1 else dates


def zone_of(column: pd.Series) -> tzinfo | None:
    """The time zone of a column of dates that has one."""
    return as_dates(column).dt.tz if kind_of(column) == "date" else None


def on_clock(numbers: Array, zone: tzinfo) -> Array:
    """Days since 1970 in UTC, as the days that a zone's calendar and clock show."""
    return as_numbers(pd.Series(_instants(numbers).tz_convert(zone).tz_localize(None)), "")


def _instants(days: Array) -> pd.DatetimeIndex:
    return (np.datetime64(0, "us") + _elapsed(days)).tz_localize("UTC")


def _elapsed(days: Array) -> pd.TimedeltaIndex:
    return pd.to_timedelta((days * 86_400e6).round().astype("timedelta64[us]"))


def meaning_of(column: pd.Series) -> str:
    """What the numbers from `as_numbers` stand for."""
    kind = kind_of(column)
    if kind == "date":
        return "dates without a time zone" if _first_zone(column) is None else "dates with a time zone"
    return "durations" if kind == "duration" else "numbers"


def _first_zone(column: pd.Series) -> tzinfo | None:
    return zone_of(column.dropna().iloc[:1])


def numbers_meaning(column: pd.Series, meaning: str, name: str) -> Array:
    """`as_numbers` for new data, which must mean what the fitted data did. Times may come as text."""
    if meaning != "numbers" and kind_of(column) == "label":
        column = _parsed_times(column, meaning)
    if meaning_of(column) != meaning and kind_of(column) != "label":
        raise SSANOVAError(f"{name!r} held {meaning} in the fitted data, but now holds {meaning_of(column)}.")
    return as_numbers(column, name)


def _parsed_times(column: pd.Series, meaning: str) -> pd.Series:
    try:
        return pd.to_timedelta(column) if meaning == "durations" else pd.to_datetime(column, format="ISO8601")
    except (ValueError, TypeError):
        raise SSANOVAError(
            f"Expected {meaning} in {column.name!r}, but it holds {listing(column.iloc[:3])}."
        ) from None


def from_numbers(numbers: Array, like: pd.Series) -> Any:
    """The inverse of `as_numbers`, for a column like this one."""
    kind = kind_of(like)
    if kind == "number":
        return numbers
    if kind == "duration":
        return _elapsed(numbers)
    return _instants(numbers).tz_convert(_first_zone(like))


def plain(column: pd.Series, name: str) -> pd.Series:
    """The column that expressions see: the same for every way of storing it."""
    kind = kind_of(column)
    if kind == "number":
        return pd.Series(as_numbers(column, name), name=name)
    column = column.reset_index(drop=True)
    if kind == "date":
        return as_dates(column)
    if kind == "duration":
        return pd.Series(from_numbers(as_numbers(column, name), column))
    return column if isinstance(column.dtype, pd.CategoricalDtype) else column.astype(object)


def observed_levels(column: pd.Series) -> pd.Index:
    """The values that occur: in a category's own order, else sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories().cat.categories
    distinct = pd.Series(column.dropna().unique())
    if distinct.dtype.kind in "iub":
        return pd.Index(sorted(distinct.tolist()))
    if kind_of(distinct) == "number":
        numbers = np.sort(distinct.to_numpy(float))
        whole = ((numbers == numbers.round()) & (np.abs(numbers) < 2**63)).all()
        return pd.Index(numbers.astype(np.int64) if whole else numbers)
    by_type = sorted(distinct.tolist(), key=lambda value: (type(value).__name__, value))
    return pd.Index(by_type, dtype=object, tupleize_cols=False)


def look_like_numbers(levels: pd.Index) -> bool:
    """Whether most of these labels are numbers held as text."""
    return bool(len(levels) and _spell_numbers(levels[:: max(1, len(levels) // 200)]).mean() > 0.5)


def _spell_numbers(labels: pd.Index) -> Array:
    pattern = r"\s*[<>$€£]?\s*[-+−]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?\s*%?\s*"
    return np.asarray(labels.astype(str).str.fullmatch(pattern), bool)


def not_numbers(column: pd.Series, name: str, otherwise: str = "") -> SSANOVAError:
    """The error for text where numbers belong, with a value that stands in the way."""
    text = pd.Index(column.dropna().astype(object).unique(), dtype=object, tupleize_cols=False)
    unreadable = text[pd.isna(pd.to_numeric(text, errors="coerce"))]
    decorated, remedy = unreadable[_spell_numbers(unreadable)], ""
    if len(decorated):  # Coercion would quietly turn these into gaps.
        remedy = (
            " Read the file with decimal=',' or thousands=',', or remove the symbols and then apply "
            "pd.to_numeric."
        )
    elif len(unreadable) < len(text):
        remedy = f" Convert it with pd.to_numeric(data[{name!r}], errors='coerce')."
    examples = next(values for values in (decorated, unreadable, text) if len(values) or values is text)
    return SSANOVAError(
        f"{name!r} holds text or categories, such as {listing(examples[:3])}, where numbers are needed."
        f"{remedy}{otherwise}"
    )


def _is_arrow(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.ArrowDtype)
