"""Families, links, and simulated noise about a true mean, as the family assumes it or otherwise."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit, ndtr
from scipy.stats import rankdata

from benchmarks.sweep.features import Feature


class Family(NamedTuple):
    name: str
    variance: Callable[[np.ndarray, float], np.ndarray]
    dispersions: tuple[float, ...] = (1,)
    support: tuple[float, float] = (0, np.inf)


class Link(NamedTuple):
    """The linear predictor has SD `spread` about one of `centres`. A default link has no name."""

    inverse: Callable[[np.ndarray], np.ndarray]
    centres: tuple[float, ...]
    spread: float
    name: str | None = None


class Law(NamedTuple):
    """What the rows' responses are drawn from."""

    rng: Generator
    mean: np.ndarray
    trials: np.ndarray
    dispersion: float


def _counts(name: str) -> Family:
    return Family(name, lambda mean, _: mean, (2, 4, 10))


def _proportions(name: str) -> Family:
    return Family(name, lambda mean, _: mean * (1 - mean), (0.03, 0.1, 0.3), (0, 1))


def _mixed_poisson(law: Law, squared_cv: float | np.ndarray) -> np.ndarray:
    return law.rng.poisson(law.rng.gamma(1 / squared_cv, law.mean * squared_cv))


def _binomial(law: Law) -> np.ndarray:
    return law.rng.binomial(law.trials, law.mean) / law.trials


def _beta(law: Law) -> np.ndarray:
    size = 1 / law.dispersion - 1
    return law.rng.beta(size * law.mean, size * (1 - law.mean))


def _extra_zeros(law: Law) -> np.ndarray:
    return law.rng.poisson(law.mean / 0.7) * (law.rng.random(len(law.mean)) < 0.7)


def _student(law: Law) -> np.ndarray:
    return law.mean + np.sqrt(law.dispersion / 3) * law.rng.standard_t(3, len(law.mean))


def _unequal(law: Law) -> np.ndarray:
    return law.rng.normal(law.mean, np.sqrt(law.dispersion) * 4 ** (rankdata(law.mean) / len(law.mean) - 0.5))


def _log_normal(law: Law) -> np.ndarray:
    variance = np.log1p(law.dispersion)
    return law.rng.lognormal(np.log(law.mean) - variance / 2, np.sqrt(variance))


def _gamma(law: Law) -> np.ndarray:
    return law.rng.gamma(1 / law.dispersion, law.mean * law.dispersion)


_GAUSSIAN = Family("gaussian", lambda mean, _: np.ones_like(mean), (0.01, 0.09, 0.5, 2), (-np.inf, np.inf))
_NEGATIVE_BINOMIAL = Family("negative_binomial", lambda mean, a: mean + a * mean**2, (0.01, 0.3, 1, 3))

FAMILIES = {
    "gaussian": Feature(42, _GAUSSIAN),
    "bernoulli": Feature(14, _proportions("bernoulli"), least_rows=60),
    "binomial": Feature(8, _proportions("binomial"), "proportions"),
    "quasibinomial": Feature(2, _proportions("quasibinomial"), "proportions"),
    "poisson": Feature(15, _counts("poisson"), "counts"),
    "quasipoisson": Feature(3, _counts("quasipoisson"), "counts"),
    "gamma": Feature(8, Family("gamma", lambda mean, _: mean**2, (0.05, 0.3, 1, 3))),
    "negative_binomial": Feature(8, _NEGATIVE_BINOMIAL),
}

_BINARY = "bernoulli binomial"
LINKS = {
    "default-identity": Feature(1, Link(lambda eta: eta, (0, 5), 1), only="gaussian"),
    "default-logit": Feature(1, Link(expit, (0, -0.7, -1.7), 1), only="bernoulli proportions"),
    "default-log": Feature(1, Link(np.exp, (0, 1.5, 3, 6), 0.6), only="counts gamma negative_binomial"),
    "probit": Feature(0.08, Link(ndtr, (0, -0.7), 0.6, "probit"), "link", _BINARY),
    "cloglog": Feature(
        0.08, Link(lambda eta: -np.expm1(-np.exp(eta)), (-1,), 0.6, "cloglog"), "link", _BINARY
    ),
    "log": Feature(0.05, Link(np.exp, (1.6,), 0.25, "log"), "link", "gaussian"),
    "sqrt": Feature(0.1, Link(np.square, (3, 8), 0.5, "sqrt"), "link", "poisson"),
    "inverse": Feature(0.12, Link(np.reciprocal, (1,), 0.15, "inverse"), "link", "gamma"),
    "identity": Feature(0.12, Link(lambda eta: eta, (10,), 1.5, "identity"), "link", "gamma"),
}

_WRONG, _SPREAD = "misspecified", "misspecified overdispersed"
NOISES = {
    "normal-noise": Feature(
        7, lambda law: law.rng.normal(law.mean, np.sqrt(law.dispersion)), only="gaussian"
    ),
    "t-tails": Feature(1.5, _student, _WRONG, "gaussian"),
    "unequal-variance": Feature(1.5, _unequal, _WRONG, "gaussian"),
    "binary-noise": Feature(1, _binomial, only="bernoulli"),
    "binomial-noise": Feature(6, _binomial, "trials", "proportions"),
    "beta-binomial": Feature(
        3, lambda law: _binomial(law._replace(mean=_beta(law))), f"{_SPREAD} trials", "proportions"
    ),
    "continuous-proportions": Feature(1, _beta, _SPREAD, "proportions"),
    "poisson-noise": Feature(6, lambda law: law.rng.poisson(law.mean), only="counts"),
    "scaled-variance": Feature(
        1.5, lambda law: _mixed_poisson(law, (law.dispersion - 1) / law.mean), _SPREAD, "counts"
    ),
    "quadratic-variance": Feature(
        1.5, lambda law: _mixed_poisson(law, law.dispersion / 20), _SPREAD, "counts"
    ),
    "extra-zeros": Feature(1.5, _extra_zeros, _SPREAD, "counts negative_binomial"),
    "negative-binomial-noise": Feature(
        10, lambda law: _mixed_poisson(law, law.dispersion), only="negative_binomial"
    ),
    "gamma-noise": Feature(5, _gamma, only="gamma"),
    "log-normal-noise": Feature(1, _log_normal, _WRONG, "gamma"),
}
