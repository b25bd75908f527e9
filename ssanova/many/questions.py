"""What is asked of each feature's fit, and of a stack of them. Answers are small, as all are kept."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ssanova.inference.fitted import CONSTANT, Fitted
from ssanova.inference.functional import Functional, Points
from ssanova.inference.locations import Locations
from ssanova.inference.nested import beyond
from ssanova.inference.prediction import reported_scale
from ssanova.inference.significance import TermTests
from ssanova.many.stacked.search import Finished
from ssanova.many.stacked.significance import StackedTests
from ssanova.many.sweep import Question
from ssanova.results import SSANOVAResults, Terms
from ssanova.support.arrays import Array


def overview() -> Question:
    """Each term's edf, each term's p-value, the scale and any dispersion."""

    def of_fit(fit: SSANOVAResults) -> list[float]:
        fitted, terms = fit._fitted, range(len(fit.terms))
        edf = [fitted.design.term_edf(fitted.system, term) for term in terms]
        return [*edf, *map(TermTests(fitted).pvalue, terms), fit.scale, fit.dispersion or 0.0]

    def of_stack(trial: Fitted, found: Finished) -> Array:
        tests, owned = StackedTests(found), found.passes.design.terms == np.c_[: len(trial.formula.terms)]
        edf = np.maximum(found.fits.systems.column_edf @ owned.T, 0)
        pvalues = [
            tests.of_columns(np.flatnonzero(own), term.smooth) if own.any() else np.nan * found.scale
            for own, term in zip(owned, trial.formula.terms, strict=True)
        ]
        return np.column_stack(
            [edf, *pvalues, found.scale, np.nan_to_num(found.fits.responses.hyperparameter)]
        )

    return Question(of_fit, of_stack)


def nested_pvalue(reduced: str) -> Question:
    def of_stack(trial: Fitted, found: Finished) -> Array:
        design = found.passes.design
        columns = np.flatnonzero(beyond(_on_columns(trial, found), reduced)[0])
        smooth = any(trial.formula.terms[term].smooth for term in design.terms[columns])
        return StackedTests(found).of_columns(columns, smooth)[:, None]

    return Question(lambda fit: fit.test(reduced).pvalue, of_stack)


def predictions(new: pd.DataFrame, terms: Terms, which: str | None, interval: bool) -> Question:
    """A table. Intervals average over smoothing parameters and priors, which takes each feature's own fit."""

    def of_stack(trial: Fitted, found: Finished) -> Array:
        fitted, components, fits = _on_columns(trial, found), trial.find(terms), found.fits
        coefficients = fits.coefficients + np.outer(fits.responses.shift, fitted.design.terms == CONSTANT)
        functional, locations = (
            Functional(fitted, components, None, len(new), False),
            Locations.of(fitted, new, components),
        )

        def linear(points: Points) -> Array:
            return coefficients @ functional.full_width(functional.rows(points)).T + points.offset

        pieces = locations.map(linear, functional.builder.chunk_size)
        return reported_scale(fitted, terms, which).mean(locations.collect(pieces, len(coefficients)))

    return Question(
        lambda fit: pd.DataFrame(fit.predict(new, terms, which, interval)), None if interval else of_stack
    )


def differences(*arguments: Any, seed: int) -> Question:
    """The table and the regions."""

    def of_fit(fit: SSANOVAResults) -> tuple[pd.DataFrame, pd.DataFrame]:
        found = fit.difference(*arguments, seed=seed)
        return found.table, found.regions

    return Question(of_fit)


def _on_columns(trial: Fitted, found: Finished) -> Fitted:
    """The trial fit with the stack's design, for what depends on the columns alone."""
    estimate = replace(trial.estimate, design=found.passes.design)
    return replace(
        trial, estimate=estimate, coefficients=(np.zeros(estimate.design.dense_count), np.zeros(0))
    )
