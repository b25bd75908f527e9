"""Describing a model, and fitting it."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import pandas as pd

from ssanova.fitting.dataset import DataOptions, Dataset, load_frame
from ssanova.fitting.domains import Domains
from ssanova.fitting.estimation import Estimator, Options
from ssanova.fitting.smoothing import check_table
from ssanova.fitting.structure import Structure
from ssanova.inference.fitted import Fitted
from ssanova.results import SSANOVAResults
from ssanova.support.arrays import keep_freed_memory
from ssanova.support.errors import SSANOVAError, check_choice, unknown_name
from ssanova.support.frames import as_pandas, is_dask
from ssanova.support.progress import progress_bar
from ssanova.support.threads import single_threaded_blas

_DEFAULT_ALPHA = {"reml": 1.0, "gcv": 1.4, "gacv": 1.0}


class SSANOVA:
    """A Smoothing Spline ANOVA model on its data. Build one with `from_formula`, then call `fit`."""

    def __init__(self, dataset: Dataset, measure: str) -> None:
        self._dataset = dataset
        self._structure = Structure(
            Domains(dataset.reader, dataset.sample, measure == "uniform"), dataset.sample
        )

    @classmethod
    @single_threaded_blas()
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        family: Any = "gaussian",
        weights: Any = None,
        missing: str = "drop",
        measure: str = "data",
        ar1: str | tuple[str, str] | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> "SSANOVA":
        """Read a formula and its data.

        Parameters
        ----------
        formula : str
            Such as ``"y ~ s(x)*s(z) + g + re(subject)"``. It is Python code, so use only trusted ones.
        data : DataFrame
            A pandas, polars, Arrow or Dask table. It is never changed.
        family : str or statsmodels family
            "gaussian", "bernoulli", "binomial" (a proportion, with the trials as `weights`), "poisson",
            "gamma" or "negative_binomial". The last three model the log of the mean.
        weights : str or array, optional
            Precision weights, as statsmodels' `var_weights`.
        missing : {"drop", "raise", "qple"}
            "qple" keeps rows with missing covariates, for Gaussian and Bernoulli responses.
        measure : {"data", "uniform"}
            What each component averages to zero over: a variable's observed distribution, or its range
            widened by 5% each side.
        ar1 : (str, str) or str, optional
            The columns (series, time), or time alone, for Gaussian errors that are AR(1) in time.
        context : dict, optional
            Variables that the formula may name. By default, the caller's.

        Returns
        -------
        SSANOVA
        """
        options = DataOptions.of(
            context, family=family, weights=weights, missing=missing, measure=measure, ar1=ar1
        )
        if is_dask(data):
            from ssanova.partitions.loading import load_partitions

            return cls(load_partitions(formula, data, options), measure)
        table = as_pandas(data, "the data")
        return cls(load_frame(options.reader(formula, table), table, options), measure)

    @single_threaded_blas()
    def fit(
        self,
        method: str = "reml",
        alpha: float | None = None,
        select: bool = False,
        smoothing: pd.DataFrame | None = None,
    ) -> SSANOVAResults:
        """Tune the smoothing parameters and fit.

        Parameters
        ----------
        method : {"reml", "gcv", "gacv"}
            The criterion. "gcv" is for Gaussian data, and "gacv" for the other families.
        alpha : float, optional
            How much more GCV (default 1.4) or GACV (default 1) charges for each degree of freedom.
        select : bool
            Penalise each smooth term's linear part too, so that a useless term shrinks to zero.
        smoothing : DataFrame, optional
            A table as `SSANOVAResults.smoothing` returns it. These values are used, and none is tuned.

        Returns
        -------
        SSANOVAResults
        """
        options = self._options(method, alpha, select, smoothing)
        keep_freed_memory()
        task, covariates = self._dataset.task()
        task = task if self._structure.has_constant else replace(task, shift=0.0)
        with progress_bar("Fitting", unit="pass") as bar:
            estimate = Estimator(self._structure, task, self._dataset.counts, options, bar.update).run()
        return SSANOVAResults(Fitted(self._dataset, self._structure, options, estimate, covariates))

    def _options(self, method: str, alpha: Any, select: Any, smoothing: Any) -> Options:
        check_choice("method", method, _DEFAULT_ALPHA)
        family = self._dataset.reader.family.name
        if method != "reml" and method != (right := "gcv" if family == "gaussian" else "gacv"):
            raise SSANOVAError(
                f'method="{method}" does not apply to the {family} family. Use "{right}" or "reml".'
            )
        if alpha is not None and method == "reml":
            raise SSANOVAError('alpha= belongs to method="gcv" or "gacv". REML has none.')
        if alpha is not None and not (isinstance(alpha, Real) and 1 <= float(alpha) < float("inf")):
            raise SSANOVAError(
                f"alpha= multiplies the degrees of freedom, so it is at least 1, not {alpha!r}."
            )
        if select not in (True, False):
            raise SSANOVAError(f"select= is True or False, not {select!r}.")
        if smoothing is not None:
            check_table(smoothing)
        return Options(method, float(alpha or _DEFAULT_ALPHA[method]), bool(select), smoothing)

    def __repr__(self) -> str:
        reader, rows = self._dataset.reader, self._dataset.counts.used
        return f"SSANOVA({reader.formula.text!r}, {reader.family.name}, nobs={rows})"


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of `SSANOVA.from_formula`, and those of `SSANOVA.fit`."""
    for name in options:
        if name not in _MODEL_OPTIONS + _FIT_OPTIONS:
            raise unknown_name("option", name, _MODEL_OPTIONS + _FIT_OPTIONS)
    model = {name: value for name, value in options.items() if name in _MODEL_OPTIONS}
    return model, {name: value for name, value in options.items() if name in _FIT_OPTIONS}


def fit(formula: str, data: Any, **options: Any) -> SSANOVAResults:
    """Fit a Smoothing Spline ANOVA model.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ s(x)*s(z) + g + re(subject)"``.
    data : DataFrame
        A pandas, polars, Arrow or Dask table.
    **options
        Those of `SSANOVA.from_formula` (family, weights, missing, measure, ar1, context) and of
        `SSANOVA.fit` (method, alpha, select, smoothing).

    Returns
    -------
    SSANOVAResults

    Examples
    --------
    >>> import ssanova as ssa
    >>> fit = ssa.fit("sysbp ~ s(age)*sex + s(bmi)", ssa.datasets.nhanes())
    >>> fit.terms
    ['s(age)', 'sex', 's(bmi)', 's(age):sex']
    """
    model_options, fit_options = split_options(options)
    return SSANOVA.from_formula(formula, data, **model_options).fit(**fit_options)


_MODEL_OPTIONS = list(inspect.signature(SSANOVA.from_formula).parameters)[2:]
_FIT_OPTIONS = list(inspect.signature(SSANOVA.fit).parameters)[1:]
