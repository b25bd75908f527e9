"""What a summary says. It loads statsmodels, so import this on first use."""

from collections.abc import Callable, Iterator, Mapping
from itertools import combinations, zip_longest
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ssanova.dependence import DcorTable
from ssanova.families.distribution import ScaleRule
from ssanova.formula.coders import NumberCoder
from ssanova.formula.columns import kind_of
from ssanova.formula.reader import complete_rows
from ssanova.formula.terms import Factor
from ssanova.inference.fitted import Fitted
from ssanova.inference.tables import at_level
from ssanova.report.cautions import cautions, noise_notes, variance_cautions
from ssanova.report.marks import thinned
from ssanova.report.tables import Report, Table
from ssanova.report.text import number, percent, pvalue, value_text
from ssanova.support.errors import listing, warn

_WEIGHTS = {"weights": "Weights", "freq_weights": "Frequencies", "sampling_weights": "Sampling weights"}
_MOST_PATTERNS = 10
_COLLINEAR = 5.0
_VANISHED = 1e-5  # The share at which the search leaves a variance of zero.
_CORRELATED = 0.95
_FEWEST_FOR_CORRELATIONS, _ROWS_FOR_CORRELATIONS = 10, 5_000


class Results(Protocol):
    """What a summary reads from the results."""

    ar1: float | None
    converged: bool

    @property
    def params(self) -> pd.Series: ...
    @property
    def bse(self) -> pd.Series: ...
    @property
    def param_df(self) -> pd.Series: ...
    @property
    def tvalues(self) -> pd.Series: ...
    @property
    def pvalues(self) -> pd.Series: ...
    @property
    def deviance(self) -> float: ...
    @property
    def llf(self) -> float: ...
    @property
    def aic(self) -> float: ...
    @property
    def deviance_explained(self) -> float: ...
    @property
    def rsquared_adj(self) -> float: ...
    @property
    def _anova(self) -> pd.DataFrame: ...
    def conf_int(self, alpha: float) -> pd.DataFrame: ...
    def check(self) -> pd.DataFrame: ...
    def variance_components(self, alpha: float) -> pd.DataFrame: ...


def overview(fitted: Fitted, results: Results) -> Report:
    """The part of a summary that costs nothing to compute."""
    hint = f"Terms: {', '.join(term.label for term in fitted.formula.terms) or 'none'}."
    notes = [
        *_data_notes(fitted),
        hint,
        "See summary() for the estimates and tests, and plot() for the effects.",
    ]
    return Report(_lead(fitted), [_fit_table(fitted, results, {})], notes)


def summarise(fitted: Fitted, results: Results, alpha: float, dcor: DcorTable | None) -> Report:
    intervals = results.conf_int(alpha)
    for message in variance_cautions(fitted):
        warn(message)
    likelihoods = {"Log-likelihood": results.llf, "Deviance": results.deviance, "AIC": results.aic}
    shares = {"Deviance explained": results.deviance_explained, "Adj. R-squared": results.rsquared_adj}
    measures = {name: number(value, 6) for name, value in likelihoods.items()}
    measures |= {name: f"{value:z.3f}" for name, value in shares.items() if not np.isnan(value)}
    tables = [_fit_table(fitted, results, measures)]
    notes = [*_check_notes(results.check()), *_data_notes(fitted)]
    if len(intervals):
        tables.append(_parameter_table(fitted, results, intervals, alpha))
    if fitted.formula.terms:
        anova = at_level(results._anova, alpha)
        tables.append(_anova_table(anova, fitted.effect_name))
        notes += [*_anova_notes(anova, alpha), *_correlation_notes(fitted)]
    if fitted.variance_weights:
        variances = results.variance_components(alpha)
        tables.append(_variance_table(variances, alpha))
        notes += _variance_notes(fitted, variances)
    if shapes := fitted.estimate.shapes:
        rows = [
            (factor.label, f"{s.nu:g}" * bool(s.nu > 0), number(s.length)) for factor, s in shapes.items()
        ]
        titles = dict.fromkeys(fitted.structure.domains.kernels[factor].title for factor in shapes)
        tables.append(Table(f"{' and '.join(titles)} kernels", ["", "nu", "length"], rows, "lrr"))
    if _has_gaps(fitted):
        tables.append(_pattern_table(fitted))
    if dcor is not None:
        tables.append(_dcor_table(dcor))
        notes.append("Read each dcor against its null mean, which is what independence would give.")
    return Report(_lead(fitted), tables, notes)


