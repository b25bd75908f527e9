"""Matching rows to people and objects by id."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import ssanova as ssa
from tests.inputs.study import DATA, KINSHIP, assert_same_fit, changed, fit, study

EVERYONE = study(len(DATA) + 2).set_index("person")[["x", "z"]]
EVERYONE.iloc[: len(DATA)] = DATA[["x", "z"]].to_numpy()
SQUARED = pd.DataFrame(
    ((EVERYONE.to_numpy()[:, None] - EVERYONE.to_numpy()) ** 2).sum(axis=2), EVERYONE.index, EVERYONE.index
)
PHI = KINSHIP.to_frame().loc[EVERYONE.index, EVERYONE.index]
TERMS = {
    "ped": ("ped(source{})", PHI),
    "kernel": ("kernel(source{})", np.exp(-3 * SQUARED)),
    "embedding": ("s(source, nu=1.5, length=1{})", SQUARED),
}
UNNAMED = DATA.drop(columns="person")
FINDABLE = {
    "column": (DATA, ""),
    "column before index": (DATA.set_axis(pd.Index(DATA["person"][::-1], name="other")), ""),
    "floats": (DATA.astype({"person": float}), ""),
    "text": (DATA.astype({"person": str}), ""),
    "category": (DATA.astype({"person": "category"}), ""),
    "polars": (pl.from_pandas(DATA), ""),
    "index level": (DATA.set_index(["subject", "person"]), ""),
    "index of another name": (DATA.set_index("person").rename_axis("code"), ""),
    "unnamed text index": (UNNAMED.set_axis(DATA["person"].astype(str).to_list()), ""),
    "id=": (DATA.assign(code=DATA["person"], person=1), ", id=code"),
    "id= in quotes": (DATA.set_index("person").rename_axis("a code"), ", id='a code'"),
}
each_term = pytest.mark.parametrize("term", TERMS)


def fit_with(term, data=DATA, option="", matrix=None):
    written, usual = TERMS[term]
    source = usual if matrix is None else matrix
    if term == "embedding":
        source = usual_embedding() if matrix is None else ssa.rke(matrix, lam=1)
    return fit(f"y ~ g + {written.format(option)}", data, context={"source": source})


@cache
def usual_embedding():
    return ssa.rke(SQUARED, lam=1)


usual_fit = cache(fit_with)


@each_term
@pytest.mark.parametrize("case", FINDABLE)
def test_ids_are_found(term, case):
    data, option = FINDABLE[case]
    found = fit_with(term, data, option)
    assert_allclose(found.predict(data[::-1]), usual_fit(term).predict()[::-1], atol=1e-8)


@each_term
def test_the_order_of_the_matrix_does_not_matter(term):
    found = fit_with(term, matrix=TERMS[term][1].iloc[::-1, ::-1])
    assert_same_fit(found.predict(interval=True), usual_fit(term).predict(interval=True), 0.01)


@each_term
def test_a_row_without_an_id_is_missing(term):
    data = changed("person", np.nan)
    found = fit_with(term, data)
    assert_allclose(found.predict(data), fit_with(term, data.dropna()).predict().reindex(data.index))


@each_term
def test_row_numbers_are_ids_only_if_they_equal_the_labels_in_order(term):
    labels = list(range(len(DATA)))
    matrix = TERMS[term][1].iloc[:-2, :-2].set_axis(labels).set_axis(labels, axis=1)
    positional = fit_with(term, UNNAMED, matrix=matrix.to_numpy())
    assert_allclose(fit_with(term, UNNAMED, matrix=matrix).predict(UNNAMED), positional.predict(), atol=1e-8)
    for filtered in (UNNAMED[UNNAMED["z"] > 0.2], UNNAMED[5:].reset_index(drop=True), UNNAMED[::-1]):
        with pytest.raises(ssa.SSANOVAError, match="id="):
            fit_with(term, filtered, matrix=matrix)
    with pytest.raises(ssa.SSANOVAError, match="no labels"):
        positional.predict(UNNAMED[:5])


@each_term
def test_a_bare_matrix_follows_the_rows_even_when_some_are_dropped(term):
    data, matrix = changed("y", np.nan), TERMS[term][1].iloc[:-2, :-2]
    bare = matrix.to_numpy() if term == "embedding" else scipy.sparse.csr_array(matrix.to_numpy())
    found = fit_with(term, data.assign(person=1), matrix=bare)
    assert_allclose(found.predict(), fit_with(term, data, matrix=matrix).predict(), atol=1e-8)
    with pytest.raises(ssa.SSANOVAError, match=r"120 rows must match the data's 119"):
        fit_with(term, data.dropna(), matrix=bare)


@each_term
def test_unknown_and_absent_ids_are_refused(term):
    with pytest.raises(ssa.SSANOVAError, match=r"not found.*999"):
        fit_with(term, changed("person", 999))
    with pytest.raises(ssa.SSANOVAError, match=r"not found.*999"):
        usual_fit(term).predict(changed("person", 999))
    with pytest.raises(ssa.SSANOVAError, match=r"'person'.*id="):
        usual_fit(term).predict(UNNAMED[1:])
    with pytest.raises(ssa.SSANOVAError, match="Did you mean 'person'"):
        fit_with(term, option=", id='persn'")


@pytest.mark.parametrize(
    ("term", "matrix", "message"),
    [
        ("ped", 2 * PHI, "[Hh]alve"),
        ("ped", PHI + np.triu(np.full(PHI.shape, 0.01), 1), "symmetric"),
        (
            "ped",
            PHI.mask(PHI == 0.25, 0.5).mask(np.eye(len(PHI), k=4) + np.eye(len(PHI), k=-4) > 0, 0.4),
            "semi",
        ),
        ("kernel", PHI + np.triu(np.full(PHI.shape, 0.01), 1), "symmetric"),
        ("kernel", 0 * PHI + 1, "cannot tell the data's objects apart"),
        ("kernel", SQUARED, "semi-definite"),
        ("kernel", PHI.mask(PHI == 0), "NaN|nan"),
        ("kernel", PHI.iloc[:, 1:], "square"),
        ("kernel", PHI.rename(index={1: 2}, columns={1: 2}), "Duplicate ids.*2"),
    ],
)
def test_wrong_matrix(term, matrix, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        fit_with(term, matrix=matrix)


@pytest.mark.parametrize("term", ["ped", "kernel"])
def test_later_changes_to_the_matrix_do_not_reach_the_fit(term):
    matrix = TERMS[term][1].copy()
    found = fit_with(term, matrix=matrix)
    matrix.iloc[:] = 0.0
    new = pd.DataFrame({"g": "a", "person": [1, 121]})
    assert_allclose(found.predict(new, interval=True), usual_fit(term).predict(new, interval=True))


def test_relatives_outside_the_data_get_their_conditional_expectation():
    found = fit("y ~ s(x) + ped(kinship)")
    outsiders = pd.DataFrame({"person": [10_000, 20_003, 121]})  # Two parents, and someone without kin here.
    phi = KINSHIP.to_frame()
    table = found.get_prediction(outsiders, "ped(kinship)", smoothing_uncertainty=False).summary_frame()
    weights = np.linalg.solve(PHI.iloc[:-2, :-2], phi.loc[DATA["person"], outsiders["person"]])
    assert_allclose(table["mean"], found.predict(terms="ped(kinship)").to_numpy() @ weights, atol=1e-5)
    variance = found.variance_components().loc["ped(kinship)", "variance"]
    assert table["mean_se"].iloc[2] ** 2 == pytest.approx(variance, rel=1e-3)


@pytest.mark.parametrize("term", ["kernel", "embedding"])
def test_an_object_outside_the_data_is_predicted_as_its_twin_inside(term):
    ids = pd.Index([*EVERYONE.index, 500], name="person")
    twinned = (
        TERMS[term][1].loc[[*EVERYONE.index, 7], [*EVERYONE.index, 7]].set_axis(ids).set_axis(ids, axis=1)
    )
    found = fit_with(term, matrix=twinned)
    table = found.predict(pd.DataFrame({"g": "a", "person": [7, 500]}), interval=True)
    assert_same_fit(table[1:], table[:1], 0.02)


@pytest.mark.parametrize("labelled", [True, False])
def test_placed_objects_bring_their_coordinates(labelled):
    placed = usual_embedding().place(SQUARED[:3].set_axis(["p", "q", "r"])).assign(g=DATA["g"][:3].to_numpy())
    table = usual_fit("embedding").predict(
        placed if labelled else placed.reset_index(drop=True), interval=True
    )
    assert_same_fit(table, usual_fit("embedding").predict(interval=True)[:3], 0.02)
