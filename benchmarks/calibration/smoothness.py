"""Learnt smoothness beside the classical spline and mgcv, on the zoo, three curves to a model."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import rankdata

import ssanova as ssa
from benchmarks.calibration import zoo
from benchmarks.calibration.replication import covered, generators, peer_results

_FORMULA, _TERMS = "y ~ s(x0) + s(x1) + s(x2)", 3
_CELLS = list(itertools.product(zoo.SHAPES, zoo.COVARIATES))


class Setting(NamedTuple):
    """The noise has a standard deviation of 1 on average, and each curve has 1."""

    noise: str
    rows: int

    @property
    def family(self) -> str:
        return "bernoulli" if self.noise == "Bernoulli" else "gaussian"


SETTINGS = [
    *(Setting("normal", rows) for rows in (200, 1_000, 20_000)),
    *(Setting("Bernoulli", rows) for rows in (2_000, 20_000)),
    Setting("SD varies fivefold", 1_000),
    Setting("one wild point", 1_000),
]


def models(setting: Setting, replicates: int) -> Iterator[tuple[list[tuple[str, str]], pd.DataFrame]]:
    """Each replicate deals all the cells out among its models."""
    for rng in generators(("smoothness", *setting), replicates):
        for places in np.resize(rng.permutation(len(_CELLS)), (-(-len(_CELLS) // _TERMS), _TERMS)):
            cells, data = [_CELLS[place] for place in places], {}
            for k, (shape, covariate) in enumerate(cells):
                data[f"x{k}"] = zoo.COVARIATES[covariate](rng, setting.rows)
                data[f"f{k}"] = zoo.curve(shape, data[f"x{k}"])
            yield cells, pd.DataFrame(data).assign(y=_response(rng, setting, data))


def _response(rng: np.random.Generator, setting: Setting, data: dict[str, Any]) -> Any:
    linear, noise = sum(data[f"f{k}"] for k in range(_TERMS)), rng.normal(size=setting.rows)
    if setting.family == "bernoulli":
        return rng.binomial(1, expit(linear))
    if setting.noise == "SD varies fivefold":
        deviations = 5 ** (rng.choice([-1, 1]) * rankdata(data["x0"]) / setting.rows)
        noise *= deviations / np.sqrt(np.mean(deviations**2))
    noise[0] += 15 * (setting.noise == "one wild point")
    return linear + noise


def records(
    setting: Setting, replicates: int, kinds: tuple[str, ...] = ("learnt", "constant")
) -> pd.DataFrame:
    """A row for each curve."""
    rows = []
    for cells, data in models(setting, replicates):
        fits = {kind: ssa.fit(_FORMULA, data, family=setting.family, smoothness=kind) for kind in kinds}
        some = data.iloc[:: 1 + len(data) // 2_001]
        for k, (shape, covariate) in enumerate(cells):
            row = {"shape": shape, "covariate": covariate, "term": k}
            for kind, fit in fits.items():
                found = fit.predict(some, terms=f"s(x{k})", interval=True)
                row[kind] = np.mean((fit.predict(terms=f"s(x{k})") - data[f"f{k}"]) ** 2)
                row[f"{kind} covers"], row[f"{kind} se"] = (
                    covered(found, some[f"f{k}"]),
                    found["mean_se"].mean(),
                )
            rows.append(row)
    return pd.DataFrame(rows)


def by_cell(setting: Setting, table: pd.DataFrame) -> pd.DataFrame:
    """Unequal noise follows the first covariate, so only its curves count there."""
    table = table[table["term"] == 0] if setting.noise == "SD varies fivefold" else table
    cells = table.groupby(["shape", "covariate"]).mean()
    return cells.assign(tuned=[zoo.is_tuned(*cell) for cell in cells.index])


def _geometric_mean(ratios: pd.Series) -> float:
    return float(np.exp(np.log(ratios).mean()))


def summarised(cells: pd.DataFrame) -> dict[str, float]:
    ratios, smooth = cells["learnt"] / cells["constant"], cells.drop("step")
    return {
        "MSE ratio": _geometric_mean(ratios),
        "on untuned cells": _geometric_mean(ratios[~cells["tuned"]]),
        "worst cell": ratios.max(),
        "cells above 1.35": (ratios > 1.35).sum(),
        "width ratio": _geometric_mean(cells["learnt se"] / cells["constant se"]),
        "coverage, %": cells["learnt covers"].mean(),
        "least but steps": smooth["learnt covers"].min(),
        "cells under 85": (smooth["learnt covers"] < 85).sum(),
        "classical coverage": cells["constant covers"].mean(),
        "its least": smooth["constant covers"].min(),
    }


def learnt_smoothness(replicates: int = 30) -> pd.DataFrame:
    """Ratios are of the default fit to the classical spline, as geometric means over the cells."""
    rows = {}
    for setting in SETTINGS:
        count = replicates if setting.rows < 10_000 else -(-replicates // 3)
        rows[setting] = summarised(by_cell(setting, records(setting, count)))
    return pd.DataFrame(rows).T.rename_axis(Setting._fields)


def smoothness_beside_mgcv(replicates: int = 2) -> pd.DataFrame:
    """The default fit's mean squared error over mgcv's, as a geometric mean over the cells."""
    rows = {}
    for setting in SETTINGS[:2]:
        frames = (data for _, data in models(setting, replicates))
        peers = peer_results("smoothness.R", frames, family=setting.family)[["mgcv", "adaptive"]]
        cells = by_cell(setting, records(setting, replicates, ("learnt",)).join(peers).dropna())
        others = {
            "ample k": cells["mgcv"],
            'bs="ad"': cells["adaptive"],
            "the better": cells[["mgcv", "adaptive"]].min(axis=1),
        }
        rows[setting] = {name: _geometric_mean(cells["learnt"] / own) for name, own in others.items()}
    return pd.DataFrame(rows).T.rename_axis(Setting._fields)
