"""Collecting warnings."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ssanova.support import threads
from ssanova.support.errors import SSANOVAWarning, collected_warnings, warn


def test_overlapping_threads_collect_their_own_warnings_and_hide_no_others():
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        scopes = {first: collected_warnings(), second: collected_warnings()}
        collected = [user.submit(scope.__enter__).result() for user, scope in scopes.items()]
        with pytest.warns(SSANOVAWarning, match="meanwhile"):
            warn("meanwhile")
        for (user, scope), message in zip(scopes.items(), "ab", strict=True):
            user.submit(warn, message).result()
            user.submit(scope.__exit__, None, None, None).result()
        with pytest.warns(SSANOVAWarning, match="later"):
            first.submit(warn, "later").result()
    assert collected == [["a"], ["b"]]


def test_warnings_from_our_own_threads_are_collected(monkeypatch):
    monkeypatch.setattr(threads, "core_count", lambda: 2)
    both_started = threading.Barrier(2)
    with collected_warnings() as messages:
        list(threads.parallel_map(lambda message: (both_started.wait(), warn(message)), "ab"))
    assert sorted(messages) == ["a", "b"]
