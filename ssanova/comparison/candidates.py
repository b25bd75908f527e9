"""The models under comparison: the rows that they share, and their fits to a fold."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from ssanova.comparison.scores import Outcomes
from ssanova.fitting.dataset import DataOptions, load_frame
from ssanova.formula.coders import LevelCoder, NumberCoder
from ssanova.formula.reader import complete_rows
from ssanova.formula.rows import RowCounts
from ssanova.formula.weights import weights_of
from ssanova.inference.locations import Locations
from ssanova.inference.prediction import Prediction
from ssanova.model import SSANOVA
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, collected_warnings, warn


class Candidate:
    """One formula, read on the whole table, where arrays and bare matrices are matched to the rows."""

    def __init__(self, name: Hashable, formula: str, table: pd.DataFrame, options: DataOptions) -> None:
        self.name, self._formula, self._table, self._options = name, formula, table, options
        self._warnings: list[str] = []
        self._warned_fits = 0
        with self._named_errors():
            self._reader = options.reader(formula, table)
            self._frame, self.usable, self.counts = options.read(self._reader, table)
        self.has_pedigree = any(factor.call == "ped" for factor in self._reader.formula.factors)

    @contextmanager
    def _named_errors(self, where: str = "") -> Iterator[None]:
        try:
            yield
        except SSANOVAError as error:
            raise SSANOVAError(f"In the model {self.name!r}{where}: {error}") from error.__cause__

    def learn(self, used: Array) -> Outcomes:
        """Read the rows used, in order to plan the folds. No fit sees what is learnt here."""
        reader, frame = self._reader, self._frame[used]
        with self._named_errors():
            reader.learn(frame)
            outcomes = Outcomes(reader.family, reader.response.encode(frame), weights_of(frame))
            reader.response.check_average(float(outcomes.response.mean()))
        return outcomes

    def levels(self, used: Array) -> dict[str, Array]:
        """Each row's level (-1 if missing) of each factor, indicator and unpenalised crossing of them."""
        reader, frame, codes = self._reader, self._frame[used], {}
        for factor in reader.formula.factors:
            coder = reader.coders[factor]
            if factor.random or not isinstance(coder, LevelCoder | NumberCoder):
                continue
            known = complete_rows(frame, coder.columns)
            with self._named_errors():
                values = coder.encode(frame[known])
            if values.ndim > 1:
                continue
            found, distinct = pd.factorize(values)
            if isinstance(coder, LevelCoder) or len(distinct) == 2:
                codes[factor] = np.full(len(frame), -1)
                codes[factor][known] = found
        levels = {factor.label: column for factor, column in codes.items()}
        for term in reader.formula.terms:
            crossed = [factor for factor in term.factors if factor in codes and not factor.smooth]
            if len(crossed) > 1 and not term.random:
                cells = np.column_stack([codes[factor] for factor in crossed])
                cell = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
                levels[":".join(f.label for f in crossed)] = np.where((cells < 0).any(axis=1), -1, cell)
        return levels

    def predict(self, train: Array, test: Array, fit_options: Mapping[str, Any]) -> tuple[Array, Array]:
        """The link of the mean at the `test` rows from a fit to the `train` rows, and the response there."""
        table, options, held_out = self._table, self._options, self._frame.iloc[test]
        chosen = np.zeros(len(table), bool)
        chosen[train] = True
        with self._named_errors(", with a fold held out"), self._kept_warnings():
            dataset = load_frame(options.reader(self._formula, table), table, options, only=chosen)
            fitted = SSANOVA(dataset, options.measure).fit(**fit_options)._fitted
            locations = Locations(fitted, held_out, fitted.formula.factors, fitted.formula.offsets)
            found, family = Prediction(locations, list(fitted.labels), None, fitted.family), fitted.family
            linear, mean = found.linear.copy(), found.predicted_mean.to_numpy()
            # A mean that averages over random effects is not that of the linear predictor.
            averaged = (mean != family.mean(linear)) & ~np.isin(mean, family.distribution.means)
            linear[averaged] = family.link.linear(mean[averaged])
            return linear, fitted.reader.response.encode(held_out)

    @contextmanager
    def _kept_warnings(self) -> Iterator[None]:
        with collected_warnings() as caught:
            yield
        self._warnings += caught
        self._warned_fits += bool(caught)

    def report_warnings(self, fits: int) -> None:
        """One warning for all the folds."""
        if self._warnings:
            commonest = Counter(self._warnings).most_common(1)[0][0]
            warn(
                f"The model {self.name!r} gave a warning in {self._warned_fits} of {fits} folds: {commonest}"
            )


def shared_rows(candidates: Sequence[Candidate]) -> tuple[Array, Outcomes]:
    """The rows that every model can use, and the response that they all have there."""
    first, used = candidates[0], np.all([candidate.usable for candidate in candidates], axis=0)
    gaps = Counter[str]()
    for candidate in candidates:
        gaps |= candidate.counts.gaps
    weightless = first.counts.weightless
    RowCounts(len(used), int((~used).sum()) - weightless, weightless, gaps).require(4, "to cross-validate")
    outcomes = first.learn(used)
    for candidate in candidates[1:]:
        if not np.array_equal(candidate.learn(used).response, outcomes.response):
            raise SSANOVAError(
                f"The models {first.name!r} and {candidate.name!r} have different responses, so their scores "
                "cannot be compared."
            )
    return used, outcomes
