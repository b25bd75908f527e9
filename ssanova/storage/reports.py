"""The tables and the summary of a saved fit. They need the rows, so they are stored as they were."""

from typing import Any

# Every file of version 1 has these. A name that is added later needs a value for the files that lack it.
ATTRIBUTES = ("terms", "nobs", "edf", "df_resid", "scale", "converged", "dispersion", "ar1")
SAVED_ALPHA = 0.05
_PROPERTIES = (
    "params",
    "param_df",
    "pvalues",
    "deviance",
    "llf",
    "aic",
    "deviance_explained",
    "rsquared_adj",
)
_TABLES = ("cov_params", "smoothing", "search")
REPORTS = (*ATTRIBUTES, *_PROPERTIES, *_TABLES, "anova", "variance_components", "summary")


def reports_of(results: Any, anova: Any) -> dict[str, Any]:
    """`anova` has half-widths of one standard error."""
    summary = results.summary(SAVED_ALPHA)
    tables = [[own.title, own.has_headers, own.aligns, own.data] for own in summary.tables]
    return {
        **{name: getattr(results, name) for name in (*ATTRIBUTES, *_PROPERTIES)},
        **{name: getattr(results, name)() for name in _TABLES},
        "anova": anova,
        "variance_components": results.variance_components(SAVED_ALPHA),
        "summary": [summary.lead, tables, summary.notes],
    }


def restored_report(stored: list[Any]) -> Any:
    from ssanova.report.tables import Report, Table

    lead, tables, notes = stored
    made = [
        Table(title, rows[0] if has_headers else None, rows[has_headers:], aligns)
        for title, has_headers, aligns, rows in tables
    ]
    return Report(lead, made, notes)
