"""The result of a comparison."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ssanova.comparison.plots import draw_roc, draw_scores
from ssanova.comparison.scores import Outcomes
from ssanova.support.errors import SSANOVAError, unknown_name
from ssanova.support.figures import panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_RATES = np.linspace(0, 1, 201)


class Comparison:
    """Cross-validated scores of several models, from `ssanova.compare`.

    Attributes
    ----------
    table : DataFrame
        A row for each model: `auc`, `auc_se`, `log_loss` and `log_loss_se` for a Bernoulli or binomial
        response. For others, `rmse`, `deviance` (unless Gaussian) and `correlation`, each with its `_se`.
        Each is the mean over the folds, with its standard error.
    fold_scores : DataFrame
        The scores of each model in each fold.
    predictions : DataFrame
        Each model's held-out prediction of the mean, for the rows scored.
    folds : Series
        The fold of each of those rows.
    nobs : int
        Their number.
    """

    def __init__(
        self,
        linear: pd.DataFrame,
        outcomes: Outcomes,
        folds: pd.Index,
        has_pedigree: Sequence[bool],
        given_rows: int,
    ) -> None:
        self._linear, self._outcomes, self._has_pedigree = linear, outcomes, has_pedigree
        self.nobs, self._given_rows = len(linear), given_rows
        self.predictions = pd.DataFrame(outcomes.family.mean(linear.to_numpy()), linear.index, linear.columns)
        self.folds = pd.Series(folds, linear.index, name="fold")
        codes, names = pd.factorize(folds, sort=True)
        self._members = [np.flatnonzero(codes == code) for code in range(len(names))]
        self.fold_scores = pd.DataFrame(
            [
                outcomes.take(rows).scores(model[rows])
                for model in linear.to_numpy().T
                for rows in self._members
            ],
            pd.MultiIndex.from_product([linear.columns, names], names=["model", "fold"]),
        )
        self.table = self._over_folds(self.fold_scores)

    def _over_folds(self, scores: pd.DataFrame) -> pd.DataFrame:
        by_model = scores.groupby(np.arange(len(scores)) // len(self._members))
        table = pd.concat([by_model.mean(), by_model.sem().add_suffix("_se")], axis=1)
        return table[[name + end for name in scores for end in ("", "_se")]].set_axis(self._linear.columns)

    def against(self, baseline: Hashable) -> pd.DataFrame:
        """Each model's scores less those of one model.

        The differences are taken within each fold, so their standard errors are usually far smaller than
        those of `table`.

        Parameters
        ----------
        baseline : str
            The name of a model.

        Returns
        -------
        DataFrame
            The columns of `table`, for the differences.
        """
        names = self._linear.columns
        if baseline not in names:
            raise unknown_name("model", baseline, names)
        reference = np.split(self.fold_scores.to_numpy(), len(names))[names.get_loc(baseline)]
        return self._over_folds(self.fold_scores - np.tile(reference, (len(names), 1)))

    def roc(self) -> pd.DataFrame:
        """The ROC curves, averaged over the folds.

        Returns
        -------
        DataFrame
            Each model's true positive rate, on a grid of false positive rates.
        """
        if not self._outcomes.binary:
            raise SSANOVAError(
                f"A ROC curve needs a binary response, not a {self._outcomes.family.name} one."
            )
        mixed = [rows for rows in self._members if self._outcomes.take(rows).has_both_classes]
        curves = [
            [np.interp(_RATES, *self._outcomes.take(rows).roc(model[rows])) for rows in mixed]
            for model in self._linear.to_numpy().T
        ]
        rates = pd.Index(_RATES, name="false_positive_rate")
        return pd.DataFrame(np.mean(curves, axis=1).T, rates, self._linear.columns)

    def plot_roc(self, ax: Axes | None = None) -> Figure:
        """Draw the ROC curves.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Figure
        """
        curves = self.roc()
        figure, (ax,) = panels(ax=ax, size=(4.8, 4.4))
        draw_roc(ax, curves, self.table["auc"])
        return figure

    def plot_scores(self, ax: Axes | None = None) -> Figure:
        """Draw each model's AUC or RMSE, with one standard error each side.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Figure
        """
        figure, (ax,) = panels(ax=ax, size=(4.8, max(2.4, 1 + 0.4 * len(self.table))))
        draw_scores(ax, self.table, self._has_pedigree)
        return figure

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the scores and, for a binary response, the ROC curves beside them.

        Parameters
        ----------
        ax : Axes, optional
            For the one panel of other responses. `plot_roc` and `plot_scores` each take one too.

        Returns
        -------
        Figure
        """
        if not self._outcomes.binary:
            return self.plot_scores(ax)
        figure, (left, right) = panels(2, ax=ax, size=(4.8, max(4.4, 0.25 * len(self.table))))
        self.plot_roc(left)
        self.plot_scores(right)
        return figure

    @property
    def _caption(self) -> str:
        rows = f"{self.nobs:,}" + (f" of {self._given_rows:,}" if self.nobs < self._given_rows else "")
        return f"{len(self._members)}-fold cross-validation on {rows} rows"

    def __repr__(self) -> str:
        return f"{self._caption}\n{self.table.to_string(float_format='{:.4g}'.format)}"

    def _repr_html_(self) -> str:
        return f"<p>{self._caption}</p>{self.table.to_html(float_format='{:.4g}'.format)}"
