"""Results with a value for each row: computed at once for rows in memory, and lazy for a Dask DataFrame."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from ssanova.formula.objects import ObjectCoder
from ssanova.inference import prediction
from ssanova.inference.fitted import Fitted
from ssanova.inference.residuals import Residuals
from ssanova.solver.posterior import Posterior
from ssanova.support.frames import is_dask, needs_memory

RowWise = Callable[[Fitted, Any], Any]  # Of a fit, and new rows or None for the fitted ones.


class LazyPrediction:
    """Estimates with Bayesian confidence intervals at the rows of a Dask DataFrame.

    Attributes
    ----------
    predicted_mean, se_mean : dask.dataframe.Series
        The estimates and their standard errors.
    """

    def __init__(self, fitted: Fitted, new: Any, predict: RowWise) -> None:
        self._fitted, self._new, self._predict = fitted, new, predict
        self.predicted_mean = self._mapped(lambda found: found.predicted_mean)

    def _mapped(self, read: Callable[[prediction.Prediction], Any]) -> Any:
        predict = self._predict  # Not `self`, which would take the new data along into each task.
        return _by_partition(self._fitted, self._new, lambda fitted, new: read(predict(fitted, new)))

    @property
    def se_mean(self) -> Any:
        return self._mapped(lambda found: found.se_mean)

    def summary_frame(self, alpha: float = 0.05, simultaneous: bool = False, *, seed: int = 0) -> Any:
        """The table of `Prediction.summary_frame`, with pointwise intervals.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.
        simultaneous, seed
            A simultaneous band needs rows in memory.

        Returns
        -------
        dask.dataframe.DataFrame
        """
        if simultaneous:
            raise needs_memory("A simultaneous band", "Predict on a pandas grid")
        return self._mapped(lambda found: found.summary_frame(alpha))

    def __repr__(self) -> str:
        return repr(self.summary_frame())


def predict(fitted: Fitted, new: Any, terms: Any, which: str | None, posterior: Posterior | None) -> Any:
    """A `Prediction`, or a `LazyPrediction` if the rows are in partitions."""
    if not _partitioned(fitted, new):
        return prediction.predict(fitted, new, terms, which, posterior)
    return LazyPrediction(
        fitted, new, lambda fit, rows: prediction.predict(fit, rows, terms, which, posterior)
    )


def component_table(fitted: Fitted, new: Any) -> Any:
    """A column for each component."""
    if not _partitioned(fitted, new):
        return prediction.component_table(fitted, new)
    return _by_partition(fitted, new, prediction.component_table)


class LazyResiduals:
    """The series of `Residuals`, for a fit to a Dask DataFrame."""

    def __init__(self, fitted: Fitted) -> None:
        self.mean, self.raw, self.pearson, self.deviance = (
            _by_partition(fitted, None, lambda fit, _, name=name: getattr(Residuals(fit), name))  # type: ignore[misc]
            for name in ("mean", "raw", "pearson", "deviance")
        )


def residuals_of(fitted: Fitted) -> Residuals | LazyResiduals:
    """The fitted values and residuals of every row used."""
    return LazyResiduals(fitted) if _partitioned(fitted, None) else Residuals(fitted)


def _partitioned(fitted: Fitted, new: Any) -> bool:
    return not fitted.dataset.sample.resident if new is None else is_dask(new)


def _by_partition(fitted: Fitted, new: Any, function: RowWise) -> Any:
    """The lazy result. It is first tried on no rows, which gives its form and raises any error at once."""
    from ssanova.partitions.collection import Partitions

    reader = fitted.reader
    if new is None:
        dataset = fitted.dataset
        sample: Any = dataset.sample

        def on_fitted_rows(partition: pd.DataFrame) -> Any:
            return function(
                replace(fitted, dataset=replace(dataset, frame=sample.usable(partition)[0])), None
            )

        return sample.partitions.map(on_fitted_rows, on_fitted_rows(sample.partitions.empty))
    partitions = Partitions(new)
    empty = function(fitted, partitions.empty)
    if not any(isinstance(coder, ObjectCoder) for coder in reader.coders.values()):  # These find their own.
        partitions = partitions.select(
            [*reader.columns(reader.predictors), fitted.weighting.columns.get("weights")]
        )
    return partitions.map(lambda partition: function(fitted, partition), empty)
