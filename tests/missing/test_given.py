"""`qple_given=`. The data are simulated."""

import numpy as np
import pandas as pd
import pytest

import ssanova as ssa

RNG = np.random.default_rng(0)
WHOLE = pd.DataFrame(RNG.normal(size=(300, 3)), columns=["proxy", "z", "noise"])
WHOLE["x"] = RNG.normal(WHOLE.proxy, 0.2)
WHOLE["y"] = WHOLE.x + WHOLE.z + 0.2 * WHOLE.noise
DATA = WHOLE.assign(x=WHOLE.x.mask(WHOLE.index % 3 == 0))


def test_a_column_outside_the_formula_stands_in_for_a_missing_one():
    plain, helped = (
        ssa.fit("y ~ s(x) + z", DATA, missing="qple", qple_given=given) for given in (None, ["proxy"])
    )
    assert "proxy" in helped.covariate_model and "z" not in helped.covariate_model
    assert (helped.predict(DATA) - DATA.y).std() < 0.3 < (plain.predict(DATA) - DATA.y).std()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"missing": "drop"}, "belongs to"),
        ({"qple_given": ["x"]}, "'x' is not"),
        ({"qple_given": ["y"]}, "'y' is not"),
        ({"qple_given": ["proxi"]}, "'proxi'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ssa.SSANOVAError, match=message):
        ssa.fit("y ~ s(x) + z", DATA, **{"missing": "qple", "qple_given": ["proxy"]} | options)
