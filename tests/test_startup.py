"""What importing the package and using it may cost the process, and what the process may lack."""

import subprocess
import sys
from pathlib import Path

SMALL_FIT = """
import sys
import ssanova as ssa
heavy = ("numba", "matplotlib", "statsmodels", "dask", "scipy.stats", "scipy.optimize")
assert not [name for name in heavy if name in sys.modules]
data, _ = ssa.datasets.mortality(500)
ssa.fit("deathage ~ s(baseage)*s(edu) + s(bmi) + smoke", data).get_prediction().summary_frame()
assert "numba" not in sys.modules
"""

EVERYTHING = """
import multiprocessing, os, sys, threading
os.environ["NUMBA_DISABLE_JIT"] = "1"
import ssanova as ssa
from ssanova.support import progress, threads
progress.QUIET_SECONDS, threads.core_count = 0, lambda: 2

def use_everything():
    data, pedigree = ssa.datasets.mortality(9_000)
    ssa.fit("deathage ~ s(baseage) + s(bmi)", data).summary()
    ssa.compare({"line": "deathage ~ bmi"}, data[:100], 2)
    ssa.dcor_test(data[["bmi", "edu"]][:2_100], data["deathage"][:2_100], 3)
    ssa.rke(ssa.Kinship.from_pedigree(pedigree[:600], "person", "father", "mother"))
    assert "numba" not in sys.modules
    assert {thread.name[:7] for thread in threading.enumerate()[1:]} <= {"ssanova", "late"}
    multiprocessing.set_start_method("spawn")
    print("done")
"""


def output_of(program):
    root = Path(__file__).parents[1]
    finished = subprocess.run([sys.executable, "-c", program], cwd=root, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout, finished.stderr


def test_import_is_light_and_a_small_fit_compiles_nothing():
    assert output_of(SMALL_FIT) == ("", "")


def test_the_process_is_left_as_it_was_with_bars_shown_and_no_numba():
    start = 'os.environ.pop("TQDM_DISABLE", 0); sys.stderr.isatty = lambda: True; use_everything()'
    printed, bars = output_of(EVERYTHING + start)
    assert printed == "done\n" and "Fitting" in bars


def test_a_thread_may_outlive_the_main_one_and_have_no_standard_error():
    start = """
sys.stderr, threading.excepthook = None, print
threading.Thread(target=lambda: (threading.main_thread().join(), use_everything()), name="late").start()
"""
    assert output_of(EVERYTHING + start) == ("done\n", "")
