"""Pedigrees, embedded by family."""

import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from benchmarks.rke_problems import relationship_table, simulate_kinship
from ssanova.embedding import families, pedigree_kernel, problems, rke
from ssanova.pedigree import Kinship
from ssanova.support.errors import SSANOVAError, SSANOVAWarning


@pytest.mark.parametrize("unrelated", [3.0, 20.0, 50.0])
def test_the_kernel_is_semidefinite_and_block_diagonal(unrelated):
    kinship = simulate_kinship(10)
    kinship = kinship.subset(np.random.default_rng(0).permutation(len(kinship))[:120])
    kernel = pedigree_kernel(kinship, unrelated).toarray()
    assert (kernel == kernel.T).all()
    assert (kernel.diagonal() == unrelated / 2).all()
    assert np.linalg.eigvalsh(kernel)[0] > -1e-10
    assert not kernel[kinship.families != kinship.families[:, None]].any()


def test_a_family_is_fitted_alike_in_any_pedigree_and_order():
    kinship = simulate_kinship(6)
    members = np.flatnonzero(kinship.families == 2)[::-1]
    within = pedigree_kernel(kinship)[members][:, members]
    np.testing.assert_allclose(
        pedigree_kernel(kinship.subset(members)).toarray(), within.toarray(), atol=1e-8
    )


def test_the_talks_relatives_are_at_2_4_and_6():
    # Two sisters, and a daughter of each.
    phi = np.array([[8, 4, 4, 2], [4, 8, 2, 4], [4, 2, 8, 1], [2, 4, 1, 8]]) / 16
    embedding = rke(Kinship(sparse.block_diag([sparse.coo_array(phi), [[0.5]]])), unrelated=12)
    expected = [2, 2, 4, 12, 4, 2, 12, 6, 12, 12]
    np.testing.assert_allclose(pdist(embedding.coordinates, "sqeuclidean"), expected, atol=1e-8)
    assert not embedding.labelled


@pytest.mark.parametrize("lam", [1.0, 15.0])
def test_families_reach_the_optimum_of_the_whole(monkeypatch, lam):
    monkeypatch.setattr(problems, "_MAX_JOINT_PEOPLE", 0)
    kinship = simulate_kinship(10)
    by_family, whole = rke(kinship, lam, tol=3e-4), rke(relationship_table(kinship.matrix.toarray()), lam)
    assert by_family.objective == pytest.approx(whole.objective, rel=3e-4)
    assert by_family.gap <= 3e-4
    assert by_family.objective * (1 - by_family.gap) <= whole.objective
    coordinates = by_family.coordinates.to_numpy()
    np.testing.assert_allclose(coordinates @ coordinates.T, by_family.kernel.to_numpy(), atol=1e-9)
    assert by_family.coordinates.index.name == "person"


def test_one_dominant_family_is_not_passed_off_as_optimal(monkeypatch):
    kinship = simulate_kinship(1)
    optimum = rke(kinship).objective
    monkeypatch.setattr(problems, "_MAX_JOINT_PEOPLE", 0)
    with pytest.warns(SSANOVAWarning, match="could not certify"):
        embedding = rke(kinship)
    assert embedding.objective * (1 - embedding.gap) <= optimum < embedding.objective


def test_ten_thousand_people_need_no_square_array():
    kinship = simulate_kinship(720)
    tracemalloc.start()
    embedding = rke(kinship)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(kinship) ** 2 / 2
    assert embedding.gap <= 1e-4
    assert embedding.coordinates.memory_usage().sum() < len(kinship) ** 2 / 10
    assert embedding.eigenvalues.sum() == pytest.approx(10 * len(kinship))
    with pytest.raises(SSANOVAError, match="limit for placing"):
        embedding.place(np.ones(len(kinship)))


def test_too_large_a_lambda_collapses_the_pedigree():
    kinship = simulate_kinship(2)
    with pytest.warns(SSANOVAWarning, match="one point"):
        embedding = rke(kinship, len(kinship))
    assert embedding.objective == pytest.approx(relationship_table(kinship.matrix.toarray())["value"].sum())


def test_limits(monkeypatch):
    with pytest.raises(SSANOVAError, match="unrelated must be a positive"):
        pedigree_kernel(simulate_kinship(1), -1)
    monkeypatch.setattr(families, "MAX_FAMILY", 10)
    with pytest.raises(SSANOVAError, match=r"family has 17 people; the limit .* is 10"):
        pedigree_kernel(simulate_kinship(1))


def test_five_people_have_four_centred_principal_axes_and_are_all_named():
    # Two siblings and their cousin; an aunt and her niece.
    phi = sparse.block_diag([np.array([[8, 4, 1], [4, 8, 1], [1, 1, 8]]), np.array([[8, 2], [2, 8]])]) / 16
    ids = [26, 35, 40, 8, 10]
    embedding = rke(Kinship(pd.DataFrame(phi.toarray(), ids, ids)))
    squared, centring = squareform([2, 6, 20, 20, 6, 20, 20, 20, 20, 4]), np.eye(5) - 1 / 5
    spectrum = np.linalg.eigvalsh(-centring @ squared @ centring / 2)[:0:-1]
    points = embedding.coordinates.to_numpy()
    assert "4 of 4" in repr(embedding)
    np.testing.assert_allclose(points.T @ points, np.diag(spectrum), atol=1e-8)
    np.testing.assert_allclose(points.mean(axis=0), 0, atol=1e-12)
    assert embedding.kernel.sparse.to_coo().nnz == 13
    for dimensions, names in [(None, ["26, 35", "40", "8, 10"]), ((1, 2, 3), ["26, 35", "40", "8", "10"])]:
        figure = embedding.plot(dimensions=dimensions)
        assert [text.get_text().strip() for text in figure.axes[0].texts] == names
        plt.close(figure)
