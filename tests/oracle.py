"""SS-ANOVA the slow and obvious way: closed-form kernels and n x n matrices. It shares no code with ssanova.

The linear predictor is S·d plus a Gaussian process with covariance scale·Σ, Σ = Σ_j K_j/λ_j, and d has a
flat prior. With W the likelihood's curvature, M = Σ + W⁻¹ (Gu and Wahba, 1993).
"""

import itertools
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import null_space
from scipy.spatial.distance import cdist
from scipy.special import expit, gamma, kv, xlogy

from ssanova.support.threads import single_threaded_blas


class Factor(NamedTuple):
    """Unpenalised functions of a frame, and a kernel between two frames. Either may be absent."""

    free: Callable | None = None
    kernel: Callable | None = None
    random: bool = False


def k1(u):
    return u - 0.5


def k2(u):
    return (k1(u) ** 2 - 1 / 12) / 2


def k4(u):
    return (k1(u) ** 4 - k1(u) ** 2 / 2 + 7 / 240) / 24


def matern(distance, nu, length):
    scaled = np.maximum(np.sqrt(2 * nu) * distance / length, 1e-30)
    return 2 ** (1 - nu) / gamma(nu) * scaled**nu * kv(nu, scaled)


def on_sphere(first, second):
    """Wahba's (1981) kernel of order two, from the integral that defines it."""
    (lat1, lon1), (lat2, lon2) = np.radians(first).T[:, :, None], np.radians(second).T
    cosine = np.minimum(np.sin(lat1) * np.sin(lat2) + np.cos(lat1) * np.cos(lat2) * np.cos(lon1 - lon2), 1)
    nodes, weights = np.polynomial.legendre.leggauss(40)
    pairs = zip((nodes + 1) / 2, weights / 2, strict=True)
    integral = sum(w * (1 - h) ** 2 / np.sqrt((1 - h) ** 2 + 2 * h * (1 - cosine)) for h, w in pairs)
    return (integral / 2 - 1 / 6) / (2 * np.pi)


