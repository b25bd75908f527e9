"""Where a progress bar shows."""

import io
import sys

import pytest
from ipykernel.iostream import OutStream

from ssanova.support import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = OutStream.__module__


def run_bar(monkeypatch, stream, setting=""):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TQDM_DISABLE", setting)
    monkeypatch.setattr(sys, "stderr", stream)
    with progress.progress_bar("Working", 2) as bar:
        bar.set_postfix_str("gap", refresh=False)
        bar.update()
        return bar.n


@pytest.mark.parametrize(
    ("kind", "setting", "shown"),
    [
        (Terminal, "", True),
        (Terminal, "0", True),
        (Notebook, "", True),
        (io.StringIO, "", False),
        (Terminal, "1", False),
        (Notebook, "True", False),
    ],
)
def test_a_bar_shows_only_where_it_is_watched_and_wanted(monkeypatch, kind, setting, shown):
    run_bar(monkeypatch, stream := kind(), setting)
    assert "Working" in stream.getvalue() if shown else stream.getvalue() == ""


def test_standard_error_may_be_unusable(monkeypatch):
    (closed := io.StringIO()).close()
    assert [run_bar(monkeypatch, stream) for stream in (None, closed, object())] == [0, 0, 0]
