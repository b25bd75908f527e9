"""Smoothing Spline ANOVA: main effects and interactions, each with a Bayesian confidence interval."""

from ssanova import datasets
from ssanova.comparison import Comparison, combinations, compare
from ssanova.dependence import Distances, dcor, dcor_table, dcor_test
from ssanova.embedding import Embedding, rke
from ssanova.loaded import load
from ssanova.many import ManyResults, fit_many
from ssanova.model import SSANOVA, fit
from ssanova.pedigree import Kinship
from ssanova.results import SSANOVAResults
from ssanova.support.errors import SSANOVAError, SSANOVAWarning

__version__ = "0.1.0"
__all__ = [
    "SSANOVA",
    "Comparison",
    "Distances",
    "Embedding",
    "Kinship",
    "ManyResults",
    "SSANOVAError",
    "SSANOVAResults",
    "SSANOVAWarning",
    "combinations",
    "compare",
    "datasets",
    "dcor",
    "dcor_table",
    "dcor_test",
    "fit",
    "fit_many",
    "load",
    "rke",
]
