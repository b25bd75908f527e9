"""Kinship beside R's kinship2, on its `minnbreast` pedigree: the values and the time."""

from pathlib import Path

import pandas as pd
from scipy.sparse import csr_array, triu

from benchmarks.peers import best_time, markdown_table, run_r
from ssanova.pedigree import Kinship

SCRIPT = Path(__file__).with_suffix(".R")


def main() -> None:
    peer = run_r(SCRIPT, {}, repeats=5)
    people, pairs = pd.DataFrame(peer["people"]), pd.DataFrame(peer["pairs"])

    def compute() -> Kinship:
        return Kinship.from_pedigree(people, "person", "father", "mother")

    kinship, seconds = compute(), best_time(compute, 5)
    positions = tuple(kinship.ids.get_indexer(pairs[side]) for side in ("first", "second"))
    triangle = csr_array((pairs["phi"], positions), shape=kinship.matrix.shape)
    difference = abs(triu(triangle) + triu(triangle.T, 1) - triu(kinship.matrix)).max()
    times = {
        "Kinship.from_pedigree": seconds,
        "kinship2: kinship() alone": peer["kinship_seconds"],
        "kinship2: pedigree() and kinship()": peer["pedigree_seconds"] + peer["kinship_seconds"],
    }
    table = pd.Series(times).rename_axis("call").to_frame("seconds")
    print(f"{kinship}\nLargest difference from kinship2: {difference:.3g}\n")
    print(markdown_table(table.assign(ratio=table["seconds"] / seconds)))


if __name__ == "__main__":
    main()
