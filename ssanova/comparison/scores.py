"""How well predictions match held-out responses."""

from dataclasses import dataclass, replace

import numpy as np

from ssanova.families import Family
from ssanova.families.counts import Counts, Poisson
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
            return self._numeric_scores(linear)
        odds = Logit().converted(self.family.link, linear)
        losses = np.logaddexp(0, odds) - self.response * odds
        auc = np.trapezoid(*self.roc(linear)[::-1]) if self.has_both_classes else np.nan
        return {"auc": float(auc), "log_loss": float(np.average(losses, weights=self.weights))}

    def _numeric_scores(self, linear: Array) -> dict[str, float]:
        family, mean = self.family, self.family.mean(linear)
        losses = {"rmse": (self.response - mean) ** 2}
        if not family.distribution.quadratic:
            # Each fit has its own dispersion, so only Poisson's deviance scores all counts alike.
            judge = (
                replace(family, distribution=Poisson()) if isinstance(family.distribution, Counts) else family
            )
            losses["deviance"] = judge.deviance(self.response, linear)
        scores = {name: float(np.average(loss, weights=self.weights)) for name, loss in losses.items()}
        return scores | {"rmse": scores["rmse"] ** 0.5, "correlation": self._correlation(mean)}

    def _correlation(self, mean: Array) -> float:
        """It is 0 for a constant prediction, and undefined for a constant response."""
        if not np.ptp(self.response):
            return np.nan
        if np.ptp(mean) <= 1e-10 * np.abs(mean).max():
            return 0.0
        covariance = np.cov(mean, self.response, aweights=self.weights, ddof=0)
        return float(covariance[0, 1] / np.sqrt(covariance.diagonal()).prod())
