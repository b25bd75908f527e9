"""Scores made of fitted effects, and their distance correlations with the response and the pedigree."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from ssanova.dependence import DcorTable
from ssanova.dependence.significance import StandIn, aligned_table
from ssanova.formula.objects import ObjectCoder, RowIds
from ssanova.formula.reader import row_vector
from ssanova.formula.weights import weights_of
from ssanova.inference.fitted import CONSTANT, Fitted
from ssanova.inference.functional import Functional, Points
from ssanova.inference.locations import Locations
from ssanova.inference.prediction import component_table
from ssanova.pedigree import Kinship
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError
from ssanova.support.ids import locate_ids

Entries = dict[str, list[int]]
PEDIGREE = "pedigree"


@dataclass(frozen=True)
class DcorRequest:
    """The arguments of `fit.dcor`."""

    groups: Any
    pedigree: Any
    id: Any
    adjust: Any
    permutations: int
    swap: Any
    seed: int


def read_groups(fitted: Fitted, groups: Any) -> dict[Hashable, Entries]:
    """For each group, its entries' labels and components."""
    if not isinstance(groups, Mapping) or not groups:
        raise SSANOVAError('Expected groups of terms, such as {"lifestyle": ["s(bmi)", "smoke"]}.')
    read = {}
    for name, entries in groups.items():
        listed = entries if pd.api.types.is_list_like(entries) else [entries]
        found = [[] if entry is None else fitted.find(entry) for entry in listed]
        if not found or not all(found):
            raise SSANOVAError(f"The group {name!r} needs a list of terms, not {entries!r}.")
        read[name] = {" + ".join(fitted.labels[c] for c in components): components for components in found}
    return read


def score_frames(fitted: Fitted, groups: Any, new: Any) -> dict[Hashable, pd.DataFrame]:
    read = read_groups(fitted, groups)
    needed = {component for entries in read.values() for chosen in entries.values() for component in chosen}
    table = component_table(fitted, new, sorted(needed))
    return {
        name: pd.DataFrame(_summed(fitted, table, entries.values()), table.index, list(entries))
        for name, entries in read.items()
    }


def _summed(fitted: Fitted, table: pd.DataFrame, sums: Iterable[Iterable[int]]) -> Array:
    """A column for each of these sums of components."""
    labels = fitted.labels
    return np.column_stack([sum(table[labels[c]].to_numpy() for c in chosen) for chosen in sums])


def score_dependence(fitted: Fitted, request: DcorRequest) -> DcorTable:
    """The table of all pairs among the response, the pedigree and the groups' scores."""
    groups, response_name = read_groups(fitted, request.groups), fitted.reader.response.name
    kinship = _kinship(fitted, request)
    for taken in {response_name, *([PEDIGREE] if kinship else [])} & groups.keys():
        raise SSANOVAError(f"A group cannot be called {taken!r}, which the table already has.")
    components = component_table(fitted, None)
    response = fitted.reader.response.encode(fitted.dataset.frame)
    if request.adjust is not None:
        adjusted = _summed(fitted, components, [{CONSTANT, *fitted.find(request.adjust)}])
        response = response - fitted.family.mean(adjusted[:, 0])
    blocks: dict[Hashable, Any] = {response_name: response} | ({PEDIGREE: kinship} if kinship else {})
    blocks |= {name: _summed(fitted, components, entries.values()) for name, entries in groups.items()}
    unfitted = _Unfitted(fitted, response)
    stand_ins: dict[tuple[Hashable, Hashable], StandIn] = {}
    for name, entries in groups.items():
        refit = partial(unfitted.refitted, entries)
        stand_ins[response_name, name] = StandIn(
            unfitted.covariates(entries), response, "unfitted score", refit
        )
    swapped: Literal[False] | None = None if request.swap else False
    return aligned_table(blocks, request.permutations, groups=swapped, stand_ins=stand_ins, seed=request.seed)


def _kinship(fitted: Fitted, request: DcorRequest) -> Kinship | None:
    """The pedigree, with a person for each fitted row."""
    coders = [fitted.reader.coders[factor] for factor in fitted.formula.factors if factor.call == "ped"]
    own = next((coder for coder in coders if isinstance(coder, ObjectCoder)), None)
    if request.pedigree is not None:
        kinship = Kinship(request.pedigree)
    elif own is None:
        if request.id is not None:
            raise SSANOVAError("id= matches the rows to pedigree=, which was not given.")
        return None
    elif request.id is None:
        return own.source.subset(own.encode(fitted.dataset.frame))
    else:
        kinship = own.source
    table, used = fitted.dataset.source
    if request.id is None or isinstance(request.id, str):
        ids = RowIds(kinship.ids, kinship.labelled, request.id, table, "the pedigree").of(table)
    else:
        ids = row_vector(request.id, table, "id=")
    return kinship.subset(locate_ids(ids[used], kinship.ids, "the pedigree"))


class _Unfitted:
    """Versions of the scores that have not seen the response.

    A score resembles the response that it was fitted to even if they are independent.
    """

    def __init__(self, fitted: Fitted, response: Array) -> None:
        self.fitted, self.response = fitted, response
        everything = list(fitted.labels)
        functional = Functional(fitted, everything, fitted.posterior, len(response), sparse=False)

        def rows(points: Points) -> Array:
            found = functional.rows(points).mixed(points.mixing)
            dense = functional.full_width(found)
            given = dense if found.random is None else fitted.posterior.through_dense(dense, found.random)
            return np.hstack([dense, given])

        pieces = Locations.of(fitted, None, everything).map(rows, functional.builder.chunk_size)
        self.design, self.given_random = np.hsplit(np.vstack(list(pieces)), [len(fitted.design.terms)])

    def covariates(self, entries: Entries) -> Array:
        """Each term's leading columns, at equal weight. Distance correlation finds the curvature itself."""
        design, columns = self.fitted.design, []
        for term in dict.fromkeys(component for chosen in entries.values() for component in chosen):
            own = np.flatnonzero(design.terms == term)
            if term < 0 or not len(own):
                raise SSANOVAError(
                    f"dcor takes scores of population terms, and {self.fitted.labels[term]} is not one. Use "
                    "pedigree= for relatives, and adjust= to take a term out of the response."
                )
            first = own[design.prior.subspace[own] == design.prior.subspace[own[0]]]
            variance = design.prior.variance[first]
            weights = np.sqrt(variance / variance[0]) if np.isfinite(variance[0]) else np.ones(len(first))
            block = (self.design[:, first] * weights)[:, weights > 0.3]
            columns.append(block / (np.sqrt(block.var(axis=0).sum()) or 1))
        return np.hstack(columns)

    def refitted(self, entries: Entries, order: Array) -> tuple[Array, Array]:
        """The scores, by one step at the same smoothing parameters, had the response come in this order."""
        fitted, response = self.fitted, self.response[order]
        weights = weights_of(fitted.dataset.frame)
        residuals = weights * (response - np.average(response, weights=weights))
        coefficients = (fitted.posterior.covariance @ (residuals @ self.given_random))[: self.design.shape[1]]
        chosen = np.array([np.isin(fitted.design.terms, components) for components in entries.values()])
        return self.design @ (chosen * coefficients).T, response
