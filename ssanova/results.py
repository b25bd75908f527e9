"""The public front of a fit."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from ssanova.dependence import DcorTable
from ssanova.inference.bands import pointwise_critical
from ssanova.inference.contrasts import contrast_table, effect_table
from ssanova.inference.covariances import random_covariance
from ssanova.inference.difference import derivative_table, difference_table
from ssanova.inference.explained import Explained
from ssanova.inference.fitted import Fitted
from ssanova.inference.grids import period_of
from ssanova.inference.nested import NestedTest, nested_test, nonlinear_pvalues, refuse_other_fit
from ssanova.inference.parameters import lone_coefficients, parameter_estimates
from ssanova.inference.prediction import Prediction
from ssanova.inference.predictive import quantile_table
from ssanova.inference.projection import Projection, project
from ssanova.inference.residuals import Likelihoods, Residuals
from ssanova.inference.scores import DcorRequest, score_dependence, score_frames
from ssanova.inference.tables import anova_table, at_level, search_table, smoothing_table
from ssanova.inference.variances import variance_table
from ssanova.partitions.lazy import LazyResiduals, component_table, predict, residuals_of
from ssanova.report.checks import check_table
from ssanova.report.diagnostics import plot_diagnostics
from ssanova.report.difference import Derivative, Difference
from ssanova.report.effects import Request, plot_terms
from ssanova.report.predictions import plot_prediction
from ssanova.storage.files import write_fit
from ssanova.storage.reports import reports_of
from ssanova.support.errors import SSANOVAError
from ssanova.support.frames import as_pandas
from ssanova.support.threads import single_threaded_blas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from statsmodels.iolib.summary import Summary

Terms = str | Sequence[str] | None


class SSANOVAResults:
    """A fitted Smoothing Spline ANOVA model, from `ssanova.fit`.

    Attributes
    ----------
    terms : list of str
        The labels of the terms, without the constant "1".
    nobs : int
        The number of rows used, each counted as often as `freq_weights` says.
    edf, df_resid : float
        The effective degrees of freedom of the fit, and `nobs` less these. With sampling weights, Kish's
        effective number of rows stands in for `nobs`.
    scale : float
        The error variance (Gaussian), the squared coefficient of variation (gamma), or the factor by which
        counts vary more than their family says.
    converged : bool
        Whether the search converged.
    dispersion : float or None
        For the negative binomial, α in the variance μ + α·μ².
    ar1 : float or None
        With `ar1=`, the correlation of errors one unit of time apart (a day, for dates).
    """

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, weighting, state = fitted, fitted.weighting, fitted.estimate.state
        self._variance_tables: dict[float, pd.DataFrame] = {}
        self.terms = [term.label for term in fitted.formula.terms]
        self.nobs = fitted.dataset.counts.used if weighting.sampled else round(weighting.count)
        self.edf, self.df_resid = fitted.edf, fitted.df_resid
        self.scale, self.converged = float(fitted.scale), bool(state.converged)
        self.dispersion, self.ar1 = map(state.likelihood.values.get, ("dispersion", "correlation"))
        if self.ar1 is not None:
            self.ar1 = float(np.sign(self.ar1) * abs(self.ar1) ** (1 / fitted.dataset.time_step))

    @cached_property
    @single_threaded_blas()
    def _parameters(self) -> tuple[pd.Series, pd.DataFrame, pd.Series]:
        return parameter_estimates(self._fitted)

    @property
    def params(self) -> pd.Series:
        """The coefficients of the unpenalised terms, named and coded as in statsmodels."""
        return self._parameters[0].copy()

    @property
    def bse(self) -> pd.Series:
        """The standard errors of `params`."""
        return pd.Series(np.sqrt(np.diag(self._parameters[1])), self.params.index)

    @property
    def param_df(self) -> pd.Series:
        """The degrees of freedom of `bse`: Satterthwaite's with random terms; infinite for a known scale."""
        return self._parameters[2].copy()

    @property
    def tvalues(self) -> pd.Series:
        """`params` over `bse`."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values of `params`, from Student's t with `param_df` degrees of freedom."""
        pvalues = 2 * stdtr(self.param_df, -self.tvalues.abs())
        for label, name in lone_coefficients(self._fitted, pvalues.index).items():
            if label in self._fitted.estimate.separated:  # Wald's test fails on a runaway coefficient.
                pvalues[name] = self._anova.loc[label, "pvalue"]
        return pvalues

    def cov_params(self) -> pd.DataFrame:
        """The posterior covariance of `params`."""
        return self._parameters[1].copy()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for `params` at level 1 − `alpha`, in the columns 0 and 1."""
        reach = self.param_df.map(lambda freedom: pointwise_critical(alpha, freedom)) * self.bse
        return pd.DataFrame({0: self.params - reach, 1: self.params + reach})

    @cached_property
    @single_threaded_blas()
    def _residuals(self) -> Residuals | LazyResiduals:
        return residuals_of(self._fitted)

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted mean of each row used."""
        return self._residuals.mean

    @property
    def resid(self) -> pd.Series:
        """The response less `fittedvalues`."""
        return self._residuals.raw

    @property
    def resid_pearson(self) -> pd.Series:
        """`resid` over its standard deviation at unit scale."""
        return self._residuals.pearson

    @property
    def resid_deviance(self) -> pd.Series:
        """The signed root of each row's deviance."""
        return self._residuals.deviance

    @cached_property
    @single_threaded_blas()
    def _likelihoods(self) -> Likelihoods:
        return Likelihoods.of(self._fitted)

    @property
    def deviance(self) -> float:
        """The deviance; for Gaussian data, the weighted residual sum of squares."""
        return self._likelihoods.deviance

    @property
    def llf(self) -> float:
        """The log-likelihood at the fit, given any random effects."""
        return self._likelihoods.log_likelihood

    @property
    def aic(self) -> float:
        """−2·`llf` + 2·`edf`, plus charges for tuning the smoothness, `ar1` and `dispersion`."""
        return self._likelihoods.aic

    @cached_property
    @single_threaded_blas()
    def _explained(self) -> Explained:
        return Explained.of(self._fitted)

    @property
    def deviance_explained(self) -> float:
        """The share of the deviance of a constant, beside any offsets, that the fit removes."""
        return self._explained.deviance_explained

    @property
    def rsquared_adj(self) -> float:
        """One less the residuals' variance over the response's, each on its degrees of freedom."""
        return self._explained.rsquared_adj

    @cached_property
    @single_threaded_blas()
    def _anova(self) -> pd.DataFrame:
        return anova_table(self._fitted)

    @cached_property
    @single_threaded_blas()
    def _whole_anova(self) -> pd.DataFrame:
        pvalues = nonlinear_pvalues(self._fitted)
        return self._anova.assign(nonlinear_pvalue=np.array(pvalues, float))

    def anova(self, alpha: float = 0.05) -> pd.DataFrame:
        """The ANOVA table.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals behind `half_width`.

        Returns
        -------
        DataFrame
            A row for each term: `edf`; `share`, its part of the fit's variation; `kappa`, its collinearity
            with the others (1 is none); `pvalue`; the `min`, `max` and mean interval `half_width` of the
            component over the data; and `nonlinear_pvalue`, which tests a spline against its linear part.
        """
        return at_level(self._whole_anova, alpha)

    @single_threaded_blas()
    def test(self, reduced: str | SSANOVAResults) -> NestedTest:
        """Test all that the fit has beyond a smaller model.

        Parameters
        ----------
        reduced : str or SSANOVAResults
            A formula, or a fit of it to the same rows, that drops terms or has `x` for `s(x)`. A dot in it
            stands for this fit's terms, as in "y ~ . - s(x):s(z)". A formula need not repeat the offsets.

        Returns
        -------
        NestedTest
            With `pvalue`, and the `terms` that were tested.
        """
        if not isinstance(reduced, SSANOVAResults):
            return nested_test(self._fitted, reduced)
        found = nested_test(self._fitted, reduced._fitted.formula.text)
        refuse_other_fit(self._fitted, reduced._fitted, (self.nobs, reduced.nobs))
        return found

    @single_threaded_blas()
    def check(self, *, seed: int = 0) -> pd.DataFrame:
        """Check the model's assumptions.

        Parameters
        ----------
        seed : int
            Seeds the quantile residuals of counts, and the sample of rows from large data.

        Returns
        -------
        DataFrame
            A row for each assumption: its `value`, which is NaN if the model does not make it; whether it is
            `ok`; and if not, `advice`.
        """
        return check_table(self._fitted, seed)

    def smoothing(self) -> pd.DataFrame:
        """The smoothing parameters.

        Returns
        -------
        DataFrame
            A row for each subspace: `term`, `lambda`, `edf` and `rank`. A learnt `smoothness` is given in
            words, and as `focus`, `reach`, `taper` and `correlation`. Matérn terms have `nu` and `length`.
            `fit(smoothing=...)` takes the table back.
        """
        return smoothing_table(self._fitted)

    def search(self) -> pd.DataFrame:
        """The record of the search that found this fit.

        Returns
        -------
        DataFrame
            A row for each `step`, with the number of `columns`, the `edf` and the `scale` after it, and the
            `value` of the `criterion`.
        """
        return search_table(self._fitted)

    @single_threaded_blas()
    def variance_components(self, alpha: float = 0.05) -> pd.DataFrame:
        """The variances of the random terms, of `kernel` terms and of the residual.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        DataFrame
            `variance` with its `lower` and `upper` limits, and `share` with `share_lower` and `share_upper`.
            For families other than the Gaussian, all are on the link scale.
        """
        if alpha not in self._variance_tables:
            self._variance_tables[alpha] = variance_table(self._fitted, alpha)
        return self._variance_tables[alpha].copy()

    def random_covariance(self, grouping: str) -> pd.DataFrame:
        """The covariance of a subject's level and slopes, as lme4's `VarCorr`.

        Parameters
        ----------
        grouping : str
            The subjects' column, or the label of their term, such as "re(subject)".

        Returns
        -------
        DataFrame
            In the variables' own units. "Intercept" is the level where each of them is 0. For random
            curves it describes the straight line through each, and leaves out the shape about that line.
        """
        return random_covariance(self._fitted, grouping)

    @single_threaded_blas()
    def predict(
        self,
        new: Any = None,
        terms: Terms = None,
        which: str | None = None,
        interval: bool = False,
        *,
        exog: Any = None,
    ) -> Any:
        """Predict at new rows, or at the fitted ones.

        Parameters
        ----------
        new, terms, which, exog
            As for `get_prediction`.
        interval : bool
            Return the frame of `Prediction.summary_frame`.

        Returns
        -------
        Series or DataFrame
            On the index of `new`. A row that lacks a needed value gives NaN, unless `missing="qple"`.
        """
        new = _either(new, exog)
        if interval:
            return self.get_prediction(new, terms, which).summary_frame()
        return predict(self._fitted, new, terms, which, None).predicted_mean

    @single_threaded_blas()
    def get_prediction(
        self,
        new: Any = None,
        terms: Terms = None,
        which: str | None = None,
        smoothing_uncertainty: bool = True,
        *,
        exog: Any = None,
    ) -> Prediction:
        """Predictions with Bayesian confidence intervals.

        Parameters
        ----------
        new : DataFrame, optional
            It needs only the variables of the terms asked for. By default, the fitted rows.
        terms : list of str, optional
            Sum only these components. "1" is the constant.
        which : {"mean", "linear"}, optional
            The scale. By default "mean" for the whole model, and "linear" for `terms`.
        smoothing_uncertainty : bool
            Allow for the smoothing parameters having been estimated. False gives Gu and Wahba's intervals.
        exog : DataFrame, optional
            statsmodels' name for `new`.

        Returns
        -------
        Prediction
            Its `summary_frame()` is the table.
        """
        fitted = self._fitted
        return predict(
            fitted,
            _either(new, exog),
            terms,
            which,
            fitted.averaged_posterior if smoothing_uncertainty else fitted.posterior,
        )

    def draws(
        self,
        new: Any = None,
        size: int = 1000,
        terms: Terms = None,
        which: str | None = None,
        *,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Draws of the mean from its posterior, to put an interval on any function of the predictions.

        Parameters
        ----------
        new, terms, which
            As for `get_prediction`, with at most 50,000 rows in memory.
        size : int
            The number of draws.
        seed : int
            Seeds them.

        Returns
        -------
        DataFrame
            A row for each row of `new`, and a column for each draw.
        """
        return self.get_prediction(self._in_memory(new, "draws()"), terms, which).draws(size, seed=seed)

    @single_threaded_blas()
    def predict_quantiles(self, new: Any = None, q: Any = (0.025, 0.5, 0.975)) -> pd.DataFrame:
        """Quantiles of a new response, which allow for the error of the fit too.

        Parameters
        ----------
        new : DataFrame, optional
            By default, the fitted rows. After a fit with `weights`, it needs their column.
        q : float or list of float
            Chances between 0 and 1.

        Returns
        -------
        DataFrame
            A row for each row of `new`, and a column for each of `q`.
        """
        return quantile_table(self._fitted, self._in_memory(new, "predict_quantiles()"), q)

    def _in_memory(self, new: Any, call: str) -> pd.DataFrame | None:
        if new is None:
            self._fitted.dataset.require_all_rows(call)
        return None if new is None else as_pandas(new, call)

    @single_threaded_blas()
    def contrast(
        self,
        a: Mapping[str, Any],
        b: Mapping[str, Any],
        kind: str = "difference",
        which: str | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """One setting of some variables against another, with the rest averaged over the data.

        Parameters
        ----------
        a, b : dict
            Values of variables, such as {"bmi": 35} and {"bmi": 22}. An empty one is the data as observed.
        kind : {"difference", "ratio"}
            `a` less `b`, or `a` over `b`.
        which : {"linear", "mean"}, optional
            By default the link scale, where a ratio is one of odds, rates or hazards. "mean" compares the
            adjusted means, as a risk difference or a risk ratio does.
        alpha : float
            One minus the level of the interval.

        Returns
        -------
        DataFrame
            One row: `mean`, `mean_se`, `mean_ci_lower`, `mean_ci_upper` and `pvalue`.
        """
        return contrast_table(self._fitted, a, b, kind, which, alpha)

    @single_threaded_blas()
    def components(self, new: Any = None) -> pd.DataFrame:
        """The ANOVA decomposition of the linear predictor.

        Parameters
        ----------
        new : DataFrame, optional
            By default, the fitted rows.

        Returns
        -------
        DataFrame
            A column for "1", each term and each offset. They sum to the linear predictor.
        """
        return component_table(self._fitted, new)

    @single_threaded_blas()
    def effect(
        self,
        term: str,
        alpha: float = 0.05,
        simultaneous: bool = False,
        *,
        reference: Any = None,
        exponentiate: bool = False,
    ) -> pd.DataFrame:
        """One term on a grid over its variables.

        Parameters
        ----------
        term : str
            Its label.
        alpha, simultaneous
            As for `Prediction.summary_frame`.
        reference : value or dict, optional
            Subtract the term at this value of its variable, or at these values of some of its variables.
        exponentiate : bool
            Give ratios of odds, rates or hazards, and not their logs.

        Returns
        -------
        DataFrame
            The variables, then `mean`, `mean_se`, `mean_ci_lower` and `mean_ci_upper` on the link scale.
        """
        return effect_table(
            self._fitted, self._fitted.formula.find(term), alpha, simultaneous, reference, exponentiate
        )

    @single_threaded_blas()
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
    ) -> Difference:
        """Where the population curves of two groups differ, on the link scale.

        Parameters
        ----------
        x, group : str
            The column to run along, where both groups have data, and the column of the groups.
        a, b
            Two levels of `group`. The difference is `a` minus `b`.
        at : dict, optional
            Values of other variables. The rest are averaged under the model's measure.
        alpha : float
            One minus the level of the band.
        simultaneous : bool
            Make the band cover the whole curve at once, so that a false region has chance `alpha`.
        seed : int
            Seeds the simulation of a simultaneous band.

        Returns
        -------
        Difference
            With `table`, `regions` and `plot()`.
        """
        table = difference_table(self._fitted, x, group, (a, b), at, alpha, simultaneous, seed)
        return Difference(
            table,
            self._fitted.effect_name,
            alpha,
            simultaneous,
            self._period(x),
            group,
            (a, b),
            at=dict(at or {}),
        )

    @single_threaded_blas()
    def derivative(
        self,
        x: str,
        at: Mapping[str, Any] | None = None,
        simultaneous: bool = True,
        alpha: float = 0.05,
        *,
        seed: int = 0,
    ) -> Derivative:
        """The slope of the population curve on the link scale, and where it rises or falls.

        Parameters
        ----------
        x : str
            The column to run along. The slope is for each of its units, or each day of a date or duration.
        at, simultaneous, alpha, seed
            As for `difference`.

        Returns
        -------
        Derivative
            With `table`, `regions` and `plot()`.
        """
        table = derivative_table(self._fitted, x, at, alpha, simultaneous, seed)
        return Derivative(
            table, self._fitted.effect_name, alpha, simultaneous, self._period(x), at=dict(at or {})
        )

    def _period(self, name: str) -> float | None:
        return period_of(self._fitted, self._fitted.labels, name)

    @single_threaded_blas()
    def project(self, terms: Terms) -> Projection:
        """Gu's Kullback-Leibler projection of the fit on a model with fewer terms.

        Parameters
        ----------
        terms : list of str
            The terms to keep. Random effects and offsets always stay as fitted.

        Returns
        -------
        Projection
            With `ratio` and `check`.
        """
        self._fitted.dataset.require_all_rows("project()")
        return project(self._fitted, terms)

    @single_threaded_blas()
    def scores(self, groups: Mapping[Any, Any], new: Any = None) -> dict[Hashable, pd.DataFrame]:
        """Fitted effects, gathered into named scores.

        Parameters
        ----------
        groups : dict
            For each name, a list of terms. The terms of an inner list are summed.
        new : DataFrame, optional
            By default, the fitted rows.

        Returns
        -------
        dict of DataFrame
            For each name, a column for each entry.
        """
        if new is None:
            self._fitted.dataset.require_all_rows("scores()")
        return score_frames(self._fitted, groups, new)

    @single_threaded_blas()
    def dcor(
        self,
        groups: Mapping[Any, Any],
        pedigree: Any = None,
        id: Any = None,
        adjust: Terms = None,
        permutations: int = 999,
        *,
        swap_families: bool = True,
        seed: int = 0,
    ) -> DcorTable:
        """Distance correlations among the response, the pedigree and some scores.

        Parameters
        ----------
        groups : dict
            As for `scores`.
        pedigree : Kinship, optional
            By default, that of the model's `ped` term, if any.
        id : str or vector, optional
            The data's column of ids in the pedigree. By default, found as `ped` finds it.
        adjust : list of str, optional
            Terms to take out of the response first.
        permutations : int
            The smallest possible p-value is 1 / (permutations + 1).
        swap_families : bool
            With a pedigree, test the other pairs by swapping whole families. False permutes their rows.
        seed : int
            Seeds the permutations.

        Returns
        -------
        DcorTable
            With `table` and `plot()`.
        """
        self._fitted.dataset.require_all_rows("dcor()")
        return score_dependence(
            self._fitted, DcorRequest(groups, pedigree, id, adjust, permutations, swap_families, seed)
        )

    @property
    def covariate_model(self) -> pd.DataFrame:
        """With `missing="qple"`, each incomplete covariate's regression on the others before it."""
        covariates = self._fitted.covariates
        if covariates is None:
            raise SSANOVAError('Only a fit with missing="qple" has a covariate model.')
        return covariates.model.table(covariates.first_gapped)

    def summary(self, alpha: float = 0.05, dcor: Mapping[Hashable, Any] | DcorTable | None = None) -> Summary:
        """The fit, the unpenalised terms, the ANOVA table and any variance components.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.
        dcor : dict or DcorTable, optional
            Add the table of distance correlations: the `groups` for `dcor`, or its finished result.

        Returns
        -------
        statsmodels Summary
            Print it, or call `as_text`, `as_html`, `as_latex` or `as_csv`.
        """
        from ssanova.report.summary import summarise

        table = dcor if dcor is None or isinstance(dcor, DcorTable) else self.dcor(dcor)
        return summarise(self._fitted, self, alpha, table)

    @single_threaded_blas()
    def plot(
        self,
        terms: Terms = None,
        ax: Axes | None = None,
        alpha: float = 0.05,
        *,
        reference: Any = None,
        exponentiate: bool = False,
        residuals: bool = False,
    ) -> Figure:
        """Draw a panel for each term, on the link scale, with its interval and where the data lie.

        Parameters
        ----------
        terms : str or list of str, optional
            By default, all.
        ax : matplotlib Axes, optional
            Where to draw a single term. On polar axes, one turn is its period.
        alpha : float
            One minus the level of the pointwise intervals.
        reference, exponentiate
            As for `effect`. A dict applies to each term that has one of its variables.
        residuals : bool
            Add partial residuals to the panels of curves and of levels.

        Returns
        -------
        matplotlib Figure
        """
        return plot_terms(self._fitted, terms, ax, Request(alpha, reference, bool(exponentiate), residuals))

    @single_threaded_blas()
    def plot_prediction(
        self,
        x: str,
        by: str | None = None,
        row: str | None = None,
        col: str | None = None,
        at: Mapping[str, Any] | None = None,
        ax: Axes | None = None,
        alpha: float = 0.05,
        *,
        data: bool = False,
    ) -> Figure:
        """Draw the adjusted mean of the response against a variable.

        Parameters
        ----------
        x : str
            The variable along the axis.
        by, row, col : str, optional
            A curve, a row of panels and a column of panels for each level, or for a few quantiles.
        at : dict, optional
            A value or a list of values for any variable. The mean is averaged over the data's rows for
            those not named, and over the random effects.
        ax : matplotlib Axes, optional
            Where to draw, if there is one panel. On polar axes, one turn is the period of `x`.
        alpha : float
            One minus the level of the pointwise intervals.
        data : bool
            Add the observations.

        Returns
        -------
        matplotlib Figure
        """
        return plot_prediction(self._fitted, {"x": x, "by": by, "row": row, "col": col}, at, ax, alpha, data)

    def plot_diagnostics(self, *, seed: int = 0) -> Figure:
        """Draw residual plots that suit the family, and the autocorrelation if there is `ar1`.

        Parameters
        ----------
        seed : int
            Seeds the quantile residuals of counts.

        Returns
        -------
        matplotlib Figure
        """
        return plot_diagnostics(Residuals(self._fitted), seed)

    @single_threaded_blas()
    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit, without its rows, to one file that `ssanova.load` reads in any later release.

        Parameters
        ----------
        path : str or path
            A file that is there already is replaced, once the new one is whole.
        """
        write_fit(path, self._fitted, reports_of(self, self._whole_anova))

    def _repr_html_(self) -> str:
        from ssanova.report.summary import overview

        return overview(self._fitted, self).as_html()

    def __repr__(self) -> str:
        formula, family = self._fitted.formula.text, self._fitted.family.name
        return f"SSANOVAResults({formula!r}, {family}, nobs={self.nobs}, edf={self.edf:.1f})"


def _either(new: Any, exog: Any) -> Any:
    if new is not None and exog is not None:
        raise SSANOVAError("new= and exog= are two names for the new rows. Pass only one.")
    return new if exog is None else exog
