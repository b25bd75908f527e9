"""Kernels given as functions of two objects."""

import pickle
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

import ssanova as ssa


def similarity(first, second):
    """Its diagonal varies, so that a new object's own variance matters."""
    matches = sum(a == b for a, b in zip(first, second, strict=True))
    return 0.6 ** (len(first) - matches) * (1 + list(first).count("A")) * (1 + list(second).count("A"))


_rng = np.random.default_rng(0)
WORDS = pd.unique(np.array(["".join(letters) for letters in _rng.choice(list("ACGT"), (70, 5))], object))
MATRIX = pd.DataFrame([[similarity(a, b) for b in WORDS] for a in WORDS], WORDS, WORDS)
_chosen = _rng.integers(45, size=150)
DATA = pd.DataFrame({"word": WORDS[_chosen], "x": _rng.normal(size=150)})
DATA["y"] = (np.linalg.cholesky(MATRIX) @ _rng.normal(size=len(WORDS)))[_chosen] + _rng.normal(size=150)
NEW = pd.DataFrame({"word": [*WORDS[35:], WORDS[-1], None], "x": 0.7})


def fit(source, data=DATA, formula="y ~ x + kernel(k, id=word)"):
    return ssa.fit(formula, data, context={"k": source})


@cache
def with_matrix(formula="y ~ x + kernel(k, id=word)"):
    return fit(MATRIX, formula=formula).predict(NEW, interval=True)


@pytest.mark.parametrize("formula", ["y ~ x + kernel(k, id=word)", "y ~ s(x)*kernel(k, id='word')"])
def test_it_equals_the_full_matrix_for_old_and_new_objects(formula):
    found = pickle.loads(pickle.dumps(fit(similarity, formula=formula)))
    assert_allclose(found.predict(NEW, interval=True), with_matrix(formula), atol=1e-4)


def test_new_objects_have_the_posterior_of_a_gaussian_process():
    found, new = fit(similarity, formula="y ~ kernel(k, id=word)"), WORDS[45:]
    table = found.predict(pd.DataFrame({"word": new}), interval=True)

    def posterior(log_variance):
        prior = np.exp(log_variance) * MATRIX + 1e6  # The intercept's is flat.
        covariance = prior.loc[DATA["word"], DATA["word"]].to_numpy() + found.scale * np.eye(len(DATA))
        across = prior.loc[new, DATA["word"]].to_numpy()
        weights = np.linalg.solve(covariance, across.T).T
        return weights @ DATA["y"], np.diag(prior.loc[new, new]) - (weights * across).sum(axis=1)

    best = minimize_scalar(lambda v: np.square(posterior(v)[0] - table.iloc[:, 0]).sum(), bounds=(-3, 3))
    mean, variance = posterior(best.x)
    assert_allclose(table.iloc[:, 0], mean, atol=1e-3)
    assert_allclose(table.iloc[:, 1], np.sqrt(variance), rtol=0.02)


@pytest.mark.parametrize("form", [tuple, list, lambda word: np.array(list(word)), "category", "polars"])
def test_objects_of_other_types(form):
    def stored(table):
        if form == "category":
            return table.astype({"word": form})
        words = [list(w) if form == "polars" else form(w) for w in table["word"]]
        return pl.DataFrame({**table, "word": words}) if form == "polars" else table.assign(word=words)

    found = fit(similarity, stored(DATA))
    assert_allclose(found.predict(stored(NEW[:-1]), interval=True), with_matrix()[:-1], atol=1e-4)
    assert "kernel(k" in str(found.summary())
    plt.close(found.plot())


def test_each_pair_is_evaluated_about_once_and_values_are_not_read_as_ids():
    calls = []

    def recorded(first, second):
        calls.append((first, second))
        return first == second

    fit(recorded, DATA.assign(word=[f"{k % 30}" + ".0" * (k % 60 < 30) for k in range(150)]))
    assert {("7.0", "7"), ("7", "7")} <= set(calls)
    assert len(calls) <= 60 * 61 / 2 + 3 * 60


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a, b: 1.0 * (a <= b), "must be symmetric"),
        (lambda a, b: 1.0 * (a != b), "semi-definite"),
        (lambda a, b: np.nan, "gave nan for '"),
        (lambda a, b: None, "gave None"),
        (lambda a, b: np.ones(2), "return one finite number"),
        (lambda a: 1, "raised TypeError.*two values of 'word'"),
        (lambda a, b: 1, "cannot tell the data's objects apart"),
    ],
)
def test_functions_that_are_not_kernels(function, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        fit(function)


def test_the_column_must_be_named_and_not_too_varied():
    with pytest.raises(ssa.SSANOVAError, match="Add id=column"):
        fit(similarity, formula="y ~ kernel(k)")
    with pytest.raises(ssa.SSANOVAError, match="7,000 objects; the limit is 6,000"):
        fit(similarity, pd.DataFrame(np.random.default_rng(0).random((7000, 3)), columns=["word", "x", "y"]))
