"""The family that docs/architecture.md adds passes the contracts."""

import re
from pathlib import Path

from ssanova.families import DISTRIBUTIONS, LINKS, Family
from tests.contracts import test_families as contracts


def test_the_manuals_family(monkeypatch):
    page, names = (
        (Path(__file__).parents[2] / "docs" / "architecture.md").read_text(encoding="utf-8"),
        globals(),
    )
    exec(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[0], names)
    geometric = names["Geometric"]()
    monkeypatch.setitem(DISTRIBUTIONS, geometric.name, geometric)
    contracts.test_a_distribution_agrees_with_itself(geometric)
    for link in ("log", "sqrt", "identity", "inverse"):
        contracts.test_derivatives(Family(geometric, LINKS[link]))
    contracts.test_a_fit_finds_the_truth_and_answers_every_call(Family(geometric, geometric.link))
