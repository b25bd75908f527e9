"""Kinship coefficients, from a pedigree table or a ready-made matrix."""

from ssanova.pedigree.kinship import Kinship

__all__ = ["Kinship"]
