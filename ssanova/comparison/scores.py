"""How well predictions match held-out responses."""

from dataclasses import dataclass

import numpy as np

from ssanova.families import Family
from ssanova.families.links import Logit
from ssanova.support.arrays import Array
from ssanova.support.errors import SSANOVAError, warn


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Responses with their weights. A proportion counts as its trials."""

    family: Family
    response: Array
    weights: Array

    @property
    def binary(self) -> bool:
        return self.family.is_probability

    @property
    def has_both_classes(self) -> bool:
        return bool(self.response.max() > 0 and self.response.min() < 1)

    def take(self, rows: Array) -> "Outcomes":
        return Outcomes(self.family, self.response[rows], self.weights[rows])

    def check_folds(self, fold: Array) -> None:
        """Refuse folds that cannot give an AUC and its standard error. Negative folds are not scored."""
        if not self.binary:
            return
        mixed = [self.take(fold == number).has_both_classes for number in np.unique(fold[fold >= 0])]
        cause = f"An AUC needs both outcomes in a fold, and {sum(mixed)} of {len(mixed)} folds have both."
        if sum(mixed) < 2:
            raise SSANOVAError(f"{cause} Use fewer folds.")
        if not all(mixed):
            warn(f"{cause} The AUC is over those alone. Fewer folds would use every row.")

    def roc(self, linear: Array) -> tuple[Array, Array]:
        """The false and true positive rates, from (0, 0), as the threshold falls past each prediction."""
        # Equal predictions may differ in their last digits, which must not break a tie.
        rank = np.unique(-linear.round(10), return_inverse=True)[1]
        shares = (1 - self.response, self.response)
        false, true = (np.append(0, np.bincount(rank, self.weights * share).cumsum()) for share in shares)
        return false / false[-1], true / true[-1]

    def scores(self, linear: Array) -> dict[str, float]:
        """The scores of a linear predictor."""
        if not self.binary:
            squares = (self.response - self.family.mean(linear)) ** 2
            return {"rmse": float(np.sqrt(np.average(squares, weights=self.weights)))}
        odds = Logit().converted(self.family.link, linear)
        losses = np.logaddexp(0, odds) - self.response * odds
        auc = np.trapezoid(*self.roc(linear)[::-1]) if self.has_both_classes else np.nan
        return {"auc": float(auc), "log_loss": float(np.average(losses, weights=self.weights))}
