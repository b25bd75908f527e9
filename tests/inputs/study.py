"""A small simulated study with a column of every kind, and what the tests of inputs do with its fits."""

import numpy as np
import pandas as pd
from scipy.special import expit

import ssanova as ssa

FAMILIES = ["gaussian", "bernoulli", "binomial", "poisson", "gamma", "negative_binomial"]
TRIALS = 4


def responses(linear, family, rng):
    """Draws from a family, about this linear predictor."""
    draw = {
        "gaussian": lambda: rng.normal(linear, 0.3),
        "bernoulli": lambda: rng.binomial(1, expit(2 * linear)),
        "binomial": lambda: rng.binomial(TRIALS, expit(linear)) / TRIALS,
        "poisson": lambda: rng.poisson(np.exp(1 + linear)),
        "gamma": lambda: rng.gamma(5, np.exp(linear) / 5),
        "negative_binomial": lambda: rng.negative_binomial(3, 3 / (3 + np.exp(1 + linear))),
    }
    return draw[family]().astype(float)


def relatives(n):
    """The kinship of people 1 to n, who are siblings in fours. Their parents follow from 10,000."""
    people, sibship = np.arange(n) + 1, np.arange(n) // 4
    table = pd.DataFrame({"person": people, "father": 10_000 + sibship, "mother": 20_000 + sibship})
    return ssa.Kinship.from_pedigree(table, "person", "father", "mother")


def study(n=120, family="gaussian", seed=0):
    """`y` depends on x, z, g, flag and subject. A subject has four rows, which are also one sibship."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.uniform(1, 2, n),
            "z": rng.beta(2, 4, n),
            "g": rng.choice(["a", "b", "c"], n, p=[0.5, 0.3, 0.2]),
            "h": rng.choice(["u", "v"], n),
            "flag": rng.integers(0, 2, n).astype(float),
            "w": rng.integers(1, 4, n).astype(float),
            "subject": np.arange(n) // 4 + 1,
            "person": np.arange(n) + 1,
        }
    )
    linear = np.sin(6 * data["x"]) * (1 - 0.6 * (data["g"] == "b")) + data["z"] - 0.4 * data["flag"]
    linear += rng.normal(0, 0.4, n)[data["subject"]]
    return data.assign(y=responses(linear.to_numpy(), family, rng))


DATA = study()
KINSHIP = relatives(len(DATA) + 2)
MODEL = "y ~ s(x)*g + s(z) + flag"


def fit(formula=MODEL, data=DATA, **options):
    """A fit whose formula may name `kinship`, and whatever is in `context`."""
    context = {"kinship": KINSHIP, "pd": pd} | options.pop("context", {})
    return ssa.fit(formula, data, context=context, **options)


def changed(column, value, rows=(3,), data=DATA):
    """The data with another value in some rows of a column."""
    values = data[column].astype(object) if isinstance(value, str) else data[column]
    return data.assign(**{column: values.mask(np.isin(np.arange(len(data)), rows), value)})


# Each public way to evaluate a fit of MODEL at new rows.
AT_NEW_ROWS = {
    "predict": lambda fit, new: fit.predict(new).to_frame(),
    "get_prediction": lambda fit, new: fit.get_prediction(new).summary_frame(),
    "components": lambda fit, new: fit.components(new),
    "scores": lambda fit, new: fit.scores({"all": fit.terms}, new)["all"],
}


def reports(fit, new):
    """The numbers from each public call on a fit of MODEL."""
    tables = [evaluate(fit, new) for evaluate in AT_NEW_ROWS.values()]
    tables += [fit.params, fit.bse, fit.resid, fit.effect("s(x):g").iloc[:, 2:]]
    tables += [fit.difference("x", "g", "a", "b", simultaneous=False).table]
    tables += [fit.dcor({"score": ["s(z)", "flag"]}, permutations=9).table["dcor"]]
    return np.concatenate([table.to_numpy(float).ravel() for table in tables])


def assert_same_fit(first, second, tolerance=1e-4):
    """Two frames of `summary_frame` agree to a share of a standard error."""
    for column in ("mean", "mean_se"):
        gaps = (first[column].to_numpy() - second[column].to_numpy()) / second["mean_se"].to_numpy()
        assert np.abs(gaps).max() <= tolerance, np.abs(gaps).max()
