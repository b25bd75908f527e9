"""Numbers as text, and text that stays text in a terminal and in a spreadsheet."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

_NUMBER = re.compile(r"-?(\d+\.?\d*(e[-+]\d+)?|inf)")
_SMALLEST_PVALUE = 1e-16


def number(value: float, digits: int = 4) -> str:
    """A number to some significant digits, but with all of a moderate whole part."""
    if np.isnan(value):
        return ""
    if 10 ** (digits - 1) - 0.5 <= abs(value) < 1e10:
        return f"{value:.0f}"
    return f"{value:#.{digits}g}" if value else "0"


def pvalue(value: float) -> str:
    if np.isnan(value):
        return ""
    if value < _SMALLEST_PVALUE:
        return f"<{_SMALLEST_PVALUE:g}"
    return f"{value:.3f}" if value >= 0.001 else f"{value:.1e}"


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def value_text(value: Any) -> str:
    """A value from the data, for a legend or a sentence."""
    if isinstance(value, pd.Timestamp):
        return value.strftime("%Y-%m-%d" if value == value.normalize() else "%Y-%m-%d %H:%M:%S")
    if isinstance(value, pd.Timedelta):
        return str(value.round("ms")).removeprefix("0 days ").removesuffix(" 00:00:00")
    return f"{value:.10g}" if isinstance(value, float | np.floating) else str(value)


def settings_text(values: Mapping[Any, Any]) -> str:
    return ", ".join(f"{name} = {value_text(value)}" for name, value in values.items())


def one_line(text: object) -> str:
    """Text with its control characters spelt out, so that it cannot break a row or drive a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], str(text))


def for_spreadsheet(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    runs = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if runs else text
