"""A progress bar that stays silent on short runs."""

from typing import Any

QUIET_SECONDS = 2.0


def progress_bar(description: str, total: int | None = None, unit: str = "it") -> Any:
    """A tqdm bar, as a context manager, that appears once the work has run for `QUIET_SECONDS`."""
    # The text bar draws in notebooks too; tqdm.auto warns where ipywidgets is absent.
    from tqdm import tqdm

    return tqdm(desc=description, total=total, unit=unit, delay=QUIET_SECONDS, leave=False)
