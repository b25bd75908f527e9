"""The public front of many fits."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ssanova.inference.significance import TermTests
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
        found = outcomes(model, responses, Question(_overview))
        self.failures, self.warnings = _messages(found, self.features, "failure", "warning")
        _report(self.failures, len(found), "could not be fitted, as .failures shows")
        _report(self.warnings, len(found), "gave a warning, as .warnings shows")
        self._fitted = np.array([outcome.failure is None for outcome in found])
        numbers = _filled(found, 2 * len(self.terms) + 2)
        self._edf, self._pvalues = np.split(numbers[:, :-2], 2, axis=1)
        self.scale = pd.Series(numbers[:, -2], self.features, name="scale")
        self.dispersion = pd.Series(numbers[:, -1], self.features, name="dispersion")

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
        _, names, found = self._asked(Question(partial(_nested_pvalue, reduced=text)), features)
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
        options = {"new": rows, "terms": terms, "which": which, "interval": interval}
        trial, names, found = self._asked(Question(partial(_predicted, **options)), features)
        values = _filled(found, trial.size).reshape(len(names), *trial.shape).transpose(1, 2, 0)
        if interval:
            quantities = self._model.trial.predict(**options).columns
            names = pd.MultiIndex.from_product([quantities, names], names=[None, "feature"])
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
        ask = partial(_difference, (x, group, a, b, at, alpha, simultaneous), seed)
        trial, names, found = self._asked(Question(ask), features)
        nothing = [table[:0] for table in trial]
        answers = [nothing if outcome.failure else outcome.answer for outcome in found]
        return Differences(*(_joined(nothing[k], [own[k] for own in answers], names) for k in range(2)))

    def _asked(self, question: Question, features: Any) -> tuple[Any, pd.Index, list[Outcome]]:
        """The trial fit's answer, the features that were asked and their outcomes."""
        trial = question.of_fit(self._model.trial)
        places = np.arange(len(self.features)) if features is None else self._places(features)
        fitted = self._fitted[places]
        answered = outcomes(self._model, self._responses.iloc[:, places[fitted]], question)
        _report(*_messages(answered, self.features[places[fitted]], "failure"), len(places), "gave no answer")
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
    from scipy.stats import false_discovery_control

    adjusted = pvalues.copy()
    for column in adjusted.T:
        known = ~np.isnan(column)
        column[known] = false_discovery_control(column[known])
    return adjusted


def _overview(fit: SSANOVAResults) -> list[float]:
    """Each term's edf, each term's p-value, the scale and the dispersion."""
    fitted, terms = fit._fitted, range(len(fit.terms))
    edf = [fitted.design.term_edf(fitted.system, term) for term in terms]
    return [*edf, *map(TermTests(fitted).pvalue, terms), fit.scale, fit.dispersion or np.nan]


def _nested_pvalue(fit: SSANOVAResults, reduced: str) -> float:
    return fit.test(reduced).pvalue


def _predicted(fit: SSANOVAResults, **options: Any) -> Array:
    return pd.DataFrame(fit.predict(**options)).to_numpy()


def _difference(arguments: tuple[Any, ...], seed: int, fit: SSANOVAResults) -> tuple[pd.DataFrame, ...]:
    found = fit.difference(*arguments, seed=seed)
    return found.table, found.regions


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
