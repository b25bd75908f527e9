"""What the benchmarks of many seeded cases share: their arguments, their processes and a watched call."""

import argparse
import signal
import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

import ssanova as ssa

Item = TypeVar("Item")
Result = TypeVar("Result")


def seeded_parser(module: str, count: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{module}")
    parser.add_argument("--count", type=int, default=count, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to use")
    parser.add_argument("--csv", type=Path, help="write a row for each case here")
    parser.add_argument("--seed", type=int, help="run this one case, and print all about it")
    parser.add_argument("--limit", type=float, default=60, help="give a case up after this many CPU seconds")
    return parser


def heading(cases: int) -> str:
    return f"{cases:,} cases, with ssanova {ssa.__version__} from {Path(ssa.__file__).parent}"


def in_processes(function: Callable[[Item], Result], items: Sequence[Item], jobs: int) -> list[Result]:
    if jobs == 1:
        return list(tqdm(map(function, items), total=len(items), disable=None))
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        return list(tqdm(pool.map(function, items), total=len(items), disable=None))


class OutOfTime(BaseException):
    """Not an `Exception`, so that the code under test cannot take it for a failure of its own."""


@dataclass
class Watch:
    """What a block of code raised, warned of and cost."""

    error: BaseException | None = None
    warned: list[warnings.WarningMessage] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def error_text(self) -> str:
        return "" if self.error is None else f"{type(self.error).__name__}: {self.error}"

    @property
    def warning_text(self) -> str:
        return "; ".join(dict.fromkeys(str(warning.message) for warning in self.warned))

    @property
    def traceback(self) -> str:
        return "" if self.error is None else "".join(traceback.format_exception(self.error))


@contextmanager
def watched(limit: float | None = None) -> Iterator[Watch]:
    """Run a block to its end, its first exception, or `limit` CPU seconds."""
    watch, start = Watch(), time.process_time()
    with warnings.catch_warnings(record=True, action="always") as watch.warned:
        try:
            with _cpu_limit(limit):
                yield watch
        except (Exception, OutOfTime) as error:
            watch.error = error
    watch.seconds = time.process_time() - start


@contextmanager
def _cpu_limit(seconds: float | None) -> Iterator[None]:
    if seconds is None or not hasattr(signal, "setitimer"):
        yield
        return

    def give_up(*_: object) -> None:
        raise OutOfTime(f"given up after {seconds:g} CPU seconds")

    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
