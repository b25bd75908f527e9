"""Ids of people and objects, matched whatever type they were read as."""

import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, listing

# Only what an integer prints as: "007" and "7.10" are names, not numbers.
_PRINTED_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,99})(\.0)?")


def normalise_ids(values: Any) -> pd.Index:
    """Ids in one form, so that 7, 7.0, "7" and "7.0" are equal while "007" stays apart.

    Whole numbers become integers, other numbers become text, and text loses the space around it.
    Missing ids stay missing, and tuples are treated part by part. A Series or Index keeps its name.
    """
    if isinstance(values, list | tuple):
        # Inference would round large integers that stand beside a float or a NaN.
        values = pd.Index(values, dtype=object, tupleize_cols=False)
    if getattr(values, "ndim", 1) != 1:
        raise SSANOVAError(f"Ids must be one column, but these have shape {values.shape}.")
    if isinstance(values, pd.MultiIndex):
        return _normalised_levels(values).to_flat_index()
    ids = pd.Index(values, tupleize_cols=False)
    if ids.dtype.kind == "i" and not ids.hasnans:
        return ids.astype(np.int64, copy=False)
    codes, distinct = ids.factorize()
    canonical = _canonical_ids(distinct)
    if (codes < 0).any():
        canonical = canonical.astype("Int64" if canonical.dtype.kind == "i" else object)
        return canonical.take(codes, fill_value=np.nan).rename(ids.name)
    return canonical.take(codes).rename(ids.name)


def locate_ids(wanted: Any, labels: pd.Index, what: str, remedy: str = "") -> Array:
    """The position of each wanted id in `labels`. `what` names their owner in errors, as "the kinship"."""
    if isinstance(wanted, pd.MultiIndex) and wanted.nlevels == labels.nlevels > 1:
        levels = _normalised_levels(labels)  # Many times faster than tuples, which the errors need.
        if (
            levels.is_unique
            and (positions := levels.get_indexer(_normalised_levels(wanted))).min(initial=0) >= 0
        ):
            return positions
    known, ids = distinct_ids(labels, what), normalise_ids(wanted)
    positions = known.get_indexer(ids)
    if (positions < 0).any():
        absent = ids[positions < 0].unique()
        raise SSANOVAError(
            f"Ids not found in {what}: {listing(absent)}. Its ids are {listing(labels, 3)}.{remedy}"
        )
    return positions


def default_ids(labels: pd.Index, named: Callable[[Hashable], Any], index: pd.Index, what: str) -> Any:
    """The ids of a table's rows when the user names none.

    They are its column or index level with the name of `labels`, which `named` looks up; else its `index`,
    unless that may be only row numbers.
    """
    name = id_name(labels)
    if name is not None and (ids := named(name)) is not None:
        return ids
    if counts_rows(index) and not normalise_ids(index).equals(normalise_ids(labels)):
        lacking = "" if name is None else f"there is no column {name!r}, and "
        raise SSANOVAError(
            f"Cannot match rows to the ids of {what}: {lacking}the data's index ({listing(index, 3)}) is "
            "unnamed and numeric, so it may be only row numbers. Give each row's id as id=, or name the "
            "index."
        )
    return index.to_flat_index()


def id_name(labels: pd.Index) -> Hashable:
    """The name of the column that holds the ids, if it has one."""
    return labels.names[-1] if qualifiers(labels) else labels.name


def qualifiers(labels: pd.Index) -> list[Hashable]:
    """The columns within which ids are unique, such as a family: the outer levels of a named MultiIndex."""
    return [] if None in labels.names else list(labels.names[:-1])


def id_parts(ids: Any, labels: pd.Index, named: Callable[[Hashable], Any], what: str) -> list[Any]:
    """The rows' values for each of the `qualifiers`, which `named` looks up, and then their own `ids`."""
    if not (names := qualifiers(labels)):
        return [ids]
    if isinstance(next(iter(pd.Index(ids).dropna()), None), tuple):
        blank = (None,) * labels.nlevels
        whole = pd.DataFrame([id if isinstance(id, tuple) else blank for id in ids], dtype=object)
        return [column.array for _, column in whole.items()]
    parts = [named(name) for name in names]
    if absent := [name for name, part in zip(names, parts, strict=True) if part is None]:
        raise SSANOVAError(
            f"The ids of {what} are unique only within {listing(names)}, but the data have no column "
            f"{listing(absent)}. Add it, under that name."
        )
    return [*parts, ids]


