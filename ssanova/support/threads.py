"""Who uses the cores: our own threads over pieces of work, each with single-threaded BLAS.

The matrices here are small, and numpy and scipy each bring a BLAS pool whose idle threads spin. Together
those pools cost more than they gain.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, TypeVar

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


class _Holders:
    """The limit is global, so it lasts from the first thread's entry to the last one's exit."""

    lock = Lock()
    count = 0
    limit: Any = None


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Also a decorator."""
    with _Holders.lock:
        if _Holders.count == 0:
            _Holders.limit = _blas().limit(limits=1)
        _Holders.count += 1
    try:
        yield
    finally:
        with _Holders.lock:
            _Holders.count -= 1
            if _Holders.count == 0:
                _Holders.limit.restore_original_limits()


@cache
def _helpers(process: int, count: int) -> ThreadPoolExecutor:
    """Kept, as starting threads takes as long as a small piece of work. A forked process needs its own."""
    return ThreadPoolExecutor(count, "ssanova")


def parallel_map(function: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
    """`map` on all cores, in order. `function` must spend its time outside the GIL to gain."""
    pieces, cores = list(pieces), core_count()
    if min(len(pieces), cores) < 2:
        yield from map(function, pieces)
        return
    pool, futures = _helpers(os.getpid(), cores - 1), dict[int, Future[Result]]()
    try:
        for turn in range(len(pieces)):
            # Only a few results wait at a time, so that memory does not grow with the number of pieces.
            for k in range(turn + len(futures), min(turn + 2 * cores + 1, len(pieces))):
                futures[k] = pool.submit(function, pieces[k])
            # The caller works too. It waits only for a piece that has started, so calls can nest.
            for k in futures:
                if not futures[turn].done() and futures[k].cancel():
                    futures[k] = _run_here(function, pieces[k])
            yield futures.pop(turn).result()
    finally:
        for future in futures.values():
            future.cancel()


def _run_here(function: Callable[[Piece], Result], piece: Piece) -> Future[Result]:
    """An error waits for its turn, so that the first piece's is the one raised."""
    future = Future[Result]()
    try:
        future.set_result(function(piece))
    except Exception as error:
        future.set_exception(error)
    return future
