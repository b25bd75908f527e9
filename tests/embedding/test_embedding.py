"""The result: placing new objects, display and plots."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from benchmarks.rke_problems import points, simulate_kinship
from ssanova.embedding import rke
from ssanova.support.errors import SSANOVAError, SSANOVAWarning

IDS = pd.Index([f"${number}_$" for number in range(24)], name="protein")
ALL = pd.DataFrame(cdist(points(24), points(24), "sqeuclidean"), IDS, IDS)
NEW = ALL.iloc[20:, :20]


@pytest.fixture(scope="module")
def embedding():
    return rke(ALL.iloc[:20, :20], 1.0, tol=1e-8)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "new",
    [
        NEW,
        NEW.iloc[:, :5:-1],
        NEW.to_numpy(),
        NEW.mask(np.eye(4, 20, dtype=bool)),
        NEW.mask(np.eye(4, 20, dtype=bool), 1e9),
        NEW.stack(),
        NEW.rename_axis(columns="old").stack().reset_index(),
    ],
)
def test_new_objects_land_at_their_true_distances(embedding, new):
    placed = embedding.place(new)
    assert list(placed.columns) == ["z1", "z2", "z3"]
    np.testing.assert_allclose(cdist(placed, embedding.coordinates, "sqeuclidean"), NEW, atol=1e-3)


def test_one_row_is_one_object(embedding):
    pd.testing.assert_frame_equal(embedding.place(NEW.iloc[0]), embedding.place(NEW)[:1])
    among_new = pd.DataFrame(1.0, NEW.index, NEW.index)
    pd.testing.assert_frame_equal(embedding.place(NEW.join(among_new)), embedding.place(NEW))
    np.testing.assert_allclose(embedding.place(NEW.iloc[0].tolist()), embedding.place(NEW)[:1])


@pytest.mark.parametrize("offset", [-3.0, 5.0])
def test_placement_solves_its_convex_problem(embedding, offset):
    anchors = embedding.coordinates.to_numpy()
    values = np.abs(NEW.iloc[0].to_numpy() + offset + np.random.default_rng(0).normal(size=20))

    def misfit(point):
        residuals = values - np.square(anchors - point).sum(axis=1)
        return np.abs(residuals - max(0, np.median(residuals))).sum()

    placed = embedding.place(values).to_numpy()[0]
    searches = [minimize(misfit, start, method="Nelder-Mead", tol=1e-9) for start in (placed, np.zeros(3))]
    assert misfit(placed) <= min(search.fun for search in searches) * (1 + 1e-5)


def test_extended_holds_old_and_new(embedding):
    before = embedding.coordinates.copy()
    extended = embedding.extended(NEW)
    pd.testing.assert_frame_equal(extended.coordinates, pd.concat([before, embedding.place(NEW)]))
    pd.testing.assert_frame_equal(embedding.coordinates, before)
    assert extended.kernel.shape == (24, 24)
    assert "4 placed" in repr(extended)


def test_an_unlabelled_embedding_extends_by_position():
    extended = rke(ALL.to_numpy()[:20, :20], 1.0).extended(NEW.to_numpy())
    assert not extended.labelled
    assert extended.coordinates.index.tolist() == list(range(24))


def test_too_few_dissimilarities_warn_and_still_give_numbers(embedding):
    with pytest.warns(SSANOVAWarning, match="3 dimensions need 4"):
        placed = embedding.place(NEW.iloc[:, :2])
    # Two anchors fix only the difference between the squared distances to them.
    reached = cdist(placed, embedding.coordinates[:2], "sqeuclidean")
    np.testing.assert_allclose(np.diff(reached), np.diff(NEW.iloc[:, :2]), atol=1e-3)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (ALL.iloc[21:], r"not found in the embedding: '\$20_"),
        (NEW.to_numpy()[:, 1:], "each of the 20 embedded objects"),
        (-NEW, "negative"),
        (NEW * np.nan, "No dissimilarity is observed"),
        (ALL.iloc[:1, :20], "Duplicate ids"),
        (NEW.to_numpy(), "need ids"),
    ],
)
def test_wrong_new_objects_name_their_cause(embedding, new, message):
    with pytest.raises(SSANOVAError, match=message):
        embedding.extended(new)


def test_the_dimension_can_be_set():
    embedding = rke(ALL, 1.0, dimension=2)
    np.testing.assert_allclose(np.square(embedding.coordinates).sum(), embedding.eigenvalues[:2])
    assert len(embedding.eigenvalues) >= 3


def test_it_pickles_and_displays(embedding):
    loaded = pickle.loads(pickle.dumps(embedding))
    pd.testing.assert_frame_equal(loaded.place(NEW), embedding.place(NEW))
    assert repr(loaded) == repr(embedding)
    assert "within tol=1e-08" in loaded._repr_html_()


def test_the_plot_matches_groups_by_id(embedding):
    groups = pd.Series(["_a"] * 5 + ["$b^$"] * 18 + [None], IDS, name="$kind_$")
    figure = embedding.plot(groups[::-1])
    figure.canvas.draw()
    np.testing.assert_allclose(
        figure.axes[0].collections[1].get_offsets(), embedding.coordinates.iloc[:5, :2]
    )
    assert [text.get_text() for text in figure.axes[0].get_legend().get_texts()] == [r"\$b^\$", "_a"]


def test_other_views(embedding):
    assert embedding.plot(dimensions=(1, 2, 3)).axes[0].name == "3d"
    assert len(embedding.plot(np.arange(20.0)).axes) == 2
    assert rke([("a", "b", 1.0)]).plot().axes[0].get_ylabel() == ""
    assert len(rke(simulate_kinship(40)).plot().axes[0].collections) == 1
    with pytest.raises(SSANOVAError, match="two or three"):
        embedding.plot(dimensions=(0, 1))


def test_the_eigenvalue_plot_has_a_line_for_each_lambda(embedding):
    figure, ax = plt.subplots()
    assert embedding.plot_eigenvalues([0.1, 1.0, 50.0], ax=ax) is figure
    figure.canvas.draw()
    assert [line.get_label() for line in ax.lines] == ["λ = 0.1", "λ = 1 (fit)", "λ = 50 (all zero)"]
    np.testing.assert_allclose(ax.lines[1].get_ydata(), embedding.eigenvalues)
