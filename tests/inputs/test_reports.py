"""Awkward input, as the summary and the plots show it."""

import csv
import io

import matplotlib.dates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import ssanova as ssa
from ssanova.solver.tuning import State
from tests.inputs.study import DATA, changed, fit, study

HOSTILE = r"=1<b>&$\bad$~^{%_#"
HOSTILE_DATA = DATA.assign(g=DATA["g"].replace("b", HOSTILE), **{HOSTILE: DATA["z"]})
FITS = {
    "dates": lambda: fit(
        data=DATA.assign(x=pd.Timestamp("2020", tz="UTC") + pd.to_timedelta(DATA["x"], "D"))
    ),
    "two values": lambda: fit(data=DATA.assign(x=DATA["x"] > 1.5)),
    "constant response": lambda: fit(data=DATA.assign(y=1)),
    "gaps": lambda: fit(data=changed("x", np.nan).convert_dtypes().set_axis([0] * len(DATA))),
    "hostile text": lambda: fit(f"y ~ s(x)*g + `{HOSTILE}`", HOSTILE_DATA),
}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("case", FITS)
def test_the_summary_and_the_plots_take_any_fit(case):
    found = FITS[case]()
    assert "nan" not in found.summary().as_text().lower().split()
    terms, prediction = found.plot(), found.plot_prediction("x", by="g")
    for figure in (terms, prediction):
        figure.draw_without_rendering()
    assert len(terms.axes) == len(found.terms)
    for panel in (*terms.axes, *prediction.axes):
        assert panel.lines and all(np.isfinite(line.get_xydata()).all() for line in panel.lines)


def test_the_summary_counts_dropped_rows():
    assert "missing values" not in fit("y ~ s(x)").summary().as_text()
    gapped = fit("y ~ s(x)", changed("x", np.nan, range(17)))
    assert "missing values: 17, from 'x' (17)" in gapped.summary().as_text()


def test_a_fit_that_did_not_converge_says_so(monkeypatch):
    monkeypatch.setattr(State, "converged", False)
    with pytest.warns(ssa.SSANOVAWarning, match="did not converge"):
        found = fit("y ~ s(x)", study(family="poisson"), family="poisson")
    assert not found.converged
    assert "did not converge" in found.summary().as_text()


def test_plots_show_dates():
    (ax,) = FITS["dates"]().plot("s(x)").axes
    assert matplotlib.dates.num2date(np.mean(ax.get_xlim())).year == 2020
    assert "Date" in type(ax.xaxis.get_major_formatter()).__name__


def test_text_stays_text():
    summary = FITS["hostile text"]().summary()
    assert HOSTILE in summary.as_text()
    assert "<b>" not in summary.as_html()
    assert "=1&lt;b&gt;&amp;" in summary.as_html()
    assert not any(raw in summary.as_latex() for raw in ("<b>", r"\bad", "~^", "{%"))
    assert not any(
        cell.strip().startswith("=") for row in csv.reader(io.StringIO(summary.as_csv())) for cell in row
    )
