"""Held-out predictions of a model with random effects. The data are simulated."""

import numpy as np
import pandas as pd
import pytest

import ssanova as ssa


def test_held_out_means_average_over_the_random_effect():
    rng, who = np.random.default_rng(0), np.repeat(np.arange(300), 2)
    data = pd.DataFrame({"who": who, "y": rng.poisson(np.exp(rng.normal(0, 1, 300)[who]))})
    found = ssa.compare({"subjects": "y ~ re(who)"}, data, family="poisson", scale=1, folds=2)
    held = found.folds == found.folds.iloc[0]
    fit = ssa.fit("y ~ re(who)", data[~held], family="poisson", scale=1)
    assert found.predictions["subjects"][held].to_numpy() == pytest.approx(fit.predict(data[held]).to_numpy())
