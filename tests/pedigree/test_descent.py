"""The factors of a pedigree's relationship matrix, and what never needs the matrix itself."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from ssanova.formula.objects import object_coder
from ssanova.formula.terms import Formula
from ssanova.pedigree import Kinship, coefficients
from ssanova.support.errors import SSANOVAError
from tests.pedigree.oracle import by_recursion, herd

COLUMNS = ["person", "father", "mother"]


def check_factors(kinship, phi):
    descent = kinship.descent
    steps = np.eye(len(descent.parents)) - descent.inheritance.toarray()
    shares = np.linalg.inv(steps)
    relationship = np.linalg.inv(steps.T @ (steps / descent.new_variance[:, None]))
    np.testing.assert_allclose(relationship[np.ix_(descent.genomes, descent.genomes)], 2 * phi, atol=1e-8)
    np.testing.assert_allclose(descent.own_variance, relationship.diagonal())
    np.testing.assert_allclose(descent.shares(descent.genomes).toarray(), shares[descent.genomes], atol=1e-12)
    some = descent.genomes[-2:]
    assert descent.ancestry(some).tolist() == np.flatnonzero(shares[some].sum(axis=0) > 1e-12).tolist()
    assert len(descent.ancestry(descent.genomes)) == len(descent.parents)
    assert not np.triu(descent.inheritance.toarray()).any()
    np.testing.assert_array_equal(kinship.families, connected_components(phi > 0)[1])
    np.testing.assert_allclose(kinship.matrix.toarray(), phi)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.data(), st.integers(1, 20))
def test_any_subset_of_any_pedigree(data, size):
    rows = [(i, *data.draw(st.tuples(*[st.integers(0, i - 1)] * 2))) for i in range(1, size + 1)]
    kinship = Kinship.from_pedigree(pd.DataFrame(data.draw(st.permutations(rows)), columns=COLUMNS), *COLUMNS)
    phi = by_recursion(rows)[np.ix_(kinship.ids - 1, kinship.ids - 1)]
    check_factors(kinship, phi)
    chosen = np.array(data.draw(st.lists(st.integers(0, size - 1), min_size=1)))
    check_factors(kinship.subset(chosen), phi[np.ix_(chosen, chosen)])


@pytest.mark.parametrize("parents", [["father", "mother"], ["mother", "father"]])
def test_inbred_herds_with_more_sires_than_one_batch(monkeypatch, parents):
    monkeypatch.setattr(coefficients, "_ENTRIES_AT_ONCE", 50_000)
    first, second = herd(480, 6, siring=0.6), herd(120, 6, siring=0.3)
    table = pd.concat([first, second + 480 * (second > 0)])
    phi = by_recursion(table.to_numpy())
    assert (phi.diagonal() > 0.5).sum() > 100
    check_factors(Kinship.from_pedigree(table, "person", *parents), phi)


def test_a_ready_made_matrix_has_no_descent():
    assert Kinship(np.eye(3) / 2).subset(np.array([1])).descent is None


def test_a_large_herd_forms_no_matrix_until_asked():
    table = herd(50_000)
    tracemalloc.start()
    try:
        kinship = Kinship(Kinship.from_pedigree(table, *COLUMNS))
        assert "people=50,000" in repr(kinship)
        inbreeding = kinship.descent.own_variance[kinship.descent.genomes[-200:]] - 1
        youngest = kinship.subset(np.arange(49_800, 50_000)).matrix
        with pytest.raises(SSANOVAError, match=r"50,000 people would have about [\d,]{11,} non-zero"):
            _ = kinship.matrix
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    assert inbreeding.min() > 0
    np.testing.assert_allclose(2 * youngest.diagonal() - 1, inbreeding)


def test_matching_rows_forms_no_matrix():
    kinship = Kinship.from_pedigree(herd(50_000), *COLUMNS)  # Too many relatives for one.
    data = pd.DataFrame({"person": ["50000", "7"], "y": [0.0, 1.0]})
    (coder,) = [
        object_coder(factor, kinship, None, data)
        for factor in Formula("y ~ ped(k)", "y".__eq__, callable).factors
    ]
    assert coder.encode(data).tolist() == [49_999, 6]
