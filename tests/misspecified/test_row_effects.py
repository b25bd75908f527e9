"""Overdispersed counts of relatives, who have one row each."""

import numpy as np
import pandas as pd
import pytest

import ssanova as ssa

FAMILY = np.repeat(np.arange(150), 4)
PEOPLE = pd.DataFrame({"person": np.arange(1, 601), "father": 1000 + FAMILY, "mother": 2000 + FAMILY})
KIN = ssa.Kinship.from_pedigree(PEOPLE, "person", "father", "mother")


def counts(genetic, residual, seed=0):
    rng = np.random.default_rng(seed)
    effects = np.sqrt(genetic / 2) * (rng.normal(size=150)[FAMILY] + rng.normal(size=600))
    y = rng.poisson(20 * np.exp(effects + rng.normal(0, np.sqrt(residual), 600)))
    return PEOPLE.assign(y=y, mean=20 * np.exp(effects + residual / 2))


def fit(data, more="", **options):
    return ssa.fit(f"y ~ ped(kin){more}", data, family="poisson", context={"kin": KIN}, **options)


def test_overdispersion_is_not_heritable():
    data = counts(0.3, 0.3)
    found, stated = fit(data), fit(data, " + re(person)").variance_components()
    table, means = found.variance_components(), found.predict(interval=True)
    assert table["lower"].iloc[0] < 0.3 < table["upper"].iloc[0]
    np.testing.assert_allclose(table.iloc[0], stated.iloc[0], rtol=0.01)
    np.testing.assert_allclose(table.iloc[1, :3], stated.iloc[1:, :3].sum(), rtol=0.01)
    assert data["mean"].between(means["mean_ci_lower"], means["mean_ci_upper"]).mean() > 0.9
    assert means["mean"].mean() == pytest.approx(data["y"].mean(), rel=0.03)
    assert "each row has an effect" in str(found.summary())
    np.testing.assert_allclose(fit(data, smoothing=found.smoothing()).predict(), means["mean"], rtol=1e-3)
    assert found.random_covariance("person").iloc[0, 0] == pytest.approx(table["variance"].iloc[0])


def test_overdispersion_alone_is_no_family_effect():
    found = fit(counts(0, 0.02))
    assert found.anova()["pvalue"].iloc[0] > 0.05
    assert found.variance_components().loc["residual", "lower"] >= np.log1p(1 / 21)


def test_without_overdispersion_the_model_is_the_classical_one_or_admits_it():
    """A residual variance lies one standard error above zero in about a fifth of such data."""
    fits = [(fit(data), fit(data, scale=1)) for data in (counts(0.3, 0, seed) for seed in range(6))]
    same = [np.allclose(own.predict(), classical.predict(), rtol=0.005) for own, classical in fits]
    assert any(same)
    for (own, classical), is_same in zip(fits, same, strict=True):
        found, expected = (one.variance_components().iloc[0] for one in (own, classical))
        assert is_same or found["lower"] < expected["variance"] < found["upper"]
