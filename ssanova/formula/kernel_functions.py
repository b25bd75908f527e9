"""`kernel(function, id=column)`: a kernel given as a function of two of a column's values."""

import copy
import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from ssanova.formula.objects import ObjectCoder, RowIds, check_kernel_size
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError
from ssanova.support.matrices import ROUNDING, Border, check_positive_semidefinite
from ssanova.support.progress import progress_bar


class FunctionCoder(ObjectCoder):
    """Each row's position in `source`, the function's matrix on the fitted objects, or a new one's `Border`.

    The column holds objects, not ids, so the function gets them as they are: "7" is not 7.
    """

    def __init__(
        self,
        function: Callable[[Any, Any], Any],
        name: str,
        column: str | None,
        data: pd.DataFrame,
        what: str,
    ) -> None:
        if column is None:
            raise SSANOVAError(
                f"{what} is given a function, so it needs the column of objects to compare. Add id=column."
            )
        super().__init__(None, RowIds(pd.Index([]), True, column, data, what))
        self.function, self.name = function, name
        self.objects: dict[Hashable, Any] = {}

    @staticmethod
    def keyed(objects: Iterable[Any]) -> dict[Hashable, Any]:
        """Distinct objects, as the attribute `objects` holds them."""
        return {_hashable(own): own for own in objects}

    def gather(self, data: pd.DataFrame) -> dict[str, Any]:
        column = pd.Series(self.ids.of(data))
        if not (pd.api.types.is_object_dtype(column) or isinstance(column.dtype, pd.ArrowDtype)):
            return super().gather(data)
        return {self.ids.column: np.fromiter(map(_hashable, column.tolist()), object, len(column))}

    def tabulated(self, frame: pd.DataFrame) -> Self:
        """A copy that holds the function's matrix on the distinct objects of these rows."""
        found = _distinct(frame[self.ids.column])[1]
        objects = list(found.values())
        check_kernel_size(len(objects), self.ids.what)
        matrix = np.empty((len(objects), len(objects)))
        with progress_bar("Evaluating the kernel", len(objects) * (len(objects) + 1) // 2, " pairs") as bar:
            for row, first in enumerate(objects):
                matrix[row, row:] = matrix[row:, row] = self._row(first, objects[row:])
                bar.update(len(objects) - row)
        self._check_symmetric(objects, matrix)
        check_positive_semidefinite(
            matrix, f"the matrix of {self.ids.what}", "use a function that is a kernel"
        )
        learnt = copy.copy(self)
        learnt.objects, learnt.source = found, matrix
        return learnt

    def encode(self, frame: pd.DataFrame) -> Array:
        codes, objects = _distinct(frame[self.ids.column])
        places = {key: place for place, key in enumerate(self.objects)}
        if objects.keys() <= places.keys():
            return np.array([places[key] for key in objects], np.intp)[codes]
        points = [places[key] if key in places else self._border(new) for key, new in objects.items()]
        return np.array(points, object)[codes]

    def _border(self, new: Any) -> Border:
        values = self._row(new, [*self.objects.values(), new])
        return Border(values[:-1], values[-1])

    def _row(self, first: Any, others: list[Any]) -> Array:
        row = np.empty(len(others))
        for place, second in enumerate(others):
            try:
                value = self.function(first, second)
            except Exception as error:
                raise self._refusal(first, second, f"raised {error!r:.100}") from error
            if isinstance(value, np.ndarray) and value.size == 1:
                value = value.item()
            if not isinstance(value, float | int | np.bool_ | Real) or not math.isfinite(value):
                raise self._refusal(first, second, f"gave {value!r:.60}")
            row[place] = value
        return row

    def _refusal(self, first: Any, second: Any, outcome: str) -> SSANOVAError:
        return SSANOVAError(
            f"The function of {self.ids.what} {outcome} for {first!r:.40} and {second!r:.40}. It must take "
            f"two values of {self.ids.column!r} and return one finite number."
        )

    def _check_symmetric(self, objects: list[Any], matrix: Array) -> None:
        """Only one triangle is evaluated. A few of the other's entries in each row stand for the rest."""
        allowed = ROUNDING * np.abs(matrix).max(initial=0)
        for row in range(1, len(objects)):
            columns = sorted({0, row // 2, row - 1})
            mirrored = self._row(objects[row], [objects[column] for column in columns])
            for column, value in zip(columns, mirrored, strict=True):
                if abs(value - matrix[row, column]) > allowed:
                    raise SSANOVAError(
                        f"The function of {self.ids.what} must be symmetric, but gives {value:.6g} for "
                        f"{objects[row]!r:.40} and {objects[column]!r:.40}, and {matrix[row, column]:.6g} in "
                        "the other order. Average the two."
                    )


@dataclass(frozen=True)
class _Held:
    """A list, array, set or dict in a form by which tables can be grouped and sorted."""

    key: Hashable
    value: Any = field(compare=False)

    def __lt__(self, other: Any) -> bool:
        return repr(self) < repr(other)

    def __repr__(self) -> str:
        return repr(self.value)


def _hashable(value: Any) -> Hashable:
    try:
        hash(value)
    except TypeError:
        return _Held(_key(value), value)
    return value


def _distinct(column: pd.Series) -> tuple[Array, dict[Hashable, Any]]:
    """A number for each row's object, and the distinct objects under their hashable forms."""
    numbers: dict[Hashable, int] = {}
    codes = np.array([numbers.setdefault(_hashable(v), len(numbers)) for v in column.tolist()], np.intp)
    return codes, {key: key.value if isinstance(key, _Held) else key for key in numbers}


def _key(value: Any) -> Hashable:
    """Containers are the same object if their contents are."""
    if isinstance(value, np.ndarray):
        return _key(value.tolist())
    if isinstance(value, list | tuple):
        return tuple(map(_key, value))
    if isinstance(value, dict):
        return frozenset(map(_key, value.items()))
    if isinstance(value, set):
        return frozenset(value)
    if not isinstance(value, Hashable):
        raise SSANOVAError(
            f"A kernel's objects must be hashable, or lists, arrays, sets or dicts, but one is {value!r:.60}."
        )
    return value
