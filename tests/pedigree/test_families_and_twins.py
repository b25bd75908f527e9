"""Ids that restart in each family, identical twins, subsets by id and genomic matrices."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag

import ssanova as ssa
from ssanova.pedigree import ready_made
from tests.pedigree.oracle import by_recursion

COLUMNS = ["IID", "PAT", "MAT"]
NUCLEAR = [(1, 0, 0), (2, 0, 0), (3, 1, 2), (4, 1, 2)]
FAM = pd.DataFrame([(home, *row) for home in range(40) for row in NUCLEAR], columns=["FID", *COLUMNS])
PHI = block_diag(*[by_recursion(NUCLEAR)] * 40)
_rng = np.random.default_rng(0)
DATA = FAM.assign(
    x=_rng.normal(size=160), y=np.linalg.cholesky(4 * PHI + np.eye(160)) @ _rng.normal(size=160)
)
SHUFFLED = DATA.sample(frac=1, random_state=0)


def build(table=FAM, **options):
    return ssa.Kinship.from_pedigree(table, *COLUMNS, **options)


def fit(data, kinship=None, term="ped(k)"):
    return ssa.fit(f"y ~ x + {term}", data, context={"k": kinship or build(family="FID")})


@cache
def by_position():
    return fit(DATA, ssa.Kinship(PHI))


@pytest.mark.parametrize(
    "table",
    [FAM, FAM.astype(str), FAM.set_index(["FID", "IID"]), pl.from_pandas(FAM), pd.concat([DATA, FAM])],
)
def test_ids_restart_in_each_family(table):
    kinship = build(table, family="FID")
    assert kinship.ids.names == ["FID", "IID"]
    assert_array_equal(kinship.to_frame(), PHI)


def test_parents_and_placeholders_belong_to_a_family():
    rows = [("a", 0, None, None), ("a", 1, 0, 7), ("b", 1, 0, 7)]
    extra = pd.DataFrame({"FID": ["b", "c", None], "IID": [1, 1, 5]})
    kinship = build(pd.DataFrame(rows, columns=FAM.columns), family="FID", unrelated=extra)
    assert kinship.ids.tolist() == [("a", 0), ("a", 1), ("b", 1), ("a", 7), ("b", 7), ("c", 1)]
    assert kinship.families.tolist() == [0, 0, 1, 0, 1, 2]


@pytest.mark.parametrize(
    ("data", "term"),
    [
        (SHUFFLED, "ped(k)"),
        (SHUFFLED.astype({"FID": str, "IID": float}), "ped(k)"),
        (SHUFFLED.astype({"FID": "category", "IID": "string"}), "ped(k)"),
        (SHUFFLED.set_index(["IID", "FID"]), "ped(k)"),
        (SHUFFLED.set_index(["FID", "IID"]).rename_axis([None, None]), "ped(k)"),
        (pl.from_pandas(SHUFFLED), "ped(k)"),
        (SHUFFLED.rename(columns={"IID": "who"}), "ped(k, id=who)"),
        (pd.concat([SHUFFLED, DATA[:2].assign(FID=[np.nan, 0], IID=[1, np.nan])]), "ped(k)"),
    ],
)
def test_rows_are_matched_on_family_and_id(data, term):
    found = fit(data, term=term)
    assert found.nobs == 160
    new = SHUFFLED.assign(who=SHUFFLED["IID"], FID=SHUFFLED["FID"].astype(float).astype(str))
    assert_allclose(found.predict(new), by_position().predict().loc[new.index], atol=1e-4)


def test_reports_and_dcor_match_on_both():
    kinship, expected = build(family="FID"), ssa.dcor(DATA["y"], ssa.Kinship(PHI))
    assert ssa.dcor(SHUFFLED[["FID", "IID", "y"]].astype({"IID": str}), kinship) == pytest.approx(expected)
    assert ssa.dcor(SHUFFLED.set_index(["FID", "IID"])["y"], kinship) == pytest.approx(expected)
    renamed = SHUFFLED[["FID", "IID", "y"]].rename(columns={"IID": "who"})
    assert ssa.dcor(renamed, kinship, id="who") == pytest.approx(expected)
    found = fit(SHUFFLED)
    table = by_position().dcor({"x": "x"}, permutations=9).table
    for options in [{}, {"id": "IID"}, {"pedigree": kinship}]:
        assert_allclose(
            found.dcor({"x": "x"}, permutations=9, **options).table["dcor"], table["dcor"], atol=1e-6
        )
    assert len(found.effect("ped(k)")) == 160
    assert "ped(k)" in str(found.summary())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: build(), "differ in 'FID'.*family="),
        (lambda: build(FAM.set_index("FID")), "differ in 'FID'.*family="),
        (lambda: build(family="IID"), "a column of its own"),
        (lambda: build(FAM.assign(FID=FAM["FID"].replace(3, None)), family="FID"), "'FID'.*no id in rows 12"),
        (lambda: build(family="FID", unrelated=[5]), r"data\[\['FID', 'IID'\]\]"),
        (lambda: fit(DATA.drop(columns="FID")), "unique only within 'FID'"),
        (lambda: fit(DATA.assign(FID=DATA["FID"] + 1)), r"not found in ped\(k\): \(40, 1\)"),
        (lambda: build(FAM.assign(t="MZ"), family="FID", twins="t"), "their parents differ"),
        (lambda: build(FAM.assign(t=[None, None, "DZ", "DZ"] * 40), family="FID", twins="t"), "holds 'DZ'"),
        (lambda: build(FAM.assign(t=FAM["IID"] > 2), family="FID", twins="t"), "a code of its own"),
        (lambda: build(family="FID").loc([3]), r"not found.*Its ids are \(0, 1\)"),
        (lambda: build(family="FID").loc(DATA[["IID"]]), "needs the columns 'FID', 'IID'"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        call()


def test_identical_twins_and_their_descendants():
    # 3 and 4 are twins, as are the founders 5 and 6. Their children 7 and 8 are as close as siblings.
    rows = [*NUCLEAR, (5, 0, 0), (6, 0, 0), (7, 3, 5), (8, 4, 6), (9, 7, 8), (10, 7, 8), (11, 7, 8)]
    table = pd.DataFrame(rows, columns=COLUMNS).assign(twin=[0, None, "a", "a", 2, "2", "", 0, "c", "c", "c"])
    kinship = build(table[::-1], twins="twin").loc(range(1, 12))
    assert_array_equal(kinship.to_frame(), by_recursion(rows, {4: 3, 6: 5, 10: 9, 11: 9}))
    assert kinship.to_frame().loc[7, 8] == 0.25
    assert len(kinship.descent.new_variance) == 7


def test_twins_codes_restart_in_each_family():
    kinship = build(FAM.assign(twin=[0, 0, 1, 1] * 40), family="FID", twins="twin")
    assert_array_equal(kinship.to_frame(), block_diag(*[by_recursion(NUCLEAR, {4: 3})] * 40))


@pytest.mark.parametrize("ids", [[("1", 4.0), (0, 3), (1, 3), (0, 3)], DATA.iloc[[7, 2, 6]]])
def test_loc(ids):
    chosen = build(family="FID").loc(ids)
    assert chosen.ids.tolist() == [(1, 4), (0, 3), (1, 3)]
    assert_array_equal(chosen.to_frame(), PHI[np.ix_([7, 2, 6], [7, 2, 6])])


def genomic(missing):
    rng = np.random.default_rng(0)
    markers = rng.binomial(2, 0.3, (120, 150))
    seen = 1.0 * (rng.random(markers.shape) >= missing)
    scores = seen * (markers - markers.mean(axis=0)) / markers.std(axis=0)
    return scores @ scores.T / (seen @ seen.T)


def test_a_sound_relationship_matrix_is_only_halved():
    kinship = ssa.Kinship.from_relationship(genomic(0).round(4))
    assert kinship.repair is None
    assert_allclose(2 * kinship.to_frame(), genomic(0).round(4))
    with pytest.warns(ssa.SSANOVAWarning, match="near 0.5"):
        ssa.Kinship.from_relationship(PHI)


def test_a_slightly_indefinite_family_is_repaired_alone():
    values, vectors = np.linalg.eigh(genomic(0.1))
    order = np.random.default_rng(0).permutation(280)
    kinship = ssa.Kinship.from_relationship(block_diag(2 * PHI, genomic(0.1))[np.ix_(order, order)])
    nearest = block_diag(2 * PHI, vectors * values.clip(0) @ vectors.T)
    assert_allclose(2 * kinship.to_frame(), nearest[np.ix_(order, order)], atol=1e-12)
    assert f"down to {values[0]:.2g}" in ssa.Kinship(kinship.loc([0, 1])).repair
    with pytest.raises(ssa.SSANOVAError, match=r"from_relationship\(2 \* matrix\)"):
        ssa.Kinship(genomic(0.1) / 2)


def test_limits_of_a_repair(monkeypatch):
    with pytest.raises(ssa.SSANOVAError, match="would add 25%"):
        ssa.Kinship.from_relationship([[1, 1.5], [1.5, 1]])
    monkeypatch.setattr(ready_made, "MAX_REPAIRED_PEOPLE", 100)
    with pytest.raises(ssa.SSANOVAError, match="family of 120"):
        ssa.Kinship.from_relationship(genomic(0.1))


def test_inbred_lines():
    assert_array_equal(ssa.Kinship(2 * PHI, inbred=True).to_frame(), 2 * PHI)
    assert_array_equal(ssa.Kinship.from_relationship(4 * PHI).to_frame(), 2 * PHI)
    with pytest.raises(ssa.SSANOVAError, match="at most 1"):
        ssa.Kinship(4 * PHI, inbred=True)


def test_a_flag_for_twins_is_refused():
    table = pd.DataFrame({"id": range(1, 9), "f": 0, "m": 0, "mz": [1, 1, 1, 1, 0, 0, 0, 0]})
    with pytest.raises(ssa.SSANOVAError, match="as a flag would be"):
        ssa.Kinship.from_pedigree(table, "id", "f", "m", twins="mz")
