"""Simulated data sets, each with one model as ssanova and gss write it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

import ssanova as ssa
from tests.oracle import Oracle


def covariates(rng, n, skewed=False):
    x, z, v = rng.uniform(size=(3, n))
    if skewed:
        x, z = rng.lognormal(0, 0.8, n) / 4, np.round(0.6 * rng.beta(1.2, 4, n) + 0.4 * x, 2)
    columns = {"x": x, "z": z, "v": v, "hour": rng.uniform(0, 24, n), "w": rng.integers(1, 7, n)}
    columns |= {"lat": np.degrees(np.arcsin(rng.uniform(-1, 1, n))), "lon": rng.uniform(-180, 180, n)}
    columns |= {"g": rng.choice(list("abcd"), n, p=[0.4, 0.3, 0.2, 0.1]), "b": rng.choice(["no", "yes"], n)}
    return pd.DataFrame(columns).assign(grade=pd.Categorical(rng.integers(0, 7, n), ordered=True))


def respond(rng, eta, family, weights=1):
    """Responses about a linear predictor whose spread is about 1."""
    mean = np.exp(1 + 0.7 * eta)
    return {
        "gaussian": lambda: eta + rng.normal(0, 0.5 / np.sqrt(weights), len(eta)),
        "bernoulli": lambda: rng.binomial(1, expit(1.3 * eta)),
        "binomial": lambda: rng.binomial(weights, expit(eta)) / weights,
        "poisson": lambda: rng.poisson(mean),
        "gamma": lambda: rng.gamma(4 * weights, mean / (4 * weights)),
        "negative_binomial": lambda: rng.negative_binomial(4, 4 / (4 + mean)),
    }[family]()


WAVE = "sin(6 * x / (0.6 + 0.4 * x))"
ADDITIVE = f"{WAVE} + 6 * (z - 0.5)**2 - 0.5"
CROSSED = f"{ADDITIVE} + sin(4 * x) * cos(5 * z)"


@dataclass(frozen=True)
class Case:
    """`peer` is gss's formula, and `types` the R code for those of its marginals that are not cubic."""

    formula: str
    peer: str = ""
    truth: str = ADDITIVE
    family: str = "gaussian"
    measure: str = "uniform"
    method: str = "reml"
    weights: str | None = None
    types: dict = field(default_factory=dict)
    skewed: bool = False
    n: int = 200
    seed: int = 0
    given: pd.DataFrame | None = None

    @cached_property
    def data(self):
        if self.given is not None:
            return self.given
        rng = np.random.default_rng(self.seed)
        data = covariates(rng, self.n, self.skewed)
        numbers = data.assign(g=data.g.map({"a": 0, "b": 1, "c": -1, "d": 0.5}), b=1.0 * (data.b == "yes"))
        eta = numbers.astype(float).eval(self.truth).to_numpy()
        return data.assign(y=respond(rng, eta, self.family, data.w.to_numpy() if self.weights else 1))

    @cached_property
    def new(self):
        """The rows of the data, then new combinations of their values."""
        rng = np.random.default_rng(1)
        shuffled = self.data.apply(lambda column: column.iloc[rng.permutation(len(column))[:40]].array)
        return pd.concat([self.data, shuffled], ignore_index=True)

    @property
    def alpha(self):
        return {"reml": None, "gcv": 1.4, "gacv": 1.0}[self.method]

    @cached_property
    def model(self):
        options = {"family": self.family, "weights": self.weights, "measure": self.measure}
        return ssa.SSANOVA.from_formula(f"y ~ {self.formula}", self.data, **options)

    @cached_property
    def tuned(self):
        return self.model.fit(self.method, self.alpha, smoothness="constant")

    @cached_property
    def oracle(self):
        return Oracle(self.tuned.terms, self.data, self.family, self.measure, self.weights)

    def at(self, lambdas):
        """Our fit at given smoothing parameters, with the ranks left for it to choose."""
        return self.model.fit(smoothing=self.tuned.smoothing()[["term"]].assign(**{"lambda": lambdas}))


