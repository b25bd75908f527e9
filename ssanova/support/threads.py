"""Who uses the cores: our own threads over pieces of work, each with single-threaded BLAS.

The matrices here are small, and numpy and scipy each bring a BLAS pool whose idle threads spin. Together
those pools cost more than they gain.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  (Its BLAS must be loaded before the controller looks for pools.)
from threadpoolctl import ThreadpoolController

Piece = TypeVar("Piece")
Result = TypeVar("Result")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Also a decorator."""
    with _blas().limit(limits=1):
        yield


def parallel_map(function: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
    """`map` on all cores, in order. `function` must spend its time outside the GIL to gain."""
    pieces = list(pieces)
    if len(pieces) < 2:
        yield from map(function, pieces)
        return
    with ThreadPoolExecutor(core_count()) as pool:
        yield from pool.map(function, pieces)
