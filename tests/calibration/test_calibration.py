"""Small runs of the calibration benchmarks, with bounds that allow for simulation error."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import ndtri

import ssanova as ssa
from benchmarks.calibration.curves import reach, repeated_curves
from benchmarks.calibration.designs import FORMULA, SECOND, Design, weakened
from benchmarks.calibration.intervals import design_coverage
from benchmarks.calibration.replication import generators
from benchmarks.calibration.selection import selection
from ssanova.inference.bands import simultaneous_critical
from ssanova.inference.draws import Errors

SMALL_DESIGNS = [Design("skewed", "gaussian", 200), Design("uniform", "bernoulli", 600)]


@pytest.mark.parametrize("design", SMALL_DESIGNS, ids=str)
def test_intervals_cover_the_total_and_its_terms(design):
    coverage = design_coverage(design, SECOND, 25, "test")
    assert 92 < coverage["total"] < 99
    assert coverage["mean of terms"] > 88


@pytest.mark.parametrize("design", SMALL_DESIGNS, ids=str)
def test_pvalues_are_uniform_for_null_terms_and_small_for_real_ones(design):
    draws = (design.draw(rng, weakened(0, 0)) for rng in generators("test", 50))
    tables = [ssa.fit(FORMULA, data, family=design.family).anova()["pvalue"] for data in draws]
    null = np.array([table[["s(d)", "s(a):s(b)"]] for table in tables])
    assert np.isfinite(null).all()
    assert (null <= 0.05).mean() < 0.12
    assert 0.35 < (null <= 0.5).mean() < 0.65
    assert all(table["s(c)"] < 1e-3 for table in tables)


def test_subject_curves_are_not_taken_for_a_difference_between_groups():
    assert sum(reach(repeated_curves(rng)) > 1 for rng in generators("test", 30)) <= 5
    assert all(reach(repeated_curves(rng, "a bump", 40)) > 1 for rng in generators("test", 3))


def test_selection_keeps_the_real_terms_and_drops_most_others():
    table = selection(3)
    assert (table["all 4 kept, %"] == 100).all()
    assert (table["dropped, of the other 16"] >= 12).all()


@pytest.mark.parametrize("source", ["dense", "sparse", "own"])
def test_a_band_over_independent_rows_has_sidaks_critical_value(source):
    deviations = np.diag(np.arange(1.0, 21))
    dense, sparse = deviations * (source == "dense"), csr_array(deviations * (source == "sparse"))
    own = deviations.diagonal() ** 2 * (source == "own")
    expected = ndtri((1 + 0.95 ** (1 / 20)) / 2)
    assert simultaneous_critical(Errors(dense, sparse, own), 0.05, 0) == pytest.approx(expected, abs=0.04)