class Factors:
    """The calls of a formula, with each column standing for its own name."""

    def __init__(self, data, uniform, context):
        self.data, self.uniform = data, uniform
        calls = {"s": self.s, "re": self.re, "ped": self.ped, "kernel": self.kernel}
        self.names = {name: name for name in data} | context | calls

    def __call__(self, label, centred):
        if label not in self.data:
            return eval(label, dict(self.names))
        column = self.data[label]
        if pd.api.types.is_numeric_dtype(column):
            return Factor(self.line(label, centred))
        count = column.nunique()
        contrasts = null_space(np.ones((1, count))) * np.sqrt(count)
        return Factor(lambda frame: contrasts[self.codes(frame, label)])

    def codes(self, frame, name):
        return self.data[name].astype("category").cat.categories.get_indexer(frame[name])

    def line(self, name, centred=True):
        x = self.data[name].to_numpy()
        origin = centred * ((x.min() + x.max()) / 2 if self.uniform else x.mean())
        return lambda frame: (frame[[name]].to_numpy() - origin) / np.sqrt(np.mean((x - origin) ** 2))

    def centred(self, kernel, free=None):
        """A kernel, less its least-squares fit over the data on the constant and any `free` functions."""

        def basis(frame):
            return np.column_stack([np.ones(len(frame))] + ([free(frame)] if free else []))

        data, fit = self.data, np.linalg.pinv(basis(self.data))
        inner = fit @ kernel(data, data) @ fit.T

        def projected(a, b):
            left, right = basis(a), basis(b)
            mixed = left @ (fit @ kernel(data, b)) + kernel(a, data) @ fit.T @ right.T
            return kernel(a, b) - mixed + left @ inner @ right.T

        return projected

    def s(self, *names, kind=None, period=None, nu=None, length=None):
        def between(function):
            return lambda a, b: function(a[list(names)].to_numpy(float), b[list(names)].to_numpy(float))

        if kind == "matern":
            return Factor(None, self.centred(between(lambda a, b: matern(cdist(a, b), nu, length))))
        if kind == "sphere":
            return Factor(None, between(on_sphere) if self.uniform else self.centred(between(on_sphere)))
        if len(names) > 1:
            return self.thin_plate(list(names))
        if pd.api.types.is_numeric_dtype(self.data[names[0]]):
            return self.spline(names[0], kind == "linear", period)
        return self.levels(names[0])

    def spline(self, name, linear, period):
        low, width = self.data[name].min(), np.ptp(self.data[name])
        if self.uniform:
            low, width = low - 0.05 * width, 1.1 * width

        def on_unit(function):
            def unit(frame):
                return (frame[name].to_numpy() - low) / (period or width)

            return lambda a, b: function(unit(a)[:, None], unit(b))

        if period:
            kernel = on_unit(lambda u, v: k2((u - v) % 1) if linear else -k4((u - v) % 1))
            return Factor(None, kernel if self.uniform else self.centred(kernel))
        if linear and self.uniform:
            return Factor(None, on_unit(lambda u, v: k1(u) * k1(v) + k2(abs(u - v))))
        if linear:
            return Factor(None, self.centred(on_unit(lambda u, v: -abs(u - v) / 2)))
        line = self.line(name)
        if self.uniform:
            return Factor(line, on_unit(lambda u, v: k2(u) * k2(v) - k4(abs(u - v))))
        return Factor(line, self.centred(on_unit(lambda u, v: abs(u - v) ** 3 / 12), line))

    def thin_plate(self, names):
        points = self.data[names].to_numpy()
        covariance = np.cov(points.T, bias=True)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T

        def planes(frame):
            return (frame[names].to_numpy() - points.mean(axis=0)) @ whitening

        def green(a, b):
            r = cdist(a[names], b[names]) / np.sqrt(covariance.trace())
            return (xlogy(r**2, r) if len(names) == 2 else -r) / (8 * np.pi)

        return Factor(planes, self.centred(green, planes))

    def levels(self, name):
        column = self.data[name].astype("category")
        identity = np.eye(column.nunique())
        penalised = np.diff(identity, axis=0) if column.cat.ordered else identity - identity.mean()
        matrix = np.linalg.pinv(penalised.T @ penalised, rtol=1e-10)
        return Factor(None, lambda a, b: matrix[np.ix_(self.codes(a, name), self.codes(b, name))])

    def re(self, name):
        return Factor(None, lambda a, b: 1.0 * (a[[name]].to_numpy() == b[name].to_numpy()), True)

    def ped(self, phi):
        """`phi` is a frame whose index is named for the column of ids."""
        return Factor(None, _looked_up(2 * phi), True)

    def kernel(self, matrix):
        return Factor(None, self.centred(_looked_up(matrix)))


def _looked_up(matrix):
    return lambda a, b: matrix.loc[a[matrix.index.name], b[matrix.index.name]].to_numpy()


def likelihood(family, y, eta, dispersion=None):
    """Each row's deviance, score, observed information and squared Pearson residual."""
    if family == "gaussian":
        return (y - eta) ** 2, y - eta, np.ones(len(y)), (y - eta) ** 2
    if family in ("bernoulli", "binomial"):
        p, q = expit(eta), expit(-eta)
        return 2 * (xlogy(y, y / p) + xlogy(1 - y, (1 - y) / q)), y - p, p * q, (y - p) ** 2 / (p * q)
    mu = np.exp(eta)
    if family == "poisson":
        return 2 * (xlogy(y, y / mu) - y + mu), y - mu, mu, (y - mu) ** 2 / mu
    if family == "gamma":
        return 2 * (y / mu - 1 - np.log(y / mu)), y / mu - 1, y / mu, (y / mu - 1) ** 2
    excess = 1 + dispersion * mu
    deviance = 2 * (xlogy(y, y / mu) - (y + 1 / dispersion) * np.log((1 + dispersion * y) / excess))
    return deviance, (y - mu) / excess, mu * (1 + dispersion * y) / excess**2, (y - mu) ** 2 / (mu * excess)


