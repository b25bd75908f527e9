"""The shared pool of threads."""

import multiprocessing
import threading
import time

import pytest

from ssanova.support import threads
from ssanova.support.threads import parallel_map


@pytest.fixture(autouse=True, params=[1, 2, 5])
def cores(request, monkeypatch):
    monkeypatch.setattr(threads, "core_count", lambda: request.param)


def slowly(number):
    time.sleep(0.001 * (number % 3))
    return number


def nested_sums():
    return list(parallel_map(lambda count: sum(parallel_map(slowly, range(count))), range(12)))


def test_results_keep_their_order_and_calls_nest():
    assert nested_sums() == [count * (count - 1) // 2 for count in range(12)]


def test_the_first_pieces_error_is_raised_though_a_later_one_fails_sooner():
    later_failed = threading.Event()

    def fail(number):
        if number == 0 and threads.core_count() > 1:
            later_failed.wait()
        later_failed.set()
        raise ValueError(number)

    with pytest.raises(ValueError, match=r"^0$"):
        list(parallel_map(fail, range(6)))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="Needs fork.")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_process_can_use_it():
    expected = nested_sums()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(nested_sums).get(30) == expected