def _splines():
    for measure in ("uniform", "data"):
        for skewed in (False, True):
            shared, name = {"measure": measure, "skewed": skewed}, f"{measure}{', skewed' * skewed}"
            # gss's search for the REML estimate fails on the skewed thin-plate kernels.
            method = "gcv" if skewed and measure == "data" else "reml"
            yield (
                f"additive, {name}",
                Case("s(x) + s(z) + s(v)", "x + z + v", method=method, seed=1, **shared),
            )
            yield f"two-way, {name}", Case("s(x)*s(z)", "x*z", CROSSED, seed=2, **shared)
        three = Case("s(x)*s(z)*s(v)", "x*z*v", f"{CROSSED} * 2 * v", measure=measure, n=150, seed=3)
        yield f"three-way, {measure}", three


def _criteria():
    for seed in (4, 5, 6):
        shared = {"seed": seed, "skewed": seed == 6}
        yield f"GCV {seed}", Case("s(x)*s(z) + s(v)", "x*z + v", CROSSED, method="gcv", n=150, **shared)
        yield f"GACV {seed}", Case("s(x) + s(z)", "x + z", family="bernoulli", method="gacv", n=300, **shared)
    yield "GACV, two-way", Case("s(x)*s(z)", "x*z", CROSSED, "bernoulli", method="gacv", n=250, seed=7)


DAILY = "sin(hour * 0.2618) + 0.5 * cos(hour * 0.7854)"
GLOBE = "sin(lat / 30) + cos(lat / 57.3) * sin(lon / 28.65)"
_PERIODIC, _PLATE = {"hour": 'list("per", c(0, 24))'}, {"x_z": '"tp"'}
CASES = {
    **dict(_splines()),
    **dict(_criteria()),
    "weights": Case("s(x)*s(z)", "x*z", CROSSED, weights="w", seed=8),
    "weights, GCV": Case("s(x) + s(z)", "x + z", weights="w", method="gcv", measure="data", seed=9),
    "two groups": Case("s(x)*b", "x*b", f"{WAVE} + b * cos(7 * x)"),
    "nominal": Case("s(x)*s(g)", "x*g", f"{WAVE} + g * (1 + cos(5 * x))"),
    "ordinal": Case("s(x)*s(grade)", "x*grade", f"{WAVE} + sin(grade / 2) * (1 + cos(4 * x))"),
    "linear": Case('s(x, kind="linear")', "x", WAVE, types={"x": '"linear"'}),
    "linear, two-way": Case('s(x, kind="linear")*s(z)', "x*z", CROSSED, types={"x": '"linear"'}),
    "periodic": Case("s(hour, period=24)*s(x)", "hour*x", f"({DAILY}) * (1 + x) + {WAVE}", types=_PERIODIC),
    "thin plate": Case(
        "s(x, z) + s(v)", "x_z + v", f"{CROSSED} + v * v", measure="data", method="gcv", types=_PLATE
    ),
    "thin plate, two-way": Case("s(x, z)*s(v)", "x_z*v", f"{CROSSED} * 2 * v", measure="data", types=_PLATE),
    "thin plate, 3-d": Case("s(x, z, v)", "x_z_v", f"{CROSSED} * v", measure="data", types={"x_z_v": '"tp"'}),
    "sphere": Case('s(lat, lon, kind="sphere")', "lat_lon", GLOBE, types={"lat_lon": '"sphere"'}),
    "sphere, two-way": Case(
        's(lat, lon, kind="sphere")*b', "lat_lon*b", f"({GLOBE}) * (1 + b)", types={"lat_lon": '"sphere"'}
    ),
    "binomial": Case("s(x) + s(z)", "x + z", family="binomial", method="gacv", weights="w"),
    "poisson": Case("s(x) + s(z)", "x + z", family="poisson", method="gacv"),
    "gamma": Case("s(x) + s(z)", "x + z", family="gamma", method="gacv"),
    "negative binomial": Case("s(x) + s(z)", "x + z", family="negative_binomial", method="gacv"),
}
PROJECTED = {
    f"projection, {family}, {n}": Case("s(x)*s(z)", "x*z", CROSSED, family, method=method, n=n, seed=n)
    for family, method, n in [
        ("gaussian", "gcv", 400),
        ("gaussian", "gcv", 1500),
        ("bernoulli", "gacv", 1200),
        ("poisson", "gacv", 800),
        ("gamma", "gacv", 800),
        ("negative_binomial", "gacv", 800),
    ]
}
