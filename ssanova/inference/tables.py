"""The ANOVA table and the table of smoothing parameters."""

import numpy as np
import pandas as pd

from ssanova.families import LINK_SCALE
from ssanova.fitting.smoothing import shape_columns, smoothness_columns, subspace_table
from ssanova.formula.weights import weights_of
from ssanova.inference.bands import pointwise_critical
from ssanova.inference.fitted import Fitted
from ssanova.inference.locations import Locations
from ssanova.inference.prediction import Prediction, component_table
from ssanova.inference.significance import TermTests
from ssanova.support.arrays import Array
from ssanova.support.progress import progress_bar

_ROWS_FOR_WIDTHS = 20_000


def smoothing_table(fitted: Fitted) -> pd.DataFrame:
    space, count = fitted.design.space, len(fitted.design.ranks)
    columns = {
        "lambda": np.exp(fitted.system.rho[:count]),
        "edf": np.maximum(fitted.system.subspace_edf[:count], 0),
        "rank": np.array([len(span.variances) for span in fitted.design.subspaces], int),
    }
    shapes = shape_columns(space, fitted.formula, fitted.estimate.shapes)
    learnt = smoothness_columns(
        fitted.design, fitted.estimate.choices, fitted.system.subspace_edf, fitted.reader.coders
    )
    return subspace_table(space, fitted.formula).assign(**columns, **learnt, **shapes)


def search_table(fitted: Fitted) -> pd.DataFrame:
    return pd.DataFrame(fitted.estimate.steps)


def anova_table(fitted: Fitted) -> pd.DataFrame:
    """The ANOVA table, with the mean standard error in place of `half_width`."""
    terms, design, frame = fitted.formula.terms, fitted.design, fitted.dataset.frame
    components = component_table(fitted, None).to_numpy()
    effects = components[:, 1 : 1 + len(terms)]
    curvature = fitted.family.information(components.sum(axis=1))
    share, kappa = _geometry(effects, weights_of(frame) * curvature)
    some_rows, edf, pvalues, errors = frame.iloc[:: 1 + len(frame) // _ROWS_FOR_WIDTHS], [], [], []
    tests = TermTests(fitted)
    with progress_bar("Testing terms", len(terms), "term") as bar:
        for position, term in enumerate(terms):
            edf.append(design.term_edf(fitted.system, position))
            pvalues.append(tests.pvalue(position))
            locations = Locations(fitted, some_rows, term.factors, [])
            errors.append(
                Prediction(locations, [position], fitted.averaged_posterior, LINK_SCALE).se_mean.mean()
            )
            bar.update()
    columns = {"edf": edf, "share": share, "kappa": kappa, "pvalue": pvalues}
    columns |= {"min": effects.min(axis=0), "max": effects.max(axis=0), "half_width": errors}
    return pd.DataFrame(columns, pd.Index([term.label for term in terms], name="term"), dtype=float)


def at_level(table: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """`anova_table` with its half-widths at a level."""
    return table.assign(half_width=table["half_width"] * pointwise_critical(alpha))


def _geometry(effects: Array, weights: Array) -> tuple[Array, Array]:
    """Gu's π, each component's share of the fit along the fit, and κ, the root of its variance inflation."""
    weighted = effects - weights @ effects / weights.sum()
    weighted *= np.sqrt(weights)[:, None]
    products = weighted.T @ weighted
    norms = np.sqrt(products.diagonal())
    present, kappa = norms > 0, np.ones(len(norms))
    cosines = (products / np.outer(norms + ~present, norms + ~present))[np.ix_(present, present)]
    kappa[present] = np.sqrt(np.linalg.inv(cosines + 1e-12 * np.eye(len(cosines))).diagonal())
    return products.sum(axis=1) / (products.sum() or 1), kappa
