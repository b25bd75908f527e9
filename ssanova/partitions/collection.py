"""Running a function on the partitions of a Dask DataFrame, on whichever scheduler the user has."""

import io
import pickle
import warnings
from collections.abc import Callable, Collection, Iterable
from functools import cached_property, reduce
from types import NoneType
from typing import Any, TypeVar

import cloudpickle
import dask
import pandas as pd
from dask.dataframe.utils import make_meta

from ssanova.support.arrays import chunks
from ssanova.support.errors import SSANOVAError
from ssanova.support.threads import single_threaded_blas

Result = TypeVar("Result")
_FAN_IN = 4


class Partitions:
    """A Dask DataFrame. A function sent to its partitions may refer to it, but arrives without it."""

    def __init__(self, table: Any) -> None:
        self._table = table

    def __reduce__(self) -> tuple[Any, ...]:
        # A graph may hold lambdas, which plain pickle refuses.
        return _restored, (cloudpickle.dumps(self._table),)

    @property
    def empty(self) -> pd.DataFrame:
        """The columns and the index, without rows."""
        return make_meta(self._table)

    def select(self, names: Collection[str | None]) -> "Partitions":
        """Only the columns with these names, so that files yield no others."""
        return Partitions(self._table[[column for column in self._table.columns if str(column) in names]])

    @cached_property
    def _delayed(self) -> list[Any]:
        return self._table.to_delayed()

    def reduce(
        self,
        function: Callable[[pd.DataFrame, int], Result],
        merge: Callable[[Result, Result], Result],
        positions: Iterable[int] | None = None,
    ) -> Result:
        """Merge, in order, the function of each partition and its position. A tree keeps memory bounded."""
        parcel = _parcel(function)
        positions = range(len(self._delayed)) if positions is None else positions
        level = [dask.delayed(_numbered)(self._delayed[position], parcel, position) for position in positions]
        while len(level) > 1:
            level = [dask.delayed(reduce)(merge, level[group]) for group in chunks(len(level), _FAN_IN)]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return level[0].compute()

    def map(self, function: Callable[[pd.DataFrame], Any], empty: pd.DataFrame | pd.Series) -> Any:
        """The lazy result of a function of each partition. `empty` is that result without rows."""
        return self._table.map_partitions(_call, _parcel(function), meta=empty)


class _WithoutPartitions(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return (NoneType, ()) if isinstance(value, Partitions) else super().reducer_override(value)


def _parcel(function: Callable[..., Any]) -> Any:
    """The function as one node of the graph, so that each worker fetches it once."""
    buffer = io.BytesIO()
    _WithoutPartitions(buffer).dump(function)
    return dask.delayed(buffer.getvalue(), traverse=False)


@single_threaded_blas()
def _call(partition: pd.DataFrame, parcel: bytes, *arguments: Any) -> Any:
    return pickle.loads(parcel)(partition, *arguments)


def _numbered(partition: pd.DataFrame, parcel: bytes, position: int) -> Any:
    try:
        return _call(partition, parcel, position)
    except SSANOVAError as error:
        raise SSANOVAError(f"In partition {position}: {error}") from error.__cause__


def _restored(table: bytes) -> Partitions:
    return Partitions(pickle.loads(table))
