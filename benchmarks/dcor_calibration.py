"""Size and power of the default permutation tests: `python -m benchmarks.dcor_calibration [replicates]`.

The traits are simulated on the families of `datasets.mortality`, which differ in size and shape.
"""

import sys

import numpy as np
import pandas as pd

from benchmarks.dcor_speed import cohort
from benchmarks.peers import markdown_table
from ssanova.dependence import dcor_test

SIZE, LEVEL = 200, 0.05


def rejection_rates(replicates: int) -> pd.DataFrame:
    data, kinship = cohort(SIZE)
    root = np.linalg.cholesky(2 * kinship.matrix.toarray())
    rng = np.random.default_rng(0)

    def trait(heritability: float) -> np.ndarray:
        genetic, own = rng.normal(size=(2, SIZE))
        return np.sqrt(heritability) * root @ genetic + np.sqrt(1 - heritability) * own

    def independent_rows(effect: float):
        x = rng.normal(size=(SIZE, 2))
        return dcor_test(x, effect * x[:, 0] ** 2 + rng.exponential(size=SIZE), seed=rng.integers(2**32))

    def against_pedigree(heritability: float):
        return dcor_test(trait(heritability), kinship, seed=rng.integers(2**32))

    def heritable_traits(groups):
        def test(effect: float):
            x = trait(0.8)
            return dcor_test(x, effect * x + trait(0.8), groups=groups, seed=rng.integers(2**32))

        return test

    designs = {
        "independent rows (effect: a parabola)": (independent_rows, 0.25),
        "a trait against the pedigree (effect: heritability)": (against_pedigree, 0.4),
        "two heritable traits, groups=kinship (effect: slope)": (heritable_traits(kinship), 0.3),
        "two heritable traits, groups=family": (heritable_traits(data["family"].to_numpy()), 0.3),
        "two heritable traits, no groups (not valid)": (heritable_traits(None), 0.3),
    }

    def rate(test, effect: float) -> float:
        return 100 * np.mean([test(effect).pvalue <= LEVEL for _ in range(replicates)])

    rows = [(name, rate(test, 0), effect, rate(test, effect)) for name, (test, effect) in designs.items()]
    return pd.DataFrame(rows, columns=["design", "size, %", "effect", "power, %"])


if __name__ == "__main__":
    print(markdown_table(rejection_rates(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)))
