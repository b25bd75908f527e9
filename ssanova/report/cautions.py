"""What a user must know of how a fit came about, in words."""

from collections.abc import Iterator

from ssanova.families.distribution import ScaleRule
from ssanova.inference.fitted import Fitted
from ssanova.inference.variances import boundless_variances, has_row_effects
from ssanova.report.text import number

_FEW_CLUSTERS = 10


def cautions(fitted: Fitted) -> Iterator[str]:
    """Whatever must be known before any number is read."""
    estimate = fitted.estimate
    if estimate.separated:
        yield (
            f"Separation: {', '.join(estimate.separated)} predicts some responses perfectly, so the "
            "likelihood has no maximum. A weak prior keeps the estimates finite; do not trust their size."
        )
    if not estimate.state.converged:
        yield "The fit did not converge. Simplify the model, or check the data for extreme values."
    if fitted.sandwich is not None and 0 < fitted.sandwich.clusters < _FEW_CLUSTERS:
        yield f"With only {fitted.sandwich.clusters} clusters, the sandwich is unreliable. Consider re()."
    if boundless := boundless_variances(fitted):
        yield (
            f"The response hardly varies within the groups of {', '.join(boundless)}, so that variance "
            "stopped at a limit. It and the standard errors are too small. Fit one row for each group."
        )
    if estimate.capped:
        yield (
            f"The rank of {', '.join(estimate.capped)} ended at its cap, so the fit may miss finer "
            "detail. If that is noise that neighbouring rows share, model it with ar1=."
        )


def variance_cautions(fitted: Fitted) -> Iterator[str]:
    """What must be known before the variances are read. Predictions do not suffer from it."""
    names = [fitted.labels.get(term, "the residual") for term in fitted.unidentified]
    if boundless_variances(fitted):
        return
    if len(names) > 1:
        related = any(factor.call in ("ped", "kernel") for factor in fitted.factors(fitted.unidentified))
        remedy = ", or add other kinds of relatives" * related
        yield (
            f"The data cannot split the variance among {', '.join(names)}: many splits fit equally well, as "
            f"the intervals of the variances show. Remove a term{remedy}."
        )
    elif names:
        yield f"The data say nothing of the variance of {names[0]}, which other terms hold. Remove one."


def noise_notes(fitted: Fitted) -> Iterator[str]:
    """What the fit took for noise, and how it weighed the rows."""
    estimate, sandwich, weighting = fitted.estimate, fitted.sandwich, fitted.weighting
    if estimate.scale_rule is ScaleRule.TESTED and estimate.scale_is_estimated:
        yield "The data are overdispersed, so the scale is estimated. Pass scale=1 for the classical model."
    elif estimate.scale_rule is ScaleRule.TESTED:
        yield "The data are not overdispersed, so the scale is 1."
    elif has_row_effects(fitted):
        yield (
            "To allow for overdispersion, each row has an effect of its own, which counts as residual. "
            "Pass scale=1 for the classical model."
        )
    elif fitted.options.scale is not None:
        yield "The scale is held at the value given."
    elif estimate.scale_is_estimated and fitted.family.distribution.discrete:
        yield "This is a quasi-likelihood, so the scale is estimated."
    if weighting.sampled:
        yield f"With these sampling weights, the rows are worth {weighting.count:,.0f} of equal weight."
    if sandwich is not None:
        units = f"the {sandwich.clusters:,} clusters of {sandwich.name}" if sandwich.clusters else "the rows"
        yield f"Intervals and tests use the sandwich over {units}."
    if estimate.copies.distinct < 0.98:
        yield (
            f"Some rows are copies of others. The smoothness is chosen as for the "
            f"{estimate.copies.distinct:.0%} that are distinct, but intervals count every row."
        )
    if estimate.stiffened:
        yield "REML's own fit predicted left-out rows badly, so this one is stiffer. Look for wild values."
    for factor, spacing in fitted.structure.domains.heaped.items():
        yield (
            f"The values in {factor.label} are heaped at steps of {number(spacing)}, and the response "
            "differs on the heaps. The curve shows no finer detail."
        )