class Oracle:
    """A model of the column `y`, from the labels of its terms."""

    def __init__(self, terms, data, family="gaussian", measure="data", weights=None, context=None):
        terms = [term.replace(", correlated=False", "") for term in terms]
        self.data, self.family, self.y = data, family, data["y"].to_numpy(float)
        self.weights = np.ones(len(data)) if weights is None else data[weights].to_numpy(float)
        read, present = Factors(data, measure == "uniform", context or {}), [set(t.split(":")) for t in terms]
        self.terms = {"1": []}
        for term, labels in zip(terms, present, strict=True):
            self.terms[term] = [read(f, labels - {f} in [set(), *present]) for f in term.split(":")]
        # A part takes each factor's kernel (True) or its unpenalised functions (False).
        parts = [
            (term, smooth)
            for term, factors in self.terms.items()
            for smooth in itertools.product(
                *([False] * bool(f.free) + [True] * bool(f.kernel) for f in factors)
            )
        ]
        self.subspaces = [(term, smooth) for term, smooth in parts if any(smooth)]
        self.unpenalised = [term for term, smooth in parts if not any(smooth)]
        self.S, self.K = self.columns(data, self.terms), self.kernels(data, data)

    def columns(self, frame, terms):
        """The unpenalised columns, with zeros for those of other terms."""

        def crossed(columns, factor):
            return (columns[:, :, None] * factor.free(frame)[:, None]).reshape(len(frame), -1)

        ones = np.ones((len(frame), 1))
        return np.hstack([reduce(crossed, self.terms[t], ones) * (t in terms) for t in self.unpenalised])

    def kernels(self, a, b):
        """Each subspace's kernel between two frames."""
        factors = {factor for factors in self.terms.values() for factor in factors}
        known = {(f, True): f.kernel(a, b) for f in factors if f.kernel}
        known |= {(f, False): f.free(a) @ f.free(b).T for f in factors if f.free}
        products = [
            reduce(np.multiply, (known[pair] for pair in zip(self.terms[term], smooth, strict=True)))
            for term, smooth in self.subspaces
        ]
        return np.reshape(products, (-1, len(a), len(b)))

    @single_threaded_blas()  # Its threads only get in the way of the other tests' processes.
    def fit(self, lambdas, dispersion=None):
        random = np.array(
            [any(call in term for call in ("re(", "ped(", "kernel(")) for term, _ in self.subspaces]
        )
        if random.any() and self.family not in ("gaussian", "gamma"):
            return Propagated(self, 1 / np.asarray(lambdas, float), dispersion, random)
        return Solution(self, 1 / np.asarray(lambdas, float), dispersion)


