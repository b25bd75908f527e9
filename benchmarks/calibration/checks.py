"""How often each row of `check()` fires: on sound models, and on plain violations."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

import ssanova as ssa
from benchmarks.calibration.replication import generators
from ssanova.support.arrays import Array
from ssanova.support.errors import collected_warnings

Generator = np.random.Generator


class Case(NamedTuple):
    """`response` is drawn from the linear predictor and the table, to which it may add columns."""

    response: Callable[[Generator, Array, pd.DataFrame], Any]
    options: dict[str, Any] = {}  # noqa: RUF012
    formula: str = "y ~ s(x) + s(z) + g"
    rows: int = 400

    def draw(self, rng: Generator) -> pd.DataFrame:
        rows = np.arange(self.rows)
        data = pd.DataFrame({"x": rng.random(self.rows), "z": rng.random(self.rows), "t": rows})
        data = data.assign(g=rng.choice(["a", "b", "c"], self.rows), subject=rows // 8, visit=rows % 8)
        data["trials"] = rng.integers(5, 30, self.rows)
        linear = 0.8 * np.sin(2 * np.pi * data["x"]) + data["z"] + 0.3 * (data["g"] == "b") - 0.6
        return data.assign(y=self.response(rng, linear.to_numpy(), data))

    def fit(self, data: pd.DataFrame) -> ssa.SSANOVAResults:
        with collected_warnings():
            return ssa.fit(self.formula, data, **self.options)


def _normal(rng: Generator, linear: Array, _: Any = None) -> Array:
    return rng.normal(linear, 0.5)


def _counts(mean: float, dispersion: float = 0, zeros: float = 0) -> Callable[..., Array]:
    def draw(rng: Generator, linear: Array, _: Any = None) -> Array:
        frailty = rng.gamma(1 / dispersion, dispersion, len(linear)) if dispersion else 1
        return rng.poisson(mean * np.exp(linear) * frailty) * (rng.random(len(linear)) >= zeros)

    return draw


def _binary(rng: Generator, linear: Array, _: Any = None) -> Array:
    return rng.binomial(1, expit(1.5 * linear))


def _beta_binomial(rng: Generator, linear: Array, data: pd.DataFrame) -> Array:
    """With 2.5 times the binomial's variance."""
    size = (data["trials"] - 1) / 1.5 - 1
    return (
        rng.binomial(data["trials"], rng.beta(size * expit(linear), size * expit(-linear))) / data["trials"]
    )


def _subjects(draw: Callable[..., Array]) -> Callable[..., Array]:
    return lambda rng, linear, data: draw(rng, linear + rng.normal(0, 0.7, len(data))[data["subject"]])


def _series(rng: Generator, shape: Any, correlation: float = 0.6) -> Array:
    """Stationary, along the last axis, with SD 0.5."""
    noise = rng.normal(0, 0.5, shape)
    noise[..., 1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise).ravel()


def _trend(rng: Generator, _: Array, data: pd.DataFrame) -> Array:
    return np.sin(6 * data["t"] / len(data)) + _series(rng, len(data))


def _tied_z(shape: Callable[[Any], Any], noise: float) -> Callable[..., Array]:
    def draw(rng: Generator, _: Array, data: pd.DataFrame) -> Array:
        data["z"] = shape(data["x"]) + rng.normal(0, noise, len(data))
        return _normal(rng, np.sin(2 * np.pi * data["x"]) + data["z"])

    return draw


def _with_outliers(rng: Generator, linear: Array, _: Any) -> Array:
    return _normal(rng, linear) + 3.5 * (np.arange(len(linear)) % 150 == 7)


