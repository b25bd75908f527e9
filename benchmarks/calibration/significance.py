"""The size of `anova`'s tests, and their power beside mgcv's."""

import numpy as np
import pandas as pd

import ssanova as ssa
from benchmarks.calibration.designs import DESIGNS, FORMULA, TERMS, Design, weakened
from benchmarks.calibration.replication import LEVEL, generators, peer_results, power_at_equal_size

_TESTED = {"main": TERMS["d"], "interaction": TERMS["a_b"]}
_NULL = weakened(0, 0)
# The strengths give powers near one half, where tests differ most.
_POWER_DESIGNS = {
    Design("uniform", "gaussian", 200): weakened(0.3, 0.4),
    Design("uniform", "bernoulli", 600): weakened(0.35, 0.5),
}


def size(replicates: int = 1000) -> pd.DataFrame:
    """The percentage of null terms that are rejected at 5%. The large designs get a quarter as many."""
    rows = {}
    for design in DESIGNS:
        count = replicates if design.rows < 1000 else replicates // 4
        rates = 100 * (_pvalues(design, _nulls(design, count)) <= LEVEL).mean()
        rows[str(design)] = {"replicates": count, **rates.add_prefix("null ").add_suffix(", %")}
    return pd.DataFrame(rows).T.rename_axis("design")


def power(replicates: int = 600) -> pd.DataFrame:
    """Power at equal size. The Bernoulli design, where mgcv is slower, gets a third of the replicates."""
    rows = {}
    for design, effects in _POWER_DESIGNS.items():
        count = replicates if design.family == "gaussian" else replicates // 3
        faint = [design.draw(rng, effects) for rng in generators(("power", str(design)), count)]
        null, real = (
            np.dstack([_pvalues(design, data), peer_results("significance.R", data, family=design.family)])
            for data in (_nulls(design, count), faint)
        )
        for position, term in enumerate(_TESTED):
            rows[str(design), term] = power_at_equal_size(-null[:, position], -real[:, position])
    return pd.DataFrame(rows).T.rename_axis(["design", "term"])


def _nulls(design: Design, replicates: int) -> list[pd.DataFrame]:
    return [design.draw(rng, _NULL) for rng in generators(("size", str(design)), replicates)]


def _pvalues(design: Design, replicates: list[pd.DataFrame]) -> pd.DataFrame:
    tables = (ssa.fit(FORMULA, data, family=design.family).anova() for data in replicates)
    return pd.DataFrame([{name: table["pvalue"][term] for name, term in _TESTED.items()} for table in tables])
