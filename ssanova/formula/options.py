"""The numbers that a factor's options hold."""

from contextlib import suppress
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ssanova.formula.terms import Factor
from ssanova.support.errors import SSANOVAError


def positive_number(factor: Factor, name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise SSANOVAError(f"{name}= in {factor.label} must be a positive number, not {value!r}.")
    return float(value)


def period_length(factor: Factor, period: Any, meaning: str) -> float:
    """The period in the variable's own numbers, which for times are days."""
    return positive_number(factor, "period", period if meaning == "numbers" else _days(factor, period))


def _days(factor: Factor, period: Any) -> float:
    # pandas would read a bare number as nanoseconds.
    if isinstance(period, timedelta | np.timedelta64) or (isinstance(period, str) and not period.isdigit()):
        with suppress(ValueError):
            return pd.Timedelta(period) / pd.Timedelta(days=1)
    raise SSANOVAError(
        f'{factor.label} is over times, so give its period with a unit, as in period="24h" or "365.25D".'
    )
