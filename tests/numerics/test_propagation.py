"""The variance of a binary family effect, against the exact marginal likelihood."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import ssanova as ssa


def exact_variance(pairs):
    """Maximum likelihood for pairs of siblings, who share half of the variance, by quadrature."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    weights /= weights.sum()
    counts = np.bincount(pairs.sum(axis=1), minlength=3)

    def loss(point):
        chance = expit(point[0] + np.exp(point[1] / 2) * np.add.outer(nodes, nodes) / np.sqrt(2)) @ weights
        return -counts @ np.log([weights @ (chance**k * (1 - chance) ** (2 - k)) for k in range(3)])

    return np.exp(minimize(loss, [0, 0], method="Nelder-Mead").x[1])


@pytest.mark.parametrize("variance", [1.5, 4])
def test_heritability_of_a_binary_trait_is_that_of_maximum_likelihood(variance):
    rng, count = np.random.default_rng(0), 1200
    effects = np.sqrt(variance / 2) * (rng.normal(size=(count, 1)) + rng.normal(size=(count, 2)))
    pairs = (rng.logistic(size=(count, 2)) < effects - 0.5).astype(int)
    family = np.repeat(np.arange(1, count + 1), 2)
    data = pd.DataFrame({"person": np.arange(1, 2 * count + 1), "y": pairs.ravel()})
    pedigree = data.assign(father=10_000 + family, mother=20_000 + family)
    kinship = ssa.Kinship.from_pedigree(pedigree, "person", "father", "mother")
    fit = ssa.fit("y ~ ped(kinship)", data, family="bernoulli", context={"kinship": kinship})
    found, exact = fit.variance_components().iloc[0], exact_variance(pairs)
    assert found["share"] == pytest.approx(exact / (exact + np.pi**2 / 3), abs=0.03)
    assert found["lower"] < exact < found["upper"]