def _lead(fitted: Fitted) -> Iterator[str]:
    """The formula, and whatever must be known before any number is read."""
    yield f"Formula: {fitted.formula.text}"
    yield from (f"Warning: {message}" for message in (*cautions(fitted), *variance_cautions(fitted)))


def _fit_table(fitted: Fitted, results: Results, measures: Mapping[str, str]) -> Table:
    counts, response, family = fitted.dataset.counts, fitted.reader.response, fitted.family
    model: dict[str, Any] = {"Response": response.name}
    if response.event is not None:
        model["Event"] = response.event
    model |= {"Family": family.name, "Link": family.link.name, "Method": _method(fitted)}
    model["Measure"] = "uniform" if fitted.structure.domains.uniform else "data"
    model |= {_WEIGHTS[option]: column for option, column in fitted.weighting.columns.items()}
    if fitted.sandwich is not None:
        model["Covariance"] = "clustered" if fitted.sandwich.clusters else "robust"
    model["Converged"] = "yes" if results.converged else "NO"
    fit = {"Rows used": f"{counts.used:,}", "Rows dropped": f"{counts.given - counts.used:,}"}
    fit |= {"Effective df": f"{fitted.edf:.2f}", "Residual df": f"{fitted.df_resid:.2f}"}
    extras: dict[str, Any] = {name.capitalize(): value for name, value in family.hyperparameters.items()}
    extras["Scale"] = (
        fitted.scale if fitted.estimate.scale_rule is not ScaleRule.KNOWN or fitted.options.scale else None
    )
    extras["AR(1) correlation"] = results.ar1
    fit |= {name: number(value) for name, value in extras.items() if value is not None}
    fit |= measures
    pairs = zip_longest(model.items(), fit.items(), fillvalue=("", ""))
    return Table("Smoothing Spline ANOVA", None, [left + right for left, right in pairs], "lllr")


def _method(fitted: Fitted) -> str:
    options = fitted.options
    name = "EP" if fitted.propagated and options.method == "reml" else options.method.upper()
    method = name + ("" if options.method == "reml" else f", alpha {options.alpha:g}")
    return (method if options.smoothing is None else "smoothing given") + ", select" * options.select


def _has_gaps(fitted: Fitted) -> bool:
    covariates = fitted.covariates
    return covariates is not None and covariates.first_gapped < len(covariates.names)


def _check_notes(checks: pd.DataFrame) -> Iterator[str]:
    if len(failed := checks.index[~checks["ok"]]):
        yield f"Failed checks: {', '.join(failed)}. See check() for advice."


def _data_notes(fitted: Fitted) -> Iterator[str]:
    counts, series = fitted.dataset.counts, fitted.dataset.series
    if (described := len(fitted.dataset.frame)) < counts.used:
        yield f"Shares, kappa, ranges and half-widths describe {described:,} representative rows."
    if counts.incomplete:
        yield f"Rows dropped for missing values: {counts.incomplete:,}, from {counts.describe_gaps()}."
    if counts.weightless:
        yield f"Rows dropped for zero weight: {counts.weightless:,}."
    yield from noise_notes(fitted)
    if _has_gaps(fitted):
        yield (
            "Rows with missing covariates are kept by QPLE. It assumes that values are missing at random: "
            "given what was observed in a row, whether a value is missing does not depend on that value."
        )
    if series:
        within = f" within each {listing(series[:-1])}" if len(series) > 1 else ""
        unit = "one unit" if kind_of(fitted.dataset.frame[series[-1]]) == "number" else "one day"
        yield f"Errors are AR(1) in {series[-1]!r}{within}. The correlation is between errors {unit} apart."
        step, correlation = fitted.dataset.time_step, fitted.estimate.state.likelihood.values["correlation"]
        if step != 1:
            gap = value_text(step) if unit == "one unit" else value_text(pd.Timedelta(days=step))
            yield f"At the data's own step of {gap}, it is {number(correlation)}."


