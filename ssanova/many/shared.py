"""What all features share, and the fit of one of them."""

import re
from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ssanova.fitting.dataset import DataOptions
from ssanova.formula.columns import column_names
from ssanova.formula.expressions import UsedVariables
from ssanova.formula.response import find_family
from ssanova.formula.spelling import has_dot
from ssanova.many.responses import as_matrix
from ssanova.many.stacked.search import stacked_search
from ssanova.model import SSANOVA, split_options
from ssanova.results import SSANOVAResults
from ssanova.solver.sample import InMemory, Observations
from ssanova.structure.heaping import heap_spacing
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, collected_warnings

_RESPONSE = "(response)"


class SharedModel:
    """A formula on its covariates. It keeps copies of all that it needs, as features are fitted on demand.

    `trial` is a fit to noise. What fails for it is wrong with the model or the question, not with a feature.
    """

    def __init__(
        self, formula: Any, data: pd.DataFrame, features: pd.Index, options: Mapping[str, Any]
    ) -> None:
        model_options, fit_options = split_options(options)
        checked = DataOptions.of(**model_options)
        context = UsedVariables(checked.context)
        self._model_options: dict[str, Any] = deepcopy({**model_options, "context": None})
        self._model_options["context"], self._fit_options = context, deepcopy(fit_options)
        self.formula, self.family = right_side(formula), find_family(checked.family, checked.link)
        self._table = data.drop(columns=features, errors="ignore") if has_dot(f"~{self.formula}") else data
        # The response is constant, so that nothing in the structure depends on it.
        self._least = float(not self.family.distribution.allows(np.zeros(1)).all())
        self._model = self._read(_RESPONSE, np.full(len(data), self._least))
        self.used: Array = self._model._dataset.source[1]
        (self._rows,) = self._model._dataset.sample.each(lambda rows: rows)
        context.forget_unused()
        self._keep_used_columns()
        self._reserved = {"np", *column_names(self._table), *context}
        self.trial = self._fit_noise()
        self.search = stacked_search(self.trial._fitted)

    def _keep_used_columns(self) -> None:
        """With any dot written out, as it would stand for fewer of them."""
        dataset, cluster = self._model._dataset, self._fit_options.get("cluster")
        self.formula = dataset.reader.formula.text.partition("~")[2].strip()
        named = [*dataset.frame, *dataset.weighting.columns.values(), *[cluster] * isinstance(cluster, str)]
        self._table = self._table[[name for name in self._table if str(name) in named]].copy()
        self._model._dataset = replace(dataset, source=(self._table, self.used))

    def _fit_noise(self) -> SSANOVAResults:
        noise = np.full(len(self.used), self._least)
        noise[self.used] += np.random.default_rng(0).permutation(self.used.sum()) % 2
        with collected_warnings():
            if type(self._rows) is Observations:
                return self._fit_shared(noise[self.used])
            return self._read(_RESPONSE, noise).fit(**self._fit_options)

    @property
    def covariates(self) -> pd.DataFrame:
        """The rows that a complete feature is fitted to."""
        return self._model._dataset.frame

    def _read(self, name: str, response: Any) -> SSANOVA:
        table = self._table.assign(**{name: response})
        return SSANOVA.from_formula(f"`{name}` ~ {self.formula}", table, **self._model_options)

    def fit_alone(self, feature: pd.Series) -> SSANOVAResults:
        """What `ssanova.fit` gives, with the response under its own name."""
        name = re.sub(r"[`~\s]+", " ", str(feature.name)).strip()
        name += f" {_RESPONSE}" * (name in self._reserved or not name)
        model = self._read(name, feature.array)
        if not sum(model._dataset.sample.each(lambda rows: np.ptp(rows.response))):
            raise SSANOVAError(f"The response {name!r} is the same in every row, so there is nothing to fit.")
        return model.fit(**self._fit_options)

    def fit(self, feature: pd.Series) -> SSANOVAResults:
        """The same fit, on the shared structure if that is the feature's own."""
        response = as_matrix(feature.to_frame())[:, self.used]
        is_shared = self.shares_structure(response)[0]
        return self._fit_shared(response[0]) if is_shared else self.fit_alone(feature)

    def _fit_shared(self, response: Array) -> SSANOVAResults:
        model, dataset = copy(self._model), self._model._dataset
        sample = InMemory([replace(self._rows, response=response)])
        model._dataset = replace(dataset, frame=dataset.frame.assign(**{_RESPONSE: response}), sample=sample)
        return model.fit(**self._fit_options)

    def shares_structure(self, responses: Array) -> Array:
        """For each row of responses, whether it is complete, possible and varied, and ignores any heaps."""
        sound = (np.isfinite(responses) & self.family.distribution.allows(responses)).all(axis=1)
        sound &= (responses != responses[:, :1]).any(axis=1) & (type(self._rows) is Observations)
        domains = self._model._structure.domains
        for factor, (data, *_) in domains.distributions.items():
            is_spline = domains.kinds[factor] in ("cubic", "linear")
            for k in np.flatnonzero(sound & is_spline & bool(len(data.heaps))):
                sample = InMemory([replace(self._rows, response=responses[k])])
                sound[k] = not heap_spacing(factor, data, sample)
        return sound


def right_side(formula: Any) -> str:
    """A formula that has no left side, without its ~."""
    if not isinstance(formula, str) or "~" in formula.strip()[1:] or not formula.strip(" ~"):
        raise SSANOVAError(
            f'Expected a formula with no left side, such as "s(x) + g", but got {formula!r:.80}. The '
            "responses are a table of their own."
        )
    return formula.strip().removeprefix("~").strip()
