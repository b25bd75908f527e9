"""The package's error and warnings, and the wording that its messages share."""

import contextlib
import difflib
import functools
import os
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextvars import ContextVar
from itertools import islice
from pathlib import Path
from types import FrameType

import numpy as np

# Decorators and cached properties put the standard library between our own frames.
_OURS = (f"{Path(__file__).parents[1]}{os.sep}", contextlib.__file__, functools.__file__)
_collector: ContextVar[list[str] | None] = ContextVar("collector", default=None)


class SSANOVAError(ValueError):
    """Input that cannot be used. The message names the cause."""


class SSANOVAWarning(UserWarning):
    """A result that needs care. The message says why."""


def users_frame() -> tuple[FrameType, int]:
    """The nearest frame outside this package, and how many calls above the caller it is."""
    frame, depth = sys._getframe(1), 0
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_OURS):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str) -> None:
    """Warn at the user's own line, however deep the call, unless the warning is being collected."""
    if (messages := _collector.get()) is not None:
        messages.append(message)
    else:
        warnings.warn(message, SSANOVAWarning, stacklevel=users_frame()[1] + 1)


@contextlib.contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Keep what `warn` would show. Unlike `warnings.catch_warnings`, this leaves other threads alone."""
    messages: list[str] = []
    token = _collector.set(messages)
    try:
        yield messages
    finally:
        _collector.reset(token)


def listing(values: Collection[object], most: int = 8) -> str:
    """The first few values, as they would be typed."""
    shown = ", ".join(repr(v.item() if isinstance(v, np.generic) else v) for v in islice(values, most))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def unknown_name(what: str, name: object, valid: Iterable[object], opening: str = "") -> SSANOVAError:
    """The error for a misspelt name, with the nearest valid spelling, after any other `opening`."""
    names = [str(option) for option in valid]
    folded = {option.lower(): option for option in names}
    nearest = difflib.get_close_matches(str(name).lower(), folded, n=1, cutoff=0.5)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    choices = f" Choose from: {listing(names, 12)}." if names else ""
    return SSANOVAError((opening or f"Unknown {what} {name!r}.") + hint + choices)


def check_choice(what: str, name: object, valid: Collection[object]) -> None:
    """Refuse a value that is not one of `valid`."""
    if not any(name is option or (isinstance(name, str) and name == option) for option in valid):
        raise unknown_name(what, name, valid)
