"""The 2010 talk's seven models on the simulated eye study: are the real sources found, and no others?

A source is made absent by shuffling it among the women, which keeps its distribution.
"""

import argparse
import time

import numpy as np
import pandas as pd

import ssanova as ssa

SNPS = ["snp1", "snp2"]
COVARIATES = ["sysbp", "chol", "age", "bmi", "horm", "hist", "smoke"]
PEDIGREE_TERMS = ["ped(kinship)", 'ped(kinship, kind="matern")']


def shuffled(data: pd.DataFrame, columns: list[str], rng: np.random.Generator) -> pd.DataFrame:
    order = rng.permutation(len(data))
    return data.assign(**{name: data[name].array[order] for name in columns})


def cells(table: pd.DataFrame, sign: str = "") -> list[str]:
    return [f"{row.auc:{sign}.3f} ± {row.auc_se:.3f}" for row in table.itertuples()]


def print_table(rows: dict[str, list[str]], header: list[str]) -> None:
    print(f"| | {' | '.join(header)} |\n{'|---' * (len(header) + 1)}|")
    print("\n".join(f"| {name} | {' | '.join(row)} |" for name, row in rows.items()), end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the cohort and the shuffles")
    seed = parser.parse_args().seed
    data, pedigree = ssa.datasets.eye_study(seed=seed)
    kinship = ssa.Kinship.from_pedigree(pedigree, id="person", father="father", mother="mother")
    rng = np.random.default_rng(seed)
    absent = {"S": SNPS, "C": COVARIATES, "P": ["person"]}
    cohorts = {source: shuffled(data, columns, rng) for source, columns in absent.items()}
    present, gains, nulls = {}, {}, {}
    for method in ("reml", "gacv"):
        for term in PEDIGREE_TERMS:
            sources = {
                "S": "snp1 + snp2",
                "C": "s(sysbp)*s(chol) + age + bmi + horm + hist + smoke",
                "P": term,
            }
            formulas, name = ssa.combinations("pa", sources), f"{method.upper()}, `{term}`"
            options = {"family": "bernoulli", "method": method, "context": {"kinship": kinship}}
            wall, cpu = time.perf_counter(), time.process_time()
            result = ssa.compare(formulas, data, **options)
            times = [f"{time.perf_counter() - wall:.1f}", f"{time.process_time() - cpu:.1f}"]
            present[name] = cells(result.table) + times
            added = [result.against(rest).loc[["S+C+P"]] for rest in ("C+P", "S+P", "S+C")]
            gains[name] = cells(pd.concat(added), "+")
            alone = [ssa.compare({s: formulas[s]}, cohort, **options).table for s, cohort in cohorts.items()]
            nulls[name] = cells(pd.concat(alone))
    print(f"10-fold AUC ± standard error, {len(data):,} simulated women\n")
    print_table(present, [*map(str, formulas), "Seconds", "CPU seconds"])
    print("AUC gained by adding a source to the other two\n")
    print_table(gains, list(absent))
    print("AUC of a source alone, once it is shuffled\n")
    print_table(nulls, list(absent))


if __name__ == "__main__":
    main()
