"""The public front of many fits."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ssanova.many import questions
from ssanova.many.shared import SharedModel, right_side
from ssanova.many.sweep import Outcome, Question, outcomes
from ssanova.results import SSANOVAResults, Terms
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, unknown_name, warn
from ssanova.support.frames import as_pandas
from ssanova.support.threads import single_threaded_blas


@dataclass(frozen=True, eq=False)
class Differences:
    """One group's curve less another's for each feature, from `ManyResults.difference`.

    Attributes
    ----------
    table, regions : DataFrame
        Those of `Difference`, one feature after another, with `feature` as the first column.
    """

    table: pd.DataFrame
    regions: pd.DataFrame


class ManyResults:
    """One model fitted to many responses, from `ssanova.fit_many`. `[feature]` gives one full fit.

    Only the responses and the numbers below are kept, so every other question fits the features again.

    Attributes
    ----------
    features : Index
        The names of all the responses.
    terms : list of str
        The labels of the terms.
    failures : Series
        For each feature that could not be fitted, the reason. It has NaN in every table.
    warnings : Series
        For each feature whose fit warned, the message.
    scale, dispersion : Series
        Those of each feature's fit. Only the negative binomial has a dispersion.
    """

    def __init__(self, model: SharedModel, responses: pd.DataFrame) -> None:
        self._model, self._responses, self.terms = model, responses, model.trial.terms
        self.features = responses.columns.to_flat_index().rename("feature")
        found = outcomes(model, responses, questions.overview())
        self.failures, self.warnings = _messages(found, self.features, "failure", "warning")
        _report(self.failures, len(found), "could not be fitted, as .failures shows")
        _report(self.warnings, len(found), "gave a warning, as .warnings shows")
        self._fitted = np.array([outcome.failure is None for outcome in found])
        numbers = _filled(found, 2 * len(self.terms) + 2)
        self._edf, self._pvalues = np.split(numbers[:, :-2], 2, axis=1)
        self.scale = pd.Series(numbers[:, -2], self.features, name="scale")
        self.dispersion = pd.Series(numbers[:, -1], self.features, name="dispersion").replace(0, np.nan)

    def anova(self) -> pd.DataFrame:
        """The tests of the terms.

        Returns
        -------
        DataFrame
            A row for each `feature` and `term`, with `edf`, `pvalue` and `qvalue`. The q-values are Benjamini
            and Hochberg's, among the features for one term.
        """
        labels = {"feature": self.features.repeat(len(self.terms)), "term": self.terms * len(self.features)}
        numbers = {"edf": self._edf, "pvalue": self._pvalues, "qvalue": qvalues(self._pvalues)}
        return pd.DataFrame(labels | {name: column.ravel() for name, column in numbers.items()})

    def test(self, reduced: "str | ManyResults", *, features: Any = None) -> pd.DataFrame:
        """Test all that each fit has beyond a smaller model.

        Parameters
        ----------
        reduced : str or ManyResults
            A formula with no left side, or a fit of it, that drops terms or has `x` for `s(x)`.
        features : list, optional
            By default, all.

        Returns
        -------
        DataFrame
            `pvalue` and `qvalue`, on an index of the features.
        """
        text = f"~ {right_side(reduced._model.formula if isinstance(reduced, ManyResults) else reduced)}"
        _, names, found = self._asked(questions.nested_pvalue(text), features)
        pvalues = _filled(found, 1)
        return pd.DataFrame(np.hstack([pvalues, qvalues(pvalues)]), names, ["pvalue", "qvalue"])

    def predict(
        self,
        new: Any = None,
        terms: Terms = None,
        which: str | None = None,
        interval: bool = False,
        *,
        features: Any = None,
    ) -> pd.DataFrame:
        """Predict every feature at new rows, or at the fitted ones.

        Parameters
        ----------
        new, terms, which
            As for `SSANOVAResults.get_prediction`.
        interval : bool
            Give all the columns of `Prediction.summary_frame`, so that `["mean_se"]` is a table of features.
        features : list, optional
            By default, all.

        Returns
        -------
        DataFrame
            A row for each row of `new`, and a column for each feature.
        """
        rows = self._model.covariates if new is None else as_pandas(new, "the new data")
        trial, names, found = self._asked(questions.predictions(rows, terms, which, interval), features)
        values = _filled(found, trial.size).reshape(len(names), *trial.shape).transpose(1, 2, 0)
        if interval:
            names = pd.MultiIndex.from_product([trial.columns, names], names=[None, "feature"])
        return pd.DataFrame(values.reshape(len(rows), len(names)), rows.index, names)

    def difference(
        self,
        x: str,
        group: str,
        a: Any,
        b: Any,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        simultaneous: bool = True,
        *,
        seed: int = 0,
        features: Any = None,
    ) -> Differences:
        """Where the population curves of two groups differ, for each feature.

        Parameters
        ----------
        x, group, a, b, at, alpha, simultaneous, seed
            As for `SSANOVAResults.difference`. A band allows for its own curve, not for the other features.
        features : list, optional
            By default, all.

        Returns
        -------
        Differences
            With `table` and `regions`.
        """
        ask = questions.differences(x, group, a, b, at, alpha, simultaneous, seed=seed)
        trial, names, found = self._asked(ask, features)
        nothing = [table[:0] for table in trial]
        answers = [nothing if outcome.failure else outcome.answer for outcome in found]
        return Differences(*(_joined(nothing[k], [own[k] for own in answers], names) for k in range(2)))

    def _asked(self, question: Question, features: Any) -> tuple[Any, pd.Index, list[Outcome]]:
        """The trial fit's answer, the features that were asked and their outcomes."""
        trial = question.of_fit(self._model.trial)
        places = np.arange(len(self.features)) if features is None else self._places(features)
        fitted = self._fitted[places]
        answered = outcomes(self._model, self._responses.iloc[:, places[fitted]], question)
        _report(
            _messages(answered, self.features[places[fitted]], "failure")[0], len(places), "gave no answer"
        )
        rest = iter(answered)
        return trial, self.features[places], [next(rest) if own else _FAILED for own in fitted]

    def _places(self, features: Any) -> Array:
        names = [features] if isinstance(features, Hashable) and features in self else features
        names = pd.Index(list(names) if pd.api.types.is_list_like(names) else [names], tupleize_cols=False)
        places = self.features.get_indexer(names)
        if (places < 0).any():
            raise unknown_name("feature", names[places < 0].tolist()[0], self.features)
        return places

    @single_threaded_blas()
    def __getitem__(self, feature: Hashable) -> SSANOVAResults:
        """The fit that `ssanova.fit` gives for one feature, or the error that it gives."""
        if not isinstance(feature, Hashable):
            raise SSANOVAError("Name one feature between the brackets. For several, methods take features=.")
        return self._model.fit_alone(self._responses.iloc[:, self._places([feature])[0]])

    def __contains__(self, feature: Hashable) -> bool:
        return feature in self.features

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.features)

    def __len__(self) -> int:
        return len(self.features)

    def __repr__(self) -> str:
        model = self._model
        counts = f"features={len(self)}, failures={len(self.failures)}"
        return f"ManyResults({model.formula!r}, {model.family.name}, {counts})"


