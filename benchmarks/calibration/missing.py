"""QPLE beside complete cases and multiple imputation, all measured against the fit to the full data."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import ssanova as ssa
from benchmarks.calibration.designs import FORMULA, SECOND, Design
from benchmarks.calibration.replication import covered, generators, rms

EYE_FORMULA = "pa ~ s(sysbp)*s(chol) + age + bmi + horm + hist + smoke + snp1 + snp2"
# The 2010 talk's counts. It has 260 subjects who lose one variable, and does not say which.
_PATTERNS = {
    ("sysbp", "bmi", "horm"): 30,
    ("sysbp", "bmi"): 109,
    ("sysbp", "horm"): 118,
    ("sysbp",): 87,
    ("bmi",): 87,
    ("horm",): 86,
}
_IMPUTATIONS = 10
_NHANES_MODELS = {
    "diabetes ~ s(sysbp)*s(chol) + s(age) + s(bmi) + smoke + sex": "bernoulli",
    "diabetes ~ s(age)*s(bmi) + s(income) + s(sysbp) + s(hdl) + education + ethnicity": "bernoulli",
    "sysbp ~ s(age)*sex + s(bmi) + s(chol) + s(income) + smoke": "gaussian",
    "hba1c ~ s(age)*s(bmi) + s(sysbp) + s(income) + education": "gaussian",
}


def with_talks_gaps(data: pd.DataFrame, rng: np.random.Generator, odds: float = 1) -> pd.DataFrame:
    """Delete values of 517 subjects with cholesterol of 250 to 350, drawing cases `odds` times as readily."""
    cases = data["pa"][data["chol"].between(250, 350)]
    eligible = rng.choice(
        cases.index, sum(_PATTERNS.values()), replace=False, p=odds**cases / (odds**cases).sum()
    )
    rng.shuffle(eligible)
    gapped, ends = data.copy(), np.cumsum(list(_PATTERNS.values()))
    for columns, rows in zip(_PATTERNS, np.split(eligible, ends), strict=False):
        gapped.loc[rows, list(columns)] = np.nan
    return gapped


def with_gaps_by_response(data: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Delete a and c, each in about a quarter of the rows, and more often where the response is high."""
    chance = expit(-1.3 + (data["y"] - data["y"].mean()) / data["y"].std())
    return data.assign(**{name: data[name].mask(rng.random(len(data)) < chance) for name in "ac"})


