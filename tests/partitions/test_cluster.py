"""Parquet files on a real cluster of two worker processes."""

import os

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import ssanova as ssa


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def files(table, tmp_path_factory):
    """The first file lacks a level, the second is empty, and each knows only its own categories."""
    folder, ends = tmp_path_factory.mktemp("parquet"), [0, 6_000, 6_000, 6_001, 15_000, 24_000, len(table)]
    for number in range(len(ends) - 1):
        table.iloc[ends[number] : ends[number + 1]].to_parquet(folder / f"part.{number}.parquet", index=True)
    frame = dd.read_parquet(folder).astype({"g": "category"})
    assert not frame["g"].cat.known
    return frame


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ s(x)*s(z) + s(x)*g + h", {"weights": "w"}),
        ("event ~ s(x)*s(np.log(z)) + g", {"family": "bernoulli"}),
        ("y ~ s(x) + g + re(subject) + offset(z)", {"method": "gcv"}),
    ],
)
def test_the_fit_matches_that_of_pandas(client, table, files, formula, options):
    whole, parted = ssa.fit(formula, table, **options), ssa.fit(formula, files, **options)
    assert parted.nobs == whole.nobs and parted.params.index.equals(whole.params.index)
    assert (abs(parted.params - whole.params) < 0.05 * whole.bse).all()
    assert parted.deviance == pytest.approx(whole.deviance, rel=1e-5)
    new = table.query("w > 0").dropna().iloc[::40]
    for terms in [None, *whole.terms]:
        expected, found = (fit.predict(new, terms, interval=True) for fit in (whole, parted))
        assert (abs(found["mean"] - expected["mean"]) <= 0.05 * expected["mean_se"]).all()
        np.testing.assert_allclose(found["mean_se"], expected["mean_se"], rtol=0.01)
    lazy = parted.predict(files[files["w"] > 0], interval=True).compute()
    pd.testing.assert_frame_equal(lazy, parted.predict(table.query("w > 0"), interval=True))


def test_a_worker_that_dies_changes_nothing(client, files, tmp_path):
    def dies_on_the_third_pass(partition, partition_info=None):
        if partition_info["number"] == 3:
            passes = len(os.listdir(tmp_path))
            (tmp_path / str(passes)).write_text(str(os.getpid()))
            if passes == 2:
                os._exit(1)
        return partition

    fragile = files.map_partitions(dies_on_the_third_pass, meta=files.head(0))
    fit = ssa.fit("y ~ s(x) + g", fragile)
    assert (tmp_path / "2").read_text() != (tmp_path / "3").read_text()
    pd.testing.assert_series_equal(fit.params, ssa.fit("y ~ s(x) + g", files).params)
