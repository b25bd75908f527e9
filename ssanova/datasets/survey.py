"""A real health survey. data/README.md gives its source and credit."""

from importlib.resources import files

import pandas as pd

_NO_YES = pd.CategoricalDtype(["no", "yes"])
_FACTORS = {
    "sex": pd.CategoricalDtype(["F", "M"]),
    "ethnicity": pd.CategoricalDtype(["white", "black", "asian", "mexican", "hispanic", "other"]),
    "education": pd.CategoricalDtype(["0-8", "9-11", "school", "college", "degree"], ordered=True),
    "smoke": _NO_YES,
    "diabetes": _NO_YES,
}


def nhanes() -> pd.DataFrame:
    """5,265 real adults from the US National Health and Nutrition Examination Survey of 2017–2018.

    The data are from the CDC's National Center for Health Statistics and are in the public domain. Missing
    values are the survey's own. Its sampling weights are not included, so a fit describes this sample and
    not the US population.

    Returns
    -------
    DataFrame
        `person` (the survey's SEQN), `age` (80 means 80 or more), `sex`, `ethnicity`, `education`, `income`
        (over the poverty line; 5 means 5 or more), `bmi`, `sysbp` (mmHg), `chol` and `hdl` (mg/dL), `hba1c`
        (%), `smoke` and `diabetes`.
    """
    with files(__package__).joinpath("nhanes.csv").open("rb") as file:
        return pd.read_csv(file, dtype=_FACTORS)
