"""A progress bar that stays silent on short runs, and where nobody watches."""

import os
import sys
from functools import cache
from typing import Any

QUIET_SECONDS = 2.0


def progress_bar(description: str, total: int | None = None, unit: str = "it") -> Any:
    """A tqdm bar, as a context manager, that appears once the work has run for `QUIET_SECONDS`."""
    return _bar_class()(
        desc=description,
        total=total,
        unit=unit,
        delay=QUIET_SECONDS,
        leave=False,
        miniters=0,  # Without tqdm's monitor, a bar that skips updates would stall when the work slows.
        disable=_switched_off() or not _watched(),
    )


def _switched_off() -> bool:
    # tqdm reads this only when first imported, which is too early for a notebook's user.
    return os.environ.get("TQDM_DISABLE", "").lower() not in ("", "0", "false")


def _watched() -> bool:
    """Whether standard error is a terminal or a notebook."""
    try:
        return type(sys.stderr).__module__.startswith("ipykernel") or sys.stderr.isatty()
    except (AttributeError, ValueError):  # It is None, a logger's stand-in, or closed.
        return False


@cache
def _bar_class() -> Any:
    # The text bar draws in notebooks too; tqdm.auto warns where ipywidgets is absent.
    from tqdm.std import TqdmDefaultWriteLock, tqdm

    # tqdm's own class leaves a monitor thread running, and its lock fixes multiprocessing's start method.
    class Bar(tqdm):
        monitor_interval = 0

    Bar.set_lock(TqdmDefaultWriteLock.th_lock)
    return Bar
