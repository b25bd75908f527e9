"""Rows with missing covariates, expanded into complete ones: for fitting, and for prediction."""

from collections.abc import Collection, Sequence
from copy import copy

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ssanova.formula.coders import NumberCoder
from ssanova.formula.reader import Reader, is_missing
from ssanova.formula.weights import counts_of, weights_of
from ssanova.missing.covariates import CovariateModel
from ssanova.missing.mixture import (
    BernoulliMixture,
    GaussianMixture,
    Mixture,
    NodeObservations,
    NodePrior,
    Segments,
)
from ssanova.missing.quadrature import Nodes, Placement
from ssanova.missing.variables import Discrete, describe_variable, modelled_columns
from ssanova.solver.likelihood import Likelihood
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError

_FIRST_STEPS, _NEWTON_STEPS = 4, 12
_LEAST_NOISE = 1e-6  # As a share of the response's variance. The nodes cannot resolve less.


class Covariates:
    """The covariate model of one fit. Incomplete variables come last, as only they need a model to fit."""

    def __init__(self, reader: Reader, frame: pd.DataFrame, given: Sequence[str] | None) -> None:
        self.reader, self.frame = reader, frame
        gapped = {name: bool(is_missing(frame[name]).any()) for name in modelled_columns(reader)}
        if given is not None:
            gapped = dict.fromkeys(given, False) | {name: True for name in gapped if gapped[name]}
        variables = [describe_variable(reader, frame[name], name) for name in gapped]
        variables.sort(key=lambda variable: (gapped[variable.name], isinstance(variable, Discrete)))
        self.model, self.first_gapped = CovariateModel(variables), len(gapped) - sum(gapped.values())
        self.names = [variable.name for variable in variables]
        self.codes = self._codes(frame)
        self.placement = Placement(self.model, self.codes, fine=reader.family.quadratic)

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

    def mixture(self, scale: float | None) -> tuple[NodeObservations, Mixture]:
        """The fitted rows' nodes, and their likelihood. A Gaussian `scale` is estimated unless given."""
        reader, frame = self.reader, self.frame
        expanded, nodes = self._expanded(frame, self.codes, frame.columns)
        segments, regressors, counts = _segments(nodes), self.model.regressors(nodes.codes), counts_of(frame)
        prior = NodePrior(self.model, self.first_gapped, regressors, nodes.log_volume, segments, counts)
        weights = segments.normalised(nodes.log_guess)[0]
        for _ in range(_FIRST_STEPS):
            prior = prior.refitted(weights)
            weights = prior.weights
        values = reader.values(expanded, reader.formula.factors)
        offset, response = reader.offset(expanded, reader.formula.offsets), reader.response.encode(frame)
        rows = NodeObservations(values, response, weights_of(frame), counts, offset, segments.bounds)
        if not reader.family.quadratic:
            return rows, BernoulliMixture(reader.family, prior)
        spread = (
            rows.weights @ (response - np.average(response, weights=rows.weights)) ** 2 / counts.sum() or 1.0
        )
        bounds = (scale, scale) if scale else (_LEAST_NOISE * spread, np.inf)
        return rows, GaussianMixture(reader.family, prior, scale or spread, bounds)

    def fitted(self, likelihood: Likelihood) -> "Covariates":
        """With a finished fit's regressions, and those of the complete variables, which new rows may need."""
        model = likelihood.prior.model if isinstance(likelihood, Mixture) else self.model
        regressors = model.regressors(np.nan_to_num(self.codes))
        for _ in range(_NEWTON_STEPS):
            model = model.improved(regressors, counts_of(self.frame), range(self.first_gapped))
        finished = copy(self)
        finished.model = model
        return finished

    def expand(self, frame: pd.DataFrame, needed: Collection[str]) -> tuple[pd.DataFrame, csr_array]:
        """Rows complete in the `needed` columns, and the matrix that averages them for each given row."""
        codes = self._codes(frame)
        used = np.isin(self.names, list(needed))
        codes[~np.isnan(codes[:, used]).any(axis=1)] = 0  # These need one node, whatever else they lack.
        first = int(np.isnan(codes).any(axis=0).argmax())
        expanded, nodes = self._expanded(frame, codes, needed)
        model, segments = self.model, _segments(nodes)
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