_FAILED = Outcome(failure="It was not fitted.")


def qvalues(pvalues: Array) -> Array:
    """Benjamini and Hochberg's, within each column. Missing p-values do not count."""
    order = np.argsort(pvalues, axis=0)  # NaN comes last.
    ranked = (
        np.take_along_axis(pvalues, order, 0) * np.isfinite(pvalues).sum(axis=0) / np.c_[1 : len(order) + 1]
    )
    return np.take_along_axis(np.fmin.accumulate(ranked[::-1])[::-1], np.argsort(order, axis=0), 0)


def _filled(found: list[Outcome], size: int) -> Array:
    """A row of numbers for each outcome, with NaN for failures."""
    rows = np.full((len(found), size), np.nan)
    for row, outcome in zip(rows, found, strict=True):
        if outcome.failure is None:
            row[:] = np.ravel(outcome.answer)
    return rows


def _joined(empty: pd.DataFrame, tables: list[pd.DataFrame], names: pd.Index) -> pd.DataFrame:
    joined = pd.concat([table for table in tables if len(table)] or [empty], ignore_index=True)
    joined.insert(0, "feature", names.repeat([len(table) for table in tables]), allow_duplicates=True)
    return joined


def _messages(found: list[Outcome], names: pd.Index, *kinds: str) -> list[pd.Series]:
    """For each kind of message, those of the features that have one."""
    return [pd.Series([getattr(own, kind) for own in found], names, object, kind).dropna() for kind in kinds]


def _report(messages: pd.Series, count: int, what: str) -> None:
    """One warning for all the features."""
    if len(messages):
        first = f"The first is {messages.index.tolist()[0]!r}: {messages.iloc[0]}"
        warn(f"{len(messages):,} of {count:,} features {what}. {first}")
