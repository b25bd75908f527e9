"""The small cases of the sweep of random models. `python -m benchmarks.sweep --seed N` shows any one."""

from copy import copy
from functools import cache
from itertools import count, islice

import numpy as np
import pytest
from scipy.optimize import minimize

import ssanova as ssa
from benchmarks.sweep.excuses import is_separated
from benchmarks.sweep.generator import draw_case
from benchmarks.sweep.judge import judge
from tests.oracle import Oracle

BEYOND_THE_ORACLE = """
    misspecified link offset trend season df max_df by kernel pedigree matern-tuned
    slopes factor-slopes curves sandwich freq_weights ar1 drop qple gcv gacv select smoothing dask
""".split()  # noqa: SIM905

case_of = cache(draw_case)


def first_seeds(how_many, suits):
    return list(islice((seed for seed in count() if suits(case_of(seed))), how_many))


def suits_the_oracle(case, family):
    return (
        case.has(family)
        and 60 <= len(case.data) <= 150
        and len(case.study.columns) <= 3
        and "(" in case.formula
        and not any(map(case.has, BEYOND_THE_ORACLE))
        and not is_separated(case)
    )


CHEAP = first_seeds(160, lambda case: len(case.data) <= 400)
EXACT = [
    *first_seeds(20, lambda case: suits_the_oracle(case, "gaussian")),
    *first_seeds(8, lambda case: suits_the_oracle(case, "bernoulli")),
]


@cache
def outcome(seed):
    verdict = judge(case_of(seed))
    return verdict.faults, verdict.record, verdict.watch.traceback


@pytest.mark.parametrize("seed", CHEAP)
def test_a_random_model_is_fitted_without_fault(seed):
    faults, record, traceback = outcome(seed)
    assert faults == [], f"{record}\n{traceback}"


@pytest.mark.parametrize("misspecified", [False, True])
def test_intervals_cover_the_truth_on_average(misspecified):
    seeds = [seed for seed in CHEAP if case_of(seed).has("misspecified") == misspecified][:80]
    # A fit's coverage has an SD of about 0.1, so the mean of 80 has a standard error near 0.01.
    assert 0.9 < np.mean([outcome(seed)[1]["coverage"] for seed in seeds]) < 0.985


def working(oracle, at):
    """The oracle for the working data of a Bernoulli fit, on which REML chooses the smoothness."""
    linearised = copy(oracle)
    linearised.family, linearised.y, linearised.weights = "gaussian", at.eta + at.score / at.W, at.W
    return linearised


def reml(solution, binary):
    """For binary data the scale is known."""
    misfit, freedom = solution.deviance + solution.penalty, solution.n - len(solution.d)
    return solution.criterion("reml") + binary * (misfit - freedom * np.log(misfit))


def best_optimum(oracle, binary):
    """The lowest REML that descents reach from the best of many starts, none of which is the package's."""
    # At these values a subspace has a prior variance of 1, in units of the noise's.
    units = np.trace(oracle.K, axis1=1, axis2=2) / len(oracle.y)
    roughest = -9 if binary else -16

    def criterion(logs):
        return reml(oracle.fit(units * np.exp(logs)), binary)

    scattered = np.random.default_rng(0).uniform(roughest, 5, (12 * len(units), len(units)))
    starts = [*sorted(scattered, key=criterion)[:3], np.zeros(len(units))]
    bounds, options = [(roughest, 14)] * len(units), {"eps": 1e-4, "ftol": 1e-6}
    descents = [minimize(criterion, start, bounds=bounds, options=options) for start in starts]
    return oracle.fit(units * np.exp(min(descents, key=lambda descent: descent.fun).x))


@pytest.mark.parametrize("seed", EXACT)
def test_a_small_fit_is_the_oracles_best(seed):
    case = case_of(seed)
    options = {name: value for name, value in case.options.items() if name != "smoothness"}
    fit = ssa.fit(case.formula, case.data, smoothness="constant", **options)
    oracle = Oracle(fit.terms, case.data, **options)
    lambdas, binary = fit.smoothing()["lambda"], case.has("bernoulli")
    tuned = working(oracle, oracle.fit(lambdas)) if binary else oracle
    best = best_optimum(tuned, binary)
    # A rise of 0.1 in −2 log-likelihood is a third of a standard error.
    assert reml(tuned.fit(lambdas), binary) - reml(best, binary) < 0.1, str(case)
    mean, error = oracle.fit(1 / best.variances).posterior(case.data)["total"]
    assert np.sqrt(np.mean(((fit.predict(which="linear") - mean) / error) ** 2)) < 1 / 3, str(case)
