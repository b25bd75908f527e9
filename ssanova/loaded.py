"""A fit that was read from a file."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from ssanova.results import SSANOVAResults
from ssanova.storage.files import read_fit
from ssanova.storage.reports import ATTRIBUTES, REPORTS, SAVED_ALPHA, restored_report
from ssanova.storage.stored import StoredFit
from ssanova.support.errors import SSANOVAError

if TYPE_CHECKING:
    from statsmodels.iolib.summary import Summary


def _stored(name: str) -> Any:
    def value(self: LoadedResults) -> Any:
        found = self._reports[name]
        return found.copy() if isinstance(found, pd.Series | pd.DataFrame) else found

    return property(value, doc=getattr(SSANOVAResults, name).__doc__)


class LoadedResults(SSANOVAResults):
    """The results of `load`. Its tables are as they were saved. Whatever needs the rows is refused."""

    def __init__(self, fitted: StoredFit, reports: dict[str, Any]) -> None:
        self._fitted, self._reports = fitted, {name: reports[name] for name in REPORTS}
        vars(self).update({name: reports[name] for name in ATTRIBUTES})
        self._whole_anova = reports["anova"]
        self._parameters = reports["params"], reports["cov_params"], reports["param_df"]

    pvalues, deviance, llf, aic = map(_stored, ("pvalues", "deviance", "llf", "aic"))
    deviance_explained, rsquared_adj = map(_stored, ("deviance_explained", "rsquared_adj"))

    def smoothing(self) -> pd.DataFrame:
        return self._reports["smoothing"].copy()

    def search(self) -> pd.DataFrame:
        return self._reports["search"].copy()

    def variance_components(self, alpha: float = 0.05) -> pd.DataFrame:
        return self._as_saved("variance_components", alpha).copy()

    def summary(self, alpha: float = 0.05, dcor: Any = None) -> Summary:
        if dcor is not None:
            raise SSANOVAError("The summary of a loaded fit is the one that was saved, so it takes no dcor=.")
        return restored_report(self._as_saved("summary", alpha))

    def _as_saved(self, name: str, alpha: float) -> Any:
        if alpha != SAVED_ALPHA:
            raise SSANOVAError(f"A saved fit has {name}() only at alpha={SAVED_ALPHA}.")
        return self._reports[name]

    def save(self, path: str | PathLike[str]) -> None:
        raise SSANOVAError("A loaded fit is not saved again. Copy its file.")

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def load(path: str | PathLike[str], context: Mapping[str, Any] | None = None) -> SSANOVAResults:
    """Read a fit that `save` wrote, in this release or any earlier one.

    Parameters
    ----------
    path : str or path
    context : mapping, optional
        The formula's own functions, by name. The file holds no code but arithmetic and the functions that
        the manual lists, so any other must be passed here. The formula will call it.

    Returns
    -------
    SSANOVAResults
        It predicts at new rows, and shows its summary, tables and terms. It has no fitted rows.
    """
    if not isinstance(context, Mapping | None):
        raise SSANOVAError(f'context= maps names to functions, as in {{"f": f}}, but is {context!r:.60}.')
    return read_fit(path, context or {}, LoadedResults)
