"""Size and power of the default permutation tests of distance correlation.

The traits are simulated on the families of `datasets.mortality`, which differ in size and shape.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import ssanova as ssa
from benchmarks.calibration.replication import LEVEL, generators
from benchmarks.dcor_speed import cohort
from ssanova.dependence.results import DcorTest

SIZE = 200


def dcor(replicates: int = 1000) -> pd.DataFrame:
    """`dcor_test`, which needs no model."""
    data, kinship = cohort(SIZE)
    root = np.linalg.cholesky(2 * kinship.matrix.toarray())
    rng = np.random.default_rng(0)

    def trait(heritability: float) -> np.ndarray:
        genetic, own = rng.normal(size=(2, SIZE))
        return np.sqrt(heritability) * root @ genetic + np.sqrt(1 - heritability) * own

    def independent_rows(effect: float) -> DcorTest:
        x = rng.normal(size=(SIZE, 2))
        return ssa.dcor_test(
            x, effect * x[:, 0] ** 2 + rng.exponential(size=SIZE), seed=int(rng.integers(2**32))
        )

    def against_pedigree(heritability: float) -> DcorTest:
        return ssa.dcor_test(trait(heritability), kinship, seed=int(rng.integers(2**32)))

    def heritable_traits(groups: Any) -> Callable[[float], DcorTest]:
        def test(effect: float) -> DcorTest:
            x = trait(0.8)
            return ssa.dcor_test(x, effect * x + trait(0.8), groups=groups, seed=int(rng.integers(2**32)))

        return test

    designs: dict[str, tuple[Callable[[float], DcorTest], float]] = {
        "independent rows (effect: a parabola)": (independent_rows, 0.25),
        "a trait against the pedigree (effect: heritability)": (against_pedigree, 0.4),
        "two heritable traits, groups=kinship (effect: slope)": (heritable_traits(kinship), 0.3),
        "two heritable traits, groups=family": (heritable_traits(data["family"].to_numpy()), 0.3),
        "two heritable traits, no groups (not valid)": (heritable_traits(None), 0.3),
    }

    def rate(test: Callable[[float], DcorTest], effect: float) -> float:
        return 100 * np.mean([test(effect).pvalue <= LEVEL for _ in range(replicates)])

    rows = [(name, rate(test, 0), effect, rate(test, effect)) for name, (test, effect) in designs.items()]
    return pd.DataFrame(rows, columns=["design", "size, %", "effect", "power, %"])


def score_dcor(replicates: int = 1000) -> pd.DataFrame:
    """`fit.dcor` of a fitted score with its own response, beside `dcor_test` on the same two."""
    data, kinship = cohort(SIZE)
    root = np.linalg.cholesky(2 * kinship.matrix.toarray())
    groups: dict[Any, list[str]] = {"score": ["s(a)", "s(b)"]}
    extras: dict[str, dict[str, Any]] = {"heritable": {"pedigree": kinship}, "adjusted": {"adjust": ["s(c)"]}}

    def pvalues(rng: np.random.Generator, design: str, effect: float) -> tuple[float, float]:
        values = rng.normal(size=(4, SIZE))
        if design == "heritable":
            values = np.sqrt(0.8) * rng.normal(size=(4, SIZE)) @ root.T + np.sqrt(0.2) * values
        a, b, c, noise = values
        linear = effect * (np.sin(1.5 * a) + b**2 / 2) + (design == "adjusted") * np.sin(c)
        family = "bernoulli" if design == "Bernoulli" else "gaussian"
        y = rng.binomial(1, expit(2 * linear)) if family == "bernoulli" else linear + noise
        frame = pd.DataFrame({"y": y, "a": a, "b": b, "c": c}, data.index)
        fit, seed = ssa.fit("y ~ s(a) + s(b) + s(c)", frame, family=family), int(rng.integers(2**32))
        options = extras.get(design, {})
        table = fit.dcor(groups, permutations=199, seed=seed, **options).table.set_index(["x", "y"])
        plain = ssa.dcor_test(fit.scores(groups)["score"], frame["y"], permutations=199, seed=seed)
        return table["pvalue"]["y", "score"], plain.pvalue

    def rates(design: str, effect: float, count: int) -> np.ndarray:
        found = [pvalues(rng, design, effect) for rng in generators(("score", design, effect), count)]
        return 100 * np.mean(np.less_equal(found, LEVEL), axis=0)

    rows = []
    for design in ("Gaussian", "Bernoulli", "heritable", "adjusted"):
        count = replicates if design == "Gaussian" else replicates // 4
        null, real = rates(design, 0, count), rates(design, 0.3, replicates // 10)
        rows.append((design, count, null[0], real[0], null[1]))
    return pd.DataFrame(
        rows, columns=["design", "replicates", "size, %", "power, %", "size of plain `dcor_test`, %"]
    )
