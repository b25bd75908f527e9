"""Rows with missing covariates, expanded into complete ones: for fitting, and for prediction."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ssanova.formula.coders import NumberCoder
from ssanova.formula.reader import Reader, is_missing, weights_of
from ssanova.missing.covariates import CovariateModel
from ssanova.missing.mixture import BernoulliMixture, GaussianMixture, Mixture, NodeObservations, Segments
from ssanova.missing.quadrature import Nodes, Placement
from ssanova.missing.variables import Discrete, describe_variable, modelled_columns
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError

_FIRST_STEPS, _NEWTON_STEPS = 4, 12


class Covariates:
    """The covariate model of one fit. Incomplete variables come last, as only they need a model to fit."""

    def __init__(self, reader: Reader, frame: pd.DataFrame) -> None:
        self.reader, self.frame = reader, frame
        gapped = {name: bool(is_missing(frame[name]).any()) for name in modelled_columns(reader)}
        variables = [describe_variable(reader, frame[name], name) for name in gapped]
        variables.sort(key=lambda variable: (gapped[variable.name], isinstance(variable, Discrete)))
        self.model, self.first_gapped = CovariateModel(variables), len(gapped) - sum(gapped.values())
        self.names = [variable.name for variable in variables]
        self.codes = self._codes(frame)
        self.placement = Placement(self.model, self.codes, fine=reader.family.has_scale)

    def _codes(self, frame: pd.DataFrame) -> Array:
        codes = np.full((len(frame), len(self.names)), np.nan)
        for k, variable in enumerate(self.model.variables):
            if variable.name in frame and not is_missing(frame[variable.name]).all():
                codes[:, k] = variable.code(frame[variable.name])
        return codes

    def _expanded(
        self, frame: pd.DataFrame, codes: Array, needed: Collection[str]
    ) -> tuple[pd.DataFrame, Nodes]:
        """A complete row for each node that lies in the domain of every transform."""
        nodes = self.placement.nodes(codes)
        expanded = frame.iloc[nodes.row].reset_index(drop=True)
        gapped = [k for k, name in enumerate(self.names) if name in needed and np.isnan(codes[:, k]).any()]
        for k in gapped:
            expanded[self.names[k]] = self.model.variables[k].filled(
                expanded[self.names[k]], nodes.codes[:, k]
            )
        valid = np.ones(len(expanded), bool)
        for coder in self.reader.coders.values():
            if isinstance(coder, NumberCoder) and set(coder.columns) <= set(needed):
                valid &= np.isfinite(coder.unchecked(expanded)).all(axis=1)
        # A row with no valid node keeps them all, and the formula's own error then names the cause.
        valid |= np.bincount(nodes.row, valid, len(frame))[nodes.row] == 0
        if len(np.unique(nodes.row)) < len(frame):
            raise SSANOVAError(
                "Some rows' covariates are so extreme that no value of the missing ones fits them."
            )
        return (
            (expanded, nodes) if valid.all() else (expanded[valid], Nodes(*(array[valid] for array in nodes)))
        )

    def mixture(self) -> tuple[NodeObservations, Mixture]:
        """The fitted rows' nodes, and their likelihood."""
        reader, frame = self.reader, self.frame
        expanded, nodes = self._expanded(frame, self.codes, frame.columns)
        self._segments, self._log_volume = _segments(nodes), nodes.log_volume
        self._regressors = self.model.regressors(nodes.codes)
        prior = self._segments.normalised(nodes.log_guess)[0]
        for _ in range(_FIRST_STEPS):
            prior = self.reweigh(prior)
        values, offset = (
            reader.values(expanded, reader.formula.factors),
            reader.offset(expanded, reader.formula.offsets),
        )
        response = reader.response.encode(frame)
        observations = NodeObservations(values, response, weights_of(frame), offset, self._segments.bounds)
        if reader.family.has_scale:
            return observations, GaussianMixture(prior, self.reweigh, observations)
        return observations, BernoulliMixture(reader.family, prior, self.reweigh)

    def reweigh(self, posterior: Array) -> Array:
        """Refit the incomplete variables' regressions to weighted nodes, and return the new prior weights."""
        self.model.improve(self._regressors, posterior, range(self.first_gapped, len(self.names)))
        return self._segments.normalised(
            self._log_volume + self.model.log_density(self._regressors, self.first_gapped)
        )[0]

    @cached_property
    def _whole_model(self) -> CovariateModel:
        """The model with the complete variables' regressions too, which new rows may need."""
        regressors = self.model.regressors(np.nan_to_num(self.codes))
        for _ in range(_NEWTON_STEPS):
            self.model.improve(regressors, np.ones(len(self.codes)), range(self.first_gapped))
        return self.model

    def expand(self, frame: pd.DataFrame, needed: Collection[str]) -> tuple[pd.DataFrame, csr_array]:
        """Rows complete in the `needed` columns, and the matrix that averages them for each given row."""
        codes = self._codes(frame)
        used = np.isin(self.names, list(needed))
        codes[~np.isnan(codes[:, used]).any(axis=1)] = 0  # These need one node, whatever else they lack.
        first = int(np.isnan(codes).any(axis=0).argmax())
        expanded, nodes = self._expanded(frame, codes, needed)
        model = self.model if first >= self.first_gapped else self._whole_model
        segments = _segments(nodes)
        weights = segments.normalised(
            nodes.log_volume + model.log_density(model.regressors(nodes.codes), first)
        )[0]
        return expanded, segments.matrix(weights)

    def patterns(self) -> pd.Series:
        """How many rows lack each set of covariates, most common first."""
        patterns, counts = np.unique(np.isnan(self.codes), axis=0, return_counts=True)
        labels = [", ".join(np.array(self.names)[pattern]) or "(none)" for pattern in patterns]
        rows = pd.Series(counts, pd.Index(labels, name="missing"), name="rows")
        return rows.sort_values(ascending=False, kind="stable")


def _segments(nodes: Nodes) -> Segments:
    return Segments(np.append(0, np.cumsum(np.bincount(nodes.row))))
