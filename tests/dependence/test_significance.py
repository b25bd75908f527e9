"""What is permuted, the table of all pairs, and how results display."""

import pickle
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from ssanova.dependence import dcor, dcor_table, dcor_test, shuffles
from ssanova.dependence.significance import StandIn, aligned_table
from ssanova.support import progress
from ssanova.support.errors import SSANOVAError, SSANOVAWarning
from tests.dependence.oracle import dense_dcor, sibships

SIZES = [1, 2, 3, 4] * 6
KINSHIP, FAMILY = sibships(SIZES), np.repeat(np.arange(len(SIZES)), SIZES)
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(60, 2)), RNG.normal(size=60)
BLOCKS = {"x": X, "pedigree": KINSHIP, "y": Y}


def test_groups_move_whole_to_places_of_their_own_size():
    labels = RNG.permutation(np.r_[FAMILY, [99] * 7])
    (orders,) = shuffles.group_shuffle(labels).batches(20, seed=0)
    assert len(np.unique(orders, axis=0)) == 20
    for order in orders:
        assert sorted(order) == list(range(len(labels)))
        for group in np.unique(labels):
            source = labels[order[labels == group][0]]
            assert np.array_equal(order[labels == group], np.flatnonzero(labels == source))


def test_swapping_groups_holds_the_size_that_free_permutation_loses():
    rng, groups = np.random.default_rng(0), np.arange(60) // 4
    traits = rng.normal(size=(200, 2, 15))[:, :, groups] + 0.3 * rng.normal(size=(200, 2, 60))

    def rate(groups):
        return np.mean(
            [dcor_test(x, y, 39, groups, seed=i).pvalue <= 0.05 for i, (x, y) in enumerate(traits)]
        )

    assert rate(groups) < 0.1 < 0.4 < rate(None)


def test_dependence_is_found():
    assert dcor_test(Y, Y**2, groups=FAMILY).pvalue == 0.001
    assert dcor_test(Y[FAMILY], KINSHIP).pvalue == 0.001


def test_groups_as_labels_a_column_or_a_kinship_agree():
    expected = dcor_test(X, Y, 99, FAMILY)
    assert dcor_test(pd.DataFrame(X).assign(clan=FAMILY.astype(str)), Y, 99, "clan") == expected
    by_kinship = dcor_test(X, Y, 99, KINSHIP)
    assert (by_kinship.pvalue, by_kinship.permuted) == (expected.pvalue, "families of equal size")


def test_the_seed_decides_the_result_and_the_batch_size_does_not(monkeypatch):
    first = dcor_test(X, Y, 99)
    assert first == dcor_test(X, Y, 99) != dcor_test(X, Y, 99, seed=1)
    monkeypatch.setattr(shuffles, "_BATCH_ENTRIES", 600)
    batched = dcor_test(X, Y, 99)
    assert (batched.pvalue, batched.null_mean) == pytest.approx((first.pvalue, first.null_mean))


def test_too_few_groups_that_can_swap():
    with pytest.raises(SSANOVAError, match="4 of the 4 have such a partner: too few"):
        dcor_test(X, Y, groups=np.arange(60) // 15)
    with pytest.warns(SSANOVAWarning, match="hold 17% of the rows"):
        dcor_test(X, Y, 9, groups=np.minimum(np.arange(60), 10))
    one_family = BLOCKS | {"pedigree": sibships([60])}
    with pytest.raises(SSANOVAError, match="groups=False"):
        dcor_table(one_family)
    assert set(dcor_table(one_family, 9, groups=False).table["permuted"]) == {"rows"}


def test_a_persons_rows_move_together_against_the_pedigree():
    twice = KINSHIP.subset(np.repeat(np.arange(60), 2))
    visits = np.repeat(Y, 2)
    result = dcor_test(visits, twice)
    assert result.statistic == pytest.approx(dense_dcor(visits, twice))
    assert result.permuted == "people with equally many rows"
    assert result.pvalue == dcor_test(Y, KINSHIP).pvalue


def test_each_row_of_the_table_is_the_pairs_own_test():
    table = dcor_table(BLOCKS, 99).table
    assert list(table) == ["x", "y", "dcor", "null_mean", "pvalue", "permuted"]
    assert list(table["permuted"]) == ["rows", "families of equal size", "rows"]
    for x, y, *shown in table.itertuples(index=False):
        test = dcor_test(BLOCKS[x], BLOCKS[y], 99, None if "pedigree" in (x, y) else KINSHIP)
        assert shown == [test.statistic, test.null_mean, test.pvalue, test.permuted]


def test_a_stand_in_gives_the_pvalue_but_not_the_statistic():
    def scores(response):
        return X * np.linalg.lstsq(X, response)[0]

    blocks = BLOCKS | {"x": scores(Y)}
    plain, test = aligned_table(blocks, 99).table, dcor_test(X, Y, 99, KINSHIP)
    table = aligned_table(blocks, 99, stand_ins={("y", "x"): StandIn(X, Y, "unfitted")}).table
    assert table.drop(1).equals(plain.drop(1))
    shown = [dcor(scores(Y), Y), test.null_mean, test.pvalue, "families of equal size, unfitted"]
    assert list(table.iloc[1, 2:]) == shown

    refitted = []

    def refit(order):
        refitted.append((scores(Y[order]), Y[order]))
        return refitted[-1]

    table = aligned_table(blocks, 99, stand_ins={("x", "y"): StandIn(X, Y, "unfitted", refit)}).table
    assert table["null_mean"][1] == pytest.approx(np.mean([dense_dcor(*pair) for pair in refitted]))
    assert table["pvalue"][1] == test.pvalue


def test_long_runs_show_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    dcor_table(BLOCKS, 99)
    assert "/297" in capsys.readouterr().err


def test_results_pickle_and_keep_names_as_text():
    result = pickle.loads(pickle.dumps(dcor_table({"<b>x</b>": X, "$a_$": Y}, 99)))
    assert "&lt;b&gt;x" in result._repr_html_()
    assert "60 rows, 99 permutations" in repr(result)
    assert "pvalue=" in repr(pickle.loads(pickle.dumps(dcor_test(X, Y, 9))))
    figure = result.plot()
    figure.canvas.draw()
    plt.close(figure)


@pytest.mark.parametrize(("count", "labels"), [(2, 1), (4, 6), (7, 0)])
def test_the_graph_has_a_node_for_each_block_and_an_edge_for_each_pair(count, labels):
    result = dcor_table(dict(enumerate(RNG.normal(size=(count, 20)))), 9)
    figure, ax = plt.subplots()
    assert result.plot(ax=ax) is figure
    assert (len(ax.lines), len(ax.texts)) == (len(result.table), count + labels)
    plt.close(figure)
