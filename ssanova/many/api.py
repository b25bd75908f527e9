"""The public call."""

from typing import Any

from ssanova.many.responses import read_responses
from ssanova.many.result import ManyResults
from ssanova.many.shared import SharedModel
from ssanova.support.frames import as_pandas
from ssanova.support.threads import single_threaded_blas


@single_threaded_blas()
def fit_many(formula: str, data: Any, responses: Any, **options: Any) -> ManyResults:
    """Fit one model to each of many responses, and test its terms.

    Parameters
    ----------
    formula : str
        With no left side, such as ``"s(time)*group + offset(np.log(depth))"``.
    data : DataFrame
        A pandas, polars or Arrow table of the covariates.
    responses : DataFrame or matrix
        A column for each feature. Two pandas tables are matched by their index, and others by position.
    **options
        Those of `ssanova.fit`, for every feature.

    Returns
    -------
    ManyResults
        With `anova()`, `test()`, `predict()`, `difference()`, `failures`, and `[feature]` for one full fit.

    Examples
    --------
    >>> import ssanova as ssa
    >>> data = ssa.datasets.nhanes()
    >>> many = ssa.fit_many("s(age) + sex", data, data[["sysbp", "bmi"]])
    >>> many.anova().shape
    (4, 5)
    """
    table = as_pandas(data, "the data")
    features = read_responses(responses, table, by_index=table is data)
    return ManyResults(SharedModel(formula, table, features.columns, options), features)
