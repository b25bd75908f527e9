"""The solver's optimum and its certificate."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform

from benchmarks.rke_problems import SMALL_PROBLEMS, objective, points, simulate, small_problem
from ssanova.embedding import rke, solver
from ssanova.support.errors import SSANOVAWarning

OPTIMA = json.loads((Path(__file__).parents[1] / "reference/rke.json").read_text())


@pytest.mark.parametrize("name", SMALL_PROBLEMS)
def test_objective_is_cvxpys_optimum(name):
    source, table, lam = small_problem(name)
    embedding = rke(source, lam)
    kernel = embedding.kernel.to_numpy()
    assert np.linalg.eigvalsh(kernel)[0] > -1e-9 * kernel.max()
    assert embedding.objective == pytest.approx(objective(table, kernel, lam), rel=1e-8)
    assert embedding.objective == pytest.approx(OPTIMA[name], rel=1e-4)
    assert embedding.gap <= 1e-4
    assert embedding.objective * (1 - embedding.gap) <= OPTIMA[name]


@pytest.mark.parametrize("name", SMALL_PROBLEMS)
def test_a_loose_gap_still_brackets_the_optimum(name):
    source, _, lam = small_problem(name)
    embedding = rke(source, lam, tol=0.1)
    assert embedding.gap <= 0.1
    assert embedding.objective * (1 - embedding.gap) <= OPTIMA[name] <= embedding.objective * (1 + 1e-6)


def test_the_low_rank_method_alone_reaches_the_optimum(monkeypatch):
    monkeypatch.setattr(solver, "_MAX_DENSE", 0)
    source, _, lam = small_problem("gross outliers")
    assert rke(source, lam).objective == pytest.approx(OPTIMA["gross outliers"], rel=1e-4)


def test_a_sparse_graph_of_many_objects_is_certified():
    table = simulate("exact", 400, 0.06)
    embedding = rke(table, 0.5, tol=1e-2)
    assert embedding.gap <= 1e-2
    assert embedding.objective == pytest.approx(objective(table, embedding.kernel.to_numpy(), 0.5))
    assert embedding.objective * (1 - embedding.gap) <= objective(table, points(400) @ points(400).T, 0.5)


@pytest.mark.parametrize(("size", "lam"), [(2, 1.0), (3, None), (30, 0.01), (30, 29.0), (120, None)])
def test_complete_euclidean_input_is_reproduced(size, lam):
    squared = pdist(points(size), "sqeuclidean")
    embedding = rke(squareform(squared), lam, tol=1e-7)
    assert embedding.dimension == min(3, size - 1)
    np.testing.assert_allclose(pdist(embedding.coordinates, "sqeuclidean"), squared, atol=1e-3)


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(["noisy", "random", "repeated"]), st.integers(3, 20), st.integers(-30, 30))
def test_units_and_order_do_not_matter(kind, size, exponent):
    table = simulate(kind, size, 0.7)
    changed = table.sample(frac=1, random_state=0).assign(value=lambda rows: rows["value"] * 10.0**exponent)
    changed = changed[["second", "first", "value"]].replace({"first": {0: size}, "second": {0: size}})
    assert rke(changed, 0.5).objective / 10.0**exponent == pytest.approx(rke(table, 0.5).objective, rel=1e-4)


def test_a_repeated_pair_is_fitted_at_its_median():
    embedding = rke([("a", "b", 1.0), ("b", "a", 4.0), ("a", "b", 100.0)], 0.5, tol=1e-8)
    assert pdist(embedding.coordinates, "sqeuclidean") == pytest.approx(4, rel=1e-5)
    assert embedding.objective == pytest.approx(3 + 96 + 0.5 * 2)


def test_huge_outliers_do_not_loosen_the_fit():
    table = simulate("exact", 60, 0.6)
    table.loc[::40, "value"] = 1e12
    np.testing.assert_allclose(pdist(rke(table).coordinates), pdist(points(60)), atol=0.02)


def test_a_distant_object_is_not_taken_for_an_outlier():
    squared = pdist(np.vstack([points(40), [300, 0, 0]]), "sqeuclidean")
    fitted = pdist(rke(squareform(squared), 1.0).coordinates, "sqeuclidean")
    assert fitted.max() == pytest.approx(squared.max(), rel=1e-3)


def test_tuning_recovers_distances_and_dimension_through_outliers():
    embedding = rke(simulate("outliers", 150, 0.2))
    truth = pdist(points(150))
    assert embedding.dimension == 3
    assert np.linalg.norm(pdist(embedding.coordinates) - truth) < 0.08 * np.linalg.norm(truth)
    assert embedding.tuning[embedding.lam] <= 1.01 * embedding.tuning.min()


def test_high_rank_input_keeps_its_dimensions():
    assert rke(1 - np.eye(25)).dimension == 24


def test_a_tree_has_no_pair_to_hold_out_and_is_fitted_exactly():
    table = simulate("noisy", 12, 0.0)
    embedding = rke(table)
    assert embedding.tuning is None
    steps = np.square(np.diff(embedding.coordinates, axis=0)).sum(axis=1)
    np.testing.assert_allclose(steps, table["value"], rtol=0.01)


def test_an_unreachable_tolerance_is_reported(monkeypatch):
    monkeypatch.setattr(solver, "_MAX_DENSE", 0)
    monkeypatch.setattr(solver, "_LOW_RANK_PATIENCE", 2)
    with pytest.warns(SSANOVAWarning, match="could not certify tol=1e-15"):
        embedding = rke(simulate("noisy", 30, 0.5), 1.0, tol=1e-15)
    assert not embedding.converged
    assert "NOT within" in repr(embedding)


@pytest.mark.parametrize(("matrix", "lam"), [(1 - np.eye(5), 6.0), (np.zeros((5, 5)), None)])
def test_a_collapsed_embedding_is_reported(matrix, lam):
    with pytest.warns(SSANOVAWarning, match="one point"):
        embedding = rke(matrix, lam)
    assert embedding.objective == matrix.sum() / 2
    assert embedding.coordinates.to_numpy().tolist() == [[0.0]] * 5
