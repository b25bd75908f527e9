"""Simulated data for the timings. The column `f` holds the true linear predictor."""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr


def _uniform(rng, n, crossed):
    """Gu and Wahba's four test functions."""
    x = rng.random((4, n))
    bump = 0.2 * x[2] ** 11 * (10 * (1 - x[2])) ** 6 + 10 * (10 * x[2]) ** 3 * (1 - x[2]) ** 10
    f = 2 * np.sin(np.pi * x[0]) + np.exp(2 * x[1]) + bump - 7.8
    return x, (f + crossed * 1.5 * np.cos(2 * np.pi * (x[0] - x[1]))) / 2


def _skewed(rng, n, crossed):
    """Correlated covariates: one rounded, one skewed, one normal and one with twelve values."""
    z = np.sqrt(0.4) * rng.normal(size=n) + np.sqrt(0.6) * rng.normal(size=(4, n))
    x = np.array([(20 + 65 * ndtr(z[0])).round(), 27 * np.exp(0.25 * z[1]), z[2], np.ceil(12 * ndtr(z[3]))])
    f = (
        np.tanh((x[0] - 55) / 8)
        + 2 * np.exp(-(((x[1] - 25) / 6) ** 2))
        + np.sin(2 * x[2])
        + np.sqrt(x[3]) / 2
    )
    return x, f - 2.3 + crossed * np.sin(x[0] / 11) * np.tanh((x[1] - 28) / 5)


def _with_response(rng, x, f, family):
    y = f + rng.normal(size=len(f)) if family == "gaussian" else (rng.random(len(f)) < expit(f)).astype(float)
    return pd.DataFrame({f"x{k}": column for k, column in enumerate(x)} | {"y": y, "f": f})


def four_terms(design, n, crossed, family, seed=0):
    rng = np.random.default_rng(seed)
    return _with_response(rng, *{"uniform": _uniform, "skewed": _skewed}[design](rng, n, crossed), family)


def ten_variables(n, seed=0):
    """Six real main effects and two real interactions."""
    rng = np.random.default_rng(seed)
    x = rng.random((10, n))
    f = sum(np.sin((2 + k) * x[k]) for k in range(6))
    f += np.sin(4 * x[0]) * np.cos(3 * x[1]) + 3 * (x[2] - 0.5) * (x[3] - 0.5)
    return _with_response(rng, x, f, "gaussian")


def three_way(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((3, n))
    f = np.sin(4 * x[0]) + x[1] ** 2 + 2 * np.sin(4 * x[0]) * np.cos(4 * x[1]) * np.sin(1 + 3 * x[2])
    return _with_response(rng, x, f, "gaussian")


def subject_curves(subjects, points=50, seed=0):
    """Each subject has a random level, sine and cosine."""
    rng = np.random.default_rng(seed)
    subject, x = np.repeat(np.arange(subjects), points), np.tile(np.linspace(0, 1, points), subjects)
    level, sine, cosine = 0.3 * rng.normal(size=(3, subjects))[:, subject]
    f = np.sin(3 * x) + level + sine * np.sin(2 * np.pi * x) + cosine * np.cos(2 * np.pi * x)
    y = f + 0.1 * rng.normal(size=len(f))
    return pd.DataFrame({"x": x, "subject": subject, "g": np.where(subject % 2, "a", "b"), "y": y, "f": f})


def with_gaps(eye_study, seed=0):
    """The 2010 talk's experiment: a fifth of the women, all with cholesterol of 250-350, lose covariates."""
    lost = {("sysbp", "bmi", "horm"): 30, ("sysbp", "bmi"): 109, ("sysbp", "horm"): 118}
    lost |= {("sysbp",): 87, ("bmi",): 87, ("horm",): 86}
    data, rng = eye_study.copy(), np.random.default_rng(seed)
    candidates = rng.permutation(data.index[data["chol"].between(250, 350)])
    for columns, count in lost.items():
        chosen, candidates = np.split(candidates, [round(count * len(data) / 2585)])
        for column in columns:
            data[column] = data[column].mask(data.index.isin(chosen))
    return data


def herd(size, seed=0):
    """Ten generations, in which 2% of the males sire all calves. The heritability is about 0.3."""
    rng, count = np.random.default_rng(seed), size // 10
    sire, dam, effect = np.zeros(size, int), np.zeros(size, int), rng.normal(size=size)
    for start in range(count, size, count):
        born, males = slice(start, start + count), np.arange(start - count, start, 2)
        sire[born] = rng.choice(rng.choice(males, max(len(males) // 50, 2), replace=False), count) + 1
        dam[born] = rng.choice(males + 1, count) + 1
        effect[born] = (effect[sire[born] - 1] + effect[dam[born] - 1]) / 2 + effect[born] / np.sqrt(2)
    x = rng.random((3, size))
    f = np.sin(6 * x[0]) + x[1] ** 2 + np.exp(-30 * (x[2] - 0.5) ** 2)
    data = _with_response(rng, x, f + np.sqrt(3 / 7) * effect, "gaussian")
    return data.assign(animal=np.arange(1, size + 1), sire=sire, dam=dam)