def _from_frame(
    title: str, frame: pd.DataFrame, columns: Mapping[str, tuple[str, Callable[..., str]]]
) -> Table:
    """`columns` gives each shown column its header and its format."""
    cells = [map(form, frame[name]) for name, (_, form) in columns.items()]
    headers = ["", *(header for header, _ in columns.values())]
    return Table(title, headers, zip(frame.index, *cells, strict=True), "l" + "r" * len(columns))


def _interval_columns(alpha: float) -> dict[str, tuple[str, Callable[..., str]]]:
    return {"lower": (f"[{alpha / 2:.6g}", number), "upper": (f"{1 - alpha / 2:.6g}]", number)}


def _parameter_table(fitted: Fitted, results: Results, intervals: pd.DataFrame, alpha: float) -> Table:
    letter = "z" if np.isinf(fitted.error_freedom) and fitted.doubt is None else "t"
    frame = intervals.set_axis(["lower", "upper"], axis=1)
    frame = frame.assign(coef=results.params, se=results.bse, z=results.tvalues, p=results.pvalues)
    columns: dict[str, Any] = {"coef": ("coef", number), "se": ("std err", number)}
    if fitted.doubt is not None:
        frame["df"], columns["df"] = (
            results.param_df,
            ("df", lambda df: f"{df:.1f}" if df < 100 else f"{df:.0f}"),
        )
    columns |= {
        "z": (letter, lambda z: f"{z:.2f}" if abs(z) < 1e4 else number(z, 2)),
        "p": (f"P>|{letter}|", pvalue),
    }
    return _from_frame("Unpenalised terms", frame, columns | _interval_columns(alpha))


def _anova_table(anova: pd.DataFrame, quantity: str) -> Table:
    formats: dict[str, Any] = {"edf": "{:.2f}".format, "share": "{:z.3f}".format}
    formats |= {"kappa": "{:.2f}".format, "pvalue": pvalue}
    formats |= dict.fromkeys(("min", "max", "half_width"), lambda value: number(value, 3))
    return _from_frame(f"ANOVA of {quantity}", anova, {name: (name, form) for name, form in formats.items()})


def _anova_notes(anova: pd.DataFrame, alpha: float) -> Iterator[str]:
    yield (
        "ANOVA: share is a term's part of the fit's variation, and kappa its collinearity with the others "
        f"(1 is none). Over the data the term runs from min to max, and its {percent(1 - alpha)} interval "
        "averages +/- half_width."
    )
    if len(collinear := anova.index[(anova["kappa"] > _COLLINEAR) & (anova["edf"] > 0.5)]):
        yield f"The data hardly tell these terms from the others (high kappa): {', '.join(collinear)}."


def _correlation_notes(fitted: Fitted) -> Iterator[str]:
    """Kappa sees only the fitted shapes, which can be unrelated although their variables nearly coincide."""
    reader, frame = fitted.reader, fitted.dataset.frame
    numeric = [f for f in fitted.formula.factors if isinstance(reader.coders[f], NumberCoder)]
    rows = frame.iloc[thinned(len(frame), _ROWS_FOR_CORRELATIONS)]
    rows = rows[complete_rows(rows, reader.columns(numeric))]
    if len(numeric) < 2 or len(rows) < _FEWEST_FOR_CORRELATIONS:
        return
    values = reader.values(rows, numeric)
    single = [factor for factor in numeric if values[factor].ndim == 1]
    correlations = pd.DataFrame(np.transpose([values[f] for f in single])).corr("spearman").to_numpy()
    for (i, first), (j, second) in combinations(enumerate(single), 2):
        if (first.smooth or second.smooth) and abs(correlations[i, j]) > _CORRELATED:
            yield (
                f"The data hardly tell these terms apart: {first.label} and {second.label}, whose variables "
                f"have rank correlation {correlations[i, j]:.2f}. Trust their sum more than either."
            )