class Solution:
    """The minimiser of deviance + Σ λ_j·J_j, by Newton's method, with its posterior and criteria."""

    def __init__(self, model, variances, dispersion):
        self.model, self.variances = model, variances
        S, y, weights, sigma = model.S, model.y, model.weights, np.tensordot(variances, model.K, 1)
        logged = model.family in ("poisson", "gamma", "negative_binomial")
        eta, step = np.log(y + 0.3 * y.mean()) if logged else np.zeros(len(y)), np.inf
        for _ in range(60):
            deviance, score, curvature, pearson = likelihood(model.family, y, eta, dispersion)
            if step < 1e-6 or (model.family == "gaussian" and step < np.inf):
                break
            working, self.W = eta + score / curvature, weights * curvature
            self.inverse = np.linalg.inv(sigma + np.diag(1 / self.W))
            self.free_covariance = np.linalg.inv(S.T @ self.inverse @ S)
            self.d = self.free_covariance @ S.T @ self.inverse @ working
            self.c = self.inverse @ (working - S @ self.d)
            step, eta = np.abs(working - self.c / self.W - eta).max(), working - self.c / self.W
        else:
            raise RuntimeError("The oracle did not converge.")
        self.eta, self.score, self.deviance = eta, score, weights @ deviance
        # The curvature is linear in the response, so its expectation is its value at the mean.
        self.expected = (
            weights * likelihood(model.family, np.exp(eta), eta, dispersion)[2] if logged else self.W
        )
        self.penalty = self.c @ sigma @ self.c
        solved = self.inverse @ S
        self.hat = 1 - (self.inverse - solved @ self.free_covariance @ solved.T).diagonal() / self.W
        self.edf, self.n = self.hat.sum(), len(y)
        has_scale = model.family in ("gaussian", "gamma")
        self.scale = weights @ pearson / (self.n - self.edf) if has_scale else 1.0

    @single_threaded_blas()
    def posterior(self, new):
        """The means and standard errors of the linear predictor ("total") and of each term."""
        model, found = self.model, {}
        inverse = np.linalg.inv(np.tensordot(self.variances, model.K, 1) + np.diag(1 / self.expected))
        free_covariance = np.linalg.inv(model.S.T @ inverse @ model.S)
        cross, own = model.kernels(new, model.data), model.kernels(new, new).diagonal(axis1=1, axis2=2)
        for label, terms in {"total": list(model.terms), **{t: [t] for t in list(model.terms)[1:]}}.items():
            variances = self.variances * [term in terms for term, _ in model.subspaces]
            k, s = np.tensordot(variances, cross, 1), model.columns(new, terms)
            solved = k @ inverse
            rest = s - solved @ model.S
            variance = variances @ own - (solved * k).sum(1) + (rest @ free_covariance * rest).sum(1)
            found[label] = s @ self.d + k @ self.c, np.sqrt(self.scale * np.maximum(variance, 0))
        return found

    def criterion(self, method, alpha=1.0):
        """REML (Laplace's approximation where needed), GCV or GACV, on the scale of −2 log-likelihood."""
        model, n = self.model, self.n
        if method == "gcv":
            return n * np.log(n * self.deviance / (n - alpha * self.edf) ** 2)
        if method == "gacv":
            assert model.family in ("bernoulli", "binomial")
            covariation = model.weights @ (model.y * expit(-self.eta))
            leverage = model.weights @ (self.hat / self.W)
            return self.deviance + 2 * alpha * covariation * leverage / (model.weights.sum() - self.edf)
        determinants = np.log(self.W).sum() - sum(
            np.linalg.slogdet(matrix)[1] for matrix in (self.inverse, self.free_covariance)
        )
        misfit = self.deviance + self.penalty
        if model.family in ("gaussian", "gamma"):
            misfit = (n - len(self.d)) * np.log(misfit)
        return misfit + determinants


class Propagated(Solution):
    """Expectation propagation from Laplace's solution, by way of each row's cavity."""

    def __init__(self, model, variances, dispersion, random):
        super().__init__(model, variances, dispersion)
        S, sigma, W = model.S, np.tensordot(variances, model.K, 1), self.W
        working, nodes = self.eta + self.c / W, np.linspace(-8, 8, 401)[:, None]
        for _ in range(200):
            inverse = np.linalg.inv(sigma + np.diag(1 / W))
            free_covariance = np.linalg.inv(S.T @ inverse @ S)
            projection = inverse - inverse @ S @ free_covariance @ S.T @ inverse
            self.d, self.c = free_covariance @ S.T @ inverse @ working, projection @ working
            # Leaving a row out of a Gaussian model has a closed form.
            spread = 1 / projection.diagonal() - 1 / W
            centre = working - self.c / projection.diagonal()
            eta = centre + nodes * np.sqrt(spread)
            mass = np.exp(
                -(nodes**2 + model.weights * likelihood(model.family, model.y, eta, dispersion)[0]) / 2
            )
            mean = np.average(eta, 0, mass)
            variance = np.average((eta - mean) ** 2, 0, mass)
            if np.abs(mean - (working - self.c / W)).max() < 1e-6:
                break
            shift = 0.7 * (mean / variance - centre / spread) + 0.3 * W * working
            W = 0.7 * (1 / variance - 1 / spread) + 0.3 * W
            working = shift / W
        else:
            raise RuntimeError("The oracle did not converge.")
        self.expected, total = W, spread + 1 / W
        self.value = working @ self.c - sum(np.linalg.slogdet(m)[1] for m in (inverse, free_covariance))
        self.value -= (2 * np.log(mass.sum(axis=0)) + np.log(total) + (working - centre) ** 2 / total).sum()
        if model.family in ("bernoulli", "binomial"):
            noise, total = np.pi**2 / 3, (variances * random) @ model.K.diagonal(0, 1, 2).mean(axis=1)
            self.value += len(self.d) * np.log(noise + total) + np.log(4 * noise**2 + total**2)

    def criterion(self, method, alpha=1.0):
        assert method == "reml"
        return self.value
