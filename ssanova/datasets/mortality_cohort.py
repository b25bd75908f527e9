"""A simulated study of age at death in families."""

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtri_exp

from ssanova.datasets.families import Cohort, Recruitment
from ssanova.datasets.truth import Truth, yes_no
from ssanova.support.arrays import Array

_RECRUITMENT = Recruitment(
    oldest=80, women_only=False, lone_share=0.2, founder_ages=(80, 125), mean_children=(2.2, 2.2, 2.2)
)
_POLYGENIC_VARIANCE = 6.0
_RESIDUAL_VARIANCE = 9.0
_YEARS_IF_YES = {"smoke": -2.5, "inc": 1.2, "diabetes": -3.0, "cancer": -2.0, "heart": -2.5, "kidney": -2.0}


def mortality(n: int = 2400, seed: int = 0, *, truth: bool = False) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A simulated cohort in which lifestyle, disease and age at death all run in families.

    The variables are those of Grace Wahba's 2014 Fisher Lecture; the values and effects are invented. Age at
    death has a `baseage` × `edu` interaction, is highest at a middling `bmi`, and has a heritability of 0.4
    given the covariates.

    Parameters
    ----------
    n : int
        The number of subjects.
    seed : int
        The same seed gives the same cohort.
    truth : bool
        Add a column `true_*` for each component of the model, and their sum `true_linear`.

    Returns
    -------
    data : DataFrame
        `person`, `family`, `deathage`, `baseage`, `gender`, `edu`, `bmi`, `smoke`, `inc`, `diabetes`,
        `cancer`, `heart` and `kidney`.
    pedigree : DataFrame
        `person`, `father` and `mother`, for the subjects and for relatives outside the study.
    """
    rng = np.random.default_rng(seed)
    cohort = Cohort(n, _RECRUITMENT, rng)
    data = _covariates(cohort)
    model = _model(data, cohort)
    data.insert(2, "deathage", _age_at_death(model.linear(), data["baseage"].to_numpy(), rng))
    return (data.assign(**model.columns()) if truth else data), cohort.pedigree()


def _covariates(cohort: Cohort) -> pd.DataFrame:
    older = (cohort.column("age") - 60) / 10
    schooling = cohort.trait(0.7)
    weight = 0.98 * cohort.trait(0.6) - 0.2 * schooling
    smoker = cohort.trait(0.6) - 0.3 * schooling > 0.1
    diabetic = cohort.trait(0.6) + 0.45 * weight + 0.15 * older > 1.25
    return pd.DataFrame(
        {
            "person": cohort.column("person"),
            "family": cohort.column("family"),
            "baseage": cohort.column("age").round(1),
            "gender": pd.Categorical.from_codes((~cohort.column("female")).astype(np.int8), ["F", "M"]),
            "edu": (12.8 + 2.7 * schooling - 0.4 * older).round().clip(5, 21),
            "bmi": (27.5 * np.exp(0.17 * weight)).round(1).clip(16, 55),
            "smoke": yes_no(smoker),
            "inc": yes_no(cohort.trait(0.5) + 0.6 * schooling - 0.25 * older > -0.4),
            "diabetes": yes_no(diabetic),
            "cancer": yes_no(cohort.trait(0.4) + 0.3 * smoker + 0.2 * older > 1.3),
            "heart": yes_no(cohort.trait(0.6) + 0.4 * smoker + 0.2 * weight + 0.25 * older > 1.25),
            "kidney": yes_no(cohort.trait(0.5) + 0.6 * diabetic + 0.25 * older > 1.4),
        }
    )


def _model(data: pd.DataFrame, cohort: Cohort) -> Truth:
    baseage, edu, bmi = (data[name].to_numpy() for name in ("baseage", "edu", "bmi"))
    model = Truth(intercept=85.0)
    model.add_curve("baseage", 0.42 * (baseage - 60) + 0.008 * (baseage - 60) ** 2)
    schooling = np.tanh((edu - 12) / 4)
    model.add_curve("edu", 2.2 * schooling)
    model.add_product("baseage", -2.0 * np.tanh((baseage - 60) / 12), "edu", schooling)
    model.add_curve("bmi", -7 * (1 - np.exp(-((np.log(bmi / 26) / 0.4) ** 2))))
    model.add_factor("gender", data["gender"], [0.0, -2.5])
    for name, years in _YEARS_IF_YES.items():
        model.add_factor(name, data[name], [0.0, years])
    model.add_family_effect(np.sqrt(_POLYGENIC_VARIANCE) * cohort.trait())
    return model


def _age_at_death(expected: Array, baseage: Array, rng: np.random.Generator) -> Array:
    """Normal around `expected`, given that everybody lived at least a tenth of a year past baseline."""
    spread = np.sqrt(_RESIDUAL_VARIANCE)
    log_survival = log_ndtr((expected - baseage - 0.1) / spread)
    return (expected - spread * ndtri_exp(log_survival - rng.standard_exponential(len(expected)))).round(2)
