"""What importing the package and a first small fit may cost."""

import subprocess
import sys
from pathlib import Path

import threadpoolctl

from ssanova.support.threads import single_threaded_blas

PROGRAM = """
import sys
import ssanova as ssa
heavy = ("numba", "matplotlib", "statsmodels", "dask", "scipy.stats", "scipy.optimize")
assert not [name for name in heavy if name in sys.modules]
data, _ = ssa.datasets.mortality(500)
ssa.fit("deathage ~ s(baseage)*s(edu) + s(bmi) + smoke", data).get_prediction().summary_frame()
assert "numba" not in sys.modules
"""


def test_import_is_light_and_a_small_fit_compiles_nothing():
    root = Path(__file__).parents[1]
    finished = subprocess.run([sys.executable, "-c", PROGRAM], cwd=root, capture_output=True, text=True)
    assert (finished.returncode, finished.stdout) == (0, ""), finished.stderr


def test_overlapping_fits_give_blas_its_threads_back():
    def counts():
        return [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]

    before, first, second = counts(), single_threaded_blas(), single_threaded_blas()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert counts() == before