def joined_ids(parts: list[Any]) -> Any:
    """One id for each row, from what `id_parts` gives."""
    return parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)


def values_by_id(values: Any, ids: pd.Index, what: str, complete: bool = True) -> pd.Series:
    """A value for each of `ids`: from a Series or dict by id, or from a sequence by position.

    Unless it must be `complete`, an id that is absent has a missing value.
    """
    if isinstance(values, Mapping):
        values = pd.Series(values)
    if not isinstance(values, pd.Series):
        if np.shape(values) != (len(ids),):
            raise SSANOVAError(
                f"{what} needs a value for each of the {len(ids):,} objects, or a Series on their ids."
            )
        return pd.Series(values)
    owner = f"the index of {what}"
    if not complete:
        found = distinct_ids(values.index, owner).get_indexer(normalise_ids(ids))
        if (found >= 0).any():
            return values.reset_index(drop=True).reindex(found)
    return values.iloc[locate_ids(ids, values.index, owner)]


def short_texts(ids: pd.Index) -> list[str]:
    """Ids as a plot shows them: without their family if they all have the same."""
    if ids.nlevels > 1 and ids.droplevel(-1).nunique() == 1:
        ids = ids.get_level_values(-1)
    return [":".join(map(str, id)) if isinstance(id, tuple) else str(id) for id in ids]


def counts_rows(index: pd.Index) -> bool:
    """Whether the labels may be mere row numbers."""
    return index.name is None and index.inferred_type in ("integer", "floating", "mixed-integer-float")


def distinct_ids(labels: Any, what: str) -> pd.Index:
    """Normalised ids that each name one thing: none is missing or repeated."""
    ids = normalise_ids(labels)
    if ids.hasnans:
        raise SSANOVAError(f"Missing ids in {what}, at positions {listing(np.flatnonzero(ids.isna()))}.")
    if not ids.is_unique:
        raise SSANOVAError(f"Duplicate ids in {what}: {listing(ids[ids.duplicated()].unique())}.")
    return ids


def _normalised_levels(ids: pd.MultiIndex) -> pd.MultiIndex:
    levels, codes = [], []
    for level, places in zip(ids.levels, ids.codes, strict=True):
        merged, distinct = normalise_ids(level).factorize()
        levels.append(distinct)
        codes.append(np.append(merged, -1)[places])
    return pd.MultiIndex(levels, codes, verify_integrity=False)


def _canonical_ids(distinct: pd.Index) -> pd.Index:
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.astype(distinct.categories.dtype)
    if distinct.dtype.kind in "iu" and (distinct < 2**63 - 1).all():
        return distinct.astype(np.int64)
    if distinct.dtype.kind == "f":
        numbers = np.asarray(distinct)
        _check_digits_kept(numbers)
        if (numbers == np.round(numbers)).all():
            return pd.Index(numbers.astype(np.int64))
        ids = [_canonical_id(number) for number in numbers]
    else:
        ids = [_canonical_id(value) for value in distinct.tolist()]
    all_integers = all(type(value) is int and abs(value) < 2**63 for value in ids)
    return pd.Index(ids, dtype=np.int64 if all_integers else object, tupleize_cols=False)


def _canonical_id(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_canonical_id, value))
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        text = value.strip()
        printed = _PRINTED_INTEGER.fullmatch(text)
        return int(printed[1]) if printed else text
    if isinstance(value, float | np.floating):
        if abs(float(value)) >= 2**24:
            _check_digits_kept(np.array([value]))
        return int(value) if value.is_integer() else str(value)
    return int(value) if isinstance(value, np.integer) else value


def _check_digits_kept(numbers: Array) -> None:
    rounded = numbers[np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1)]
    if len(rounded):
        raise SSANOVAError(
            f"The ids {listing(rounded, 3)} are too large for {numbers.dtype} to hold exactly, so different "
            "ids may have merged. Read the column as text or as Int64."
        )
