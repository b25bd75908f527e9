"""The options of `SSANOVA.fit`, checked."""

from collections.abc import Collection
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ssanova.families import Family
from ssanova.fitting.smoothing import check_table
from ssanova.formula.terms import Factor
from ssanova.structure.domains import SMOOTHNESS
from ssanova.support.errors import SSANOVAError, check_choice, listing

_DEFAULT_ALPHA = {"reml": 1.0, "gcv": 1.4, "gacv": 1.0}


@dataclass(frozen=True, eq=False)
class Options:
    method: str
    alpha: float
    select: bool
    smoothing: pd.DataFrame | None
    scale: float | None
    smoothness: str  # Of the splines that do not state their own.

    @classmethod
    def of(
        cls, family: Family, method: str, alpha: Any, select: Any, smoothing: Any, scale: Any, smoothness: Any
    ) -> "Options":
        check_choice("method", method, _DEFAULT_ALPHA)
        if method != "reml" and method != (right := "gcv" if family.distribution.quadratic else "gacv"):
            raise SSANOVAError(
                f'method="{method}" does not apply to the {family.name} family. Use "{right}" or "reml".'
            )
        if alpha is not None and method == "reml":
            raise SSANOVAError('alpha= belongs to method="gcv" or "gacv". REML has none.')
        if alpha is not None and not (isinstance(alpha, Real) and 1 <= float(alpha) < np.inf):
            raise SSANOVAError(
                f"alpha= multiplies the degrees of freedom, so it is at least 1, not {alpha!r}."
            )
        if select not in (True, False):
            raise SSANOVAError(f"select= is True or False, not {select!r}.")
        if scale is not None and (
            isinstance(scale, bool) or not (isinstance(scale, Real) and 0 < float(scale) < np.inf)
        ):
            raise SSANOVAError(
                f"scale= is a positive number, not {scale!r}. To have the scale always estimated for "
                'counts or proportions, use family="quasipoisson" or "quasibinomial".'
            )
        if smoothing is not None:
            check_table(smoothing)
        check_choice("smoothness", "learnt" if smoothness is None else smoothness, SMOOTHNESS)
        learns = method == "reml" if smoothing is None else "smoothness" in smoothing
        return cls(
            method,
            float(alpha or _DEFAULT_ALPHA[method]),
            bool(select),
            smoothing,
            None if scale is None else float(scale),
            smoothness or ("learnt" if learns else "constant"),
        )

    def check_learners(self, learners: Collection[Factor]) -> None:
        """Refuse a learnt smoothness, or the lack of one, that the method or the table contradicts."""
        table, labels = self.smoothing, listing(sorted(factor.label for factor in learners))
        if table is None and learners and self.method != "reml":
            raise SSANOVAError(
                f"Only REML can learn the smoothness of {labels}. Remove smoothness= or method=."
            )
        if table is not None and bool(learners) != ("smoothness" in table):
            own = "a constant smoothness" if learners else "a learnt smoothness"
            raise SSANOVAError(
                f"The table in smoothing= is for {own}, and this model is not. Use the formula and the "
                "smoothness= of the fit that it came from."
            )
