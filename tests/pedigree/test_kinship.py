import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import diags_array

from ssanova import fit
from ssanova.pedigree import Kinship
from ssanova.support.errors import SSANOVAError
from tests.pedigree.oracle import by_recursion

COLUMNS = ["person", "father", "mother"]
# 4 and 5 are siblings, 6 is their half-sibling, 7 is their child, 8 has one known parent, 9 is a stranger.
ROWS = [(1, 0, 0), (2, 0, 0), (3, 0, 0), (4, 1, 2), (5, 1, 2), (6, 1, 3), (7, 4, 5), (8, 7, 0), (9, 0, 0)]
TABLE = pd.DataFrame(ROWS, columns=COLUMNS)


def build(table, **options):
    table = pd.DataFrame(table, columns=COLUMNS) if isinstance(table, list) else table
    return Kinship.from_pedigree(table, *COLUMNS, **options)


def by_number(kinship):
    return kinship.subset(np.argsort([float(str(i).lstrip("p")) for i in kinship.ids])).matrix.toarray()


def test_textbook_values():
    phi = build(TABLE).to_frame()
    assert [phi.loc[pair] for pair in [(1, 1), (1, 4), (4, 5), (4, 6), (7, 7), (1, 2)]] == [
        0.5, 0.25, 0.25, 0.125, 0.625, 0,
    ]  # fmt: skip


def test_equals_kinship2():
    stored = json.loads((Path(__file__).parents[1] / "reference" / "kinship.json").read_text())
    phi, pairs = build(pd.DataFrame(stored["people"])).to_frame(), stored["pairs"]
    assert [phi.loc[pair] for pair in zip(pairs["first"], pairs["second"], strict=True)] == pairs["phi"]
    assert np.count_nonzero(np.triu(phi)) == len(pairs["phi"])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.data(), st.integers(1, 25))
def test_any_pedigree_in_any_order_equals_the_recursion(data, size):
    rows = [(i, *data.draw(st.tuples(*[st.integers(0, i - 1)] * 2))) for i in range(1, size + 1)]
    np.testing.assert_allclose(by_number(build(data.draw(st.permutations(rows)))), by_recursion(rows))


@pytest.mark.parametrize(
    "table",
    [
        TABLE.replace(0, np.nan),
        TABLE.astype("Int64").replace(0, pd.NA),
        TABLE.replace(0, -9),
        TABLE.astype(str),
        TABLE.astype(str).replace("0", ""),
        TABLE.astype(str).replace("0", "NA").astype("category"),
        TABLE.astype({"father": float}).astype("string[pyarrow]"),
        TABLE.astype({"person": str, "mother": float}),
        TABLE.map(lambda i: f"p{i}" if i else None),
        TABLE.iloc[3:],
        TABLE.iloc[3:].astype(str),
        pd.concat([TABLE, TABLE.iloc[::-1]]),
        TABLE.set_index("person"),
        (TABLE - 1).replace(-1, np.nan),
        pl.from_pandas(TABLE.replace(0, np.nan)),
        pl.from_pandas(TABLE).to_arrow(),
    ],
)
def test_tables_as_users_hold_them(table):
    before = repr(table)
    kinship = build(table)
    np.testing.assert_array_equal(by_number(kinship), by_recursion(ROWS))
    assert kinship.ids.name == "person"
    assert repr(table) == before


def test_text_ids_stay_text():
    assert build([("3", 1.0, "2")]).ids.tolist() == ["3", "1", "2"]


def test_no_known_parents():
    np.testing.assert_array_equal(build([(1, None, None), (2, None, None)]).to_frame(), np.eye(2) / 2)


