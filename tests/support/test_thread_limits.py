"""The user's limit on threads is kept, and given back."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from ssanova.support import threads
from ssanova.support.threads import core_count, parallel_map, single_threaded_blas


def blas_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


needs_blas = pytest.mark.skipif(not blas_counts(), reason="This BLAS cannot be controlled.")


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)


@needs_blas
@pytest.mark.parametrize("limit", [1, 3])
def test_the_users_limit_is_seen_through_our_own(limit):
    with threadpool_limits(limit):
        with single_threaded_blas(), single_threaded_blas():
            assert (blas_counts(), core_count()) == ({1}, limit)
            workers = set(parallel_map(lambda _: threading.current_thread(), range(50)))
        assert (blas_counts(), core_count()) == ({limit}, limit)
    assert len(workers - {threading.current_thread()}) < limit


@pytest.mark.parametrize(("stated", "expected"), [("1", 1), ("3", 3), ("64", 8), ("0", 8), ("", 8)])
def test_without_a_blas_to_ask_the_environment_decides(monkeypatch, stated, expected):
    monkeypatch.setattr(threads, "_blas", lambda: ThreadpoolController().select(user_api="none"))
    monkeypatch.setenv("OMP_NUM_THREADS", stated)
    assert core_count() == expected


@needs_blas
@pytest.mark.parametrize("leaving", [(0, 1), (1, 0)])
def test_overlapping_fits_leave_blas_as_it_was_in_every_thread(leaving):
    def limited():
        with threadpool_limits(3):
            return blas_counts()

    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        users, holds = (first, second), (single_threaded_blas(), single_threaded_blas())
        before = [user.submit(blas_counts).result() for user in users]
        for user, hold in zip(users, holds, strict=True):
            user.submit(hold.__enter__).result()
            assert user.submit(blas_counts).result() == {1}
        for k in leaving:
            users[k].submit(holds[k].__exit__, None, None, None).result()
        assert [user.submit(blas_counts).result() for user in users] == before
        # No thread has kept the right to set the limit to itself.
        assert [user.submit(limited).result() for user in users] == [{3}, {3}]
