"""Options of a fit and accidents of data. Each changes a case in place, in the order of the table."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.sweep.case import Case
from benchmarks.sweep.features import Feature
from benchmarks.sweep.responses import FAMILIES

_CLUSTER_SIZE, _CLUSTER_SHIFT = 5, 0.7


def _setting(**options: Any) -> Callable[[Case], None]:
    return lambda case: case.options.update(options)


def _noise_sd(case: Case) -> float:
    return (case.data["y"] - case.data["true_mean"]).std()


def _clusters(case: Case) -> None:
    """A shift of mean zero is shared within a cluster, so the truth stays the marginal mean."""
    data, (low, high) = case.data, case.family.support
    data["cluster"] = data.index // _CLUSTER_SIZE
    room = np.minimum(data["true_mean"] - low, high - data["true_mean"]).clip(upper=_noise_sd(case))
    shifts = case.study.rng.uniform(-_CLUSTER_SHIFT, _CLUSTER_SHIFT, len(data))
    data["drawn_mean"] += room * shifts[data["cluster"]]
    data["y"] = case.responses()
    case.design_effect *= 1 + _CLUSTER_SIZE * _CLUSTER_SHIFT**2 / 3
    case.options["cluster"] = "cluster"


def _precision_weights(case: Case) -> None:
    """Each response is the mean of as many draws as its weight."""
    weights = case.study.rng.integers(1, 7, len(case.data))
    total = sum(case.responses() * (draw < weights) for draw in range(weights.max()))
    case.data = case.data.assign(w=weights, y=total / weights)
    case.options["weights"] = "w"


def _frequency_weights(case: Case) -> None:
    """Rows are observed several times, as coarsely as records are, and equal ones are tallied."""
    step = _noise_sd(case) / 2
    case.data = case.data.loc[case.data.index.repeat(case.study.rng.integers(1, 5, len(case.data)))]
    y = case.responses()
    if case.has("gaussian"):
        y = step * np.round(y / step)
    if case.has("gamma"):
        y = np.exp(np.log(y).round(1))
    data = case.data.assign(y=y).reset_index(drop=True)
    data["count"] = data.groupby(["origin", "y"])["y"].transform("size")
    case.data = data.drop_duplicates(["origin", "y"])
    case.options["freq_weights"] = "count"


def _sampling_weights(case: Case) -> None:
    """Low responses may be sampled less often, so that an unweighted fit is biased."""
    data, rng = case.data, case.study.rng
    low_chance, waiting = rng.choice([1, 0.4]), np.ones(len(data), bool)
    while waiting.any():
        data["y"] = np.where(waiting, case.responses(), data["y"])
        chance = np.where(data["y"] < data["true_mean"], low_chance, 1)
        waiting &= rng.random(len(data)) > chance
    weights = rng.choice([1, 5, 20_000]) * rng.lognormal(0, 0.6, len(data)) / chance
    data["survey"] = weights
    case.design_effect *= np.mean(weights**2) / weights.mean() ** 2
    case.options["sampling_weights"] = "survey"


def _serial_errors(case: Case, across: bool = False) -> None:
    data, subject = case.data, None if across else case.study.subject
    # Each series is long enough to hold about 15 independent rows.
    correlation = min(case.study.rng.choice([-0.4, 0, 0.3, 0.6, 0.9]), (len(data) - 15) / (len(data) + 15))
    root = np.sqrt(data["w"]) if case.has("weights") else 1
    errors = np.array((data["y"] - data["true_mean"]) * root)
    continuing = data[subject].diff() == 0 if subject else data.index > 0
    for row in np.flatnonzero(continuing):
        errors[row] = correlation * errors[row - 1] + np.sqrt(1 - correlation**2) * errors[row]
    case.data = data.assign(y=data["true_mean"] + errors / root, time=data.index)
    case.design_effect *= max(1, (1 + correlation) / (1 - correlation))
    case.options["ar1"] = (subject, "time") if subject else "time"


def _other_units(case: Case) -> None:
    unit, origin = case.study.rng.choice([1e-5, 1e4]), case.study.rng.choice([0, 1e4])
    case.data[["y", "true_mean"]] = unit * (case.data[["y", "true_mean"]] + origin)


def _wild_count(case: Case) -> None:
    case.data.loc[case.study.rng.choice(case.data.index), "y"] = np.ceil(10 * case.data["y"].max())


def _duplicates(case: Case) -> None:
    """A bootstrap resample, or a table that a join has doubled."""
    rng, n = case.study.rng, len(case.data)
    rows = np.sort(rng.integers(0, n, n)) if rng.random() < 0.6 else np.tile(np.arange(n), 2)
    case.data = case.data.iloc[rows].reset_index(drop=True)
    case.design_effect *= 2


def _gaps(case: Case, rule: str) -> None:
    rng = case.study.rng
    for name, share in [("y", 0.02), *((name, 0.08) for name in case.study.covariates[:2])]:
        case.data[name] = case.data[name].mask(rng.random(len(case.data)) < share)
    case.options["missing"] = rule


def _helpful_column(case: Case) -> None:
    """A complete column outside the formula, which tells of the first covariate."""
    ranks = case.data[(case.study.covariates or ["origin"])[0]].rank(pct=True).fillna(0.5)
    case.data["helpful"] = ranks + case.study.rng.normal(0, 0.3, len(ranks))
    case.options["qple_given"] = ["helpful"]


def _one_series(case: Case) -> None:
    """Two columns name one series, which runs through all the subjects."""
    _serial_errors(case, across=True)
    case.data = case.data.assign(site=0, run=0)
    case.options["ar1"] = (["site", "run"], "time")


def _left_to_the_judge(case: Case) -> None:
    """These change how the model is fitted, and not the model or its data."""


_NOT_GAUSSIAN = " ".join(name for name in FAMILIES if name != "gaussian")
_WRONG = "misspecified"
OPTIONS = {
    "cluster": Feature(0.04, _clusters, f"sandwich in-memory {_WRONG}", never="random", least_rows=150),
    "robust": Feature(0.04, _setting(cov_type="robust"), "sandwich", never="random sandwich", least_rows=60),
    "weights": Feature(0.12, _precision_weights, "weighted", never="bernoulli proportions"),
    "freq_weights": Feature(0.04, _frequency_weights, "weighted", never="weighted", most_rows=9000),
    "sampling_weights": Feature(
        0.06, _sampling_weights, f"weighted sandwich {_WRONG}", never="weighted random", least_rows=100
    ),
    "ar1": Feature(
        0.12, _serial_errors, "in-memory", "gaussian", "sandwich freq_weights pedigree crossed link"
    ),
    "series-across-groups": Feature(
        0.05,
        _one_series,
        "in-memory ar1",
        "re",
        "ar1 sandwich freq_weights pedigree link " + _NOT_GAUSSIAN,
        0,
        1400,
    ),
    "units": Feature(0.15, _other_units, only="default-identity", never="offset"),
    "wild-count": Feature(0.06, _wild_count, f"{_WRONG} overdispersed", "counts negative_binomial", "rough"),
    "duplicates": Feature(0.04, _duplicates, _WRONG, never="ar1 freq_weights", least_rows=60, most_rows=9000),
    "drop": Feature(0.1, lambda case: _gaps(case, "drop"), least_rows=50),
    "qple": Feature(
        0.05,
        lambda case: _gaps(case, "qple"),
        "in-memory",
        "gaussian bernoulli",
        "drop ar1 sandwich log",
        60,
        1400,
    ),
    "qple_given": Feature(0.25, _helpful_column, only="qple"),
    "scale": Feature(0.15, _setting(scale=1), only="poisson binomial", never=_WRONG),
    "measure": Feature(0.1, _setting(measure="uniform")),
    "gcv": Feature(0.08, _setting(method="gcv"), only="gaussian"),
    "gacv": Feature(0.06, _setting(method="gacv"), never="gaussian"),
    "constant": Feature(0.2, _setting(smoothness="constant")),
    "select": Feature(0.08, _setting(select=True)),
    "smoothing": Feature(0.05, _left_to_the_judge),
    "dask": Feature(0.015, _left_to_the_judge, never="in-memory"),
}
