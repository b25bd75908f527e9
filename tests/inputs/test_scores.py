"""Scores of fitted effects, and their distance correlations."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ssanova as ssa
from tests.inputs.study import DATA, KINSHIP, MODEL, changed, fit, study

GROUPS = {"curves": [["s(x)", "g:s(x)"], "s(z)"], "rest": "flag"}
GAPS = changed("x", np.nan, [3, 50]).sample(frac=1, random_state=0)
USED = GAPS.dropna()


def dcors(result):
    return {frozenset((row.x, row.y)): row.dcor for row in result.table.itertuples()}


def test_a_score_has_a_column_for_each_entry_and_sums_an_inner_list():
    found = fit(f"{MODEL} + offset(w)", GAPS)
    scores, components = found.scores(GROUPS | {"known": ["offset(w)"]}), found.components()
    assert list(scores["curves"]) == ["s(x) + s(x):g", "s(z)"]
    assert_allclose(scores["curves"].iloc[:, 0], components["s(x)"] + components["s(x):g"])
    assert scores["rest"].equals(components[["flag"]])
    assert_allclose(found.scores({"known": "offset(w)"}, USED[["w"]])["known"], USED[["w"]])


@pytest.mark.parametrize(
    ("extra", "data", "options"),
    [
        (" + ped(kinship)", GAPS, {}),
        ("", GAPS, {"pedigree": KINSHIP}),
        ("", GAPS, {"pedigree": KINSHIP.to_frame()}),
        ("", GAPS.set_index("person"), {"pedigree": KINSHIP}),
        ("", GAPS.rename(columns={"person": "code"}), {"pedigree": KINSHIP, "id": "code"}),
        ("", GAPS.assign(person=1), {"pedigree": KINSHIP, "id": GAPS["person"].to_numpy()}),
        ("", GAPS.assign(person=1), {"pedigree": KINSHIP, "id": DATA["person"]}),
        ("", GAPS, {"pedigree": KINSHIP.to_frame().loc[GAPS["person"], GAPS["person"]].to_numpy()}),
    ],
)
def test_dcor_is_that_of_the_scores_the_response_and_the_pedigree_on_the_rows_used(extra, data, options):
    found = fit(MODEL + extra, data)
    blocks = {name: score.set_axis(USED["person"]) for name, score in found.scores(GROUPS).items()}
    blocks |= {"y": USED.set_index("person")["y"], "pedigree": KINSHIP}
    expected = dcors(ssa.dcor_table(blocks, permutations=9))
    assert len(expected) == 6
    assert dcors(found.dcor(GROUPS, permutations=9, **options)) == pytest.approx(expected)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_adjust_takes_terms_out_of_the_response(family):
    data = study(family=family)
    found = fit(data=data, family=family)
    rest = data["y"] - found.predict(terms=["1", "s(x)"], which="mean")
    (statistic,) = found.dcor({"rest": "flag"}, adjust=["s(x)"], permutations=9).table["dcor"]
    assert statistic == pytest.approx(ssa.dcor(rest, data["flag"]))


@pytest.mark.parametrize("term", ["re(subject)", "ped(kinship)", "offset(z)", "1"])
def test_dcor_takes_only_scores_of_population_terms(term):
    found = fit("y ~ s(x) + re(subject) + ped(kinship) + offset(z)")
    with pytest.raises(ssa.SSANOVAError, match=f"{re.escape(term)} is not one"):
        found.dcor({"score": ["s(x)", term]})


def test_a_real_effect_is_significant_and_the_seed_fixes_the_table():
    found = fit()
    first, again = (found.dcor({"curve": "s(x)"}, permutations=99).table for _ in range(2))
    pd.testing.assert_frame_equal(first, again)
    assert first["pvalue"].item() == 0.01


def test_a_pedigree_needs_ids():
    with pytest.raises(ssa.SSANOVAError, match="id="):
        fit(data=GAPS.drop(columns="person")).dcor(GROUPS, pedigree=KINSHIP)