def _eye_study(rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    return ssa.datasets.eye_study(seed=int(rng.integers(2**32)), truth=True)


def qple_eye(replicates: int = 20) -> pd.DataFrame:
    """The 2010 talk's experiment, with a new cohort for each replicate."""
    tables = {
        label: _summarised([_eye_replicate(rng, odds) for rng in generators(("eye", odds), replicates)])
        for label, odds in {"at random": 1, "cases 4 times as readily": 4}.items()
    }
    return pd.concat(tables, names=["deleted"])


def _eye_replicate(rng: np.random.Generator, odds: float) -> pd.DataFrame:
    data = _eye_study(rng)[0]
    gapped = with_talks_gaps(data, rng, odds).drop(columns=["person", "family", *data.filter(like="true_")])
    tables, peak = _methods(EYE_FORMULA, "bernoulli", data, gapped, rng), data["chol"].between(275, 305)
    bump = [(table["mean"] - tables["full data"]["mean"])[peak].mean() for table in tables.values()]
    return _judged(tables, data["true_marginal"]).assign(**{"shift at the bump": bump})


def qple_gaussian(replicates: int = 30) -> pd.DataFrame:
    """The second test function on 500 rows of skewed covariates, whose gaps depend on the response."""
    results = []
    for rng in generators("Gaussian gaps", replicates):
        data = Design("skewed", "gaussian", 500).draw(rng, SECOND)
        gapped = with_gaps_by_response(data[list("yabcd")], rng)
        results.append(_judged(_methods(FORMULA, "gaussian", data, gapped, rng), data["true_linear"]))
    return _summarised(results)


def _methods(
    formula: str, family: str, data: pd.DataFrame, gapped: pd.DataFrame, rng: np.random.Generator
) -> dict[str, pd.DataFrame]:
    """Each method's linear predictor, at every subject's full covariates."""

    def intervals(rows: pd.DataFrame, missing: str = "drop") -> pd.DataFrame:
        return _intervals(ssa.fit(formula, rows, family=family, missing=missing), data)

    return {
        "full data": intervals(data),
        "complete cases": intervals(gapped),
        "multiple imputation": _pooled([intervals(_imputed(gapped, rng)) for _ in range(_IMPUTATIONS)]),
        "QPLE": intervals(gapped, "qple"),
    }


def _intervals(fit: ssa.SSANOVAResults, data: pd.DataFrame, terms: list[str] | None = None) -> pd.DataFrame:
    # Deleted values can lie beyond those that remain, which draws a warning.
    with warnings.catch_warnings(action="ignore", category=ssa.SSANOVAWarning):
        return fit.get_prediction(data, terms, which="linear").summary_frame()


def _judged(tables: dict[str, pd.DataFrame], truth: pd.Series) -> pd.DataFrame:
    rows = {
        method: {
            "distance": rms(table["mean"] - tables["full data"]["mean"]),
            "RMSE": rms(table["mean"] - truth),
            "coverage, %": covered(table, truth),
        }
        for method, table in tables.items()
    }
    return pd.DataFrame(rows).T.rename_axis("method")


def _imputed(gapped: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """One draw of scikit-learn's chained imputation, given the response too."""
    from sklearn.experimental import enable_iterative_imputer  # type: ignore[import-untyped]  # noqa: F401
    from sklearn.impute import IterativeImputer  # type: ignore[import-untyped]

    factors = gapped.select_dtypes("category")
    codes = gapped.assign(
        **{name: column.cat.codes.where(column.notna()) for name, column in factors.items()}
    )
    imputer = IterativeImputer(
        sample_posterior=True, skip_complete=True, random_state=int(rng.integers(2**32))
    )
    filled = pd.DataFrame(imputer.fit_transform(codes), gapped.index, gapped.columns)
    for name, column in factors.items():
        nearest = filled[name].round().clip(0, len(column.cat.categories) - 1).astype(int)
        filled[name] = pd.Categorical.from_codes(nearest, dtype=column.dtype)
    return filled


def _pooled(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Rubin's rules."""
    means, errors = (pd.concat([table[name] for table in tables], axis=1) for name in ("mean", "mean_se"))
    mean = means.mean(axis=1)
    reach = 1.96 * np.sqrt((errors**2).mean(axis=1) + (1 + 1 / len(tables)) * means.var(axis=1))
    return pd.DataFrame({"mean": mean, "mean_ci_lower": mean - reach, "mean_ci_upper": mean + reach})


def _summarised(results: list[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(results).groupby("method", sort=False).mean()
    distances = pd.DataFrame([result["distance"] for result in results]).drop(columns="full data")
    ratio = distances["QPLE"].mean() / distances.mean()
    error = (distances * ratio).sub(distances["QPLE"], axis=0).sem() / distances.mean()
    table.insert(1, "QPLE's over it", ratio.drop("QPLE"))
    table.insert(2, "SE of ratio", error.drop("QPLE"))
    return table


def qple_random(replicates: int = 12) -> pd.DataFrame:
    """QPLE with `re` or `ped`, whose likelihood is approximate. The fit is judged without its random term."""
    designs = {"`re`, Gaussian, variance 1": _grouped, "`ped`, eye study, variance 12": _related}
    tables = {label: pd.concat(map(draw, generators(label, replicates))) for label, draw in designs.items()}
    return pd.concat(tables, names=["design", "method"]).groupby(["design", "method"], sort=False).mean()


def _grouped(rng: np.random.Generator) -> pd.DataFrame:
    data = Design("skewed", "gaussian", 500).draw(rng, SECOND).assign(g=np.arange(500) // 5)
    data["y"] += rng.normal(size=100)[data["g"]]
    formula = "y ~ s(a) + s(b) + s(c) + s(d) + re(g)"
    data["y"] -= data["true_a_b"]
    return _with_random(
        formula, data, with_gaps_by_response(data, rng), data["true_linear"] - data["true_a_b"]
    )


def _related(rng: np.random.Generator) -> pd.DataFrame:
    data, pedigree = _eye_study(rng)
    context = {"kinship": ssa.Kinship.from_pedigree(pedigree, "person", "father", "mother")}
    formula, gapped = EYE_FORMULA + " + ped(kinship)", with_talks_gaps(data, rng)
    truth = data["true_linear"] - data["true_ped"]
    return _with_random(formula, data, gapped, truth, family="bernoulli", context=context)


def _with_random(
    formula: str, data: pd.DataFrame, gapped: pd.DataFrame, truth: pd.Series, **options: Any
) -> pd.DataFrame:
    fits = {
        "full data": ssa.fit(formula, data, **options),
        "complete cases": ssa.fit(formula, gapped, **options),
        "QPLE": ssa.fit(formula, gapped, missing="qple", **options),
    }
    tables = {method: _intervals(fit, data, ["1", *fit.terms[:-1]]) for method, fit in fits.items()}
    variances = {method: fit.variance_components()["variance"] for method, fit in fits.items()}
    return _judged(tables, truth).join(pd.DataFrame(variances).T.set_axis(["variance", "residual"], axis=1))


def qple_nhanes() -> pd.DataFrame:
    """Real gaps: whether QPLE converges by default, and the rows that it keeps."""
    data, rows = ssa.datasets.nhanes(), []
    for formula, family in _NHANES_MODELS.items():
        complete, qple = (ssa.fit(formula, data, family=family, missing=rule) for rule in ("drop", "qple"))
        rows.append((f"`{formula}`", int(complete.nobs), int(qple.nobs), qple.converged))
    return pd.DataFrame(rows, columns=["model", "complete rows", "QPLE's rows", "converged"])
