"""Regularized Kernel Estimation: coordinates for objects that are known only by their dissimilarities."""

from ssanova.embedding.estimate import rke
from ssanova.embedding.families import pedigree_kernel
from ssanova.embedding.result import Embedding

__all__ = ["Embedding", "pedigree_kernel", "rke"]
