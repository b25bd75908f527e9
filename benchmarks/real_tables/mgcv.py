"""mgcv's fits to the draws. Each is kept, so R runs only on draws that it has not seen."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.peers import cache_path, run_r
from benchmarks.real_tables.draws import Draw
from benchmarks.seeded import in_processes

_SCRIPT, _BATCH = Path(__file__).with_suffix(".R"), 25


def mgcv_fits(draws: list[Draw], jobs: int) -> list[dict[str, Any]]:
    """For each draw, `edf` and the held-out rows' `linear` predictor, or else an `error`."""
    paths = [_stored(draw) for draw in draws]
    new = [draw for draw, path in zip(draws, paths, strict=True) if not path.exists()]
    if new:
        in_processes(_fit_batch, [new[start : start + _BATCH] for start in range(0, len(new), _BATCH)], jobs)
    return [json.loads(path.read_text()) for path in paths]


def _frame(draw: Draw) -> pd.DataFrame:
    return pd.concat([draw.training.assign(held_out=0), draw.held_out.assign(held_out=1)])


def _model(draw: Draw) -> dict[str, str]:
    return {"formula": draw.formula("ti({}, {})"), "family": draw.family}


def _stored(draw: Draw) -> Path:
    inputs = _SCRIPT.read_text() + json.dumps(_model(draw)) + _frame(draw).to_csv(index=False)
    return cache_path("real-tables", inputs)


def _fit_batch(draws: list[Draw]) -> None:
    named = {f"seed{draw.seed}": draw for draw in draws}
    frames = {name: _frame(draw) for name, draw in named.items()}
    results = run_r(_SCRIPT, frames, models={name: _model(draw) for name, draw in named.items()})
    for name, draw in named.items():
        _stored(draw).write_text(json.dumps(results[name]))
