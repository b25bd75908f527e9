"""Python's, numpy's and pandas' values as JSON. Whatever JSON lacks is an object with one key, its tag."""

import datetime
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, sparray

from ssanova.support.arrays import Array


class Unstorable(Exception):
    """A value that is not plain data. It is the argument."""


class _Tag(NamedTuple):
    """A value is stored as a list of simpler `parts`, which are the arguments of `make`."""

    types: Any
    parts: Callable[[Any], Any]
    make: Callable[..., Any]


def _zone_name(zone: datetime.tzinfo) -> str | datetime.timedelta | None:
    named = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if (offset := zone.utcoffset(None)) is None and not named:
        raise Unstorable(zone)
    return named or offset


def _zone(name: str | datetime.timedelta) -> Any:
    return pd.Timestamp(0, tz=name).tz if isinstance(name, str) else datetime.timezone(name)


def _timestamp(utc: Array, zone: Any) -> pd.Timestamp:
    time = pd.Timestamp(utc[0])
    return time if zone is None else time.tz_localize("UTC").tz_convert(zone)


def _column_parts(column: Any) -> tuple[Any, ...]:
    """Its values, and then the categories and their order, a time zone, or nothing more."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.codes, column.categories, bool(column.ordered)
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return column.tz_convert(None).to_numpy(), column.tz
    return (column.to_numpy() if isinstance(column, pd.arrays.NumpyExtensionArray) else np.asarray(column),)


def _column(values: Array, *rest: Any) -> Any:
    if len(rest) == 2:
        return pd.Categorical.from_codes(values, *rest)
    return pd.DatetimeIndex(values).tz_localize("UTC").tz_convert(*rest).array if rest else values


def _sparse_parts(matrix: Any) -> tuple[Any, ...]:
    rows = csr_array(matrix)
    return rows.data, rows.indices, rows.indptr, list(rows.shape)


def _sparse(entries: Array, columns: Array, starts: Array, shape: list[int]) -> csr_array:
    matrix = csr_array((entries, columns, starts), shape=tuple(shape))
    matrix.check_format(full_check=True)
    return matrix


def _frame(index: pd.Index, names: pd.Index, *columns: Any) -> pd.DataFrame:
    frame = pd.DataFrame({k: pd.Series(own) for k, own in enumerate(columns)}, range(len(index)))
    return frame.set_axis(index).set_axis(names, axis=1)


def _objects(*items: Any) -> Array:
    return np.fromiter(items, object, len(items))


# Subclasses come before their bases.
_TAGS = {
    "missing": _Tag((type(pd.NA), type(pd.NaT)), lambda _: [], lambda: None),
    "float": _Tag(float, lambda number: [repr(number)], float),
    "decimal": _Tag(Decimal, lambda number: [str(number)], Decimal),
    "bytes": _Tag(bytes, lambda text: [text.hex()], bytes.fromhex),
    "tuple": _Tag(tuple, list, lambda *items: items),
    "set": _Tag((set, frozenset), lambda items: sorted(items, key=repr), lambda *items: frozenset(items)),
    "range": _Tag(range, lambda steps: [steps.start, steps.stop, steps.step], range),
    "dict": _Tag(dict, lambda pairs: map(list, pairs.items()), lambda *pairs: dict(pairs)),
    "timestamp": _Tag(
        (datetime.datetime, np.datetime64),
        lambda time: [np.array([pd.Timestamp(time).asm8]), pd.Timestamp(time).tz],
        _timestamp,
    ),
    "duration": _Tag(
        (datetime.timedelta, np.timedelta64),
        lambda span: [np.array([pd.Timedelta(span).asm8])],
        lambda spans: pd.Timedelta(spans[0]),
    ),
    "date": _Tag(datetime.date, lambda date: [date.isoformat()], datetime.date.fromisoformat),
    "time": _Tag(datetime.time, lambda time: [time.isoformat()], datetime.time.fromisoformat),
    "zone": _Tag(datetime.tzinfo, lambda zone: [_zone_name(zone)], _zone),
    "period": _Tag(pd.Period, lambda period: [period.start_time, period.freqstr], pd.Period),
    "interval": _Tag(pd.Interval, lambda span: [span.left, span.right, span.closed], pd.Interval),
    "objects": _Tag(np.ndarray, list, _objects),
    "column": _Tag(pd.api.extensions.ExtensionArray, _column_parts, _column),
    "levels": _Tag(
        pd.MultiIndex,
        lambda index: map(index.get_level_values, range(index.nlevels)),
        lambda *levels: pd.MultiIndex.from_arrays(levels),
    ),
    "index": _Tag(
        pd.Index,
        lambda index: [index.array, index.name],
        lambda values, name: pd.Index(values, name=name, tupleize_cols=False),
    ),
    "series": _Tag(
        pd.Series,
        lambda series: [series.array, series.index, series.name],
        lambda values, index, name: pd.Series(values, index, name=name),
    ),
    "table": _Tag(
        pd.DataFrame, lambda frame: [frame.index, frame.columns, *(c.array for _, c in frame.items())], _frame
    ),
    "sparse": _Tag(sparray, _sparse_parts, _sparse),
}


class Encoder:
    """Gathers the numeric `arrays`, which the JSON refers to by number."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind not in "mM":
            value = value.item()
        if (
            value is None
            or isinstance(value, str | int)
            or (isinstance(value, float) and math.isfinite(value))
        ):
            return value
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, np.ndarray) and value.dtype != object:
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        for name, tag in _TAGS.items():
            if isinstance(value, tag.types):
                return {name: self(list(tag.parts(value)))}
        raise Unstorable(value)


class Decoder:
    def __init__(self, arrays: list[Array]) -> None:
        self._arrays = arrays

    def __call__(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return [self(item) for item in stored]
        if not isinstance(stored, dict):
            return stored
        ((name, parts),) = stored.items()
        return self._arrays[parts] if name == "array" else _TAGS[name].make(*self(parts))
