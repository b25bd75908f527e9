"""A few values of each term, stored so that loading can tell whether it still computes the same."""

from contextlib import suppress

import numpy as np
import pandas as pd

from ssanova.inference.fitted import Fitted
from ssanova.inference.grids import effect_at
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError

Probes = dict[int, tuple[pd.DataFrame, Array]]
_ROWS = 5


def probes_of(fitted: Fitted, stand_ins: pd.DataFrame) -> Probes:
    """Not of random terms, whose values would need a factorisation at every load."""
    probes = {}
    for component in fitted.labels:
        if (columns := fitted.columns([component])) and not any(
            f.random for f in fitted.factors([component])
        ):
            rows = stand_ins[columns].dropna()
            rows = rows.iloc[np.linspace(0, len(rows) - 1, _ROWS).astype(int)].reset_index(drop=True)
            with suppress(SSANOVAError):  # A stand-in may lie outside a transform's domain.
                probes[component] = rows, effect_at(fitted, component, rows).linear
    return probes


def check_probes(fitted: Fitted, probes: Probes) -> None:
    for component, (rows, values) in probes.items():
        found = effect_at(fitted, component, rows).linear
        if not np.allclose(found, values, rtol=0, atol=1e-6 * np.abs(values).max()):
            raise SSANOVAError(
                f"{fitted.labels[component]} gives other values than when the fit was saved. Pass the same "
                "functions and variables in context= as it had then."
            )
