"""The result of `difference`."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ssanova.inference.difference import regions_of


@dataclass(frozen=True, eq=False)
class Difference:
    table: pd.DataFrame
    quantity: str
    group: str
    levels: tuple[Any, Any]
    alpha: float
    simultaneous: bool

    @property
    def regions(self) -> pd.DataFrame:
        return regions_of(self.table)
