"""Cross-validated comparison of formulas."""

from ssanova.comparison.api import combinations, compare
from ssanova.comparison.result import Comparison

__all__ = ["Comparison", "combinations", "compare"]
