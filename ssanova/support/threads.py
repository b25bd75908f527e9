"""Who uses the cores: our own threads over pieces of work, each with single-threaded BLAS.

The matrices here are small, and numpy and scipy each bring a BLAS pool whose idle threads spin. Together
those pools cost more than they gain.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from threading import Lock
from typing import TypeVar

import scipy.linalg  # noqa: F401  (Its BLAS must be loaded before the controller looks for pools.)
from threadpoolctl import ThreadpoolController

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_lock = Lock()
if hasattr(os, "register_at_fork"):  # A child must not inherit the lock from a thread that it lacks.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
# What BLAS was allowed before each hold that is now in force.
_limits_before_holds: list[int] = []


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _blas_threads() -> list[int]:
    return [pool.num_threads for pool in _blas().lib_controllers]


def core_count() -> int:
    """The cores that may be used: no more than the user, or a tool such as joblib, allows BLAS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with _lock:
        if counts := _blas_threads():
            return min(cores, max([min(counts), *_limits_before_holds]))
    # Apple's Accelerate cannot be asked.
    stated = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(stated) or cores) if stated.isdecimal() else cores


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Also a decorator.

    Only a thread that finds the limit above one changes it, and that same thread puts it back. This is right
    whether a library's limit is global or for each thread, and threadpoolctl ignores any other thread.
    """
    hold = ExitStack()
    try:
        with _lock:
            if max(counts := _blas_threads(), default=1) > 1:
                hold.enter_context(_blas().limit(limits=1))
                _limits_before_holds.append(min(counts))
                hold.callback(_limits_before_holds.remove, min(counts))
        yield
    finally:
        with _lock:
            hold.close()


@cache
def _helpers(process: int, count: int) -> ThreadPoolExecutor:
    """Kept, as starting threads takes as long as a small piece of work. A forked process needs its own."""
    return ThreadPoolExecutor(count, "ssanova")


def parallel_map(function: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
    """`map` on the cores allowed, in order. `function` must spend its time outside the GIL to gain."""
    pieces = list(pieces)
    if len(pieces) < 2 or (cores := core_count()) < 2:
        yield from map(function, pieces)
        return
    function = single_threaded_blas()(function)  # Some libraries keep a limit for each thread.
    pool, futures = _helpers(os.getpid(), cores - 1), dict[int, Future[Result]]()
    try:
        for turn in range(len(pieces)):
            # Only a few results wait at a time, so that memory does not grow with the number of pieces.
            for k in range(turn + len(futures), min(turn + 2 * cores + 1, len(pieces))):
                futures[k] = _submit(pool, function, pieces[k])
            # The caller works too. It waits only for a piece that has started, so calls can nest.
            for k in futures:
                if not futures[turn].done() and futures[k].cancel():
                    futures[k] = _run_here(function, pieces[k])
            yield futures.pop(turn).result()
    finally:
        for future in futures.values():
            future.cancel()


def _submit(pool: ThreadPoolExecutor, function: Callable[[Piece], Result], piece: Piece) -> Future[Result]:
    try:
        # The context holds the collector of warnings, and numpy's handling of errors.
        return pool.submit(copy_context().run, function, piece)
    except RuntimeError as error:
        # Python closes every pool when the main thread ends, though other threads run on.
        if "shutdown" not in str(error):
            raise
        return _run_here(function, piece)


def _run_here(function: Callable[[Piece], Result], piece: Piece) -> Future[Result]:
    """An error waits for its turn, so that the first piece's is the one raised."""
    future = Future[Result]()
    try:
        future.set_result(function(piece))
    except Exception as error:
        future.set_exception(error)
    return future
