"""Store energy's distance correlations of simulated blocks: `python -m tests.reference.energy`."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np

from benchmarks.dcor_speed import energy
from ssanova.dependence import Distances
from ssanova.pedigree import Kinship
from tests.reference.kinship import inbred_pedigree

STORED = Path(__file__).with_suffix(".json")


def simulated_blocks():
    """One block of each kind. They come from formulas, so that no release of numpy changes them."""
    kinship = Kinship.from_pedigree(inbred_pedigree(), "person", "father", "mother")
    steps = np.arange(len(kinship))
    waves = np.sin(np.outer(steps**2, [1, 2, 3, 5, 7, 11]))
    return {
        "scalar": waves[:, 0],
        "skewed": np.exp(4 * waves[:, 0] + 3 * waves[:, 1]),
        "tied": steps**2 % 7 // 2,
        "large": (1e11 * (waves[:, 1] + waves[:, 2])).astype(np.int64),
        "shifted": np.round(64 * waves[:, 2:4]) / 64 + 1e9,
        "wide": waves,
        "constant": np.full(len(steps), 0.1),
        "manhattan": Distances(np.abs(waves[:, None, :3] - waves[:, :3]).sum(axis=2)),
        "pedigree": kinship,
    }


if __name__ == "__main__":
    blocks = simulated_blocks()
    pairs = list(combinations(blocks, 2))
    values = energy(blocks, pairs)["dcor"]
    stored = {" ".join(pair): value for pair, value in zip(pairs, values, strict=True)}
    STORED.write_text(json.dumps(stored, indent=0) + "\n")
