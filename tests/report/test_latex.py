"""Labels in any script, as LaTeX."""

import shutil
import subprocess

import numpy as np
import pytest

import ssanova as ssa
from ssanova.report.latex import for_latex
from tests.report.gallery import table


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("≥65", r"\ensuremath{\geq}65"),
        ("βx", r"\ensuremath{\beta}x"),
        ("µg/m³", r"\ensuremath{\mu}g/m\textsuperscript{3}"),
        ("CO₂", r"CO\textsubscript{2}"),
        ("größe", r"gr\"{o}\ss{}e"),
        ("e\u0301", r"\'{e}"),
        ("％", r"\%"),
        ("a--b", "a-{}-b"),
        ("中", r"{\ifdefined\Umathchar\symbol{20013}\else[U+4E2D]\fi}"),
    ],
)
def test_spellings(text, latex):
    assert for_latex(text) == latex


@pytest.fixture(scope="module")
def summary():
    data = table().assign(β=table()["x"], возраст=np.resize(["<65", "≥65", "中 😀"], 600))
    return ssa.fit("y ~ s(β) + возраст", data).summary().as_latex()


def test_a_summary_is_ascii(summary):
    assert summary.isascii() and for_latex("≥65") in summary and for_latex("s(β)") in summary


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="Needs pdfTeX.")
def test_pdftex_compiles_a_summary_and_any_character(summary, tmp_path):
    characters = "\n\n".join(for_latex(chr(code)) for code in [*range(33, 127), *range(160, 0x2300)])
    # booktabs is not in a minimal installation.
    rules = "".join(rf"\let\{name}rule\hline" for name in ("top", "mid", "bottom"))
    document = rf"\documentclass{{article}}{rules}\begin{{document}}{summary} {characters}\end{{document}}"
    (tmp_path / "labels.tex").write_text(document)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "labels.tex"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout[-2000:]
