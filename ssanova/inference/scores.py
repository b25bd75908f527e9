"""Scores made of fitted effects, and their distance correlations with the response and the pedigree."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ssanova.dependence import DcorTable
from ssanova.dependence.significance import StandIn, aligned_table
from ssanova.formula.objects import ObjectCoder, RowIds
from ssanova.formula.reader import weights_of
from ssanova.inference.fitted import Fitted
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
        found = [fitted.find(entry) for entry in ([entries] if isinstance(entries, str) else entries)]
        if not found or not all(found):
            raise SSANOVAError(f"The group {name!r} has an empty list of terms.")
        read[name] = {" + ".join(fitted.labels[c] for c in components): components for components in found}
    return read


def score_frames(fitted: Fitted, groups: Any, new: Any) -> dict[Hashable, pd.DataFrame]:
    read, table = read_groups(fitted, groups), component_table(fitted, new)
    return {
        name: pd.DataFrame(_summed(table.to_numpy(), entries), table.index, list(entries))
        for name, entries in read.items()
    }


def _summed(components: Array, entries: Entries) -> Array:
    return np.column_stack([components[:, np.add(chosen, 1)].sum(axis=1) for chosen in entries.values()])


def score_dependence(fitted: Fitted, request: DcorRequest) -> DcorTable:
    """The table of all pairs among the response, the pedigree and the groups' scores."""
    groups, response_name = read_groups(fitted, request.groups), fitted.reader.response.name
    kinship = _kinship(fitted, request)
    for name in {response_name, *([PEDIGREE] if kinship else [])} & groups.keys():
        raise SSANOVAError(f"A group cannot be called {name!r}, which the table already has.")
    components = component_table(fitted, None).to_numpy()
    response = fitted.reader.response.encode(fitted.dataset.frame)
    if request.adjust is not None:
        adjusted = sorted({-1, *fitted.find(request.adjust)})
        response = response - fitted.family.mean(components[:, np.add(adjusted, 1)].sum(axis=1))
    blocks: dict[Hashable, Any] = {response_name: response} | ({PEDIGREE: kinship} if kinship else {})
    blocks |= {name: _summed(components, entries) for name, entries in groups.items()}
    unfitted = _Unfitted(fitted, response)
    stand_ins: dict[tuple[Hashable, Hashable], StandIn] = {}
    for name, entries in groups.items():
        refit = partial(unfitted.refitted, entries)
        stand_ins[response_name, name] = StandIn(
            unfitted.covariates(entries), response, "unfitted score", refit
        )
    swapped = None if request.swap else False
    return aligned_table(blocks, request.permutations, groups=swapped, stand_ins=stand_ins, seed=request.seed)


def _kinship(fitted: Fitted, request: DcorRequest) -> Kinship | None:
    """The pedigree, with a person for each fitted row."""
    if request.pedigree is None:
        if request.id is not None:
            raise SSANOVAError("id= matches the rows to pedigree=, which was not given.")
        coders = [fitted.reader.coders[factor] for factor in fitted.formula.factors if factor.call == "ped"]
        found = [coder for coder in coders if isinstance(coder, ObjectCoder)]
        return found[0].source.subset(found[0].encode(fitted.dataset.frame)) if found else None
    kinship, (table, used) = Kinship(request.pedigree), fitted.dataset.source
    if request.id is None or isinstance(request.id, str):
        ids = RowIds(kinship.ids, kinship.labelled, request.id, table, "the pedigree").of(table)
    else:
        ids = pd.Series(request.id).array
    if len(ids) != len(table):
        raise SSANOVAError(f"id= has {len(ids):,} values, but the data have {len(table):,} rows.")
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
        """Each term's leading columns, scaled to equal weight. Distance correlation finds the curvature itself."""
        design, columns = self.fitted.design, []
        for term in dict.fromkeys(component for chosen in entries.values() for component in chosen):
            own = np.flatnonzero(design.terms == term)
            if term < 0 or not len(own):
                raise SSANOVAError(
                    f"{self.fitted.labels[term]} cannot be part of a score that is tested against the response."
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
