"""A simulated study of an eye disorder in women, with genes, covariates and a pedigree."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ssanova.datasets.families import Cohort, Recruitment
from ssanova.datasets.truth import Truth, yes_no
from ssanova.support.arrays import Array

_RECRUITMENT = Recruitment(
    oldest=86, women_only=True, lone_share=0.938, founder_ages=(72, 102), mean_children=(8, 1.2)
)
_POLYGENIC_VARIANCE = 12.0
_GENOTYPES = ["11", "12", "22"]
_LOG_ODDS = {
    "horm": [0.0, -1.2],
    "hist": [0.0, 1.2],
    "smoke": [0.0, 0.6],
    "snp1": [0.0, 1.0, 2.2],
    "snp2": [0.0, 0.7, 2.0],
}


def eye_study(n: int = 2585, seed: int = 0, *, truth: bool = False) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A simulated cohort of women, about a quarter of whom have a relative in it.

    The variables are those of Grace Wahba's 2010 talk on pigmentary abnormalities of the eye; the values and
    effects are invented. Risk depends on two SNPs, on the family, and on covariates, with a `sysbp` × `chol`
    interaction and a bump for `chol` from 250 to 350.

    Parameters
    ----------
    n : int
        The number of subjects.
    seed : int
        The same seed gives the same cohort.
    truth : bool
        Add a column `true_*` for each component of the log odds, their sum `true_linear`, and
        `true_marginal`, the log odds that a model without a family effect estimates.

    Returns
    -------
    data : DataFrame
        `person`, `family`, `pa` (the response, 0 or 1), `horm`, `hist`, `bmi`, `age`, `sysbp`, `chol`,
        `smoke`, `snp1` and `snp2`.
    pedigree : DataFrame
        `person`, `father` and `mother`, for the subjects and for relatives outside the study.
    """
    rng = np.random.default_rng(seed)
    cohort = Cohort(n, _RECRUITMENT, rng)
    data = _covariates(cohort, rng)
    model = _model(data, cohort)
    data.insert(2, "pa", rng.binomial(1, expit(model.linear())))
    if truth:
        data = data.assign(**model.columns())
        data["true_marginal"] = _averaged_over_families((data["true_linear"] - data["true_ped"]).to_numpy())
    return data, cohort.pedigree()


def _covariates(cohort: Cohort, rng: np.random.Generator) -> pd.DataFrame:
    age = cohort.column("age")
    older = (age - 63) / 12
    noise = rng.standard_normal((6, len(age)))
    weight = 0.15 * older + 0.99 * noise[0]
    lipids = 0.25 * older + 0.3 * weight + 0.91 * noise[1]
    pressure = 0.3 * older + 0.28 * weight + 0.22 * lipids + 0.83 * noise[2]
    smoker = noise[3] - 0.25 * older > 0.3
    return pd.DataFrame(
        {
            "person": cohort.column("person"),
            "family": cohort.column("family"),
            "horm": yes_no(noise[4] - 0.45 * older - 0.3 * weight - 0.3 * lipids > 0.9),
            "hist": yes_no(noise[5] + 0.7 * smoker > 1.6),
            "bmi": (27.5 * np.exp(0.17 * weight)).round(1),
            "age": age.round(1),
            "sysbp": (132 * np.exp(0.14 * pressure)).round(),
            "chol": (238 * np.exp(0.17 * lipids)).round(),
            "smoke": yes_no(smoker),
            "snp1": pd.Categorical.from_codes(cohort.allele_count(0.38), _GENOTYPES),
            "snp2": pd.Categorical.from_codes(cohort.allele_count(0.27), _GENOTYPES),
        }
    )


def _model(data: pd.DataFrame, cohort: Cohort) -> Truth:
    age, bmi, sysbp, chol = (data[name].to_numpy() for name in ("age", "bmi", "sysbp", "chol"))
    model = Truth(intercept=-3.4)
    pressure = np.tanh((sysbp - 135) / 30)
    model.add_curve("sysbp", 1.0 * pressure)
    model.add_curve("chol", 3.6 * np.exp(-0.5 * ((chol - 290) / 22) ** 2) - 0.012 * (chol - 240))
    model.add_product("sysbp", 2.0 * pressure, "chol", np.tanh((chol - 240) / 50))
    model.add_curve("age", 0.05 * (age - 63))
    model.add_curve("bmi", 0.08 * (bmi - 28))
    for name, effects in _LOG_ODDS.items():
        model.add_factor(name, data[name], effects)
    model.add_family_effect(np.sqrt(_POLYGENIC_VARIANCE) * cohort.trait())
    return model


def _averaged_over_families(log_odds: Array) -> Array:
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    shifts = np.sqrt(_POLYGENIC_VARIANCE) * nodes
    risk = sum(weight * expit(log_odds + shift) for shift, weight in zip(shifts, weights, strict=True))
    return logit(risk / weights.sum())
