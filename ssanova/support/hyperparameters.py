"""How a parameter of a likelihood or a kernel is searched for."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Hyperparameter(NamedTuple):
    """Its bounds, and a scale on which a criterion is roughly a parabola over steps of 1."""

    lowest: float
    highest: float
    to_search: Callable[[Any], Any] = np.log
    from_search: Callable[[Any], Any] = np.exp
