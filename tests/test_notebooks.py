"""The notebooks run, show each figure once, and are stored clean."""

import json
import re
from pathlib import Path

import nbclient
import nbformat
import pytest

ROOT = Path(__file__).parents[1]
NOTEBOOKS = [
    ROOT / "notebooks" / f"{name}.ipynb" for name in ("nhanes", "mortality", "eye_study", "group_curves")
]


def code_cells(notebook):
    return [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]


def figure_counts(notebook):
    return [
        sum("image/png" in out.get("data", {}) for out in cell["outputs"]) for cell in code_cells(notebook)
    ]


def complaints(notebook):
    outputs = [output for cell in code_cells(notebook) for output in cell["outputs"]]
    return [
        output for output in outputs if output["output_type"] == "error" or output.get("name") == "stderr"
    ]


@pytest.fixture
def execute(monkeypatch):
    monkeypatch.setenv("TQDM_DISABLE", "1")
    monkeypatch.delenv("MPLBACKEND", raising=False)

    def run(text):
        notebook = nbformat.reads(text, as_version=4)
        return nbclient.execute(notebook, cwd=str(ROOT), timeout=300, kernel_name="python3")

    return run


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_stored_notebook_is_small_complete_and_clean(path):
    text = path.read_text(encoding="utf-8")
    notebook = json.loads(text)
    counts = [cell["execution_count"] for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))
    assert path.stat().st_size < 1_500_000
    assert complaints(notebook) == []
    assert max(figure_counts(notebook)) == 1
    assert not re.search(r"site-packages|\.py:\d|%\|", text)


@pytest.mark.notebooks
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_without_warnings_and_draws_what_is_stored(path, execute):
    text = path.read_text(encoding="utf-8")
    notebook = execute(text)
    assert complaints(notebook) == []
    assert figure_counts(notebook) == figure_counts(json.loads(text))


@pytest.mark.notebooks
def test_a_figure_shows_once_however_the_cell_ends(execute):
    from nbformat import v4, writes

    cells = {
        "import ssanova as ssa\nfit = ssa.fit('sysbp ~ s(age)', ssa.datasets.nhanes())": 0,
        "fit.plot()": 1,
        "fit.plot();": 1,
        "figure = fit.plot()": 1,
        "figure": 1,
        "fit.plot()\nfit.plot_prediction('age')": 2,
        "display(fit.plot())": 1,
        "import matplotlib.pyplot as plt\nfit.plot(ax=plt.subplots()[1])": 1,
        "fit.plot()\nplt.show()": 1,
    }
    notebook = execute(writes(v4.new_notebook(cells=[v4.new_code_cell(code) for code in cells])))
    assert figure_counts(notebook) == list(cells.values())