@pytest.mark.parametrize("make", [list, iter, pd.Series, pl.Series])
def test_unrelated_adds_only_new_ids(make):
    kinship = build(TABLE, unrelated=make([4.0, 20.0, 20.0, None, 0.0]))
    assert kinship.ids.tolist() == [*range(1, 10), 20, 0]
    assert kinship.families.tolist() == [0] * 8 + [1, 2, 3]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([(4, 1, 0), (1, 2, 0), (2, 0, 3), (3, 1, 0)], r"own ancestors: 1, 2, 3\."),
        ([(1, 1, 0)], "own ancestors: 1"),
        ([*ROWS, (5, 1, 3)], "different parents for the same id: 5"),
        ([(1, 0, 0), (None, 1, 0)], "no id in rows 1"),
        ([("a", "", ""), (" ", "a", "")], "no id in rows 1"),
        ([(0, 0, 0), (1, 0, 0)], "0 as both father and mother"),
        ([(1, 999, 999), (2, 999, 999)], "999 as both father and mother"),
        (TABLE.rename(columns={"father": "Father"}), "Did you mean 'Father'"),
        (TABLE[[*COLUMNS, "father"]], "more than one column"),
        (TABLE.iloc[:0], "no rows"),
        ([(i, i - 1, 0) for i in range(1, 1002)], "1,000 generations"),
    ],
)
def test_bad_pedigrees(table, message):
    with pytest.raises(SSANOVAError, match=message):
        build(table)


def test_bad_arguments():
    with pytest.raises(SSANOVAError, match="three columns"):
        Kinship.from_pedigree(TABLE, "person", "father", "father")
    with pytest.raises(SSANOVAError, match="the ids themselves"):
        build(TABLE, unrelated="person")


def test_many_small_families_stay_sparse():
    people = np.arange(1, 200_001)
    kinship = build(pd.DataFrame({"person": people, "father": (people - 1) * (1 - people % 2), "mother": 0}))
    assert kinship.matrix.nnz == 400_000
    for dense in (kinship.to_frame, kinship.distances):
        with pytest.raises(SSANOVAError, match=r"200,000 people.*limit is 15,000"):
            dense()


def test_from_a_matrix():
    phi = build(TABLE).to_frame()
    labelled, bare = Kinship(phi.iloc[:, ::-1]), Kinship(phi.to_numpy())
    pd.testing.assert_frame_equal(labelled.to_frame(), phi)
    assert (labelled.labelled, bare.labelled, Kinship(bare).labelled) == (True, False, False)
    assert bare.ids.equals(pd.RangeIndex(9))
    assert (Kinship(bare.matrix).matrix != labelled.matrix).nnz == 0


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (2 * by_recursion(ROWS), "from_relationship.*inbred=True"),
        (np.diag([0.98, 1.01, 1.02]), "from_relationship.*inbred=True"),
        (1 - np.eye(3), "holds distances"),
        (np.tril(by_recursion(ROWS)), "symmetric"),
        ([[0.5, 0.7], [0.7, 0.5]], "semi-definite"),
        ([[0.5, np.nan], [np.nan, 0.5]], "NaN"),
        ([[0.5, np.inf], [np.inf, 0.5]], "infinite"),
        (diags_array([0.1, 0.5, 0.1], offsets=[-1, 0, 1], shape=(20_000, 20_000)), "20,000 people into one"),
    ],
)
def test_bad_matrices(matrix, message):
    with pytest.raises(SSANOVAError, match=message):
        Kinship(matrix)


def test_subset_distances_and_display():
    kinship = pickle.loads(pickle.dumps(build(TABLE))).subset(np.array([6, 3, 8]))
    assert kinship.ids.tolist() == [7, 4, 9]
    np.testing.assert_array_equal(kinship.distances(), [[0, 0.25, 1], [0.25, 0, 1], [1, 1, 0]])
    assert repr(kinship) == "Kinship(people=3, families=2, largest family=2)"


@pytest.mark.parametrize("shape", ["chain", "half-siblings"])
def test_a_family_too_large_to_fit_is_refused_without_a_square_array(shape):
    rng, size = np.random.default_rng(0), 12_000
    matrix = diags_array([0.25, 0.5, 0.25], offsets=[-1, 0, 1], shape=(size, size))
    if shape == "half-siblings":
        parents = rng.integers(1_000, size=(size, 2)) + np.array([20_000, 30_000])
        matrix = build(np.c_[1 + np.arange(size), parents].tolist()).matrix[:size, :size]
    tracemalloc.start()
    try:
        with pytest.raises(SSANOVAError, match=r"12,000 .*the limit is 6,000"):
            fit("y ~ ped(matrix)", {"y": rng.normal(size=size)}, context={"matrix": matrix})
        assert tracemalloc.get_traced_memory()[1] < size**2
    finally:
        tracemalloc.stop()
