"""What only a fresh process shows: import time, the first fit, and peak memory."""

import itertools
import json
import os
import subprocess
import sys
import tempfile

from benchmarks.speed.fits import row

_PROGRAM = """
import json, pathlib, time
{setup}
times = []
for _ in range({repeats}):
    start = time.perf_counter()
    {statement}
    times.append(time.perf_counter() - start)
# Linux's getrusage would count the parent's peak too.
peak = pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
print(json.dumps([min(times), int(peak) / 1e6]))
"""
_IMPORTS = "import ssanova as ssa; from benchmarks.speed import data as simulate\n"
_FIT = "ssa.fit({formula!r}, data, family={family!r}).get_prediction(data[:1000]).summary_frame()"
_CROSSED = "y ~ s(x0)*s(x1) + s(x2) + s(x3)"


def _run(setup, statement, repeats=1, **environment):
    """The best seconds, and the process's peak memory in GB."""
    command = [sys.executable, "-c", _PROGRAM.format(setup=setup, statement=statement, repeats=repeats)]
    return json.loads(
        subprocess.run(command, capture_output=True, check=True, env=os.environ | environment).stdout
    )


def first_calls():
    own, base = (
        min(_run("", line)[0] for _ in range(5))
        for line in ("import ssanova", "import formulaic, scipy.linalg")
    )
    yield row("import ssanova", None, own, "import formulaic, scipy.linalg", base)
    fit = _FIT.format(formula=_CROSSED, family="gaussian")
    with tempfile.TemporaryDirectory() as cache:
        for name, n in [
            ("first fit", 500),
            ("first fit ever, compiling", 10_000),
            ("first fit, compiled before", 10_000),
        ]:
            setup = _IMPORTS + f"data = simulate.four_terms('skewed', {n}, True, 'gaussian')"
            yield row(name, n, _run(setup, fit, NUMBA_CACHE_DIR=cache)[0])


def with_memory(name, n, setup, formula, family="gaussian", repeats=2):
    seconds, peak = _run(_IMPORTS + setup, _FIT.format(formula=formula, family=family), repeats)
    return row(name, n, seconds) | {"peak GB": peak}


def scaling():
    for family, n in itertools.product(("gaussian", "bernoulli"), (1_000_000, 10_000_000)):
        pieces = (
            f"(simulate.four_terms('skewed', 500_000, True, {family!r}, k) for k in range({n // 500_000}))"
        )
        setup = f"import pandas as pd; data = pd.concat({pieces}, ignore_index=True)"
        yield with_memory(
            f"fit: {family}, interaction, {n * 48e-9:.2f} GB of data", n, setup, _CROSSED, family
        )
    for n in (2_400, 28_000):
        setup = f"data, pedigree = ssa.datasets.mortality({n})\n"
        setup += "kinship = ssa.Kinship.from_pedigree(pedigree, 'person', 'father', 'mother')"
        formula = "deathage ~ s(baseage)*s(edu) + s(bmi) + smoke + ped(kinship)"
        yield with_memory("fit: mortality with ped", n, setup, formula, repeats=4)
    for subjects in (500, 5_000):
        setup = f"data = simulate.subject_curves({subjects})"
        yield with_memory(
            f"fit: random curves, {subjects:,} subjects", 50 * subjects, setup, "y ~ s(x)*re(subject)"
        )
