"""Distance correlation and its permutation tests."""

from ssanova.dependence.api import dcor, dcor_table, dcor_test
from ssanova.dependence.distances import Distances
from ssanova.dependence.results import DcorTable, DcorTest

__all__ = ["DcorTable", "DcorTest", "Distances", "dcor", "dcor_table", "dcor_test"]
