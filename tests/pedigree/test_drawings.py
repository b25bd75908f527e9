"""The pedigree drawing and the relationship graph."""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex

import ssanova as ssa
from ssanova.pedigree.chart import make_chart
from ssanova.pedigree.layout import horizontal_places
from ssanova.support.figures import PALETTE
from tests.pedigree.oracle import herd

COLUMNS = ["person", "father", "mother"]
# 3 and 4 are identical twins, 7 and 8 are their children, and 9 is the child of those cousins.
ROWS = [(3, 1, 2), (4, 1, 2), (7, 3, 5), (8, 4, 6), (9, 7, 8), (10, 0, 0)]
TABLE = pd.DataFrame(ROWS, columns=COLUMNS).assign(twin=[1, 1, 0, 0, 0, 0])
KINSHIP = ssa.Kinship.from_pedigree(TABLE, *COLUMNS, twins="twin")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def symbols(figure):
    """Each name's shape, colour and place, read back from the drawing."""
    panel, drawn = figure.axes[0], {}
    scatters = [each for each in panel.collections if isinstance(each, PathCollection)]
    for scatter in scatters:
        corners = scatter.get_paths()[0].vertices
        shape = "circle" if len(corners) > 5 else "square" if np.abs(corners).min() > 0.1 else "diamond"
        for place, face in zip(scatter.get_offsets().tolist(), scatter.get_facecolors(), strict=False):
            drawn[tuple(place)] = shape, to_hex(face).upper()
    return {text.get_text(): (*drawn[text.xy], *text.xy) for text in panel.texts}


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.data(), st.integers(1, 14))
def test_any_pedigree_has_adjacent_parents_just_above_their_children(data, size):
    parents = np.array([data.draw(st.tuples(*[st.integers(-1, i - 1)] * 2)) for i in range(size)])
    chart = make_chart(parents, np.arange(size))
    x, rows, people = horizontal_places(chart), np.array(chart.rows), np.array(chart.people)
    assert set(people) == set(range(size))
    assert all(np.diff(np.sort(x[rows == row])).min(initial=1) > 0.999 for row in set(rows))
    drawn = {}
    for sibship in chart.sibships:
        (row,) = {*rows[sibship.parents], *(rows[sibship.children] - 1)}
        assert not ((rows == row) & (x > x[sibship.parents].min()) & (x < x[sibship.parents].max())).any()
        drawn |= dict.fromkeys(people[sibship.children], frozenset(people[sibship.parents]))
    assert drawn == {child: set(pair) - {-1} for child, pair in enumerate(parents) if pair.max() >= 0}


@pytest.mark.parametrize("seed", range(3))
def test_fifty_descendants_and_spouses_need_no_crossing_and_no_repeat(seed):
    rng, parents, couples = np.random.default_rng(seed), [(-1, -1)] * 2, [(0, 1)]
    while len(parents) < 50:
        parents.append(couples[rng.integers(len(couples))])
        child = len(parents) - 1
        for _ in range(rng.choice(3, p=[0.6, 0.3, 0.1])):
            parents.append((-1, -1))
            couples.append((child, len(parents) - 1))
    chart = make_chart(np.array(parents), np.arange(len(parents)))
    x = horizontal_places(chart)
    assert len(x) == len(parents)
    for one, other in combinations(chart.sibships, 2):
        if chart.rows[one.parents[0]] == chart.rows[other.parents[0]]:
            side = x[one.parents].mean() - x[other.parents].mean()
            assert (side * np.subtract.outer(x[one.children], x[other.children]) > 0).all()


def test_shapes_colours_and_generations():
    drawn = symbols(KINSHIP.plot(0, by={"3": "ill", 8.0: "well", 99: "ill"}))
    shapes = {"square": "1347", "circle": "2568", "diamond": "9"}
    assert {name: found[0] for name, found in drawn.items()} == {n: s for s in shapes for n in shapes[s]}
    assert [drawn[name][1] for name in "381"] == [*PALETTE[:2], "#FFFFFF"]
    assert [drawn[name][3] for name in "123456789"] == [0, 0, 1, 1, 1, 1, 2, 2, 3]
    assert sorted("3456", key=lambda name: drawn[name][2]) in (list("5346"), list("6435"))
    assert symbols(KINSHIP.plot(sex={9: "female"}))["9"][0] == "circle"


def test_a_subset_brings_its_ancestors_and_a_sequence_follows_its_ids():
    drawn = symbols(KINSHIP.loc([10, 7]).plot(by=[True, False]))
    assert set(drawn) == {"1", "2", "3", "5", "7", "10"}
    assert (drawn["7"][1], drawn["10"][1]) == PALETTE[:2]


def test_a_named_family_on_the_users_axes_with_literal_text():
    table = pd.DataFrame({"home": ["a", 7], "person": ["x", r"$\q$"], "father": "f", "mother": "m"})
    kinship = ssa.Kinship.from_pedigree(table, *COLUMNS, family="home")
    figure, axes = plt.subplots(1, 2)
    trait = pd.Series([r"$\q$"], kinship.ids[1:2], name=r"$\q$")
    assert kinship.plot("7", by=trait, ax=axes[0]) is kinship.plot_graph(7, ax=axes[1]) is figure
    figure.canvas.draw()  # Mathematics would fail here.
    assert set(symbols(figure)) == {r"\$\q\$", "f", "m"}


def test_each_dissimilarity_lies_on_its_own_edge():
    kinship = ssa.Kinship.from_pedigree(TABLE, *COLUMNS).loc([10, 7, 8, 4, 3])
    *texts, _ = kinship.plot_graph().axes[0].texts
    nodes = {text.get_text(): np.array(text.get_position()) for text in texts[-5:]}
    found = {}
    for text in texts[:-5]:
        reach = {name: np.linalg.norm(place - text.get_position()) for name, place in nodes.items()}
        for a, b in combinations(sorted(nodes), 2):
            if np.isclose(reach[a] + reach[b], np.linalg.norm(nodes[a] - nodes[b])):
                found[a + b] = text.get_text()
    assert found == {"34": "2", "37": "2", "48": "2", "38": "4", "47": "4", "78": "6"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KINSHIP.plot(5), "no family 5. Give one of 0, 1"),
        (lambda: KINSHIP.plot([3, 4]), r"\.loc\(ids\)"),
        (lambda: KINSHIP.plot(sex={1: "F"}), "a father female or a mother male: 1"),
        (lambda: KINSHIP.plot(sex={9: "boy"}), "holds 'boy'"),
        (lambda: KINSHIP.plot(by={"nobody": 1}), "not found in the index of by="),
        (lambda: KINSHIP.plot(by=list("abcdefghij")), "at most 8"),
        (lambda: ssa.Kinship(KINSHIP.to_frame()).plot(), "who the parents are"),
        (lambda: ssa.Kinship.from_pedigree(herd(200), *COLUMNS).plot(), "at most 150 people"),
        (lambda: ssa.Kinship.from_pedigree(herd(200), *COLUMNS).plot_graph(), "at most 20 people"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        call()
