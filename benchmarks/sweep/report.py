"""The sweep's printed report."""

import pandas as pd

from benchmarks.peers import markdown_table
from benchmarks.sweep.judge import FAULTS

_LOW_COVERAGE, _WIDEST_GAPS = 0.6, 15


def report(table: pd.DataFrame) -> str:
    table = table.assign(**{"coverage under 60%": table["coverage"] < _LOW_COVERAGE})
    listed = [*FAULTS, "outlying time", "coverage under 60%"]
    flags = table[[*listed, "refused", "unconverged"]]
    counts = {
        "cases": flags.sum(),
        "%": 100 * flags.mean(),
        "well specified": flags[table["well specified"]].sum(),
    }
    parts = [
        markdown_table(pd.DataFrame(counts).rename_axis("finding")),
        f"Mean coverage {table['coverage'].mean():.1%}. CPU seconds: {table['seconds'].sum():.0f} in all, "
        f"mean {table['seconds'].mean():.3f}, median {table['seconds'].median():.3f}.",
        _low_coverage_by_edf(table),
        *(_listing(finding, table[table[finding]]) for finding in listed if table[finding].any()),
    ]
    if "largest gap" in table:
        parts += _comparison(table.dropna(subset="largest gap"))
    return "\n\n".join(parts)


def _low_coverage_by_edf(table: pd.DataFrame) -> str:
    """With few degrees of freedom the rows are missed together: an exact interval for a mean misses all of
    them one time in twenty."""
    low = table["coverage under 60%"].groupby(
        pd.cut(table["edf"], [0, 3, 6, 12, float("inf")]), observed=True
    )
    return markdown_table(pd.DataFrame({"cases": low.size(), "with coverage under 60%, %": 100 * low.mean()}))


def _listing(title: str, cases: pd.DataFrame) -> str:
    return "\n".join([f"## {title}", *(_line(case) for _, case in cases.iterrows())])


def _line(case: pd.Series) -> str:
    figures = ["edf", "coverage", "error over allowed", "seconds", "largest gap"]
    shown = ", ".join(f"{name} {case[name]:.3g}" for name in figures if pd.notna(case.get(name)))
    message = " ".join((case["error"] or case["warnings"]).split())[:140]
    return f"{case['seed']}: {case['formula']}; n = {case['n']}; {case['features']} | {shown} | {message}"


def _comparison(table: pd.DataFrame) -> list[str]:
    measures = ["mean gap", "largest gap", "largest SE gap", "SE ratio"]
    quantiles = table.groupby("well specified")[measures].quantile([0.01, 0.5, 0.9, 0.99, 1])
    widest = table[table["well specified"]].nlargest(_WIDEST_GAPS, "largest gap")
    return [
        f"## Against the stored run, in its standard errors ({len(table):,} cases)",
        markdown_table(quantiles.rename_axis(["well specified", "quantile"])),
        _listing("widest gaps among well-specified cases", widest),
    ]
