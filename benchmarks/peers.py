"""What all benchmarks share: running an R script, timing a call and printing a table."""

import hashlib
import json
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

_DRIVER = """
paths <- commandArgs(trailingOnly = TRUE)
arguments <- jsonlite::fromJSON(file.path(paths[2], "arguments.json"))
frames <- list()
for (file in list.files(paths[2], pattern = "[.]csv$", full.names = TRUE)) {
  frames[[sub("[.]csv$", "", basename(file))]] <-
    read.csv(file, stringsAsFactors = TRUE, check.names = FALSE, na.strings = "")
}
source(paths[1])
jsonlite::write_json(result, file.path(paths[2], "result.json"),
                     digits = I(17), auto_unbox = TRUE, dataframe = "columns", na = "null")
"""


def run_r(script_path: str | Path, frames: dict[str, pd.DataFrame], **arguments: Any) -> dict[str, Any]:
    """Run an R script with the `Rscript` on the PATH, and return the list that it assigns to `result`.

    The script finds its data in the list `frames` (text columns are factors; the index is left out) and
    the keyword arguments in the list `arguments`. A data frame in `result` comes back as a dict of columns.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for key, frame in frames.items():
            frame.to_csv(folder / f"{key}.csv", index=False)
        (folder / "arguments.json").write_text(json.dumps(arguments, default=lambda value: value.tolist()))
        (folder / "driver.R").write_text(_DRIVER)
        command = ["Rscript", str(folder / "driver.R"), str(script_path), name]
        finished = subprocess.run(command, capture_output=True, text=True)
        if finished.returncode:
            raise RuntimeError(f"{script_path} failed:\n{finished.stderr}")
        return json.loads((folder / "result.json").read_text())


def cache_path(benchmark: str, inputs: str) -> Path:
    """Where a peer's results on these inputs are kept, in the temporary directory."""
    folder = Path(tempfile.gettempdir()) / f"ssanova-{benchmark}"
    folder.mkdir(exist_ok=True)
    return folder / f"{hashlib.sha256(inputs.encode()).hexdigest()}.json"


def best_time(function: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall-clock time of `repeats` calls, in seconds."""
    return min(timeit.repeat(function, number=1, repeat=repeats))


def markdown_table(frame: pd.DataFrame) -> str:
    """`frame` as Markdown, with floats to three digits. The index is shown if it is named."""
    if any(frame.index.names):
        frame = frame.reset_index()
    rows = [list(frame.columns), ["---"] * frame.shape[1], *frame.itertuples(index=False)]
    return "\n".join("| " + " | ".join(map(_cell, row)) + " |" for row in rows)


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if type(value) is int else str(value).replace("|", r"\|")
