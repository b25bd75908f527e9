"""Describing a model, and fitting it."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ssanova.fitting.dataset import DataOptions, Dataset, load_frame
from ssanova.fitting.estimation import estimate
from ssanova.fitting.options import Options
from ssanova.fitting.robust import with_sandwich
from ssanova.inference.fitted import Fitted
from ssanova.report.cautions import cautions
from ssanova.results import SSANOVAResults
from ssanova.structure.domains import Domains
from ssanova.structure.products import Structure
from ssanova.support.arrays import keep_freed_memory
from ssanova.support.errors import SSANOVAError, unknown_name, warn
from ssanova.support.frames import as_pandas, is_dask
from ssanova.support.progress import progress_bar
from ssanova.support.threads import single_threaded_blas

# Options of other packages that are written another way here.
_ELSEWHERE = {
    "offset": 'Write an offset in the formula, as in "y ~ s(x) + offset(np.log(exposure))".',
    "exposure": 'Write it in the formula, as in "y ~ s(x) + offset(np.log(exposure))".',
    "var_weights": "Pass them as weights=.",
    "cov_kwds": "Pass the column of the clusters as cluster=.",
    "groups": 'Write a random effect in the formula, as in "y ~ s(x) + re(subject)".',
}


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
        link: str | None = None,
        weights: Any = None,
        freq_weights: Any = None,
        sampling_weights: Any = None,
        missing: str = "drop",
        qple_given: Sequence[str] | None = None,
        measure: str = "data",
        ar1: str | tuple[Any, str] | None = None,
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
            "quasibinomial", "quasipoisson", "gamma" or "negative_binomial".
        link : str, optional
            "identity", "log", "logit", "probit", "cloglog", "inverse" or "sqrt". By default the identity for
            the Gaussian, the logit for binary data and proportions, and the log for the rest.
        weights : str or array, optional
            Precision weights, as statsmodels' `var_weights`. For "bernoulli", sampling weights.
        freq_weights : str or array, optional
            How many times each row is repeated.
        sampling_weights : str or array, optional
            A survey's weights, on any scale. Intervals and tests then use the sandwich.
        missing : {"drop", "raise", "qple"}
            "qple" keeps rows with missing covariates, for Gaussian and Bernoulli responses.
        qple_given : list of str, optional
            The complete columns, in the formula or not, from which missing covariates are modelled. By
            default, all the formula's.
        measure : {"data", "uniform"}
            What each component averages to zero over: a variable's observed distribution, or its range
            widened by 5% each side.
        ar1 : (str, str) or str, optional
            The columns (series, time), or time alone, for Gaussian errors that are AR(1) in time. The series
            may be a list of columns.
        context : dict, optional
            Variables that the formula may name. By default, the caller's.

        Returns
        -------
        SSANOVA
        """
        weighting = {"weights": weights, "freq_weights": freq_weights, "sampling_weights": sampling_weights}
        options = DataOptions.of(
            context,
            family=family,
            link=link,
            missing=missing,
            measure=measure,
            ar1=ar1,
            qple_given=qple_given,
            **weighting,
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
        *,
        smoothness: str | None = None,
        scale: float | None = None,
        cov_type: str | None = None,
        cluster: Any = None,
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
        smoothness : {"learnt", "constant"}, optional
            "learnt", the default under REML, lets each cubic spline find where it bends and how smoothly.
            "constant" is the classical smoothing spline, which GCV and GACV always use.
        scale : float, optional
            Hold the scale at this value. 1 gives the classical Poisson or binomial model, whose scale is
            otherwise estimated if the data are overdispersed.
        cov_type : {"robust"}, optional
            Use the sandwich for intervals and tests, which then hold whatever each row's variance.
        cluster : str or array, optional
            Use the sandwich over these clusters, within which rows may be correlated.

        Returns
        -------
        SSANOVAResults
        """
        dataset, structure = self._dataset, self._structure
        options = Options.of(dataset.reader.family, method, alpha, select, smoothing, scale, smoothness)
        keep_freed_memory()
        task, likelihood, covariates = dataset.task(options.scale, structure.has_constant)
        task, sandwich = with_sandwich(dataset, task, cov_type, cluster)
        with progress_bar("Fitting", unit="pass") as bar:
            found, problem = estimate(structure, dataset, task, likelihood, options, bar.update)
        fitted = Fitted.of(dataset, structure, options, problem, found, sandwich, covariates)
        for message in cautions(fitted):
            warn(message)
        return SSANOVAResults(fitted)

    def __repr__(self) -> str:
        reader, rows = self._dataset.reader, self._dataset.counts.used
        return f"SSANOVA({reader.formula.text!r}, {reader.family.name}, nobs={rows})"


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of `SSANOVA.from_formula`, and those of `SSANOVA.fit`."""
    for name in options:
        if name in _ELSEWHERE:
            raise SSANOVAError(f"There is no option {name}=. {_ELSEWHERE[name]}")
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
        Those of `SSANOVA.from_formula` (family, link, weights, freq_weights, sampling_weights, missing,
        measure, ar1, context) and of `SSANOVA.fit` (method, alpha, select, smoothing, smoothness, scale,
        cov_type, cluster).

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
