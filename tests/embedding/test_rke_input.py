"""Dissimilarities as users hold them, and as they get them wrong."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist

from benchmarks.rke_problems import simulate
from ssanova.embedding import rke
from ssanova.support.errors import SSANOVAError

TABLE = simulate("noisy", 12, 0.7)
NAMES = pd.Index([f"p{number:02}" for number in range(12)], name="protein")
UPPER = np.full((12, 12), np.nan)
UPPER[TABLE["first"], TABLE["second"]] = TABLE["value"]
MATRIX = np.where(np.eye(12, dtype=bool), 0, np.fmax(UPPER, UPPER.T))
FRAME = pd.DataFrame(MATRIX, NAMES, NAMES)
NAMED = pd.DataFrame(
    {"protein_a": NAMES[TABLE["first"]], "protein_b": NAMES[TABLE["second"]], "value": TABLE["value"]}
)

FORMS = {
    "matrix": MATRIX,
    "nested lists": MATRIX.tolist(),
    "upper triangle": UPPER,
    "lower triangle": UPPER.T,
    "masked": np.ma.masked_invalid(MATRIX),
    "sparse": sparse.csr_array(np.nan_to_num(MATRIX)),
    "frame": FRAME,
    "columns reversed": FRAME.iloc[:, ::-1],
    "nullable frame": FRAME.astype("Float64"),
    "polars matrix": pl.from_pandas(FRAME),
    "text ids": NAMED,
    "categorical ids": NAMED.astype({"protein_a": "category", "protein_b": "category"}),
    "ids of mixed types": TABLE.astype({"first": float, "second": str}),
    "duplicated index": TABLE.set_axis([0] * len(TABLE)),
    "no header": TABLE.set_axis([0, 1, 2], axis=1),
    "unobserved and own pairs": pd.concat(
        [TABLE, pd.DataFrame([(0, 5, np.nan), (3, 3, 0)], columns=[*TABLE])]
    ),
    "polars table": pl.from_pandas(NAMED),
    "array table": TABLE.to_numpy(),
    "tuples": list(NAMED.itertuples(index=False, name=None)),
    "series": NAMED.set_index(["protein_a", "protein_b"])["value"],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_embedding(form):
    np.testing.assert_allclose(pdist(rke(FORMS[form], 1.0).coordinates), pdist(rke(TABLE, 1.0).coordinates))


@pytest.mark.parametrize("form", ["frame", "text ids", "series"])
def test_ids_keep_their_name(form):
    embedding = rke(FORMS[form], 1.0)
    assert embedding.labelled
    pd.testing.assert_index_equal(embedding.coordinates.index, NAMES)
    pd.testing.assert_index_equal(embedding.kernel.columns, NAMES)


def test_a_bare_array_is_unlabelled_and_left_unchanged():
    matrix = MATRIX.copy()
    assert not rke(matrix).labelled
    np.testing.assert_array_equal(matrix, MATRIX)


@pytest.mark.parametrize(
    "wrap", [list, np.array, pd.DataFrame, lambda rows: pl.DataFrame(rows, orient="row")]
)
@pytest.mark.parametrize("rows", [[[0, 9, 16], [9, 0, 25], [16, 25, 0]], [[0, 1, 9], [0, 2, 16], [1, 2, 25]]])
def test_three_by_three_is_read_either_way(wrap, rows):
    np.testing.assert_allclose(pdist(rke(wrap(rows), 0.1).coordinates), [3, 4, 5], rtol=1e-3)


def changed(value, mirrored=True):
    frame = FRAME.copy()
    frame.iloc[0, 1] = value
    if mirrored:
        frame.iloc[1, 0] = value
    return frame


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (changed(-2.0), {}, r"negative.*\('p00', 'p01'\) is -2"),
        (changed(np.inf), {}, "infinite.*NaN"),
        (changed(99.0, mirrored=False), {}, "symmetric.*table of pairs"),
        (np.exp(-FRAME), {}, "similarities"),
        ([("a", "b", 1), ("b", "c", 1), ("d", "e", 1)], {}, "2 disconnected groups.*'d', 'e'"),
        ([("a", "b", 1), ("b", "c", np.nan)], {}, "disconnected.*'c'"),
        ([("a", "b", 1), ("b", None, 1)], {}, "Missing ids"),
        ([("a", "b", "n/a")], {}, "real numbers.*n/a"),
        (TABLE[["value", "first", "second"]], {}, "column 'value'"),
        (TABLE.assign(extra=1), {}, "three columns"),
        (TABLE[:0], {}, "No dissimilarity"),
        (np.zeros((1, 1)), {}, "No dissimilarity"),
        (np.ones(6), {}, "squareform"),
        (None, {}, "square matrix"),
        (np.broadcast_to(1.0, (100_000, 100_000)), {}, "100,000 objects; the limit is 5,000"),
        ([(at, at + 1, 1.0) for at in range(5_000)], {}, "5,001 objects"),
        (FRAME, {"lam": 0}, "lam must be a positive"),
        (FRAME, {"lam": "auto"}, "lam must be a positive"),
        (FRAME, {"tol": 1}, "below 1"),
        (FRAME, {"dimension": 0}, "dimension must be"),
        (FRAME, {"unrelated": 10}, "Kinship only"),
    ],
)
def test_wrong_input_names_its_cause(source, options, message):
    with pytest.raises(SSANOVAError, match=message):
        rke(source, **options)