_POISSON, _NEGATIVE, _BERNOULLI = ({"family": name} for name in ("poisson", "negative_binomial", "bernoulli"))
_BINOMIAL, _MIXED = {"family": "binomial", "weights": "trials"}, "y ~ s(x) + s(z) + g + re(subject)"
SOUND = {
    "gaussian, 60 rows": Case(_normal, rows=60),
    "gaussian": Case(_normal),
    "gaussian, 5,000 rows": Case(_normal, rows=5000),
    "gaussian, a factor alone": Case(lambda r, f, _: _normal(r, 0 * f), formula="y ~ g"),
    "gaussian, interaction": Case(_normal, formula="y ~ s(x)*s(z) + g"),
    "gaussian, weights": Case(lambda r, f, d: r.normal(f, 2 / np.sqrt(d["trials"])), {"weights": "trials"}),
    "gaussian, x and z correlated 0.7": Case(_tied_z(np.asarray, 0.29)),
    "gaussian, re()": Case(_subjects(_normal), formula=_MIXED),
    "gaussian, re() of pairs": Case(
        lambda r, f, d: _normal(r, f + r.normal(0, 0.7, len(f))[d["t"] // 2]),
        formula="y ~ s(x) + z + g + re(t // 2)",
    ),
    "gaussian, ar1=": Case(_trend, {"ar1": "t"}, "y ~ s(t)"),
    "bernoulli": Case(_binary, _BERNOULLI),
    "binomial": Case(lambda r, f, d: r.binomial(d["trials"], expit(f)) / d["trials"], _BINOMIAL),
    "poisson, mean 0.2": Case(_counts(0.2), _POISSON),
    "poisson, mean 5": Case(_counts(5), _POISSON),
    "poisson, re()": Case(_subjects(_counts(3)), _POISSON, _MIXED),
    "poisson, re() of rows": Case(
        lambda r, f, _: _counts(5)(r, r.normal(f, 0.5)), _POISSON, "y ~ s(x) + z + g + re(t)"
    ),
    "quasipoisson": Case(lambda r, f, _: r.poisson(r.gamma(2.5 * np.exp(f), 2)), {"family": "quasipoisson"}),
    "quasibinomial": Case(_beta_binomial, _BINOMIAL | {"family": "quasibinomial"}),
    "negative binomial": Case(_counts(5, 0.5), _NEGATIVE),
    "gamma": Case(lambda r, f, _: r.gamma(2, np.exp(f) / 2), {"family": "gamma"}),
}
VIOLATIONS = {
    ("dispersion", "negative binomial counts, scale=1"): Case(_counts(5, 0.3), _POISSON | {"scale": 1}),
    ("dispersion", "negative binomial counts as poisson"): Case(_counts(5, 0.3), _POISSON),
    ("dispersion", "beta-binomial as binomial"): Case(_beta_binomial, _BINOMIAL),
    ("dispersion", "half the variance of poisson"): Case(lambda r, f, _: r.binomial(20, expit(f)), _POISSON),
    ("zeros", "25% more, as poisson"): Case(_counts(5, zeros=0.25), _POISSON),
    ("zeros", "25% more, as negative binomial"): Case(_counts(8, 0.1, 0.25), _NEGATIVE),
    ("zeros", "a gaussian response cut at zero"): Case(lambda r, f, _: np.maximum(_normal(r, f + 0.5), 0)),
    ("equal variance", "SD triples along z"): Case(lambda r, f, d: r.normal(f, 0.3 + 0.6 * d["z"])),
    ("equal variance", "SD doubles in a group"): Case(
        lambda r, f, d: r.normal(f, 0.4 + 0.4 * (d["g"] == "a"))
    ),
    ("equal variance", "gamma as gaussian"): Case(lambda r, f, _: r.gamma(8, np.exp(f) / 8)),
    ("tails", "Student's t, 3 df"): Case(lambda r, f, _: f + 0.3 * r.standard_t(3, len(f))),
    ("tails", "log-normal as gaussian"): Case(lambda r, f, _: np.exp(_normal(r, f))),
    ("outliers", "three rows off by 7 SD"): Case(_with_outliers),
    ("outliers", "one count of 60, mean 5"): Case(
        lambda r, f, d: _counts(5)(r, f) + 60 * (d["t"] == 7), _POISSON
    ),
    ("serial correlation", "AR(1) 0.6 about s(t)"): Case(_trend, formula="y ~ s(t)"),
    ("serial correlation", "AR(1) 0.6 in row order"): Case(lambda r, f, _: f + _series(r, len(f))),
    ("serial correlation", "AR(1) 0.6 within subjects"): Case(
        lambda r, f, _: f + _series(r, (len(f) // 8, 8)), formula=_MIXED + " + visit"
    ),
    ("serial correlation", "counts with a latent AR(1)"): Case(
        lambda r, f, _: _counts(8)(r, f + _series(r, len(f))), _NEGATIVE
    ),
    ("concurvity", "z is x plus noise, r = 0.97"): Case(_tied_z(np.asarray, 0.07)),
    ("concurvity", "z is a parabola in x"): Case(_tied_z(lambda x: 4 * (x - 0.5) ** 2, 0.07)),
}
CAPPED = Case(lambda r, f, _: r.normal(0, 1, len(f)).cumsum(), formula="y ~ s(t)", rows=3000)


def _failures(label: object, case: Case, replicates: int) -> pd.DataFrame:
    checks = (case.fit(case.draw(rng)).check() for rng in generators(("check", label), replicates))
    return pd.DataFrame([~table["ok"] for table in checks])


def false_alarms(replicates: int = 300) -> pd.DataFrame:
    """The percentage of sound models on which any row of `check()` fires, and the row that fires most."""
    rows = {}
    for label, case in SOUND.items():
        failed = _failures(label, case, replicates)
        rates = 100 * failed.mean()
        rows[label] = 100 * failed.any(axis=1).mean(), rates.idxmax() if rates.any() else "", rates.max()
    return pd.DataFrame(rows, ["any row, %", "commonest", "its rate, %"]).T.rename_axis("model")


def true_alarms(replicates: int = 200) -> pd.DataFrame:
    """The percentage of violations on which their own row fires. The rank's slow fits get a tenth as many."""
    rates = {label: _failures(label, case, replicates)[label[0]].mean() for label, case in VIOLATIONS.items()}
    rates["rank", "a random walk of 3,000 steps"] = _failures("rank", CAPPED, -(-replicates // 10))[
        "rank"
    ].mean()
    return (100 * pd.Series(rates)).rename_axis(["row", "violation"]).to_frame("fires, %")
