"""The examples in the README and the docs run, and every public name is documented."""

import inspect
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import ssanova as ssa

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, variables = page.read_text(encoding="utf-8"), {"__name__": "__example__"}
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert len(blocks) == text.count("```py"), "An example is fenced in a way that would not be run."
    for block in blocks:
        exec(compile(block, page.name, "exec"), variables)
        plt.close("all")
    links = re.findall(r"\]\((?!http|#)([^)#]+)", re.sub(r"`[^`]*`", "", text))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_public_name_has_a_docstring():
    public = {name: getattr(ssa, name) for name in ssa.__all__}
    for name, owner in list(public.items()):
        if inspect.isclass(owner):
            public |= {f"{name}.{key}": getattr(owner, key) for key in vars(owner) if key[0] != "_"}
    assert [name for name, value in public.items() if not inspect.getdoc(value)] == []
