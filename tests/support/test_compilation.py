"""The cache of machine code, tried on a tiny package, and fits without numba."""

import importlib
import pickle
import sys

import numpy as np
import pytest
from numba.core import caching

import ssanova as ssa
from ssanova.basis.empirical import Intervals
from ssanova.passes.functions import loops

LOOPS = """
from numba import njit
from ssanova.support.compilation import compiler
from tiny.callee import factor
_factor = njit(inline="always")(factor)

@compiler()
def scaled(x):
    return _factor() * x
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Imports the loop afresh, as a new process would, with its callee returning a given number."""
    (package := tmp_path / "tiny").mkdir()
    (package / "loops.py").write_text(LOOPS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in ("tiny", "tiny.loops", "tiny.callee"):
            sys.modules.pop(name, None)

    def install(factor):
        (package / "callee.py").write_text(f"def factor(): return {factor}")
        forget()
        return importlib.import_module("tiny.loops").scaled

    yield install
    forget()


def test_machine_code_is_reused_until_a_callee_changes(install):
    seen = []
    for factor in (2, 2, 3):
        scaled = install(factor)
        seen.append((scaled(5), len(scaled.stats.cache_hits)))
    assert seen == [(10, 0), (10, 1), (15, 0)]


def test_loops_compile_with_no_writable_folder(install, monkeypatch):
    def refuse(locator):
        raise PermissionError

    # Permissions would not stop a superuser.
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    scaled = install(2)
    assert (scaled(5), len(scaled.signatures), scaled.stats.cache_path) == (10, 1, None)


def test_with_numba_off_large_fits_and_predictions_use_numpy(monkeypatch):
    data, _ = ssa.datasets.mortality(9_000)
    formula = "deathage ~ s(baseage)*s(bmi)"
    compiled = ssa.fit(formula, data)
    expected, saved = compiled.predict(data, interval=True), pickle.dumps(compiled)
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    monkeypatch.delattr(loops(), "fill_rows")
    for fit in (ssa.fit(formula, data), pickle.loads(saved)):
        np.testing.assert_allclose(fit.predict(data, interval=True), expected, rtol=1e-4)


def test_the_search_for_intervals_holds_at_both_ends_and_needs_no_infinity():
    edges = np.array([0, 1e-9, 2e-9, 0.5, 1 - 1e-9, 1])
    intervals, found = Intervals(edges), np.empty(len(edges), np.int32)
    assert np.isfinite(intervals.upper).all()
    assert loops().find_intervals(edges, intervals.first, intervals.upper, found)
    assert found.tolist() == intervals(edges).tolist() == [0, 1, 2, 3, 4, 4]
