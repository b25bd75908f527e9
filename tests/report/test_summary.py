import csv
import io
import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from statsmodels.iolib.summary import Summary

import ssanova as ssa
from ssanova.report.latex import for_latex
from ssanova.report.text import for_spreadsheet, number
from tests.report.gallery import fitted, table

AWKWARD = ["=1+2", "<b>x</b> & y", r"50% ~ a^b {c} $d$ \e_f", 'two\nlines, "quoted"']


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def words(summary):
    return " ".join(summary.as_text().split())


def rows_of(summary, title):
    (found,) = [part for part in summary.tables if part.title.startswith(title)]
    return pd.DataFrame(found.data[1:], columns=found.data[0]).set_index(found.data[0][0])


@pytest.fixture(scope="module")
def awkward():
    data = table().assign(**{"@group": np.resize(["(base)", *AWKWARD], 600)})
    return ssa.fit("y ~ s(x)*`@group`", data)


@pytest.fixture(scope="module")
def families():
    data, pedigree = ssa.datasets.mortality(n=300)
    kinship = ssa.Kinship.from_pedigree(pedigree, id="person", father="father", mother="mother")
    return ssa.fit(
        "deathage ~ s(baseage) + s(bmi) + smoke + ped(kinship)", data, context={"kinship": kinship}
    )


def test_tables_hold_the_results_numbers_at_the_level_asked(families):
    summary = families.summary(alpha=0.1)
    assert isinstance(summary, Summary)
    shown = rows_of(summary, "Unpenalised")[["coef", "std err", "[0.05", "0.95]"]].astype(float)
    np.testing.assert_allclose(shown, np.c_[families.params, families.bse, families.conf_int(0.1)], rtol=1e-3)
    anova = rows_of(summary, "ANOVA").drop(columns="pvalue").astype(float)
    assert list(anova.index) == families.terms
    np.testing.assert_allclose(anova, families.anova(0.1)[anova.columns], rtol=5e-3, atol=5e-3)
    variances = families.variance_components(0.1)
    np.testing.assert_allclose(rows_of(summary, "Variance").astype(float), variances, rtol=1e-3, atol=5e-4)
    assert f"Heritability, given the covariates: {variances['share'].iloc[0]:.3f}" in words(summary)


def test_dcor_takes_groups_or_a_finished_table(families):
    groups = {"lifestyle": ["s(bmi)", "smoke"]}
    finished = families.dcor(groups)
    summary = families.summary(dcor=groups)
    assert summary.as_text() == families.summary(dcor=finished).as_text()
    np.testing.assert_allclose(
        rows_of(summary, "Distance")["dcor"].astype(float), finished.table["dcor"], atol=5e-4
    )
    with pytest.raises(ssa.SSANOVAError, match="groups of terms"):
        families.summary(dcor=["smoke"])


@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        ("h ~ s(x)", {"family": "bernoulli"}, ["Event low", "Family bernoulli", "Link logit"]),
        ("h ~ s(x) + re(site)", {"family": "bernoulli"}, ["latent (logit) scale"]),
        ("y ~ s(x)", {"method": "gcv", "select": True}, ["GCV, alpha 1.4, select"]),
        ("y ~ s(gappy)", {}, ["Rows used 540", "missing values: 60, from 'gappy' (60)"]),
        ("y ~ s(x)", {"weights": "weight"}, ["Weights weight", "zero weight: 200"]),
        ("y ~ s(gappy) + z", {"missing": "qple"}, ["Rows used 600", "gappy 60 0.100", "missing at random"]),
        ("y ~ s(x)", {"ar1": ("site", "day")}, ["AR(1) correlation", "'day' within each 'site'", "one day"]),
        ("item ~ s(x)", {"family": "negative_binomial"}, ["Dispersion", "ANOVA of log mean item"]),
        ("y ~ s(x, kind='matern', nu=2.5, length=0.3)", {}, ["Matérn kernels", "2.5 0.3000"]),
        ("y ~ s(x) + s(I(x + u / 9))", {}, ["hardly tell these terms apart: s(x) and"]),
        ("y ~ 1", {}, ["Intercept"]),
    ],
)
def test_summary_says_what_was_fitted(formula, options, expected):
    rows = np.arange(600)
    data = table().assign(gappy=table()["x"].mask(rows % 10 == 0), weight=rows % 3)
    text = words(ssa.fit(formula, data, **options).summary())
    assert [phrase for phrase in expected if phrase not in text] == []


def test_separation_and_failure_to_converge_come_before_the_numbers(monkeypatch):
    with pytest.warns(ssa.SSANOVAWarning, match="Separation"):
        fit = ssa.fit("split ~ x", table().assign(split=table()["x"] > 0.5), family="bernoulli")
    monkeypatch.setattr("ssanova.solver.tuning.State.converged", False)
    for text in (words(fit.summary()), fit._repr_html_()):
        assert max(text.index("Separation: x"), text.index("did not converge")) < text.index("Rows used")


def test_html_keeps_text_as_text(awkward):
    summary, difference = awkward.summary(), awkward.difference("x", "@group", *AWKWARD[1:3])
    for shown in (summary, summary.tables[1], difference):
        page = Page(shown._repr_html_())
        assert page.tags <= {"div", "p", "table", "caption", "tr", "th", "td"}
        assert all(level in "".join(page.texts) for level in AWKWARD[1:3])


def test_csv_reads_back_cell_for_cell_and_holds_no_formula(awkward):
    rows = list(csv.reader(io.StringIO(awkward.summary().as_csv())))
    parameters = [row for row in rows if row and "[T." in row[0]]
    assert [len(row) for row in parameters] == [7] * len(AWKWARD)
    assert sorted(float(row[1]) for row in parameters) == pytest.approx(sorted(awkward.params[1:]), rel=1e-3)
    assert not any(cell.startswith(("=", "+", "@")) for row in rows for cell in row)
    assert [for_spreadsheet(cell) for cell in ("-1.5e-07", "-1+A1", " =A1")] == [
        "-1.5e-07",
        "'-1+A1",
        "' =A1",
    ]


def test_latex_escapes_every_special_character(awkward):
    assert for_latex(r"~^{<\_%") == r"\textasciitilde{}\textasciicircum{}\{\textless{}\textbackslash{}\_\%"
    latex = awkward.summary().as_latex()
    assert all(for_latex(level) in latex for level in AWKWARD[:3])
    assert not set("~^<>") & set(latex)


def test_a_line_break_in_a_level_keeps_the_table_square(awkward):
    lines = awkward.summary().tables[1].as_text().splitlines()[1:]
    assert len({len(line) for line in lines}) == 1


def test_summary_pickles_and_takes_extra_text():
    summary = pickle.loads(pickle.dumps(fitted("curves").summary()))
    assert repr(summary) == str(summary) == fitted("curves").summary().as_text()
    summary.add_extra_txt(["a < b"])
    assert "a &lt; b" in summary.as_html()


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.0, "0"),
        (1.5, "1.500"),
        (999.96, "1000"),
        (-123456.7, "-123457"),
        (2e-9, "2.000e-09"),
        (np.inf, "inf"),
    ],
)
def test_numbers_keep_their_digits_at_any_size(value, text):
    assert number(value) == text
