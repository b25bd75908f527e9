import numpy as np
import pandas as pd
import pytest
from scipy.sparse import triu
from scipy.special import expit

from ssanova import datasets
from ssanova.pedigree import Kinship
from ssanova.support.errors import SSANOVAError

cohorts = pytest.mark.parametrize("simulate", [datasets.mortality, datasets.eye_study])


def kinship_of_subjects(data, pedigree):
    kinship = Kinship.from_pedigree(pedigree, "person", "father", "mother")
    return kinship.subset(kinship.ids.get_indexer(data["person"]))


def resemblance(values, kinship):
    """The slope of relatives' standardised products on 2φ, which estimates the heritability."""
    pairs = triu(2 * kinship.matrix, 1, format="coo")
    z = np.asarray((values - values.mean()) / values.std())
    return pairs.data @ (z[pairs.row] * z[pairs.col]) / (pairs.data @ pairs.data)


@cohorts
@pytest.mark.parametrize("n", [1, 7, 3000])
def test_shape_and_pedigree(simulate, n):
    data, pedigree = simulate(n)
    assert len(data) == data["person"].nunique() == n
    assert data.notna().all(axis=None)
    assert data["person"].isin(pedigree["person"]).all()
    assert pedigree[["father", "mother"]].stack().dropna().isin(pedigree["person"]).all()
    assert set(pedigree["father"].dropna()).isdisjoint(pedigree["mother"].dropna())
    assert data.groupby(kinship_of_subjects(data, pedigree).families)["family"].nunique().max() == 1


@cohorts
def test_seed_decides_and_truth_only_adds_columns(simulate):
    plain, full = simulate(200)[0], simulate(200, truth=True)[0]
    pd.testing.assert_frame_equal(plain, full.loc[:, ~full.columns.str.startswith("true_")])
    assert not plain.equals(simulate(200, seed=1)[0])
    parts = full.filter(regex="^true_(?!linear|marginal)")
    np.testing.assert_allclose(parts.sum(axis=1), full["true_linear"])
    assert full["true_bmi"].mean() == pytest.approx(0, abs=1e-12)
    assert full["true_smoke"].unique().sum() == pytest.approx(0, abs=1e-12)


@cohorts
@pytest.mark.parametrize("n", [0, 2.5, "9", 10**9])
def test_bad_size(simulate, n):
    with pytest.raises(SSANOVAError, match="n must be an integer"):
        simulate(n)


def test_mortality_follows_its_documented_truth():
    data, pedigree = datasets.mortality(100_000, truth=True)
    kinship = kinship_of_subjects(data, pedigree)
    residual = data["deathage"] - data["true_linear"]
    assert (data["deathage"] > data["baseage"]).all()
    assert (residual.mean(), residual.var()) == pytest.approx((0, 9), abs=0.2)
    assert data["true_ped"].var() == pytest.approx(6, rel=0.04)
    assert resemblance(residual + data["true_ped"], kinship) == pytest.approx(0.4, abs=0.04)
    for column in ["edu", "bmi", "true_smoke", "true_diabetes", "true_heart"]:
        assert resemblance(data[column], kinship) > 0.15


def test_eye_study_follows_its_documented_truth():
    data, pedigree = datasets.eye_study(100_000, truth=True)
    kinship = kinship_of_subjects(data, pedigree)
    for column in ["true_linear", "true_marginal"]:
        risk = expit(data[column])
        assert (data["pa"] - risk).groupby(pd.qcut(risk, 5, labels=False)).mean().abs().max() < 0.015
    assert resemblance(data["true_ped"], kinship) == pytest.approx(1, abs=0.1)
    assert resemblance(data["snp1"].cat.codes, kinship) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_eye_study_design(seed):
    data, pedigree = datasets.eye_study(seed=seed)
    assert 0.2 < np.mean(np.diff(kinship_of_subjects(data, pedigree).matrix.indptr) > 1) < 0.33
    assert data["chol"].between(250, 350).sum() >= 750
    covariates = pd.get_dummies(data.loc[:, "horm":"smoke"], drop_first=True)
    assert 0.3 < np.abs(np.triu(covariates.corr(), 1)).max() <= 0.5


def test_nhanes():
    survey = datasets.nhanes()
    assert survey.shape == (5265, 13)
    assert survey["age"].between(20, 80).all()
    assert survey.isna().sum()[["education", "income", "sysbp", "diabetes"]].tolist() == [12, 697, 606, 4]
    assert (survey["income"] == 0).sum() == 41
    assert survey["education"].cat.ordered
