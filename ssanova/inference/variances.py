"""Variance components and their shares, with profile-likelihood intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri, expit

from ssanova.basis.marginal import Numbers
from ssanova.formula.reader import complete_rows
from ssanova.formula.weights import counts_of
from ssanova.inference.bands import pointwise_critical
from ssanova.inference.fitted import Fitted
from ssanova.passes.dense import DenseRows
from ssanova.solver.ends import Profiler, Quantity, has_free_scale
from ssanova.solver.products import gram
from ssanova.support.arrays import Array


def variance_table(fitted: Fitted, alpha: float) -> pd.DataFrame:
    """A row for each component, then the residual. Shares are of the variance of one typical row."""
    rise, problem, scale = pointwise_critical(alpha) ** 2, fitted.problem(), fitted.prior_scale
    state = fitted.reml_state
    profiler, point = Profiler(problem, state), np.append(fitted.system.rho, np.log(scale))
    weights = {fitted.labels[term]: own for term, own in fitted.variance_weights.items()}
    units = [_squared_unit(fitted, term) for term in fitted.variance_weights]
    noise = fitted.family.residual_variance(fitted.task.average, np.array(fitted.scale)) / scale
    precision = 1 if fitted.family.distribution.discrete else fitted.weighting.mean_precision
    weights["residual"] = np.eye(len(point))[-1] * noise / precision + fitted.row_weights
    total, rows, overlap = sum(weights.values()), dict[str, list[float]](), _overlap(fitted)
    residual_is_profiled = has_row_effects(fitted) or (has_free_scale(state) and fitted.family.quadratic)
    for (label, own), unit in zip(weights.items(), [*units, 1 / precision], strict=True):
        variance, odds = Quantity(own), Quantity(own, total - own, overlap)
        profiled = label != "residual" or residual_is_profiled
        is_complement = label == "residual" and len(weights) == 2
        ratio = None if is_complement or len(weights) == 1 else odds
        limits = np.transpose(
            [_limits(profiler, variance if profiled else None, ratio, rise, side) for side in (-1, 1)]
        )
        variances = (
            np.exp(_around(variance.at(point)[0], limits[0])) / unit if profiled else _residual(fitted, alpha)
        )
        shares = np.ones(3) if ratio is None else expit(_around(odds.at(point)[0], limits[1]))
        if is_complement:
            shares = 1 - np.array(next(iter(rows.values())))[[3, 5, 4]]
        rows[label] = [*variances, *shares]
    columns = ["variance", "lower", "upper", "share", "share_lower", "share_upper"]
    return pd.DataFrame(rows, columns).T.rename_axis("term")


def has_row_effects(fitted: Fitted) -> bool:
    """Whether a residual variance on the link scale was estimated, and not held at zero."""
    return bool(fitted.row_weights[:-1] @ (fitted.estimate.bounds[0] < np.inf))


def boundless_variances(fitted: Fitted) -> list[str]:
    """The random terms whose variance stopped at its largest value, with the likelihood still rising."""
    state = fitted.estimate.state
    system, limits = state.system, state.limits
    stopped = (
        system.prior.random
        & ~system.prior.angular
        & (system.rho <= limits.lower)
        & (limits.lower < limits.upper)
    )
    if not stopped.any():
        return []
    # The residual variance may also vanish, as at a heritability of 1, with nothing left to gain.
    stopped &= state.reml(system).gradient > 1
    return [fitted.labels[term] for term, own in fitted.variance_weights.items() if own[:-1] @ stopped]


def _limits(
    profiler: Profiler, variance: Quantity | None, odds: Quantity | None, rise: float, side: int
) -> tuple[float, float]:
    """One end of a variance's interval, and the same end of its share's, which lies near it."""
    first = profiler.end(variance, rise, side) if variance else None
    second = profiler.end(odds, rise, side, first) if odds else None
    return first.value if first else np.nan, second.value if second else np.nan


def _around(estimate: float, limits: Array) -> Array:
    """An estimate that is not REML's may lie outside REML's interval."""
    return np.array([estimate, min(limits[0], estimate), max(limits[1], estimate)])


def _squared_unit(fitted: Fitted, term: int) -> float:
    """A variance multiplies its matrix, whatever the diagonal. A slope's is for one unit of its variable."""
    own = fitted.design.subspaces_of(term)
    tensor = fitted.design.owners[own.argmax()]
    marginals: list[Any] = tensor.marginals
    if tensor.product.grouping is None:
        return float(fitted.variance_weights[term].sum()) if len(marginals) == 1 else 1.0
    is_slope = all(isinstance(marginal, Numbers) and marginal.free == 1 for marginal in marginals)
    return tensor.product.grouping.own_variance * float(
        np.prod([m.spread[0] ** 2 for m in marginals * is_slope])
    )


def _residual(fitted: Fitted, alpha: float) -> Array:
    """On the link scale, for a scale that is not profiled. Unless it is estimated, it has no interval."""
    scales, freedom = np.full(3, fitted.scale), max(fitted.df_resid, 1)
    if fitted.estimate.scale_is_estimated:
        scales[1:] *= freedom / chdtri(freedom, [alpha / 2, 1 - alpha / 2])
    return fitted.family.residual_variance(fitted.task.average, scales)


def _overlap(fitted: Fitted) -> Callable[[Array], Array] | None:
    """Correlated slopes on related variables split their joint variance, in proportion to their own."""
    design, frame, sets = fitted.design, fitted.dataset.frame, []
    for grouping, effects in zip(design.space.groupings, design.effects, strict=True):
        tensors = design.tensors_of(grouping)
        varying = np.concatenate([np.full(tensor.size, bool(tensor.product.keys)) for tensor in tensors])
        functions = effects.correlated[varying[effects.correlated]]
        if len({design.owners[j].product.term for j in effects.subspace[functions]}) < 2:
            continue
        factors: Any = {key for tensor in tensors for key in tensor.product.keys}
        rows = frame[complete_rows(frame, fitted.reader.columns(factors))]
        columns = DenseRows(tensors).rows(fitted.reader.values(rows, factors), len(rows))[:, functions]
        sets.append((effects, functions, gram(columns, counts_of(rows) / counts_of(rows).sum())))

    def overlap(rho: Array) -> Array:
        factors = np.ones(len(rho) + 1)
        for effects, functions, products in sets:
            loading = effects.loading(rho)[functions]
            factors[effects.subspace[functions]] = (loading * (products @ loading)).sum() / (loading**2).sum()
        return factors

    return overlap if sets else None
