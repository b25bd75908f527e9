"""The public calls."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ssanova.comparison.candidates import Candidate, shared_rows
from ssanova.comparison.folds import NEVER_HELD_OUT, assign_folds, keep_levels_in_training, row_labels
from ssanova.comparison.result import Comparison
from ssanova.comparison.scores import Outcomes
from ssanova.fitting.dataset import DataOptions
from ssanova.model import split_options
from ssanova.support.errors import SSANOVAError
from ssanova.support.frames import as_pandas
from ssanova.support.progress import progress_bar
from ssanova.support.threads import single_threaded_blas

MAX_SOURCES = 10


@single_threaded_blas()
def compare(
    formulas: Mapping[Hashable, str],
    data: Any,
    folds: Any = 10,
    groups: Any = None,
    *,
    seed: int = 0,
    **options: Any,
) -> Comparison:
    """Compare models by cross-validation, on the same rows and the same folds.

    Parameters
    ----------
    formulas : dict
        A formula for each name, all with one response. `combinations` makes such a dict.
    data : DataFrame
        A pandas, polars or Arrow table. Only the rows that every model can use are used.
    folds : int, str or vector
        The number of folds, which are stratified by the response; or each row's own fold, as a column name or
        a vector.
    groups : str or vector, optional
        Rows with the same label are held out together.
    seed : int
        Seeds the folds.
    **options
        Those of `ssanova.fit`, for every model.

    Returns
    -------
    Comparison
        With `table`, `against()` and `plot()`.

    Examples
    --------
    >>> import ssanova as ssa
    >>> data, _ = ssa.datasets.eye_study()
    >>> formulas = {"line": "pa ~ chol", "curve": "pa ~ s(chol)"}
    >>> ssa.compare(formulas, data, folds=5, family="bernoulli").table["auc"].idxmax()
    'curve'
    """
    if not isinstance(formulas, Mapping) or not formulas:
        raise SSANOVAError(
            f'Expected named formulas, as in {{"age": "y ~ s(age)"}}, but got {formulas!r:.60}.'
        )
    model_options, fit_options = split_options(options)
    table, data_options = as_pandas(data, "compare()"), DataOptions.of(**model_options)
    candidates = [Candidate(name, formula, table, data_options) for name, formula in formulas.items()]
    used, observed = shared_rows(candidates)
    units = np.arange(used.sum()) if groups is None else row_labels(groups, table, used, "groups")[0]
    fold, fold_names = assign_folds(folds, table, used, units, observed, seed)
    levels = {label: codes for candidate in candidates for label, codes in candidate.levels(used).items()}
    fold = keep_levels_in_training(fold, units, levels)

    rows, scored = np.flatnonzero(used), fold != NEVER_HELD_OUT
    observed.check_folds(fold)
    held_out = [fold == number for number in np.unique(fold[scored])]
    linear, response = np.full((2, len(candidates), len(rows)), np.nan)
    with progress_bar("Comparing", len(candidates) * len(held_out), "fit") as bar:
        # Each model meets its first fold early, so that a faulty one fails early.
        for test in held_out:
            for position, candidate in enumerate(candidates):
                predicted = candidate.predict(rows[~test], rows[test], fit_options)
                linear[position, test], response[position, test] = predicted
                bar.update()
    for candidate in candidates:
        candidate.report_warnings(len(held_out))

    names = pd.Index(list(formulas), name="model", tupleize_cols=False)
    return Comparison(
        pd.DataFrame(linear.T[scored], table.index[rows[scored]], names),
        Outcomes(observed.family, response[0, scored], observed.weights[scored]),
        fold_names[fold[scored]],
        [candidate.has_pedigree for candidate in candidates],
        len(table),
    )


def combinations(response: str, sources: Mapping[str, str]) -> dict[Hashable, str]:
    """The formulas of all non-empty subsets of some sources of information.

    Parameters
    ----------
    response : str
        The left side of every formula.
    sources : dict
        The terms of each source, for at most 10 sources.

    Returns
    -------
    dict
        Named formulas for `compare`. Each source comes alone, then added to every model before it.

    Examples
    --------
    >>> import ssanova as ssa
    >>> ssa.combinations("y", {"S": "snp", "C": "s(age) + smoke"})
    {'S': 'y ~ snp', 'C': 'y ~ s(age) + smoke', 'S+C': 'y ~ snp + s(age) + smoke'}
    """
    if not isinstance(response, str) or not response.strip() or response.rstrip().endswith("~"):
        raise SSANOVAError(f'Expected the name of the response, such as "y", but got {response!r:.60}.')
    if not isinstance(sources, Mapping) or not sources:
        raise SSANOVAError(f'Expected named sources, as in {{"C": "s(age) + sex"}}, but got {sources!r:.60}.')
    if len(sources) > MAX_SOURCES:
        raise SSANOVAError(f"There are {len(sources)} sources; the limit is {MAX_SOURCES}.")
    subsets: list[list[str]] = [[]]
    for name, terms in sources.items():
        if not isinstance(terms, str) or not terms.strip():
            raise SSANOVAError(f'Expected terms such as "s(age) + sex" for {name!r}, but got {terms!r:.60}.')
        subsets += [[*subset, name] for subset in subsets]
    formulas: dict[Hashable, str] = {
        "+".join(map(str, subset)): f"{response} ~ {' + '.join(sources[name] for name in subset)}"
        for subset in subsets[1:]
    }
    if len(formulas) < len(subsets) - 1:
        raise SSANOVAError("Two combinations would have the same name. Leave + out of the sources' names.")
    return formulas
