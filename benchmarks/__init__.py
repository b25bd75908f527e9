"""Timings and simulations beside the peers. Run each as `python -m benchmarks.NAME`."""

import os
import sys
from importlib import import_module

# `python -m` puts the checkout first on the path, which would hide another version of the package that
# PYTHONPATH names. Only the package is taken from there: the benchmarks stay those of this checkout.
if _elsewhere := os.environ.get("PYTHONPATH"):
    _path = list(sys.path)
    sys.path[:0] = _elsewhere.split(os.pathsep)
    import_module("ssanova")
    sys.path[:] = _path