def _variance_table(variances: pd.DataFrame, alpha: float) -> Table:
    variances.loc[(variances["lower"] == 0) & (variances["share"] < _VANISHED), "variance"] = 0
    # A fixed residual variance, such as the logistic's, has no interval.
    variances.loc[variances["lower"] == variances["upper"], ["lower", "upper"]] = np.nan
    columns: dict[str, Any] = {"variance": ("variance", number), **_interval_columns(alpha)}
    shares = {
        f"share_{end}": (header, "{:.3f}".format) for end, (header, _) in _interval_columns(alpha).items()
    }
    shares = {"share": ("share", "{:.3f}".format), **shares}
    return _from_frame("Variance components", variances, columns | shares)


def _variance_notes(fitted: Fitted, variances: pd.DataFrame) -> Iterator[str]:
    pedigrees = [factor for factor in fitted.formula.factors if factor.call == "ped"]
    for factor in pedigrees:
        coder: Any = fitted.reader.coders[factor]
        yield from filter(None, [coder.source.repair])
        if factor.label in variances.index:
            yield _share_note(fitted, factor, variances.loc[factor.label])
    if len(fitted.unidentified) > 1:
        yield "Each variance is tested given the others, so one that they can stand in for has a large p."
    if fitted.propagated:
        yield "The fit is by expectation propagation (EP). Its effects are for a given subject or family."
    if (link := fitted.family.link).latent_variance is not None:
        yield f"Variances are on the latent ({link.name}) scale. One trial's is {link.latent_variance:.3g}."
    elif not fitted.family.quadratic:
        yield f"Variances are on the {link.name} scale."


def _share_note(fitted: Fitted, factor: Factor, row: pd.Series) -> str:
    coder: Any = fitted.reader.coders[factor]
    additive = fitted.structure.domains.kinds[factor] == "additive"
    direct = additive and _is_direct(fitted, factor)
    interval = f"{row['share_lower']:.3f} to {row['share_upper']:.3f}"
    unknown = fitted.formula.find(factor.label) in fitted.unidentified
    share = f"not identified ({interval})" if unknown else f"{row['share']:.3f} ({interval})"
    name = "Heritability" if direct else "Familial share"
    note = f"{name}, given the covariates: {share}, the share of {factor.label}."
    proviso = f" It is the heritability if {coder.columns[-1]!r} names each row's own individual."
    return note + proviso * (additive and not direct)


def _is_direct(fitted: Fitted, factor: Factor) -> bool:
    """Whether a `ped` term surely holds each row's own genes, and not a parent's."""
    coder: Any = fitted.reader.coders[factor]
    domains, descent = fitted.structure.domains, coder.source.descent
    people = {f: domains.clouds[f].points[:, 0] for f in fitted.formula.factors if f.call == "ped"}
    if len(people[factor]) < max(map(len, people.values())):
        return False
    if not coder.ids.stated or coder.columns[-1] == coder.source.ids.name:
        return True
    # Under another name, ids that are all parents, or that repeat, may be those of dams or sires.
    if descent is None:
        return len(people[factor]) == domains.row_count
    return not np.isin(descent.genomes[people[factor]], descent.inheritance.indices).all()


def _pattern_table(fitted: Fitted) -> Table:
    assert fitted.covariates is not None
    patterns = fitted.covariates.patterns()
    shown, rest = list(patterns.iloc[:_MOST_PATTERNS].items()), patterns.iloc[_MOST_PATTERNS:]
    shown += [(f"({len(rest):,} more patterns)", rest.sum())] if len(rest) else []
    rows = [(name, f"{count:,}", f"{count / patterns.sum():.3f}") for name, count in shown]
    return Table("Patterns of missing covariates (QPLE)", ["missing", "rows", "share"], rows, "lrr")


def _dcor_table(dcor: DcorTable) -> Table:
    rows = [
        (row.x, row.y, f"{row.dcor:.3f}", f"{row.null_mean:.3f}", pvalue(row.pvalue), row.permuted)
        for row in dcor.table.itertuples()
    ]
    headers = ["x", "y", "dcor", "null_mean", "pvalue", "permuted"]
    return Table(f"Distance correlation ({dcor.permutations:,} permutations)", headers, rows, "llrrrl")
