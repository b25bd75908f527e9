"""The other public calls, which have no peer that does the same work."""

import io

import matplotlib.pyplot as plt
import numpy as np

import ssanova as ssa
from benchmarks.speed import data as simulate
from benchmarks.speed.fits import row, timed

MORTALITY = "deathage ~ s(baseage)*s(edu) + s(bmi)*gender + smoke + diabetes + heart"
EYE_STUDY = "pa ~ s(sysbp)*s(chol) + age + bmi + horm + hist + smoke"
GROUPS = {"lifestyle": ["s(edu)", "s(bmi)", "smoke"], "disease": ["diabetes", "heart"]}


def _drawn(figure):
    figure.savefig(io.BytesIO(), format="png")
    plt.close(figure)


def _rows(n, calls):
    for name, call in calls.items():
        yield row(name, n, timed(call)[1])


def _results(n):
    data, _ = ssa.datasets.mortality(n)
    fit, fit_seconds = timed(lambda: ssa.fit(MORTALITY, data))
    yield row("fit: mortality, ten terms", n, fit_seconds)
    # A fit keeps its ANOVA table, so the summary is timed on a new one.
    yield row("summary", n, timed(lambda: str(ssa.fit(MORTALITY, data).summary()))[1] - fit_seconds)
    calls = {
        "predict": lambda: fit.predict(data),
        "get_prediction": lambda: fit.get_prediction(data).summary_frame(),
        "components": lambda: fit.components(data),
        "effect": lambda: fit.effect("s(baseage):s(edu)"),
        "difference": lambda: fit.difference("bmi", "gender", "F", "M"),
        "project": lambda: fit.project(["s(baseage)", "s(edu)"]),
        "plot": lambda: _drawn(fit.plot()),
        "plot_prediction": lambda: _drawn(fit.plot_prediction("bmi", by="gender")),
        "plot_diagnostics": lambda: _drawn(fit.plot_diagnostics()),
    }
    yield from _rows(n, calls)


def results():
    yield from _results(2_400)
    yield from _results(500_000)


def _options(n):
    data = simulate.four_terms("skewed", n, True, "gaussian").assign(t=np.arange(n))
    data = data.assign(count=np.random.default_rng(0).negative_binomial(4, 4 / (4 + np.exp(data["f"]))))
    additive = "~ s(x0) + s(x1) + s(x2) + s(x3)"
    calls = {
        "fit: GCV": lambda: ssa.fit("y" + additive, data, method="gcv"),
        "fit: GACV": lambda: ssa.fit("I(y > 0)" + additive, data, family="bernoulli", method="gacv"),
        "fit: select": lambda: ssa.fit("y" + additive, data, select=True),
        "fit: ar1": lambda: ssa.fit("y" + additive, data, ar1="t"),
        "fit: negative binomial": lambda: ssa.fit("count" + additive, data, family="negative_binomial"),
        "fit: thin plate": lambda: ssa.fit("y ~ s(x0, x1) + s(x2)", data),
        "fit: Matérn, tuned": lambda: ssa.fit("y ~ s(x0, x1, kind='matern') + s(x2)", data),
    }
    yield from _rows(n, calls)


def options():
    yield from _options(1_000)
    yield from _options(20_000)


def families():
    data, pedigree = ssa.datasets.mortality(2_400)
    kinship = ssa.Kinship.from_pedigree(pedigree, "person", "father", "mother")
    fit = ssa.fit(MORTALITY, data)
    blocks = {"deathage": data["deathage"], "pedigree": kinship, **fit.scores(GROUPS)}
    calls = {
        "dcor_table: six pairs": lambda: ssa.dcor_table(blocks, id=data["person"]),
        "fit.dcor: the same six pairs": lambda: fit.dcor(GROUPS, pedigree=kinship),
    }
    yield from _rows(len(data), calls)
    for n in (2_585, 25_850):
        yield from _eye_study(n)


def _eye_study(n):
    data, pedigree = ssa.datasets.eye_study(n)
    context = {"kinship": ssa.Kinship.from_pedigree(pedigree, "person", "father", "mother")}
    gapped, options = simulate.with_gaps(data), {"family": "bernoulli", "context": context}
    calls = {
        "fit: eye study": lambda: ssa.fit(EYE_STUDY, data, **options),
        "fit: eye study with gaps, QPLE": lambda: ssa.fit(EYE_STUDY, gapped, missing="qple", **options),
        "fit: eye study with ped": lambda: ssa.fit(EYE_STUDY + " + ped(kinship)", data, **options),
    }
    if n < 10_000:
        sources = {"S": "snp1 + snp2", "C": EYE_STUDY.removeprefix("pa ~"), "P": "ped(kinship)"}
        calls["compare: seven models"] = lambda: ssa.compare(ssa.combinations("pa", sources), data, **options)
    yield from _rows(n, calls)
